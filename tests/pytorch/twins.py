"""Carrying values from PyTorch to tinygrad_edu, and holding the two libraries' answers against each other."""

import re
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import torch

import tinygrad_edu as tg
from tests.helpers import host

MANUAL = Path(__file__).parents[2] / "docs" / "pytorch.md"

torch.set_num_threads(1)


def mapped(function, value):
    """`function` applied to everything in `value` that is no list, tuple or dict."""
    if isinstance(value, dict):
        return {name: mapped(function, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(mapped(function, item) for item in value)
    return function(value)


def flat(value):
    items = []
    mapped(items.append, value)
    return items


def twin(value, device="cpu"):
    """Our form of PyTorch's `value`. What we have no form of, such as a layout, is passed on as it is."""

    def convert(x):
        if isinstance(x, torch.Tensor):
            return tg.tensor(x.detach().numpy(), device=device, requires_grad=x.requires_grad)
        if isinstance(x, torch.dtype):
            return np.dtype(str(x).removeprefix("torch."))
        return str(x) if isinstance(x, torch.device) else x

    return mapped(convert, value)


def as_torch(x):
    return torch.from_numpy(host(x).copy()) if isinstance(x, tg.Tensor) else x


def assert_same(ours, theirs, **tolerances):
    """Shape, dtype and value, at the default tolerances of `torch.testing.assert_close`."""
    for a, b in zip(flat(ours), flat(theirs), strict=True):
        assert isinstance(a, tg.Tensor) == isinstance(b, torch.Tensor), f"{a!r} is not like {b!r}"
        if isinstance(b, torch.Tensor):
            torch.testing.assert_close(as_torch(a), b.detach(), equal_nan=True, **tolerances)
        elif not isinstance(b, torch.dtype | torch.device):
            assert type(a) is type(b) and (a == b or (a != a and b != b)), f"{a!r} is not {b!r}"


def assert_same_gradients(our_outputs, their_outputs, our_inputs, their_inputs, **tolerances):
    """Send one random cotangent back through both, and compare what reaches each input."""
    random = torch.Generator().manual_seed(0)
    for ours, theirs in zip(flat(our_outputs), flat(their_outputs), strict=True):
        if isinstance(theirs, torch.Tensor):
            assert ours.requires_grad == theirs.requires_grad, "only one result is tracked"
            if theirs.requires_grad:
                dy = torch.randn(theirs.shape, dtype=theirs.dtype, generator=random)
                theirs.backward(dy.clone(), retain_graph=True)
                ours.backward(twin(dy, ours.device), retain_graph=True)
    for ours, theirs in zip(flat(our_inputs), flat(their_inputs), strict=True):
        if isinstance(theirs, torch.Tensor) and theirs.requires_grad:
            assert_same(ours.grad, theirs.grad, **tolerances)


def agree(function, *args, device="cpu"):
    """`function(lib, *args)` gives the same results and gradients on both libraries."""
    theirs = mapped(fresh, args)
    ours = twin(args, device)
    with warnings.catch_warnings(action="ignore"):
        expected, actual = function(torch, *theirs), function(tg, *ours)
    assert_same(actual, expected)
    assert_same_gradients(actual, expected, ours, theirs)


def fresh(x):
    return x.detach().clone().requires_grad_(x.requires_grad) if isinstance(x, torch.Tensor) else x


@cache
def manual_table(heading):
    """The rows of the table under a heading of docs/pytorch.md, each as a list of cells."""
    section = MANUAL.read_text().partition(f"# {heading}\n")[2].partition("\n#")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip() for cell in row] for row in rows[2:]]


def quoted(cell):
    return re.findall(r"`(.+?)`", cell)


def is_listed_refusal(name, error):
    """Whether `error` says "not supported", of an argument that the manual lists for this operation."""
    arguments = [
        argument
        for operations, arguments, *_ in manual_table("Outside the subset")
        if name in quoted(operations) or operations == "any"
        for argument in quoted(arguments)
    ]
    complaint = str(error).partition(";")[0]  # what follows is advice, which names other arguments
    refuses = isinstance(error, NotImplementedError) and "not supported" in complaint
    return refuses and any(argument in complaint for argument in arguments)
