"""Without jit, threads share elementwise work on large arrays. NumPy's behaviour must stay."""

import warnings

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.interpreters.large_arrays import SHARED_SIZE


@pytest.fixture(autouse=True)
def _three_threads(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_bits_are_numpys(dtype):
    x = np.random.default_rng(0).normal(size=(2, SHARED_SIZE + 5)).astype(dtype)
    for each in x, x.T:
        y, pullback = fg.vjp(np.exp, each)
        np.testing.assert_array_equal(y, np.exp(each), strict=True)
        np.testing.assert_array_equal(pullback(each)[0], each * np.exp(each), strict=True)


N = 2 * SHARED_SIZE + 14


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("shape", "other"),
    [
        ((N,), ()),
        ((N,), (N,)),
        ((2, N // 2), (2, 1)),
        ((N // 2, 2), (2,)),
        ((1100, 1), (3, 1, 400)),
    ],
)
def test_operands_broadcast_in_both_directions_of_the_tape(shape, other, dtype):
    rng = np.random.default_rng(0)
    x, y = (rng.uniform(1, 2, each).astype(dtype)[()] for each in (shape, other))
    expected = np.tanh(x / y) - x * y
    g = rng.normal(size=expected.shape).astype(dtype)
    found, pullback = fg.vjp(lambda x: np.tanh(x / y) - x * y, x)
    np.testing.assert_array_equal(found, expected, strict=True)
    slope = g * (1 / np.cosh(x / y) ** 2 / y - y)
    slope = slope if slope.shape == shape else slope.sum((0, 2))[:, None]
    np.testing.assert_allclose(pullback(g)[0], slope, atol=1e4 * np.finfo(dtype).eps, strict=True)


def test_a_stencil_on_views_and_a_transposed_operand():
    x = np.random.default_rng(0).normal(size=(800, 800))
    steps, expected = x[:, 1:] - x[:, :-1], 2 * x.T
    expected[:, 1:] += 2 * steps
    expected[:, :-1] -= 2 * steps
    found = fg.grad(lambda x: np.sum((x[:, 1:] - x[:, :-1]) ** 2) + np.sum(x * x.T))(x)
    np.testing.assert_allclose(found, expected, atol=1e-13)


def test_a_pullback_of_plain_values_can_be_transformed():
    x = np.linspace(0, 1, N)
    pullback = fg.vjp(lambda x: np.sin(x) * x, x)[1]
    np.testing.assert_allclose(fg.jit(pullback)(x)[0], x * (np.sin(x) + x * np.cos(x)), atol=1e-15)


def test_an_error_in_another_threads_part_is_reported_once_and_as_asked():
    x = np.zeros(2 * SHARED_SIZE)
    x[[SHARED_SIZE, -1]] = 1000
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert np.isinf(fg.vjp(np.exp, x)[0]).sum() == 2
    assert ["overflow" in str(each.message) for each in caught] == [True]
    with np.errstate(over="raise"), pytest.raises(FloatingPointError):
        fg.vjp(np.exp, x)
    with np.errstate(over="ignore"):
        assert np.isinf(fg.vjp(np.exp, x)[0]).sum() == 2
