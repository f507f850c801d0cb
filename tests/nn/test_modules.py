"""Modules: finding, saving and converting parameters; and the layers."""

import copy

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import assert_close, host
from tinygrad_edu import nn


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(tg.ones(1))
        self.body = nn.Sequential(nn.Linear(3, 3), tg.tanh, nn.Dropout(), nn.Linear(3, 3, bias=False))
        self.heads = nn.ModuleList([nn.Linear(3, 2)])
        self.again = self.body[0]
        self.unlisted = [nn.Linear(1, 1)]
        self.register_buffer("offset", tg.zeros(2))

    def forward(self, x):
        return self.heads[0](self.body(x)) * self.scale + self.offset


def test_parameters_are_found_once_and_not_in_a_plain_list():
    names = ["scale", "body.0.weight", "body.0.bias", "body.3.weight", "heads.0.weight", "heads.0.bias"]
    assert list(dict(Net().named_parameters())) == names
    assert set(Net().state_dict()) == {*names, "offset", "again.weight", "again.bias"}


def test_a_loaded_or_copied_model_computes_the_same_and_is_independent(device):
    model, loaded, x = Net().to(device).eval(), Net().to(device).eval(), tg.randn(4, 3, device=device)
    loaded.load_state_dict(model.state_dict())
    copied, expected = copy.deepcopy(model), model(x).tolist()
    nn.init.zeros_(model.scale)
    assert loaded(x).tolist() == copied(x).tolist() == expected != model(x).tolist()
    assert copied.again is copied.body[0]


def test_a_state_that_does_not_fit_changes_nothing(device):
    model = nn.Linear(2, 2).to(device)
    before = model.weight.tolist()
    with pytest.raises(RuntimeError, match=r"bias has shape \(3,\).*extra is unexpected"):
        model.load_state_dict({"weight": tg.ones(2, 2), "bias": tg.ones(3), "extra": tg.ones(1)})
    assert model.weight.tolist() == before


def test_to_keeps_each_parameter_and_converts_its_gradient(device):
    model = nn.BatchNorm2d(2).to(device)
    weight = model.weight
    model(tg.randn(2, 2, 3, 3, device=device)).sum().backward()
    model.double()
    assert model.weight is weight
    assert weight.dtype == weight.grad.dtype == model.running_var.dtype == tg.float64
    assert model.num_batches_tracked.dtype == tg.int64


def test_zero_grad_and_freezing(device):
    model, x = Net().to(device), tg.randn(4, 3, device=device)
    model.body.requires_grad_(False)
    model(x).sum().backward()
    assert model.again.weight.grad is None and model.heads[0].bias.grad.tolist() == [4, 4]
    model.zero_grad(set_to_none=False)
    assert model.heads[0].bias.grad.tolist() == [0, 0]
    model.zero_grad()
    assert model.heads[0].bias.grad is None


def test_a_parameter_cannot_be_replaced_by_a_plain_tensor():
    with pytest.raises(TypeError, match="would not train"):
        Net().scale = tg.ones(1)


def test_a_sequential_can_be_sliced_and_shows_every_stage(device):
    body, x = Net().to(device).eval().body, tg.randn(3, device=device)
    assert body[2:](body[:2](x)).tolist() == body(x).tolist()
    assert [line.split(")")[0] for line in repr(body).splitlines()[1:-1]] == ["  (0", "  (1", "  (2", "  (3"]


