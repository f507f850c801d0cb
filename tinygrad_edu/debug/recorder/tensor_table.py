"""What is known of each live tensor. The table holds tensors weakly, so it keeps none alive."""

import weakref
from collections.abc import Hashable
from types import MethodType
from typing import Any

from tinygrad_edu.debug.recorder.callers import Caller
from tinygrad_edu.debug.recorder.library import Tensor
from tinygrad_edu.runs.record import Event, Leaf, Source, Sweep
from tinygrad_edu.runs.summary import Summary
from tinygrad_edu.sites import Site


class TensorFacts(weakref.ref[Any]):
    """A weak reference to one tensor, with what is known of it. Most facts stay at their defaults.

    A logged step makes one for each output, and sets only the slots. Were each to need a dict too, the
    garbage collector would run in every step.
    """

    __slots__ = "__dict__", "caller", "log", "view_of", "was_tracked"
    caller: Caller | None  # the line that made it, if that was only logged or took outside numbers
    # For the output of a call that was only logged:
    log: int | None  # the number of that log
    was_tracked: bool
    view_of: "TensorFacts | None"  # the tensor from outside the log whose memory it may share

    source: Source | None = None
    cut: Event | None = None  # the cut that it came out of
    path: str = ""  # in a model
    made_at: int | None = None  # if it was made from outside numbers: the place on the timeline
    summary: Summary | None = None
    summarised: Hashable = None  # the state of its memory at that time
    scale: Tensor = None  # what a GradScaler multiplied a loss by, to give this
    # For a leaf:
    last_grad: "TensorFacts | None" = None  # its .grad at the last sweep or update
    untracker: "TensorFacts | None" = None  # a second reference, which takes it out of `tracked_leaves`
    # For a gradient:
    gradient_of: Sweep | None = None
    aliases_gradient_of: Sweep | None = None  # if it is the .data of a gradient, or that detached
    grad_of_leaf: Leaf | None = None
    was_read: bool = False  # since a sweep last added to it
    was_used: bool = False  # by an update, since then
    # For a replay's copy:
    original: "TensorFacts | None" = None

    def forget_read_at(self, site: Site) -> None:
        """A line that fills a gradient with zeros was given that gradient, but has made no use of it."""
        if sweep := self.gradient_of or self.aliases_gradient_of:
            sweep.read_at.discard(site)

    @property
    def tensor(self) -> Tensor:
        """None once it has been freed."""
        return self()

    # A plain weak reference compares what it refers to, which for tensors means their elements.
    __hash__ = object.__hash__
    __eq__ = object.__eq__
    __ne__ = object.__ne__


class TensorTable:
    """Gives the TensorFacts of a tensor, and forgets them when the tensor is freed."""

    def __init__(self) -> None:
        self.by_id: dict[int, TensorFacts] = {}
        self.tracked_leaves: dict[Source | None, TensorFacts] = {}
        self._forget = self.by_id.pop

    def __getitem__(self, tensor: Tensor) -> TensorFacts:
        return self.by_id.get(id(tensor)) or self.add(tensor)

    def add(
        self,
        tensor: Tensor,
        caller: Caller | None = None,
        log: int | None = None,
        was_tracked: bool = False,
        view_of: TensorFacts | None = None,
    ) -> TensorFacts:
        """Start on a tensor that is not in the table."""
        key = id(tensor)
        # Freeing the tensor calls by_id.pop(key, facts), which takes no Python code.
        facts = self.by_id[key] = TensorFacts(tensor, MethodType(self._forget, key))
        facts.caller, facts.log, facts.was_tracked, facts.view_of = caller, log, was_tracked, view_of
        return facts

    def add_tracked_leaf(self, leaf: Leaf, facts: TensorFacts) -> None:
        """List it in `tracked_leaves` for as long as its tensor lives."""
        if facts.untracker:  # it was another leaf before
            facts.untracker.__callback__(facts.untracker)
        self.tracked_leaves[leaf] = facts
        facts.untracker = TensorFacts(facts.tensor, MethodType(self.tracked_leaves.pop, leaf))

    def knows(self, tensor: Tensor) -> bool:
        """Whether anything that was recorded has made or used it."""
        facts = self.by_id.get(id(tensor))
        return facts is not None and bool(
            facts.source or facts.cut or facts.gradient_of or facts.grad_of_leaf
        )

    def clear(self) -> None:
        """Leave no weak reference behind, since `torch.utils.swap_tensors` refuses a tensor that has one."""
        for facts in list(self.by_id.values()):
            facts.last_grad = facts.untracker = facts.view_of = facts.original = None
        self.by_id.clear()
        self.tracked_leaves.clear()
