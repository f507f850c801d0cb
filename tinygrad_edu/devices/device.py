"""A device owns one type of array, and the kernels that work on it."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from tinygrad_edu.devices import cpu

Array: TypeAlias = Any  # each device has its own array class; they share NumPy's functions, but no base class
Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Device:
    type: str
    kernels: ModuleType
    from_host: Callable[[Array], Array]
    to_host: Callable[[Array], Array]

    def __str__(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f"device(type={self.type!r})"

    def __deepcopy__(self, memo: object) -> "Device":
        return self


CPU = Device("cpu", cpu, np.asarray, np.asarray)
_BY_ARRAY_TYPE: dict[type, Device] = {np.ndarray: CPU}


def find_device(name: str | Device) -> Device:
    """The device called `name`."""
    if isinstance(name, Device):
        return name
    if name == "cpu":
        return CPU
    raise NotImplementedError(f"device {name!r} is not supported; use 'cpu'")


def report() -> dict[str, str]:
    """A sentence on the state of each device."""
    return {"cpu": f"ready (NumPy {np.__version__})"}


def device_of(array: Array) -> Device:
    return _BY_ARRAY_TYPE.get(type(array), CPU)


def kernels_for(array: Array) -> ModuleType:
    return device_of(array).kernels


def is_array(value: object) -> bool:
    return type(value) in _BY_ARRAY_TYPE or isinstance(value, np.ndarray | np.generic)


def as_array(value: Array) -> Array:
    """NumPy returns a scalar where we want a 0-d array, which can be written to."""
    return value if type(value) in _BY_ARRAY_TYPE else np.asarray(value)


def move(array: Array, device: Device) -> Array:
    source = device_of(array)
    return array if source is device else device.from_host(source.to_host(array))
