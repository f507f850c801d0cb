"""Updates that are too long, too short, or go the wrong way.

A few updates have been replayed on copies, at other lengths. If the run went badly, so have its first steps,
with other settings. A replay counts only if, with nothing changed, it gives the real losses again.
"""

import math
from collections.abc import Iterator
from dataclasses import replace

from tinygrad_edu.runs.curves import peaks
from tinygrad_edu.runs.findings.analyses import cotangent_sizes
from tinygrad_edu.runs.findings.analyses.update_trials import (
    HIGHER_RATES,
    HUGE,
    LEAP,
    LOWER_RATES,
    NO_DECAY,
    OTHER_SIGN,
    STANDARDISED,
    Training,
    Trial,
    end_of,
    largest_input,
    trainings,
)
from tinygrad_edu.runs.findings.analyses.update_trials import UNSCALED as UNSCALED
from tinygrad_edu.runs.findings.evidence import AlongUpdate
from tinygrad_edu.runs.findings.facts import Facts
from tinygrad_edu.runs.findings.finding import Finding, Law, Rank
from tinygrad_edu.runs.findings.paths import has, is_layer, is_scalar, model_of, typical_size
from tinygrad_edu.runs.record import BackStep, Change, Step, Sweep

law = Law("An update lowers the loss of its own batch")

LARGE = 0.1  # an update of this share of the weights is no fine adjustment, as near a minimum
REPLACES = 0.8  # and after one of this share, little is left of the old weights
TINY = 1e-5  # and one of this share is next to nothing
DIVERGED = 1000  # times the first loss
STALLED = 1e-4  # of the largest rate that the run has had
BEYOND_NOISE = 6  # times the noise of a mean over some steps. Lucky batches hardly ever go so far

# Each of these keeps a loss high, and another setting may make up for a part of that.
_SLIPS = "stale-gradient", "wrong-backward", "uphill-update"
_FLOORS = "outer-broadcast", "double-softmax", "clipped-logits", "target-out-of-range", "samples-mixed"


def _finding(training: Training, trial: Trial, message: str, advice: str, change: Change | None) -> Finding:
    """At the line of the rate, with what `change` did when it was tried."""
    tried = {"as it ran": Change(), change.label: change} if change else {}
    curves = {label: training.retrained[one] for label, one in tried.items()}
    return Finding(
        message,
        f"{advice} {training.tried(change)}" if change else advice,
        trial.update,
        at=trial.line_of_rate,
        evidence=AlongUpdate(trial.losses, curves) if trial.losses or curves else None,
        involves=trial.weights,
    )


def _went(training: Training) -> str:
    return f"the loss goes from {training.first_loss:.3g} to {training.last_loss:.3g}"


def _at_its_rate(trial: Trial) -> str:
    return "" if trial.update.rate is None else f" at the rate {trial.update.rate:g}"


@law.broken_by(
    "learning-rate-too-high",
    Rank.LEARNS_WRONGLY,
    symptom="The loss leaps, grows to NaN, or sticks at chance after the first steps",
    cause="An update overshoots, and the run does not recover; or a few steps at a lower rate get further",
    points_at="Where the optimizer is built; or the update by hand",
    lesson="the_step_that_is_too_long",
    follows_from=_SLIPS,
)
def learning_rate_too_high(facts: Facts) -> Iterator[Finding]:
    """Large updates wreck the run, from its start or once a schedule has raised the rate."""
    for training in trainings(facts):
        found = _overshoot(training) or _divergence(training) or _death(facts, training) or _outrun(training)
        if found is None:
            yield from _ruined_by_a_rising_rate(training) if len(trainings(facts)) == 1 else ()
            continue
        trial, message = found
        earlier = [sweep for sweep in facts.sweeps if sweep.position < trial.update.position]
        if any(map(cotangent_sizes.explosion, earlier)):  # the gradient was at fault, and not the rate
            continue
        change = training.best_of([*LOWER_RATES, STANDARDISED])
        advice = f"Lower the learning rate. {_on_unscaled_inputs(facts, trial.sweep)}".strip()
        if not change and (best := _best_multiple(trial)):
            advice += f" Tried on a copy, {best:g} times this update gives {trial.losses[best]:.3g}."
        yield _finding(training, trial, message, advice, change)


