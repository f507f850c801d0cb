from collections import deque

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.lessons.cells import Cells, found
from tests.lessons.notebooks import attempt
from tinygrad_edu.course import Lesson

AVERAGE = "((a.softmax(1) + b.softmax(1)) / 2)"


@pytest.fixture(scope="module")
def cells():
    return Cells("12")


def trained(cells, seed=0, steps=300):
    model = cells["classifier"](4, seed)
    deque(cells["training_steps"](model, tg.optim.SGD(model.parameters(), lr=0.1), cells["training"], steps))
    return model


def test_stored_notebooks_keep_their_keys():
    assert {"by-heart", "three-pictures"} <= set(Lesson("12").questions)
    assert {"formula", "ensemble"} <= set(Lesson("12").exercises)


def test_the_challenge_blames_the_loss(cells):
    cells.variables["model"] = trained(cells)
    cells.run("picture, label = ")
    trace = cells.record("%%pullback --blame")
    assert found(trace) == [("double-softmax", "loss = F.cross_entropy(output, labels)")]


def test_the_repaired_program_has_no_finding(cells):
    with tg.record() as trace:
        cells["mended_validate"](trained(cells, steps=4), *cells["validation"])[0].backward()
    assert found(trace) == []


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_the_validation_loss_sticks_just_above_the_floor(cells, seed):
    model = trained(cells, seed)
    loss, accuracy = cells["validate"](model, *cells["validation"])
    assert np.log(np.e + 3) - 1 < loss.item() < 0.85
    assert accuracy.item() > 0.95
    assert cells["mended_validate"](model, *cells["validation"])[0].item() < 0.2


@pytest.mark.parametrize("seed", [1, 2])
def test_sgd_suffers_and_adam_hides_it(cells, seed):
    once, twice, adam = (
        np.mean(cells["accuracy_curve"](*setting, seed)[-5:])
        for setting in [(False, tg.optim.SGD, 0.1), (True, tg.optim.SGD, 0.1), (True, tg.optim.Adam, 0.001)]
    )
    assert once - twice > 0.08
    assert adam - twice > (once - twice) / 3


@pytest.mark.parametrize(
    ("formula", "complaint"),
    [
        ("np.log(c)", "guesses"),
        ("np.e / (np.e + c - 1)", "best probability"),
        ("1 - np.log(np.e + c - 1)", "sign"),
        ("np.log(np.e + c) - 1", "Count the wrong classes"),
        ("np.log(np.e + 3) - 1", "For 2 classes"),
        ("None", "returns nothing"),
    ],
)
def test_a_wrong_formula_is_told_what_is_wrong(formula, complaint):
    verdict = attempt("12", "formula", f"def lowest_loss(c):\n    return {formula}")
    assert not verdict.solved
    assert complaint in verdict.message


@pytest.mark.parametrize(
    ("loss", "complaint"),
    [
        ("F.cross_entropy((a + b) / 2, y)", "averages the logits"),
        ("(F.cross_entropy(a, y) + F.cross_entropy(b, y)) / 2", "averages the two losses"),
        (f"F.nll_loss({AVERAGE}, y)", "takes no logarithm"),
        (f"F.nll_loss({AVERAGE}.log(), y)", "in the hundreds"),
        (f"F.nll_loss(({AVERAGE} + 1e-12).log(), y)", "in the hundreds"),
        (f"F.nll_loss((2 * {AVERAGE}).log(), y)", "average probability"),
    ],
)
def test_a_wrong_ensemble_is_told_what_is_wrong(loss, complaint):
    verdict = attempt("12", "ensemble", f"def ensemble_loss(a, b, y):\n    return {loss}")
    assert not verdict.solved
    assert complaint in verdict.message


def test_cross_entropy_of_logarithms_passes_too():
    loss = "F.cross_entropy(tg.stack([a.log_softmax(1), b.log_softmax(1)]).logsumexp(0), y)"
    assert attempt("12", "ensemble", f"def ensemble_loss(a, b, y):\n    return {loss}").solved
