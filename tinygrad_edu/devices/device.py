"""A device owns one type of array, and the kernels that work on it."""

from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

from tinygrad_edu.devices import cpu, sim, sim_array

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

    @property
    def label(self) -> str:
        """The name for a person to read, which never passes the simulation off as a GPU."""
        return sim_array.LABEL if self is SIM else self.type

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{', simulated' if self is SIM else ''})"

    def __deepcopy__(self, memo: object) -> "Device":
        return self


CPU = Device("cpu", cpu, np.asarray, np.asarray)
SIM = Device("sim", sim, sim_array.from_host, sim_array.SimArray.get)
_BY_ARRAY_TYPE: dict[type, Device] = {np.ndarray: CPU, sim_array.SimArray: SIM}


def register(array_type: type, device: Device) -> Device:
    _BY_ARRAY_TYPE[array_type] = device
    return device


def device_of(array: Array) -> Device:
    return _BY_ARRAY_TYPE.get(type(array), CPU)


def kernels_for(array: Array) -> ModuleType:
    return device_of(array).kernels


def is_array(value: object) -> bool:
    return type(value) in _BY_ARRAY_TYPE or isinstance(value, (np.ndarray, np.generic))


def as_array(value: Array) -> Array:
    """NumPy returns a scalar where we want a 0-d array, which can be written to."""
    return value if type(value) in _BY_ARRAY_TYPE else np.asarray(value)


def move(array: Array, device: Device) -> Array:
    source = device_of(array)
    return array if source is device else device.from_host(source.to_host(array))
