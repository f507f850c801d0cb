"""What lessons 06 to 09 say of PyTorch, run in PyTorch."""

import math

import pytest
import torch
from torch import nn


def test_06_a_reused_value_has_its_pullback_called_once():
    x = torch.tensor(1.0, requires_grad=True)
    u = x * 3
    received = []
    u.register_hook(lambda du: received.append(du.item()))
    (u + u * 2).backward()
    assert (received, x.grad.item()) == ([3], 9)


def posters_function(x):
    return torch.where(x > 2, torch.log2(x), 2 * x)


def with_the_input_masked(x):
    return torch.where(x > 2, torch.log2(torch.where(x > 2, x, 1.0)), 2 * x)


def with_a_loop(x):
    return torch.stack([torch.log2(element) if element > 2 else 2 * element for element in x])


@pytest.mark.parametrize(
    ("f", "at_zero"), [(posters_function, math.nan), (with_the_input_masked, 2), (with_a_loop, 2)]
)
def test_07_the_gradient_at_zero(f, at_zero):
    x = torch.tensor([0.0, 2.0, 3.0], requires_grad=True)
    y = f(x)
    y.sum().backward()
    assert y.tolist() == pytest.approx([0, 4, math.log2(3)])
    assert x.grad.tolist() == pytest.approx([at_zero, 2, 0.4809], abs=1e-4, nan_ok=True)


@pytest.mark.filterwarnings("ignore:Anomaly Detection", "ignore:Error detected")
def test_07_anomaly_mode_names_the_pullback():
    with torch.autograd.detect_anomaly(), pytest.raises(RuntimeError, match="'Log2Backward0' returned nan"):
        posters_function(torch.tensor([0.0, 2.0, 3.0], requires_grad=True)).sum().backward()


def test_08_the_posters_round_fails():
    generator = nn.Sequential(nn.Linear(5, 64), nn.ReLU(), nn.Linear(64, 15))
    discriminator = nn.Sequential(nn.Linear(15, 64), nn.ReLU(), nn.Linear(64, 1), nn.Sigmoid())
    d_optimizer = torch.optim.Adam(discriminator.parameters())
    on_fake = discriminator(generator(torch.randn(32, 5)))
    d_loss = -(torch.log(discriminator(torch.randn(32, 15))) + torch.log(1 - on_fake)).mean()
    g_loss = torch.log(1 - on_fake).mean()
    d_loss.backward(retain_graph=True)
    d_optimizer.step()

    message = (
        r"one of the variables needed for gradient computation has been modified by an inplace operation"
        r".*\[64, 1\].*is at version 2; expected version 1"
    )
    with pytest.raises(RuntimeError, match=message):
        g_loss.backward()


def test_08_a_write_through_data_gives_the_mixed_gradient():
    g, d = torch.tensor(2.0, requires_grad=True), torch.tensor(3.0, requires_grad=True)
    loss = (d * g) ** 2
    d.data -= 1
    loss.backward()
    assert g.grad.item() == 24


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
@pytest.mark.parametrize(
    ("collect", "dw", "requires_grad"),
    [
        (torch.tensor, 1, False),
        (lambda terms: torch.tensor(terms, requires_grad=True), 1, True),
        (lambda terms: torch.tensor([term.item() for term in terms]), 1, False),
        (torch.stack, 7, True),
        (lambda terms: torch.cat([term.unsqueeze(0) for term in terms]), 7, True),
        (lambda terms: torch.stack(terms).detach(), 1, False),
        (lambda terms: torch.from_numpy(torch.stack(terms).detach().numpy()), 1, False),
    ],
    ids=["tensor", "flag", "item", "stack", "cat", "detach", "numpy"],
)
def test_09_the_small_case(collect, dw, requires_grad):
    w = torch.tensor(3.0, requires_grad=True)
    term = collect([w**2]).sum()
    loss = w + term
    loss.backward()
    assert (loss.item(), w.grad.item(), term.requires_grad) == (12, dw, requires_grad)


@pytest.mark.filterwarnings("ignore:Converting a tensor with requires_grad")
def test_09_a_loss_that_is_wholly_cut_is_an_error():
    w = torch.tensor(3.0, requires_grad=True)
    with pytest.raises(RuntimeError, match="does not require grad"):
        torch.tensor([w**2]).sum().backward()
