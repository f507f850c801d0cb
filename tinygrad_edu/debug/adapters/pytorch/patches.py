"""What a function mode is not told of: modules, autograd.Function, Parameter, DataLoader and optimizers.

The patches are there only while some thread records, and in any other thread they just pass the call on.
"""

import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial, wraps
from types import SimpleNamespace
from typing import Any

import torch
from torch import nn
from torch.compiler import is_compiling
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.optimizer import (
    Optimizer,
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.utils.data import DataLoader, SequentialSampler

from tinygrad_edu.debug.adapters.pytorch import private
from tinygrad_edu.debug.adapters.pytorch.callers import caller
from tinygrad_edu.debug.adapters.pytorch.calls import Args, Ending, Kwargs
from tinygrad_edu.debug.adapters.pytorch.functions import InsideFunction
from tinygrad_edu.debug.adapters.pytorch.library import remember_gradients
from tinygrad_edu.debug.adapters.pytorch.mode import Watcher
from tinygrad_edu.debug.adapters.pytorch.operations import Operation, operation_of_function
from tinygrad_edu.debug.adapters.pytorch.optimizers import OptimizerStep
from tinygrad_edu.debug.adapters.pytorch.tensors import tensors_in
from tinygrad_edu.debug.long_runs.history import History
from tinygrad_edu.debug.recorder.failures import Failures
from tinygrad_edu.debug.recorder.naming import Running
from tinygrad_edu.debug.recorder.optimizers import rate_of
from tinygrad_edu.engine.checks.variables import running_frames

Call = Callable[[], Any]

# In eval mode these have a fused kernel with other rounding, which they give up if any mode is on.
_FUSED = nn.MultiheadAttention, nn.TransformerEncoderLayer, nn.TransformerEncoder


class _Thread(threading.local):
    watchers: tuple[Watcher, ...] = ()


_thread = _Thread()
_lock, _patches, _all_watchers = threading.Lock(), ExitStack(), list[Watcher]()


@contextmanager
def watching(history: History, failures: Failures) -> Iterator[None]:
    """Record PyTorch in this thread."""
    watcher, compiled = Watcher(history, failures), _frames_compiled()
    with _patched(watcher):
        _thread.watchers += (watcher,)
        watcher.__enter__()
        try:
            yield
        finally:
            watcher.leave()
            _thread.watchers = tuple(one for one in _thread.watchers if one is not watcher)
            watcher.safely(lambda: remember_gradients(watcher.calls.gradients.left_with_gradients()))
            watcher.recorder.close()
            if _frames_compiled() > compiled:
                history.notice(
                    "Code under torch.compile was not recorded step by step. "
                    "To see inside, turn it off, or use tinygrad-edu record --eager."
                )


def _frames_compiled() -> int:
    """A new mode makes the compiler run again, so this grows even for code that was compiled before."""
    utils = sys.modules.get("torch._dynamo.utils")
    return int(getattr(utils, "counters", {}).get("frames", {}).get("total", 0))


@contextmanager
def _patched(watcher: Watcher) -> Iterator[None]:
    try:
        with _lock:
            _all_watchers.append(watcher)
            if len(_all_watchers) == 1:
                _patch_all()
        yield
    finally:
        with _lock:
            _all_watchers.remove(watcher)
            if not _all_watchers:
                _patches.close()


def _patch_all() -> None:
    _replace(nn.Module, "__call__", _watched_call(nn.Module.__call__))
    _patch(nn.Module, "__init__", _module_is_made)
    _patch(nn.Module, "train", _train_is_called)
    _patch(nn.Module, "zero_grad", _gradients_are_cleared)
    for kind in _FUSED:
        _patch(kind, "forward", _fused_forward)
    # After an earlier `cube = Cube.apply`, a call can only be seen where it goes on to the base class.
    for owner in torch.autograd.Function.__mro__[:2]:
        _patch(owner, "apply", _function_runs, classmethod)
    _patch(nn.Parameter, "__new__", partial(_tensor_is_rewrapped, "Parameter"), staticmethod)
    _patch(torch.autograd.Variable, "__new__", partial(_tensor_is_rewrapped, "Variable"), staticmethod)
    if private.LOADER:
        _patch(private.LOADER, "__next__", _batch_is_loaded)
    for name in private.PARTS_OF_CLIPPING:
        _patch(torch.nn.utils.clip_grad, name, _unseen_in_a_log)
    _patch(Optimizer, "__init__", _optimizer_is_made)
    _patch(Optimizer, "zero_grad", _gradients_are_cleared)
    for kind in vars(torch.optim.lr_scheduler).values():
        if isinstance(kind, type) and issubclass(kind, LRScheduler) and "step" in vars(kind):
            _patch(kind, "step", _schedule_steps)
    _patch(DataLoader, "__init__", _loader_is_made)
    _patches.enter_context(register_optimizer_step_pre_hook(_optimizer_step_starts))
    _patches.enter_context(register_optimizer_step_post_hook(_optimizer_step_ends))
    # swap_tensors refuses a tensor that has a weak reference. A program may have imported it by name, so we
    # patch what it asks, and not the function itself.
    _replace(torch.utils, "weakref", SimpleNamespace(**vars(weakref) | {"getweakrefs": _others_references}))


def _replace(owner: Any, name: str, new: Any) -> None:
    had_its_own = name in vars(owner)
    _patches.callback(*((setattr, owner, name, vars(owner)[name]) if had_its_own else (delattr, owner, name)))
    setattr(owner, name, new)


def _patch(owner: Any, name: str, around: Callable[..., Any], kind: Any = None) -> None:
    """Have `around(watcher, call, first, args, kwargs)` run in place of a method, for each watcher."""
    original, unbound = inspect.getattr_static(owner, name), getattr(owner, name)

    def patched(first: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        method = original.__get__(None, first) if kind is classmethod else partial(unbound, first)
        if is_compiling():
            return method(*args, **kwargs)
        call = partial(method, *args, **kwargs)
        for watcher in _thread.watchers:
            call = partial(around, watcher, call, first, args, kwargs)
        return call()

    _replace(owner, name, kind(patched) if kind else wraps(unbound, ("__name__", "__doc__"), ())(patched))


def _others_references(tensor: Any) -> list[Any]:
    return [
        one for one in weakref.getweakrefs(tensor) if not type(one).__module__.startswith("tinygrad_edu.")
    ]


# Modules


def _watched_call(unpatched: Callable[..., Any]) -> Callable[..., Any]:
    """As `_patch` would make it, but quicker: a training step calls dozens of modules."""

    def call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if is_compiling():
            return unpatched(module, *args, **kwargs)
        watchers = _thread.watchers
        if not watchers:  # on a GPU, this may be the thread in which a sweep runs a checkpoint again
            for watcher in [one for one in _all_watchers if one.calls.reruns.sweep]:
                _note_rerun(watcher, module, args)
        started = []
        try:
            for watcher in watchers:
                recorder, outer = watcher.recorder, watcher.recorder.running
                started.append((recorder, outer))
                if outer is None or watcher.history.log is None:
                    _module_starts(watcher, module, args, kwargs)
                else:  # most calls, and a log needs only their order
                    recorder.running = Running(module, outer)
            return unpatched(module, *args, **kwargs)
        finally:
            for recorder, outer in started:
                recorder.running = outer

    return call


def _note_rerun(watcher: Watcher, module: Any, args: Args) -> None:
    if watcher.history.is_on and watcher.recorder.probes.is_on:
        watcher.safely(watcher.calls.reruns.module_runs, module, args, watcher.recorder.names.path_of(module))


def _module_starts(watcher: Watcher, module: Any, args: Args, kwargs: Kwargs) -> None:
    recorder = watcher.recorder
    if not watcher.history.log:
        if inside := watcher.inside_function:  # any mode would change the rounding of a fused layer
            inside.tape.runs_modules = True
            inside.stop()
        if watcher.calls.opaque_step:
            watcher.safely(watcher.calls.module_runs_unseen, module)
        _note_rerun(watcher, module, args)
    if not _check_listening(watcher):
        return
    if recorder.running:
        recorder.module_starts(module, ())
    else:
        given = *args, *kwargs.values()
        models = [one for one in given if isinstance(one, nn.Module)]
        watcher.safely(recorder.module_starts, module, tensors_in(given, depth=2) + models)


def _module_is_made(watcher: Watcher, call: Call, module: Any, args: Args, kwargs: Kwargs) -> Any:
    __tracebackhide__ = True
    if watcher.history.is_on and not watcher.history.log:
        watcher.safely(watcher.recorder.made, module, False)
    return call()


def _train_is_called(watcher: Watcher, call: Call, module: Any, args: Args, kwargs: Kwargs) -> Any:
    __tracebackhide__ = True
    if (args[0] if args else kwargs.get("mode")) is False:
        watcher.chore("eval", ())
    return call()


def _fused_forward(watcher: Watcher, call: Call, module: Any, args: Args, kwargs: Kwargs) -> Any:
    __tracebackhide__ = True
    if module.training or not _check_listening(watcher) or watcher.safely(_is_learning, module):
        return call()
    if watcher.history.log:
        return watcher.aside(call)
    return watcher.watch(
        call, watcher.calls.opaque_starts, Operation(type(module).__name__), args, kwargs, None
    )


def _is_learning(module: Any) -> bool:
    return torch.is_grad_enabled() and any(weight.requires_grad for weight in module.parameters())


# Tensors


def _function_runs(watcher: Watcher, call: Call, function: Any, args: Args, kwargs: Kwargs) -> Any:
    __tracebackhide__ = True
    if not _check_listening(watcher):
        return call()

    def report() -> Ending:
        recorder, known = watcher.recorder, operation_of_function(function)
        recorder.maybe_start_stretch(args)
        if watcher.history.log:
            return partial(watcher.logged.function_ends, known, args)
        tape = recorder.probes.function_starts(function, tuple(args)) if known.rule else None
        watcher.inside_function = InsideFunction(tape, watcher.safely) if tape else None
        return watcher.calls.opaque_starts(known, args, kwargs, tape)

    return watcher.watch(partial(_taped, watcher, call), report)


def _taped(watcher: Watcher, call: Call) -> Any:
    __tracebackhide__ = True
    if not (inside := watcher.inside_function):
        return call()
    inside.__enter__()
    try:
        return call()
    finally:
        inside.stop()
        watcher.inside_function = None


def _tensor_is_rewrapped(
    how: str, watcher: Watcher, call: Call, kind: Any, args: Args, kwargs: Kwargs
) -> Any:
    __tracebackhide__ = True
    data = args[0] if args else kwargs.get("data")
    if watcher.history.log or not (watcher.is_listening() and isinstance(data, torch.Tensor)):
        return call()
    return watcher.watch(call, watcher.calls.cut_starts, how, [data])


def _loader_is_made(watcher: Watcher, call: Call, loader: Any, args: Args, kwargs: Kwargs) -> None:
    __tracebackhide__ = True
    call()
    if isinstance(loader.sampler, SequentialSampler) and not watcher.history.run.ordered_loader:
        watcher.history.run.ordered_loader = caller().site


def _batch_is_loaded(watcher: Watcher, call: Call, iterator: Any, args: Args, kwargs: Kwargs) -> Any:
    """A dataset takes a few steps for each sample, which would cost a long run more than its model does."""
    __tracebackhide__ = True
    return watcher.aside(call) if watcher.history.run.is_long and watcher.is_listening() else call()


# Optimizers


def _gradients_are_cleared(watcher: Watcher, call: Call, owner: Any, args: Args, kwargs: Kwargs) -> Any:
    __tracebackhide__ = True
    if not _check_listening(watcher):
        return call()
    if isinstance(owner, Optimizer):
        watcher.history.safely(watcher.calls.gradients.optimizers.facts_of, owner)
        watcher.chore("clear", watcher.recorder.library.parameters_of(owner))
    else:
        watcher.chore("clear", nn.Module.parameters(owner))
    return watcher.aside(call) if watcher.history.log else call()


def _unseen_in_a_log(watcher: Watcher, call: Call, first: Any, args: Args, kwargs: Kwargs) -> Any:
    """Clipping makes several calls for each parameter, of which a log needs none."""
    __tracebackhide__ = True
    return watcher.aside(call) if watcher.history.log and watcher.is_listening() else call()


def _optimizer_is_made(watcher: Watcher, call: Call, optimizer: Any, args: Args, kwargs: Kwargs) -> Any:
    __tracebackhide__ = True
    frame = sys._getframe()
    for outer in running_frames():  # the rate is set by whoever calls a subclass, and not in its __init__
        if outer.f_code.co_name == "__init__" and outer.f_locals.get("self") is optimizer and outer.f_back:
            frame = outer.f_back
    watcher.safely(watcher.calls.gradients.optimizer_made, optimizer, caller(frame).site)
    return call()


def _schedule_steps(watcher: Watcher, call: Call, schedule: Any, args: Args, kwargs: Kwargs) -> Any:
    __tracebackhide__ = True
    optimizer = getattr(schedule, "optimizer", None)
    if not isinstance(optimizer, Optimizer):
        return call()
    optimizers = watcher.calls.gradients.optimizers
    watcher.safely(lambda: optimizers.facts_of(optimizer).note_rate(rate_of(optimizer)))
    result = call()
    watcher.safely(optimizers.schedule_stepped, optimizer, caller().site)
    return result


def _check_listening(watcher: Watcher) -> bool:
    """As `is_listening`, after ending an optimizer's step that raised. No hook tells of that."""
    if (
        watcher.optimizer_step
        and not watcher.optimizer_step.in_closure
        and watcher.optimizer_step.frame not in running_frames()
    ):
        watcher.optimizer_step.come_back()
        watcher.optimizer_step = None
    return watcher.is_listening()


def _optimizer_step_starts(optimizer: Any, args: Args, kwargs: Kwargs) -> tuple[Args, Kwargs] | None:
    if is_compiling():
        return None
    # On a GPU, a sweep runs the program's hooks in another thread.
    for watcher in _thread.watchers or list(_all_watchers):
        if watcher.is_sweeping:
            watcher.history.notice(
                f"An optimizer steps inside backward(), at {caller().site}. Its updates, and the gradients "
                "that it clears there, were not checked. To have them checked, step after backward()."
            )
        elif not _thread.watchers:
            watcher.history.notice(f"Training in another thread was not checked, at {caller().site}.")
    for watcher in _thread.watchers:
        watcher.history.check_limit()
        if _check_listening(watcher):  # one optimizer may wrap another
            watcher.optimizer_step = OptimizerStep(watcher, optimizer, sys._getframe(1))
            args, kwargs = watcher.optimizer_step.start(args, kwargs)
    return args, kwargs


def _optimizer_step_ends(optimizer: Any, args: Args, kwargs: Kwargs) -> None:
    if is_compiling():
        return
    for watcher in reversed(_thread.watchers):
        if watcher.optimizer_step and watcher.optimizer_step.frame is sys._getframe(1):
            update, watcher.optimizer_step = watcher.optimizer_step, None
            update.end()


def _stop_in_child() -> None:
    """A DataLoader's worker is a copy of this process. It would record for nobody."""
    for watcher in _all_watchers:
        watcher.history.is_on = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_stop_in_child)
