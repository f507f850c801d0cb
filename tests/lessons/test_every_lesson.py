"""What holds for every lesson. nbval checks their outputs."""

import re
from importlib import import_module

import nbformat
import pytest
from nbconvert import HTMLExporter

from tests.lessons.notebooks import (
    LESSONS,
    ROOT,
    attempt,
    code_alone,
    code_cells,
    key_of,
    keys_used,
    read,
    solution,
    tags,
)
from tests.lessons.variables import ambiguous_names
from tinygrad_edu.course import Lesson
from tinygrad_edu.course.kit.content_file import read_text, text_file_of

WITHOUT_A_BUG = {"pullbacks", "your_own_engine"}

every_lesson = pytest.mark.parametrize("path", LESSONS, ids=key_of)
every_exercise = pytest.mark.parametrize(
    ("lesson", "key"),
    [(key_of(path), key) for path in LESSONS for key in sorted(keys_used(path, "check"))],
)


def test_the_lessons_are_found():
    assert {"pullbacks", "times_a_quarter"} <= {key_of(path) for path in LESSONS}


@every_lesson
def test_it_is_a_valid_notebook_that_begins_with_its_title(path):
    notebook = read(path)
    nbformat.validate(notebook)
    assert notebook.cells[0].source.startswith("# ")


@pytest.mark.parametrize("path", [*LESSONS, ROOT / "lessons" / "practice.ipynb"], ids=lambda path: path.stem)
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
        assert set(tags(cell)) <= {"raises-exception", "setup", "starter", "measured"}, cell.source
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
    assert any(f'Lesson("{key_of(path)}")' in cell.source for cell in code_cells(path))
    lesson = Lesson(key_of(path))
    assert keys_used(path, "ask")
    assert keys_used(path, "ask") <= set(lesson.questions)
    assert keys_used(path, "challenge") <= set(lesson.challenges)
    assert keys_used(path, "check")
    assert keys_used(path, "check") <= set(lesson.exercises)
    assert keys_used(path, "check") == keys_used(path, "hints") == keys_used(path, "solution")


@every_exercise
def test_the_check_accepts_the_solution(lesson, key):
    verdict = attempt(lesson, key, solution(lesson, key))
    assert verdict.solved, verdict


@every_exercise
def test_the_check_accepts_right_answers_in_other_styles(lesson, key):
    answers = import_module(f"tests.lessons.test_{lesson}").RIGHT_ANSWERS[key]
    assert len(answers) > 1
    for answer in answers:
        verdict = attempt(lesson, key, answer)
        assert verdict.solved, f"{answer}\n{verdict}"


@every_exercise
def test_the_check_rejects_the_starter(lesson, key):
    assert not attempt(lesson, key).solved


@every_exercise
def test_an_error_in_an_answer_is_shown_with_its_line(lesson, key):
    broken = re.sub(r"(?m)^( *)(def .*:\n)", r"\1\2\1    misspelt_name\n", solution(lesson, key))
    assert re.search(r"line \d+, in \w+: misspelt_name\n *NameError", attempt(lesson, key, broken).message)


@every_exercise
def test_a_forgotten_return_is_named(lesson, key):
    code = solution(lesson, key)
    for found in re.finditer(r"(?m)^ +return ", code):
        verdict = attempt(lesson, key, code[: found.end() - len("return ")] + code[found.end() :])
        fails_first = code.startswith("def smallest", code.rfind("def ", 0, found.end()))  # as it should
        assert verdict.solved if fails_first else "returned None" in verdict.message


@every_lesson
def test_no_cell_depends_on_which_of_two_others_ran_last(path):
    assert ambiguous_names(path) == []


@every_lesson
def test_it_needs_only_lessons_that_come_earlier(path):
    needs = re.search(r"\*\*You need\*\*.*", read(path).cells[0].source)[0]
    needed = {(path.parent / link).resolve() for link in re.findall(r"\(([\w./]+\.ipynb)\)", needs)}
    assert needed <= set(LESSONS[: LESSONS.index(path)])


@pytest.mark.parametrize("path", [path for path in LESSONS if key_of(path) not in WITHOUT_A_BUG], ids=key_of)
def test_every_bug_has_a_challenge_and_a_symptom(path):
    assert keys_used(path, "challenge") or any("--blame" in cell.source for cell in code_cells(path))
    assert read_text(text_file_of(key_of(path))).symptoms


@every_lesson
def test_a_sanitised_export_shows_each_picture_and_prints_no_output_as_markup(path):
    notebook = code_alone(path)  # nbconvert's own sanitiser prints the tags of any Markdown cell
    html, _ = HTMLExporter(sanitize_html=True).from_notebook_node(notebook)
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.outputs]
    assert html.count('src="data:image/png') == sum("image/png" in data for data in outputs)
    assert not re.findall(r"&lt;/?(?:p|div|img|details|script|br|small)\b", html)
