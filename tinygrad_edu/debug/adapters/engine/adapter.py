"""The Observer that passes each of the engine's reports on to the recorder.

In a step that is only logged, a report is logged with a method that makes it again, whose name ends in
`_again`. A replay calls those.
"""

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tinygrad_edu import autograd, devices, engine
from tinygrad_edu.debug.adapters.engine.functions import InsideFunction, replay_of
from tinygrad_edu.debug.adapters.engine.graph import Graph
from tinygrad_edu.debug.adapters.engine.library import summary_of
from tinygrad_edu.debug.adapters.engine.plain_call import PlainCall
from tinygrad_edu.debug.adapters.engine.sweeps import WatchedSweep
from tinygrad_edu.debug.long_runs.history import History
from tinygrad_edu.debug.long_runs.log import LoggedCall
from tinygrad_edu.debug.probes.slopes import FunctionTape
from tinygrad_edu.debug.recorder import words
from tinygrad_edu.debug.recorder.callers import caller_at
from tinygrad_edu.debug.recorder.failures import Failures, describe_failure
from tinygrad_edu.debug.recorder.gradients import GradientTracker, OpenUpdate
from tinygrad_edu.debug.recorder.logger import Logger
from tinygrad_edu.engine import Tensor, apply, mode, wrap
from tinygrad_edu.engine.checks.saved import saved_arrays
from tinygrad_edu.engine.custom.running import name_of
from tinygrad_edu.engine.forward import track
from tinygrad_edu.engine.mode import switched
from tinygrad_edu.engine.nesting import is_module
from tinygrad_edu.engine.observer import Observer
from tinygrad_edu.engine.tensor import Node
from tinygrad_edu.rules.traits import traits_of
from tinygrad_edu.rules.types import Array, Pullback, Rule
from tinygrad_edu.runs.record import Argument, ChoreKind, Event, Failure, Leaf, Step, Sweep, Work


@dataclass
class _OpenSweep:
    """A backward pass that is running."""

    sweep: Sweep
    root: Tensor | None
    seed: Array
    watched: WatchedSweep | None  # None if it is only logged
    step: engine.Step | None = None  # whose pullback is running


