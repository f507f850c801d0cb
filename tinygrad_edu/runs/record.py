"""The record of one run. The findings read it, and export.py turns it into what the stepper draws.

It holds facts, as plain data: no tensor, no exception and no verdict. A fact that a recorder cannot know
keeps its default.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from tinygrad_edu.runs.curves import Curves
from tinygrad_edu.runs.summary import Array, Summary
from tinygrad_edu.sites import Site

FailureKind: TypeAlias = Literal[
    "device-mismatch",
    "mixed-dtypes",
    "scalar-indexing",
    "ambiguous-rule",
    "bad-cotangent",
    "history-lost",
    "graph-freed",
    "saved-value-changed",
    "other",
]

# What has become of a leaf's .grad since the last sweep or update that touched it.
GradState: TypeAlias = Literal[
    "new",  # it is None, zeros, or other numbers
    "same",  # it is the same tensor
    "recomputed",  # a step's output took its place, as in p.grad = p.grad.clamp(-1, 1)
    "leaf written",  # at the leaf's first sweep: the leaf was written to after this gradient was made
]

ChoreKind: TypeAlias = Literal["clear", "clip", "unscale", "eval"]


@dataclass(frozen=True, eq=False)
class Failure:
    """What is kept of an exception. If it ended the run, its step and the Run hold the same Failure."""

    kind: FailureKind
    type: str  # the name of its class
    message: str
    note: str | None = None  # where the fault began, which a blame challenge hides
    site: Site | None = None  # the user's innermost line in its traceback
    detail: str = ""  # which rules tie, or what is wrong with a cotangent
    written_at: Site | None = None  # the line that overwrote a saved value


class RuleInfo(NamedTuple):
    """The rule that a step ran."""

    definition: Site | None  # its first line. The source is read only if it is shown
    pullback: str
    formula: str
    is_users: bool
    returns_at: Site | None = None  # the last line of a pullback that the user wrote


class Work(NamedTuple):
    """What a step asked of a GPU."""

    kernels: tuple[str, ...] = ()
    transfers: int = 0
    scalar_reads: int = 0


@dataclass(slots=True, eq=False)
class Call:
    """One call of a module, or of a stage of a Sequential."""

    name: str  # in its parent
    kind: str
    parent: Call | None
    made_at: Site | None = None  # where the module was built, if that was in this run
    is_users: bool = False  # the program has its own code for it, unlike for a Linear or a Sequential
    # Only for the outermost:
    site: Site | None = None
    training: bool = True
    grad_enabled: bool = True
    idle: set[str] = field(default_factory=set)  # "dropout" or "batch norm", if it ran as in evaluation

    @property
    def outermost(self) -> Call:
        """The call that the program made itself."""
        return self.parent.outermost if self.parent else self

    def outwards(self) -> list[Call]:
        """This call, and then those that it is inside."""
        return [self, *self.parent.outwards()] if self.parent else [self]

    @property
    def path(self) -> str:
        """Such as "model.decoder.5"."""
        return f"{self.parent.path}.{self.name}" if self.parent else self.name


@dataclass(slots=True, eq=False)
class Leaf:
    """A tensor that no recorded step made: a parameter, or data."""

    name: str  # "" if no variable holds it
    is_parameter: bool
    tracked: bool
    in_module: bool = False  # a running module held it when it was first used
    made_from: Step | None = None  # if it is a step's output that was then made a leaf
    made_at: int | None = None  # its place on the timeline, if it was made from outside numbers in this run
    made_site: Site | None = None  # and its line
    fed_between: bool = False  # a sweep that a long run did not keep gave it a gradient that is not zero
    held: bool = False  # an optimizer is known to hold it


@dataclass(slots=True, eq=False)
class Argument:
    """One input of a step, as it was when the step read it."""

    name: str
    value: Summary | None = None  # for a tensor or an array
    source: Source | None = None  # for a tensor
    tracked: bool = False
    cut: Event | None = None  # the cut that this tensor came out of
    registered: bool = False  # it is an argument of the outermost running module, or in its parameters()
    text: str = ""  # for anything else
    number: float | None = None
    gradient_of: Sweep | None = None  # if it is what that sweep gave: a .grad, or a result of autograd.grad


class _InAPass:
    """What a step has, forward or backward."""

    __slots__ = ()
    site: Site

    @property
    def filename(self) -> str:
        """The file of the user's line."""
        return self.site.filename

    @property
    def line(self) -> int:
        """The number of that line."""
        return self.site.line


