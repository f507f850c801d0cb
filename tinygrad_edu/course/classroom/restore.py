"""The first step of autograding: the student's answers, set into the notebook as it was released."""

import copy
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import nbformat
from nbformat import NotebookNode, v4
from nbgrader import utils
from nbgrader.preprocessors import NbGraderPreprocessor

MISSING = "This answer's cell was missing from the submission."


def add_note(notebook: NotebookNode, note: str) -> None:
    """Record something that the student's status should say."""
    notes = notebook.metadata.setdefault("tinygrad_edu", {}).setdefault("notes", [])
    if note not in notes:
        notes.append(note)


def notes_of(notebook: NotebookNode) -> list[str]:
    return list(notebook.metadata.get("tinygrad_edu", {}).get("notes", []))


def grade_id(cell: NotebookNode) -> str | None:
    marks = cell.get("metadata", {}).get("nbgrader")
    name = marks.get("grade_id") if isinstance(marks, dict) else None
    return name if isinstance(name, str) else None


class RestoreCells(NbGraderPreprocessor):  # type: ignore[misc]
    """nbgrader restores a test's text, but trusts the tags and metadata that came with it, and misses
    one that was deleted. After this step, only the text of the student's own cells is left of theirs."""

    def preprocess(self, nb: NotebookNode, resources: dict[str, Any]) -> tuple[NotebookNode, dict[str, Any]]:
        layout, names = self.parent.parent.coursedir, resources["nbgrader"]
        folder = Path(layout.format_path(layout.release_directory, ".", names["assignment"]))
        return restore(nb, nbformat.read(folder / f"{names['notebook']}.ipynb", as_version=4)), resources


def restore(submitted: NotebookNode, release: NotebookNode) -> NotebookNode:
    originals = {name: cell for cell in release.cells if (name := grade_id(cell))}
    by_cell_id = {cell.id: name for name, cell in originals.items() if "id" in cell}
    # An editor that drops nbgrader's metadata may still keep Jupyter's cell IDs.
    names = [grade_id(cell) or by_cell_id.get(str(cell.get("id"))) for cell in submitted.cells]
    places = {name: place for place, name in enumerate(names) if name in originals}  # of copies, the last

    added: dict[str | None, list[NotebookNode]] = defaultdict(list)  # by the released cell that they follow
    previous = None
    for place, (name, cell) in enumerate(zip(names, submitted.cells, strict=True)):
        if name and places.get(name) == place:
            previous = name
        elif name not in originals or utils.is_solution(originals[name]):
            added[previous].append(_plain(cell))

    result: NotebookNode = v4.new_notebook(metadata=copy.deepcopy(release.metadata), cells=added[None])
    for name, original in originals.items():
        cell = copy.deepcopy(original)
        theirs = submitted.cells[places[name]] if name in places else None
        if utils.is_solution(cell) and theirs is None:
            # Not the stub: it would override an answer that the student wrote in a cell of their own.
            cell.source = f"# {MISSING}" if cell.cell_type == "code" else f"*{MISSING}*"
            add_note(result, "answer cells missing")
        elif utils.is_solution(cell) and theirs is not None:
            own = _plain(theirs)
            cell.source = own.source
            if cell.cell_type == "markdown" and "attachments" in own:
                cell.attachments = own.attachments
        elif utils.is_grade(cell) and theirs is None:
            add_note(result, "missing tests restored")
        elif utils.is_grade(cell) and theirs is not None and _was_edited(theirs, original):
            add_note(result, "edited tests restored")
        result.cells += [cell, *added[name]]

    answers = [name for name, cell in originals.items() if utils.is_solution(cell)]
    if answers and not any(name in places for name in answers):
        result.metadata.pop("tinygrad_edu", None)
        add_note(result, "wrong notebook? It has none of this assignment's answer cells")
    if any("skip-execution" in str(cell.get("metadata", {}).get("tags")) for cell in submitted.cells):
        add_note(result, "skip-execution tags ignored")
    for place, cell in enumerate(result.cells):
        cell.id = f"cell-{place}"
    return result


def _plain(cell: NotebookNode) -> NotebookNode:
    """The cell with its text and pasted pictures, and no metadata or output."""
    source = str(cell.get("source", "")).encode(errors="replace").decode()
    makers: dict[str, Callable[[str], NotebookNode]] = {
        "code": v4.new_code_cell,
        "markdown": v4.new_markdown_cell,
    }
    plain: NotebookNode = makers.get(str(cell.get("cell_type")), v4.new_raw_cell)(source)
    if plain.cell_type == "markdown" and isinstance(cell.get("attachments"), dict):
        plain.attachments = cell.attachments
    return plain


def _was_edited(theirs: NotebookNode, original: NotebookNode) -> bool:
    """Judged by the checksum it was handed out with, since the instructor may have mended the test since."""
    if theirs.get("source") == original.source and theirs.get("cell_type") == original.cell_type:
        return False
    try:
        checksum = theirs.metadata.nbgrader.get("checksum")  # the instructor's source has none
        return checksum is not None and bool(checksum != utils.compute_checksum(theirs))
    except (AttributeError, LookupError, TypeError, ValueError):
        return True
