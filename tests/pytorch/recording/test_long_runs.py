"""A whole training run, on PyTorch."""

import pytest
import torch

import tinygrad_edu as tg
from tests.debug import test_long_runs, test_replays
from tinygrad_edu.debug.long_runs import history


class TestLongRuns(test_long_runs.TestLongRuns):
    lib = torch


class TestReplays(test_replays.TestReplays):
    lib = torch


@pytest.mark.parametrize(("size", "steps", "count"), [(10, 20, 20), (10**5, 20, 5), (10**5, 3, 3)])
def test_large_arrays_make_a_run_long_sooner(monkeypatch, size, steps, count):
    monkeypatch.setattr(history, "HEAVY", 250_000)
    w = torch.ones(size, requires_grad=True)
    optimizer = torch.optim.SGD([w], lr=0.01)
    with tg.record() as trace:
        for _ in range(steps):
            optimizer.zero_grad()
            (w * w).sum().backward()
            optimizer.step()
    assert len(trace.chain()["sweeps"]) == count


def test_a_replay_draws_nothing_from_the_programs_own_generator(monkeypatch):
    def train():
        noise, w = torch.Generator().manual_seed(0), torch.ones(4, requires_grad=True)
        optimizer = torch.optim.SGD([w], lr=0.01)
        for _ in range(9):
            optimizer.zero_grad()
            (w * w * torch.bernoulli(torch.full((4,), 0.9), generator=noise)).sum().backward()
            optimizer.step()
        return noise

    monkeypatch.setattr(history, "SHORT", 0)
    with tg.record() as trace:
        noise = train()
    assert torch.equal(noise.get_state(), train().get_state())
    assert trace._run.is_long and trace._run.stretches[-1].number == 9


def test_a_cut_that_raises_and_is_caught_does_not_spoil_the_replay(monkeypatch):
    monkeypatch.setattr(history, "SHORT", 0)
    w = torch.ones(4, requires_grad=True)
    optimizer = torch.optim.SGD([w], lr=0.01)
    with tg.record() as trace:
        for _ in range(9):
            optimizer.zero_grad()
            squares = w * w
            with pytest.raises(RuntimeError):
                squares.numpy()
            squares.sum().backward()
            optimizer.step()
    assert [stretch.number for stretch in trace._run.stretches][-2:] == [8, 9]
    assert not any(step.failure for step in trace._run.steps())
