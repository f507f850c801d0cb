"""What lessons 02 to 05 say of PyTorch, run in PyTorch. Its device "meta" stands in for a GPU."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn


def test_02_a_float64_k_promotes_the_product_and_gets_no_gradient():
    z, k = torch.ones(3, 1, requires_grad=True), torch.tensor([0.25], dtype=torch.float64)
    assert ((z * k).dtype, (z * 0.25).dtype) == (torch.float64, torch.float32)
    ((nn.Linear(2, 1)(torch.ones(3, 2)) - z * k) ** 2).mean().backward()
    assert z.grad.dtype == torch.float32
    assert k.grad is None


def test_02_dot_refuses_two_dtypes():
    with pytest.raises(RuntimeError, match="same dtype"):
        torch.dot(torch.ones(2).double(), torch.ones(2))


def test_02_a_pullback_is_told_which_cotangents_are_wanted():
    wanted = []

    class Times(torch.autograd.Function):
        @staticmethod
        def forward(ctx, z, k):
            return z * k

        @staticmethod
        def backward(ctx, dy):
            wanted.extend(ctx.needs_input_grad)
            return dy, None

    Times.apply(torch.ones(1, requires_grad=True), torch.ones(1)).backward()
    assert wanted == [True, False]


class Staged(nn.Module):
    def __init__(self, container):
        super().__init__()
        self.stages = container([nn.Linear(2, 2)])
        self.head = nn.Linear(2, 1)

    def forward(self, x):
        return self.head(self.stages[0](x))


@pytest.mark.parametrize(("container", "registered"), [(list, False), (nn.ModuleList, True)])
def test_03_only_registered_layers_are_trained_and_moved(container, registered):
    torch.manual_seed(0)
    model = Staged(container)
    start = model.stages[0].weight.tolist()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.ones(1, 2)).sum().backward()
    optimizer.step()
    assert (model.stages[0].weight.tolist() != start) == registered
    assert model.to("meta").stages[0].weight.is_meta == registered


def test_03_a_move_with_nothing_to_do_returns_the_same_tensor():
    logits = torch.ones(2, requires_grad=True) * 2
    assert logits.to(logits.device) is logits


def test_04_a_rule_runs_with_gradients_on_or_off():
    class Doubled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return 2 * x

    x = torch.ones(1, requires_grad=True)
    assert (Doubled.apply(x).item(), torch.is_grad_enabled()) == (2, True)
    with torch.no_grad():
        assert (Doubled.apply(x).item(), torch.is_grad_enabled()) == (2, False)


def test_05_the_program_runs_but_has_no_gradient_to_give():
    w = torch.ones(3, requires_grad=True)
    copies = F.one_hot(torch.tensor([1, 2]), 10).bool().reshape(1, 1, 20).repeat(1, 1, 1)
    assert copies.grad_fn is None
    assert copies.sum() == 2
    with pytest.raises(RuntimeError, match="element 0 of tensors does not require grad"):
        torch.autograd.grad(copies.sum(), w)


def test_05_a_boolean_tensor_cannot_be_tracked():
    with pytest.raises(RuntimeError, match="floating point"):
        torch.ones(1).bool().requires_grad_()
