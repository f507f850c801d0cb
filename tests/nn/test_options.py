"""The options of layers and losses, at values that can be worked out on paper."""

import math

import pytest

import tinygrad_edu as tg
from tests.helpers import assert_close, leaf
from tinygrad_edu import nn

LN2 = math.log(2)


@pytest.mark.parametrize(
    ("smoothing", "loss", "slopes"),
    [(0, LN2, [[-1 / 8, 1 / 8], [3 / 8, -3 / 8]]), (1, LN2, [[1 / 8, -1 / 8], [1 / 8, -1 / 8]])],
)
def test_class_weights_move_with_their_loss(smoothing, loss, slopes, device):
    criterion = nn.CrossEntropyLoss(tg.tensor([0.1, 0.3]), label_smoothing=smoothing).to(device)
    logits = leaf([[0.0, 0], [0, 0]], device)
    value = criterion(logits, tg.tensor([0, 1], device=device))
    value.backward()
    assert_close(value, loss)
    assert_close(logits.grad, slopes)


def test_pos_weight_weighs_only_the_positives(device):
    criterion = nn.BCEWithLogitsLoss(tg.tensor([2.0]), reduction="sum", pos_weight=tg.tensor([3.0]))
    logits = leaf([0.0, 0], device)
    value = criterion.to(device)(logits, tg.tensor([1.0, 0], device=device))
    value.backward()
    assert_close(value, 8 * LN2)
    assert_close(logits.grad, [-3, 1])


def test_the_padding_row_is_zero_and_does_not_learn(device):
    layer = nn.Embedding(3, 1, padding_idx=0, device=device)
    layer(tg.tensor([0, 2, 2], device=device)).sum().backward()
    assert layer.weight.tolist()[0] == [0]
    assert layer.weight.grad.tolist() == [[0], [0], [2]]


def test_ceil_mode_pools_the_ragged_edge(device):
    image = -tg.arange(9.0, device=device).view(1, 3, 3)
    assert nn.MaxPool2d(2, ceil_mode=True)(image).tolist() == [[[0, -2], [-6, -8]]]
