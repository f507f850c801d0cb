"""What lessons 10 to 14 say of PyTorch, run in PyTorch."""

import math
import re
import warnings
from itertools import pairwise

import pytest
import torch
import torch.nn.functional as F
from torch import nn

from tinygrad_edu.datasets import fashion_mnist


def through_data(optimizer):
    for weight in optimizer.param_groups[0]["params"]:
        weight.data -= 0.5 * weight.grad


def two_batches(detach=False, retain=False, update=torch.optim.Adam.step):
    """Lesson 10's loop. Returns the second gradient of the recurrent weights."""
    torch.manual_seed(0)
    cell, readout, h = nn.RNNCell(1, 32), nn.Linear(32, 1), torch.zeros(32)
    optimizer = torch.optim.Adam([*cell.parameters(), *readout.parameters()], lr=0.02)
    for number in range(2):
        time = (number + torch.arange(10).reshape(10, 1) / 10) * math.pi
        states = [h := cell(x, h) for x in time.sin()]
        optimizer.zero_grad()
        F.mse_loss(readout(torch.stack(states)), time.cos()).backward(retain_graph=retain)
        update(optimizer)
        h = h.detach() if detach else h
    return cell.weight_hh.grad


def test_10_the_second_batch_fails_and_the_message_suggests_retain_graph():
    with pytest.raises(RuntimeError, match=r"through the graph a second time.*retain_graph=True"):
        two_batches()


def test_10_retain_graph_meets_overwritten_weights():
    message = "one of the variables needed for gradient computation has been modified by an inplace operation"
    with pytest.raises(RuntimeError, match=message):
        two_batches(retain=True)


@pytest.mark.parametrize("retain", [False, True])
def test_10_detach_cures_both(retain):
    assert two_batches(detach=True, retain=retain).norm() > 0


def test_10_a_write_through_data_passes_and_gives_a_third_gradient():
    w = torch.tensor(3.0, requires_grad=True)
    h = w * (w * 1)
    h.backward(retain_graph=True)
    w.grad = None
    w.data -= 1
    (w * h).backward()
    truncated, whole = 9, 9 + 2 * (3 + 3)  # the second batch multiplies by 2, where the first did by 3
    assert w.grad.item() not in (truncated, whole)
    assert two_batches(retain=True, update=through_data).norm() > 0


def test_11_mse_loss_warns_and_a_subtraction_does_not():
    predictions, y = torch.randn(100, 1), torch.randn(100)
    message = (
        "Using a target size (torch.Size([100])) that is different to the input size (torch.Size([100, 1]))"
    )
    with pytest.warns(UserWarning, match=re.escape(message)):
        loss = nn.MSELoss()(predictions, y)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        errors = predictions - y
    assert errors.shape == (100, 100)
    assert loss.item() == pytest.approx((errors**2).mean().item())


@pytest.mark.filterwarnings("error")
def test_12_cross_entropy_takes_probabilities_in_silence_and_has_the_floor():
    loss = F.cross_entropy(torch.tensor([[1000.0, 0, 0, 0]]).softmax(1), torch.tensor([0]))
    assert loss.item() == pytest.approx(math.log(math.e + 3) - 1)


def test_12_each_loss_wants_what_the_table_says():
    logits, label, one = torch.tensor([[0.5, -1.0]]), torch.tensor([0]), torch.ones(1)
    lead = logits[:, 0] - logits[:, 1]
    losses = [
        F.cross_entropy(logits, label),
        F.nll_loss(logits.log_softmax(1), label),
        F.binary_cross_entropy_with_logits(lead, one),
        F.binary_cross_entropy(lead.sigmoid(), one),
    ]
    assert [loss.item() for loss in losses] == pytest.approx([math.log(1 + math.exp(-1.5))] * 4, rel=1e-5)


@pytest.mark.parametrize("make", [lambda: nn.Linear(576, 64), lambda: nn.Conv2d(64, 64, 3)])
def test_13_the_default_is_even_within_one_over_root_n(make):
    torch.manual_seed(0)
    weight = make().weight * math.sqrt(576)
    assert 0.99 < weight.abs().max() <= 1.000001
    assert weight.std().item() == pytest.approx(1 / math.sqrt(3), rel=0.02)


@pytest.mark.parametrize(("kaiming", "low", "high"), [(False, 0, 1e-6), (True, 0.1, 10)])
def test_13_the_gradient_vanishes_and_kaiming_cures_it(kaiming, low, high):
    torch.manual_seed(0)
    images, labels = (torch.from_numpy(each.numpy()[:64]) for each in fashion_mnist())
    h, outputs = images.flatten(1), []
    for sizes in pairwise([784, *[64] * 18, 10]):
        layer = nn.Linear(*sizes)
        if kaiming:
            nn.init.kaiming_normal_(layer.weight, nonlinearity="relu")
            nn.init.zeros_(layer.bias)
        outputs.append(layer(h))
        h = outputs[-1].relu()
    first, last = torch.autograd.grad(F.cross_entropy(outputs[-1], labels), [outputs[0], outputs[-1]])
    assert low < first.norm() / last.norm() < high


@pytest.mark.parametrize("look_up", [lambda index, table: table[index], F.embedding])
def test_14_repeated_rows_add(look_up):
    table = torch.ones(4, 1, requires_grad=True)
    look_up(torch.tensor([0, 2, 0]), table).sum().backward()
    assert table.grad.flatten().tolist() == [2, 0, 1, 0]


def test_14_plus_equals_loses_repeated_rows_and_index_add_does_not():
    index, dy, dtable = torch.tensor([0, 2, 0]), torch.ones(3), torch.zeros(4)
    dtable[index] += dy
    assert dtable.tolist() == [1, 0, 1, 0]
    assert torch.zeros(4).index_add_(0, index, dy).tolist() == [2, 0, 1, 0]
