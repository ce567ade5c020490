"""A traced Python number gives what the number itself would."""

import numpy as np
import pytest

import funcgrad as fg

FUNCTIONS = [
    lambda a: a * ((a > 0) + (a > 1)),
    lambda a: a * ((a > 0) - (a < 0)),
    lambda a: a * -(a > 0),
    lambda a: a * (((a > 0) & (a < 9)) + True),
    lambda a: a * ((a > 0) * 0.5) * np.float32(3),
    lambda a: a * np.sum((a > 0) + np.array([True, False])),
    lambda a: a**-1,
]


@pytest.mark.parametrize("f", FUNCTIONS)
@pytest.mark.parametrize("a", [2, 2.5])
def test_value_and_dtype(f, a):
    np.testing.assert_array_equal(fg.jit(f)(a), f(a), strict=True)
    assert fg.value_and_grad(f)(a)[0] == f(a)


def test_comparison_as_an_index_and_as_a_mask():
    assert fg.grad(lambda a: a * [3.0, 4.0][a > 0] * (a > 0).astype(float))(1.0) == 4


def test_counter_of_a_loop():
    assert fg.fori_loop(0, 3, lambda i, c: c + ((i > 0) + (i > 1)), 0) == 3
    with pytest.raises(ValueError, match="(?s)test_weak_types.py.*make the base a float"):
        fg.fori_loop(0, 3, lambda i, c: c + 2**-i, 0.0)


@pytest.mark.parametrize("x", [np.float64(2), np.float32(2), np.int64(2), np.ones(2)])
def test_python_complex_takes_a_float64_scalar_for_a_float(x):
    def f(x):
        return np.ones(2, np.float32) * (1j * x), np.ones(2, np.float32) * (x * 1j)

    for found, expected in zip(fg.jit(f)(x), f(x), strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
