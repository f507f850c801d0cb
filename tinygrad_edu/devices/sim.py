"""The kernels of the simulated GPU: the CPU's, counted as the launches that `cuda` would make."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import numpy as np

from tinygrad_edu.devices import cpu
from tinygrad_edu.devices.guard import checked_on_host
from tinygrad_edu.devices.sim_array import SimArray, call_numpy, numpy_index, numpy_operand
from tinygrad_edu.devices.work import note_kernel


def _simulated(kernel: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(kernel)
    def launch(*args: Any, **options: Any) -> Any:
        result = call_numpy(kernel.__name__, kernel, args, options)
        written = args[0] if result is None else result[0] if isinstance(result, tuple) else result
        if written.size:
            note_kernel(kernel.__name__)
        return result

    return launch


where = np.where  # on cuda, a kernel of CuPy's
im2col = _simulated(cpu.im2col)
col2im = _simulated(cpu.col2im)
max_pool = _simulated(cpu.max_pool)
max_pool_pullback = _simulated(cpu.max_pool_pullback)
logit_cross_entropy = _simulated(cpu.logit_cross_entropy)
logit_cross_entropy_pullback = _simulated(cpu.logit_cross_entropy_pullback)
running_average = _simulated(cpu.running_average)
adam_step = _simulated(cpu.adam_step)


def column_sums(matrix: Any) -> Any:
    return matrix.sum(0)


def scatter_add(buffer: SimArray, index: Any, values: SimArray) -> None:
    parts = checked_on_host(buffer.shape, index)
    cpu.scatter_add(numpy_operand(buffer), numpy_index(parts), numpy_operand(values))
    if values.size and any(isinstance(part, np.ndarray) for part in parts):
        note_kernel("scatter_add")
