"""Logs a call in a step that is not watched in full, and makes it again if that step is replayed."""

from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch

from tinygrad_edu.debug.adapters.pytorch import private
from tinygrad_edu.debug.adapters.pytorch.calls import Args, Calls, Ending, Kwargs
from tinygrad_edu.debug.adapters.pytorch.failures import failure_of_pullback
from tinygrad_edu.debug.adapters.pytorch.functions import is_registered_operator
from tinygrad_edu.debug.adapters.pytorch.graph import leaves_behind
from tinygrad_edu.debug.adapters.pytorch.library import random_streams, set_random_streams
from tinygrad_edu.debug.adapters.pytorch.operations import Operation
from tinygrad_edu.debug.adapters.pytorch.roles import Role, watch
from tinygrad_edu.debug.adapters.pytorch.sweeps import gradients_given
from tinygrad_edu.debug.adapters.pytorch.tensors import Tensor, node_of, tensors_in
from tinygrad_edu.debug.adapters.pytorch.writes import is_new_data, targets_of
from tinygrad_edu.debug.long_runs.log import LoggedCall
from tinygrad_edu.debug.recorder.callers import Caller
from tinygrad_edu.debug.recorder.logger import Logger

_DEVICES = "cpu", "cuda"


class LoggedCalls:
    """A replay goes through `roles.watch`, as a call that is watched in full does."""

    def __init__(self, calls: Calls) -> None:
        self._calls, self._recorder, self._history = calls, calls.recorder, calls.history
        self.logger = Logger(calls.recorder, calls.gradients)
        # Bound once: each object in a log is more work for the garbage collector.
        self._plainly_again: Callable[..., Any] = self._again

    def _log(self, role: Role, args: Args, kwargs: Kwargs, who: Caller, streams: Any = ()) -> LoggedCall:
        again, casts = self._plainly_again, _autocasts() if private.is_any_autocast_on() else ()
        if casts or streams:
            again = partial(again, casts=casts, streams=streams)
        return self.logger.call(again, role, args, kwargs, who)

    def _again(
        self, role: Role, args: Args, kwargs: Kwargs, casts: Any = (), streams: Any = ()
    ) -> list[Tensor]:
        set_random_streams(streams)
        end = watch(self._calls, role, args, kwargs)
        with ExitStack() as stack:
            for kind, dtype in casts:
                stack.enter_context(torch.autocast(kind, dtype, cache_enabled=False))
            result, error = _attempt(partial(role.function, *args, **kwargs))
        if end:
            end(result, error)
        if error:
            raise error
        return tensors_in(result)

    def ran(self, role: Role, args: Args, kwargs: Kwargs, who: Caller, result: Any, streams: Any) -> None:
        """A function that writes to nothing has given `result`. Most calls come straight here."""
        if role.kind == "cut":
            if end := self._cut_starts(role, args, kwargs, who):
                end(result, None)
            return
        outputs = [result] if type(result) is torch.Tensor else tensors_in(result)
        if not outputs or (who.chore and not outputs[0].requires_grad):
            return
        call = self._log(role, args, kwargs, who, streams)
        if call.first_input is None:  # it is made of no tensor, so a replay takes it as it is
            self.logger.take_back(call)
            return
        self.logger.outputs(call, outputs)
        if who.chore == "scale" and len(args) == 2:  # GradScaler.scale
            self._recorder.table[outputs[0]].scale = args[1].clone()
        elif "is a loss" in role.known.traits:
            self._recorder.loss_was_computed(who, outputs[0])

    def failed(self, role: Role, args: Args, kwargs: Kwargs, who: Caller, error: BaseException) -> None:
        """It has raised."""
        if isinstance(error, Exception) and role.kind != "cut" and (inputs := tensors_in((args, kwargs))):
            failure = self._calls.failure_of(error, inputs)
            self.logger.failed(self.logger.call(self._fail_again, role.known, args, kwargs, who), failure)

    def _fail_again(self, known: Operation, args: Args, kwargs: Kwargs) -> None:
        self._calls.add_step(self._calls.new_step(known, args, kwargs), [], RuntimeError(), [])

    def starts(self, role: Role, args: Args, kwargs: Kwargs, who: Caller) -> Ending | None:
        """Any call is about to run."""
        if role.kind == "sweep":
            return self._sweep_starts(role, args, kwargs, who)
        if role.kind == "cut":
            return self._cut_starts(role, args, kwargs, who)
        if role.kind == "sets data":
            targets = args[:1] if is_new_data(*args) else []
        else:
            targets = targets_of(role.known, args, kwargs)
        if targets and who.chore:
            return None
        # What a replay could not do in the same way, or not without a side effect, it takes as it came out.
        is_replayable = not (
            is_registered_operator(role.function) or kwargs.get("generator") or kwargs.get("max_norm")
        )
        streams = random_streams() if role.known.may_draw else ()
        if targets:
            call = self._log(role, args, kwargs, who, streams)
            if is_replayable:
                return self._write_starts(call, targets, zeroes=role.known.name == "zero")
            self.logger.take_back(call)
            return None

        def end(result: Any, error: BaseException | None) -> None:
            if error:
                self.failed(role, args, kwargs, who, error)
            elif is_replayable and role.kind == "operation":
                self.ran(role, args, kwargs, who, result, streams)

        return end

    def _cut_starts(self, role: Role, args: Args, kwargs: Kwargs, who: Caller) -> Ending | None:
        if who.chore or not (args and isinstance(args[0], torch.Tensor)):
            return None
        call = self._log(role, args, kwargs, who)
        return lambda result, error: self.logger.outputs(call, tensors_in(result, depth=0), is_step=False)

    def _write_starts(self, call: LoggedCall, targets: Args, zeroes: bool) -> Ending:
        update = self.logger.write_starts(call, targets, zeroes)

        def end(result: Any, error: BaseException | None) -> None:
            if isinstance(error, Exception):
                self.logger.failed(call, self._calls.failure_of(error, list(targets)))
            elif update:
                self._history.add(update.event)
                self._calls.gradients.update_ends(update)

        return end

    def _sweep_starts(self, role: Role, args: Args, kwargs: Kwargs, who: Caller) -> Ending | None:
        gradients, roots = self._calls.gradients, tensors_in(args[0])
        call, sweep, leaves = self._log(role, args, kwargs, who), None, {}
        if roots and all(root.requires_grad for root in roots):
            purpose = "tracked" if kwargs.get("create_graph") else "plain"
            sweep = call.sweep = gradients.sweep_starts(roots[0], None, purpose)
            if role.name == "backward":
                known = tensors_in(kwargs.get("inputs")) or self.logger.possible_leaves(roots)
                leaves = gradients.leaves_among(known or leaves_behind(roots))
                gradients.will_add_to_grads(sweep, leaves)

        def end(result: Any, error: BaseException | None) -> None:
            if isinstance(error, Exception):
                self.logger.failed(call, self._calls.failures.note(error, failure_of_pullback(error, None)))
            if sweep and role.name == "backward":
                gradients.added_to_grads(sweep, {} if error else leaves)
            elif sweep and not error:
                self.logger.outputs(call, tensors_in(result), is_step=False)
                gradients_given(self._calls, sweep, tensors_in(args[1]), list(result))

        return end

    def function_ends(self, known: Operation, args: Args, result: Any, error: BaseException | None) -> None:
        """An autograd.Function is the user's Python. So we keep what it gave, and what its backward gives."""
        log, outputs, returned = self._history.log, tensors_in(result), list[Any]()
        if (
            log
            and outputs
            and (node := node_of(outputs[0]))
            and log.take_room(2 * sum(map(torch.numel, outputs)))
        ):
            node.register_hook(lambda dxs, dys: returned.extend(dxs))
            what = known, [y.detach() for y in outputs], returned
            call = self.logger.call(self._stand_in, what, args, {}, self._recorder.caller())
            self.logger.outputs(call, outputs)

    def _stand_in(self, what: Any, args: Args, kwargs: Kwargs) -> list[Tensor]:
        known, outputs, returned = what
        end = self._calls.opaque_starts(known, args, kwargs, None)
        results = list(_apply_stand_in(outputs, returned, *(x for x in args if isinstance(x, torch.Tensor))))
        end(results, None)
        return results


def _autocasts() -> list[tuple[str, Any]]:
    return [(kind, torch.get_autocast_dtype(kind)) for kind in _DEVICES if torch.is_autocast_enabled(kind)]


def _attempt(call: Callable[[], Any]) -> tuple[Any, Exception | None]:
    try:
        return call(), None
    except Exception as error:
        return None, error


class _StandIn(torch.autograd.Function):  # type: ignore[misc]
    """Gives the outputs and the cotangents that a user's Function gave."""

    @staticmethod
    def forward(
        ctx: Any, outputs: list[Tensor], returned: list[Tensor], *inputs: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.returned = returned[: len(inputs)]
        return tuple(y.clone() for y in outputs)

    @staticmethod
    def backward(ctx: Any, *dys: Tensor) -> tuple[Tensor, ...]:
        return None, None, *ctx.returned


# As `apply` is before patches.py replaces it.
_apply_stand_in = super(torch.autograd.Function, _StandIn).apply
