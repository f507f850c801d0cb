"""From a Run and its findings to a Chain: the plain data that the stepper draws."""

import base64
import inspect
import linecache
import math
import textwrap
from collections.abc import Callable, Hashable
from itertools import pairwise, takewhile
from typing import Any, TypeVar

import numpy as np

from tinygrad_edu.runs.findings import Finding, check_up
from tinygrad_edu.runs.findings.blame import verdicts
from tinygrad_edu.runs.findings.evidence import AlongUpdate, Dependence, Evidence, Order, TwoWays
from tinygrad_edu.runs.masks import masked_values
from tinygrad_edu.runs.overview import opens_with_overview, overview_of
from tinygrad_edu.runs.record import (
    Argument,
    BackStep,
    Call,
    Event,
    Failure,
    Leaf,
    Part,
    Row,
    RuleInfo,
    Run,
    Step,
    Sweep,
    Work,
)
from tinygrad_edu.runs.summary import Summary
from tinygrad_edu.sites import Site
from tinygrad_edu.syllabus import lessons
from tinygrad_edu.widgets.chains import chain
from tinygrad_edu.widgets.chains.chain import number

MOST_THUMBNAILS = 1000  # about 400 bytes each

Key = TypeVar("Key", bound=Hashable)


class _Table(dict[Key | None, int | None]):
    """Looking a thing up gives its index in `converted`. It is converted and added the first time."""

    def __init__(self, convert: Callable[[Key], Any]) -> None:
        super().__init__({None: None})
        self.convert = convert
        self.converted: list[Any] = []

    def __missing__(self, key: Key) -> int:
        self.converted.append(self.convert(key))  # which may add others first
        index = self[key] = len(self.converted) - 1
        return index


def _present(**fields: Any) -> Any:
    """A dict without the fields that are None or False."""
    return {name: value for name, value in fields.items() if value is not None and value is not False}


def to_chain(run: Run, findings: list[Finding]) -> chain.Chain:
    """The run as the stepper takes it, with these findings marked."""
    return _Exporter(run).export(findings)


