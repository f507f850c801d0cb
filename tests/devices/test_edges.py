"""Where CuPy is likeliest to part from NumPy: no dimensions, no elements, Python numbers, odd values."""

import io
import math

import pytest

import tinygrad_edu as tg
import tinygrad_edu.nn.functional as F
from tests.helpers import assert_close
from tinygrad_edu import nn

CALLS = """
    s.sum() | s.mean() | s.max() | s.argmax() | s.any() | s.softmax(0) | s.logsumexp(0) | s.var(False)
    s.repeat(2) | s.expand(2, 1) | s.clone() | tg.stack([s, s]) | s.max(0).values | s.gather(0, i.min())
    e.sum() | e.sum(0) | e.sum(1) | e.mean(0) | e.all() | e.softmax(0) | e.softmax(1) | e.T @ e | e @ x.T
    tg.cat([e, x]) | x[:0] | x.repeat(0, 1) | F.linear(e, x) | F.mse_loss(e, e) | e.reshape(3, 0).exp()
    odd.relu() | odd.sign() | odd.round() | odd.max() | odd.argmax() | odd.clamp(-1, 1) | odd.maximum(s)
    odd.sigmoid() | odd.abs() | odd.isfinite() | odd[1:].min(0).values | x**0.5 | x**-1 | 2**x | x**3
    i / 2 | i * 0.5 | i**2 | i.sum() | i.clamp(min=1) | i.round() | i.abs() | i.sign() | i.relu() | i + x
    b.sum() | b * x | b + b | b * 2 | ~b | b.argmax() | b.any(()) | b.max() | b & True | b.long() - 1
    tg.where(b, 1, 0) | tg.where(b, x, 0.5) | tg.where(b, i, 2) | x.masked_fill(b, -math.inf) | x * True
    x.double() * s | x * s.double() | x * s.cpu() | x.clamp(s, 2) | x.T.contiguous() | x.T.view(-1)
    x[0] @ x.T | x.T @ x[:, 0] | x.expand(2, 2, 3) @ x.T | x[:, ::2] @ x[:, :2] | x.std(1) | x.norm(dim=0)
    F.nll_loss(x, i[:, 0], ignore_index=1) | F.binary_cross_entropy_with_logits(s, s) | F.one_hot(i)
    F.binary_cross_entropy(b.float(), x.sigmoid()) | F.embedding(i, x.T) | F.dropout(x) | tg.tensor(x)
    F.conv2d(e.reshape(0, 1, 3, 3), x[None, None]) | F.max_pool2d(x.T[None], 2) | tg.full((2,), s)
"""


@pytest.mark.parametrize(
    "code", [call.strip() for line in CALLS.strip().splitlines() for call in line.split("|")]
)
def test_a_value_and_its_gradients_are_the_cpus(code, gpu):
    def run(device):
        tg.manual_seed(0)
        x = tg.tensor([[1.5, -2, 0], [4, 0.5, -6]], device=device)
        odd = tg.tensor([math.nan, math.inf, -math.inf, 0, 0.5, 1.5, -2.5], device=device)
        floats = {"x": x, "s": tg.tensor(0.75, device=device), "e": tg.zeros(0, 3, device=device), "odd": odd}
        names = {
            "tg": tg,
            "F": F,
            "math": math,
            "b": x > 0,
            "i": tg.tensor([[0, 2, 1], [1, 1, 0]]).to(device),
        }
        y, back = tg.pullback(
            lambda *args: eval(code, names | dict(zip(floats, args, strict=True))), *floats.values()
        )
        return [y, *back(tg.ones_like(y))]

    for actual, expected in zip(run(gpu), run("cpu"), strict=True):
        assert (actual is None) == (expected is None)
        if expected is not None:
            assert actual.dtype == expected.dtype
            assert_close(actual, expected, atol=1e-6)


def test_recording_checking_and_saving_work_with_the_guard_on(gpu):
    model = nn.Sequential(nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(8, 3)).to(gpu)
    x, labels = tg.randn(4, 1, 3, 3, device=gpu), tg.tensor([0, 2, 1, 2], device=gpu)

    def step():
        with tg.count_work() as work:
            F.cross_entropy(model(x)[[3, 2, 1, 0]], labels).backward()
        model.zero_grad()
        return work

    with tg.record() as trace:
        recorded = step()
    assert (recorded, trace.findings) == (step(), [])
    tg.check_rule(model[3], tg.randn(2, 8, device=gpu))
    file = io.BytesIO()
    tg.save(model.state_dict(), file)
    assert_close(tg.load(io.BytesIO(file.getvalue()), gpu)["3.weight"], model[3].weight, 0, 0)
