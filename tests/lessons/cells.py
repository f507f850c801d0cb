"""Running chosen cells of a lesson without a kernel, so that a test sees the program that students see."""

import linecache
import re
from contextlib import suppress

import tinygrad_edu as tg
from tests.lessons.notebooks import code_cells, path_of, tags


class Cells:
    """A lesson whose `setup` cells have run. `cells["name"]` is one of its variables."""

    def __init__(self, number):
        self.number, self.cells = number, code_cells(path_of(number))
        self.variables = {"__name__": "__main__"}
        for cell in self.cells:
            if "setup" in tags(cell):
                self._execute(cell)

    def __getitem__(self, name):
        return self.variables[name]

    def run(self, text):
        """Run the first cell that holds `text`."""
        self._execute(next(cell for cell in self.cells if text in cell.source))

    def record(self, text):
        """The trace of that cell, even if its backward pass fails."""
        with suppress(tg.BackwardError), tg.record() as trace:
            self.run(text)
        return trace

    def _execute(self, cell):
        source = re.sub(r"(?m)^%.*$", "", cell.source)
        filename = f"lesson {self.number}, cell {self.cells.index(cell)}"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        exec(compile(source, filename, "exec"), self.variables)


def found(trace):
    """Each finding's kind, and the text of its line."""
    return [(each.kind, linecache.getline(each.filename, each.line).strip()) for each in trace.findings]
