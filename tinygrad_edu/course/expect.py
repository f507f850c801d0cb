"""What self-checks are written with. Each helper raises NotYet, saying what is wrong but not the answer."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tinygrad_edu.course.content import NotYet

Rule = Callable[..., Any]


def expect(condition: object, message: str) -> None:
    """Say `message` unless `condition` holds."""
    if not condition:
        raise NotYet(message)


def expect_close(actual: ArrayLike, expected: ArrayLike, message: str) -> None:
    """Say `message` unless the two have one shape and agree to about four digits."""
    expect(np.shape(actual) == np.shape(expected) and _close(actual, expected), message)


def expect_rule(name: str, rule: Rule, reference: Rule, *args: NDArray[Any]) -> None:
    """Hold the student's `rule`, called `name`, against a right one on the arrays `args`.

    It looks at the value and at every cotangent: count, shape, numbers and dtype.
    """
    right_value, right_pullback = reference(*args)
    result = _run(f"`{name}`", lambda: rule(*(arg.copy() for arg in args)))
    expect(
        isinstance(result, tuple) and len(result) == 2 and callable(result[1]),
        f"`{name}` must return two things: the value, then the pullback (the function itself, not called).",
    )
    value, pullback = result
    _expect_like(f"The value of `{name}`", value, right_value, "")

    # Ones come first: a pullback that is right only for them has mishandled dy, which is worth saying.
    ones = np.ones_like(right_value)
    varied = np.random.default_rng(0).uniform(0.5, 2, ones.shape).astype(ones.dtype)
    for dy, remark in [
        (ones, ""),
        (varied, " It is right when `dy` is all ones, so look at how you use `dy`."),
    ]:
        cotangents = _cotangents(name, pullback, dy, len(args))
        for index, right in enumerate(right_pullback(dy)):
            which = "The cotangent" if len(args) == 1 else f"The cotangent for input {index + 1}"
            _expect_like(f"{which} from `{name}`", cotangents[index], right, remark)


def describe_error(who: str, error: BaseException) -> str:
    """An error in the student's code, as Markdown."""
    if isinstance(error, NotImplementedError):
        return f"{who} is unfinished: it still raises `NotImplementedError`."
    return f"{who} raised an error:\n\n````text\n{type(error).__name__}: {error}\n````"


def _run(who: str, call: Callable[[], Any]) -> Any:
    try:
        return call()
    except Exception as error:
        raise NotYet(describe_error(who, error)) from error


def _cotangents(name: str, pullback: Rule, dy: NDArray[Any], count: int) -> list[Any]:
    who = f"The pullback of `{name}`"
    result = _run(who, lambda: pullback(dy.copy()))
    form = "For one input, write `return (dx,)`." if count == 1 else f"There are {count} inputs."
    expect(
        isinstance(result, tuple) and len(result) == count,
        f"{who} must return a tuple with one cotangent for each input. {form}",
    )
    return [_run(who, cotangent) if callable(cotangent) else cotangent for cotangent in result]


def _expect_like(what: str, actual: Any, expected: Any, remark: str) -> None:
    expect(
        isinstance(actual, np.ndarray | np.generic),
        f"{what} should be a NumPy array, but it is a `{type(actual).__name__}`.",
    )
    expect(actual.shape == expected.shape, f"{what} has shape `{actual.shape}`, not `{expected.shape}`.")
    expect(_close(actual, expected), f"{what} has the wrong numbers.{remark}")
    expect(
        actual.dtype == expected.dtype,
        f"{what} has the right numbers, but it is {actual.dtype} where it should be {expected.dtype}.",
    )


def _close(actual: ArrayLike, expected: ArrayLike) -> bool:
    return bool(np.allclose(actual, expected, rtol=1e-4, atol=1e-6))
