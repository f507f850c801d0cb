"""Taping steps for the probes, and the inside of an autograd.Function."""

import sys
from collections.abc import Callable, Sequence
from typing import Any

from torch.overrides import TorchFunctionMode

from tinygrad_edu.debug.adapters.pytorch import private
from tinygrad_edu.debug.adapters.pytorch.library import set_random_streams
from tinygrad_edu.debug.adapters.pytorch.operations import operation
from tinygrad_edu.debug.adapters.pytorch.tensors import Tensor, tensors_in
from tinygrad_edu.debug.adapters.pytorch.warning_places import Relays
from tinygrad_edu.debug.probes.slopes import FunctionTape

_LEAVES_PYTORCH = {"item", "tolist", "numpy", "__array__", "__float__", "data_ptr", "__dlpack__"}


def is_registered_operator(function: Any) -> bool:
    """Whether it is one of `torch.ops`. That may be the user's own Python, which is never run again."""
    return type(function).__module__ in ("torch._ops", "torch._library.custom_ops")


def replay_of(function: Any, name: str, streams: Sequence[Tensor] = ()) -> Callable[..., list[Tensor]] | None:
    """How a probe makes the call again. With `streams`, it draws the same random numbers."""
    if is_registered_operator(function):
        return None

    def replay(*args: Any, **kwargs: Any) -> list[Tensor]:
        kwargs.pop("generator", None)  # only the default streams are put back
        set_random_streams(streams)
        result = function(*args, **kwargs)
        return tensors_in(args[0] if result is None else result)

    return replay


class InsideFunction(TorchFunctionMode):  # type: ignore[misc]
    """Tapes the calls that an autograd.Function's forward makes."""

    def __init__(self, tape: FunctionTape, safely: Callable[..., Any]) -> None:
        super().__init__()
        self.tape, self._safely, self._relays, self._is_on = tape, safely, Relays(), True

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        __tracebackhide__ = True
        result = self._relays[sys._getframe(1)](function, args, kwargs or {})
        self._safely(self._note, function, args, kwargs or {}, result)
        return result

    def _note(self, function: Any, args: Any, kwargs: Any, result: Any) -> None:
        name = getattr(function, "__name__", "")
        if name == "__get__":
            name = getattr(function.__self__, "__name__", "")
        replay = replay_of(function, name)
        outputs = tensors_in(args[0] if result is None and args and operation(name).writes else result)
        if name in _LEAVES_PYTORCH or replay is None or (name == "tensor" and tensors_in(args)):
            self.tape.is_whole = False
        elif name in ("detach", "data"):  # in a forward, that changes nothing
            self.tape.put(result, self.tape.slot(args[0]))
        elif outputs and name != "grad":  # a forward may work out a gradient, for its backward to hand on
            self.tape.add(None, replay, args, kwargs, outputs)

    def stop(self) -> None:
        """Leave the stack of modes, for good."""
        if self._is_on and (private.modes is None or private.modes()[-1:] == [self]):
            self._is_on = False
            self.__exit__(None, None, None)
