"""Runs a student's port beside the CPU's version, and counts what it asks of the simulated GPU."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

import tinygrad_edu as tg
from tinygrad_edu.course.assignments.tools.base import NotYet, checker, require

input_stream = np.random.RandomState(0)


def numbers(*shape: int) -> tg.Tensor:
    return tg.tensor(input_stream.normal(0, 1.5, shape).astype(np.float32))


def classes(count: int, kinds: int) -> tg.Tensor:
    """Random labels, with each kind among them."""
    return tg.tensor(input_stream.permutation(np.arange(count, dtype=np.int64) % kinds))


def within_budget(run: Callable[[], Any], to_device: int, to_host: int = 0) -> Any:
    """The result of `run`, if it stays within these numbers of transfers and takes no single elements."""
    try:
        with tg.allow_scalar_indexing(), tg.count_work() as work:
            result = run()
    except tg.DeviceMismatchError as error:
        raise NotYet(f"Something is on the wrong device: {error}") from None
    elements = work.scalar_reads + work.scalar_writes
    require(not elements, f"Single elements of GPU tensors were indexed {elements} times. Use whole tensors.")
    require(
        work.to_host <= to_host,
        f"Copies back to the CPU: {work.to_host}, for a budget of {to_host}. "
        "Each `.item()`, `.tolist()`, `.cpu()` and `if` on a GPU tensor is one. "
        "So is indexing by a tensor or a mask, `gather` or `one_hot`: compare and multiply instead.",
    )
    require(
        work.to_device <= to_device,
        f"Copies to the GPU: {work.to_device}, for a budget of {to_device}. "
        "Move a tensor once and keep it there. A model's constants can travel with it, as buffers.",
    )
    return result


def require_same(what: str, yours: Any, right: Any) -> None:
    """Tensors on either device, or Python's numbers."""
    require(yours is not None, f"{what} is None.")
    if isinstance(right, tg.Tensor):
        require(isinstance(yours, tg.Tensor), f"{what} should be a tensor, not a {type(yours).__name__}.")
        require(yours.dtype == right.dtype, f"{what} is {yours.dtype}, not {right.dtype}.")
        yours, right = yours.detach().cpu().numpy(), right.detach().numpy()
    else:
        items = yours if isinstance(yours, list) else [yours]
        require(all(isinstance(x, int | float) for x in items), f"{what} should be in plain Python numbers.")
    require(np.shape(yours) == np.shape(right), f"{what} has shape {np.shape(yours)}, not {np.shape(right)}.")
    require(
        np.allclose(yours, right, rtol=1e-3, atol=1e-5),
        f"{what} differs from the CPU version's. Yours begins {np.ravel(yours)[:4]}, and that begins "
        f"{np.ravel(right)[:4]}. Compare the two on the CPU, where you can print what you like.",
    )


def value_and_gradient(f: Any, device: str, copies: int, x: tg.Tensor, *others: tg.Tensor) -> tuple[Any, Any]:
    x, rest = x.clone().to(device).requires_grad_(), [other.clone().to(device) for other in others]

    def both_passes() -> Any:
        y = f(x, *rest)
        require(isinstance(y, tg.Tensor), f"The result should be a tensor, not a {type(y).__name__}.")
        require(y.requires_grad, "The result has no history, so nothing could learn from it.")
        require(y.device == x.device, f"The input was on {x.device}, but the result is on {y.device}.")
        (y * y).sum().backward()
        return y

    return within_budget(both_passes, to_device=copies), x.grad


def require_same_passes(yours: Any, right: Any, device: str, copies: int, *inputs: tg.Tensor) -> None:
    value, gradient = value_and_gradient(yours, device, copies, *inputs)
    right_value, right_gradient = value_and_gradient(right, "cpu", copies, *inputs)
    require_same("The result", value, right_value)
    require_same("The gradient", gradient, right_gradient)


def require_no_loop(f: Any, *inputs: tg.Tensor) -> None:
    """Eight times the rows must not take many more function calls."""
    events: list[str] = []
    calls, before = [], sys.getprofile()
    for copies in (1, 8):
        batch = [tg.cat([x] * copies).to("sim") for x in inputs]
        events.clear()
        sys.setprofile(lambda frame, event, _: events.append(event))
        try:
            f(*batch)
        finally:
            sys.setprofile(before)
        calls.append(len(events))
    require(calls[1] < 2 * calls[0], "A larger batch takes more operations. Is there still a loop over rows?")


@checker
def check_model(yours: Any, right: Any, x: tg.Tensor, weights: int) -> str:
    for device in ("cpu", "sim"):
        seed, models = input_stream.randint(10**6), []
        for make in (yours, right):
            tg.manual_seed(seed)
            models.append(make())
        trainable = [p for p in models[0].parameters() if p.requires_grad]
        found = sum(p.numel() for p in trainable)
        require(
            found == weights,
            f"`parameters()` finds {found} trainable numbers, but the layers hold {weights}. "
            "Every layer must be registered, and no constant may become a weight.",
        )
        require_same_passes(models[0].to(device), models[1], device, 1, x)
        require(all(p.grad is not None for p in trainable), "One of the layers gets no gradient.")
    return "the same results and gradients on both devices, within budget"


@checker
def check_loss(yours: Any, right: Any, *inputs: tg.Tensor) -> str:
    for device in ("cpu", "sim"):
        require_same_passes(yours, right, device, 2, *inputs)
    require_no_loop(yours, *inputs)
    return "the same loss and gradient on both devices, within budget"


@checker
def check_report(yours: Any, right: Any, *inputs: tg.Tensor) -> str:
    def run_on(device: str) -> Any:
        moved = [x.clone().to(device) for x in inputs]
        return within_budget(lambda: yours(*moved), to_device=2, to_host=1)

    for device in ("cpu", "sim"):
        require_same("The report", run_on(device), right(*inputs))
    require_no_loop(yours, *inputs)
    return "the same report on both devices, within budget"


@checker
def check_training(yours: Any, right: Any, x: tg.Tensor, y: tg.Tensor, epochs: int) -> str:
    seed = input_stream.randint(10**6)

    def new_model() -> tg.nn.Module:
        tg.manual_seed(seed)
        return tg.nn.Sequential(tg.nn.Linear(x.shape[1], 8), tg.nn.Tanh(), tg.nn.Linear(8, 1))

    def run_on(device: str) -> tuple[tg.nn.Module, Any]:
        model = new_model().to(device)
        return model, within_budget(lambda: yours(model, x.clone(), y.clone(), epochs, device), 2, 1)

    trained = new_model()
    history = right(trained, x, y, epochs)
    for device in ("cpu", "sim"):
        model, your_history = run_on(device)
        require_same("The history", your_history, history)
        for weight, right_weight in zip(model.parameters(), trained.parameters(), strict=True):
            require_same("A trained weight", weight, right_weight)
    return f"the same history and weights after {epochs} epochs, within budget"
