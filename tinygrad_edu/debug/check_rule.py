"""`check_rule`: hold a function's pullback to the function itself."""

import warnings
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from tinygrad_edu.debug.check_slopes import Slopes, Verdict
from tinygrad_edu.debug.check_trial import Point, QuietObserver, Trial
from tinygrad_edu.devices import CPU, Array, device_of, move
from tinygrad_edu.engine import Step, Tensor
from tinygrad_edu.engine.errors import BackwardError, BadCotangentError
from tinygrad_edu.engine.mode import switched
from tinygrad_edu.engine.tensor import describe
from tinygrad_edu.rules.types import At


class RuleError(AssertionError):
    """`check_rule` found that a rule does not fit its function."""


def check_rule(f: Callable[..., Any], *args: Any) -> None:
    """Raise RuleError unless the rules that `f(*args)` uses give the right value and the right cotangents.

    `f` is a function of tensors, a module, or a rule itself: a function of arrays that returns
    (value, pullback). Every float in `args` is checked, and so is every parameter of a module.
    """
    __tracebackhide__ = True
    try:
        with np.errstate(all="ignore"):
            _check(Trial(f, args))
    except RuleError as error:
        raise error.with_traceback(None) from None  # the checker's frames would say nothing more


def _check(trial: Trial) -> None:
    plain = trial.plain({}, double=False)
    dy = _cotangent_for(trial, plain)
    _check_as_given(trial, plain, dy)
    given = {leaf: move(leaf.array, CPU).astype(np.float64) for leaf in trial.leaves}
    here, nearby = Place(trial, given, dy), Place(trial, _off_the_kinks(given), dy)
    here.check_value()
    for leaf, name in trial.leaves.items():
        place, verdict = here, here.verdict(leaf)
        if verdict.kind == "right":
            continue
        # At a kink there is no one right slope. A real fault is still there a little to the side.
        second = nearby.verdict(leaf) if nearby.is_in_domain() else verdict
        if second.kind == "wrong":
            place, verdict = (here, verdict) if verdict.kind == "wrong" else (nearby, second)
            raise RuleError(_wrong_slope(name, verdict, place.cotangents.get(leaf), dy))
        if second.kind == "unclear":
            message = f"check_rule could not check {name}: its finite differences do not settle here"
            warnings.warn(message, stacklevel=3)
    for leaf, dx in here.native_cotangents.items():
        if np.isnan(dx).any() and np.isfinite(given[leaf]).all():
            raise RuleError(
                f"the cotangent of {trial.leaves[leaf]} holds NaN, though the value does not. "
                "Look in the pullback for 0 / 0, 0 * inf or an overflow."
            )


def _cotangent_for(trial: Trial, plain: Array) -> Array:
    """Random, since a cotangent of ones would hide a transpose, or a pullback that ignores it."""
    y = move(plain, CPU)
    if y.dtype.kind != "f":
        raise TypeError(f"{trial.name} gives {y.dtype}, and only floats have gradients")
    if np.isnan(y).any() or (y.size and not np.isfinite(y).any()):
        raise RuleError(f"{trial.name} is not finite here, so it has no slope; check it at other arguments")
    if not np.array_equal(y, move(trial.plain({}, double=False), CPU)):
        raise RuleError(
            f"two calls of {trial.name} give two values, so it has no slope to check. "
            "Draw its random numbers with rand or randn, or pass them in."
        )
    random = np.random.default_rng(0)
    dy = random.uniform(0.5, 1.5, y.shape) * random.choice([-1, 1], y.shape)
    return np.where(np.isfinite(y), dy, 0).astype(np.float32).astype(np.float64)