def _best_multiple(trial: Trial) -> float:
    """The length of the update that lowers the loss of its batch most, or 0 if none does."""
    return min((one for one in trial.losses if one >= 0), key=trial.losses.__getitem__, default=0)


def _overshoot(training: Training) -> tuple[Trial, str] | None:
    """A loss that can be negative, as a policy's or a critic's, does not say how good the model is."""
    if min(training.losses) <= 0 or training.has_learned:
        return None
    for trial in (trial for trial in training.trials if trial.overshoots and trial.size > LARGE):
        before, after = trial.losses[0], trial.losses[1]
        if after - before > training.first_loss and _best_multiple(trial):
            return trial, (
                f"One update{_at_its_rate(trial)} takes the loss of its own batch from {before:.3g} to "
                f"{after:.3g}: it starts downhill, and goes far past the lowest point. "
                f"Over the run, {_went(training)}."
            )
    return None


def _divergence(training: Training) -> tuple[Trial, str] | None:
    first, last = training.first_loss, training.losses[-1]
    trial = next((trial for trial in training.trials if trial.size > LARGE), None)
    if trial is None or min(training.losses) <= 0 or not last > DIVERGED * first > 0:
        return None
    return trial, (
        f"The loss grows from {first:.3g} to {last:.3g}, and an update{_at_its_rate(trial)} changes the "
        f"weights by {trial.size:.0%} of their size. Training has diverged."
    )


