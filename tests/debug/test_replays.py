"""A step that was only logged gets the same rows as if it had been watched. PyTorch runs this class too."""

import math

import pytest

import tinygrad_edu as tg
from tinygrad_edu.debug.long_runs import history
from tinygrad_edu.runs.record import Event, Sweep

pytestmark = pytest.mark.filterwarnings("ignore")
STEPS = 9


def _train(lib, model, loss):
    optimizer = lib.optim.Adam(model.parameters())
    for _ in range(STEPS):
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        value.item()


def dropout_and_batch_norm(lib):
    nn = lib.nn
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Dropout(), nn.Linear(8, 3))
    x, y = lib.randn(50, 4), lib.randint(0, 3, (50,))

    def loss():
        rows = lib.randint(0, 50, (6,))
        return nn.functional.cross_entropy(model(x[rows]), y[rows])

    _train(lib, model, loss)
    return model[1].running_mean


def attention_with_dropout_on_windows_of_a_text(lib):
    F, table, text = lib.nn.functional, lib.nn.Embedding(5, 5), lib.randint(0, 5, (100,))

    def loss():
        starts = lib.randint(0, 90, (3,))
        x = table(lib.stack([text[i : i + 4] for i in starts]))
        following = lib.stack([text[i + 1 : i + 4 + 1] for i in starts])
        seen = F.scaled_dot_product_attention(x, x, x, dropout_p=0.5, is_causal=True)
        return F.cross_entropy(seen.reshape(-1, 5), following.reshape(-1))

    _train(lib, table, loss)
    return table.weight


def writes_in_place(lib):
    model, total = lib.nn.Linear(4, 4), lib.zeros(4)

    def loss():
        y, out = model(lib.randn(3, 4)), lib.zeros(3, 4)
        out[0] = y[1]
        y += out
        total.add_(y.detach()[0])
        return (y * total).mean()

    _train(lib, model, loss)
    return total


def a_state_that_is_carried(lib):
    cell, state = lib.nn.RNNCell(2, 3), [lib.zeros(4, 3)]

    def loss():
        state[0] = cell(lib.randn(4, 2), state[0].detach())
        return state[0].pow(2).mean()

    _train(lib, cell, loss)
    return state[0]


def updates_by_hand(lib):
    w, b = lib.randn(3, 1).requires_grad_(), lib.zeros(1, requires_grad=True)
    for _ in range(STEPS):
        (lib.randn(5, 3) @ w + b - 1).pow(2).mean().backward()
        with lib.no_grad():
            w -= 0.1 * w.grad
        b.data -= 0.1 * b.grad
        w.grad.zero_()
        b.grad = None
    return w


def a_gan(lib):
    nn = lib.nn
    maker, critic = nn.Linear(2, 3), nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))
    for_maker, for_critic = lib.optim.SGD(maker.parameters(), 0.1), lib.optim.SGD(critic.parameters(), 0.1)
    for _ in range(STEPS):
        fake = maker(lib.randn(5, 2))
        for_critic.zero_grad()
        (critic(fake.detach()).mean() - critic(lib.randn(5, 3)).mean()).backward()
        for_critic.step()
        for_maker.zero_grad()
        (-critic(fake).mean()).backward()
        for_maker.step()
    return maker.weight


def a_gradient_penalty(lib):
    model = lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.Tanh(), lib.nn.Linear(4, 1))

    def loss():
        x = (lib.randn(5, 3) * 2).requires_grad_()
        y = model(x)
        (slope,) = lib.autograd.grad(y.sum(), x, create_graph=True)
        return y.mean() + slope.pow(2).mean()

    _train(lib, model, loss)
    return model[0].weight


def a_head_that_only_every_other_loss_reaches(lib):
    heads = lib.nn.ModuleList(lib.nn.Linear(3, 1) for _ in range(2))
    turns = iter(range(STEPS))

    def loss():
        x = lib.randn(5, 3)
        return [head(x).pow(2).mean() for head in heads][next(turns) % 2]

    _train(lib, heads, loss)
    return heads[0].weight


def clipped_gradients(lib):
    model = lib.nn.Linear(3, 1)
    optimizer = lib.optim.SGD(model.parameters(), 0.1)
    for _ in range(STEPS):
        optimizer.zero_grad()
        (model(lib.randn(5, 3)) - 9).pow(2).mean().backward()
        norm = lib.nn.utils.clip_grad_norm_(model.parameters(), 0.5)
        optimizer.step()
    return norm


