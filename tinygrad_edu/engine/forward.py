"""The forward pass: run a rule on the arrays inside some tensors, and keep its pullback as a Step."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinygrad_edu.devices import as_array
from tinygrad_edu.engine.left_behind import mismatch_error
from tinygrad_edu.engine.mode import mode
from tinygrad_edu.engine.sites import user_site
from tinygrad_edu.engine.tensor import Step, Tensor, clock, wrap
from tinygrad_edu.rules.types import Array, Pullback, Rule


def apply(rule: Rule, *inputs: Any, **options: Any) -> Tensor:
    """Run a built-in rule. Its pullback answers for the `inputs`; the `options` get no gradient."""
    __tracebackhide__ = True
    arrays = require_one_device(rule.__name__, inputs)
    observer = mode.observer
    if observer:
        observer.rule_starts()
    with np.errstate(all="ignore"):  # as in PyTorch, log(0) is -inf and no warning
        value, pullback = rule(*arrays, **options)
    output = track(rule.__name__, value, pullback, inputs)
    if observer:
        observer.rule_ends(rule.__name__, rule, pullback, inputs, options, output)
    return output


def track(name: str, value: Array, pullback: Pullback | None, inputs: Sequence[Any]) -> Tensor:
    """`value` as a tensor. If any input needs a gradient, it remembers how to send one back."""
    output = wrap(as_array(value))
    if mode.grad_enabled and pullback and value.dtype.kind == "f":
        nodes = [x.node() if isinstance(x, Tensor) else None for x in inputs]
        for node in nodes:
            if node is not None:
                site, time = user_site(), next(clock)
                output.grad_fn = Step(name, pullback, nodes, value.shape, value.dtype, site, time)
                break
    return output


def require_one_device(name: str, inputs: Sequence[Any]) -> list[Any]:
    """The inputs, with each tensor replaced by its array."""
    arrays, array_type = [], None
    for x in inputs:
        if isinstance(x, Tensor):
            x = x.array
            array_type = array_type or type(x)
            if type(x) is not array_type:
                raise mismatch_error(name, [x for x in inputs if isinstance(x, Tensor)])
        arrays.append(x)
    return arrays
