"""Ways to give a parameter its first values. Each writes in place, outside the graph."""

import math
from typing import Any

from tinygrad_edu import ops
from tinygrad_edu.engine import Tensor, no_grad
from tinygrad_edu.engine.subset import strict, unknown_name
from tinygrad_edu.nn.module import Parameter
from tinygrad_edu.ops.operands import need_floats
from tinygrad_edu.ops.writing import copy_

__all__ = ["kaiming_normal_", "normal_", "zeros_"]


def default_parameter(fan_in: int, *shape: int) -> Parameter:
    """PyTorch's default: uniform within 1 / sqrt(fan_in) of zero."""
    bound = 1 / math.sqrt(fan_in) if fan_in > 0 else 0
    parameter = Parameter(ops.rand(shape))
    parameter.array[...] = (2 * parameter.array - 1) * bound  # on the array, so a trace shows no steps for it
    return parameter


@strict
def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0) -> Tensor:
    need_floats("normal_", tensor)
    if std < 0:
        raise RuntimeError(f"a standard deviation cannot be negative, as {std} is")
    with no_grad():
        return copy_(tensor, ops.randn_like(tensor) * std + mean)


def zeros_(tensor: Tensor) -> Tensor:
    with no_grad():
        return copy_(tensor, 0)


@strict
def kaiming_normal_(
    tensor: Tensor, a: float = 0, mode: str = "fan_in", nonlinearity: str = "leaky_relu"
) -> Tensor:
    """The scale at which a layer and its nonlinearity neither shrink nor grow the signal."""
    gains = {"relu": math.sqrt(2), "leaky_relu": math.sqrt(2 / (1 + a**2)), "tanh": 5 / 3}
    gains |= dict.fromkeys(["linear", "conv2d", "conv_transpose2d", "sigmoid"], 1.0)
    if nonlinearity not in gains:
        raise NotImplementedError(
            f"nonlinearity {nonlinearity!r} is not supported; there is {', '.join(gains)}"
        )
    if mode not in ("fan_in", "fan_out") or tensor.ndim < 2:
        raise ValueError(
            f"kaiming_normal_ needs 'fan_in' or 'fan_out' and a weight matrix, not {mode!r}, {tensor.shape}"
        )
    fan = tensor.shape[1 if mode == "fan_in" else 0] * math.prod(tensor.shape[2:])
    return normal_(tensor, std=gains[nonlinearity] / math.sqrt(max(fan, 1)))


def __getattr__(name: str) -> Any:
    raise unknown_name("nn.init", name, __all__)
