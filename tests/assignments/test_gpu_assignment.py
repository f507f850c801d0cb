import re

import pytest

from tests.assignments.marking import altered, editable, every_seed, mark, source
from tinygrad_edu.course.assignments import ports


def told(seed, part, work):
    return mark(source("gpu", seed), work, only=part).lost[part]


ANSWERS = {
    "the model as it was": ("model", "Model = CpuModel", "must be registered"),
    "the loss as it was": ("loss", "loss_fn = cpu_loss", "Single elements"),
    "the report as it was": ("report", "report = cpu_report", "Single elements"),
    "the loss on the CPU": (
        "loss",
        "loss_fn = lambda p, t: cpu_loss(p.cpu(), t.cpu()).to(p.device)",
        "Copies back to the CPU",
    ),
    "a hard-coded loss": ("loss", "loss_fn = lambda p, t: (p * 0).sum() + 1.5", "differs"),
    "a loss with no history": ("loss", "loss_fn = lambda p, t: cpu_loss(p, t).detach()", "no history"),
    "the report on the CPU": ("report", "report = lambda s, y: cpu_report(s.cpu(), y.cpu())", "budget of 1"),
    "the report after one big copy": (
        "report",
        "def report(s, y):\n"
        "    both = tg.cat([s, y.float().unsqueeze(1)], dim=1).cpu()\n"
        "    return cpu_report(both[:, :-1], both[:, -1].long())",
        "still a loop",
    ),
    "training on the CPU": (
        "training",
        "def train(model, x, y, epochs, device):\n"
        "    history = cpu_train(model.cpu(), x, y, epochs)\n"
        "    model.to(device)\n"
        "    return history",
        "Copies back to the CPU",
    ),
    "the history without the training": (
        "training",
        "from copy import deepcopy\ntrain = lambda m, x, y, epochs, _: cpu_train(deepcopy(m), x, y, epochs)",
        "A trained weight differs",
    ),
}


@every_seed
@pytest.mark.parametrize("answer", ANSWERS)
def test_a_shortcut_costs_its_part_and_is_named(seed, answer):
    part, code, message = ANSWERS[answer]
    assert message in told(seed, part, {f"{part}-answer": code})


SLIPS = {
    "a tensor made on the CPU": ("model", ", device=x.device", "", "wrong device"),
    "a device named outright": ("model", "x.device", '"sim"', "wrong device"),
    "a constant left behind": ("model", "self.register_buffer(", "setattr(self, ", "wrong device"),
    "a constant dropped": ("model", " * self.scale", "", "differs"),
    "a float64 loss": (
        "loss",
        "### END SOLUTION",
        "\nf = loss_fn\nloss_fn = lambda *a: f(*a).double()",
        "float64",
    ),
    "a tensor for a list": ("report", ".tolist()", "", "plain Python numbers"),
    "a transfer for each batch": ("training", "loss.detach()", "loss.detach().cpu()", "Copies back"),
    "the data left behind": ("training", "x, y = x.to(device), y.to(device)", "", "wrong device"),
}


@every_seed
@pytest.mark.parametrize("slip", SLIPS)
def test_a_slip_costs_its_part_and_is_named(seed, slip):
    part, old, new, message = SLIPS[slip]
    assert message in told(seed, part, altered("gpu", seed, f"{part}-answer", old, new))


@every_seed
def test_a_deleted_layer_is_noticed(seed):
    code = editable(source("gpu", seed))["model-answer"]
    code = re.sub(
        r"return self.head\((.*)\)|self.gate\(x\)", lambda m: f"return {m[1]}" if m[1] else "x", code
    )
    assert re.search("differs|has shape|no gradient", told(seed, "model", {"model-answer": code}))


@every_seed
def test_other_right_answers_pass(seed):
    work = editable(source("gpu", seed))
    work["model-answer"] = work["model-answer"].replace(", device=x.device)", ").to(x.device)")
    work["report-answer"] = work["report-answer"].replace(", device=labels.device)", ").to(scores.device)")
    work["training-answer"] = work["training-answer"].replace(".tolist()", ".cpu().numpy().tolist()")
    assert mark(source("gpu", seed), work).lost == {}


@pytest.mark.parametrize("turn", range(4))
def test_every_port_in_the_pool_passes(turn, monkeypatch):
    for name in ("MODELS", "LOSSES", "REPORTS", "OPTIMIZERS", "PREPARATIONS", "SUMMARIES"):
        pool = getattr(ports, name)
        assert len(pool) <= 4
        monkeypatch.setattr(ports, name, [pool[turn % len(pool)]])
    marks = mark(source.__wrapped__("gpu", turn))
    assert (marks.score, marks.lost) == (18, {})
