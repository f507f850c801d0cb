"""Runs an assignment's own code while it is being written, to learn what a right answer does."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tinygrad_edu.course.assignments.paper import tidy
from tinygrad_edu.devices.random import generator, manual_seed

IMPORTS = """
    import numpy as np

    import tinygrad_edu as tg
    from tinygrad_edu import nn
    from tinygrad_edu.nn import functional as F
"""


def names_in(code: str) -> dict[str, Any]:
    """What `code` defines, when it is run after a notebook's imports."""
    names: dict[str, Any] = {"__name__": "__main__"}
    exec(f"{tidy(IMPORTS)}\n{code}", names)
    return names


@contextmanager
def own_random_numbers() -> Iterator[None]:
    """A block that draws the same numbers every time, and leaves the caller's stream as it was."""
    state = generator.bit_generator.state
    manual_seed(0)
    try:
        yield
    finally:
        generator.bit_generator.state = state
