"""The assignments, as nbgrader source notebooks that a seed decides.

A notebook carries its own checks and imports nothing from here, so a stored course grades the same
whatever becomes of this package's generators.
"""

from nbformat import NotebookNode

from tinygrad_edu.course.assignments import gpu, mystery, rules, sweep
from tinygrad_edu.course.assignments.paper import Paper

__all__ = ["NAMES", "source_notebook"]

_WRITERS = {"rules": rules.write, "sweep": sweep.write, "gpu": gpu.write, "mystery": mystery.write}
NAMES = tuple(_WRITERS)


def source_notebook(name: str, seed: int) -> NotebookNode:
    """The instructor's version of an assignment, to be stored as `source/NAME/NAME.ipynb`."""
    if name not in _WRITERS:
        raise ValueError(f"there is no assignment called {name!r}; choose from {', '.join(NAMES)}")
    if not isinstance(seed, int):
        raise TypeError(f"the seed must be an int, not {type(seed).__name__}")
    paper = Paper(name, seed)
    _WRITERS[name](paper)
    return paper.notebook()
