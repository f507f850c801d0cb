import sys

import pytest

from tests.assignments.marking import altered, editable, every_seed, mark, source

SLIPS = {
    "adds in place": (
        "totals[x] + dx if",
        "totals[x].__iadd__(dx) if",
        "shared-nodes",
        "beware of `+=`",
    ),
    "overwrites": ("totals[x] + dx if x in totals else dx", "dx", "shared-nodes", "along every path"),
    "starts from one": ("{root: dy}", "{root: np.ones_like(dy)}", "tree", "start from `dy`"),
    "float64": ("totals else dx", "totals else np.zeros(3) + dx", "tree", "should be float32"),
    "calls every thunk": (" or not x.needs_grad", "", "unneeded-thunks", "needs no gradient"),
    "hard-coded": ("return gradients", "return dict.fromkeys(gradients, dy)", "tree", "is right"),
    "returns every node": (
        "total = totals.pop(node)",
        "total = gradients[node] = totals[node]",
        "tree",
        "keys",
    ),
    "keeps its results": (
        "totals, gradients = {root: dy}, {}",
        "totals, gradients = {root: dy}, vars(sweep)",
        "tree",
        "keys",
    ),
}


@every_seed
@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_costs_its_part_and_is_named(seed, slip):
    old, new, part, message = SLIPS[slip]
    marks = mark(source("sweep", seed), altered("sweep", seed, "sweep-answer", old, new), only=part)
    assert message in marks.lost[part]


EVERY_PATH = """
def sweep(root, dy):
    gradients, stack = {}, [(root, dy)]
    while stack:
        node, dx = stack.pop()
        if node.pullback:
            stack += zip(node.inputs, node.pullback(dx))
        else:
            gradients[node] = gradients.get(node, 0) + dx
    return gradients
"""

RECURSIVE = """
import sys

def backward_order(root):
    sys.setrecursionlimit(10_000)
    seen, order = set(), []
    def visit(node):
        if node not in seen:
            seen.add(node)
            for x in node.inputs:
                visit(x)
            order.append(node)
    visit(root)
    return reversed(order)
"""

BREADTH_FIRST = """
def backward_order(root):
    order = [root]
    for node in order:
        order += [x for x in dict.fromkeys(node.inputs) if x not in order]
    return order
"""

THE_ENGINES = """
import tinygrad_edu as tg

def sweep(root, dy):
    nodes = backward_order(root)[::-1]
    leaves = [node for node in nodes if not node.inputs]

    def replay(*tensors):
        made = dict(zip(leaves, tensors))
        for node in nodes:
            if node.inputs:
                step = tg.operation(lambda *inputs: None)
                with tg.using_rule(step, lambda *inputs, node=node: (node.value, node.pullback)):
                    made[node] = step(*(made[x] for x in node.inputs))
        return made[root]

    cotangents = tg.pullback(replay, *(leaf.value for leaf in leaves))[1](dy)
    return {leaf: dx.numpy() for leaf, dx in zip(leaves, cotangents)}
"""


@every_seed
def test_following_every_path_is_enough_for_a_tree_alone(seed):
    marks = mark(source("sweep", seed), {"sweep-answer": EVERY_PATH}, only=("tree", "shared"))
    assert list(marks.lost) == ["shared-nodes"]
    assert "ran twice" in marks.lost["shared-nodes"] or "ran before" in marks.lost["shared-nodes"]
    assert "The graph:\n    v2 = mul(w0, w0)" in marks.lost["shared-nodes"]


@every_seed
def test_breadth_first_is_not_the_order(seed):
    marks = mark(source("sweep", seed), {"order-answer": BREADTH_FIRST}, only=("order", "shared"))
    assert "which uses it" in marks.lost["order"]
    assert "shared-nodes" in marks.lost


@every_seed
def test_recursion_costs_only_the_long_chain_even_with_a_higher_limit(seed):
    limit = sys.getrecursionlimit()
    try:
        marks = mark(source("sweep", seed), {"order-answer": RECURSIVE})
    finally:
        sys.setrecursionlimit(limit)
    assert list(marks.lost) == ["long-chain"]
    assert "Keep a list of the nodes still to visit" in marks.lost["long-chain"]


@every_seed
def test_the_engines_own_sweep_is_refused(seed):
    marks = mark(source("sweep", seed), {"sweep-answer": THE_ENGINES}, only=("tree", "shared"))
    assert ["calls `tinygrad_edu" in told for told in marks.lost.values()] == [True, True]


@every_seed
def test_the_answer_on_paper_is_what_the_sweep_gives_and_no_other(seed):
    right = mark(source("sweep", seed), only="on-paper").names
    found = right["sweep"](right["loss"], 1.0)
    assert right["on_paper"]() == (found[right["a"]], found[right["b"]])
    wrong = editable(source("sweep", seed))["on-paper-answer"].replace("return", "return 1 +")
    assert mark(source("sweep", seed), {"on-paper-answer": wrong}, only="on-paper").score == 0
