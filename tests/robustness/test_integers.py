"""Integer arithmetic on which a processor traps, or which LLVM leaves undefined, is NumPy's."""

import numpy as np
import pytest

import funcgrad as fg

DTYPES = ["i1", "i2", "i4", "i8", "u1", "u4", "u8"]
_RISKY = np.floor_divide, np.remainder, np.fmod, np.left_shift, np.right_shift, np.multiply


def _extremes(dtype):
    low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, np.iinfo(dtype).bits
    values = {low, low + 1, -bits, -1, 0, 1, 3, bits - 1, bits, bits + 1, high}
    return np.array(sorted(value for value in values if value >= low), dtype)


def _results(x, y):
    with np.errstate(all="ignore"):
        return [*(operation(x, y) for operation in _RISKY), -x, abs(x)]


def _assert_equal(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_pair_of_extremes(dtype):
    x, y = (grid.ravel() for grid in np.meshgrid(*[_extremes(dtype)] * 2))
    compiled = fg.jit(_results)
    _assert_equal(compiled(x, y), _results(x, y))
    for pair in zip(x, y, strict=True):
        _assert_equal(compiled(*pair), _results(*pair))


@pytest.mark.parametrize("dtype", ["i1", "i8", "u4"])
def test_extremes_that_are_known_when_compiling(dtype):
    values = _extremes(dtype)

    def f(x):
        return [result for known in values for result in _results(x, known)]

    _assert_equal(fg.jit(f)(values), f(values))


def test_negative_power_raises_as_in_numpy():
    power = fg.jit(lambda x, y: x**y)
    with pytest.raises(ValueError, match="negative"):
        power(np.arange(5), np.array([1, 2, -1, 3, 4]))
    x, y = np.arange(-2, 3), np.array([63, 2**62 + 1, 0, 2**63 - 1, 64])
    np.testing.assert_array_equal(power(x, y), x**y)


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_index_made_from_a_float_that_no_integer_holds(dtype):
    lookup = fg.jit(lambda table, x: table[x.astype(dtype)])
    for wild in (np.nan, np.inf, -np.inf, 1e300):
        with np.errstate(invalid="ignore"):
            index = np.full(9, wild).astype(dtype)  # Its value is the processor's choice.
        if index.any():
            with pytest.raises(IndexError):
                lookup(np.ones(5), np.full(9, wild))
        else:
            np.testing.assert_array_equal(lookup(np.ones(5), np.full(9, wild)), 1)
