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

Kind = Literal["question", "no step", "reads grad", "sweep", "sets data", "cut", "maker", "operation"]


@dataclass(frozen=True, slots=True)
class Role:
    """What one function is to the recorder."""

    function: Any
    kind: Kind
    name: str
    known: Operation
    only_reads: bool  # so a log can take it after it has run, and a replay may run it again


def role_of(function: Any) -> Role:
    """Reading or setting an attribute, such as `x.shape`, is a call too."""
    name, access = getattr(function, "__name__", ""), ""
    if name in ("__get__", "__set__"):
        name, access = getattr(function.__self__, "__name__", ""), name
    kind = _kind_of(function, name, access)
    known = operation(name.partition(".")[0])  # torch.ops.aten.add.Tensor has the name "add.Tensor"
    if kind not in ("maker", "operation"):
        known = Operation("")
    writes = known.writes or name == "detach_"
    only_reads = kind in ("operation", "cut") and not (writes or is_registered_operator(function))
    return Role(function, kind, name, known, only_reads)


def _kind_of(function: Any, name: str, access: str) -> Kind:
    if (access, name) == ("__set__", "data"):
        return "sets data"
    if (access, name) == ("__get__", "grad"):
        return "reads grad"
    if name in _QUESTIONS.split() or name.startswith("_record_function"):  # the profiler's, in optimizers
        return "question"
    if access == "__set__" or (access and name not in _COMPUTED_ATTRIBUTES):
        return "no step"
    if name in _NO_STEP.split() or name.endswith("_like"):
        return "no step"
    if any(function is one for one in (torch.Tensor.backward, torch.autograd.backward, torch.autograd.grad)):
        return "sweep"
    return "maker" if name in _MAKERS.split() else "cut" if name in _CUTS else "operation"


def moves_an_index(role: Role, args: Args) -> bool:
    """Whether it is such as `i + 1`. A batch that is cut from a text takes a few for each sample."""
    if role.name not in ("add", "sub") or len(args) != 2 or type(args[1]) is not int:
        return False
    return type(args[0]) is torch.Tensor and args[0].dtype is torch.int64 and args[0].ndim == 0


def watch(calls: Calls, role: Role, args: Args, kwargs: Kwargs) -> Ending | None:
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
        return writes.write_starts(calls, known, role.function, args, kwargs)
    return calls.step_starts(known, role.function, args, kwargs)
