"""Binds the operations to Tensor, so that `x.sum()` is `sum(x)` and `a / b` is `div(a, b)`."""

from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np

from tinygrad_edu.engine import Tensor, backward
from tinygrad_edu.engine.subset import strict, unknown_name
from tinygrad_edu.ops import (
    arithmetic,
    comparing,
    converting,
    dtypes,
    elementwise,
    indexing,
    reducing,
    shaping,
    writing,
)
from tinygrad_edu.ops.operands import axis_of
from tinygrad_edu.rules import discrete

_AS_THEY_ARE = {
    arithmetic: "add sub mul div pow maximum minimum clamp masked_fill matmul dot",
    elementwise: "neg abs exp log sqrt sin cos tanh sigmoid relu round sign isnan isfinite",
    comparing: "eq ne lt le gt ge allclose",
    reducing: "sum mean var std max min argmax any all logsumexp norm softmax log_softmax",
    shaping: "reshape view contiguous flatten squeeze unsqueeze transpose permute expand repeat",
    indexing: "gather",
    writing: "copy_ zero_ clamp_ relu_",
    converting: "to type clone detach item numel tolist numpy requires_grad_ retain_grad",
}
_OPERATORS: dict[str, Callable[..., Tensor]] = {
    "add": arithmetic.add,
    "sub": arithmetic.sub,
    "mul": arithmetic.mul,
    "truediv": arithmetic.div,
    "floordiv": arithmetic.floor_divide,
    "mod": arithmetic.remainder,
    "pow": arithmetic.pow,
    "matmul": arithmetic.matmul,
    "and": lambda a, b: comparing.logical(discrete.and_, a, b),
    "or": lambda a, b: comparing.logical(discrete.or_, a, b),
    "xor": lambda a, b: comparing.logical(discrete.xor, a, b),
}


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, other: function(other, x)


def _equality(function: Callable[..., Tensor]) -> Callable[..., Any]:
    """`x == None` is False, not an error."""
    operands = Tensor | float | int | np.ndarray | np.generic
    return lambda x, other: function(x, other) if isinstance(other, operands) else NotImplemented


def _conversion(name: str, target: Any) -> Callable[..., Tensor]:
    def convert(x: Tensor, *, non_blocking: bool = False) -> Tensor:
        return converting.to(x, target)

    convert.__name__ = convert.__qualname__ = name
    return strict(convert)


def _size(x: Tensor, dim: int | None = None) -> Any:
    return x.shape if dim is None else x.shape[axis_of(dim, x.ndim)]


def _length(x: Tensor) -> int:
    if x.ndim == 0:
        raise TypeError("a 0-d tensor has no length and no rows; use .item()")
    return x.shape[0]


def _rows(x: Tensor) -> Iterator[Tensor]:
    return (indexing.getitem(x, row) for row in range(_length(x)))


def _number(x: Tensor) -> Any:
    if x.array.size != 1:  # a ValueError, as in PyTorch, is what tells matplotlib to look inside
        raise ValueError(
            f"only a tensor of one element is a number, and this has shape {x.shape}; use .tolist()"
        )
    return converting.item(x)


def _as_index(x: Tensor) -> int:
    if x.dtype.kind == "f" or x.array.size != 1:
        raise TypeError(f"only one integer can be an index, and this is {x.dtype} of shape {x.shape}")
    return int(converting.item(x))


def _as_numpy(x: Tensor, dtype: Any = None, copy: bool | None = None) -> Any:
    return np.array(converting.numpy(x), dtype, copy=copy)


def _unknown(x: Tensor, name: str) -> NoReturn:
    raise unknown_name("Tensor", name, dir(Tensor))


def _methods() -> dict[str, Any]:
    methods = {
        name: getattr(module, name) for module, names in _AS_THEY_ARE.items() for name in names.split()
    }
    for name, function in _OPERATORS.items():
        methods[f"__{name}__"], methods[f"__r{name}__"] = function, _reflected(function)
        if name != "matmul":
            methods[f"__i{name}__"] = writing.in_place_form(function)
    for name in "add", "sub", "mul", "div", "pow", "masked_fill":
        methods[f"{name}_"] = writing.in_place_form(methods[name])
    for name in "lt", "le", "gt", "ge", "neg", "abs":
        methods[f"__{name}__"] = methods[name]
    return methods | {
        "backward": strict(backward),
        "where": lambda x, condition, other: arithmetic.where(condition, x, other),
        "T": property(lambda x: shaping.permute(x, range(x.ndim)[::-1])),
        "data": property(lambda x: converting.detach(x, "data"), converting.set_data),
        "size": _size,
        "dim": lambda x: x.ndim,
        "cpu": _conversion("cpu", "cpu"),
        "cuda": _conversion("cuda", "cuda"),
        "float": _conversion("float", dtypes.float32),
        "double": _conversion("double", dtypes.float64),
        "long": _conversion("long", dtypes.int64),
        "bool": _conversion("bool", dtypes.boolean),
        "__eq__": _equality(comparing.eq),
        "__ne__": _equality(comparing.ne),
        "__pos__": lambda x: x,
        "__invert__": lambda x: comparing.logical(discrete.invert, x),
        "__getitem__": indexing.getitem,
        "__setitem__": indexing.setitem,
        "__len__": _length,
        "__iter__": _rows,
        "__contains__": lambda x, value: bool(reducing.any(comparing.eq(x, value))),
        "__bool__": lambda x: bool(converting.item(x)),
        "__float__": lambda x: float(_number(x)),
        "__int__": lambda x: int(_number(x)),
        "__index__": _as_index,
        "__array__": _as_numpy,
        "__repr__": converting.show,
        "__format__": lambda x, spec: format(converting.item(x) if x.ndim == 0 else repr(x), spec),
        "__getattr__": _unknown,
    }


def bind_methods() -> None:
    for name, method in _methods().items():
        setattr(Tensor, name, method)
