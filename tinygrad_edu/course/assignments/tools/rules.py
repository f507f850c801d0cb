"""Holds a student's rule against finite differences, or against a right rule."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tinygrad_edu.course.assignments.tools.base import checker, require, unaided

input_stream = np.random.RandomState(0)


def numbers(*shape: int) -> Any:
    """A float64 array of random numbers."""
    return np.array(input_stream.uniform(-1.5, 1.5, shape))


def rule_by_nudging(f: Callable[..., Any]) -> Callable[..., Any]:
    """A slow and approximate rule for `f`, which nudges each element of each float input in turn."""

    def slopes(args: list[Any], x: Any, dy: Any) -> Any:
        dx = np.zeros_like(x)
        for where in np.ndindex(x.shape):
            kept = x[where]
            for nudge in (1e-6, -1e-6):
                x[where] = kept + nudge
                dx[where] += np.sum(dy * f(*args)) / (2 * nudge)
            x[where] = kept
        return dx

    def rule(*inputs: Any) -> Any:
        args = [x.copy() for x in inputs]
        return f(*inputs), lambda dy: [slopes(args, x, dy) if x.dtype.kind == "f" else None for x in args]

    return rule


def cotangents_from(pullback: Callable[[Any], Any], dy: Any, count: int) -> list[Any]:
    cotangents = pullback(dy)
    require(
        isinstance(cotangents, tuple | list) and len(cotangents) == count,
        f"The pullback must return a tuple with one cotangent for each input, {count} in all. "
        "A tuple of one is written `(dx,)`.",
    )
    cotangents = [dx() if callable(dx) else dx for dx in cotangents]
    for dx in cotangents:
        plain = dx is None or isinstance(dx, np.ndarray | np.generic)
        require(plain, f"A cotangent should be a NumPy array, but you return a {type(dx).__name__}.")
    return [dx if dx is None else dx.copy() for dx in cotangents]


def run_rule(rule: Callable[..., Any], inputs: list[Any], dy: Any) -> list[Any]:
    """The value, then each cotangent."""
    args, seed = [x.copy() for x in inputs], dy.copy()
    with unaided():
        result = rule(*args)
        require(
            isinstance(result, tuple) and len(result) == 2 and callable(result[1]),
            "A rule returns two things: the value, then the pullback (the function itself, not called).",
        )
        value, pullback = result
        require(
            np.shape(value) == dy.shape,
            f"The value has shape {np.shape(value)}, but it should be {dy.shape}.",
        )
        cotangents = cotangents_from(pullback, seed, len(args))
        rule(*[2 * x + 1 if x.dtype.kind == "f" else x.copy() for x in inputs])
        again = cotangents_from(pullback, seed, len(args))
    require(
        all(map(np.array_equal, [*args, seed], [*inputs, dy])),
        "Your code writes to an input or to `dy`, which other steps still need. Look for `*=` and the like.",
    )
    require(
        all(
            np.array_equal(a, b, equal_nan=True)
            for a, b in zip(cotangents, again, strict=True)
            if a is not None
        ),
        "The pullback changes its answer after the rule is used again. Keep nothing in global variables.",
    )
    return [value, *cotangents]


def require_same_array(what: str, yours: Any, right: Any, dtype: Any, tolerance: float, advice: str) -> None:
    if right is None:
        require(yours is None, f"{what} should be None: whole numbers cannot be nudged.")
        return
    require(isinstance(yours, np.ndarray | np.generic), f"{what} is a {type(yours).__name__}, not an array.")
    require(
        yours.shape == right.shape,
        f"{what} has shape {yours.shape}, not {right.shape}. A cotangent has the shape of its input.",
    )
    errors = np.abs(yours - right)
    where = tuple(int(i) for i in np.unravel_index(np.argmax(errors), errors.shape))
    require(
        errors[where] <= tolerance * max(1, np.abs(right).max()),
        f"{what} has {yours[where]:.7g} at {list(where)}, where {right[where]:.7g} is right. {advice}",
    )
    require(
        yours.dtype == dtype,
        f"{what} has the right numbers, but it is {yours.dtype} for {np.dtype(dtype)} inputs. "
        "Print some dtypes: `np.zeros(shape)` and `np.ones(shape)` are float64 unless told otherwise.",
    )


@checker
def check(rule: Any, f: Any, *inputs: Any, hint: str = "", exact: bool = False) -> str:
    """Check value, shapes, gradients and dtypes against the function `f`, or if `exact`, the rule `f`."""
    value, pullback = (f if exact else rule_by_nudging(f))(*inputs)
    names = [f"The cotangent of input {i + 1}" if inputs[1:] else "The cotangent" for i in range(len(inputs))]
    dy, tolerance = numbers(*value.shape), 1e-12 if exact else 1e-6
    hint = "If they look alike, note that finite differences are not exact enough." if exact else hint
    for dtype, seed, close, advice in [
        (np.float64, np.ones_like(dy), tolerance, hint or "Differentiate once more, a factor at a time."),
        (np.float64, dy, tolerance, "It is right when `dy` is all ones, so look at how you use `dy`."),
        (np.float32, dy, 1e-3, "It is right in float64, but not in float32."),
    ]:
        cast = [x.astype(dtype) if x.dtype.kind == "f" else x for x in inputs]
        yours, *cotangents = run_rule(rule, cast, seed.astype(dtype))
        require_same_array("The value", yours, value, dtype, close, "It must be what the function returns.")
        for name, dx, right in zip(names, cotangents, pullback(seed), strict=True):
            require_same_array(name, dx, right, dtype, close, advice)
    return "value, gradient, shape and dtype, for " + " and ".join(str(x.shape) for x in inputs)
