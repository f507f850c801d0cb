"""The updates of a run, each with the loss that it went by and what replaying it showed."""

import math
from collections.abc import Iterable
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from tinygrad_edu.runs.curves import Curve, Loss
from tinygrad_edu.runs.findings.analyses.first_look import blind_guessing
from tinygrad_edu.runs.findings.analyses.gradient_uses import gradient_uses
from tinygrad_edu.runs.findings.facts import Facts, computed_once
from tinygrad_edu.runs.findings.paths import grouped, is_layer, line_of_loss, loss_of
from tinygrad_edu.runs.record import Change, Event, Leaf, Run, Sweep
from tinygrad_edu.sites import Site

FAITHFUL = 1e-3  # how closely a replay with the weights unchanged must give the real loss
PROGRESS = 0.9  # a loss that ends below this share of its first value has been learning
LEAP = 1.5  # times the first loss
HUGE = 0.5  # an update of this share of the weights replaces them
GENTLE = 0.03  # and one of this share is not too long
ENOUGH_STEPS = 16  # to expect progress
UNSCALED = 30  # standardised numbers stay well below this


class Trial(NamedTuple):
    """One update: an optimizer's step, or all the writes by hand that follow one sweep."""

    update: Event  # the first of them
    sweep: Sweep  # the last that it went by
    weights: list[Leaf]
    size: float  # the norm of the change, over the norm of the weights afterwards
    losses: dict[float, float]  # by the multiple of the update. Empty unless it was replayed faithfully

    @property
    def line_of_rate(self) -> Site:
        """Where the optimizer was built, or else the update itself."""
        return self.update.made_at or self.update.site

    @property
    def overshoots(self) -> bool:
        """Whether the update more than doubles the loss of its own batch."""
        return bool(self.losses) and not self.losses[1] < 2 * self.losses[0]


