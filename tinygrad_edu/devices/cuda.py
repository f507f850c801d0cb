"""The kernels of `cuda`. Each does what its namesake in cpu.py does, by launching one in kernels/*.cu.

As on the CPU, images have the shape (batch, channels, height, width), and the channels last in memory.
"""

import math
from functools import lru_cache
from typing import Any, TypeAlias

import cupy
import numpy as np

from tinygrad_edu.devices.guard import checked_on_host
from tinygrad_edu.devices.launch import Geometry, launch
from tinygrad_edu.devices.window import Window

CudaArray: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

where = np.where  # CuPy's own kernel does not mind branches


def _dense(array: CudaArray, dtype: Any = None) -> CudaArray:
    """`array` as one run of memory. It is copied only if it is not that already."""
    return array.astype(dtype or array.dtype, order="C", copy=False)


def _channels_last(images: CudaArray) -> CudaArray:
    return _dense(images.transpose(0, 2, 3, 1))


def _channels_first(images: CudaArray) -> CudaArray:
    return images.transpose(0, 3, 1, 2)


def _geometry(shape: Shape, window: Window) -> Geometry:
    size, stride, padding, dilation = window
    _, channels, height, width = shape
    places = window.places(height, width)
    return Geometry(channels, height, width, *places, *size, *stride, *padding, *dilation)


_ones = lru_cache(maxsize=32)(cupy.ones)  # making them afresh would be one more launch


def column_sums(matrix: CudaArray) -> CudaArray:
    return _ones(len(matrix), matrix.dtype) @ matrix


def im2col(images: CudaArray, window: Window) -> CudaArray:
    g = _geometry(images.shape, window)
    matrix = cupy.empty((len(images) * g.down * g.across, g.rows * g.columns * g.channels), images.dtype)
    launch("im2col", images.dtype, matrix.size, g, _channels_last(images), matrix)
    return matrix


def col2im(matrix: CudaArray, shape: Shape, window: Window) -> CudaArray:
    g = _geometry(shape, window)
    patches = _dense(matrix).reshape(shape[0], g.down, g.across, g.rows, g.columns, g.channels)
    images = cupy.empty((shape[0], g.height, g.width, g.channels), matrix.dtype)
    launch("col2im", matrix.dtype, images.size, g, patches, images)
    return _channels_first(images)


def max_pool(images: CudaArray, window: Window) -> tuple[CudaArray, CudaArray]:
    g = _geometry(images.shape, window)
    largest = cupy.empty((len(images), g.down, g.across, g.channels), images.dtype)
    winners = cupy.empty(largest.shape, np.int64)
    launch("max_pool", images.dtype, largest.size, g, -math.inf, _channels_last(images), largest, winners)
    return _channels_first(largest), _channels_first(winners)


def max_pool_pullback(dy: CudaArray, winners: CudaArray, shape: Shape, window: Window) -> CudaArray:
    g = _geometry(shape, window)
    dx = cupy.empty((shape[0], g.height, g.width, g.channels), dy.dtype)
    each = _channels_last(cupy.broadcast_to(dy, winners.shape))
    launch("max_pool_pullback", dy.dtype, dx.size, g, each, _channels_last(winners), dx)
    return _channels_first(dx)


def scatter_add(buffer: CudaArray, index: Any, values: CudaArray) -> None:
    parts = checked_on_host(buffer.shape, index)
    if not any(isinstance(part, np.ndarray) for part in parts):
        buffer[parts] += values  # slices cannot repeat
        return
    # Index 0, 1, 2, ... in the same way, to learn which slot of the buffer each value belongs in.
    slots = _dense(cupy.arange(buffer.size, dtype=np.int64).reshape(buffer.shape)[parts])
    each, totals = _dense(cupy.broadcast_to(values, slots.shape)), _dense(buffer)
    launch("scatter_add", buffer.dtype, slots.size, slots, each, totals)
    _write_back(buffer, totals)


def _write_back(array: CudaArray, dense: CudaArray) -> None:
    if dense is not array:
        array[...] = dense


def _elementwise(name: str, *arrays: CudaArray) -> CudaArray:
    """Launch a kernel that maps arrays to one more. They are promoted, so nothing is narrowed."""
    dtype = np.result_type(*(array.dtype for array in arrays))
    result = cupy.empty(np.broadcast_shapes(*(array.shape for array in arrays)), dtype)
    inputs = [_dense(cupy.broadcast_to(array, result.shape), dtype) for array in arrays]
    launch(name, dtype, result.size, *inputs, result)
    return result


def logit_cross_entropy(logits: CudaArray, targets: CudaArray) -> CudaArray:
    return _elementwise("logit_cross_entropy", logits, targets)


def logit_cross_entropy_pullback(dy: CudaArray, logits: CudaArray, targets: CudaArray) -> CudaArray:
    return _elementwise("logit_cross_entropy_pullback", dy, logits, targets)


def running_average(average: CudaArray, latest: CudaArray, momentum: float) -> None:
    dense = _dense(average)
    launch("running_average", dense.dtype, dense.size, dense, _dense(latest), momentum)
    _write_back(average, dense)


def adam_step(
    weights: CudaArray,
    gradient: CudaArray,
    mean: CudaArray,
    square: CudaArray,
    *,
    lr: float,
    beta1: float,
    beta2: float,
    eps: float,
    step: int,
) -> None:
    w, g, m, s = map(_dense, (weights, gradient, mean, square))
    launch("adam_step", w.dtype, w.size, w, g, m, s, lr, beta1, beta2, eps, 1 - beta1**step, 1 - beta2**step)
    for array, dense in (weights, w), (mean, m), (square, s):
        _write_back(array, dense)
