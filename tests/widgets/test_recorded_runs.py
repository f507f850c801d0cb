"""The static forms of what the engine records."""

import math

import pytest

import tinygrad_edu as tg
from tests.findings.test_numbers import a_weight_to_the_hundredth
from tests.widgets import runs
from tests.widgets.stills import text_of
from tinygrad_edu.widgets.chains.outline import pass_rows
from tinygrad_edu.widgets.stepper import Stepper


def test_sweeps_and_events_between_two_steps_keep_their_order():
    chain = runs.chain_of(runs.a_step_between_two_sweeps)
    rows = pass_rows(chain, None)
    assert [row.name for row in rows] == ["add", "backward", "SGD.step", "backward", "SGD.step"]
    assert [row.origin for row in rows] == [False, False, False, True, False]  # a stale gradient
    assert "1 pullback ! the fault begins here" in text_of(Stepper(chain))


@pytest.mark.parametrize("words", ["cuts the graph", "writes in place", "updates parameters", "pullback"])
def test_the_still_of_a_challenge_does_not_say_what_a_row_did(words):
    chain = runs.chain_of(runs.every_kind_of_row)
    chain["error"] = {"type": "ValueError", "message": "", "place": {"step": 0}}  # so it draws this pass
    said = {blame: words in text_of(Stepper(chain, blame)) for blame in (False, True)}
    assert said == {False: True, True: False}


def test_of_many_guilty_rows_only_the_findings_own_is_marked():
    chain = runs.chain_of(a_weight_to_the_hundredth)
    marked = [row.place for sweep in (None, 0) for row in pass_rows(chain, sweep) if row.origin]
    assert len(chain["blame"]["guilty"]) > 10
    assert marked == [chain["findings"][0]["place"]]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("make", "is_masked"),
    [
        (lambda x, hide: x.masked_fill(hide, -math.inf) * 2, True),
        (lambda x, hide: x + tg.zeros(2, 2).masked_fill(hide, -math.inf), True),
        (lambda x, _: x + tg.tensor([[0, -math.inf], [0, 0]]), True),
        (lambda x, _: x + tg.tensor([[3, math.inf], [1, 2]]), False),
        (lambda x, _: (x - 1).log(), False),
        (lambda x, hide: (x - 1).log().masked_fill(hide, -math.inf), False),
        (lambda x, hide: x.masked_fill(hide, -math.inf) * 0, False),
    ],
)
def test_only_an_infinity_that_was_put_in_on_purpose_counts_as_a_mask(make, is_masked):
    chain = runs.chain_of(lambda: make(tg.ones(2, 2), tg.tensor([[False, True], [False, False]])))
    assert pass_rows(chain, None)[-1].value.get("masked", False) == is_masked


def test_only_the_operation_whose_output_a_variable_holds_gets_its_name():
    def program():
        x = tg.ones(2, 3, requires_grad=True)
        hidden = tg.tanh(x * 2)
        total = hidden.sum() + x.sum().item()
        (total / 2).backward()

    names = [(step["name"], step.get("variable")) for step in runs.chain_of(program)["steps"]]
    assert [pair for pair in names if pair[1]] == [("tanh", "hidden"), ("add", "total")]


@pytest.mark.parametrize("is_inside_a_model", [False, True])
def test_a_stage_that_the_users_own_stage_follows_is_not_named_as_the_whole(is_inside_a_model):
    class Doubler(tg.nn.Module):
        def forward(self, x):
            doubled = x * 2
            return doubled + 1

    class Model(tg.nn.Module):
        def __init__(self):
            super().__init__()
            self.stages = tg.nn.Sequential(tg.nn.Linear(3, 3), Doubler(), tg.nn.Tanh())

        def forward(self, x):
            hidden = self.stages(x)
            return hidden.sum()

    model = Model()
    run = model if is_inside_a_model else model.forward
    names = [
        (step["name"], step.get("variable")) for step in runs.chain_of(lambda: run(tg.ones(2, 3)))["steps"]
    ]
    assert [pair for pair in names if pair[1]] == [("mul", "doubled"), ("tanh", "hidden")]
