"""Looking at PyTorch's tensors without disturbing them. The sums are done where the tensor lives."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np
import torch

from tinygrad_edu.debug.adapters.pytorch import private
from tinygrad_edu.runs.summary import Summary, measure_into, sample

Tensor: TypeAlias = Any  # so that the types are the same whether or not PyTorch is installed
Node: TypeAlias = Any  # a grad_fn

_SMALL = 4096  # elements. Up to this size, NumPy summarises a copy more quickly than PyTorch does the tensor
_LONGEST_SUM = 2**20  # elements. On the CPU, PyTorch's norm of more than this loses digits
_SAFE_NORMS = 1e-15, 1e15  # beyond these, the squares in float32 may overflow, or all round to zero
_PLAIN = torch.Tensor, torch.nn.Parameter
_CONTAINERS = list, tuple, dict
_AS_NUMPY = {torch.bfloat16: torch.float32, torch.float16: torch.float32}


def tensors_in(value: Any, depth: int = 3) -> list[Tensor]:
    """The tensors in nested lists, tuples and dicts."""
    if isinstance(value, torch.Tensor):
        return [value]
    if depth == 0 or not isinstance(value, _CONTAINERS):
        return []
    is_long_list = isinstance(value, list) and len(value) > 100
    if (
        is_long_list
        and isinstance(value[0], int | float | list | tuple)
        and not tensors_in(value[0], depth - 1)
    ):
        return []  # data, which may be millions of numbers or of rows
    found = []
    for item in value.values() if isinstance(value, dict) else value:
        if isinstance(item, torch.Tensor):
            found.append(item)
        elif isinstance(item, _CONTAINERS):
            found += tensors_in(item, depth - 1)
    return found


def node_of(tensor: Tensor) -> Node:
    """Its grad_fn."""
    try:
        return tensor.grad_fn
    except RuntimeError:  # a view that was written to under no_grad
        return None


def is_tracked_leaf(tensor: Tensor) -> bool:
    """A view of a parameter, taken under no_grad, says that it requires a gradient but never gets one."""
    if not tensor.requires_grad or node_of(tensor) is not None:
        return False
    return tensor._base is None or not tensor._base.requires_grad


def is_readable(tensor: Tensor) -> bool:
    """Whether it is an ordinary block of numbers: not sparse, nested, quantized, fake or still to be made."""
    return (
        not torch.nn.parameter.is_lazy(tensor)
        and tensor.layout is torch.strided
        and not (tensor.is_meta or tensor.is_nested or tensor.is_quantized)
        and type(tensor).__torch_dispatch__ is torch.Tensor.__torch_dispatch__
        and tensor.dtype in _READABLE
        and memory_of(tensor) != id(tensor)
    )


_READABLE = {
    *(torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.complex64, torch.complex128),
    *(torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32, torch.int64),
}


def memory_of(tensor: Tensor) -> int:
    """The same for all views of a tensor, and for its .data."""
    try:
        return id(tensor.untyped_storage())
    except (RuntimeError, ValueError):  # it is sparse, or has no memory of its own
        return id(tensor)


def version_of(tensor: Tensor) -> int:
    """How often it has been written to. Inference mode does not count."""
    return 0 if tensor.is_inference() else int(tensor._version)


def is_numpys(tensor: Tensor) -> bool:
    """Whether its memory is borrowed, as after `from_numpy`. PyTorch cannot resize such memory."""
    return is_readable(tensor) and not (tensor.untyped_storage().resizable() or tensor.is_shared())


@cache
def name_of(dtype_or_device: object) -> str:
    """Such as "float32" or "cuda:0"."""
    return str(dtype_or_device).removeprefix("torch.")


def blank_summary(tensor: Tensor) -> Summary:
    """All that can be said of it without reading its numbers."""
    # The rows of a nested tensor differ in length, and a lazy layer's weight refuses to say its shape.
    is_ragged = tensor.is_nested or torch.nn.parameter.is_lazy(tensor)
    shape = (tensor.size(0),) if is_ragged else tuple(tensor.shape)
    return Summary(shape, name_of(tensor.dtype), name_of(tensor.device))


def summary_of(tensor: Tensor) -> Summary:
    """What the record keeps of its present numbers."""
    summary = blank_summary(tensor)
    if not (summary.size and is_readable(tensor)):
        return summary
    tensor = _real(tensor.detach())
    if summary.size > _SMALL:
        low, high = torch.stack(tensor.aminmax()).tolist()
        if math.isfinite(low) and math.isfinite(high):
            summary.low, summary.high = low, high
            summary.norm, summary.glimpse = _norm(tensor), on_host(sample(tensor))
            return summary
    measure_into(summary, on_host(tensor))
    return summary


def norms_of(tensors: Sequence[Tensor]) -> list[float | None]:
    """Each tensor's norm. The ordinary ones are taken together, so a GPU is waited for only once."""
    ordinary = [x for x in tensors if type(x) in _PLAIN and (x.numel() < _LONGEST_SUM or not x.is_cpu)]
    norms: dict[int, float] = {}
    try:
        if ordinary:
            found = private.each_norm(ordinary)
            numbers = map(torch.Tensor.item, found) if found[0].is_cpu else torch.stack(found).tolist()
            norms.update(zip(map(id, ordinary), numbers, strict=True))
    except RuntimeError:  # they are on several devices, or some cannot be read
        pass
    low, high = _SAFE_NORMS
    return [norm if low < (norm := norms.get(id(x), 0)) < high else _careful_norm(x) for x in tensors]


def _careful_norm(tensor: Tensor) -> float | None:
    return _norm(_real(tensor.detach())) if is_readable(tensor) else None


def _norm(tensor: Tensor) -> float:
    if tensor.dtype is torch.float32:
        flat, (low, high) = tensor.reshape(-1), _SAFE_NORMS
        if low < (norm := math.sqrt(flat.dot(flat).item())) < high or math.isnan(norm):
            return norm
    if not tensor.any():
        return 0.0
    widest = torch.float32 if tensor.device.type == "mps" else torch.float64  # Apple's GPU has no float64
    return float(torch.linalg.vector_norm(tensor.to(widest)))


def _real(tensor: Tensor) -> Tensor:
    return tensor.abs() if tensor.is_complex() else tensor


def on_host(tensor: Tensor) -> np.ndarray[Any, Any]:
    """A copy, since `numpy()` would forbid resizing the program's tensor."""
    array: np.ndarray[Any, Any] = tensor.to(
        "cpu", _AS_NUMPY.get(tensor.dtype, tensor.dtype), copy=True
    ).numpy()
    return array
