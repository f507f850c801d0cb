"""Views share memory with the tensor that they were taken from, so a write to one changes both."""

from typing import Any

import numpy as np

from tinygrad_edu.engine import Tensor, apply, mode
from tinygrad_edu.engine.saved import buffer_of, stamp
from tinygrad_edu.engine.tensor import View
from tinygrad_edu.ops.operands import reshape_to
from tinygrad_edu.rules import shaping
from tinygrad_edu.rules.types import Rule


def take_view(rule: Rule, parent: Tensor, *, even_if_copied: bool = False, **options: Any) -> Tensor:
    """Apply a rule that may return a view, and remember where the view came from."""
    view = apply(rule, parent, **options)
    if even_if_copied or shares_memory(view, parent):
        root = root_of(parent)
        view.view_of = View(parent, rule, options, root, root.grad_fn)
    return view


def shares_memory(a: Tensor, b: Tensor) -> bool:
    return buffer_of(a.array) is buffer_of(b.array)


def root_of(x: Tensor) -> Tensor:
    return x.view_of.root if x.view_of else x


def require_writable(target: Tensor) -> None:
    root = root_of(target)
    if mode.grad_enabled and root.is_leaf and root.requires_grad:
        raise RuntimeError(
            "a leaf that requires a gradient cannot be changed in place while gradients are on; "
            "put the update under `with no_grad():`, or write to a .clone()"
        )
    array = target.array
    if not getattr(array.flags, "writeable", True) or (0 in array.strides and _overlaps(target)):
        raise RuntimeError(
            "this tensor is expanded or read-only, so it cannot be written to; .clone() it first"
        )


def _overlaps(x: Tensor) -> bool:
    pairs = zip(x.array.strides, x.shape, strict=True)
    return bool(x.array.size) and any(stride == 0 and size > 1 for stride, size in pairs)


def overwrite(target: Tensor, result: Tensor) -> None:
    """Give `target` the numbers and the history of `result`, and pass the change on to its parents."""
    written = [target]
    while True:
        target.array[...] = result.array
        finish_write(target, result)
        target.grad_fn = result.grad_fn or target.grad_fn
        view = target.view_of
        if view is None or (result.grad_fn is None and shares_memory(target, view.parent)):
            break
        # Take the same view of 0, 1, 2, ... to learn which of the parent's elements were written.
        parent = view.parent
        numbered = np.arange(parent.array.size, like=parent.array).reshape(parent.shape)
        positions, _ = view.rule(numbered, **view.options)
        flat = apply(shaping.assign, reshape_to(parent, (numbered.size,)), result, at=positions)
        target, result = parent, reshape_to(flat, parent.shape)
        written.append(target)
    for x in written:
        if x.view_of:
            x.view_of = x.view_of._replace(root_step=x.view_of.root.grad_fn)


def finish_write(target: Tensor, source: Tensor | None) -> None:
    stamp(target.array)
    if mode.observer:
        mode.observer.written(target, source)
