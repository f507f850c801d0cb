"""Running a function again and again for `check_rule`, alike each time, and leaving no trace."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tinygrad_edu.devices import CPU, Array, is_array, move
from tinygrad_edu.devices.random import generator
from tinygrad_edu.engine import Tensor, operation, pullback, using_rule, wrap
from tinygrad_edu.engine.entry import as_input, is_module, tensors_in
from tinygrad_edu.engine.mode import switched
from tinygrad_edu.engine.user_call import name_of, raw

Point = dict[Tensor, Array]  # numbers, on the host, to put in place of some tensors' own


class QuietObserver:
    """Ignores whatever it has no method for."""

    def __getattr__(self, name: str) -> Callable[..., None]:
        return lambda *args: None


class Borrower(QuietObserver):
    """Finds the tensors that a function reaches without being given them, as `lambda x: model(x)` does."""

    def __init__(self, own: Point) -> None:
        self.own = own
        self.made: set[Tensor] = set()

    def borrow(self, value: Any) -> None:
        """Set each tensor's own array aside, and leave it a copy that may be written to."""
        for tensor in value._state().values() if is_module(value) else tensors_in(value):
            if tensor not in self.own:
                self.own[tensor], tensor.array = tensor.array, tensor.array.copy()

    def call_starts(self, function: Any, args: Sequence[Any]) -> None:
        if is_module(function):
            self.borrow(function)

    def rule_ends(
        self, name: str, rule: Any, back: Any, inputs: Sequence[Any], options: Any, y: Tensor
    ) -> None:
        self.cut(name, tensors_in(list(inputs)), y)

    def cut(self, how: str, sources: Sequence[Tensor], result: Tensor | None) -> None:
        for tensor in sources:
            if tensor not in self.made:
                self.own.setdefault(tensor, tensor.array)
        if result is not None:
            self.made.add(result)


class Trial:
    """`f(*args)`, with the same random numbers and buffers on every run."""

    def __init__(self, f: Callable[..., Any], args: Sequence[Any]) -> None:
        self.f, self.name = f, name_of(f).replace("<lambda>", "the function")
        self.args = [as_input(arg) for arg in args]
        self.leaves = dict(_named_leaves(f, "")) if is_module(f) else {}
        for position, arg in enumerate(self.args, 1):
            self.leaves |= _named_leaves(arg, f"argument {position}")
        self.own: Point = {}
        self.rule: Any = None
        self._meet_everything()

    def _meet_everything(self) -> None:
        """A first run, which finds all that `f` touches, and whether it is a rule on raw arrays."""
        borrower = Borrower(self.own)
        with self.sandbox({}, False), switched(grad_enabled=False, observer=borrower):
            for value in self.f, *self.args, *self.leaves:
                borrower.borrow(value)
            try:
                y = self.f(*self.args)
            except Exception:
                if not self._adopt_as_rule():
                    raise
            else:
                if not isinstance(y, Tensor) and not self._adopt_as_rule():
                    raise TypeError(
                        f"{self.name} must return one tensor or, as a rule does, (value, pullback); "
                        f"not {type(y).__name__}"
                    )

    def _adopt_as_rule(self) -> bool:
        """If `f` is a rule, check an operation that has this rule, and its value as the plain call."""
        rule = self.f
        try:
            value, back = rule(*raw(self.args))
        except Exception:
            return False
        if not (is_array(value) and callable(back)):
            return False

        def plain(*args: Any) -> Tensor:
            return wrap(rule(*raw(args))[0])

        plain.__name__ = self.name
        self.f, self.rule = operation(plain), rule
        return True

    @contextmanager
    def sandbox(self, point: Point, double: bool) -> Iterator[None]:
        """Every tensor holds a copy of its numbers, or those in `point`. Afterwards all is as it was."""
        random_state, numpy_state = generator.bit_generator.state, np.random.get_state()
        try:
            for tensor, array in self.own.items():
                dtype = np.float64 if double and array.dtype.kind == "f" else array.dtype
                numbers = move(point[tensor], tensor.device) if tensor in point else array
                tensor.array = numbers.astype(dtype)
            with switched(observer=None, all_double=double), np.errstate(all="ignore"):
                yield
        finally:
            for tensor, array in self.own.items():
                tensor.array = array
            generator.bit_generator.state = random_state
            np.random.set_state(numpy_state)

    def plain(self, point: Point, double: bool) -> Array:
        """The value with users' rules off, as they are whenever gradients are."""
        with self.sandbox(point, double), switched(grad_enabled=False):
            return self.f(*self.args).array.copy()

    @contextmanager
    def differentiated(self, point: Point, double: bool) -> Iterator[tuple[Array, Callable[[Array], Point]]]:
        """The value with users' rules on, and a function from a cotangent to those that reach the leaves."""
        with self.sandbox(point, double):
            stand_in = _Leaves(self.leaves)
            if self.rule is None:
                y, back = pullback(lambda _: self.f(*self.args), stand_in)
            else:
                with using_rule(self.f, self.rule):
                    y, back = pullback(lambda _: self.f(*self.args), stand_in)

            def cotangents(dy: Array) -> Point:
                (found,) = back(move(np.array(dy, y.dtype), y.device))
                return {leaf: move(dx.array, CPU) for leaf, dx in found.items() if dx is not None}

            yield y.array, cotangents


class _Leaves:
    """Passes for a module, so that `pullback` answers for these very tensors and makes no new leaves."""

    def __init__(self, leaves: dict[Tensor, str]) -> None:
        self.leaves = leaves

    def parameters(self) -> list[Tensor]:
        return list(self.leaves)

    def named_parameters(self) -> list[tuple[Tensor, Tensor]]:
        return [(leaf, leaf) for leaf in self.leaves]


def _named_leaves(arg: Any, name: str) -> dict[Tensor, str]:
    """The tensors in `arg` that need a gradient, each with the words that a message calls it by."""
    if isinstance(arg, Tensor):
        return {arg: name} if arg.requires_grad else {}
    if is_module(arg):
        parts = [(part, f"parameter {key}") for key, part in arg.named_parameters()]
    else:
        parts = [(part, f"item {index}") for index, part in enumerate(arg)] if tensors_in(arg) else []
    leaves: dict[Tensor, str] = {}
    for part, label in parts:
        leaves |= _named_leaves(part, f"{label} of {name}" if name else label)
    return leaves
