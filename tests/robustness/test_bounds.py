"""Compiled code touches nothing outside its arrays. A stray access here kills the process."""

import numpy
import pytest
import scipy.linalg

import funcgrad as fg
import funcgrad.numpy as np
from tests.errors import raises_here
from tests.robustness.fences import fenced


def floats(*shape, dtype=float):
    return numpy.random.default_rng(0).uniform(0.5, 2, shape).astype(dtype)


def assert_same(found, expected, tolerance=1e-12):
    for ours, theirs in zip(fg.tree.leaves(found), fg.tree.leaves(expected), strict=True):
        assert ours.dtype == theirs.dtype
        numpy.testing.assert_allclose(ours, theirs, tolerance, tolerance)


def _along_one_axis(x):
    return (
        x * x, x[::-1] + 1, x[::2] * 2, x[::-3].sum(), x.max(), x.argmin(), np.cumsum(x), x @ x,
        np.pad(x, (2, 3)), np.pad(x, 2, "edge"), np.roll(x, 1) + x, np.concatenate([x, x[::-1]]),
        np.sort(x), x[1:] * x[:-1], np.exp(x * 0.5), x.astype(float),
    )  # fmt: skip


def _along_two_axes(x):
    edged = np.pad(x, 1)
    stencil = edged[2:, 1:-1] + edged[:-2, 1:-1] + edged[1:-1, 2:] + edged[1:-1, :-2]
    return x.T * 2, x.sum(0), x.max(1), np.cumsum(x, 0), stencil, x @ x.T, x.T @ x, x @ x[0]


def _factored(x):
    lower = np.linalg.cholesky(x)
    return lower, np.linalg.solve(x, x[0]), np.linalg.slogdet(x)[1], np.linalg.inv(x)


def _check_fenced(f, x):
    compiled, tolerance = fg.jit(f), 1e-4 if x.dtype == "float32" else 1e-9
    for at_end in (True, False):
        assert_same(compiled(fenced(x, at_end)), f(x), tolerance)


@pytest.mark.parametrize(
    ("size", "dtype"),
    [
        (3, "f8"),
        (5, "f4"),
        (7, "f8"),
        (17, "f4"),
        (19, "i4"),
        (35, "f8"),
        (37, "i8"),
        (200_003, "f8"),
    ],
)
def test_vectors_beside_a_forbidden_page(size, dtype):
    _check_fenced(_along_one_axis, (3 * floats(size)).astype(dtype))


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [((3, 21), "f8"), ((21, 3), "f4"), ((13, 23), "f4"), ((23, 13), "f8"), ((131, 259), "f8")],
)
def test_matrices_beside_a_forbidden_page(shape, dtype):
    _check_fenced(_along_two_axes, floats(*shape, dtype=dtype))


@pytest.mark.parametrize("size", [3, 7, 21, 70])
def test_factorisations_beside_a_forbidden_page(size):
    _check_fenced(_factored, scipy.linalg.hilbert(size) + numpy.eye(size))


@pytest.mark.parametrize("dtype", ["?", "i1", "u2"])
def test_narrow_items_beside_a_forbidden_page(dtype):
    x = (numpy.arange(43) % 3).astype(dtype)
    _check_fenced(lambda x: (~x, x[::-1] & x, x.sum(), x.any(), np.where(x, 1.0, 2.0)), x)


def _assigned(x, index):
    y = np.array(x)
    y[index] = 7.0
    return y


def _accumulated(x, index):
    y = np.array(x)
    np.add.at(y, index, 7.0)
    return y


def _filled_in_a_loop(x, index):
    return fg.fori_loop(0, 3, lambda _, y: _assigned(y, index), x)


def _summed_by_a_scan(x, index):
    return fg.scan(lambda total, i: (total + np.asarray(x)[i], None), 0.0, np.ravel(index))[0]


INDEXING = {
    "read": lambda x, index: x[index],
    "unused read": lambda x, index: (x[index], x)[1],
    "column": lambda x, index: x.reshape(-1, 1).T[:, index],
    "take": lambda x, index: np.take(x, index),
    "write": _assigned,
    "add.at": _accumulated,
    "gradient": fg.grad(lambda x, index: np.sum(x[index] ** 2)),
    "mapped": lambda x, index: fg.vmap(lambda y: y[index])(np.stack([x, x])),
    "scanned": _summed_by_a_scan,
    "looped write": _filled_in_a_loop,
}
_FAR = [21, -22, 600, -600, 2**31, 2**32 + 1, 2**61, 2**63 - 1, -(2**63)]


@pytest.mark.parametrize("shape", [(), (19,)])
@pytest.mark.parametrize("f", INDEXING.values(), ids=INDEXING)
def test_index_out_of_range(f, shape):
    compiled, x, index = fg.jit(f), floats(21), numpy.full(shape, -21)
    for far in _FAR:
        index.flat[-1] = far
        with raises_here(IndexError, f"index {far} is out of bounds"):
            compiled(fenced(x, at_end=far > 0), index)
    index.flat[-1] = 20
    assert_same(compiled(x, index), f(x, index))


@pytest.mark.parametrize("far", [numpy.uint8(255), numpy.int8(-128), numpy.uint64(2**64 - 1)])
def test_index_of_another_dtype_out_of_range(far):
    with raises_here(IndexError, str(far)):
        fg.jit(lambda x, index: x[index])(fenced(floats(21)), numpy.full(9, far))


def test_narrow_index_into_a_longer_axis():
    x, index = floats(300), numpy.array([-128, -1, 127], numpy.int8)
    assert_same(fg.jit(lambda x, index: x[index])(fenced(x), index), x[index])


def test_any_index_into_an_empty_axis_is_out_of_range():
    with raises_here(IndexError):
        fg.jit(lambda x, index: x[index])(fenced(floats(0)), numpy.array([0]))


def test_loop_that_runs_off_the_end():
    total = fg.jit(lambda x, n: fg.fori_loop(0, n, lambda i, total: total + x[i], 0.0))
    x = fenced(floats(21))
    with raises_here(IndexError, "index 21"):
        total(x, 10**9)
    assert_same(total(x, 21), x.sum())


@pytest.mark.parametrize("f", [INDEXING["read"], _assigned], ids=["read", "write"])
def test_index_out_of_range_in_a_branch_not_taken(f):
    def guarded(x, index):
        is_inside = (index >= 0) & (index < len(x))
        return fg.cond(is_inside, lambda: np.sum(f(x, index)), lambda: np.float64(-1))

    x, indices = fenced(floats(21)), numpy.array([3, *_FAR])
    expected = numpy.array([numpy.sum(f(x, 3))] + [-1] * len(_FAR))
    assert_same(numpy.array(list(map(fg.jit(guarded), [x] * len(indices), indices))), expected)
    assert_same(fg.jit(fg.vmap(guarded, (None, 0)))(x, indices), expected)


def test_index_out_of_range_in_a_loop_of_no_steps():
    f = fg.jit(lambda x, index, n: fg.fori_loop(0, n, lambda _, total: total + x[index], 0.0))
    assert f(fenced(floats(21)), 2**40, 0) == 0


def test_branch_number_out_of_range_is_clamped():
    choose = fg.jit(lambda number: fg.switch(number, [lambda: 1.0, lambda: 2.0, lambda: 3.0]))
    assert [choose(number) for number in _FAR] == [3.0 if far > 0 else 1.0 for far in _FAR]
