"""Reductions, and the softmaxes. `axis` and `keepdims` also mean `dim` and `keepdim`, as in PyTorch."""

import builtins
from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar

from tinygrad_edu.engine import Tensor, apply, operation
from tinygrad_edu.ops import arithmetic
from tinygrad_edu.ops.dtypes import DType, check_dtype, int64
from tinygrad_edu.ops.indexing import along
from tinygrad_edu.ops.operands import Dims, axes_of, cast, need_floats, need_tensor, promote, reshape_to
from tinygrad_edu.rules import discrete, reducing, shaping
from tinygrad_edu.rules.types import Rule, Shape

P = ParamSpec("P")
Result = TypeVar("Result")


def _reduction(function: Callable[P, Result]) -> Callable[P, Result]:
    @wraps(function)
    def renamed(*args: P.args, **kwargs: P.kwargs) -> Result:
        __tracebackhide__ = True
        for numpy_name, name in ("axis", "dim"), ("keepdims", "keepdim"):
            if numpy_name in kwargs and name not in kwargs:
                kwargs[name] = kwargs.pop(numpy_name)
        need_tensor(function.__name__, *args[:1])
        return function(*args, **kwargs)

    return operation(renamed)


def _reduced_shape(shape: Shape, axes: Shape, keepdim: bool) -> Shape:
    return (
        reducing.kept(shape, axes)
        if keepdim
        else tuple(n for axis, n in enumerate(shape) if axis not in axes)
    )


def _as_asked(x: Tensor, dtype: DType | None) -> Tensor:
    return x if dtype is None else cast(x, check_dtype(dtype))


def _reduce(rule: Rule, x: Tensor, dim: Dims, keepdim: bool, **options: Any) -> Tensor:
    axes = axes_of(dim, x.ndim)
    return apply(rule, x, axes=axes, shape=_reduced_shape(x.shape, axes, keepdim), **options)


@_reduction
def sum(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    x = _as_asked(input, dtype)
    total = _reduce(reducing.sum, x if x.dtype.kind == "f" else cast(x, int64), dim, keepdim)
    return _as_asked(total, dtype)


@_reduction
def mean(input: Tensor, dim: Dims = None, keepdim: bool = False, *, dtype: DType | None = None) -> Tensor:
    x = _as_asked(input, dtype)
    need_floats("mean", x)
    return _reduce(reducing.mean, x, dim, keepdim)


def _spread(
    rule: Rule, x: Tensor, dim: Dims, unbiased: bool, keepdim: bool, correction: float | None
) -> Tensor:
    need_floats(rule.__name__, x)
    if isinstance(dim, bool):  # var(x, False) means var(x, unbiased=False)
        return _spread(rule, x, None, dim, keepdim, correction)
    return _reduce(rule, x, dim, keepdim, correction=int(unbiased) if correction is None else correction)


@_reduction
def var(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread(reducing.var, input, dim, unbiased, keepdim, correction)


@_reduction
def std(
    input: Tensor,
    dim: Dims = None,
    unbiased: bool = True,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> Tensor:
    return _spread(reducing.std, input, dim, unbiased, keepdim, correction)


@_reduction
def norm(input: Tensor, p: float | str | None = 2, dim: Dims = None, keepdim: bool = False) -> Tensor:
    if p not in (2, "fro", None):
        raise NotImplementedError(f"norm with p={p!r} is not supported; only the 2-norm is")
    need_floats("norm", input)
    return _reduce(reducing.norm, input, dim, keepdim)


@_reduction
def logsumexp(input: Tensor, dim: Dims, keepdim: bool = False) -> Tensor:
    return _reduce(reducing.logsumexp, promote("logsumexp", input, to_float=True)[0], dim, keepdim)


@_reduction
def softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = _as_asked(input, dtype)
    need_floats("softmax", x)
    return apply(reducing.softmax, x, axes=axes_of([dim], x.ndim))


@_reduction
def log_softmax(input: Tensor, dim: int, dtype: DType | None = None) -> Tensor:
    x = _as_asked(input, dtype)
    need_floats("log_softmax", x)
    return apply(reducing.log_softmax, x, axes=axes_of([dim], x.ndim))


def _truth(rule: Rule, x: Tensor, dim: Dims, keepdim: bool) -> Tensor:
    if dim in ((), []):  # for these two alone, PyTorch takes "no dims" at its word
        return apply(rule, x, axes=(), shape=x.shape)
    return _reduce(rule, x, dim, keepdim)


@_reduction
def any(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(discrete.any, input, dim, keepdim)


@_reduction
def all(input: Tensor, dim: Dims = None, keepdim: bool = False) -> Tensor:
    return _truth(discrete.all, input, dim, keepdim)


def _axes_with_elements(name: str, x: Tensor, dim: int | None) -> Shape:
    axes = axes_of(None if dim is None else [dim], x.ndim)
    if builtins.any(x.shape[axis] == 0 for axis in axes):
        raise RuntimeError(f"{name} has nothing to choose from in a tensor of shape {x.shape}")
    return axes


def _position(rule: Rule, x: Tensor, dim: int | None, keepdim: bool) -> Tensor:
    axes = _axes_with_elements(rule.__name__, x, dim)
    axis = axes[0] if dim is not None and axes else None
    return apply(rule, x, axis=axis, shape=_reduced_shape(x.shape, axes, keepdim))


@_reduction
def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _position(discrete.argmax, input, dim, keepdim)


class Extremes(NamedTuple):
    values: Tensor
    indices: Tensor


def _extreme(overall: Rule, position: Rule, x: Tensor, dim: int | None, keepdim: bool) -> Tensor | Extremes:
    axes = _axes_with_elements(overall.__name__, x, dim)
    if dim is None:
        return apply(overall, x)
    indices = _position(position, x, dim, keepdim)
    if not axes:
        return Extremes(apply(overall, x), indices)
    # Along a dim, the whole gradient goes to the one element that `indices` names, even in a tie.
    at = along(axes[0], indices.array.reshape(reducing.kept(x.shape, axes)))
    return Extremes(reshape_to(apply(shaping.index, x, at=at), indices.shape), indices)


@_reduction
def max(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The largest element; with a dim, `(values, indices)` along it; with a tensor, `maximum`."""
    if isinstance(dim, Tensor):
        return arithmetic.maximum(input, dim)
    return _extreme(reducing.max, discrete.argmax, input, dim, keepdim)


@_reduction
def min(input: Tensor, dim: int | Tensor | None = None, keepdim: bool = False) -> Any:
    """The smallest element; with a dim, `(values, indices)` along it; with a tensor, `minimum`."""
    if isinstance(dim, Tensor):
        return arithmetic.minimum(input, dim)
    return _extreme(reducing.min, discrete.argmin, input, dim, keepdim)