@pytest.mark.parametrize(
    ("make", "shape", "result"),
    [
        (lambda: nn.Linear(3, 5), (2, 4, 3), (2, 4, 5)),
        (lambda: nn.Conv2d(2, 3, (3, 2), stride=2, padding=1), (2, 2, 5, 6), (2, 3, 3, 4)),
        (lambda: nn.Conv2d(2, 3, 3, padding="same", dilation=2, bias=False), (2, 5, 6), (3, 5, 6)),
        (lambda: nn.ConvTranspose2d(2, 3, 3, 2, 1, output_padding=1), (2, 2, 3, 4), (2, 3, 6, 8)),
        (lambda: nn.BatchNorm2d(3), (2, 3, 4, 5), (2, 3, 4, 5)),
        (lambda: nn.BatchNorm2d(3, affine=False).eval(), (2, 3, 4, 5), (2, 3, 4, 5)),
        (lambda: nn.MaxPool2d(3, 2, 1), (2, 3, 5, 6), (2, 3, 3, 3)),
        (lambda: nn.RNNCell(3, 5), (2, 3), (2, 5)),
        (lambda: nn.Sequential(nn.Flatten(), nn.Dropout(0.3), nn.Softmax(1)), (2, 3, 4), (2, 12)),
        (lambda: nn.Sequential(nn.Tanh(), nn.LeakyReLU(), nn.ReLU(inplace=True), nn.Sigmoid()), (7,), (7,)),
    ],
)
def test_a_layer_has_the_right_shape_dtype_and_gradient(make, shape, result, device):
    layer, x = make().to(device), tg.randn(shape, device=device)
    y = layer(x)
    assert (y.shape, y.dtype, y.device) == (result, tg.float32, x.device)
    tg.check_rule(layer, x)


def test_the_losses_agree_with_each_other(device):
    logits, labels = tg.randn(5, 3, device=device), tg.tensor([0, 2, 1, 1, 0], device=device)
    one_hot = nn.functional.one_hot(labels).float()
    expected = -logits.log_softmax(1).gather(1, labels[:, None]).mean()
    assert_close(nn.CrossEntropyLoss()(logits, labels), expected)
    assert_close(nn.CrossEntropyLoss()(logits, one_hot), expected)
    assert_close(nn.NLLLoss(reduction="sum")(logits.log_softmax(1), labels), 5 * expected)
    assert_close(nn.BCEWithLogitsLoss()(logits, one_hot), nn.BCELoss()(logits.sigmoid(), one_hot))
    assert_close(nn.MSELoss(reduction="none")(logits, one_hot), (logits - one_hot) ** 2)


def test_batch_norm_keeps_running_statistics_and_uses_them_in_eval(device):
    layer, x = nn.BatchNorm2d(2).to(device), tg.randn(4, 2, 3, 5, device=device) * 3 + 1
    assert_close(layer(x).var((0, 2, 3), unbiased=False), [1, 1], rtol=1e-4)
    mean, variance = 0.1 * host(x).mean((0, 2, 3)), 0.9 + 0.1 * host(x).var((0, 2, 3), ddof=1)
    expected = (host(x) - mean[:, None, None]) / np.sqrt(variance[:, None, None] + 1e-5)
    assert_close(layer.eval()(x), expected, atol=1e-6)
    assert_close(layer.running_mean, mean)


def test_dropout_keeps_the_mean_and_rests_in_eval(device):
    layer, x = nn.Dropout(0.75), tg.ones(10_000, device=device)
    y = layer(x)
    assert set(y.tolist()) == {0, 4} and abs(y.mean().item() - 1) < 0.06
    assert layer.eval()(x) is x


def test_an_embedding_adds_up_repeated_rows(device):
    table = nn.Embedding(3, 2).to(device)
    table(tg.tensor([[0, 2], [2, 2]], device=device)).sum().backward()
    assert table.weight.grad.tolist() == [[1, 1], [0, 0], [3, 3]]
    with pytest.raises(IndexError, match="between 0 and 2"):
        table(tg.tensor([-1], device=device))


def test_first_values_have_pytorchs_scales(device):
    weight = nn.Conv2d(25, 100, 2).to(device).weight
    assert 0.099 < weight.abs().max().item() <= 0.1
    assert_close(nn.init.kaiming_normal_(weight).std(), (2 / 100) ** 0.5, rtol=0.03)
    assert_close(nn.init.normal_(weight, 5, 0.1).mean(), 5, rtol=0.001)
    assert weight.is_leaf and weight.requires_grad
