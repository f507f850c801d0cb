"""Saying plainly where our subset of PyTorch ends."""

import difflib
import inspect
from collections.abc import Callable, Iterable
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
Result = TypeVar("Result")


def unknown_name(owner: str, name: str, known: Iterable[str]) -> AttributeError:
    public = sorted(word for word in known if not word.startswith("_"))
    near = [] if name.startswith("_") else difflib.get_close_matches(name, public, cutoff=0.7)
    instead = f"Did you mean {' or '.join(near)}?" if near else f"There is: {', '.join(public)}."
    return AttributeError(f"{owner}.{name} is not supported. {instead}")


def refuse_other_arguments(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> None:
    """Raise "not supported" if `function` has no place for one of these arguments."""
    try:
        _signature(function).bind_partial(*args, **kwargs)
    except TypeError as error:
        names = ", ".join(name for name in _signature(function).parameters if name != "self")
        title = function.__qualname__.removesuffix(".__init__")
        raise NotImplementedError(
            f"this call of {title} is not supported ({error}); it takes {names}"
        ) from None


def strict(function: Callable[P, Result]) -> Callable[P, Result]:
    """Have `function` answer an argument that only PyTorch takes with "not supported"."""

    @wraps(function)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Result:
        __tracebackhide__ = True
        try:
            return function(*args, **kwargs)
        except TypeError:
            refuse_other_arguments(function, args, kwargs)
            raise

    return checked


def only(what: str, **given_and_supported: tuple[Any, Any]) -> None:
    """Refuse each argument that has any value but the one we support."""
    for name, (given, supported) in given_and_supported.items():
        if given is not supported and (supported is None or given != supported):
            raise NotImplementedError(
                f"{what} with this {name} is not supported; only {name}={supported!r} is"
            )


_signature = cache(inspect.signature)