class CotangentWatcher(QuietObserver):
    """Stops the sweep at the first cotangent unlike its input, before any later cast can hide it."""

    def __init__(self, names: dict[Tensor, str]) -> None:
        self.names = names

    def pullback_starts(self, step: Step, dy: Array) -> None:
        self.step = step

    def pullback_returns(self, position: int, dx: Array | At | None) -> None:
        node, values = self.step.inputs[position], dx.values if isinstance(dx, At) else dx
        if node is None or values is None:
            return
        whose = f"its input {position + 1}"
        if isinstance(node, Tensor):
            whose = self.names.get(node, whose)
            if device_of(values) is not node.device:
                raise RuleError(
                    f"wrong device: the pullback of {self.step.name} gives a cotangent on "
                    f"{device_of(values)} for {whose}, which is on {node.device}. Build it from dy, "
                    "or with np.zeros_like."
                )
        if values.dtype != node.dtype:
            mend = (
                "A NumPy float64 (np.divide(1, 2), np.sqrt(2), np.ones(n)) widens all that it touches; "
                "a Python number does not."
                if values.dtype.itemsize > node.dtype.itemsize
                else "Do not cast in a pullback: let the dtype follow dy."
            )
            raise RuleError(
                f"wrong dtype: the pullback of {self.step.name} gives a {values.dtype} cotangent for "
                f"{whose}, which is {node.dtype}. {mend}"
            )


def _check_as_given(trial: Trial, plain: Array, dy: Array) -> None:
    """All that can be checked without finite differences, in the caller's own dtypes."""
    with trial.differentiated({}, double=False) as (y, back):
        if describe(y) != describe(plain):
            raise RuleError(
                f"wrong value: with its rules {trial.name} gives {describe(y)}, but the plain call gives "
                f"{describe(plain)}. A rule must compute what the plain call does."
            )
        try:
            with switched(observer=CotangentWatcher(trial.leaves)):
                once, again, scaled = back(dy), back(dy), back(-2 * dy)
        except BackwardError as error:
            raise _sweep_failed(error) from None
    for leaf, dx in once.items():
        name = trial.leaves[leaf]
        if not _close(again.get(leaf, 0), dx, 1e-4):
            raise RuleError(
                f"a second call of the pullback gives another cotangent for {name}. "
                "Does it change what it saved in place, with *= or the like?"
            )
        if np.isfinite(2 * dx).all() and not _close(scaled.get(leaf, 0), -2 * dx, 1e-4):
            how = "ignores dy" if _close(scaled.get(leaf, 0), dx, 1e-4) else "is not proportional to dy"
            raise RuleError(
                f"the cotangent of {name} {how}: given -2 * dy, a pullback must give -2 times as much. "
                "Multiply each slope by dy, once: that is the chain rule."
            )


def _sweep_failed(error: BackwardError) -> RuleError:
    if isinstance(error.cause, RuleError):
        return error.cause
    lines = str(error).split("\n")
    if isinstance(error.cause, BadCotangentError) and "has shape" in lines[0]:
        lines[0] += ". Is a transpose, a sum or a reshape missing?"
    return RuleError("\n".join(line for line in lines if "It comes from" not in line))


def _differing(a: Array, b: Array, tolerance: float) -> Array:
    peak = float(np.abs(b[np.isfinite(b)]).max(initial=0))
    floor = tolerance * peak / 100 + float(np.finfo(b.dtype).tiny)
    return ~np.isclose(a, b, tolerance, floor, equal_nan=True)


def _close(a: Array, b: Array, tolerance: float) -> bool:
    return not _differing(a, b, tolerance).any()


def _off_the_kinks(point: Point) -> Point:
    """A point close by with no zeros and no ties. It stays positive, and within [0, 1], if it was."""
    random = np.random.default_rng(2)
    moved = {}
    for leaf, x in point.items():
        shift = random.uniform(1e-4, 1e-3, x.shape)
        scale = np.abs(x[np.isfinite(x)]).max(initial=0) or 1
        moved[leaf] = np.where(x == 0, shift * scale, x * (1 - shift))
    return moved


