"""Turns each event that an adapter reports into a row of the record. It only reads, so no result changes.

While `history.log` is set, the running step is only logged, and an adapter reports calls to logger.py.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from tinygrad_edu.debug.long_runs.history import History
from tinygrad_edu.debug.long_runs.log import LoggedCall
from tinygrad_edu.debug.probes import Probes, rows_picked
from tinygrad_edu.debug.recorder.callers import Caller
from tinygrad_edu.debug.recorder.library import Library, Tensor
from tinygrad_edu.debug.recorder.naming import Names, Running
from tinygrad_edu.debug.recorder.tensor_table import TensorFacts, TensorTable
from tinygrad_edu.debug.recorder.words import short
from tinygrad_edu.runs.curves import Loss
from tinygrad_edu.runs.record import Argument, Call, ChoreKind, Event, Exit, Leaf, Source, Step
from tinygrad_edu.runs.summary import Summary, summarise

_MOST_WRITES = 20_000
_SMALL_DATA = 2**18  # elements


class Recorder:
    """Describes one library's tensors, steps, cuts and writes."""

    def __init__(self, history: History, library: Library, step_behind: Callable[[Tensor], Step]) -> None:
        """`step_behind` gives the step that made a tensor which has a history."""
        self.history, self.run, self.library, self._step_behind = history, history.run, library, step_behind
        self.table = TensorTable()
        self.names = Names(library, self.table)
        self.probes = Probes(history, library)
        self.running: Running | None = None  # the innermost module
        self.open_sweeps = 0
        self.replayed: LoggedCall | None = None  # the call that a replay is making
        self.shared_memory: set[int] = set()  # what that replay reads without a copy, and must not write to
        self._writes: dict[int, Event] = {}  # the last one to each piece of memory

    def close(self) -> None:
        """Let go of the program's tensors and classes at once. The garbage collector may come much later."""
        self.probes.finish()
        self.table.clear()
        self.running, self.probes = None, Probes(self.history, self.library)

    def caller(self) -> Caller:
        """Who is calling now, or made the call that is being replayed."""
        return self.replayed.caller if self.replayed else self.library.caller()

    @property
    def call(self) -> Call | None:
        """The call of a module that a step taken now belongs to."""
        return self.names.call_of(self.running) if self.running else None

    # Tensors

    def source(self, tensor: Tensor) -> Source:
        """The step that made a tensor, or else the leaf that it is."""
        if self.library.has_history(tensor):
            return self._step_behind(tensor)
        facts, tracked = self.table[tensor], self.library.is_tracked_leaf(tensor)
        if facts.source is None or (
            tracked and not (isinstance(facts.source, Leaf) and facts.source.tracked)
        ):
            facts.source = self._new_leaf(facts, tracked)
            if tracked and not facts.original:
                self.table.add_tracked_leaf(facts.source, facts)
        return facts.source

    def _new_leaf(self, facts: TensorFacts, tracked: bool) -> Leaf:
        tensor = (facts.original or facts).tensor
        if facts.grad_of_leaf:
            name, in_module = f"{facts.grad_of_leaf.name}.grad", False
        else:
            name, in_module = self.names.name_of_leaf(tensor, self.running)
        if facts.made_at is None and self.library.borrows_memory(tensor):
            facts.made_at = self.run.clock
        made_from = facts.source if isinstance(facts.source, Step) else None
        is_parameter = isinstance(tensor, self.library.parameter_type)
        site = facts.caller.site if facts.caller else None
        return Leaf(name, is_parameter, tracked, in_module, made_from, facts.made_at, site)

    def summary(self, tensor: Tensor) -> Summary:
        """It is the same one until the tensor changes."""
        facts, memory = self.table[tensor], self.library.memory_of(tensor)
        # NumPy may write to data without our being told. So may anything, in a step that is only logged.
        is_data = isinstance(facts.source, Leaf) and not facts.source.tracked and not facts.grad_of_leaf
        may_change = self.run.is_long or (is_data and tensor.numel() <= _SMALL_DATA)
        state = (
            memory,
            self.library.version_of(tensor),
            self._writes.get(memory),
            may_change and self.history.start,
        )
        if facts.summary is None or facts.summarised != state:
            facts.summary, facts.summarised = self.library.summary(tensor), state
            self.history.elements_read += facts.summary.size
        return facts.summary

    def argument(self, name: str, value: Any) -> Argument:
        """`value`, as a step reads it now."""
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf":
            return Argument(name, summarise(value))
        if not isinstance(value, self.library.tensor_type):
            return Argument(name, text=short(value), number=value if isinstance(value, int | float) else None)
        source, facts, has_history = self.source(value), self.table[value], self.library.has_history(value)
        tracked = has_history or self.library.is_tracked_leaf(value)
        x = Argument(name, self.summary(value), source, tracked, None if has_history else facts.cut)
        if isinstance(source, Leaf) and (source.tracked or source.is_parameter):
            x.registered = self.names.is_registered(facts.original or facts, self.running)
        if facts.gradient_of:
            facts.was_read, x.gradient_of = True, facts.gradient_of
            x.gradient_of.read_at.add(self.caller().site)
        return x

    def made(self, thing: Any, from_numbers: bool) -> None:
        """The program has made a module, a weight, or a tensor of Python or NumPy numbers."""
        facts = self.table[thing]
        facts.made_at, facts.caller = self.run.clock if from_numbers else None, self.caller()

    def grad_is_missing(self, tensor: Tensor) -> None:
        """The user's line has read its .grad, and got None."""
        missing = Exit(self.argument("", tensor), self.caller().site, self.run.clock)
        self.run.missing_grads = [*self.run.missing_grads[-7:], missing]

    # Modules

    def module_starts(self, module: Any, arguments: Iterable[Any]) -> None:
        """`arguments` are the tensors and the modules that it is given. Only an outermost one needs them."""
        running = Running(module, self.running)
        if running.parent is None:
            running.name, running.site = self.names.name_of_model(module), self.caller().site
            running.grad_enabled = self.library.is_grad_enabled()
            if not self.open_sweeps:
                self.history.work_starts(running.name, running.grad_enabled, running.site)
            running.arguments = frozenset([self.table[one] for one in arguments])
            for facts in () if self.history.log else running.arguments:
                if isinstance(facts.tensor, self.library.tensor_type):
                    self.source(facts.tensor)  # named now, while the caller's variable for it is in sight
        self.running = running

    def runs_as_in_evaluation(self, layer: str) -> None:
        """Dropout that is off makes no step, so it is noted on the running model. So is batch norm."""
        if self.running:
            self.names.call_of(self.running.outermost).idle.add(layer)

    # Steps

    def maybe_start_stretch(self, inputs: Iterable[Any]) -> None:
        """A forward step may be the first of the next training step, which may be watched in another way."""
        history, library = self.history, self.library
        if self.open_sweeps or self.replayed:
            return
        may_start = self.running is None and history.progress.may_be_over and library.is_grad_enabled()
        if may_start and any(
            isinstance(x, library.tensor_type) and library.is_tracked_leaf(x) for x in inputs
        ):
            history.work_starts("", grad_enabled=True)
        history.cut_if_endless()

    def new_step(self, name: str, named: Iterable[tuple[str, Any]], traits: frozenset[str]) -> Step:
        """A step with its inputs as they are now. `add_step` puts it on the timeline."""
        who, named = self.caller(), list(named)
        step = Step(name, who.site, [self.argument(key, value) for key, value in named], [], traits)
        step.call, step.inside, step.variable = self.call, who.inside, who.variable
        step.grad_enabled = self.library.is_grad_enabled()
        step.rows = rows_picked(self.library, named) if "picks" in traits else None
        return step

    def add_step(self, step: Step, outputs: Sequence[Tensor]) -> None:
        """It has made `outputs`, or has failed."""
        for tensor in outputs:
            facts = self.table[tensor]
            facts.source, facts.cut = step, None
        step.outputs = [self.summary(tensor) for tensor in outputs]
        step.tracked = any(map(self.library.has_history, outputs))
        self.history.add_step(step, self.fingerprint_of(self.caller(), outputs[0]) if outputs else None)
        if step.tracked and self.history.progress.new_pass and not self.replayed:
            self.note_graph(next(filter(self.library.has_history, outputs)))
        if "is a loss" in step.traits and outputs and not self.replayed:
            self.loss_was_computed(self.caller(), outputs[0])

    def note_graph(self, tensor: Tensor) -> None:
        """It is the first result of a model's call that requires a gradient."""
        if self.library.has_history(tensor):
            self.history.progress.note_graph(self.library.weak_history(tensor))

    def fingerprint_of(self, who: Caller, output: Tensor) -> int:
        """What is the same each time that a loop comes round, unless the program has taken a new turn."""
        training = self.running and self.running.training
        # A number, since a log holds one for each call, and the garbage collector would visit a tuple.
        return hash((who.site, who.inside, training, output.requires_grad, output.dtype, output.ndim))

    def loss_was_computed(self, who: Caller, loss: Tensor) -> None:
        """A built-in loss with no history is taken for a validation loss."""
        value, measurements = self.library.number(loss), self.history.measurements
        if value is not None and not loss.requires_grad:
            measurements.scores.append((Loss(who.inside or who.site, False), value))
        elif value is not None and not math.isfinite(value):
            measurements.non_finite_losses.append((Loss(who.inside or who.site, True), value))

    # Between the steps

    def cut(self, how: str, taken: list[Argument], result: Tensor | None) -> None:
        """Numbers were taken without their history. `result` is None if they left as Python's or NumPy's."""
        first, site = taken[0], self.caller().site
        if tracked := [x.source for x in taken if x.tracked and x.source]:
            first.cut = Event("cut", how, site, tracked, "No gradient flows back through this.")
            self.history.add(first.cut)
        if result is not None:
            facts = self.table[result]
            facts.cut, facts.aliases_gradient_of = first.cut, first.gradient_of
            facts.source = first.source if len(taken) == 1 and isinstance(first.source, Step) else None
        elif first.cut or isinstance(first.source, Step):
            self.run.exits.append(Exit(first, site, self.run.clock))
            self.history.rows_off_the_timeline += not tracked

    def subject_of_write(self, target: Tensor) -> Source:
        """What a write to `target` changes. `x.data` and `x.detach()` are the memory of x."""
        if self.library.memory_of(target) in self.shared_memory:
            raise NotImplementedError("a replay must not write to the program's own memory")
        cut = self.table[target].cut
        if cut and cut.name in ("data", "detach") and not target.requires_grad:
            return cut.subjects[0]
        return self.source(target)

    def written(self, tensor: Tensor, event: Event) -> None:
        """`event` has overwritten it."""
        if len(self._writes) > _MOST_WRITES:
            self._writes = dict(list(self._writes.items())[_MOST_WRITES // 2 :])
        memory = self.library.memory_of(tensor)
        self._writes.pop(memory, None)  # so that the oldest come first
        self._writes[memory] = event

    def last_write(self, tensor: Tensor) -> Event | None:
        """The last write that was seen to its memory."""
        return self._writes.get(self.library.memory_of(tensor))

    def last_writes_to(self, sources: set[Source | None]) -> list[Event]:
        """The same, for tensors that are known only by where they came from."""
        return [write for write in self._writes.values() if sources.intersection(write.subjects)]

    def chore(self, kind: ChoreKind, parameters: Iterable[Tensor]) -> None:
        """Their gradients are cleared, clipped or unscaled; or a module is put in evaluation mode."""
        sources = [self.table[x].source for x in parameters]
        self.run.add_chore(kind, self.caller().site, [one for one in sources if isinstance(one, Leaf)])
