"""Run the lessons and store their outputs, fit to commit: `python scripts/rebuild_lessons.py [NAME ...]`.

A NAME is a notebook's path, or the start of a lesson's key, such as pullbacks. With none, every lesson is
rebuilt, and so are the practice, the start page and docs/syllabus.md. A notebook that fails is left as it
was.
"""

import argparse
import os
import re
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

import nbformat
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from tinygrad_edu.course.authoring.kernel import run_notebook
from tinygrad_edu.course.contents import navigation_of, place_of, tables_by_part, text_of, time_of
from tinygrad_edu.course.start_page import written_cells
from tinygrad_edu.syllabus import START_PAGE, Listing, lessons
from tinygrad_edu.widgets.output import SCRIPT

ROOT = Path(__file__).resolve().parent.parent
LESSONS = ROOT / "lessons"
METADATA = {
    "kernelspec": {"display_name": "Python 3 (ipykernel)", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}
SYLLABUS = """# Syllabus

The lessons in the order to take them. Each one's teaching notes give its misconception, its timing, what to
watch for and a question to discuss. They stand at the end of the file that holds its questions, hints and
solutions. `make lessons` writes this page.
"""


class LessonError(Exception):
    """A lesson did not behave as its cells' tags say it should."""


def find(names: list[str]) -> list[Path]:
    """The notebooks that `names` stand for, or every lesson and the practice."""
    paths = {lesson.key: LESSONS / lesson.path for lesson in lessons()}
    found = []
    for name in names:
        matches = (
            [Path(name)] if Path(name).is_file() else [paths[key] for key in paths if key.startswith(name)]
        )
        if not matches:
            raise LessonError(f"no lesson matches {name!r}: there are {list(paths)}")
        found += matches
    return found or [*paths.values(), LESSONS / "practice.ipynb"]


def execute(notebook: NotebookNode, folder: Path) -> None:
    run_notebook(notebook, folder)
    for cell in notebook.cells:
        raised = any(output.output_type == "error" for output in cell.get("outputs", []))
        if "raises-exception" in cell.metadata.get("tags", []) and not raised:
            raise LessonError(f"this cell is tagged raises-exception, but raised nothing:\n{cell.source}")


def scrub(notebook: NotebookNode) -> None:
    """Remove whatever belongs to this machine or to this run."""
    notebook.metadata = nbformat.from_dict(METADATA)
    for cell in notebook.cells:
        cell.metadata = nbformat.from_dict({"tags": cell.metadata.tags} if cell.metadata.get("tags") else {})
        if cell.cell_type == "code":
            cell.outputs = [scrub_output(output) for output in join_streams(cell.outputs)]


def join_streams(outputs: list[NotebookNode]) -> list[NotebookNode]:
    """Printed text arrives in pieces that depend on timing: join the neighbours."""
    joined: list[NotebookNode] = []
    for output in outputs:
        if joined and output.output_type == "stream" and joined[-1].get("name") == output.name:
            joined[-1].text += output.text
        else:
            joined.append(output)
    return joined


def scrub_output(output: NotebookNode) -> NotebookNode:
    if output.output_type == "stream":
        if re.search(r"\d\d:\d\d.*(it/s|s/it)", output.text):
            raise LessonError("a progress bar printed its timings: loop over course.progress(...) instead")
        output.text = without_paths(output.text)
    elif output.output_type == "error":
        output.evalue = without_paths(output.evalue)
        output.traceback = [without_paths(line) for line in output.traceback]
    else:
        output.data.pop(SCRIPT, None)  # it is large, and its numbers differ between machines
        for kind in output.data:
            if kind.startswith("text/"):
                output.data[kind] = without_paths(output.data[kind])
    return output


def without_paths(text: str) -> str:
    """Cut each path down to the part that is the same on every machine."""
    text = re.sub(rf"{re.escape(tempfile.gettempdir())}[/\\]ipykernel_\d+[/\\]\d+\.py", "<cell>", text)
    folders = {str(ROOT), sysconfig.get_path("purelib"), sysconfig.get_path("stdlib")}
    folders |= {folder.replace(str(Path.home()), "~", 1) for folder in folders}  # as IPython writes them
    for folder in sorted(folders, key=len, reverse=True):
        text = text.replace(folder + os.sep, "")
    return text


def link(notebook: NotebookNode, lesson: Listing) -> None:
    """Put the lesson's place under its title, and the links to its neighbours in its last cell."""
    title, _, rest = notebook.cells[0].source.partition("\n")
    rest = re.sub(r"\A\*Part \d.*\s*", "", rest.lstrip())
    notebook.cells[0].source = f"{title}\n\n{place_of(lesson)}\n\n{rest}"
    notebook.cells = [cell for cell in notebook.cells if cell.get("id") != "navigation"]
    notebook.cells.append(nbformat.v4.new_markdown_cell(navigation_of(lesson), id="navigation"))


def linked_files() -> dict[Path, str]:
    """What each file that depends on the list of lessons should hold."""
    notebooks = {
        name: nbformat.read(LESSONS / name, 4) for name in [START_PAGE, *(each.path for each in lessons())]
    }
    for lesson in lessons():
        link(notebooks[lesson.path], lesson)
    written = written_cells({})
    for cell in notebooks[START_PAGE].cells:
        cell.source = written.get(cell.id, cell.source)
    files = {LESSONS / name: nbformat.writes(notebook) + "\n" for name, notebook in notebooks.items()}
    tables = tables_by_part(
        "##", ["", "Lesson", "The student will", "Time", "For the instructor"], _syllabus_row
    )
    return files | {ROOT / "docs" / "syllabus.md": f"{SYLLABUS}\n{tables}\n"}


def _syllabus_row(lesson: Listing) -> list[str]:
    notes = f"[Notes](../tinygrad_edu/course/lessons/{lesson.key}.md#teaching-notes)"
    title = f"[{lesson.title}](../lessons/{lesson.path})"
    return [str(lesson.number), title, text_of(lesson).summary, time_of(lesson), notes]


def rebuild(path: Path) -> None:
    notebook = nbformat.read(path, as_version=4)
    execute(notebook, path.parent)
    scrub(notebook)
    for lesson in lessons():
        if path.samefile(LESSONS / lesson.path):
            link(notebook, lesson)
    nbformat.write(notebook, path)


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument(
        "--links", action="store_true", help="run nothing: write only the links and the lists"
    )
    options = parser.parse_args(arguments)
    try:
        if options.links or not options.names:
            for path, text in linked_files().items():
                path.write_text(text, encoding="utf-8", newline="\n")
        for path in [] if options.links else find(options.names):
            print(path.name, end=" ", flush=True)
            start = time.perf_counter()
            rebuild(path)
            print(f"({time.perf_counter() - start:.0f} s)")
    except (LessonError, CellExecutionError) as error:
        print(f"\n{error}", file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