def a_function_of_the_users(lib):
    model, calls = lib.nn.Linear(3, 3), []

    class Cube(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x, factor):
            calls.append(ctx.save_for_backward(x))
            return factor * x**3

        @staticmethod
        def backward(ctx, dy):
            calls.append(None)
            return 6 * ctx.saved_tensors[0] ** 2 * dy, None

    _train(lib, model, lambda: Cube.apply(model(lib.randn(5, 3)), 2).mean())
    return lib.tensor(len(calls))


def _rows_of_the_last_stretch(trace):
    run, rows = trace._run, []
    last = [one for one in run.stretches if one.trains][-1]
    for entry in run.between(last.start, last.end):
        if isinstance(entry, Sweep):
            rows += [(back.label, back.line, back.received.norm) for back in entry.steps]
            rows += sorted((leaf.name, 0, round(value.norm, 5)) for leaf, value in entry.grads.items())
        elif isinstance(entry, Event):
            rows += [(leaf.name, entry.site.line, one.change.norm) for leaf, one in entry.updates.items()]
        elif entry.tracked:
            rows.append((entry.label, entry.line, entry.output.norm))
    return last.number, rows


class TestReplays:
    lib = tg

    @pytest.mark.parametrize(
        "program",
        [
            dropout_and_batch_norm,
            attention_with_dropout_on_windows_of_a_text,
            writes_in_place,
            a_state_that_is_carried,
            updates_by_hand,
            a_gan,
            a_gradient_penalty,
            a_head_that_only_every_other_loss_reaches,
            clipped_gradients,
            a_function_of_the_users,
        ],
    )
    def test_the_last_step_has_the_same_rows_and_numbers(self, program, monkeypatch):
        results = []
        for short in 10**6, 0:
            monkeypatch.setattr(history, "SHORT", short)
            self.lib.manual_seed(0)
            with tg.record() as trace:
                result = program(self.lib)
            assert trace.notices == [] and trace._run.is_long == (not short)
            results.append((result.tolist(), self.lib.rand(1).item(), *_rows_of_the_last_stretch(trace)))
        assert results[0] == results[1] and results[0][2] == STEPS

    def _with_a_nan_at_step_7(self, width):
        model = self.lib.nn.Linear(4, width)
        optimizer = self.lib.optim.SGD(model.parameters(), lr=0.01)
        with tg.record() as trace:
            for step in range(1, 12):
                x = self.lib.randn(2, 4)
                loss = (model(x).pow(2).mean() * (-1 if step == 7 else 1)).sqrt()
                optimizer.zero_grad()
                loss.backward()
                optimizer.step()
        return trace

    def test_weights_too_large_to_copy_at_every_step_are_copied_for_one_that_goes_wrong(self, monkeypatch):
        monkeypatch.setattr(history, "SHORT", 0)
        monkeypatch.setattr(history, "LEAST_ROOM", 0)
        trace = self._with_a_nan_at_step_7(width=20_000)
        (finding,) = trace.findings
        assert (finding.kind, finding.origin.name) == ("non-finite", "sqrt") and "step 7" in finding.message
        (updates,) = trace._run.curves.updates.values()
        assert all(0 < updates[at] < 1 for at in range(6)) and math.isnan(updates[6])

    def test_a_replay_that_differs_is_not_shown(self, monkeypatch):
        monkeypatch.setattr(history, "SHORT", 0)
        model, numbers = self.lib.nn.Linear(2, 1), self.lib.ones(3, 2).numpy().copy()
        optimizer, x = self.lib.optim.SGD(model.parameters(), lr=0.01), self.lib.from_numpy(numbers)
        with tg.record() as trace:
            for step in range(1, 10):
                numbers[:] = math.nan if step == 7 else 1
                optimizer.zero_grad()
                model(x).pow(2).mean().backward()
                optimizer.step()
                numbers[:] = 5  # behind the library's back
        assert ["step 7 had the first NaN" in notice for notice in trace.notices] == [True]
        assert 8 in [one.number for one in trace._run.stretches] and trace.findings[0].kind == "non-finite"
        assert 7 not in [one.number for one in trace._run.stretches]
