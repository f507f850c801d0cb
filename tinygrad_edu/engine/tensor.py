"""A Tensor is an array that may remember the Step that made it. The steps form the graph."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import count
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from tinygrad_edu.devices import Device, device_of
from tinygrad_edu.engine.methods import Methods
from tinygrad_edu.engine.sites import Site
from tinygrad_edu.rules.types import Array, Pullback, Rule, Shape

clock = count()  # puts steps and in-place writes in order


@dataclass(slots=True, eq=False, repr=False)
class Step:
    """One tracked operation. It holds no array itself: only its pullback does, in its closure."""

    name: str
    pullback: Pullback | None  # None once backward() has freed it
    inputs: list[Node | None]  # where each cotangent goes; None where no gradient is needed
    shape: Shape  # of the output, and so of the cotangent that the pullback takes
    dtype: np.dtype[Any]
    site: Site
    time: int
    retained: Any = None  # a weak reference to the output, if it asked to keep its gradient

    def __repr__(self) -> str:
        return f"<{self.name}_pullback>"

    def __deepcopy__(self, memo: object) -> NoReturn:
        raise RuntimeError("a tensor with a history cannot be deep-copied; copy tensor.detach()")


class View(NamedTuple):
    """How a tensor that shares its memory was taken from `parent`."""

    parent: Tensor
    rule: Rule
    options: dict[str, Any]
    root: Tensor  # the tensor that owns the memory
    root_step: Step | None  # its grad_fn when the view was taken
    under_no_grad: bool


class Tensor(Methods["Tensor"]):
    array: Array
    grad_fn: Step | None = None
    view_of: View | None = None
    _grad: Tensor | None = None
    _wants_grad = False

    __array_priority__ = 1000  # so that NumPy leaves `array * tensor` to us

    def __init__(self, data: Any = (), *sizes: int) -> None:
        """A float32 tensor of `data`, as PyTorch's constructor makes. Prefer `tensor(data)`."""
        if sizes or isinstance(data, int):
            raise NotImplementedError("Tensor(size) is not supported; use zeros(size)")
        self.array = np.array(data, np.float32)

    @property
    def shape(self) -> Shape:
        shape: Shape = self.array.shape
        return shape

    @property
    def ndim(self) -> int:
        return len(self.array.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        dtype: np.dtype[Any] = self.array.dtype
        return dtype

    @property
    def device(self) -> Device:
        return device_of(self.array)

    @property
    def is_leaf(self) -> bool:
        return self.grad_fn is None

    @property
    def requires_grad(self) -> bool:
        return self._wants_grad or self.grad_fn is not None

    @requires_grad.setter
    def requires_grad(self, wanted: bool) -> None:
        if wanted and self.dtype.kind != "f":
            raise RuntimeError(f"only floats have gradients, and this tensor is {self.dtype}; use .float()")
        if self.is_leaf:
            self._wants_grad = wanted
            if wanted:
                self.view_of = None  # its history starts here, whatever it was taken from
        elif not wanted:
            raise RuntimeError("requires_grad can be turned off only for a leaf; use .detach()")

    @property
    def grad(self) -> Tensor | None:
        return self._grad

    @grad.setter
    def grad(self, gradient: Tensor | None) -> None:
        if gradient is not None and not isinstance(gradient, Tensor):
            raise TypeError(f".grad must be a tensor or None, not {type(gradient).__name__}")
        if gradient is not None and describe(gradient.array) != describe(self.array):
            raise RuntimeError(f".grad must be {describe(self.array)}, not {describe(gradient.array)}")
        self._grad = gradient

    def node(self) -> Node | None:
        """Where this tensor's cotangent goes: to the step that made it, to itself as a leaf, or nowhere."""
        view = self.view_of
        if view and view.root.grad_fn is not view.root_step:
            raise RuntimeError(
                "this tensor is a view, taken before its base was changed in place, so its history is "
                "out of date; take the view again after the write, or .clone() it before"
            )
        return self.grad_fn or (self if self._wants_grad else None)

    __hash__ = object.__hash__  # by identity, although == compares elements


Node: TypeAlias = Step | Tensor


def wrap(array: Array) -> Tensor:
    """A tensor that shares `array`, with no history."""
    tensor = Tensor.__new__(Tensor)
    tensor.array = array
    return tensor


def alike(a: Array, b: Array) -> bool:
    return type(a) is type(b) and a.dtype == b.dtype and a.shape == b.shape


def describe(array: Array) -> str:
    return f"{array.dtype} {array.shape} on {device_of(array).label}"
