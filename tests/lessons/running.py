"""Running chosen cells of a lesson without a kernel, to test what its own programs do."""

import linecache
import re
from contextlib import suppress
from types import ModuleType

import tinygrad_edu as tg
from tests.lessons.notebooks import code_cells, path_of, tags


class Running(ModuleType):
    """A lesson whose `setup` cells have been run. Its variables are this object's attributes."""

    def __init__(self, number):
        super().__init__(f"lesson_{number}")
        self._cells = code_cells(path_of(number))
        for cell in self._cells:
            if "setup" in tags(cell):
                self._execute(cell)

    def _execute(self, cell):
        source = re.sub(r"(?m)^%.*$", "", cell.source)
        filename = f"<{self.__name__}, cell {self._cells.index(cell)}>"
        linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
        exec(compile(source, filename, "exec"), vars(self))

    def cell_with(self, text):
        """The one cell whose source holds `text`."""
        (cell,) = (cell for cell in self._cells if text in cell.source)
        return cell

    def run_cell(self, text):
        self._execute(self.cell_with(text))

    def record_cell(self, text):
        """The trace of that cell, whether or not it fails."""
        with suppress(RuntimeError), tg.record() as trace:
            self.run_cell(text)
        return trace


def blamed(trace):
    """Each finding's kind, with the text of its line."""
    return [(one.kind, linecache.getline(one.filename, one.line).strip()) for one in trace.findings]
