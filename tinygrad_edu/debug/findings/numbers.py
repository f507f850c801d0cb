"""Cotangents that are no use as numbers: non-finite and dead-gradient."""

from collections.abc import Iterator

from tinygrad_edu.debug.findings.finding import Finding
from tinygrad_edu.debug.findings.paths import (
    behind,
    loss_of,
    losses_of,
    names_of,
    parameters_of,
    with_pullbacks,
)
from tinygrad_edu.debug.run import Argument, Back, Leaf, Op, Part, Row, Run, Sweep
from tinygrad_edu.debug.summary import Summary

_PRODUCTS = {"mul", "div", "linear", "matmul", "matvec", "dot", "conv2d", "conv_transpose2d", "batch_norm"}
_FLAT_IN_PLACES = {"relu", "clamp", "round", "sign", "where", "maximum", "minimum", "exp"}
_FLAT_IN_PLACES |= {"sigmoid", "tanh", "softmax", "log_softmax", "dropout"}


def _is_bad(value: Summary | None) -> bool:
    return value is not None and not value.is_finite


def _word(value: Summary | None) -> str:
    return "NaN" if value and value.nans else "an infinity"


def non_finite(run: Run) -> Iterator[Finding]:
    """Only the first: once one has reached the weights, everything after it is NaN."""
    incidents: list[tuple[Op | Sweep, Op | Back, str]] = [
        (loss, loss, "the loss") for loss in losses_of(run) if isinstance(loss, Op) and _is_bad(loss.output)
    ]
    for sweep in run.sweeps():
        for leaf, gradient in sweep.gradients.items():
            if _is_bad(gradient.value) and gradient.parts:
                incidents.append(
                    (sweep, _first_bad_pullback(gradient.parts), f"the gradient of {leaf.name or 'a leaf'}")
                )
                break
    if incidents:
        _, step, reached = min(incidents, key=lambda incident: incident[0].position)
        yield _non_finite_finding(run, step, reached)


def _first_bad_pullback(parts: list[Part]) -> Back:
    while True:
        back = max(parts, key=lambda part: (part.value.nans > 0, part.value.infs > 0)).sender
        if not _is_bad(back.received) or not back.parts:
            return back
        parts = back.parts


def _worst_input(op: Op) -> Argument | None:
    """A NaN is likelier to be the trouble than an infinity, which may be a mask."""
    bad = [x for x in op.tensors if _is_bad(x.value)]
    return max(bad, key=lambda x: bool(x.value and x.value.nans), default=None)


def _non_finite_finding(run: Run, step: Op | Back, reached: str) -> Finding:
    op = step.op if isinstance(step, Back) else step
    if isinstance(step, Back) and not _worst_input(op):
        made = next((dx for dx in step.returned.values() if _is_bad(dx)), None)
        return Finding(
            "non-finite",
            f"The pullback of {op.label} turned a finite cotangent into {_word(made)}, "
            f"which reached {reached}. "
            "Its slope is not finite at some input, and even 0 times infinity is NaN.",
            "Keep that input away from the bad point. If you mask the output, mask the input too; "
            "otherwise add a small epsilon, or use a steadier form.",
            step,
            (op,),
            _acquit_of_nan,
        )
    while (x := _worst_input(op)) and isinstance(x.source, Op) and _is_bad(x.source.output):
        op = x.source
    if x and isinstance(data := x.source, Leaf):
        uses = (one for one in run.ops() if _is_bad(one.output) and any(y.source is data for y in one.inputs))
        op = next(uses, op)
        what = f"{data.name or 'An input'} held {_word(x.value)} already when {op.label} first used it"
        advice = (
            "Look at the data with isfinite, and drop or fill the bad entries before they reach the model."
        )
    else:
        what = f"{op.label} made {_word(op.output)} out of finite numbers"
        advice = (
            "Look at the range of its inputs. Guard them with clamp or an epsilon, "
            "or use a steadier form, such as log_softmax."
        )
    message = f"{what}, and it reached {reached}. One update by it ruins every weight that it touches."
    return Finding("non-finite", message, advice, op, with_pullbacks(run, [op]), _acquit_of_nan)


