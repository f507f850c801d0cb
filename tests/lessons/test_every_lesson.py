"""What holds for every numbered notebook in lessons/. nbval checks their outputs."""

import re

import nbformat
import pytest

from tests.lessons.notebooks import LESSONS, attempt, code_cells, keys_used, number_of, read, solution, tags
from tinygrad_edu.course import Lesson

every_lesson = pytest.mark.parametrize("path", LESSONS, ids=number_of)
every_exercise = pytest.mark.parametrize(
    ("number", "key"),
    [(number_of(path), key) for path in LESSONS for key in sorted(keys_used(path, "check"))],
)


def test_the_lessons_are_found():
    assert {"00", "01"} <= {number_of(path) for path in LESSONS}


@every_lesson
def test_it_is_a_valid_notebook_whose_title_has_its_number(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert notebook.cells[0].source.startswith(f"# {number_of(path)} · ")


@every_lesson
def test_it_was_run_from_top_to_bottom(path):
    # nbval compares nothing for a cell that has no execution count.
    counts = [cell.execution_count for cell in code_cells(path)]
    assert counts
    assert counts == list(range(1, len(counts) + 1))


@every_lesson
def test_exactly_the_tagged_cells_raised(path):
    for cell in code_cells(path):
        raised = any(output.output_type == "error" for output in cell.outputs)
        assert raised == ("raises-exception" in tags(cell)), cell.source


@every_lesson
def test_no_cell_escapes_nbval(path):
    for cell in code_cells(path):
        assert set(tags(cell)) <= {"raises-exception", "setup", "starter"}, cell.source
        assert not re.search("NBVAL_|PYTEST_VALIDATE", cell.source)


@every_lesson
def test_it_stores_no_local_path_widget_or_timing(path):
    text = re.sub(r"[A-Za-z0-9+/=]{200,}|https?://\S+", "", path.read_text(encoding="utf-8"))
    local = r"(?<![\w.<])/(home|Users|root|tmp|var|usr|opt|work)/|~/|\b[A-Z]:\\\\|site-packages|ipykernel_\d"
    assert not re.findall(local, text)
    assert not re.findall(r"vnd\.jupyter\.widget|model_id|iopub\.|\d(it/s|s/it)| at 0x[0-9a-f]+", text)


@every_lesson
def test_its_links_to_other_lessons_lead_somewhere(path):
    prose = "\n".join(cell.source for cell in read(path).cells if cell.cell_type == "markdown")
    for target in re.findall(r"\]\(([^):#]+\.ipynb)", prose):
        assert (path.parent / target).is_file()


@every_lesson
def test_every_key_exists(path):
    assert any(f'Lesson("{number_of(path)}")' in cell.source for cell in code_cells(path))
    lesson = Lesson(number_of(path))
    assert keys_used(path, "ask")
    assert keys_used(path, "ask") <= set(lesson.questions)
    assert keys_used(path, "check")
    assert keys_used(path, "check") <= set(lesson.exercises)
    assert keys_used(path, "check") == keys_used(path, "hints") == keys_used(path, "solution")


@every_exercise
def test_the_check_accepts_the_solution(number, key):
    verdict = attempt(number, key, solution(number, key))
    assert verdict.solved, verdict


@every_exercise
def test_the_check_rejects_the_starter(number, key):
    assert not attempt(number, key).solved
