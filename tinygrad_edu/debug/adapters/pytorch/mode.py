"""The function mode that PyTorch tells of each call. It reports the call, and lets it run unchanged."""

import sys
from collections.abc import Callable, Iterable
from functools import cache
from types import FrameType
from typing import Any

import torch
from torch.compiler import is_compiling
from torch.overrides import TorchFunctionMode

from tinygrad_edu.debug.adapters.pytorch import private, roles
from tinygrad_edu.debug.adapters.pytorch.callers import caller, owner_of_frame
from tinygrad_edu.debug.adapters.pytorch.calls import Args, Calls, Ending, Kwargs
from tinygrad_edu.debug.adapters.pytorch.functions import InsideFunction
from tinygrad_edu.debug.adapters.pytorch.library import random_streams
from tinygrad_edu.debug.adapters.pytorch.logged_calls import LoggedCalls
from tinygrad_edu.debug.adapters.pytorch.tensors import Tensor, is_tracked_leaf, tensors_in
from tinygrad_edu.debug.adapters.pytorch.warning_places import Relays, with_deeper_warnings
from tinygrad_edu.debug.long_runs.history import History
from tinygrad_edu.debug.recorder.callers import Caller
from tinygrad_edu.debug.recorder.failures import Failures
from tinygrad_edu.runs.record import ChoreKind

OLDEST, NEWEST = "2.6", "2.14"  # the releases that recording has been tested with
_OPTIONS_THAT_WRITE = "inplace", "max_norm", "generator"  # to an input, to an embedding, to a random stream


@cache
def _chore_of(filename: str) -> ChoreKind | None:
    """What the code in this file reads .grad for. It cannot be patched: a program may import it by name."""
    chores: dict[str, ChoreKind] = {
        torch.nn.utils.clip_grad.__file__: "clip",
        torch.amp.grad_scaler.__file__: "unscale",
    }
    return chores.get(filename)


