"""Users' rules: what they may be given to, how one is chosen, and what it is handed."""

import numpy as np
import pytest

import tinygrad_edu as tg
from tests.helpers import leaf
from tinygrad_edu import nn
from tinygrad_edu.devices import device_of, is_array
from tinygrad_edu.engine.errors import AmbiguousRuleError


def claims(slope):
    """A rule for doubling, whose slope shows that it was the one used."""

    def rule(x):
        return 2 * x, lambda dy: (slope * dy,)

    rule.__name__ = f"claims_{slope}"
    return rule


@tg.operation
def double(x):
    return 2 * x


class Double(nn.Module):
    def forward(self, x):
        return 2 * x


@pytest.fixture
def slope(device):
    return lambda f, at=1.0: tg.gradient(f, tg.tensor(at, device=device))[0].item()


@pytest.fixture
def define():
    """define_rule, undone after the test."""
    given = []
    yield lambda *args, **kwargs: given.append(tg.define_rule(*args, **kwargs)) or given[-1]
    for rule in given:
        rule.remove()


@pytest.mark.parametrize(
    "f", [lambda x: x / 2, lambda x: x.div(2), lambda x: tg.div(x, 2), lambda x: x.clone().div_(2)]
)
def test_a_built_in_operation_however_it_is_written(f, slope):
    with tg.using_rule(tg.div, lambda a, b: (a / b, lambda dy: (7 * dy, None))):
        assert slope(f) == 7
    assert slope(f) == 0.5


def test_a_decorated_function_for_good(slope, define):
    assert slope(double) == 2
    rule = define(double, claims(7))
    assert slope(double) == 7
    rule.remove()
    assert slope(double) == 2


def test_a_module_or_its_class(slope):
    class Child(Double):
        pass

    one, other = Double(), Child()

    def rule(module, x):
        return 2 * x, lambda dy: (None, 7 * dy)

    with tg.using_rule(one, rule):
        assert (slope(one), slope(other)) == (7, 2)
    with tg.using_rule(Double, rule):
        assert (slope(one), slope(other)) == (7, 7)


def test_a_modules_rule_answers_for_its_parameters(device):
    def rule(layer, x):
        w = layer.weight.array
        return x @ w.T + layer.bias.array, lambda dy: ({"bias": lambda: 7 * dy}, None)

    layer = nn.Linear(2, 1).to(device)
    with tg.using_rule(layer, rule):
        layer(tg.ones(2, device=device)).backward()
    assert (layer.bias.grad.tolist(), layer.weight.grad) == ([7], None)


def test_a_stage_of_a_sequential(slope):
    def stage(x):
        return 2 * x

    with tg.using_rule(stage, claims(7)):
        assert slope(nn.Sequential(stage, Double(), stage)) == 98
    with tg.using_rule(double, claims(7)):
        assert slope(nn.Sequential(double)) == 7


def test_a_condition_sees_the_callable_and_its_arguments(slope):
    with tg.using_rule(None, claims(7), when=lambda f, x, *rest: f is double and x > 0):
        assert (slope(double, 1.0), slope(double, -1.0), slope(tg.neg)) == (7, 2, -1)


def test_the_highest_priority_wins_and_then_a_block(slope, define):
    define(double, claims(3), priority=1)
    with tg.using_rule(double, claims(4)):
        assert slope(double) == 3
        with tg.using_rule(double, claims(5), priority=1):
            assert slope(double) == 5


def test_a_tie_names_both_rules(slope):
    with tg.using_rule(double, claims(3)), tg.using_rule(double, claims(4)):
        with pytest.raises(AmbiguousRuleError, match=r"claims_3 \(given at line.*claims_4 \(given at line"):
            slope(double)
        with tg.using_rule(double, claims(5), priority=1):
            assert slope(double) == 5


def test_running_a_cell_again_replaces_its_rule(slope, define):
    for claimed in 3, 4:
        cell = {"__name__": "__main__"}
        exec(f"def rule(x): return 2 * x, lambda dy: ({claimed} * dy,)", cell)
        define(double, cell["rule"])
    assert slope(double) == 4


def test_a_block_ends_with_an_exception_but_its_steps_keep_their_rule(slope, device):
    x = leaf(1.0, device)
    with pytest.raises(KeyError), tg.using_rule(double, claims(7)):
        y = double(x)
        raise KeyError
    y.backward()
    assert (x.grad.item(), slope(double)) == (7, 2)


def test_it_is_consulted_only_when_something_is_differentiated(device):
    asked = []
    tracked, constant = leaf(1.0, device), tg.tensor(1.0, device=device)
    with tg.using_rule(double, claims(7), when=lambda f, x: asked.append(f) or True):
        double(constant)
        with tg.no_grad():
            double(tracked)
        assert not asked
        double(tracked)
        assert len(asked) == 1
        tg.gradient(lambda x: x * double(constant), tracked)
        assert len(asked) == 2


def test_it_gets_the_arguments_as_written(device):
    seen = []

    def spy(a, b, **options):
        seen.append((a, b, options))
        return a, lambda dy: (dy, None)

    x, counts = leaf([1.0], device), tg.tensor([2], device=device)
    with tg.using_rule(tg.add, spy), tg.using_rule(tg.Tensor.to, spy):
        x + counts, x + np.float64(2), tg.add(x, 2, alpha=3), x.to(tg.float32)
    assert all(is_array(a) and device_of(a) is x.device for a, _, _ in seen)
    assert seen[0][1].dtype == tg.int64
    assert [type(b) for _, b, _ in seen[1:3]] == [np.float64, int] and seen[2][2] == {"alpha": 3}
    assert seen[3][1] == tg.float32  # before the shortcut that would return x itself


@pytest.mark.usefixtures("scalar_indexing")
def test_lists_keywords_thunks_and_at(device):
    @tg.operation
    def pick(parts, *, scale):
        return parts[0][1] * scale

    def rule(parts, *, scale):
        return parts[0][1] * scale, lambda dy: ([tg.At(1, dy * scale), lambda: 1 / 0], dy * parts[0][1])

    x, scale = leaf([1.0, 2.0], device), leaf(3.0, device)
    with tg.using_rule(pick, rule):
        pick([x, x.detach()], scale=scale).backward()
    assert (x.grad.tolist(), scale.grad.item()) == ([0, 3], 2)


def test_a_rule_may_call_its_own_operation(slope):
    with tg.using_rule(double, lambda x: (double(tg.tensor(x)).array, lambda dy: (7 * dy,))):
        assert slope(double) == 7


def test_a_rule_cannot_corrupt_its_neighbours(device):
    def careless_pullback(dy):
        dy *= 7
        return (dy,)

    a, b = leaf([1.0], device), leaf([1.0], device)
    with tg.using_rule(double, lambda x: (x, careless_pullback)):
        y = double(a)
    y += b
    y.backward()
    assert (a.item(), a.grad.item(), b.grad.item()) == (1, 7, 1)


def test_what_is_no_rule_is_refused(slope):
    with pytest.raises(TypeError, match="target must be a function"):
        tg.using_rule("div", claims(2))
    with pytest.raises(TypeError, match="must return .an array, its pullback"), tg.using_rule(double, np.sin):
        slope(double)
