"""Sorts PyTorch's functions by what the recorder makes of them, and starts the report of each call."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import torch

from tinygrad_edu.debug.adapters.pytorch import sweeps, writes
from tinygrad_edu.debug.adapters.pytorch.calls import Args, Calls, Ending, Kwargs
from tinygrad_edu.debug.adapters.pytorch.functions import is_registered_operator
from tinygrad_edu.debug.adapters.pytorch.operations import Operation, operation
from tinygrad_edu.debug.adapters.pytorch.tensors import tensors_in

# These only ask about a tensor's form, and give no warning.
_QUESTIONS = "shape dtype device ndim dim size numel stride __len__ __hash__ is_floating_point is_contiguous"
_NO_STEP = (
    "__bool__ __index__ __format__ __repr__ is_complex _set_grad_enabled __deepcopy__ __reduce_ex__ "
    "requires_grad_ share_memory_ __setstate__ __delete__ register_hook retain_grad "
    "new new_zeros new_ones new_full new_empty"
)
_MAKERS = "zeros ones empty full eye arange linspace rand randn randint randperm"
_COMPUTED_ATTRIBUTES = {"data", "T", "mT", "H", "mH", "real", "imag"}
_CUTS = {
    **{name: name for name in ("data", "detach", "item", "tolist", "numpy", "tensor")},
    "detach_": "detach",
    "__float__": "item",
    "__int__": "item",
    "__array__": "numpy",
    "new_tensor": "tensor",
}
_UNKNOWN = Operation("")


@dataclass(frozen=True, slots=True)
class Role:
    """What one function is to the recorder."""

    kind: Literal["question", "no step", "reads grad", "sweep", "sets data", "cut", "maker", "operation"]
    name: str = ""
    known: Operation = _UNKNOWN
    only_reads: bool = False  # so a log can take it after it has run, and a replay may run it again


def role_of(function: Any) -> Role:
    """Reading or setting an attribute, such as `x.shape`, is a call too."""
    name = getattr(function, "__name__", "")
    if name in ("__get__", "__set__"):
        is_set, name = name == "__set__", getattr(function.__self__, "__name__", "")
        if name == ("data" if is_set else "grad"):
            return Role("sets data" if is_set else "reads grad")
        if is_set or name not in _COMPUTED_ATTRIBUTES:
            return Role("question" if name in _QUESTIONS.split() else "no step")
    if name in _QUESTIONS.split() or name.startswith("_record_function"):  # the profiler's, in optimizers
        return Role("question")
    if name in _NO_STEP.split() or name.endswith("_like"):
        return Role("no step")
    if any(function is one for one in (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)):
        return Role("sweep", name)
    if name in _MAKERS.split():
        return Role("maker", name, operation(name))
    if name in _CUTS:
        return Role("cut", name)
    known = operation(name.partition(".")[0])  # torch.ops.aten.add.Tensor has the name "add.Tensor"
    return Role("operation", name, known, not (known.writes or is_registered_operator(function)))


def watch(calls: Calls, role: Role, function: Any, args: Args, kwargs: Kwargs) -> Ending | None:
    """A call is about to run, and is watched in full."""
    inputs = tensors_in((args, kwargs))
    if role.kind == "sweep":
        wanted = tensors_in(args[1]) if role.name == "grad" else None
        return sweeps.sweep_starts(calls, tensors_in(args[0]), wanted, bool(kwargs.get("create_graph")))
    if role.kind == "sets data":
        return writes.data_is_set(calls, *args)
    if role.kind == "cut":
        return calls.cut_starts(_CUTS[role.name], inputs[role.name == "new_tensor" :])
    if not inputs:
        return partial(calls.made, role.name in ("as_tensor", "asarray"))
    known = calls.with_mode(role.known, args, kwargs)
    if writes.targets_of(known, args, kwargs):
        return writes.write_starts(calls, known, function, args, kwargs)
    return calls.step_starts(known, function, args, kwargs)
