"""Without jit, threads share a costly function of a large array. NumPy's behaviour must stay."""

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
