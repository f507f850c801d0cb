"""The observer that writes down what the engine does. It only reads, so recording changes no result."""

import inspect
import reprlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tinygrad_edu.debug.ledger import Ledger
from tinygrad_edu.debug.naming import library_calls
from tinygrad_edu.debug.run import Argument, Back, Event, Gradient, Leaf, Op, Part, RuleInfo, Run, Sweep
from tinygrad_edu.debug.summary import summarise, summarise_cotangent
from tinygrad_edu.devices import device_of, is_array
from tinygrad_edu.engine import Step, Tensor
from tinygrad_edu.engine.saved import saved_arrays
from tinygrad_edu.engine.sites import LIBRARY, user_site
from tinygrad_edu.engine.tensor import Node
from tinygrad_edu.rules.types import Array, At, Pullback, Rule


class Recorder:
    """Its methods are those of the engine's `Observer`, which says when each is called."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.ledger = Ledger(run)
        self.rows = 0
        self._last_error: Exception | None = None
        self._sweeps: list[_OpenSweep] = []  # more than one only if a user's pullback starts a sweep

    def _add(self, entry: Op | Event | Sweep) -> None:
        self.run.timeline.append(entry)
        self.rows += 1

    def _call(self) -> Any:
        return self.ledger.running[-1][1] if self.ledger.running else None

    def _argument(self, name: str, value: Any) -> Argument:
        if isinstance(value, Tensor):
            return Argument(name, self.ledger.summary(value), self.ledger.source(value))
        return Argument(name, summarise(value)) if is_array(value) else Argument(name, text=_short(value))

    def call_starts(self, function: Callable[..., Any], args: Sequence[Any]) -> None:
        for arg in args:
            if isinstance(arg, Tensor):
                self.ledger.source(arg)  # named now, while the caller's variable for it is in sight
        self.ledger.running.append((function, self.ledger.call_of(function)))

    def call_ends(self) -> None:
        self.ledger.running.pop()

    def rule_starts(self) -> None:
        pass

    def rule_ends(
        self,
        name: str,
        rule: Rule,
        pullback: Pullback | None,
        inputs: Sequence[Any],
        options: Mapping[str, Any],
        output: Tensor,
    ) -> None:
        info = _rule_info(rule, pullback)
        named = [*zip(_input_names(info, len(inputs)), inputs, strict=True)]
        named += [(key, value) for key, value in options.items() if not isinstance(value, Tensor)]
        arguments = [self._argument(key, value) for key, value in named]
        op = Op(
            name, user_site(), arguments, self.ledger.summary(output), info, library_calls(), self._call()
        )
        if output.grad_fn:
            op.tracked = True
            op.saved_bytes = sum({id(array): array.nbytes for array in saved_arrays(pullback)}.values())
        self.ledger.made(output, op)
        self._add(op)

    def operation_fails(self, name: str, args: Sequence[Any], error: Exception) -> None:
        if error is not self._last_error:  # the operations around the failing one report it too
            self._last_error = error
            flat = [item for arg in args for item in (arg if _holds_tensors(arg) else [arg])]
            arguments = [self._argument(f"x{i + 1}", value) for i, value in enumerate(flat)]
            self._add(
                Op(name, user_site(), arguments, None, via=library_calls(), call=self._call(), error=error)
            )

    def written(self, target: Tensor, source: Tensor | None) -> None:
        subject = self.ledger.source(target)
        self._add(Event("write", "write in place", user_site(), [subject]))
        if (
            source is not None
            and not target.requires_grad
            and isinstance(new := self.ledger.source(source), Op)
        ):
            self.ledger.set_source(target, new)

    def cut(self, how: str, sources: Sequence[Tensor], result: Tensor | None) -> None:
        if result is not None and len(sources) == 1 and isinstance(op := self.ledger.source(sources[0]), Op):
            self.ledger.set_source(result, op)
        if tracked := [self.ledger.source(source) for source in sources if source.requires_grad]:
            self._add(Event("cut", how, user_site(), tracked, "No gradient flows back through this."))

    def optimizer_steps(self, optimizer: Any) -> None:
        updated = [self.ledger.source(p) for p in optimizer.parameters() if p.grad is not None]
        detail = f"Updates {len(updated)} of its {len(optimizer.parameters())} parameters."
        self._add(Event("optimizer", f"{type(optimizer).__name__}.step", user_site(), updated, detail))

    def sweep_starts(self, root: Node, seed: Array) -> None:
        self._sweeps.append(_OpenSweep(self.ledger, root, seed))
        self._add(self._sweeps[-1].sweep)

    def pullback_starts(self, step: Step, dy: Array) -> None:
        self._sweeps[-1].start(step, dy)
        self.rows += 1

    def pullback_returns(self, position: int, dx: Array | At | None) -> None:
        self._sweeps[-1].deliver(position, dx)

    def pullback_ends(self) -> None:
        self._sweeps[-1].sweep.steps[-1].status = "ok"

    def sweep_ends(self, gradients: Mapping[Tensor, Array], error: Exception | None) -> None:
        self._last_error = error
        self._sweeps.pop().finish(gradients, error)


class _OpenSweep:
    """A sweep that is still running, with the cotangents that are on their way."""

    step: Step
    dy: Array

    def __init__(self, ledger: Ledger, root: Node, seed: Array) -> None:
        self.ledger, self.root, self.device = ledger, root, str(device_of(seed))
        self.sweep = Sweep(user_site())
        self.arrived: dict[Node, list[Part]] = {}
        self.sparse: set[Node] = set()  # these were sent an At, whose summary may be only a sketch
        self.ran: set[Step] = set()
        self.given_none: list[Node] = []

    def _total(self, node: Node, total: Array) -> Gradient:
        parts = self.arrived.pop(node, [])
        return Gradient(
            parts[0].value if len(parts) == 1 and node not in self.sparse else summarise(total), parts
        )

    def start(self, step: Step, dy: Array) -> None:
        self.step, self.dy = step, dy
        self.ran.add(step)
        op = self.ledger.swept_op(step, str(device_of(dy)))
        self.sweep.steps.append(Back(op, self.sweep, "failed", *self._total(step, dy)))  # until it ends

    def deliver(self, position: int, dx: Array | At | None) -> None:
        back, node = self.sweep.steps[-1], self.step.inputs[position]
        assert node is not None and back.received is not None
        if dx is None:
            back.returned[position] = None
            self.given_none.append(node)
            return
        value = back.returned[position] = (
            back.received if dx is self.dy else summarise_cotangent(dx, node.shape)
        )
        self.arrived.setdefault(node, []).append(Part(back, value))
        if isinstance(dx, At):
            self.sparse.add(node)

    def finish(self, gradients: Mapping[Tensor, Array], error: Exception | None) -> None:
        if error:
            self.sweep.steps[-1].error = error
        for tensor, total in gradients.items():
            if isinstance(leaf := self.ledger.source(tensor), Leaf):
                self.sweep.gradients[leaf] = self._total(tensor, total)
        for step in _steps_behind([self.root] if error else self.given_none):
            if step not in self.ran:
                parts = self.arrived.get(step, [])
                received = parts[0].value if len(parts) == 1 else None
                op = self.ledger.swept_op(step, self.device)
                self.sweep.steps.append(Back(op, self.sweep, "not reached", received, parts))


def _steps_behind(nodes: list[Node], limit: int = 10_000) -> list[Step]:
    """The steps that `nodes` depend on, in the order of a sweep."""
    steps = list(dict.fromkeys(node for node in nodes if isinstance(node, Step)))
    seen = set(steps)
    for step in steps:
        for node in step.inputs:
            if isinstance(node, Step) and node not in seen and len(steps) < limit:
                seen.add(node)
                steps.append(node)
    return sorted(steps, key=lambda step: -step.time)


def _holds_tensors(arg: Any) -> bool:
    return type(arg) in (list, tuple) and any(isinstance(item, Tensor) for item in arg)


def _rule_info(rule: Rule, pullback: Pullback | None) -> RuleInfo:
    code = getattr(rule, "__code__", None)
    name = getattr(pullback, "__name__", "pullback") if pullback else ""
    formula = inspect.cleandoc(pullback.__doc__ or "") if inspect.isfunction(pullback) else ""
    return RuleInfo(code, name, formula, is_users=code is None or not code.co_filename.startswith(LIBRARY))


def _input_names(rule: RuleInfo, count: int) -> list[str]:
    """The rule's own names for its inputs, where they line up with them."""
    names = rule.code.co_varnames[: rule.code.co_argcount] if rule.code else ()
    return list(names[:count]) if len(names) >= count else [f"x{i + 1}" for i in range(count)]


def _short(value: Any) -> str:
    if is_array(value):
        return f"{value.dtype} {value.shape}"
    if isinstance(value, slice):
        bounds = [value.start, value.stop] + ([] if value.step is None else [value.step])
        return ":".join("" if bound is None else str(bound) for bound in bounds)
    if type(value) is tuple:
        items = ["..." if item is ... else _short(item) for item in value[:8]]
        return f"({', '.join(items)}{',' * (len(value) == 1)})"
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return ", ".join(f"{key} {item}" for key, item in value._asdict().items())
    return (
        f"{value:.6g}"
        if isinstance(value, float)
        else reprlib.repr(value)
        if isinstance(value, str)
        else str(value)[:60]
    )
