"""Questions and answers for lesson 09. If you are taking the lesson, this file spoils it."""

from collections.abc import Callable, Iterable

import tinygrad_edu as tg
from tinygrad_edu.course.content import Choice, Exercise, Question
from tinygrad_edu.course.expect import expect

QUESTIONS = {
    "turn-it-up": Question(
        "We train three times from the same seed, with a strength of 0, 0.5 and 1000. Which result would "
        "rule out that the term is merely too weak?",
        [
            Choice(
                "The three runs end with identical weights",
                "A weak gradient, made two thousand times stronger, would move something. Identical "
                "weights mean that the term adds nothing to the gradient.",
                right=True,
            ),
            Choice(
                "The experts are still unevenly loaded at 1000",
                "That would be suspicious, but it could be a poor formula, or too short a run.",
            ),
            Choice(
                "The loss is much higher at 1000",
                "It will be, since the term is added to it. That says nothing about the gradient.",
            ),
        ],
    ),
    "a-flag": Question(
        "A common repair is `tg.tensor(terms, requires_grad=True)`. With that as `collect`, what is `dw`?",
        [
            Choice(
                "1",
                "The new tensor gets a `.grad` of its own, and the cotangent stops there. The term now "
                "looks connected, and is as idle as before.",
                right=True,
            ),
            Choice("6", "That is the part that goes missing. The plain `w` in the loss is still connected."),
            Choice(
                "7",
                "The flag asks for a gradient for the *new* tensor. It does not say where its numbers came "
                "from.",
            ),
            Choice("None", "`w` still reaches the loss directly, by the first term."),
        ],
    ),
}

Terms = dict[str, tg.Tensor]

IDLE = {
    "copied": "Its numbers were copied into a new tensor.",
    "flagged": "It has `requires_grad`, but its history does not lead to a weight.",
    "rounded": "It leads to a weight, but the gradient that arrives is all zeros.",
}
WORKING = {
    "both": "It gives both weights a gradient.",
    "one": "It reaches only one of the weights, but that is enough.",
    "balanced": "Its gradient is not zero, though the elements add up to zero.",
    "zero": "Its value is 0, but its gradient is not.",
    "faint": "Its gradient is tiny, but it is not zero.",
}


def terms_and_weights() -> tuple[Terms, list[tg.Tensor]]:
    a, b = tg.tensor([1.0, 2.0], requires_grad=True), tg.tensor([0.5, -1.5], requires_grad=True)
    shared = tg.tanh(a * b)
    terms = {
        "both": (shared**2).sum(),
        "copied": tg.tensor([shared.sum()]).mean(),
        "flagged": tg.tensor([shared.sum()], requires_grad=True).mean(),
        "one": b[0] ** 2,
        "rounded": tg.round(3 * shared).sum(),
        "balanced": a[0] - a[1],
        "zero": a.sum() - 3,
        "faint": 1e-12 * shared.sum(),
    }
    return terms, [a, b]


def check_idle_terms(idle_terms: Callable[[Terms, list[tg.Tensor]], Iterable[str]]) -> None:
    answer = idle_terms(*terms_and_weights())
    expect(isinstance(answer, Iterable) and not isinstance(answer, str), "Return a list of the terms' names.")
    names = list(answer)
    expect(
        all(isinstance(name, str) and name in IDLE | WORKING for name in names),
        "Return the names of the terms, which are the keys of the dict.",
    )
    for name, why in WORKING.items():
        expect(name not in names, f"You called a working term idle. {why}")
    for name, why in IDLE.items():
        expect(name in names, f"You missed an idle term. {why}")


EXERCISES = {
    "idle-terms": Exercise(
        check=check_idle_terms,
        hints=[
            "No flag can tell you. Run the backward pass for each term alone, and see what arrives.",
            "The terms share steps, and `backward()` adds to whatever is in `.grad` already.",
        ],
        solution="""
            def idle_terms(terms, weights):
                idle = []
                for name, term in terms.items():
                    for weight in weights:
                        weight.grad = None
                    if term.requires_grad:
                        term.backward(retain_graph=True)
                    if not any(w.grad is not None and (w.grad != 0).any() for w in weights):
                        idle.append(name)
                return idle
        """,
        explanation="Each term gets a sweep of its own, from cleared gradients. Run it once on a fresh "
        "model: later in training, a sound term can have a zero gradient because it is satisfied.",
        success="It finds the copied term, the flagged one and the flat one, and accuses no other.",
    ),
}