@dataclass(slots=True, eq=False, repr=False)
class Step(_InAPass):
    """One step of the forward pass."""

    name: str  # only for showing: the findings go by its traits
    site: Site
    inputs: list[Argument]
    outputs: list[Summary]  # none if it failed
    traits: frozenset[str] = frozenset()  # rules/traits.py lists them
    rule: RuleInfo | None = None
    call: Call | None = None  # the innermost module that was running
    tracked: bool = False
    grad_enabled: bool = True
    implicit: bool = False  # the program did not ask for it: a cast or an expand that makes an operand fit
    # It is not on the timeline, and is known only because its output was used: it ran before recording
    # began, in code that cannot be seen, or in a part of a long run that was not kept.
    earlier: bool = False
    saved_bytes: int = 0
    failure: Failure | None = None
    work: Work = field(default_factory=Work)
    position: int = -1  # on the timeline
    indexed_by: list[Step] = field(default_factory=list)  # the steps that made its index arrays
    pullback_of: Step | None = None  # it is arithmetic inside that step's pullback, in a tracked sweep
    unlike_plain_call: str = ""  # how the result of a user's rule differs from the plain call's
    inside: Site | None = None  # the line of an installed library that took it, on behalf of the user's line
    divisor: Argument | None = None  # for a loss: the input that says how many targets its mean is over
    checkpoint: Site | None = None  # the line that asked for it to be computed again in the backward pass
    weights_inside: list[Leaf] = field(default_factory=list)  # of the layers that it ran, where no step shows
    rows: Array | None = None  # if it picks whole rows of data: which
    variable: str = ""  # where the user's line stores the result of the call that took this step

    direction = "forward"

    @property
    def output(self) -> Summary | None:
        """The first output, which is the one that the stepper shows."""
        return self.outputs[0] if self.outputs else None

    @property
    def tensors(self) -> list[Argument]:
        """The inputs that are tensors."""
        return [x for x in self.inputs if x.source is not None]

    @property
    def label(self) -> str:
        """What a message calls it."""
        return f"{self.name} in {self.call.path}" if self.call else self.name

    def __repr__(self) -> str:
        return f"<{self.label}, {self.site}>"


class Part(NamedTuple):
    """One term of a sum of cotangents."""

    sender: BackStep
    value: Summary


class Slopes(NamedTuple):
    """One input's cotangent, twice: as a user's `backward` gave it, and from the steps of their `forward`."""

    claimed: Array
    true: Array
    received: Array  # the cotangent of the output


@dataclass(slots=True, eq=False, repr=False)
class BackStep(_InAPass):
    """One step of a backward sweep: the pullback of `step`."""

    step: Step
    sweep: Sweep
    status: Literal["ok", "failed", "not reached"]
    received: Summary | None  # for several outputs, all their cotangents as one array
    parts: list[Part]  # the terms of `received`; none for the first step
    returned: dict[int, Summary | None] = field(default_factory=dict)  # for the inputs that needed one
    failure: Failure | None = None
    work: Work = field(default_factory=Work)
    slopes: dict[int, Slopes] = field(default_factory=dict)  # for the first calls of an autograd.Function
    overwritten_by: Event | None = None  # a write to a value that it saved, which went unnoticed
    name: str = field(init=False)
    site: Site = field(init=False)

    direction = "backward"

    def __post_init__(self) -> None:
        self.name, self.site = self.step.name, self.step.site

    @property
    def label(self) -> str:
        """What a message calls it."""
        return f"the pullback of {self.step.label}"

    def __repr__(self) -> str:
        return f"<{self.label}, {self.site}>"


class Gradient(NamedTuple):
    """All that one sweep delivered to one leaf."""

    value: Summary
    parts: list[Part]