class EngineAdapter(Observer):
    """The engine's `Observer` says when each of its methods is called."""

    _last_sweep: Sweep

    def __init__(self, history: History, failures: Failures, work: devices.Work) -> None:
        self._history, self._failures, self._graph = history, failures, Graph(history)
        self.recorder = self._graph.recorder
        self._gradients = GradientTracker(self.recorder)
        self._logger = Logger(self.recorder, self._gradients)
        self._work, self._work_so_far = work, (0, 0)
        self._sweeps: list[_OpenSweep] = []  # more than one only if a user's pullback starts a sweep
        self._asked: list[Tensor] = []  # the outputs that the next sweep starts from
        self._logged_sweep: LoggedCall | None = None
        self._error: Exception | None = None  # the latest that an operation raised
        # What a user's pullback returned, in a logged step. A replay hands that on, in place of running it.
        self._returned: weakref.WeakKeyDictionary[engine.Step, dict[int, Any]] = weakref.WeakKeyDictionary()
        # What has been said of the next step:
        self._traits: frozenset[str] = frozenset()
        self._in_rule = False
        self._plain: PlainCall | None = None
        self._function: FunctionTape | None = None
        self._stream: object = None
        # And of the next write:
        self._write: Event | None = None
        self._update: OpenUpdate | None = None

    def _new_work(self) -> Work:
        """What has been asked of a GPU since this was last called."""
        work, (transfers, reads) = self._work, self._work_so_far
        done = Work(tuple(work.kernels), work.transfers - transfers, work.scalar_reads - reads)
        self._work_so_far = work.transfers, work.scalar_reads
        work.kernels.clear()
        return done

    def _log(self, again: Callable[..., Any], what: Any, *args: Any, **kwargs: Any) -> LoggedCall:
        return self._logger.call(again, what, args, kwargs, self.recorder.library.caller())

    # Modules and operations

    def call_starts(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        self.recorder.module_starts(function, () if self.recorder.running else _tensors_and_modules(args))

    def call_ends(self) -> None:
        self.recorder.running = self.recorder.running and self.recorder.running.parent

    def operation_fails(self, function: Callable[..., Any], args: Sequence[Any], error: Exception) -> None:
        if error is self._error:  # the operations around the failing one report it too
            return
        failure = self._failures.note(error, describe_failure(error))
        self._plain, self._function, self._error = None, None, error
        self.recorder.maybe_start_stretch(args)
        if self._history.log:
            self._logger.failed(self._log(self._fail, (function, failure), *args), failure)
        else:
            self._fail((function, failure), args, {})

    def _fail(self, what: tuple[Any, Failure], args: Sequence[Any], kwargs: Any) -> None:
        function, failure = what
        step = self._new_step(name_of(function), words.named_arguments(function, args), traits_of(function))
        step.failure = failure
        self.recorder.add_step(step, [])

    def mode_matters(self, layer: str, training: bool) -> None:
        if training:
            self._traits = frozenset({"only in training"})
        else:
            self.recorder.runs_as_in_evaluation(layer)

    # Forward steps

    def rule_replaces(self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        self._plain = None if self._history.log else PlainCall(function, args, kwargs)

    def function_starts(self, function: Any, args: Sequence[Any], inside: list[Observer]) -> None:
        self._stream = self.recorder.library.random_state()
        if not self._history.log:
            self._function = self.recorder.probes.function_starts(function, tuple(args))
            self._traits = words.traits_of_backward(function.backward)
            inside += [InsideFunction(self._function)] if self._function else []

    def function_ends(self, outputs: Sequence[Tensor]) -> None:
        if self._stream != (stream := self.recorder.library.random_state()):
            self._traits |= {"draws"}
            self.recorder.probes.streams.append(stream)
        if self._function:
            self._function.is_whole = len(outputs) == 1 and self._function.finish(list(outputs))

    def rule_starts(self) -> None:
        if self._work.kernels or not self._history.log:
            self._new_work()
        self._in_rule = True

    def rule_ends(
        self,
        name: str,
        rule: Rule,
        pullback: Pullback | None,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        output: Tensor,
    ) -> None:
        traits: frozenset[str] = traits_of(mode.operation)
        if self._traits:
            traits, self._traits = self._traits | traits, frozenset()
        self.recorder.maybe_start_stretch(inputs)
        if self._history.log:
            self._log_step(name, rule, traits, inputs, options, output)
        else:
            self._describe_step(name, rule, traits, pullback, inputs, options, output)

    def _log_step(
        self, name: str, rule: Rule, traits: Any, inputs: Any, options: Any, output: Tensor
    ) -> None:
        log, self._plain, self._function = self._history.log, None, None
        if self._sweeps or log is None:  # a replay of the sweep takes the steps of its pullbacks
            return
        if not words.is_users(rule):
            who = caller_at(*output.grad_fn.place) if output.grad_fn else self.recorder.caller()
            call = self._logger.call(self._apply_again, (rule, traits), inputs, options, who)
        elif log.take_room(2 * output.array.size):
            returned = self._returned.setdefault(output.grad_fn, {}) if output.grad_fn else {}
            call = self._log(self._stand_in, (name, rule, traits, output.array, returned), *inputs)
        else:
            return
        self._logger.outputs(call, [output])
        if "is a loss" in traits or "is a loss" in traits_of(rule):
            self.recorder.loss_was_computed(call.caller, output)

    def _apply_again(self, what: Any, inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
        rule, self._traits = what
        with switched(observer=self, operation=None):
            return [apply(rule, *inputs, **options)]

    def _stand_in(self, what: Any, inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
        """In place of a user's rule, which is not run again."""
        name, rule, traits, array, returned = what

        def pullback(dy: Array) -> list[Any]:
            return [returned.get(position) for position in range(len(inputs))]

        output = track(name, rule, array.copy(), pullback, inputs)
        self._describe_step(name, rule, traits, pullback, inputs, options, output)
        return [output]

    def _new_step(self, name: str, named: list[tuple[str, Any]], traits: frozenset[str]) -> Step:
        step = self.recorder.new_step(name, named, traits)
        for i, (key, value) in enumerate(named):
            if devices.is_array(value) and value.dtype.kind in "biuf" and step.inputs[i].value is None:
                step.inputs[i] = Argument(key, summary_of(value))  # an array on a GPU
        if self._in_rule:  # an operation that fails before its rule starts has done no work
            step.work, self._in_rule = self._new_work(), False
        return step

    def _describe_step(
        self, name: str, rule: Rule, traits: Any, pullback: Any, inputs: Any, options: Any, output: Tensor
    ) -> None:
        settings = [(key, value) for key, value in options.items() if not isinstance(value, Tensor)]
        step = self._new_step(name, words.named_inputs(rule, inputs) + settings, traits | traits_of(rule))
        step.rule = words.rule_info(rule, pullback)
        if "is a loss" in step.traits:
            step.divisor = next((x for x in step.inputs if x.name == "n"), None)
        if "at" in options:
            index = options["at"]
            step.indexed_by = self._graph.makers_of(index)
            if "picks" in step.traits and isinstance(index, tuple) and any(part is None for part in index):
                step.traits |= {"adds an axis"}
        if self._plain:
            step.traits |= self._plain.traits
            step.unlike_plain_call, self._plain = self._plain.difference_from(output), None
        running = (
            self._sweeps[-1].watched if self._sweeps and self._sweeps[-1].sweep.purpose != "plain" else None
        )
        if running and running.call and mode.grad_enabled:
            # The program did not write this arithmetic, so no finding should take it for a choice of its own.
            step.traits, step.call, step.pullback_of = frozenset(), running.call, running.back.step
        if output.grad_fn:
            step.saved_bytes = sum({id(array): array.nbytes for array in saved_arrays(pullback)}.values())
        self._graph.made(output, step)
        self.recorder.add_step(step, [output])
        tape, self._function = self._function, None
        if tape and tape.runs_modules:
            step.checkpoint = step.site
        elif tape and tape.is_whole:
            self.recorder.probes.functions[step] = tape
        elif not (words.is_users(rule) or self._sweeps):
            self.recorder.probes.step_ran(step, replay_of(rule), list(inputs), dict(options), [output])

    def step_was(self, kind: str, output: Tensor) -> None:
        if self._history.log:
            self._log(self._step_was_again, kind, output)
        elif isinstance(step := self.recorder.source(output), Step) and kind == "implicit":
            step.implicit = True
        elif isinstance(step, Step):
            step.traits |= {"stacks samples"}

    def _step_was_again(self, kind: str, args: Sequence[Any], kwargs: Any) -> None:
        self.step_was(kind, *args)

    # Between the steps

    def made(self, tensor: Tensor) -> None:
        if not self._history.log:
            self.recorder.made(tensor, from_numbers=type(tensor) is Tensor)

    def cut(self, how: str, sources: Sequence[Tensor], result: Tensor | None) -> None:
        if not self._history.log:
            self.recorder.cut(how, [self.recorder.argument("", source) for source in sources], result)
        elif result is None or how in ("detach", "data"):
            call = self._log(self._cut_again, (how, result is not None), *sources)
            self._logger.outputs(call, [] if result is None else [result], is_step=False)

    def _cut_again(self, what: tuple[str, bool], sources: Sequence[Tensor], kwargs: Any) -> list[Tensor]:
        how, gives_a_tensor = what
        results = [wrap(sources[0].array)] if gives_a_tensor else []
        self.cut(how, sources, results[0] if results else None)
        return results

    def will_write(self, target: Tensor, source: Tensor, at: Any = ...) -> None:
        recorder, self._write = self.recorder, None
        if self._history.log:
            self._update = self._logger.write_starts(
                self._log(self._write_again, at, target, source), [target]
            )
            return
        subject, new = recorder.subject_of_write(target), recorder.argument("", source)
        name = "zero_grad" if new.value and new.value.is_zero and self._is_clearing() else "write in place"
        self._write = Event("write", name, recorder.caller().site, [subject])
        self._write.source = new.source if isinstance(new.source, Step) else None
        if new.value and new.value.is_zero:
            recorder.table[target].forget_read_at(self._write.site)
        leaves = self._gradients.updated_by_hand([subject])
        self._update = self._gradients.update_starts(self._write, leaves) if leaves else None
        self._gradients.may_be_cleared |= not leaves
        if slot := recorder.probes.tape.find(source):
            recorder.probes.tape.put(target, slot)
        is_weight = isinstance(subject, Leaf) and subject.tracked
        if not (is_weight or target.requires_grad) and (new.cut or self._write.source):
            facts = recorder.table[target]
            facts.cut, facts.source = new.cut, self._write.source or facts.source

    def _is_clearing(self) -> bool:
        chores, site = self.recorder.run.chores, self.recorder.caller().site
        return bool(chores) and (chores[-1].kind, chores[-1].site) == ("clear", site)

    def written(self, target: Tensor, source: Tensor | None) -> None:
        update, self._update = self._update, None
        if event := self._write or (update and update.event):
            self._history.add(event)
        if update:
            self._gradients.update_ends(update)

    def _write_again(self, at: Any, args: Sequence[Tensor], kwargs: Any) -> None:
        target, source = args
        self.will_write(target, source)
        target.array[at] = source.array
        self.written(target, source)
        self.recorder.table[target].summary = None
        target.grad_fn = source.grad_fn or target.grad_fn

    def chore(self, kind: ChoreKind, parameters: Sequence[Tensor]) -> None:
        self._logger.chore(kind, parameters)

    def optimizer_made(self, optimizer: Any) -> None:
        self._gradients.optimizer_made(optimizer, self.recorder.caller().site)

    def schedule_stepped(self, optimizer: Any, rate_before: float) -> None:
        self._gradients.optimizers.facts_of(optimizer).note_rate(rate_before)
        self._gradients.optimizers.schedule_stepped(optimizer, self.recorder.caller().site)

    def grad_is_missing(self, tensor: Tensor) -> None:
        if not self._history.log:
            self.recorder.grad_is_missing(tensor)

    def optimizer_steps(self, optimizer: Any) -> None:
        self._update = self._gradients.optimizer_starts(optimizer, self.recorder.caller().site)

    def optimizer_ends(self, optimizer: Any) -> None:
        update, self._update = self._update, None
        if update:
            self._gradients.optimizer_ends(optimizer, update)

    # Sweeps

    def gradient_asked(self, output: Tensor) -> None:
        self._asked = [*self._asked[-8:], output]
        if not self._history.log:
            self.recorder.run.losses.append(self.recorder.argument("loss", output))

    def sweep_starts(self, root: Node, seed: Array, purpose: str) -> None:
        tensor = next((one for one in self._asked if root is one or root is one.grad_fn), None)
        source, self._asked = None if self._history.log else self._graph.source(root), []
        sweep = self._gradients.sweep_starts(tensor, source, purpose)
        watched = WatchedSweep(self._graph, sweep, root, seed) if source else None
        self._sweeps.append(_OpenSweep(sweep, tensor, seed, watched))
        self.recorder.open_sweeps += 1

    def pullback_starts(self, step: engine.Step, dy: Array) -> None:
        running = self._sweeps[-1]
        running.step = step
        if running.watched:
            running.watched.pullback_starts(step, dy)
            self._new_work()
            self._history.rows_off_the_timeline += 1

    def pullback_ends(self, cotangents: Mapping[int, Any]) -> None:
        running = self._sweeps[-1]
        if running.watched:
            running.watched.pullback_ends(cotangents, self._new_work())
        elif self._returned and running.step and running.step in self._returned:
            self._returned[running.step].update(cotangents)

    def sweep_ends(self, gradients: Mapping[Tensor, Array], error: Exception | None) -> None:
        running, recorder, failure = self._sweeps.pop(), self.recorder, None
        recorder.open_sweeps -= 1
        self._last_sweep, self._logged_sweep = running.sweep, None
        if error and recorder.replayed:
            failure = recorder.replayed.failure or describe_failure(error)
        elif error:
            failure = self._failures.note(error, describe_failure(error))
            self._history.measurements.failures.append(failure)
        if running.watched:
            running.watched.finish(gradients, failure, self._new_work())
        elif running.root is not None and self._history.log:
            what = running.seed, running.sweep.purpose, self._history.measurements.failures
            call = self._logged_sweep = self._log(self._sweep_again, what, running.root, list(gradients))
            call.sweep, call.failure = running.sweep, failure
        leaves = self._gradients.leaves_among(x for x in gradients if x.grad_fn is None)
        self._gradients.measure(running.sweep, {leaf: wrap(gradients[x]) for leaf, x in leaves.items()})

    def _sweep_again(self, what: Any, args: Sequence[Any], kwargs: Any) -> Sequence[Tensor]:
        (seed, purpose, failures), (root, leaves) = what, args
        with switched(observer=self):
            if not leaves:
                root.backward(seed)
            # The graph is freed only if an error followed, since that may be what caused it.
            return leaves and autograd.grad(
                root, leaves, [seed], not failures, purpose != "plain", allow_unused=True
            )

    def gradients_given(self, gradients: Sequence[Tensor]) -> None:
        if self._logged_sweep and len(self._logged_sweep.args[1]) == len(gradients) and self._history.log:
            self._logger.outputs(self._logged_sweep, gradients, is_step=False)
        self._logged_sweep = None
        for gradient in gradients:
            self.recorder.table[gradient].gradient_of = self._last_sweep

    def grads_change(self, leaves: Sequence[Tensor]) -> None:
        self._gradients.will_add_to_grads(
            self._last_sweep, self._gradients.leaves_among(x for x in leaves if not x.grad_fn)
        )

    def grads_changed(self, leaves: Sequence[Tensor]) -> None:
        self._gradients.added_to_grads(
            self._last_sweep, self._gradients.leaves_among(x for x in leaves if not x.grad_fn)
        )


def _tensors_and_modules(values: Any) -> list[Any]:
    found = []
    for value in values:
        if isinstance(value, Tensor) or is_module(value):
            found.append(value)
        elif type(value) in (list, tuple, dict):
            found += _tensors_and_modules(value.values() if type(value) is dict else value)
    return found
