"""Follows each leaf's .grad, from the sweeps that add to it to the updates that use it.

This runs in every training step, also in one that is only logged. It gives the curves their numbers.
"""

import math
from collections.abc import Iterable
from operator import methodcaller
from typing import Any, NamedTuple

from tinygrad_edu.debug.long_runs.log import Overwrite
from tinygrad_edu.debug.long_runs.measuring import SweepSizes
from tinygrad_edu.debug.recorder.library import Tensor
from tinygrad_edu.debug.recorder.optimizers import Leaves, Optimizers
from tinygrad_edu.debug.recorder.recorder import Recorder
from tinygrad_edu.runs.record import Event, GradState, Leaf, Source, Step, Sweep, Update
from tinygrad_edu.sites import Site

SAMPLED_FROM = 2**16  # elements. The size of a larger weight's update is estimated from some of its rows


class OpenUpdate(NamedTuple):
    """An update that is about to change some leaves."""

    event: Event
    leaves: Leaves
    copies: list[Tensor] | None  # of each, unless they are too large for a log
    samples: list[Tensor] | None  # of some rows of each, if the update's size is wanted


_size = methodcaller("numel")


def _grads_of(leaves: Leaves) -> Leaves:
    return {leaf: grad for leaf, tensor in leaves.items() if (grad := tensor.grad) is not None}


def _are_alike(x: Tensor, y: Tensor) -> bool:
    return bool(x.shape == y.shape and x.device == y.device)


