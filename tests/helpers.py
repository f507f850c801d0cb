"""What the tests of the rules, the engine and nn have in common."""

import sys

import numpy as np
from hypothesis import settings

import tinygrad_edu as tg
from tinygrad_edu.devices import CPU, move

repeatable = settings(derandomize=True, database=None, deadline=None, max_examples=12)


def host(x):
    """A tensor's or an array's numbers, in NumPy."""
    return np.asarray(move(x.array if isinstance(x, tg.Tensor) else x, CPU))


def leaf(data, device):
    return tg.tensor(data, device=device, requires_grad=True)


def assert_close(actual, expected, rtol=1e-5, atol=1e-7):
    expected = host(expected) if isinstance(expected, tg.Tensor) else np.asarray(expected)
    assert host(actual).shape == expected.shape
    np.testing.assert_allclose(host(actual), expected, rtol, atol)


def this_line():
    return sys._getframe(1).f_lineno


def central_differences(f, x, step=1e-6):
    """The slope of the scalar `f` in each element of `x`. It shares no code with check_rule."""
    slopes = np.zeros(x.shape)
    for index in np.ndindex(x.shape):
        above, below = x.copy(), x.copy()
        above[index] += step
        below[index] -= step
        slopes[index] = (f(above) - f(below)) / (2 * step)
    return slopes
