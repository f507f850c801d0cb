"""The backward sweep: hand a cotangent from the loss back to the leaves, one pullback at a time."""

from collections.abc import Container, Iterator
from heapq import heappop, heappush

import numpy as np

from tinygrad_edu.devices import as_array, device_of, is_array, kernels_for
from tinygrad_edu.engine.errors import BadCotangentError, GraphFreedError
from tinygrad_edu.engine.explain import backward_error
from tinygrad_edu.engine.mode import mode
from tinygrad_edu.engine.saved import require_unchanged, saves_anything
from tinygrad_edu.engine.tensor import Node, Step, Tensor, describe
from tinygrad_edu.rules.types import Array, At, Shape


class Pending:
    """The cotangents that have arrived so far, summed for each node, and the steps that wait to run."""

    def __init__(self) -> None:
        self.totals: dict[Node, Array] = {}
        self.queue: list[tuple[int, Step]] = []
        self.ours: set[Node] = set()  # totals that we allocated, and so may add to in place

    def add(self, node: Node, dx: Array | At) -> None:
        total = self.totals.get(node)
        if total is None and isinstance(node, Step):
            heappush(self.queue, (-node.time, node))
        if isinstance(dx, At):
            buffer = self._own_total(node, like=dx.values)
            kernels_for(buffer).scatter_add(buffer, dx.index, dx.values)
        else:
            self.totals[node] = dx if total is None else total + dx  # not +=: others may hold that array

    def _own_total(self, node: Node, like: Array) -> Array:
        """The total so far, in memory that may be written to. However many pieces come, it is made once."""
        total = self.totals.get(node)
        if total is None or node not in self.ours or total.dtype != like.dtype:
            zeros = np.zeros(node.shape, like.dtype, like=as_array(like))
            total = zeros if total is None else zeros + total
            self.ours.add(node)
        self.totals[node] = as_array(total)
        return self.totals[node]

    def pop_latest(self) -> tuple[Step, Array]:
        """Whatever used a step's output came after it. So the latest step has all that it will ever get."""
        _, step = heappop(self.queue)
        return step, self.totals.pop(step)


def sweep(root: Node, seed: Array, free: bool, wanted: Container[Node] | None = None) -> dict[Tensor, Array]:
    """The gradient of each leaf that `root` depends on, given `seed` as the cotangent of `root`."""
    observer = mode.observer
    pending, gradients = Pending(), {}
    drift: dict[Node, Step] = {}  # for a cotangent of the wrong dtype, the step where that began
    pending.add(root, seed)
    if observer:
        observer.sweep_starts(root, seed)

    with np.errstate(all="ignore"):
        while pending.queue:
            step, dy = pending.pop_latest()
            if step.retained and (output := step.retained()) is not None:
                gradients[output] = dy
            try:
                for node, dx in run_pullback(step, dy, wanted):
                    values = dx.values if isinstance(dx, At) else dx
                    if values.dtype != node.dtype:  # let it travel on, but remember where it began
                        drift.setdefault(node, drift.get(step, step))
                    if isinstance(node, Tensor):
                        require_like(node, values)
                    pending.add(node, dx)
            except Exception as cause:
                error = backward_error(step, dy, cause, drift)
                if observer:
                    observer.sweep_ends({}, error)
                raise error from None
            if observer:
                observer.pullback_ends()
            # As in PyTorch, a step that saved nothing has nothing to free, and may be swept again.
            if free and saves_anything(step.pullback):
                step.pullback = None

    gradients |= {leaf: total for leaf, total in pending.totals.items() if isinstance(leaf, Tensor)}
    if observer:
        observer.sweep_ends(gradients, None)
    return gradients


def run_pullback(step: Step, dy: Array, wanted: Container[Node] | None) -> Iterator[tuple[Node, Array | At]]:
    """Each input of `step` that needs a gradient, with its cotangent."""
    observer = mode.observer
    if observer:
        observer.pullback_starts(step, dy)
    if step.pullback is None:
        raise GraphFreedError("an earlier backward() has freed the values that it saved")
    require_unchanged(step)
    for position, (node, dx) in enumerate(zip(step.inputs, step.pullback(dy), strict=True)):
        if node is None or (wanted is not None and node not in wanted):
            continue
        cotangent: Array = dx() if callable(dx) else dx
        if cotangent is not None and not (is_array(cotangent) and cotangent.shape == node.shape):
            cotangent = fit_shape(cotangent, node.shape, step.shape, position)
        if observer:
            observer.pullback_returns(position, cotangent)
        if cotangent is not None:
            yield node, cotangent


def fit_shape(dx: Array | At, shape: Shape, output_shape: Shape, position: int) -> Array | At:
    """Undo broadcasting: an element that was copied many times gets the sum of its copies' cotangents."""
    values = dx.values if isinstance(dx, At) else dx
    if not is_array(values):
        raise BadCotangentError(f"cotangent {position + 1} is a {type(values).__name__}, not an array")
    if isinstance(dx, At):
        return dx
    padded = (1,) * (dx.ndim - len(shape)) + shape
    stretched = tuple(axis for axis in range(dx.ndim) if padded[axis] != dx.shape[axis])
    if dx.shape != output_shape or len(padded) > dx.ndim or any(padded[axis] != 1 for axis in stretched):
        raise BadCotangentError(
            f"cotangent {position + 1} has shape {dx.shape}, but its input has shape {shape}"
        )
    return dx.sum(stretched).reshape(shape)


def require_like(leaf: Tensor, dx: Array) -> None:
    """Casting here would make a wrong rule look right."""
    array = leaf.array
    if dx.dtype != array.dtype or (type(dx) is not type(array) and device_of(dx) is not device_of(array)):
        raise RuntimeError(f"a leaf that is {describe(array)} refuses a gradient that is {describe(dx)}")
