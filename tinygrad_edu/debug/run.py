"""The record of one run. The stepper, its static picture and the findings all read this, and nothing else."""

from __future__ import annotations

from dataclasses import dataclass, field
from types import CodeType
from typing import Literal, NamedTuple

from tinygrad_edu.debug.summary import Summary
from tinygrad_edu.engine.sites import Site


class RuleInfo(NamedTuple):
    code: CodeType | None  # its source is looked up only if it is shown
    pullback: str
    formula: str
    is_users: bool


@dataclass(slots=True, eq=False)
class Call:
    """One call of a module, or of a stage of a Sequential."""

    name: str  # in its parent
    kind: str
    parent: Call | None

    @property
    def path(self) -> str:
        if self.parent is None:
            return self.name
        return f"{self.parent.path}.{self.name}"


@dataclass(slots=True, eq=False)
class Leaf:
    """A tensor that no recorded operation made: a parameter, or data."""

    name: str  # "" if no variable holds it
    is_parameter: bool
    tracked: bool


@dataclass(slots=True, eq=False)
class Argument:
    name: str
    value: Summary | None = None  # for a tensor
    source: Op | Leaf | None = None
    text: str = ""  # for anything else


@dataclass(slots=True, eq=False, repr=False)
class Op:
    """One step of the forward pass."""

    name: str
    site: Site
    inputs: list[Argument]
    output: Summary | None  # None if it failed
    rule: RuleInfo | None = None
    via: tuple[str, ...] = ()  # the library functions between the user's line and the rule, outermost first
    call: Call | None = None
    tracked: bool = False
    saved_bytes: int = 0
    earlier: bool = False  # it ran before recording began, and is known only because a sweep reached it
    error: Exception | None = None

    direction = "forward"

    @property
    def filename(self) -> str:
        return self.site.filename

    @property
    def line(self) -> int:
        return self.site.line

    @property
    def label(self) -> str:
        return f"{self.name} in {self.call.path}" if self.call else self.name

    def __repr__(self) -> str:
        return f"<{self.label}, {self.site}>"


class Part(NamedTuple):
    """One term of a sum of cotangents."""

    sender: Back
    value: Summary


@dataclass(slots=True, eq=False, repr=False)
class Back:
    """One step of a backward sweep: the pullback of `op`."""

    op: Op
    sweep: Sweep
    status: Literal["ok", "failed", "not reached"]
    received: Summary | None
    parts: list[Part]  # the terms of `received`; none for the first step
    returned: dict[int, Summary | None] = field(default_factory=dict)  # for the inputs that needed one
    error: Exception | None = None

    direction = "backward"

    @property
    def name(self) -> str:
        return self.op.name

    @property
    def site(self) -> Site:
        return self.op.site

    @property
    def filename(self) -> str:
        return self.op.filename

    @property
    def line(self) -> int:
        return self.op.line

    @property
    def label(self) -> str:
        return f"the pullback of {self.op.label}"

    def __repr__(self) -> str:
        return f"<{self.label}, {self.site}>"


class Gradient(NamedTuple):
    value: Summary
    parts: list[Part]


@dataclass(slots=True, eq=False)
class Sweep:
    site: Site
    steps: list[Back] = field(default_factory=list)
    gradients: dict[Leaf, Gradient] = field(default_factory=dict)


@dataclass(slots=True, eq=False)
class Event:
    """Something between the steps: a write in place, an optimizer's step, or a cut in the graph."""

    kind: Literal["write", "optimizer", "cut"]
    name: str
    site: Site
    subjects: list[Op | Leaf]
    detail: str = ""


Row = Op | Back | Event | Sweep


@dataclass(eq=False)
class Run:
    timeline: list[Op | Event | Sweep] = field(default_factory=list)
    earlier: list[Op] = field(default_factory=list)
    error: BaseException | None = None
    truncated: str = ""  # why recording stopped early

    def ops(self) -> list[Op]:
        return [entry for entry in self.timeline if isinstance(entry, Op)]

    def sweeps(self) -> list[Sweep]:
        return [entry for entry in self.timeline if isinstance(entry, Sweep)]

    def steps(self) -> list[Op | Back]:
        """The operations and the pullbacks that ran, in order."""
        steps: list[Op | Back] = []
        for entry in self.timeline:
            if isinstance(entry, Op):
                steps.append(entry)
            elif isinstance(entry, Sweep):
                steps += [back for back in entry.steps if back.status != "not reached"]
        return steps

    def failures(self) -> list[Op | Back]:
        """The steps that raised, whether or not the program caught the error."""
        return [step for step in self.steps() if step.error]
