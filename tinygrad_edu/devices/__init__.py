"""Where arrays live, and the few kernels that NumPy has no function for. Knows nothing of gradients."""

from tinygrad_edu.devices.device import (
    CPU,
    Array,
    Device,
    Shape,
    as_array,
    device_of,
    find_device,
    is_array,
    kernels_for,
    move,
    report,
)
from tinygrad_edu.devices.window import Window

__all__ = [
    "CPU",
    "Array",
    "Device",
    "Shape",
    "Window",
    "as_array",
    "device_of",
    "find_device",
    "is_array",
    "kernels_for",
    "move",
    "report",
]
