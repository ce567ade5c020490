"""A compiled function gives the same answer however its argument lies in memory."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import funcgrad as fg
from tests.robustness.fences import fenced, fenced_empty

SHAPE = 9, 13


def _copied_to(target, x):
    target[...] = x
    return target


def _unaligned(x):
    return _copied_to(fenced_empty((x.nbytes + 1,), "u1")[:-1].view(x.dtype).reshape(x.shape), x)


def _read_only(x):
    return np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape)


LAYOUTS = {
    "Fortran order": lambda x: fenced(x.T).T,
    "reversed": lambda x: fenced(x)[::-1, ::-1],
    "every third": lambda x: fenced(np.repeat(x, 3, 1))[:, 2::3],
    "broadcast": lambda x: np.broadcast_to(fenced(x[0]), x.shape),
    "overlapping": lambda x: as_strided(fenced(x.ravel()[:21]), x.shape, (x.itemsize,) * 2),
    "field of a record": lambda x: _copied_to(fenced_empty(x.shape, f"u1,{x.dtype}")["f1"], x),
    "unaligned": _unaligned,
    "byte-swapped": lambda x: fenced(x.astype(x.dtype.newbyteorder())),
    "byte-swapped and reversed": lambda x: fenced(x.astype(x.dtype.newbyteorder()))[::-1],
    "read-only": _read_only,
}


def _work(x):
    y = x * 1
    y[2] += x[3]
    return x, y, x.sum(0), x @ x.T


_COMPILED = fg.jit(_work)


@pytest.mark.parametrize("dtype", ["f8", "f4", "i2", "c16"])
@pytest.mark.parametrize("arranged", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_changes_nothing(arranged, dtype):
    x = arranged(np.random.default_rng(0).integers(-9, 9, SHAPE).astype(dtype))
    clean = np.array(x, dtype, order="C")
    for argument in (clean, x, x, clean):  # A repeated signature takes a shorter path.
        for found, expected in zip(_COMPILED(argument), _work(clean), strict=True):
            np.testing.assert_array_equal(found, expected, strict=True)
    np.testing.assert_array_equal(x, clean)


@pytest.mark.parametrize("arranged", LAYOUTS.values(), ids=LAYOUTS)
def test_layout_of_a_captured_array_changes_nothing(arranged):
    table = arranged(np.random.default_rng(0).integers(-9, 9, SHAPE).astype(float))
    x = np.arange(13.0)
    found = fg.jit(lambda x: (table * x, table @ np.outer(x, x)))(x)
    np.testing.assert_array_equal(found[0], table * x, strict=True)
    np.testing.assert_array_equal(found[1], table @ np.outer(x, x), strict=True)


def test_one_array_as_two_arguments():
    def shifted(x, y):
        z = x + 0
        z[1:] = y[:-1]
        return z

    x = np.arange(40.0)
    np.testing.assert_array_equal(fg.jit(shifted)(x, x), shifted(x, x))
    np.testing.assert_array_equal(x, np.arange(40.0))


def test_booleans_that_are_neither_zero_nor_one():
    mask = np.array([0, 1, 2, 128, 255] * 5, np.uint8).view(bool)
    found = fg.jit(lambda mask: (mask.sum(), ~mask, np.where(mask, 1.0, 0.0)))(mask)
    truth = mask.view(np.uint8) > 0
    for ours, expected in zip(found, (20, ~truth, truth * 1.0), strict=True):
        np.testing.assert_array_equal(ours, expected)