class Training(NamedTuple):
    """One loss, through the whole run."""

    trials: list[Trial]  # of the steps that were kept
    losses: list[float]  # its curve, up to the first value that is not finite
    first_loss: float  # before any update. In a long run, a point of the curve is the mean of many steps
    is_finite: bool  # to the end
    blind: float  # what a model that ignores its input can reach; an infinity if that is not known
    steps: int  # of the whole run
    rates: list[float]  # the curve of its optimizer's learning rate
    retrained: dict[Change, list[float]]  # see Event.retrained

    @property
    def to_beat(self) -> float:
        """The loss of a model that knows nothing. Large inputs make the first loss far higher than that."""
        return min(self.first_loss, self.blind)

    @property
    def last_loss(self) -> float:
        """The mean over the last quarter of the curve, since a single batch says little."""
        return end_of(self.losses)

    @property
    def first_half(self) -> list[float]:
        """The curve up to its middle point."""
        return self.losses[: len(self.losses) // 2 + 1]

    @property
    def noise(self) -> float:
        """How far the loss jumps from one point to the next, on average, in the first half of the curve."""
        return fmean(abs(b - a) for a, b in pairwise(self.first_half))

    @property
    def has_learned(self) -> bool:
        """Whether the loss ends clearly below where it began."""
        return self.last_loss < PROGRESS * self.first_loss

    @property
    def is_stuck(self) -> bool:
        """Whether it has had time to learn, and has either not begun, or has stopped far above zero."""
        first, last = self.to_beat, self.last_loss
        has_stopped = last > first / 4 and last > PROGRESS * end_of(self.first_half)
        return self.steps >= ENOUGH_STEPS and (last > PROGRESS * first or has_stopped)

    def end_with(self, change: Change) -> float:
        """Where the first steps end with this change; an infinity if it was not tried."""
        return end_of(self.retrained.get(change, [math.inf]))

    def tried(self, change: Change) -> str:
        """What happened with this change, in words."""
        real = self.end_with(Change())
        return (
            f"Tried on copies: with {change.label}, the first {len(self.retrained[change])} steps end at "
            f"{self.end_with(change):.3g}, not {f'{real:.3g}' if real < math.inf else 'NaN or infinity'}."
        )

    def best_of(self, changes: Iterable[Change]) -> Change | None:
        """The one with which the first steps end lowest, if that is well below their start and real end."""
        best = min(changes, key=self.end_with, default=None)
        limit = PROGRESS * min(self.end_with(Change()), self.first_loss)
        return best if best and self.end_with(best) < limit else None

    def cure_among(self, changes: Iterable[Change]) -> Change | None:
        """The same, if with it the first steps alone get much further than the whole run did."""
        best, reached = self.best_of(changes), min(self.last_loss, self.to_beat, self.end_with(Change()))
        is_cure = best and self.end_with(best) < min(0.7 * reached, reached - self.to_beat / 10)
        return best if is_cure and self.steps >= ENOUGH_STEPS else None


def end_of(losses: list[float]) -> float:
    """The mean of the last quarter, with an infinity in place of NaN."""
    last = losses[-math.ceil(len(losses) / 4) :]
    return math.inf if math.isnan(sum(last)) else sum(last) / len(last)


@computed_once
def trainings(facts: Facts) -> list[Training]:
    """One for each loss that some weights were updated by."""
    used_by = gradient_uses(facts).used_by
    last_sweeps = {event: max(its, key=lambda one: one.position) for event, its in used_by.items() if its}
    updates = grouped(last_sweeps, lambda event: event if event.kind == "optimizer" else last_sweeps[event])
    trials = [_trial(events, last_sweeps[events[0]], list(used_by[events[0]])) for events in updates.values()]
    found = []
    for line, its_trials in grouped(trials, lambda trial: line_of_loss(trial.sweep)).items():
        losses = means(facts.run.curves.losses.get(Loss(line, True), {}))
        finite = next((at for at, loss in enumerate(losses) if not math.isfinite(loss)), len(losses))
        if finite:
            rates = means(facts.run.curves.rates.get(its_trials[0].line_of_rate, {}))
            # The losses of batches whose gradients add up to one update are parts of one loss.
            parts = [sweep for sweep in used_by[its_trials[0].update] if line_of_loss(sweep) == line]
            first = sum(map(_unscaled_loss, parts)) or losses[0]
            blind = blind_guessing(facts).get(line, math.inf)
            retrained = next((event.retrained for event in used_by if event.retrained), {})
            steps, is_finite = facts.run.curves.steps, finite == len(losses)
            found.append(
                Training(its_trials, losses[:finite], first, is_finite, blind, steps, rates, retrained)
            )
    return found


def _unscaled_loss(sweep: Sweep) -> float:
    loss = loss_of(sweep)
    return (loss.low or 0) / ((sweep.scale and sweep.scale.high) or 1) if loss and loss.size == 1 else 0


def means(curve: Curve) -> list[float]:
    """Its points, in order."""
    return [point.total / point.count for _, point in sorted(curve.items())]


def _trial(events: list[Event], last_sweep: Sweep, sweeps: list[Sweep]) -> Trial:
    updates = {leaf: update for event in events for leaf, update in event.updates.items()}
    change = math.hypot(*(update.change.norm or 0 for update in updates.values()))
    weights = math.hypot(*(update.value.norm or 0 for update in updates.values()))
    replayed = next((event.losses_along for event in events if event.losses_along), {})
    real = sum(loss.low or 0 for loss in map(loss_of, sweeps) if loss)
    is_faithful = (
        bool(replayed) and not last_sweep.scale and math.isclose(replayed[0], real, rel_tol=FAITHFUL)
    )
    return Trial(
        events[0], last_sweep, list(updates), change / (weights or 1), replayed if is_faithful else {}
    )


LOWER_RATES = [Change(rate) for rate in (0.1, 0.01, 0.001, 0.00001)]
HIGHER_RATES = [Change(rate) for rate in (1000, 10_000, 100_000, 1_000_000)]
OTHER_SIGN, NO_DECAY, STANDARDISED = Change(-1), Change(with_decay=False), Change(standardised=True)


def changes_to_try(run: Run) -> list[Change]:
    """What might have helped a run that went badly. A healthy one gets nothing, and pays for nothing.

    Losses that compete, or can be negative as a policy's is, do not say how good the model is.
    """
    facts = Facts(run)
    if len(trainings(facts)) != 1 or min((training := trainings(facts)[0]).losses) < 0:
        return []
    first, trial = training.first_loss, training.trials[0]
    growth = max(training.rates) / (training.rates[0] or math.inf) if training.rates else 1
    was_rough = max(training.losses) > LEAP * first or trial.size > HUGE or trial.overshoots
    is_too_fast = not training.is_finite or (was_rough and training.last_loss > training.to_beat / 10)
    is_rising = all(a < b for a, b in pairwise(training.losses[:ENOUGH_STEPS])) and len(training.losses) > 2
    has_not_moved = abs(training.last_loss - first) < (1 - PROGRESS) * first
    is_slow = trial.size < 1e-3 and has_not_moved and (training.is_stuck or max(trial.losses, default=1) > 1)
    may_be_too_fast = is_too_fast or (training.is_stuck and trial.size * growth > GENTLE)
    higher = [change for change in HIGHER_RATES if change.rate * trial.size < 1][-2:]
    changes = higher if is_slow else LOWER_RATES if may_be_too_fast else []
    if (changes or training.is_stuck) and not 1 / UNSCALED < (
        largest_input(facts, trial.sweep) or 1
    ) < UNSCALED:
        changes = [*changes, STANDARDISED]
    return [*changes, *[NO_DECAY] * training.is_stuck, *[OTHER_SIGN] * is_rising]


def largest_input(facts: Facts, sweep: Sweep) -> float:
    """Among the data that goes straight into a layer."""
    inputs = [x.value for back in sweep.steps if is_layer(back.step) for x in facts.data_of(back.step)]
    return max((max(-(x.low or 0), x.high or 0) for x in inputs if x), default=0)
