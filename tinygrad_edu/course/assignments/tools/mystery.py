"""Trains a student's program from known weights, and compares its course with a healthy run's."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu.course.assignments.tools.base import checker, require

STEPS_COMPARED = (0, 1, 2, 10, 30, 59)


def set_starting_weights(model: tg.nn.Module) -> None:
    """Weights that depend on their shapes alone, whatever the layers are called."""
    seen: Counter[tuple[int, ...]] = Counter()
    for weight in model.parameters():
        seen[weight.shape] += 1
        random = np.random.RandomState([*weight.shape, seen[weight.shape]])
        size = np.prod(weight.shape[1:]) ** -0.5 if weight.ndim > 1 else 0.1
        with tg.no_grad():
            weight.copy_(tg.tensor(random.uniform(-size, size, weight.shape).astype(np.float32)))


def trial_run(model: tg.nn.Module, train: Any, data: Sequence[tg.Tensor]) -> tuple[list[float], float]:
    """The loss at the steps that are compared, and how far the weights have moved by the end."""
    set_starting_weights(model)
    before = [weight.detach().clone() for weight in model.parameters()]
    with np.errstate(all="ignore"):
        losses = train(model, *data)
    require(isinstance(losses, list) and len(losses) == 60, "Training must return a list of 60 losses.")
    moves = [
        ((new.detach() - old) ** 2).sum().item() for new, old in zip(model.parameters(), before, strict=True)
    ]
    return [float(losses[step]) for step in STEPS_COMPARED], sum(moves) ** 0.5


@checker
def check_mend(
    train: Any, make: Any, data: Sequence[tg.Tensor], weights: int, losses: list[float], moved: float
) -> str:
    model = make()
    found = sum(weight.numel() for weight in model.parameters())
    require(
        found == weights,
        f"`parameters()` finds {found} numbers, but the model that is described has {weights}. "
        "Print `model.named_parameters()` and see which layers are there.",
    )
    yours, your_move = trial_run(model, train, data)
    agree = np.isclose(yours, losses, rtol=[0.002] + [0.01] * 5, atol=1e-4)
    rows = [("step", STEPS_COMPARED), ("healthy loss", losses), ("your loss", yours)]
    table = "\n".join(f"{name:>14}" + "".join(f"{x:>10.4g}" for x in row) for name, row in rows)
    for right, advice in [
        (
            agree[0],
            "The loss is wrong before any weight has changed. Follow the forward pass, value by value.",
        ),
        (
            agree.all(),
            "The first loss is right, and a later one is not. Look at the gradients and the loop.",
        ),
    ]:
        require(right, f"{advice}\n\n{table}")
    require(
        np.isclose(your_move, moved, rtol=0.01), "The losses look right, but the model was not trained so."
    )
    return f"it trains as the healthy program does, from a loss of {yours[0]:.2f} to {yours[-1]:.2f}"


@checker
def check_line(answer: Any, lines: int) -> str:
    line = answer()
    require(
        isinstance(line, int) and 1 <= line <= lines,
        f"Return one whole number from 1 to {lines}: the one at the end of the faulty line.",
    )
    return f"you name line {line}. Whether that is the one is checked when you hand in"
