"""Releases and marks a notebook as nbgrader does, but in this process, without a kernel."""

import io
from contextlib import redirect_stderr, redirect_stdout
from copy import deepcopy
from dataclasses import dataclass, field
from functools import cache

import pytest
from nbgrader import preprocessors, utils

from tinygrad_edu.course.assignments import source_notebook

SEEDS = [0, 0x9E3779B97F4A7C15F39CC0605CEDC834, 2**128 - 1]
RELEASING = ["LockCells", "ClearSolutions", "CheckCellMetadata", "ClearHiddenTests", "ClearMarkScheme"]

every_seed = pytest.mark.parametrize("seed", SEEDS, ids=range(len(SEEDS)))
source = cache(source_notebook)


@cache
def release(name, seed):
    notebook = deepcopy(source(name, seed))
    for step in RELEASING:
        notebook, _ = getattr(preprocessors, step)().preprocess(notebook, {})
    return notebook


def editable(notebook):
    """The code that a student can change, by cell."""
    return {c.id: c.source for c in notebook.cells if c.cell_type == "code" and not utils.is_locked(c)}


@dataclass
class Marks:
    score: int = 0
    out_of: int = 0
    lost: dict = field(default_factory=dict)  # the error of each test that failed
    errors: dict = field(default_factory=dict)  # of the other cells
    names: dict = field(default_factory=lambda: {"__name__": "__main__"})


def mark(notebook, work=None, only=None, **names):
    """Run `notebook` with `work` in place of its editable cells. `only` is the start of the tests to run."""
    work, marks = work or {}, Marks()
    marks.names |= names
    assert work.keys() <= editable(notebook).keys()
    for cell in notebook.cells:
        graded = utils.is_grade(cell)
        if cell.cell_type != "code" or (graded and only and not cell.id.startswith(only)):
            continue
        error, warnings = None, io.StringIO()
        try:
            with redirect_stdout(io.StringIO()), redirect_stderr(warnings):
                exec(compile(work.get(cell.id, cell.source), f"<{cell.id}>", "exec"), marks.names)
        except Exception as raised:
            error = f"{type(raised).__name__}: {raised}"
        if error := error or warnings.getvalue():  # to nbgrader, a warning is a failure too
            (marks.lost if graded else marks.errors)[cell.id] = error
        if graded:
            marks.out_of += cell.metadata.nbgrader.points
            marks.score += 0 if error else cell.metadata.nbgrader.points
    return marks


def altered(name, seed, cell, old, new):
    """The solution of one cell, with one change."""
    code = editable(source(name, seed))[cell]
    assert old in code, code
    return {cell: code.replace(old, new)}
