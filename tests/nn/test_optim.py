"""The optimizers, against steps worked by hand."""

import pytest

import tinygrad_edu as tg
from tests.helpers import assert_close, leaf
from tinygrad_edu import nn, optim


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda p: optim.SGD(p, lr=0.1), [0.8, 0.64]),
        (lambda p: optim.SGD(p, lr=0.1, momentum=0.5), [0.8, 0.54]),
        (lambda p: optim.SGD(p, lr=0.1, weight_decay=1), [0.7, 0.49]),
        # The second step: the means of g and g**2 are (0.5 * 2 + 1) / 1.5 and (0.5 * 4 + 1) / 1.5.
        (lambda p: optim.Adam(p, lr=0.5, betas=(0.5, 0.5)), [0.5, 0.5 - 0.5 * (4 / 3) / 2**0.5]),
        (lambda p: optim.Adam(p, lr=0.5, eps=1, weight_decay=1), [1 - 0.5 * 3 / 4]),
    ],
)
def test_steps_down_a_parabola(make, expected, device):
    w = leaf(1.0, device)
    optimizer = make([w])
    for value in expected:
        optimizer.zero_grad()
        (w * w).backward()
        gradient = w.grad.item()
        optimizer.step()
        assert_close(w, value)
        assert (w.dtype, w.grad.item()) == (tg.float32, gradient)


def test_groups_have_their_own_settings_and_no_gradient_means_no_step(device):
    a, b, idle = (leaf(1.0, device) for _ in range(3))
    optimizer = optim.SGD(
        [{"params": [a], "lr": 0.5}, {"params": idle, "weight_decay": 1}, {"params": b}], 0.25
    )
    (a + b).backward()
    optimizer.step()
    assert [x.item() for x in (a, b, idle)] == [0.5, 0.75, 1]


def test_its_state_follows_a_model_to_float64(device):
    model = nn.Linear(1, 1).to(device)
    optimizer = optim.Adam(model.parameters())
    for dtype in tg.float32, tg.float64:
        model.to(dtype)(tg.ones(1, dtype=dtype, device=device)).backward()
        optimizer.step()
    assert optimizer.state[model.bias]["exp_avg"].dtype == tg.float64


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda w: optim.SGD([]), "empty parameter list"),
        (lambda w: optim.SGD(w), "model.parameters"),
        (lambda w: optim.SGD([w * 2]), "only a leaf"),
        (lambda w: optim.SGD([w, w]), "twice"),
        (lambda w: optim.SGD([w], lr=-1), "lr must be"),
        (lambda w: optim.Adam([w], betas=(1, 0.9)), "betas"),
        (lambda w: optim.SGD([w], nesterov=True), "not supported"),
    ],
)
def test_a_mistake_gets_a_plain_message(make, words, device):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=words):
        make(leaf(1.0, device))


@pytest.mark.parametrize(("limit", "expected"), [(1, [0.6, 0.8]), (10, [3, 4])])
def test_clipping_scales_all_gradients_together(limit, expected, device):
    a, b = leaf(1.0, device), leaf(1.0, device)
    (3 * a + 4 * b).backward()
    assert nn.utils.clip_grad_norm_([a, b], limit).item() == 5
    assert_close(tg.stack([a.grad, b.grad]), expected)


def test_a_small_network_learns_xor(device):
    x = tg.tensor([[0.0, 0], [0, 1], [1, 0], [1, 1]], device=device)
    labels = tg.tensor([0, 1, 1, 0], device=device)
    model = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2)).to(device)
    optimizer = optim.Adam(model.parameters(), lr=0.05)
    for _ in range(100):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(x), labels)
        loss.backward()
        optimizer.step()
    assert loss.item() < 0.01 and model(x).argmax(1).tolist() == labels.tolist()
