"""In a long run, each call is only logged. Nothing is read, and no activation is kept alive.

A tensor that an earlier call of the same log made is logged as its TensorFacts, since a replay makes it
again. Any other tensor, such as a weight or a batch, is held as it is. The calls that make a batch are
logged before its stretch begins, and then moved to its log, so what they made is held too.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from tinygrad_edu.debug.long_runs.log import Log, LoggedCall, Overwrite
from tinygrad_edu.debug.recorder.callers import Caller
from tinygrad_edu.debug.recorder.gradients import GradientTracker, OpenUpdate
from tinygrad_edu.debug.recorder.library import Tensor
from tinygrad_edu.debug.recorder.recorder import Recorder
from tinygrad_edu.debug.recorder.replay import Replay
from tinygrad_edu.debug.recorder.tensor_table import TensorFacts
from tinygrad_edu.runs.record import ChoreKind, Event, Failure

_NO_TENSORS = frozenset({int, float, bool, str, slice, type(None), type(...)})


class Logger:
    """Writes into `history.log`."""

    def __init__(self, recorder: Recorder, gradients: GradientTracker) -> None:
        self._recorder, self._gradients, self._history = recorder, gradients, recorder.history
        self._library, self._table = recorder.library, recorder.table
        self._by_id, self._tensor_type = recorder.table.by_id, recorder.library.tensor_type
        self._start_replay = partial(Replay, recorder, gradients)

    def call(
        self, again: Callable[..., Any], what: Any, args: Sequence[Any], kwargs: dict[str, Any], who: Caller
    ) -> LoggedCall:
        """Log a call. A replay makes it as `again(what, args, kwargs)`, which gives its outputs."""
        log = self._history.log
        assert log is not None
        call = LoggedCall(
            again, what, (), kwargs, who, self._recorder.running, self._library.is_grad_enabled()
        )
        call.args = self._logged(args, call, log)
        if kwargs and not _NO_TENSORS.issuperset(map(type, kwargs.values())):
            call.kwargs = dict(zip(kwargs, self._logged(kwargs.values(), call, log), strict=True))
        log.items.append(call)
        log.start_replay = self._start_replay
        return call

    def _logged(self, values: Iterable[Any], call: LoggedCall, log: Log) -> list[Any]:
        logged = []
        for value in values:
            if type(value) in _NO_TENSORS:
                pass
            elif issubclass(type(value), self._tensor_type):
                facts = self._by_id.get(id(value)) or self._add_data(value, log)
                if call.first_input is None:
                    call.first_input = facts
                if facts.log == log.number and facts.was_tracked == value.requires_grad:
                    value = facts
                elif value.requires_grad:
                    log.tracked[facts] = value
                if facts.gradient_of:
                    facts.was_read = True
                    facts.gradient_of.read_at.add(call.caller.site)
            elif type(value) in (tuple, list):
                is_plain = _NO_TENSORS.issuperset(map(type, value))
                value = type(value)(value if is_plain else self._logged(value, call, log))
            logged.append(value)
        return logged

    def _add_data(self, tensor: Tensor, log: Log) -> TensorFacts:
        log.fresh_data += tensor.numel()
        return self._table.add(tensor)

    def outputs(self, call: LoggedCall, tensors: Sequence[Tensor], is_step: bool = True) -> None:
        """The call has given these. One that is known already is an input, which it handed back."""
        log, first, progress = self._history.log, call.first_input, self._history.progress
        assert log is not None
        view_of = first.view_of if first is not None and first.log == log.number else first
        outputs: list[TensorFacts | None] = []
        for tensor in tensors:
            if id(tensor) in self._by_id:
                outputs.append(None)
                continue
            is_tracked = tensor.requires_grad
            outputs.append(self._table.add(tensor, call.caller, log.number, is_tracked, view_of))
            if is_step and call.fingerprint is None:
                call.fingerprint = self._recorder.fingerprint_of(call.caller, tensor)
            if is_tracked:
                progress.has_tracked = True
                if progress.new_pass is not None:
                    self._recorder.note_graph(tensor)
        call.outputs = outputs

    def possible_leaves(self, roots: list[Tensor]) -> list[Tensor]:
        """All that a sweep from `roots` might add to, if the log has seen them all and none has a .grad.

        Afterwards their .grads tell which it reached. That is quicker than a walk over the graph.
        """
        log, has_history = self._history.log, self._library.has_history
        if log is None or not all(self._table[x].log == log.number and has_history(x) for x in roots):
            return []
        leaves = list(log.tracked.values())
        return [] if any(map(has_history, leaves)) or any(x.grad is not None for x in leaves) else leaves

    def take_back(self, call: LoggedCall) -> None:
        """Leave the call that was just logged out of any replay."""
        assert self._history.log and self._history.log.items[-1] is call
        self._history.log.items.pop()

    def failed(self, call: LoggedCall, failure: Failure) -> None:
        """It has raised. A replay shows this Failure, since its own would name no line of the user's."""
        call.failure = failure
        self._history.measurements.failures.append(failure)

    def chore(self, kind: ChoreKind, parameters: Iterable[Tensor]) -> None:
        """As `Recorder.chore`, whether or not the step is only logged."""
        if kind == "clear":
            self._gradients.zero_grad_called()
        log = self._history.log
        if log is None:
            self._recorder.chore(kind, parameters)
            return
        last = log.items[-1] if log.items else None
        if (
            isinstance(last, LoggedCall)
            and last.again == self._chore_again
            and last.what[0] == kind != "clear"
        ):
            last.what[1].extend(parameters)  # PyTorch tells of its parameters one by one
        else:
            self.call(self._chore_again, (kind, list(parameters)), (), {}, self._library.caller())

    def _chore_again(self, what: tuple[ChoreKind, list[Tensor]], args: Any, kwargs: Any) -> None:
        self._recorder.chore(*what)

    def write_starts(
        self, call: LoggedCall, targets: Sequence[Tensor], zeroes: bool = False
    ) -> OpenUpdate | None:
        """The call that was just logged is about to overwrite `targets`. Gives the update, if it is one."""
        log = self._history.log
        assert log is not None
        owners = {facts: facts.tensor for target in targets if (facts := self._owner(target, log))}
        if leaves := self._gradients.updated_by_hand(facts.source for facts in owners):
            self.take_back(call)  # a replay takes the new numbers from the program
            event = Event("write", "write in place", call.caller.site, list(leaves))
            return self._gradients.update_starts(event, leaves)
        self._gradients.may_be_cleared |= bool(owners)
        for facts in owners if zeroes else ():
            facts.forget_read_at(call.caller.site)
        unsaved = {facts: tensor for facts, tensor in owners.items() if facts not in log.saved}
        if not log.take_room(sum(tensor.numel() for tensor in unsaved.values())):
            # Such as a row of a large buffer. If the loss depends on it, the replay will differ.
            self.take_back(call)
        elif unsaved:
            log.saved.update(unsaved)
            log.items.append(
                Overwrite(dict(zip(unsaved, self._library.copies(list(unsaved.values())), strict=True)))
            )
        return None

    def _owner(self, target: Tensor, log: Log) -> TensorFacts | None:
        """The tensor from outside the log that a write to `target` changes, if there is one."""
        facts = self._table[target]
        if facts.log != log.number:
            return facts
        base = facts.view_of.tensor if facts.view_of else None
        if base is None or self._library.memory_of(base) != self._library.memory_of(target):
            return None
        return facts.view_of
