"""A small assignment, as an instructor might write one, and submissions to it."""

import copy
import csv
import json

from nbformat import v4

from tinygrad_edu.course.cli import main


def cell(kind, name, source, points=None):
    marks = {
        "grade": points is not None,
        "solution": kind in ("answer", "essay"),
        "locked": kind in ("test", "given"),
    }
    marks |= {"grade_id": name, "schema_version": 3, "task": False} | (
        {} if points is None else {"points": points}
    )
    make = v4.new_markdown_cell if kind == "essay" else v4.new_code_cell
    return make(source, metadata={"nbgrader": marks})


def hidden(test):
    return f"### BEGIN HIDDEN TESTS\n{test}\n### END HIDDEN TESTS"


def source():
    cells = [
        v4.new_markdown_cell("# Two functions"),
        cell("given", "setup", "import os, subprocess, sys"),
        cell(
            "answer",
            "double",
            "def double(x):\n    ### BEGIN SOLUTION\n    return x + x\n    ### END SOLUTION",
        ),
        cell("test", "doubles", "assert double(2) == 4\n" + hidden("assert double(4711) == 9422"), 2),
        cell(
            "answer",
            "square",
            "def square(x):\n    ### BEGIN SOLUTION\n    return x * x\n    ### END SOLUTION",
        ),
        cell("test", "squares", "assert square(2) == 4\n" + hidden("assert square(3) == 9"), 3),
        cell("essay", "why", "Because of the chain rule.", 5),
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return v4.new_notebook(cells=cells, metadata={"kernelspec": kernel})


RIGHT = {"double": "def double(x): return 2 * x", "square": "def square(x): return x ** 2"}


def answered(release, tags=(), **sources):
    """The release with right answers, but each named cell gets that source, or is deleted for None."""
    notebook, sources = copy.deepcopy(release), RIGHT | sources
    for each in notebook.cells:
        each.source = sources.get(each.metadata.get("nbgrader", {}).get("grade_id"), each.source)
        if tags and each.metadata.get("nbgrader", {}).get("grade"):
            each.metadata.tags = list(tags)
    notebook.cells = [each for each in notebook.cells if each.source is not None]
    return json.dumps(notebook).encode()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def grade(root, *arguments):
    assert main(["class", "grade", str(root), "tiny", *map(str, arguments)]) == 0
    return {row["student"]: row for row in read_csv(root / "grades" / "tiny.csv")}
