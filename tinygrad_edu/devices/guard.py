"""Two mistakes that a GPU lets pass: indexing one element at a time, and an index that is out of range.

The first is correct but crawls, since each element is a round trip. CuPy wraps the second round in silence.
"""

from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from tinygrad_edu.devices.work import note, state

_OUR_PARTS = ("devices", "rules", "engine", "ops", "nn", "debug")
_TRUSTED = ("cupy", *(f"tinygrad_edu.{part}" for part in _OUR_PARTS))


class ScalarIndexingError(RuntimeError):
    """A GPU array was read or written one element at a time."""


def is_users(frame: FrameType) -> bool:
    """The engine checks a tensor's index once, in `ops`; what it then does with the array is not guarded."""
    return not str(frame.f_globals.get("__name__")).startswith(_TRUSTED)


def scalar_access(label: str, shape: tuple[int, ...], *, writing: bool) -> None:
    """One element of an array on the GPU called `label` is about to be read or written."""
    __tracebackhide__ = True
    if state.guarded:
        raise ScalarIndexingError(
            f"scalar indexing is disallowed: this {'writes' if writing else 'reads'} one element of an array "
            f"of shape {shape} on {label}. Each element is a round trip to the GPU; work on the whole array, "
            "copy it to the host first, or allow it `with allow_scalar_indexing():`"
        )
    note("scalar_writes" if writing else "scalar_reads")


def parts_of(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _is_integer(part: Any) -> bool:
    if hasattr(part, "dtype"):
        return bool(part.ndim == 0 and part.dtype.kind in "iu")
    return isinstance(part, int) and not isinstance(part, bool)


def picks_one_element(ndim: int, index: Any) -> bool:
    """Whether `index` takes a 0-d array out of an array that has dimensions."""
    parts = [part for part in parts_of(index) if part is not ...]
    return len(parts) == ndim > 0 and all(map(_is_integer, parts))


def _axes_taken(part: Any) -> int:
    if part is None or part is ... or isinstance(part, bool):
        return 0
    return int(part.ndim) if hasattr(part, "dtype") and part.dtype.kind == "b" else 1


def with_axes(ndim: int, parts: tuple[Any, ...]) -> Iterator[tuple[int, Any]]:
    """Each part of an index, with the first axis that it applies to."""
    spare = ndim - sum(map(_axes_taken, parts))
    if spare < 0:
        raise IndexError(f"too many indices: {ndim - spare} for an array of {ndim} dimensions")
    axis = 0
    for part in parts:
        yield axis, part
        axis += spare if part is ... else _axes_taken(part)


def checked_on_host(shape: tuple[int, ...], index: Any) -> tuple[Any, ...]:
    """`index` with its arrays on the host and within range, and each mask replaced by where it is true."""
    parts = [np.array(part) if isinstance(part, list) else part for part in parts_of(index)]
    checked: list[Any] = []
    for axis, part in with_axes(len(shape), tuple(parts)):
        part = part.get() if hasattr(part, "get") else part
        if not isinstance(part, np.ndarray):
            checked.append(part)
        elif part.dtype.kind == "b":
            covered = shape[axis : axis + part.ndim]
            if part.shape != covered:
                raise IndexError(f"a boolean index of shape {part.shape} does not match the sizes {covered}")
            checked += part.nonzero() if part.ndim else [part]
        else:
            for extreme in (part.min(), part.max()) if part.size else ():
                if not -shape[axis] <= extreme < shape[axis]:
                    raise IndexError(
                        f"index {extreme} is out of bounds for axis {axis} with size {shape[axis]}"
                    )
            checked.append(part if part.size else part.astype(np.int64))
    return tuple(checked)
