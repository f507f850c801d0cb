"""Giving CuPy's arrays the guard and the counts that the simulated GPU's have.

A subclass would be lost at the first `astype` or `@`, so a few methods of `cupy.ndarray` itself are wrapped.
They refuse nothing unless the engine is running, so the rest of a program keeps CuPy as it is.
"""

import sys
from collections.abc import Callable
from functools import wraps
from types import FrameType
from typing import Any

import cupy

from tinygrad_edu.devices.guard import checked_on_host, is_users, picks_one_element, scalar_access
from tinygrad_edu.devices.work import allow_scalar_indexing, note, uncounted

Method = Callable[..., Any]


def from_host(array: Any) -> Any:
    note("to_device")
    return cupy.array(array)


def to_host(array: Any) -> Any:
    return array.get()


def _engine_is_running(frame: FrameType | None) -> bool:
    while frame and not str(frame.f_globals.get("__name__")).startswith("tinygrad_edu.engine"):
        frame = frame.f_back
    return frame is not None


def _require_in_range(array: Any, index: Any) -> None:
    with uncounted():
        checked_on_host(array.shape, index)


def _counted(get: Method) -> Method:
    """`item`, `float`, `bool` and printing all come through `get`."""

    @wraps(get)
    def counted(array: Any, *args: Any, **options: Any) -> Any:
        note("to_host")
        return get(array, *args, **options)

    return counted


def _guarded(indexing: Method, *, writing: bool) -> Method:
    @wraps(indexing)
    def guarded(array: Any, index: Any, *values: Any) -> Any:
        __tracebackhide__ = True
        caller = sys._getframe(1)
        if is_users(caller):
            if not _engine_is_running(caller):
                if picks_one_element(array.ndim, index):
                    with allow_scalar_indexing():
                        scalar_access("cuda", array.shape, writing=writing)
                return indexing(array, index, *values)
            if picks_one_element(array.ndim, index):
                scalar_access("cuda", array.shape, writing=writing)
            _require_in_range(array, index)
        return indexing(array, index, *values)

    return guarded


def _with_add_at_checked(array_ufunc: Method) -> Method:
    @wraps(array_ufunc)
    def checked(array: Any, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method == "at" and _engine_is_running(sys._getframe(1)):
            _require_in_range(inputs[0], inputs[1])
        return array_ufunc(array, ufunc, method, *inputs, **options)

    return checked


def _as_our_own(method: Method) -> Method:
    """CuPy's compiled code has no frame, so the indexing that it does itself would pass for its caller's."""

    @wraps(method)
    def own(*args: Any, **options: Any) -> Any:
        return method(*args, **options)

    return own


def watch() -> None:
    array = cupy.ndarray
    array.get = _counted(array.get)
    array.__getitem__ = _guarded(array.__getitem__, writing=False)
    array.__setitem__ = _guarded(array.__setitem__, writing=True)
    array.__array_ufunc__ = _with_add_at_checked(array.__array_ufunc__)
    array.nonzero, array.compress = _as_our_own(array.nonzero), _as_our_own(array.compress)
