"""Loss functions."""

import warnings
from typing import Any

import numpy as np

from tinygrad_edu.engine import Tensor, apply, operation, wrap
from tinygrad_edu.engine.forward import require_one_device
from tinygrad_edu.engine.sites import user_site
from tinygrad_edu.engine.subset import only
from tinygrad_edu.ops.operands import (
    broadcast_shape,
    expand_to,
    need_floats,
    need_indices,
    need_same_dtype,
    need_tensor,
    promote,
)
from tinygrad_edu.rules import losses
from tinygrad_edu.rules.types import Rule


def reduction_options(reduction: str, count: int) -> dict[str, Any]:
    if reduction not in ("mean", "sum", "none"):
        raise ValueError(f"reduction must be 'mean', 'sum' or 'none', not {reduction!r}")
    return {"summed": reduction != "none", "n": count if reduction == "mean" else 1}


@operation
def mse_loss(input: Tensor, target: Tensor, *, reduction: str = "mean") -> Tensor:
    need_tensor("mse_loss", input, target)
    x, y = promote("mse_loss", input, target)
    need_floats("mse_loss", x)
    if x.shape != y.shape:
        shape, site = broadcast_shape("mse_loss", x.shape, y.shape), user_site()
        message = f"mse_loss is broadcasting input {x.shape} and target {y.shape} to {shape}"
        warnings.warn_explicit(message, UserWarning, site.filename, site.line, registry=_warned)
        x, y = expand_to(x, shape), expand_to(y, shape)
    return apply(losses.mse_loss, x, y, **reduction_options(reduction, x.array.size))


_warned: dict[Any, Any] = {}  # so that a training loop warns once


def _need_same_shape(name: str, input: Tensor, target: Tensor) -> None:
    need_floats(name, input, target)
    if input.shape != target.shape:
        raise ValueError(
            f"{name} needs one shape, but input is {input.shape} and target is {target.shape}; "
            "line them up with squeeze or unsqueeze"
        )


@operation
def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: None = None, *, reduction: str = "mean"
) -> Tensor:
    """For probabilities. `binary_cross_entropy_with_logits` is steadier."""
    name = "binary_cross_entropy"
    only(name, weight=(weight, None))
    _need_same_shape(name, input, target)
    need_same_dtype(name, input=input, target=target)
    for role, p in ("input", input.array), ("target", target.array):
        if not ((p >= 0) & (p <= 1)).all():
            raise RuntimeError(
                f"{name} takes probabilities, but its {role} runs from {float(p.min()):.4g} to "
                f"{float(p.max()):.4g}; for logits, use {name}_with_logits"
            )
    return apply(losses.binary_cross_entropy, input, target, **reduction_options(reduction, input.array.size))


@operation
def binary_cross_entropy_with_logits(
    input: Tensor, target: Tensor, weight: None = None, *, reduction: str = "mean", pos_weight: None = None
) -> Tensor:
    name = "binary_cross_entropy_with_logits"
    only(name, weight=(weight, None), pos_weight=(pos_weight, None))
    _need_same_shape(name, input, target)
    options = reduction_options(reduction, input.array.size)
    return apply(losses.logit_cross_entropy, *promote(name, input, target), **options)


def _against_labels(rule: Rule, input: Tensor, labels: Tensor, ignore_index: int, reduction: str) -> Tensor:
    """Turn each label into probabilities, 1 for its class and 0 for the others, and apply the rule."""
    name, axis = rule.__name__, min(input.ndim - 1, 1)
    need_floats(name, input)
    require_one_device(name, (input, labels))
    expected = input.shape[:axis] + input.shape[axis + 1 :]
    if input.ndim == 0 or labels.shape != expected:
        raise ValueError(
            f"{name} takes scores of shape (batch, classes) and one label for each sample: for scores of "
            f"shape {input.shape}, labels of shape {expected}, not {labels.shape}; squeeze or argmax them"
        )
    counted = labels.array != ignore_index
    need_indices(f"{name}'s labels", wrap(np.where(counted, labels.array, 0)), input.shape[axis])
    classes = np.arange(input.shape[axis], like=input.array).reshape(-1, *[1] * (input.ndim - axis - 1))
    target = (np.expand_dims(labels.array, axis) == classes) & (classes != ignore_index)
    options = reduction_options(reduction, int(counted.sum()))
    return apply(rule, input, wrap(target.astype(input.dtype)), axis=axis, **options)


@operation
def nll_loss(
    input: Tensor, target: Tensor, weight: None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """For log-probabilities, such as `log_softmax` gives."""
    only("nll_loss", weight=(weight, None))
    need_tensor("nll_loss", input, target)
    return _against_labels(losses.nll_loss, input, target, ignore_index, reduction)


@operation
def cross_entropy(
    input: Tensor, target: Tensor, weight: None = None, *, ignore_index: int = -100, reduction: str = "mean"
) -> Tensor:
    """For logits: it applies softmax itself. `target` holds labels, or probabilities shaped like `input`."""
    only("cross_entropy", weight=(weight, None))
    need_tensor("cross_entropy", input, target)
    if input.ndim == 0 or target.shape != input.shape:
        return _against_labels(losses.cross_entropy, input, target, ignore_index, reduction)
    need_floats("cross_entropy with a target shaped like its input", input, target)
    axis = min(input.ndim - 1, 1)
    options = reduction_options(reduction, input.array.size // max(input.shape[axis], 1))
    return apply(losses.cross_entropy, *promote("cross_entropy", input, target), axis=axis, **options)