class Watcher(TorchFunctionMode):  # type: ignore[misc]
    """A function mode sees calls as they were written: F.cross_entropy is one, whatever it is made of."""

    def __init__(self, history: History, failures: Failures) -> None:
        super().__init__()
        self.history, self.calls = history, Calls(history, failures, self.safely)
        self.recorder, self.logged = self.calls.recorder, LoggedCalls(self.calls)
        self.relays = Relays()
        self.is_busy = False  # with a call, whose inside is not recorded
        self.is_sweeping = False  # that call is a backward pass
        self.inside_function: InsideFunction | None = None  # the mode that is taping a Function's forward
        self.optimizer_step: Any = None  # the optimizer's step that is running
        self._roles: dict[Any, roles.Role] = {}
        self._is_used = False
        self._depth: int | None = None  # its place on the stack of modes, while it is off that

    def __torch_function__(
        self, function: Any, types: Any, args: Args = (), kwargs: Kwargs | None = None
    ) -> Any:
        __tracebackhide__ = True  # has IPython and pytest leave this function out of a traceback
        kwargs = kwargs or {}
        if is_compiling():  # the compiler reads this method, and must find nothing else in it
            return function(*args, **kwargs)
        role = self._roles.get(function) or self._roles.setdefault(function, roles.role_of(function))
        if role.kind == "question":
            return function(*args, **kwargs)
        frame = sys._getframe(1)
        relay, is_logged = self.relays[frame], self.history.log is not None
        if role.kind == "reads grad":
            return self._grad_is_read(frame, args[0], relay(function, args, kwargs))
        is_left_out = is_logged and (role.kind == "maker" or roles.moves_an_index(role, args))
        if role.kind == "no step" or is_left_out or not self.is_listening():
            return relay(function, args, kwargs)
        who, end, streams = caller(frame), None, ()
        logs_afterwards = is_logged and role.only_reads and self._can_log_afterwards(role, args, kwargs)
        if not logs_afterwards:
            end = self.start(self._start, role, args, kwargs, who)
            self.is_sweeping = role.kind == "sweep"
        elif role.known.may_draw:
            streams = self.safely(random_streams)
        self.is_busy = True
        try:
            result = relay(
                function, args, with_deeper_warnings(kwargs) if "_stacklevel" in kwargs else kwargs
            )
        except BaseException as error:
            if logs_afterwards:
                self.safely(self.logged.failed, role, args, kwargs, who, error)
            elif end:
                self.safely(end, None, error)
            raise
        finally:
            self.is_busy = self.is_sweeping = False
        if logs_afterwards:
            try:  # as `history.safely`, less one call
                self.logged.ran(role, args, kwargs, who, result, streams)
            except Exception as fault:
                self.history.stop_at_fault(fault)
        elif end:
            self.safely(end, result, None)
        return result

    def _can_log_afterwards(self, role: roles.Role, args: Args, kwargs: Kwargs) -> bool:
        """Whether a call changes none of its arguments, and cannot be the first of the next training step."""
        if kwargs and ("out" in kwargs or any(map(kwargs.get, _OPTIONS_THAT_WRITE))):
            return False
        if self.history.is_endless():
            return False
        if self.recorder.running is not None or role.kind == "cut" or not torch.is_grad_enabled():
            return True
        return not (self.history.progress.may_be_over and any(map(is_tracked_leaf, tensors_in(args))))

    def _start(self, role: roles.Role, args: Args, kwargs: Kwargs, who: Caller) -> Ending | None:
        inputs = tensors_in((args, kwargs) if kwargs else args)
        if any(map(private.is_transformed, inputs)):
            return None  # the pullback that torch.func.vjp gave is running
        if inputs and not self._is_used:  # PyTorch may be imported, and our engine be all that runs
            self._is_used = True
            self._give_notices()
        may_start = self.recorder.running is None or self.history.is_endless()
        if may_start and role.kind == "operation" and not who.chore:
            self.recorder.maybe_start_stretch(inputs)
        if self.history.log:
            return self.logged.starts(role, args, kwargs, who)
        return roles.watch(self.calls, role, args, kwargs)

    def _give_notices(self) -> None:
        release = torch.torch_version.TorchVersion(".".join(torch.__version__.split(".")[:2]))
        if not OLDEST <= release <= NEWEST:
            self.history.notice(
                f"Recording has been tested with PyTorch {OLDEST} to {NEWEST}, "
                f"and this is {torch.__version__}. Steps may be missing."
            )
        for text in private.LOST:
            self.history.notice(text)

    def _grad_is_read(self, frame: FrameType, tensor: Tensor, grad: Tensor | None) -> Tensor | None:
        if kind := _chore_of(frame.f_code.co_filename):
            self.chore(kind, [tensor])
        elif (
            grad is None and not self.history.log and owner_of_frame(frame) == "user" and self.is_listening()
        ):
            self.safely(self.recorder.grad_is_missing, tensor)
        return grad

    def chore(self, kind: ChoreKind, parameters: Iterable[Tensor]) -> None:
        """The program is clearing, clipping or unscaling their gradients; or is calling `eval`."""
        if self.is_listening():
            self.history.safely(self.logged.logger.chore, kind, parameters)

    def safely(self, action: Callable[..., Any], *args: Any) -> Any:
        """Do some of the recorder's work, which neither we nor the program's own modes must see."""
        with torch._C.DisableTorchFunction(), private.without_dispatch_modes():
            return self.history.safely(action, *args)

    def is_listening(self) -> bool:
        """Whether to record a call that starts now."""
        if self.is_busy or not self.history.is_on:
            return False
        if private.is_transforming() or private.is_tracing():
            self.history.notice(
                "What ran inside torch.func or torch.jit.trace was not recorded step by step."
            )
            return False
        return True

    def start(self, report: Callable[..., Ending | None], *args: Any) -> Ending | None:
        """Report that a call starts, unless the recording has reached its limit."""
        self.history.check_limit()
        end: Ending | None = self.safely(report, *args) if self.history.is_on else None
        return end

    def watch(self, call: Callable[[], Any], report: Callable[..., Ending | None], *args: Any) -> Any:
        """Run `call`, of which no mode is told, between `report` and the Ending that it gives."""
        __tracebackhide__ = True
        end = self.start(report, *args) or (lambda result, error: None)
        try:
            result = self.aside(call)
        except BaseException as error:
            self.safely(end, None, error)
            raise
        self.safely(end, result, None)
        return result

    def aside(self, call: Callable[[], Any]) -> Any:
        """Run `call`, and see nothing of it."""
        __tracebackhide__ = True
        was_busy, self.is_busy = self.is_busy, True
        self.step_aside()
        try:
            return call()
        finally:
            self.come_back()
            self.is_busy = was_busy

    def step_aside(self) -> None:
        """Leave the stack of modes, though others may lie above. PyTorch runs as if we were not here."""
        modes = private.modes() if private.modes else []
        if self in modes:
            self._depth = modes.index(self)
            _replace_modes(len(modes) - self._depth, modes[self._depth + 1 :])

    def come_back(self) -> None:
        """Undo `step_aside`."""
        if self._depth is not None:
            above, self._depth = private.modes()[self._depth :], None
            _replace_modes(len(above), [self, *above])

    def leave(self) -> None:
        """The block has ended."""
        if private.modes:
            self.step_aside()
        else:
            self.__exit__(None, None, None)
        self.relays.clear()
        self._roles.clear()


def _replace_modes(count: int, modes: list[Any]) -> None:
    """Take the top `count` modes off the stack, and put these on."""
    for _ in range(count):
        TorchFunctionMode().__exit__(None, None, None)
    for mode in modes:
        TorchFunctionMode.__enter__(mode)