@dataclass(slots=True, eq=False)
class Spread:
    """Who depends on whom along one axis, measured by nudging a copy of the data at one index at a time."""

    entry: Step  # where the data first meets a parameter
    prediction: Step  # the last step before the loss becomes one number
    shape: tuple[int, ...]  # the data's first axis or two
    axis: int
    target_offset: int | None = None  # if the target at index i is the data at index i + offset
    trail: list[Step] = field(default_factory=list)  # from where a nudge left its index, to the prediction
    picture: Array | None = None  # [i, j] is how far prediction i moves when index j is nudged


class Rerun(NamedTuple):
    """A module that ran again during a sweep, as under a checkpoint."""

    path: str
    first_norm: float | None  # of its input in the forward pass; the closest, if it ran several times
    second_norm: float
    moves_statistics: bool  # as batch norm does in training


@dataclass(slots=True, eq=False)
class Sweep:
    """One backward pass."""

    site: Site
    root: Source
    # "tracked": it leaves steps behind, as create_graph=True asks. "tangents": it goes back over those, which
    # is forward mode.
    purpose: str = "plain"
    position: int = -1
    number: int = 0  # counts the run's sweeps from 1, so a jump shows that some were not kept
    wanted: list[Source] = field(default_factory=list)  # the tensors that `autograd.grad` was asked about
    scale: Summary | None = None  # what a GradScaler multiplied the loss by
    steps: list[BackStep] = field(default_factory=list)
    gradients: dict[Leaf, Gradient] = field(default_factory=dict)
    grad_states: dict[Leaf, GradState] = field(default_factory=dict)  # each .grad that it added to, before
    grads: dict[Leaf, Summary] = field(default_factory=dict)  # and afterwards
    read_at: set[Site] = field(default_factory=set)  # the lines that computed with what it gave
    drew_random: bool = False  # it left a random stream where the forward pass had not
    # Only for the first sweep from each line:
    spreads: list[Spread] = field(default_factory=list)
    reruns: list[Rerun] = field(default_factory=list)


class Update(NamedTuple):
    """What an update did to one parameter."""

    value: Summary
    change: Summary


class Change(NamedTuple):
    """What is different when the first steps of a run are made again on copies. By default, nothing."""

    rate: float = 1  # a multiple of the real one
    with_decay: bool = True
    standardised: bool = False  # the inputs

    @property
    def label(self) -> str:
        """Such as "a tenth of this rate"."""
        if self.rate == 1:
            return "standardised inputs" if self.standardised else "no weight decay"
        words = {-1: "the other sign", 0.1: "a tenth of this rate", 0.01: "a hundredth of this rate"}
        return words.get(self.rate, f"{self.rate:,g} times this rate")


@dataclass(slots=True, eq=False)
class Event:
    """Something between the steps: a write in place, an optimizer's step, or a cut in the graph."""

    kind: Literal["write", "optimizer", "cut"]
    name: str  # for a cut, how it was made: detach, data, item, tolist, tensor, Parameter and so on
    site: Site
    subjects: list[Source]  # what was written to, updated or cut off
    detail: str = ""
    position: int = -1
    grad_states: dict[Leaf, GradState] = field(default_factory=dict)  # each .grad that was read for the write
    updates: dict[Leaf, Update] = field(default_factory=dict)  # by an optimizer, or a write that read .grad
    source: Step | None = None  # for a write: the step that computed the new numbers
    # For a few updates: the loss of the update's own batch, replayed with the weights moved by each of some
    # multiples of the update. 0 is before it, and 1 is after.
    losses_along: dict[float, float] = field(default_factory=dict)
    # For the first update of a run that went badly: the losses of its first steps, made again on copies.
    # It is empty unless the steps gave the real losses when nothing was changed.
    retrained: dict[Change, list[float]] = field(default_factory=dict)
    # Only for an optimizer:
    rate: float | None = None  # the largest learning rate among its groups
    scheduled_at: Site | None = None  # the latest step of a schedule, if nothing else lowers its rate
    trainable: list[Leaf] = field(default_factory=list)  # its parameters that require a gradient
    holders: dict[Leaf, int] = field(default_factory=dict)  # how many optimizers hold each leaf with a .grad
    made_at: Site | None = None
    starts_afresh: bool = False  # it keeps a state, such as momentum, and had none before this step


class Chore(NamedTuple):
    """A part of the training loop that is no row of the stepper."""

    kind: ChoreKind
    site: Site
    position: int  # of the entry that came next
    leaves: set[Leaf]


