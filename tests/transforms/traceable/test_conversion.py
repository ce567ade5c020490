"""Python's control flow under `jit` and `vmap`, against the plain function and its differences."""

import warnings

import numpy as np
import pytest

import funcgrad as fg
from tests.transforms.traceable import numerical_programs  # noqa: F401
from tests.transforms.traceable.control_programs import CONVERTED, CONVERTED_BY_JIT, FALLING_BACK

POINTS = np.random.default_rng(3).normal(size=(4, 12))
POINTS[:2, 0] = 0.7, -0.6


def differences(f, x):
    return np.array([f(x + step) - f(x - step) for step in 1e-6 * np.eye(len(x))]) / 2e-6


def assert_right(f, both):
    for x in POINTS:
        value, gradient = both(x.copy())
        np.testing.assert_allclose(value, f(x.copy()), rtol=1e-10)
        expected = differences(f, x)
        np.testing.assert_allclose(gradient, expected, atol=1e-6 * (1 + abs(expected).max()))


def each(functions):
    return pytest.mark.parametrize("f", functions, ids=lambda f: f.__name__)


@each(CONVERTED + CONVERTED_BY_JIT + FALLING_BACK)
def test_without_jit(f):
    assert_right(f, fg.value_and_grad(fg.traceable(f)))


@each(CONVERTED + CONVERTED_BY_JIT)
def test_converted(f):
    both = fg.jit(fg.value_and_grad(fg.traceable(f)))
    assert_right(f, both)
    assert both.lower(POINTS[0]).report == ""


@each(FALLING_BACK)
def test_falls_back(f):
    with warnings.catch_warnings():
        warnings.simplefilter("error", fg.errors.RetraceWarning)
        assert_right(f, fg.jit(fg.value_and_grad(fg.traceable(f))))


@each(CONVERTED[::3])
def test_other_transforms_of_converted_code(f):
    g, (x, v) = fg.traceable(f), POINTS[:2]
    np.testing.assert_allclose(fg.vmap(g)(POINTS), [f(x.copy()) for x in POINTS], rtol=1e-10)
    slope = fg.jit(lambda x: fg.jvp(g, (x,), (v,))[1])(x)
    np.testing.assert_allclose(slope, differences(f, x) @ v, rtol=1e-5, atol=1e-6)
    curvature = (fg.grad(g)(x + 1e-6 * v) - fg.grad(g)(x - 1e-6 * v)) / 2e-6
    for second in (lambda x: fg.jvp(fg.grad(g), (x,), (v,)), fg.grad(lambda x: fg.grad(g)(x) @ v)):
        found = fg.tree.leaves(fg.jit(second)(x))[-1]
        np.testing.assert_allclose(found, curvature, atol=1e-6 * (1 + abs(curvature).max()))