def _acquit_of_nan(row: Row) -> str | None:
    if isinstance(row, Back) and row.status == "ok":
        if _is_bad(row.received):
            return f"What it received held {_word(row.received)} already."
        return (
            None
            if any(map(_is_bad, row.returned.values()))
            else "All that it received and returned is finite."
        )
    if isinstance(row, Op) and (x := _worst_input(row)):
        return f"What it was given held {_word(x.value)} already."
    return "Its output is finite." if isinstance(row, Op) and not _is_bad(row.output) else None


def dead_gradient(run: Run) -> Iterator[Finding]:
    sweeps = [sweep for sweep in run.sweeps() if not ((loss := loss_of(sweep)) and loss.is_zero)]
    learning = {
        leaf for sweep in sweeps for leaf, total in sweep.gradients.items() if not total.value.is_zero
    }
    never = parameters_of(run) - learning
    dead = {
        leaf: total for sweep in reversed(sweeps) for leaf, total in sweep.gradients.items() if leaf in never
    }
    killers: dict[Back, list[Leaf]] = {}
    for leaf, gradient in dead.items():
        zeroings = _zeroings(gradient.parts)
        if not any(_factor_is_learning(part.sender, learning) for part in zeroings):
            for back in {part.sender for part in zeroings if _blocks(part)}:
                killers.setdefault(back, []).append(leaf)
    if killers:
        # A dead layer also starves the weights just after it, by giving them zeros: that is the same cause.
        back = max(killers, key=lambda one: (one.name not in _PRODUCTS, len(killers[one]), one.op.position))
        yield Finding(
            "dead-gradient",
            f"The pullback of {back.op.label} turned its cotangent into zeros, every time. "
            f"Nothing else reaches {names_of(killers[back])}, so that cannot learn.",
            "A factor here is all zeros. Start the weights from random numbers, and check any coefficient."
            if back.name in _PRODUCTS
            else (
                f"{back.name} is flat at all of its inputs. Remove it, rescale what goes in, "
                "or use a function with a slope there."
            ),
            back,
            (back.op,),
            _acquit_of_zeros,
        )


def _zeroings(parts: list[Part]) -> list[Part]:
    """The zeros among `parts`, followed back to the pullbacks that made them out of something."""
    waiting, seen, found = list(parts), set(), []
    for part in waiting:
        back = part.sender
        if part.value.is_zero and back.received and not back.received.is_zero:
            found.append(part)
        elif part.value.is_zero and back not in seen:
            seen.add(back)
            waiting += back.parts
    return found


def _zero_factors(back: Back) -> list[Argument]:
    factors = [x for x in back.op.inputs if x.name != "bias"] if back.name in _PRODUCTS else []
    return [
        x
        for x in factors
        if (x.value.is_zero if x.source and x.value else x.number == 0 and back.name == "mul")
    ]


def _factor_is_learning(back: Back, learning: set[Leaf]) -> bool:
    """As with a head that starts at zero: one update moves it, and then the rest get their gradient."""
    factors = [x.source for x in _zero_factors(back) if x.tracked and x.source]
    return not learning.isdisjoint(behind(factors, tracked_only=True))


def _blocks(part: Part) -> bool:
    """It lets nothing through. Not so at a minimum, where slopes cancel, or for data that is zero."""
    op = part.sender.op
    if op.name not in _PRODUCTS:
        return op.name in _FLAT_IN_PLACES or (op.rule is not None and op.rule.is_users)
    if len(op.tensors) == 2 and op.tensors[0].source is op.tensors[1].source:  # a square, at its minimum
        return False
    for_bias = any(dx is part.value and op.inputs[i].name == "bias" for i, dx in part.sender.returned.items())
    return not for_bias and any(x.tracked or op.name == "mul" for x in _zero_factors(part.sender))


def _acquit_of_zeros(row: Row) -> str | None:
    if isinstance(row, Back) and row.status == "ok" and row.received:
        if row.received.is_zero:
            return "What it received was all zeros already."
        if not any(dx is not None and dx.is_zero for dx in row.returned.values()):
            return "It passes on a cotangent that is not zero."
    return None
