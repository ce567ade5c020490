"""What `traceable` swaps and follows, and its type tests and writes, against the plain function."""

import numpy as np
import pytest

import funcgrad as fg
from tests.transforms.traceable.plain_programs import PROGRAMS

X = np.array([0.6, 0.9, 1.3, 1.7])

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")
each_program = pytest.mark.parametrize("f", PROGRAMS.values(), ids=list(PROGRAMS))


def assert_right(both, f, x):
    value, gradient = both(x.copy())
    expected = np.array([f(x + step) - f(x - step) for step in 1e-6 * np.eye(len(x))]) / 2e-6
    np.testing.assert_allclose(value, f(x.copy()), rtol=1e-9)
    np.testing.assert_allclose(gradient, expected, atol=1e-6 * (1 + abs(expected).max()))


@each_program
def test_gradient(f):
    assert_right(fg.value_and_grad(fg.traceable(f)), f, X)


@each_program
def test_under_jit(f):
    both = fg.jit(fg.value_and_grad(fg.traceable(f)))
    assert_right(both, f, X)
    assert_right(both, f, 1.02 * X)