class GradientTracker:
    """Writes down what each sweep and each update finds in .grad, and what an update changes."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._history = recorder, recorder.history
        self._library, self._table = recorder.library, recorder.table
        self.optimizers = Optimizers(recorder.library, recorder.table)
        self.may_be_cleared = False  # something has written to some tensor since the last sweep
        self._had_grads: set[Leaf] = set()  # when the latest sweep began to add to them
        self._likely_stale: dict[Leaf, tuple[Sweep, float | None]] = {}  # with the norm of the old .grad

    def leaves_among(self, tensors: Iterable[Tensor]) -> Leaves:
        """Those that are leaves."""
        leaves, by_id = {}, self._table.by_id
        for tensor in tensors:
            facts = by_id.get(id(tensor))
            if facts and type(facts.source) is Leaf and facts.source.tracked:
                leaves[facts.source] = tensor
            elif type(source := self._recorder.source(tensor)) is Leaf:
                leaves[source] = tensor
        return leaves

    # Sweeps

    def sweep_starts(self, root: Tensor | None, source: Source | None, purpose: str) -> Sweep:
        """`source` is the step that made `root`. It is None if that step was only logged."""
        recorder = self._recorder
        if recorder.replayed and recorder.replayed.sweep and source:
            sweep, recorder.replayed.sweep.root = recorder.replayed.sweep, source
        else:
            who = maker = recorder.caller()
            sizes = SweepSizes()
            if root is not None:
                facts = self._table[root]
                maker, sizes.loss = facts.caller or who, self._library.number(root)
            source = source or Step("loss", maker.site, [], [], inside=maker.inside, earlier=True)
            sweep = Sweep(who.site, source, purpose)
            if root is not None and facts.scale is not None:
                sweep.scale = self._library.summary(facts.scale)
            self._history.measurements.sweeps[sweep] = sizes
        self._history.add(sweep)
        if not self._history.log:
            recorder.probes.sweep_starts(sweep)
        return sweep

    def measure(self, sweep: Sweep, gradients: Leaves) -> None:
        """The sweep has found these."""
        if not self._recorder.replayed and (sizes := self._history.measurements.sweeps.get(sweep)):
            norms = zip(gradients, self._library.norms(list(gradients.values())), strict=True)
            sizes.gradients |= {leaf: norm for leaf, norm in norms if norm is not None}

    def will_add_to_grads(self, sweep: Sweep, leaves: Leaves) -> None:
        """`sweep` may be about to add to the .grad of these leaves.

        A .grad from before the recording is stale if its leaf has been updated since. PyTorch lets us only
        guess that, so a later zero_grad, or the same gradient again, withdraws the guess.
        """
        if self._recorder.replayed:
            return
        grads = _grads_of(leaves)
        sweep.grad_states, self._had_grads = dict.fromkeys(leaves, "new"), set(grads)
        if not grads:
            return
        is_unrecorded = {leaf for leaf in grads if not self._table[leaves[leaf]].last_grad}
        sweep.grad_states, norms = self._states(leaves)
        unrecorded = [leaf for leaf in grads if leaf in is_unrecorded and norms[leaf] != 0]
        answers = self._library.written_since_their_gradient([leaves[leaf] for leaf in unrecorded])
        for leaf, answer in zip(unrecorded, answers, strict=True):
            if answer != "no":
                sweep.grad_states[leaf] = "leaf written"
            if answer == "likely":
                self._likely_stale[leaf] = sweep, norms[leaf]

    def zero_grad_called(self) -> None:
        """The program calls zero_grad. So a gradient from before the recording was no forgotten one."""
        self.may_be_cleared = True
        while self._likely_stale:
            leaf, (sweep, _) = self._likely_stale.popitem()
            sweep.grad_states[leaf] = "new"

    def added_to_grads(self, sweep: Sweep, reached: Leaves) -> None:
        """The sweep has added to the .grad of these leaves."""
        if self._recorder.replayed:
            return
        grads, table = _grads_of(reached), self._table
        if len(grads) < len(sweep.grad_states):
            sweep.grad_states = {leaf: state for leaf, state in sweep.grad_states.items() if leaf in grads}
        for leaf, grad in grads.items():
            facts = table[reached[leaf]].last_grad = table[grad]
            facts.gradient_of, facts.grad_of_leaf, facts.was_read, facts.was_used = sweep, leaf, False, False
            facts.source = facts.cut = facts.log = None
        for leaf, grad in () if self._history.log else grads.items():
            is_fresh = leaf not in self._had_grads and leaf in sweep.gradients
            sweep.grads[leaf] = sweep.gradients[leaf].value if is_fresh else self._recorder.summary(grad)
        measured = self._history.measurements.sweeps.get(sweep, SweepSizes()).gradients
        self.measure(
            sweep, {k: grad for k, grad in grads.items() if k not in measured or k in self._had_grads}
        )
        for leaf, (its_sweep, norm) in self._likely_stale.items():
            total = sweep.gradients.get(leaf) if its_sweep is sweep else None
            if total and math.isclose(total.value.norm or 0, norm or 0, rel_tol=1e-6):
                sweep.grad_states[leaf] = "new"  # the same gradient again, so the leaf has not moved
        self.may_be_cleared = False
        self._history.progress.note_row(sweep)
        if unheld := [leaf for leaf in grads if not leaf.held]:
            holders = self.optimizers.holders({leaf: reached[leaf] for leaf in unheld})
            for leaf in unheld:
                leaf.held = holders[leaf] > 0

    def _states(self, leaves: Leaves) -> tuple[dict[Leaf, GradState], dict[Leaf, Any]]:
        """What has become of each .grad, and its norm. It is then remembered as the leaf's `last_grad`."""
        grads = _grads_of(leaves)
        norms = dict(zip(grads, self._library.norms(list(grads.values())), strict=True))
        found: dict[Leaf, GradState] = dict.fromkeys(leaves, "new")
        for leaf, grad in grads.items():
            facts, now = self._table[leaves[leaf]], self._table[grad]
            if norms.get(leaf) != 0 and now is facts.last_grad:
                found[leaf] = "same"
            elif norms.get(leaf) != 0 and (isinstance(now.source, Step) or now.log is not None):
                found[leaf] = "recomputed"
            facts.last_grad = now
        return found, norms

    def left_with_gradients(self) -> list[tuple[Tensor, bool]]:
        """Each leaf that has a .grad now, and whether an update has used that."""
        leaves = [(facts.tensor, facts.last_grad) for facts in list(self._table.tracked_leaves.values())]
        return [
            (x, grad.was_used)
            for x, grad in leaves
            if x is not None and grad and grad.tensor is x.grad is not None
        ]

    # Updates

    def optimizer_made(self, optimizer: Any, site: Site) -> None:
        """It may have no parameters yet."""
        self.optimizers.facts_of(optimizer).made_at = site
        self._recorder.run.builds_an_optimizer = True

    def optimizer_starts(self, optimizer: Any, site: Site) -> OpenUpdate:
        """It is about to update its parameters."""
        parameters = self.leaves_among(self._library.parameters_of(optimizer))
        leaves = {leaf: tensor for leaf, tensor in parameters.items() if tensor.grad is not None}
        event = self.optimizers.describe_step(optimizer, site, parameters, leaves)
        self._recorder.probes.optimizer = optimizer
        self._history.measurements.optimizer_steps.append(event)
        return self.update_starts(event, leaves)

    def optimizer_ends(self, optimizer: Any, update: OpenUpdate) -> None:
        """The optimizer's step has returned."""
        if not (facts := self.optimizers.facts_of(optimizer)).has_stepped:
            update.event.starts_afresh = any(vars(optimizer).get("state", {}).values())
            facts.has_stepped = True
        self._history.add(update.event)
        self.update_ends(update)

    def updated_by_hand(self, subjects: Iterable[Source | None]) -> Leaves:
        """Which of these a write updates. An update reads the gradient first; a clamp or a load does not."""
        leaves = {}
        for leaf in () if self._recorder.replayed else subjects:
            facts = self._table.tracked_leaves.get(leaf)
            tensor = facts.tensor if facts and facts.last_grad else None
            grad = tensor.grad if tensor is not None and self._library.is_tracked_leaf(tensor) else None
            if isinstance(leaf, Leaf) and grad is not None and self._table[grad].was_read:
                leaves[leaf] = tensor
        return leaves

    def update_starts(self, event: Event, leaves: Leaves) -> OpenUpdate:
        """`event` is about to update `leaves` by their gradients."""
        facts = [self._table[tensor] for tensor in leaves.values()]
        lasts = [one.last_grad for one in facts]
        # Gradients that are just as their sweep left them need not be read again.
        are_untouched = [
            last and last.tensor is x.grad for last, x in zip(lasts, leaves.values(), strict=True)
        ]
        if all(are_untouched) and not self.may_be_cleared:
            event.grad_states |= dict.fromkeys(leaves, "same")
        else:
            event.grad_states |= self._states(leaves)[0]
        for one in facts:
            if one.last_grad:
                one.last_grad.was_used = True
        leaves = {leaf: tensor for leaf, tensor in leaves.items() if self._library.can_update(tensor)}
        tensors = list(leaves.values())
        copies = (
            self._library.copies(tensors) if self._history.reserve_copy(sum(map(_size, tensors))) else None
        )
        samples = None
        if self._history.wants_update_sizes():
            samples = (
                self._library.copies(self._sampled(tensors)) if copies is None else self._sampled(copies)
            )
        return OpenUpdate(event, leaves, copies, samples)

    def update_ends(self, update: OpenUpdate) -> None:
        """The update has changed its leaves."""
        (event, leaves, copies, samples), log = update, self._history.log
        if event.kind == "write" and not all(map(_are_alike, leaves.values(), copies or ())):
            return  # .data was set to something else altogether
        self._history.measurements.updated.update(leaves)
        if samples is not None:
            self._measure_update(leaves, samples)
        if log and copies is None:
            log.is_replayable = False  # the weights that it used are gone
        elif log and copies is not None:
            facts = [self._table[tensor] for tensor in leaves.values()]
            log.items.append(Overwrite(dict(zip(facts, copies, strict=True)), event))
        elif copies is not None:
            self.describe_update(event, leaves, copies)
            if self._recorder.probes.is_on:
                self._recorder.probes.update_ran(event, dict(zip(leaves, copies, strict=True)), leaves)

    def _measure_update(self, leaves: Leaves, before: list[Tensor]) -> None:
        after, measurements = self._sampled(list(leaves.values())), self._history.measurements
        if list(map(_size, after)) != list(map(_size, before)):
            return
        norms = self._library.norms([*before, *self._library.differences(after, before)])
        for i, (leaf, tensor) in enumerate(leaves.items()):
            size, change = norms[i], norms[len(before) + i]
            if size is not None and change is not None:
                scale = 1 if after[i] is tensor else math.sqrt(_size(tensor) / _size(after[i]))
                measurements.weights[leaf], measurements.changes[leaf] = size * scale, change * scale

    def describe_update(self, event: Event, after: Leaves, before: list[Tensor]) -> None:
        """Summarise what `event` did to each leaf."""
        for (leaf, tensor), old in zip(after.items(), before, strict=True):
            self._recorder.written(tensor, event)
            change = self._library.summary(*self._library.differences([tensor], [old]))
            event.updates[leaf] = Update(self._recorder.summary(tensor), change)

    def _sampled(self, tensors: list[Tensor]) -> list[Tensor]:
        every_nth_row = self._library.every_nth_row
        return [
            x if (size := x.numel()) < SAMPLED_FROM else every_nth_row(x, 4 * size // SAMPLED_FROM)
            for x in tensors
        ]