class Place:
    """The value, cotangents and finite differences at one point: in float64, wherever the code allows it."""

    def __init__(self, trial: Trial, point: Point, dy: Array) -> None:
        self.trial, self.point, self.dy = trial, point, dy

    def _with_rules(self, double: bool) -> tuple[Array, Point]:
        with self.trial.differentiated(self.point, double) as (y, back):
            return move(y, CPU), back(self.dy)

    def _plain(self, double: bool) -> Array:
        return move(self.trial.plain(self.point, double), CPU)

    @cached_property
    def native_cotangents(self) -> Point:
        return self._with_rules(double=False)[1]

    def _measure(self) -> None:
        if hasattr(self, "y"):
            return
        try:
            self.value, self.cotangents = self._with_rules(double=True)
            self.y, self.double, self.tolerance = self._plain(double=True), True, 2e-5
        except Exception:  # some of the code is written for float32 alone
            self.value, self.cotangents = self._with_rules(double=False)
            self.y, self.double, self.tolerance = self._plain(double=False), False, 2e-4
            try:
                wide = self._plain(double=True)
            except Exception:
                return
            if _close(self.y, wide, 1e-3):  # not so if f draws random floats, which depend on the dtype
                self.y, self.double = wide, True

    def is_in_domain(self) -> bool:
        try:
            self._measure()
        except Exception:
            return False
        return bool(np.isfinite(self.y[self.dy != 0]).all())

    def check_value(self) -> None:
        self._measure()
        plain = self.y if self.value.dtype == np.float64 else self._plain(double=False)
        if self.value.dtype != plain.dtype or self.value.shape != plain.shape:
            return
        if (wrong := np.argwhere(_differing(self.value, plain, self.tolerance))).shape[0]:
            index = tuple(map(int, wrong[0]))
            raise RuleError(
                f"wrong value{_at(index)}: with its rules {self.trial.name} gives {self.value[index]:.7g}, "
                f"but the plain call gives {plain[index]:.7g}. A rule must compute what the plain call does."
            )

    def verdict(self, leaf: Tensor) -> Verdict:
        self._measure()
        x = self.point[leaf]

        def f(nudged: Array) -> Array:
            return move(self.trial.plain(self.point | {leaf: np.asarray(nudged)}, self.double), CPU)

        dx = self.cotangents.get(leaf, np.zeros_like(x)).astype(np.float64)
        return Slopes(f, x, self.y, self.dy, dx, self.tolerance).verdict()


def _at(index: tuple[int, ...] | None) -> str:
    return " along a random direction" if index is None else f" at {list(index)}" if index else ""


def _wrong_slope(name: str, verdict: Verdict, dx: Array | None, dy: Array) -> str:
    scale = float(dy.sum()) if dy.size == 1 else 1  # for a scalar, show the derivative itself
    claimed, measured = verdict.claimed / scale + 0.0, verdict.measured / scale + 0.0
    return (
        f"wrong cotangent for {name}{_at(verdict.index)}: the pullback gives "
        f"{'None' if dx is None else format(claimed, '.6g')}, but finite differences give {measured:.6g}"
        f"{'' if dy.size == 1 else ' (for a random dy)'}. {_likely_mend(verdict, dx)}"
    )


def _likely_mend(verdict: Verdict, dx: Array | None) -> str:
    if dx is None:
        return "The value depends on it: look for a pullback that gives None for it, or for a detach."
    if verdict.measured == 0:
        return "The value does not change with it here."
    if verdict.claimed == 0:
        return "Is a term missing, or does a mask hide too much?"
    square = dx.ndim == 2 and dx.shape[0] == dx.shape[1]
    if square and verdict.index and np.isclose(dx.T[verdict.index], verdict.measured, 1e-4, 0):
        return "It is transposed: that number stands at the mirrored place."
    ratio = verdict.claimed / verdict.measured
    if abs(ratio + 1) < 1e-3:
        return "The sign is wrong."
    if abs(ratio - 1) < 0.05:
        return f"That is {abs(ratio - 1):.2%} off: is a constant rounded, or a small term missing?"
    suspects = "a factor, a term or a transpose" if dx.ndim > 1 else "a factor or a term"
    return f"That is {ratio:.4g} times the true slope: is {suspects} missing?"
