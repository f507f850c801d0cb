"""Whose line called PyTorch: the user's, a library's, or PyTorch's own."""

import os
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import CodeType, FrameType
from typing import Any, Literal, TypeAlias

import torch

from tinygrad_edu.debug.adapters.pytorch import private
from tinygrad_edu.debug.recorder.callers import Caller, caller_at
from tinygrad_edu.engine.checks.variables import running_frames
from tinygrad_edu.sites import LIBRARY, is_installed

_TORCH = str(Path(torch.__file__).parent) + os.sep

# What PyTorch computes here is no part of the model: only its writes are of interest.
_CHORE_FILES = ("nn/init.py", "nn/utils/clip_grad.py", "optim/", "amp/grad_scaler.py", "serialization.py")
_CHORES = {"_apply", "state_dict", "load_state_dict", "zero_grad", "reset_parameters", "_reset_parameters"}

_MOST_GO_BETWEENS = 5_000

Owner: TypeAlias = Literal["user", "library", "torch", "chore", "glue", "generated"]


@cache
def owner_of(filename: str) -> Owner:
    """Whose code a file holds."""
    if filename.startswith(_TORCH):
        inside_torch = filename.removeprefix(_TORCH).replace(os.sep, "/")
        return "chore" if inside_torch.startswith(_CHORE_FILES) else "torch"
    if filename.startswith(LIBRARY) or Path(filename).name == "contextlib.py":
        return "glue"
    return "generated" if filename == "<string>" else "library" if is_installed(filename) else "user"


def owner_of_frame(frame: FrameType) -> Owner:
    """Generated code, such as a dataclass's `__init__`, has no file. Nor has that of `python -c`."""
    owner = owner_of(frame.f_code.co_filename)
    return "user" if owner == "generated" and frame.f_globals.get("__name__") == "__main__" else owner


def is_collating() -> bool:
    """Whether the call that is being recorded comes from a DataLoader's own way of making a batch."""
    for frame in running_frames():
        if frame.f_code.co_filename == private.COLLATE_FILE:
            return True
        if owner_of_frame(frame) in ("user", "library"):
            break
    return False


# Code of PyTorch's or ours that only passes a call on, by its id. Most frames are such, and this is quick.
_go_betweens: dict[int, CodeType] = {}


def caller(frame: Any = None) -> Caller:
    """Who is calling now. If the whole program is an installed package, its innermost line is the user's."""
    inside, chore, frame = None, "", frame or sys._getframe(1)
    while True:
        while id(frame.f_code) in _go_betweens and (outer := frame.f_back):
            frame = outer
        code = frame.f_code
        owner = owner_of(code.co_filename)
        if owner == "user" or (owner == "generated" and owner_of_frame(frame) == "user"):
            break
        if owner == "library":
            inside = inside or caller_at(code, frame.f_lasti)
        elif owner == "chore" or (owner == "torch" and code.co_name in _CHORES):
            is_public = code.co_name[0] not in "_<"
            chore = code.co_name if inside is None and (is_public or not chore) else chore
        elif owner != "generated" and len(_go_betweens) < _MOST_GO_BETWEENS:
            _go_betweens[id(code)] = code
        if frame.f_back is None:
            return replace(inside or caller_at(code, frame.f_lasti), chore=chore)
        frame = frame.f_back
    who = caller_at(code, frame.f_lasti)
    if inside or chore:
        return Caller(who.site, who.code, who.offset, inside.site if inside else None, chore)
    return who
