"""Compiled arithmetic against NumPy: faults that users of other libraries have met."""

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp


def test_jit_division_by_zero():
    """Dividing by zero under jit gives NumPy's values instead of raising."""
    f = fg.jit(lambda a, b: (a // b, a % b, a / b))
    for dtype in (np.int64, np.float64):
        a, b = np.array([9, -9, 0, -9], dtype), np.array([0, 0, 0, 4], dtype)
        with np.errstate(all="ignore"):
            for got, want in zip(f(a, b), (a // b, a % b, a / b), strict=True):
                assert_array_equal(got, want, strict=True)


def test_jit_integer_minimum_by_minus_one():
    """The smallest int64 divided by -1 wraps as in NumPy and does not trap."""
    low = np.iinfo(np.int64).min
    f = fg.jit(lambda a, b: (fnp.floor_divide(a, b), fnp.remainder(a, b)))
    with np.errstate(all="ignore"):
        quotient, remainder = f(np.array([12, low]), np.array([-5, -1]))
    assert_array_equal(quotient, [-3, low])
    assert_array_equal(remainder, [-3, 0])


def test_jit_nan_in_max():
    """A NaN in any position propagates through max, min, maximum and argmax."""
    f = fg.jit(lambda v: (fnp.max(v), fnp.min(v), fnp.argmax(v), fnp.maximum(v, 0.0)))
    for place in (0, 9, 16):
        x = np.linspace(-4.0, 4.0, 17)
        x[place] = np.nan
        top, bottom, index, clipped = f(x)
        assert_array_equal([top, bottom], [np.nan, np.nan])
        assert index == place
        assert_array_equal(clipped, np.maximum(x, 0.0))


def test_jit_float32_sum_accuracy():
    """A long float32 sum is about as accurate as NumPy's and stays float32."""
    x = np.full(400_000, 0.3, dtype=np.float32)  # a running float32 total is 0.4 % off
    got = fg.jit(fnp.sum)(x)
    assert got.dtype == np.float32
    assert_allclose(got, x.sum(dtype=np.float64), rtol=1e-5)
