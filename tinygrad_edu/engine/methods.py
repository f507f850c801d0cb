"""The methods of a Tensor, as a type checker sees them. `ops` writes them, and binds them on import."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, Generic, TypeVar

Result = TypeVar("Result")


class Methods(Generic[Result]):
    if TYPE_CHECKING:
        T: Result
        data: Result
        __add__: Callable[..., Result]
        __radd__: Callable[..., Result]
        __sub__: Callable[..., Result]
        __rsub__: Callable[..., Result]
        __mul__: Callable[..., Result]
        __rmul__: Callable[..., Result]
        __truediv__: Callable[..., Result]
        __rtruediv__: Callable[..., Result]
        __pow__: Callable[..., Result]
        __rpow__: Callable[..., Result]
        __matmul__: Callable[..., Result]
        __rmatmul__: Callable[..., Result]
        __lt__: Callable[..., Result]
        __le__: Callable[..., Result]
        __gt__: Callable[..., Result]
        __ge__: Callable[..., Result]
        __and__: Callable[..., Result]
        __or__: Callable[..., Result]
        __getitem__: Callable[..., Result]
        __neg__: Callable[..., Result]
        __invert__: Callable[..., Result]
        __setitem__: Callable[..., None]
        __iter__: Callable[..., Iterator[Result]]
        __len__: Callable[..., int]
        __float__: Callable[..., float]
        __int__: Callable[..., int]

        def __getattr__(self, name: str) -> Callable[..., Any]: ...
