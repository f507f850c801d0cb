"""grades/NAME/marks.csv: marking in a spreadsheet, for those who would rather not open Formgrader.

The marks live in nbgrader's database. The sheet's last two columns are a way in: what is typed there is
stored by the next run, and moves to the columns "so far". So an old copy of the sheet erases nothing.
"""

from contextlib import suppress
from pathlib import Path

import nbformat
from nbgrader.api import MissingEntry

from tinygrad_edu.course.classroom.course import Course
from tinygrad_edu.course.classroom.files import write_report
from tinygrad_edu.course.classroom.restore import grade_id
from tinygrad_edu.course.classroom.results import Question, Row
from tinygrad_edu.course.classroom.tables import csv_bytes, fold, number, parse_number, read_table
from tinygrad_edu.course.errors import CommandError

HEADER = ["item", "student", "answer", "out_of", "mark_so_far", "comment_so_far", "mark", "comment"]
LONGEST_ANSWER = 5000  # a spreadsheet's cell is not much larger


def store_marks(course: Course, assignment: str, questions: list[Question]) -> None:
    """Move what was typed into the database: all of it or, if a row is wrong, none."""
    paths = sorted(course.reports(assignment).glob("marks*.csv"), key=lambda path: path.stat().st_mtime)
    by_title = {question.title: question for question in questions}
    with course.gradebook() as gradebook:
        entered = [
            entry for path in paths if path.stem in ("marks", "marks (new)") for entry in _entered(path)
        ]
        for where, item, mark, comment in entered:
            student, _, title = item.partition("/")
            try:
                question = by_title[title]
                names = question.cell, question.notebook, assignment, student
                grade = gradebook.find_grade(*names)
            except (KeyError, MissingEntry):
                raise CommandError(f'{where}: there is no answer "{item}". Mend or delete the row.') from None
            if mark:
                score = parse_number(mark)
                if score is None or score > question.points:
                    raise CommandError(
                        f'{where}: the mark "{mark}" is no number from 0 to {question.points:g}.'
                    )
                grade.manual_score, grade.needs_manual_grade = score, False
            if comment and not question.by_hand:
                raise CommandError(f"{where}: nbgrader keeps comments on answers, and {title} is a test.")
            if comment:
                gradebook.find_comment(*names).manual_comment = comment
        gradebook.db.commit()
    if entered:
        print(f"Rows stored from marks.csv: {len(entered)}.")


def _entered(path: Path) -> list[tuple[str, str, str, str]]:
    table = read_table(path, {fold(title) for title in HEADER}, "item, mark and comment")
    item, mark, comment = (table.column(title) for title in ("item", "mark", "comment"))
    if item is None or mark is None or comment is None:
        raise CommandError(f"{path} has lost one of its columns item, mark and comment. Put its title back.")
    return [
        (f"{path}, line {line}", row[item], row[mark], row[comment])
        for line, row in table.rows.items()
        if row[mark] or row[comment]
    ]


def write_marks(course: Course, assignment: str, questions: list[Question], rows: list[Row]) -> Path | None:
    """A row for each written answer, a question at a time: that is the fair order to mark in."""
    written = [question for question in questions if question.by_hand]
    path = course.reports(assignment) / "marks.csv"
    if not written and not path.exists():
        return None
    answers = {row.student: _answers(course, assignment, row.student) for row in rows if row.ran}
    lines = [HEADER]
    for question in written:
        for row in rows:
            if row.ran:
                mark = row.marks[question]
                answer = answers[row.student].get((question.notebook, question.cell), "")[:LONGEST_ANSWER]
                so_far = "" if mark.score is None else number(mark.score) + " (changed since)" * mark.recheck
                item = f"{row.student}/{question.title}"
                lines.append([item, row.label, answer, number(question.points), so_far, mark.comment, "", ""])
    if (written_to := write_report(path, csv_bytes(lines))) == path:
        with suppress(PermissionError):
            path.with_stem("marks (new)").unlink(missing_ok=True)  # what was typed there is stored by now
    return written_to


def _answers(course: Course, assignment: str, student: str) -> dict[tuple[str, str | None], str]:
    return {
        (path.stem, grade_id(cell)): cell.source
        for path in course.folder("autograded", assignment, student).glob("*.ipynb")
        if (course.folder("release", assignment) / path.name).exists()
        for cell in nbformat.read(path, as_version=4).cells
    }
