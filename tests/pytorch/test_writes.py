"""Random programs of views and in-place writes give PyTorch's numbers or a clear error, and nothing else.

PyTorch runs with hooks that copy whatever it saves. So where it would refuse an overwritten value, it gives
the true gradient instead, and we are held to that.
"""

import random
import re
from collections import Counter

import pytest
import torch

import tinygrad_edu as tg
from tests.pytorch.twins import assert_same, twin

VIEWS = [
    "{a}[0]", "{a}[1:]", "{a}[..., :1]", "{a}[::2]", "{a}.transpose(0, -1)", "{a}.view(-1)", "{a}[None]",
    "{a}.squeeze()", "{a}.expand(2, *{a}.shape)", "{a}.detach()", "{a}.data",
]  # fmt: skip
VALUES = [
    "{a} + 1", "{a} * 2", "{a} * {b}", "{a} - {b}", "{a}.tanh()", "{a}.sin()", "{a}.relu()", "{a}.clone()",
    "{a}.sum(0)", "{a}[[0, 0]]", "lib.zeros_like({a})", "lib.stack([{a}, {a}])",
]  # fmt: skip
WRITES = [
    "{a} += 1", "{a} *= 0.5", "{a} += apart({b})", "{a} *= apart({b})", "{a} -= {b}.sum()", "{a}.relu_()",
    "{a}.zero_()", "{a}.copy_(apart({b}))", "{a}.clamp_(-0.4, 0.6)", "{a}[0] = {b}.mean()",
    "{a}[-1] = 3", "{a}[0] += {b}.mean()",
    "{a}[{a} > 0.1] = 0", "{a}[[0]] = {b}.sum()", "{a}[0] = {a}[-1].sin()", "{a}.masked_fill_({a} < 0.1, 2)",
]  # fmt: skip
TRAINING = ["({a} * {a}).sum().backward(retain_graph=True)", "optimizer.step()", "optimizer.zero_grad(False)"]
START = """
h, c = w + u, c.clone()
image = lib.nn.functional.conv2d(w.view(1, 1, 2, 2), k)[0]  # which we lay out unlike PyTorch
optimizer = lib.optim.SGD([w, u], lr=0.1, momentum=0.5)
"""
CLEAR = "overwritten in place|is a view|a view of|cannot be written to|no history"
PROGRAMS = 1000


def statement(draw, names):
    a, b = draw.choice(names[-4:] if draw.random() < 0.5 else names), draw.choice(names)
    kind = draw.choices([VIEWS, VALUES, WRITES, TRAINING], [4, 3, 5, 1])[0]
    line = draw.choice(kind).format(a=a, b=b)
    if kind in (VIEWS, VALUES):
        line = f"t{len(names)} = {line}"
    return f"with lib.no_grad(): {line}" if kind is not TRAINING and draw.random() < 0.15 else line


def failure(line, scope):
    try:
        exec(line, scope)
    except (RuntimeError, IndexError) as error:
        return error
    return None


def state(scope, names):
    return [scope[name].detach() for name in names], scope["w"].grad, scope["u"].grad


def run_program(seed, device, lines):
    """Gives how the program ended, and leaves its text in `lines`."""
    draw = random.Random(seed)
    torch.manual_seed(seed)
    theirs = {name: torch.randn(2, 2, dtype=torch.float64, requires_grad=name != "c") for name in "wuc"}
    theirs["k"] = torch.randn(2, 1, 1, 1, dtype=torch.float64)
    # PyTorch's result is undefined if a write overlaps its source, so it gets a copy. We get no such help.
    ours = twin(theirs, device) | {"lib": tg, "apart": lambda x: x}
    theirs |= {"lib": torch, "apart": torch.clone}
    exec(START, ours), exec(START, theirs)
    names = ["w", "u", "c", "image", "h"]
    for turn in range(12):
        line = statement(draw, names)
        if turn == 11:
            line = f"(w.sum() + {draw.choice(names)}.sin().sum() + {names[-1]}.cos().sum()).backward()"
        lines.append(line)
        if refusal := failure(line, theirs):
            if re.search("view size is not|refer to a single memory|base or another view", str(refusal)):
                return "beyond PyTorch"  # limits of its layouts, which we do not share
            assert failure(line, ours), f"PyTorch refuses: {refusal}"
            if "backward" in line or "+=" in line:
                return "both refuse"  # PyTorch may have done a part of it
        elif refusal := failure(line, ours):
            assert re.search(CLEAR, str(refusal)), refusal
            return "we refuse"
        elif f"t{len(names)}" in theirs:
            names.append(f"t{len(names)}")
        assert_same(state(ours, names), state(theirs, names))
    return "agrees"


@pytest.mark.filterwarnings("ignore:Use of .* on expanded tensors")
def test_random_programs(device, scalar_indexing):
    endings = Counter()
    for seed in range(PROGRAMS if device == "cpu" else PROGRAMS // 5):
        lines = []
        try:
            with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda saved: saved):
                endings[run_program(seed, device, lines)] += 1
        except AssertionError as error:
            pytest.fail("\n".join([f"seed {seed}: {error}", *lines]))
    print(endings)
    assert endings["agrees"] > endings.total() / 3, endings  # so refusing everything cannot pass
