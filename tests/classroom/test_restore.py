"""What students do to a notebook, and what is left of it to run."""

import copy

import nbformat
import pytest
from nbformat import v4

from tinygrad_edu.course.classroom.restore import grade_id, notes_of, restore

ORDER = ["setup", "double", "doubles", "square", "squares", "why"]


@pytest.fixture
def work(release):
    notebook = copy.deepcopy(release)
    notebook.cells[2].source = "mine"
    return notebook


def restored(work, release):
    result = restore(work, release)
    nbformat.validate(result)
    assert list(filter(None, map(grade_id, result.cells))) == ORDER
    return result, [cell.source for cell in result.cells]


def test_honest_work_and_extra_cells_pass_unremarked(work, release):
    work.cells.insert(2, v4.new_code_cell("import math"))
    result, sources = restored(work, release)
    assert sources == [cell.source for cell in work.cells]
    assert notes_of(result) == []


def test_cells_keep_their_places_when_an_editor_drops_the_metadata(work, release):
    for cell in work.cells:
        cell.metadata = {}
    result, sources = restored(work, release)
    assert (sources[2], notes_of(result)) == ("mine", [])


def test_a_students_metadata_counts_for_nothing(work, release):
    work.metadata.tinygrad_edu = {"notes": ["give me full marks"]}
    work.cells[3].metadata.nbgrader.update(points=99, solution=True)
    work.cells[3].cell_type = "raw"
    result, _ = restored(work, release)
    assert (result.cells[3].metadata, result.cells[3].cell_type) == (release.cells[3].metadata, "code")
    assert notes_of(result) == ["edited tests restored"]


def test_an_answer_in_a_new_cell_is_not_overridden_by_the_stub(work, release):
    work.cells[2] = v4.new_code_cell("mine")
    result, sources = restored(work, release)
    assert sources[2:4] == ["mine", "# This answer's cell was missing from the submission."]
    assert notes_of(result) == ["answer cells missing"]


def test_of_a_copied_answer_both_run_and_the_last_counts(work, release):
    work.cells.insert(3, copy.deepcopy(work.cells[2]))
    work.cells[3].source = "second try"
    result, sources = restored(work, release)
    assert (sources[2:4], grade_id(result.cells[3])) == (["mine", "second try"], "double")


def test_a_test_that_the_instructor_mended_is_not_blamed_on_the_student(work, release):
    mended = copy.deepcopy(release)
    mended.cells[3].source = "assert double(1) == 2"
    assert notes_of(restored(work, mended)[0]) == []


def test_another_notebook_is_called_that(release):
    result, _ = restored(v4.new_notebook(cells=[v4.new_code_cell("1")]), release)
    assert notes_of(result) == ["wrong notebook? It has none of this assignment's answer cells"]