class Exit(NamedTuple):
    """Numbers that left as a Python number, a list or a NumPy array, where they cannot be followed."""

    tensor: Argument
    site: Site
    position: int


@dataclass(slots=True, eq=False)
class Stretch:
    """A part of the timeline that is kept or dropped as one: most often a training step."""

    start: int  # its rows have the positions from `start` up to `end`
    end: int
    number: int  # of its training step, from 1. If it does not train, of the one before
    trains: bool  # it has a sweep or an update, unlike a batch of validation
    why: str = ""  # what sets it apart, such as "NaN"


Source: TypeAlias = Step | Leaf
Entry: TypeAlias = Step | Event | Sweep
Row: TypeAlias = Entry | BackStep


@dataclass(eq=False)
class Run:
    """All that one `record()` block saw."""

    timeline: list[Entry] = field(default_factory=list)
    earlier: list[Step] = field(default_factory=list)
    exits: list[Exit] = field(default_factory=list)
    missing_grads: list[Exit] = field(default_factory=list)  # the last few whose .grad was read as None
    chores: list[Chore] = field(default_factory=list)
    losses: list[Argument] = field(default_factory=list)  # what gradients were asked of, tracked or not
    failure: Failure | None = None  # what ended the block
    truncated: str = ""  # why recording stopped early
    notices: list[str] = field(default_factory=list)  # what else the reader should know was not seen
    stretches: list[Stretch] = field(default_factory=list)  # those that are on the timeline
    curves: Curves = field(default_factory=Curves)
    is_long: bool = False  # so only a few stretches are kept, and positions have gaps
    builds_an_optimizer: bool = False  # inside the block, so its steps should be in the block too
    ordered_loader: Site | None = None  # where the first DataLoader that does not shuffle was built
    clock: int = 0  # the position of the next entry
    sweep_count: int = 0

    def add(self, entry: Entry) -> None:
        """Put `entry` at the end of the timeline."""
        entry.position = self.clock
        self.clock += 1
        if isinstance(entry, Sweep) and not entry.number:
            entry.number = self.sweep_count = self.sweep_count + 1
        self.timeline.append(entry)

    def add_chore(self, kind: ChoreKind, site: Site, leaves: Iterable[Leaf] = ()) -> None:
        """One call may report each of its leaves, or each of its layers, by itself."""
        if not self.chores or self.chores[-1][:3] != (kind, site, self.clock):
            self.chores.append(Chore(kind, site, self.clock, set()))
        self.chores[-1].leaves.update(leaves)

    def span(self, start: int, end: int) -> slice:
        """Where the timeline has the positions from `start` up to `end`."""
        return slice(*(bisect_left(self.timeline, at, key=lambda one: one.position) for at in (start, end)))

    def between(self, start: int, end: int) -> list[Entry]:
        """The entries with those positions."""
        return self.timeline[self.span(start, end)]

    def has_no_gap(self, start: int, end: int) -> bool:
        """Whether all the entries with those positions were kept."""
        span = self.span(start, end)
        return bool(span.stop - span.start == end - start)

    def stretch_of(self, row: Row) -> Stretch | None:
        """The stretch that holds `row`."""
        position = row.sweep.position if isinstance(row, BackStep) else row.position
        return next((one for one in self.stretches if one.start <= position < one.end), None)

    def steps(self) -> list[Step]:
        """The forward steps, in order."""
        return [entry for entry in self.timeline if isinstance(entry, Step)]

    def sweeps(self) -> list[Sweep]:
        """The backward passes, in order."""
        return [entry for entry in self.timeline if isinstance(entry, Sweep)]

    def events(self, *kinds: str) -> list[Event]:
        """The events of these kinds, in order."""
        return [entry for entry in self.timeline if isinstance(entry, Event) and entry.kind in kinds]

    def both_passes(self) -> list[Step | BackStep]:
        """The forward steps and the pullbacks that ran, in order."""
        steps: list[Step | BackStep] = []
        for entry in self.timeline:
            if isinstance(entry, Step):
                steps.append(entry)
            elif isinstance(entry, Sweep):
                steps += [back for back in entry.steps if back.status != "not reached"]
        return steps
