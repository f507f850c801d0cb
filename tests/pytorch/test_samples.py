"""Each of PyTorch's own samples agrees, or is refused for a reason that docs/pytorch.md lists."""

from collections import Counter

import pytest

import tinygrad_edu as tg
from tests.pytorch.samples import (
    LAYERS,
    OPERATIONS,
    call_ours,
    error_samples,
    label,
    layer_outcomes,
    operation_outcomes,
)

# Variants of an operation that exist only for an argument outside the subset.
ALL_REFUSED = "div.trunc_rounding", "div.floor_rounding", "round.decimals", "norm.nuc", "norm.inf"


@pytest.mark.parametrize("op", OPERATIONS, ids=label)
def test_operation(op):
    outcomes = Counter(operation_outcomes(op))
    assert bool(outcomes["agrees"]) != label(op).startswith(ALL_REFUSED), outcomes


@pytest.mark.parametrize("layer", LAYERS, ids=lambda layer: layer.name)
def test_layer(layer):
    assert Counter(layer_outcomes(layer))["agrees"]


@pytest.mark.parametrize("op", [op for op in OPERATIONS if op.error_inputs_func], ids=label)
def test_what_pytorch_refuses_is_not_answered(op):
    for sample in error_samples(op):
        with pytest.raises((RuntimeError, ValueError, TypeError, IndexError)):
            call_ours(op, sample)


def test_every_operation_that_takes_a_rule_has_samples():
    sampled = {op.name.rpartition(".")[2] for op in OPERATIONS}
    functions = [getattr(module, name) for module in (tg, tg.nn.functional) for name in module.__all__]
    assert {f.__name__ for f in functions if hasattr(f, "is_operation")} <= sampled
