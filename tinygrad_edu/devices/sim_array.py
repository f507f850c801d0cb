"""The array of the simulated GPU: NumPy's numbers behind CuPy's restrictions.

It never turns into a NumPy array unasked, and never mixes with one. `np.exp(a)` and the like work, as they
do on CuPy, because NumPy hands such calls to `__array_ufunc__` and `__array_function__`.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tinygrad_edu.devices import sim_limits
from tinygrad_edu.devices.guard import is_users, parts_of, picks_one_element, scalar_access
from tinygrad_edu.devices.work import note

LABEL = "sim (a simulated GPU)"
_NUMBERS = (int, float, np.generic)
_PLAIN_RESULTS = {"shape", "ndim", "size", "result_type", "may_share_memory", "shares_memory"}


class SimArray(NDArrayOperatorsMixin):
    __slots__ = ("__weakref__", "_numbers", "base", "dtype", "ndim", "shape", "size")

    def __init__(self, numbers: Any, base: SimArray | None = None) -> None:
        self._numbers = numbers
        self.base = base  # the array that owns the memory, if this is a view
        self.shape, self.dtype, self.ndim, self.size = (
            numbers.shape,
            numbers.dtype,
            numbers.ndim,
            numbers.size,
        )

    strides = property(lambda self: self._numbers.strides)
    flags = property(lambda self: self._numbers.flags)
    itemsize = property(lambda self: self._numbers.itemsize)
    nbytes = property(lambda self: self._numbers.nbytes)
    T = property(lambda self: _adopt(self._numbers.T, [self]))

    # The ways to the host. Each is a transfer.

    def get(self) -> Any:
        """A copy on the host, as a NumPy array."""
        note("to_host")
        return self._numbers.copy()

    def item(self) -> Any:
        return self.get().item()

    def tolist(self) -> Any:
        return self.get().tolist()

    def tobytes(self) -> bytes:
        return bytes(self.get().tobytes())

    def __bool__(self) -> bool:
        return bool(self.get())

    def __float__(self) -> float:
        return float(self.get())

    def __int__(self) -> int:
        return int(self.get())

    def __format__(self, spec: str) -> str:
        return format(self.get(), spec)

    def __str__(self) -> str:
        return str(self.get())

    def __repr__(self) -> str:
        return f"simulated {self.get()!r}"

    def __reduce__(self) -> tuple[Any, ...]:
        return from_host, (self.get(),)

    def __deepcopy__(self, memo: object) -> SimArray:
        return SimArray(self._numbers.copy())

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        raise TypeError(f"an array on {LABEL} does not turn into a NumPy array unasked; copy it with .get()")

    # Indexing.

    def __len__(self) -> int:
        return len(self._numbers)

    def __iter__(self) -> Iterator[SimArray]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, index: Any) -> Any:
        __tracebackhide__ = True
        if picks_one_element(self.ndim, index) and is_users(sys._getframe(1)):
            scalar_access(LABEL, self.shape, writing=False)
        return _adopt(self._numbers[numpy_index(index)], [self])

    def __setitem__(self, index: Any, values: Any) -> None:
        __tracebackhide__ = True
        if picks_one_element(self.ndim, index) and is_users(sys._getframe(1)):
            scalar_access(LABEL, self.shape, writing=True)
        self._numbers[numpy_index(index)] = numpy_operand(values)

    # NumPy's functions.

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
        if name not in sim_limits.UFUNCS and name not in sim_limits.UFUNC_METHODS:
            raise _missing(f"np.{name}")
        if method == "at":
            return ufunc.at(numpy_operand(inputs[0]), numpy_index(inputs[1]), numpy_operand(inputs[2]))
        operands = [x._numbers if type(x) is SimArray else numpy_operand(x) for x in inputs]
        function = ufunc if method == "__call__" else getattr(ufunc, method)
        if not options:
            return SimArray(np.asarray(function(*operands)))
        return call_numpy(name, lambda **rest: function(*operands, **rest), (), options)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        __tracebackhide__ = True
        name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
        if name not in sim_limits.FUNCTIONS or (name == "einsum" and "out" in options):
            raise _missing(f"np.{name}")
        if name.endswith("_like") and options.get("shape") == () and args[0].ndim:
            raise _missing(f"np.{name} with shape=(), which CuPy ignores,")
        if name in _PLAIN_RESULTS:
            return function(*_unwrap(args, []), **options)
        return call_numpy(f"np.{name}", function, args, options)


def from_host(array: Any) -> SimArray:
    note("to_device")
    return SimArray(np.array(array))


def _missing(what: str) -> TypeError:
    return TypeError(f"{what} is not supported on {LABEL}; compute it on the host, after .get()")


def _mixed(value: Any) -> TypeError:
    return TypeError(
        f"an array on {LABEL} cannot be combined with a {type(value).__name__} on the host; build that on "
        "the GPU, as np.zeros_like(x) and np.arange(n, like=x) do, or copy this one to the host with .get()"
    )


def numpy_operand(value: Any) -> Any:
    if isinstance(value, SimArray):
        return value._numbers
    if not isinstance(value, _NUMBERS):
        raise _mixed(value)
    return value


def numpy_index(index: Any) -> tuple[Any, ...]:
    """As in CuPy, an index may come from the host, and one element is a 0-d view rather than a number."""
    parts = tuple(part._numbers if isinstance(part, SimArray) else part for part in parts_of(index))
    return parts if any(part is ... for part in parts) else (*parts, ...)


def _unwrap(value: Any, seen: list[SimArray]) -> Any:
    if isinstance(value, SimArray):
        seen.append(value)
        return value._numbers
    if isinstance(value, np.ndarray):
        raise _mixed(value)
    return type(value)(_unwrap(item, seen) for item in value) if type(value) in (list, tuple) else value


def _owner(numbers: Any) -> Any:
    while getattr(numbers, "base", None) is not None:
        numbers = numbers.base
    return numbers


def _adopt(result: Any, sources: list[SimArray]) -> Any:
    """NumPy's result, kept on the simulated GPU. If it is a view of a source, it knows that."""
    if result is None:
        return None
    if isinstance(result, list | tuple):
        return (list if isinstance(result, list) else tuple)(_adopt(item, sources) for item in result)
    for source in sources:
        if result is source._numbers:
            return source
        if result is not (owner := _owner(result)) and owner is _owner(source._numbers):
            return SimArray(result, source if source.base is None else source.base)
    return SimArray(np.asarray(result))


def call_numpy(name: str, function: Callable[..., Any], args: Any, options: dict[str, Any]) -> Any:
    if refused := options.keys() & sim_limits.KEYWORDS_REFUSED:
        raise _missing(f"{name} with {refused.pop()}=")
    sources: list[SimArray] = []
    plain_args = _unwrap(tuple(args), sources)
    plain_options = {key: _unwrap(value, sources) for key, value in options.items()}
    return _adopt(function(*plain_args, **plain_options), sources)


def _method(name: str) -> Callable[..., Any]:
    function = getattr(np.ndarray, name)
    return lambda *args, **options: call_numpy(name, function, args, options)


for _name in sim_limits.METHODS:
    setattr(SimArray, _name, _method(_name))