class _Exporter:
    def __init__(self, run: Run) -> None:
        self.run, self.thumbnails, self.masked = run, 0, masked_values(run)
        self.sites, self.rules, self.values = _Table(_site), _Table(_rule), _Table(self.value)
        self.calls: _Table[Call] = _Table(
            lambda c: _present(name=c.name, kind=c.kind, parent=self.calls[c.parent])
        )
        self.leaves: _Table[Leaf] = _Table(
            lambda x: _present(name=x.name, parameter=x.is_parameter, tracked=x.tracked)
        )
        # Earlier steps go first, so that a place on the timeline is just a count of the steps before it.
        self.step_index = {step: index for index, step in enumerate([*run.earlier[::-1], *run.steps()])}
        self.sweep_index = {sweep: index for index, sweep in enumerate(run.sweeps())}
        self.event_index = {
            event: index for index, event in enumerate(run.events("write", "optimizer", "cut"))
        }
        self.named = _named_steps(run)
        self.steps_before: dict[Row, int] = {}
        count = len(run.earlier)
        for entry in run.timeline:
            self.steps_before[entry] = count
            count += isinstance(entry, Step)

    def export(self, findings: list[Finding]) -> chain.Chain:
        training = (
            overview_of(self.run, findings, self.place) if self.run.curves.steps or self.run.is_long else None
        )
        result: chain.Chain = _present(
            steps=[self.step(step) for step in self.step_index],
            events=[self.event(event) for event in self.event_index],
            sweeps=[self.sweep(sweep) for sweep in self.sweep_index],
            findings=[self.finding(finding) for finding in findings],
            error=self.failure(self.run.failure) if self.run.failure else None,
            blame=self.blame(findings) if findings else None,
            truncated=self.run.truncated or None,
            check_up=check_up(self.run)._asdict() if not findings and self.run.curves.steps > 1 else None,
            notices=list(self.run.notices) or None,
            overview=training if opens_with_overview(self.run) else None,
            short_training=None if opens_with_overview(self.run) else training,
            # The lookups above have filled these tables.
            sites=self.sites.converted,
            rules=self.rules.converted,
            calls=self.calls.converted,
            values=self.values.converted,
            leaves=self.leaves.converted,
        )
        return result

    def place(self, row: Row) -> chain.Place:
        if isinstance(row, BackStep):
            return {"step": self.step_index[row.step], "sweep": self.sweep_index[row.sweep]}
        if isinstance(row, Step):
            return {"step": self.step_index[row]}
        return (
            {"sweep": self.sweep_index[row]} if isinstance(row, Sweep) else {"event": self.event_index[row]}
        )

    def source(self, source: Step | Leaf | None) -> dict[str, Any]:
        return (
            {"step": self.step_index[source]} if isinstance(source, Step) else {"leaf": self.leaves[source]}
        )

    def argument(self, x: Argument) -> Any:
        value, cut = self.values[x.value], self.event_index[x.cut] if x.cut else None
        if value is not None and cut is None and isinstance(x.source, Step):  # a short cut for most
            return {"name": x.name, "value": value, "step": self.step_index[x.source]}
        return _present(name=x.name, value=value, text=x.text or None, cut=cut, **self.source(x.source))

    def step(self, step: Step) -> Any:
        return _present(
            name=step.name,
            inputs=[self.argument(x) for x in step.inputs],
            output=self.values[step.output],
            variable=step.variable if step in self.named else None,
            site=self.sites[step.site],
            inside=self.sites[step.inside],
            rule=self.rules[step.rule],
            call=self.calls[step.call],
            tracked=step.tracked,
            saved=step.saved_bytes or None,
            earlier=step.earlier,
            **_work(step.work),
        )

    def event(self, event: Event) -> Any:
        subject = self.source(event.subjects[0]) if len(event.subjects) == 1 else {}
        updates = [
            {"leaf": self.leaves[leaf], "value": self.values[value], "change": self.values[change]}
            for leaf, (value, change) in event.updates.items()
        ]
        what = _present(
            kind=event.kind, name=event.name, detail=event.detail or None, updates=updates or None
        )
        if event.kind == "cut":
            what["subjects"] = [self.source(source) for source in event.subjects]
        return what | self.when_and_where(event) | _present(**subject)

    def when_and_where(self, entry: Event | Sweep) -> dict[str, Any]:
        return {
            "before": self.steps_before[entry],
            "position": entry.position,
            "site": self.sites[entry.site],
        }

    def parts(self, parts: list[Part]) -> Any:
        if len(parts) < 2:
            return None
        return [
            {"step": self.step_index[part.sender.step], "value": self.values[part.value]} for part in parts
        ]

    def back(self, back: BackStep) -> Any:
        # A pullback that failed may not have got to its later inputs, so nothing is said of those.
        count = len(back.step.inputs) if back.status == "ok" else max(back.returned, default=-1) + 1
        returned = [
            self.values[back.returned[i]] if i in back.returned else "not needed" for i in range(count)
        ]
        return _present(
            step=self.step_index[back.step],
            status=back.status,
            received=self.values[back.received],
            parts=self.parts(back.parts),
            returned=returned or None,
            **_work(back.work),
        )

    def sweep(self, sweep: Sweep) -> Any:
        gradients = [
            _present(
                leaf=self.leaves[leaf],
                value=self.values[total.value],
                parts=self.parts(total.parts),
                grad=self.values[sweep.grads.get(leaf)],
            )
            for leaf, total in sweep.gradients.items()
        ]
        steps = [self.back(back) for back in sweep.steps]
        purpose = None if sweep.purpose == "plain" else sweep.purpose
        return _present(
            **self.when_and_where(sweep), steps=steps, gradients=gradients or None, purpose=purpose
        )

    def value(self, value: Summary) -> chain.Summary:
        row: chain.Summary = {"shape": value.shape, "dtype": value.dtype, "device": value.device}
        if value.norm is not None:
            row["norm"] = number(value.norm)
        if value.low is not None and value.high is not None:
            row["min"], row["max"] = number(value.low), number(value.high)
        if value.nans:
            row["nans"] = value.nans
        if value.infs:
            row["infs"] = value.infs
        if value in self.masked:
            row["masked"] = True
        if not value.norm and value.is_zero:
            row["zero"] = True
        if value.glimpse is None:
            return row
        if value.size <= chain.FEW_VALUES:
            row["values"] = [number(x) for x in value.glimpse.tolist()]
        elif self.thumbnails < MOST_THUMBNAILS:
            self.thumbnails += 1
            row["thumbnail"] = _thumbnail(value)
        return row

    def finding(self, finding: Finding) -> Any:
        where = {"site": self.sites[finding.site], "place": self.place(finding.origin)}
        more = _present(evidence=self.evidence(finding.evidence), lesson=_reading(finding.lesson))
        return {"kind": finding.kind, "message": finding.message, "advice": finding.advice, **where, **more}

    def evidence(self, evidence: Evidence | None) -> chain.Evidence | None:
        match evidence:
            case Order(moments):
                shown = [
                    _present(name=name, site=self.sites[site], note=note or None)
                    for name, site, note in moments
                ]
                return {"kind": "order", "moments": shown}
            case Dependence(unit, moved, wrong):
                shares = [[float(f"{x:.2g}") for x in row] for row in moved / (moved.max() or 1)]
                return {"kind": "dependence", "unit": unit, "moved": shares, "wrong": wrong.tolist()}
            case TwoWays(titles, rows):
                numbers = [(what, number(first), number(second)) for what, first, second in rows]
                return {"kind": "two ways", "titles": titles, "rows": numbers}
            case AlongUpdate(losses, tried):
                return {
                    "kind": "along an update",
                    "losses": [(number(times), number(loss)) for times, loss in sorted(losses.items())],
                    "tried": [(name, list(map(number, its))) for name, its in tried.items()],
                }
        return None

    def failure(self, failure: Failure) -> Any:
        step = next((step for step in self.run.both_passes() if step.failure is failure), None)
        return _present(
            type=failure.type,
            message=failure.message,
            note=failure.note,
            place=self.place(step) if step else None,
            site=self.sites[step.site if step else failure.site],
        )

    def blame(self, findings: list[Finding]) -> chain.Blame:
        guilty, innocent = verdicts(self.run, findings)
        return {
            "guilty": [self.place(row) for row in guilty],
            "innocent": [
                {"why": why, "places": list(map(self.place, rows))} for why, rows in innocent.items()
            ],
        }


