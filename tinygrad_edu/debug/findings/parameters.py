"""Parameters that do not train as they should: unregistered-parameter, not-optimized and stale-gradient."""

from collections.abc import Iterator

from tinygrad_edu.debug.findings.finding import Finding
from tinygrad_edu.debug.findings.paths import names_of, with_pullbacks
from tinygrad_edu.debug.run import Event, Leaf, Op, Row, Run


def _unregistered(run: Run) -> dict[Leaf, Op]:
    """Each unregistered parameter, with its first use. A frozen one may have been hidden on purpose."""
    first_uses: dict[Leaf, Op] = {}
    for op in run.ops():
        for leaf in op.unregistered:
            if leaf.tracked and op.grad_enabled:
                first_uses.setdefault(leaf, op)
    return first_uses


def unregistered_parameter(run: Run) -> Iterator[Finding]:
    if first_uses := _unregistered(run):
        op = next(iter(first_uses.values()))
        outermost = op.call.path.split(".")[0] if op.call else "the model"
        yield Finding(
            "unregistered-parameter",
            f"{outermost} uses {names_of(first_uses)}, which its parameters() does not list. "
            "What is not listed is not moved by .to(), not saved, and not given to the optimizer.",
            "Hold layers as attributes of a Module, or in nn.ModuleList: not in a plain list, "
            "dict or object.",
            op,
            with_pullbacks(run, first_uses.values()),
            _uses_registered,
        )


def _uses_registered(row: Row) -> str | None:
    if isinstance(row, Op) and not row.unregistered:
        return "Any parameter that this step uses is one that the model knows of."
    return None


def not_optimized(run: Run) -> Iterator[Finding]:
    steps = run.events("optimizer")
    updated = {leaf for event in (*steps, *run.events("write")) for leaf in event.subjects}
    orphans = {leaf for step in steps for leaf in step.orphans} - updated - _unregistered(run).keys()
    uses = [(op, x.source) for op in (run.ops() if orphans else ()) for x in op.inputs if x.source in orphans]
    if uses:
        op = uses[0][0]
        named = names_of(dict.fromkeys(leaf for _, leaf in uses if isinstance(leaf, Leaf)))
        yield Finding(
            "not-optimized",
            f"No optimizer holds {named}. The gradient is computed and never used, "
            "so that part does not learn.",
            "Build the optimizer from all the parameters, after the last change to the model. "
            "To freeze a layer on purpose, call .requires_grad_(False).",
            op,
            with_pullbacks(run, [op]),
        )


def stale_gradient(run: Run) -> Iterator[Finding]:
    for update in run.timeline:
        if isinstance(update, Event) and update.stale_since:
            yield Finding(
                "stale-gradient",
                "This backward() added to a gradient that an earlier update had used already. "
                f"So the update at line {update.site.line} goes by the sum of the old and the new.",
                "Clear the gradients between an update and the next backward(): "
                "optimizer.zero_grad(), or w.grad = None.",
                update.stale_since,
            )
