"""Keeps PyTorch's warnings at the program's line.

A warning names the frame that called the function, and under a function mode that frame is ours. So we make
each call from a tiny function that has the file, the line and the globals of the real caller.
"""

import ast
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

import torch

Relay = Callable[[Any, Sequence[Any], dict[str, Any]], Any]

_SOURCE = "def relay(function, args, kwargs): __tracebackhide__ = True; return function(*args, **kwargs)"
_MOST_CACHED = 20_000
_HANDS_OVER = torch.overrides.handle_torch_function.__code__


def _relay_code() -> CodeType:
    tree = ast.parse(_SOURCE)
    for node in ast.walk(tree):
        vars(node).update(col_offset=-1, end_col_offset=-1)  # or a traceback would underline the wrong words
    return next(one for one in compile(tree, "", "exec").co_consts if isinstance(one, CodeType))


_RELAY = _relay_code()


def with_deeper_warnings(kwargs: dict[str, Any]) -> dict[str, Any]:
    """nn.Softmax asks that a warning name a frame beyond the caller. Four frames of ours lie in between."""
    return kwargs | {"_stacklevel": kwargs["_stacklevel"] + 4} if kwargs["_stacklevel"] > 3 else kwargs


class Relays:
    """One for each line that calls PyTorch."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], tuple[Relay, CodeType]] = {}  # the code keeps its id from reuse

    def __getitem__(self, frame: Any) -> Relay:
        """A function that makes a call as if from the line that led `frame` to call the mode."""
        code = frame.f_code
        if code is _HANDS_OVER:  # a function that is written in Python gets to the mode in two more frames
            frame = frame.f_back.f_back or frame
            code = frame.f_code
        key = id(code), frame.f_lasti
        if (known := self._known.get(key)) is None:
            if len(self._known) > _MOST_CACHED:
                self.clear()
            line = frame.f_lineno or 1
            disguised = _RELAY.replace(
                co_filename=code.co_filename, co_firstlineno=line, co_name=code.co_name
            )
            known = self._known[key] = FunctionType(disguised, frame.f_globals), code
        return known[0]

    def clear(self) -> None:
        """Let go of the program's globals."""
        self._known.clear()
