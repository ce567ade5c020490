"""The order, width and division of loops, and the sums that come of them."""

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.compiler.loops.storage import Arena
from tests.compiler.stages import draws, lengths, nests, program_of


def test_contiguous_loops_are_merged():
    (nest,) = nests(lambda x: x * x, *draws((7, 9, 11)))
    assert lengths(nest) == [693]
    assert nest.width > 1


def test_the_contiguous_axis_is_vectorised_whatever_the_view():
    assert lengths(nests(lambda x: x.T.sum(axis=1), *draws((31, 50)))[-1]) == [31, 50]


@pytest.mark.parametrize("axes", [None, 0, 1])
def test_a_transposed_operand_is_read_in_tiles(axes):
    def f(x):
        return x - 2 * x.T, np.sum(x * x.T, axis=axes)

    assert max(len(nest.loops) for nest in nests(f, *draws((320, 320)))) > 2


@pytest.mark.parametrize("rows", [20, 21, 22, 25])
def test_rows_are_summed_several_at_once(rows):
    def f(x, v, w):
        return x.T @ v, x @ w, x.max(axis=0), x.sum()

    found = [lengths(nest) for nest in nests(lambda x, v: x.T @ v, *draws((rows, 50), rows))]
    assert 1 < found[-1][0] <= rows / 2
    program_of(f, *draws((rows, 50), rows, 50))


def test_work_that_the_rows_share_does_not_keep_them_apart():
    def f(x, u, v):
        return np.sum(sum(np.where(u > n / 4, v, x) for n in range(3, 8)), axis=1)

    assert lengths(nests(f, *draws((20, 5000), 5000, 5000))[-1]) == [5, 5000]


def test_only_large_kernels_are_divided():
    assert nests(np.exp, *draws(100))[0].chunks == 1
    assert nests(np.exp, *draws(100_000))[0].chunks > 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int8])
def test_every_length_of_tail(dtype):
    def f(x):
        return [(x[:n] * x[-n:], x[:n].sum(), x[n::-1].max()) for n in range(1, 36)]

    program_of(f, *draws(40, dtype=dtype))


@pytest.mark.parametrize("shape", [(3, 70_001), (70_001, 3), (301, 517)])
def test_totals_across_chunks(shape):
    def f(x):
        return [g(x, axis) for g in (np.sum, np.max, np.cumsum) for axis in (None, 0, 1)]

    program_of(f, *draws(shape))


def test_a_long_float32_sum_keeps_its_accuracy():
    x = np.full(5_000_000, 0.1, np.float32)
    assert fg.jit(np.sum)(x) == pytest.approx(x.sum(dtype=np.float64), rel=1e-6)


def test_arithmetic_is_not_contracted():
    (x,) = draws(1000)
    assert not fg.jit(lambda a, b: a * a - b * b)(x, x.copy()).any()


def test_the_arena_reuses_and_joins_gaps():
    arena = Arena()
    spans = [arena.allocate(100) for _ in range(4)]
    size = arena.size
    for span in (spans[2], spans[0], spans[1]):
        arena.free(span)
    assert arena.allocate(300)[0] == 0
    assert arena.size == size