def _death(facts: Facts, training: Training) -> tuple[Trial, str] | None:
    """After a huge first update, a layer has no gradient for most of a run that does not learn."""
    trial = training.trials[0]
    if trial.size < HUGE or (min(training.losses) >= 0 and training.has_learned):
        return None
    for layer, curve in facts.run.curves.gradients.items():
        sizes = peaks(curve)
        is_its_own = any(leaf.name.startswith(layer) for leaf in trial.weights)
        if is_its_own and len(sizes) > 2 and sizes[0] > 0 and not any(sizes[len(sizes) // 2 :]):
            return trial, (
                f"The first update{_at_its_rate(trial)} is about as large as the weights themselves. "
                f"For the whole second half of the run, the gradient of {layer} is exactly zero: "
                "its units are switched off or saturated, and nothing can bring them back."
            )
    return None


def _outrun(training: Training) -> tuple[Trial, str] | None:
    """A few steps at a lower rate beat the whole run, or avoid a leap from which it never recovered."""
    trial, leap = training.trials[0], max(training.losses) / (training.first_loss or math.inf)
    if training.best_of([*LOWER_RATES, NO_DECAY]) not in LOWER_RATES:
        return None
    if not (training.is_finite or leap > 10):  # a lower rate also puts off a NaN that has another cause
        return None
    if training.cure_among(LOWER_RATES):
        at_its_rate = f" at rates up to {max(training.rates):g}" if training.rates else ""
        return trial, (
            f"In {training.steps:,} steps{at_its_rate}, {_went(training)}. A few shorter steps get "
            "further than all of these: the updates are too long for the model to settle."
        )
    if trial.size > REPLACES and leap > 3 and training.last_loss > training.first_loss / 2:
        return trial, (
            f"The first update{_at_its_rate(trial)} is larger than the weights themselves, and the loss "
            f"leaps to {max(training.losses):.3g}. In all its {training.steps:,} steps, {_went(training)}."
        )
    return None


def _ruined_by_a_rising_rate(training: Training) -> Iterator[Finding]:
    """The loss had fallen while the rate was low, and has lost that gain since the rate has grown."""
    losses, rates, trial = training.losses, training.rates, training.trials[-1]
    width = len(losses) // 8
    if width < 2 or len(rates) < len(losses) or min(losses) <= 0:
        return
    lowest, at = min((sum(losses[i : i + width]) / width, i) for i in range(len(losses) - width))
    first, last = training.first_loss, training.last_loss
    # A loss with a high floor cannot leap, even if it goes all the way back. It must lose more of its gain.
    share = 1 / 2 if last > LEAP * lowest else 2 / 3
    has_lost_its_gain = lowest < 0.75 * first and last - lowest > share * (first - lowest)
    is_beyond_noise = last - lowest > BEYOND_NOISE * training.noise / math.sqrt(width)
    rate_has_grown = end_of(rates[: len(losses)]) > 3 * rates[at] and rates[at] < max(rates) / 3
    if has_lost_its_gain and is_beyond_noise and rate_has_grown:
        line = f" at line {trial.update.scheduled_at.line}" if trial.update.scheduled_at else ""
        yield Finding(
            f"The loss had fallen from {first:.3g} to {lowest:.3g}, with the rate at about {rates[at]:.2g}. "
            f"Then the rate rises to {max(rates):.2g}, and the loss goes back up to {last:.3g}.",
            f"Lower the peak of the schedule{line}, to about {rates[at]:.1g}.",
            trial.update,
            at=trial.line_of_rate,
            involves=trial.weights,
        )


def _on_unscaled_inputs(facts: Facts, sweep: Sweep) -> str:
    """Advice, if the data that goes into a layer is far from standardised."""
    if (largest := largest_input(facts, sweep)) < UNSCALED:
        return ""
    return f"The inputs reach {largest:.3g}. Standardise them, and an ordinary rate may do."


@law.broken_by(
    "unscaled-data",
    Rank.LEARNS_WRONGLY,
    symptom="The loss stays high, and the model gives much the same answer to everything",
    cause="A few steps on standardised inputs get further than the run; or the targets are huge",
    points_at="The call of the model; or the loss",
    follows_from=(*_SLIPS, *_FLOORS, "learning-rate-too-high"),
)
def unscaled_data(facts: Facts) -> Iterator[Finding]:
    """Large numbers alone are no fault. The run must also have failed to learn."""
    for training in trainings(facts):
        trial = training.trials[0]
        steps = [back.step for back in reversed(trial.sweep.steps)]
        targets = [x.value for step in steps if _is_an_error(step) for x in facts.data_of(step) if x.value]
        size = max(map(typical_size, targets), default=0)
        if training.is_finite and training.cure_among([STANDARDISED]):
            layer = next(step for step in steps if is_layer(step) and facts.data_of(step))
            message = (
                f"{layer.label} is given numbers up to {largest_input(facts, trial.sweep):.3g}, and in "
                f"{training.steps:,} steps {_went(training)}. A layer's first weights are made for inputs "
                "of about 1. Far larger ones saturate its units, and far smaller ones hardly move them."
            )
            advice = "Subtract each feature's mean, and divide by its standard deviation."
            found, model = _finding(training, trial, message, advice, STANDARDISED), model_of(layer)
            yield replace(found, origin=layer, at=model.site if model else None)
        elif size > UNSCALED and _predicts_far_less(steps, size) and training.is_stuck:
            yield Finding(
                f"The targets are about {size:.3g} in size, and in {training.steps:,} steps "
                f"{_went(training)}. A new model gives numbers of about 1, and these updates cannot take "
                "it that far.",
                "Standardise the targets, and scale the predictions back when you use them.",
                next(filter(_is_an_error, reversed(steps))),
                involves=trial.weights,
            )


def _is_an_error(step: Step) -> bool:
    return has(step, "is a loss", "compares") and has(step, "broadcasts")


def _predicts_far_less(steps: list[Step], size: float) -> bool:
    """Whether the first predictions are tiny beside targets of this size."""
    values = [x.value for step in filter(_is_an_error, steps) for x in step.tensors if x.tracked and x.value]
    return all(typical_size(x) < size / UNSCALED for x in values)


@law.broken_by(
    "weight-decay-too-high",
    Rank.LEARNS_WRONGLY,
    symptom="The loss stays near chance, and the model gives one answer to everything",
    cause="The run does not learn, and a few steps with no weight decay get much further",
    points_at="Where the optimizer is built",
    follows_from=(*_SLIPS, *_FLOORS, "learning-rate-too-high"),
)
def weight_decay_too_high(facts: Facts) -> Iterator[Finding]:
    """Some decay always costs a little of the training loss. This much costs most of the learning."""
    for training in trainings(facts):
        if training.cure_among([NO_DECAY]) and training.last_loss > training.first_loss / 2:
            message = (
                f"In {training.steps:,} steps, {_went(training)}. Weight decay pulls the weights towards "
                "zero as strongly as the data pulls them away."
            )
            advice = "Lower weight_decay: 1e-4 is usual for SGD and Adam, and 0.01 for AdamW."
            yield _finding(training, training.trials[0], message, advice, NO_DECAY)


@law.broken_by(
    "uphill-update",
    Rank.LEARNS_WRONGLY,
    symptom="The loss rises at every step; or it falls without limit, and the model gets worse",
    cause="An update adds the gradient; or the only loss has a minus sign",
    points_at="The update; or the minus sign",
    follows_from=("stale-gradient", "wrong-backward"),
)
def uphill_update(facts: Facts) -> Iterator[Finding]:
    """Only an error is judged, since a reward or a likelihood is meant to rise."""
    for training in trainings(facts):
        trials = [trial for trial in training.trials if trial.losses]
        is_rising = min(training.losses) > 0 and training.last_loss > training.first_loss
        is_uphill = len(trials) > 1 and all(map(_goes_uphill, trials))
        if is_rising and is_uphill and _trains_on_an_error(trials[0]):
            yield _finding(
                training,
                trials[0],
                "Each update that was replayed raises the loss of its own batch, the first from "
                f"{trials[0].losses[0]:.4g} to {trials[0].losses[1]:.4g}. A short step the same way raises "
                "it too, and one the other way lowers it.",
                "The gradient points uphill, so subtract it: w -= rate * w.grad."
                if trials[0].update.kind == "write"
                else "Look for maximize=True, a negative rate, or a gradient that is negated.",
                training.best_of([OTHER_SIGN]),
            )
    if len(trainings(facts)) == 1:
        yield from _negated_loss(facts, trainings(facts)[0])


def _goes_uphill(trial: Trial) -> bool:
    backwards = [loss for multiple, loss in trial.losses.items() if multiple < 0]
    forwards = [loss for multiple, loss in trial.losses.items() if multiple > 0]
    return bool(backwards) and max(backwards) < trial.losses[0] < min(forwards)


def _trains_on_an_error(trial: Trial) -> bool:
    """An attack raises the error on purpose, but it changes the model's input and not its weights."""
    backs = trial.sweep.steps
    is_an_error = any(has(back.step, "is a loss", "compares") for back in backs) and _weight_of(backs[0]) > 0
    has_a_model = any(back.step.call for back in backs)
    return is_an_error and (not has_a_model or any(leaf.is_parameter for leaf in trial.weights))


def _weight_of(back: BackStep) -> float:
    """What a step that gives one number is multiplied by, on its way to where the sweep starts."""
    return (back.received.low or 0) if back.received and is_scalar(back.step) else 0


def _negated_loss(facts: Facts, training: Training) -> Iterator[Finding]:
    """The run's one term is a built-in loss, and it always has the same negative weight."""
    terms = [back for back in facts.pullbacks if has(back.step, "is a loss")]
    weights, trial = set(map(_weight_of, terms)), training.trials[0]
    if len(weights) != 1 or max(weights) >= 0 or len(training.trials) < 2 or not _trains_on_an_error(trial):
        return
    loss = terms[0]
    only_scales = all(
        len(back.step.tensors) == 1 for back in loss.sweep.steps[: loss.sweep.steps.index(loss)]
    )
    if loss.parts and only_scales and training.last_loss < training.first_loss < 0:
        yield Finding(
            f"{loss.step.label} is negated before backward(), so training makes the error larger. What the "
            f"optimizer lowers went from {training.first_loss:.3g} to {training.last_loss:.3g}, "
            "and has no floor.",
            "Leave the minus sign out. A built-in loss is already a number to make small.",
            loss.parts[0].sender.step,
        )


@law.broken_by(
    "learning-rate-too-low",
    Rank.LEARNS_WRONGLY,
    symptom="The loss stops falling early, or never moves",
    cause="A schedule brings the rate to nothing for most of the run; or every update is too small to matter",
    points_at="The schedule's `step()`; or where the optimizer is built",
    follows_from=(*_FLOORS, "lost-update", "misplaced-clip", "gradient-underflow", "unscaled-data"),
)
def learning_rate_too_low(facts: Facts) -> Iterator[Finding]:
    """A schedule may well end at zero, and a warm-up begins there. Neither lasts for most of a run."""
    for training in trainings(facts):
        rates, last = training.rates, training.trials[-1]
        share = math.sqrt(STALLED) if training.is_stuck and min(training.losses) > 0 else STALLED
        if rates and max(rates[len(rates) // 2 :]) < share * max(rates):
            yield Finding(
                f"The learning rate falls from {max(rates):g} to {rates[-1]:.1g}, and for more than half of "
                "the run the updates are too small to matter.",
                "If the schedule counts epochs, call its step() once for each epoch, not for each batch. "
                "Otherwise let it decay more slowly."
                if last.update.scheduled_at
                else "Find the line that lowers this optimizer's rate, and run it less often: once for each "
                "epoch, say, and not for each batch.",
                last.update,
                at=last.update.scheduled_at or last.line_of_rate,
                involves=last.weights,
            )
        elif len(training.trials) > 1 and all(math.isclose(rate, rates[0]) for rate in rates):
            yield from _crawl(facts, training)


def _crawl(facts: Facts, training: Training) -> Iterator[Finding]:
    """The loss hardly moves, though far longer updates lower it."""
    trial = training.trials[0]
    if min(training.losses) <= 0 or training.has_learned:
        return
    if cotangent_sizes.starved_beyond(trial.sweep, facts.parameters):  # the gradient is at fault
        return
    best, cure = _best_multiple(trial), training.cure_among(HIGHER_RATES)
    none_moves_it = all(max(one.losses) > 1 for one in training.trials if one.losses)
    far_longer_helps = best > 1 and trial.losses[best] < (1 - 1e-3) * trial.losses[0]
    if trial.update.rate == 0:
        message = "The learning rate is 0 in every step, so no weight changes."
        schedule = trial.update.scheduled_at
        advice = "A warm-up begins at 0, so call the schedule's step()." if schedule else "Set it above 0."
        yield replace(_finding(training, trial, message, advice, None), at=schedule or trial.line_of_rate)
    elif cure or (none_moves_it and far_longer_helps and trial.size < TINY):
        message = (
            f"An update{_at_its_rate(trial)} changes the weights by {trial.size:.0e} of their size, and in "
            f"{training.steps:,} steps {_went(training)}. The direction is right, and the pace far too slow."
        )
        advice = "Raise the learning rate."
        change = next((one for one in HIGHER_RATES if training.best_of([one])), None)  # the mildest
        if not change:
            advice += f" Tried on a copy, {best:,g} times this update gives {trial.losses[best]:.4g}."
        yield _finding(training, trial, message, advice, change)