def _reading(lesson: str) -> chain.Reading | None:
    title = next((each.title for each in lessons() if each.path == lesson), "A worked example")
    return {"title": title, "path": lesson} if lesson else None


def _named_steps(run: Run) -> set[Step]:
    """One call may take several steps, and only the output of the last goes into the variable."""
    return {
        step
        for step, following in pairwise([*run.steps(), None])
        if step and step.variable and step.pullback_of is None
        if not (following and _continues(step, following))
    }


def _continues(step: Step, following: Step) -> bool:
    """Whether the call on `step`'s line goes on. A Sequential may go on in a stage that the user wrote."""
    if (following.variable, following.site) == (step.variable, step.site):
        return True
    called_by_the_line = takewhile(lambda call: not call.is_users, step.call.outwards() if step.call else ())
    return following.call is not None and not set(called_by_the_line).isdisjoint(following.call.outwards())


def _work(work: Work) -> dict[str, Any]:
    if not any(work):
        return {}
    counts = {"kernels": list(work.kernels), "transfers": work.transfers, "scalar_reads": work.scalar_reads}
    return {name: count for name, count in counts.items() if count}


def _site(site: Site) -> chain.Site:
    return {"function": site.function, "file": site.file_label, "line": site.line, "source": site.source}


def _rule(rule: RuleInfo) -> Any:
    start = rule.definition  # its file has no lines if it was typed at a prompt, or made by exec
    lines = linecache.getlines(start.filename)[start.line - 1 :] if start else []
    source = textwrap.dedent("".join(inspect.getblock(lines)))
    return _present(pullback=rule.pullback, formula=rule.formula, source=source, user=rule.is_users)


def _thumbnail(value: Summary) -> chain.Thumbnail:
    cells = np.asarray(value.glimpse, np.float64)
    finite = cells if value.is_finite else np.where(np.isfinite(cells), cells, 0)
    scale = float(np.abs(finite).max())
    levels = np.rint(finite / (scale or 1) * 126).astype(np.int8)
    if not value.is_finite:
        levels[cells == np.inf], levels[cells == -np.inf], levels[np.isnan(cells)] = 127, -127, -128
    rows, columns = cells.shape
    slice_name = f"[{', '.join('0' * (len(value.shape) - 2))}]" if len(value.shape) > 2 else ""
    sampled = "sampled" if cells.size < math.prod(value.shape[-2:]) else ""
    return {
        "rows": rows,
        "columns": columns,
        "scale": float(f"{scale:.4g}"),
        "cells": base64.b64encode(levels.tobytes()).decode(),
        "caption": ", ".join(filter(None, [slice_name, sampled])),
    }
