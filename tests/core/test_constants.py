"""A plain array counts with the contents that it had when it was used."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from funcgrad.core.constants import COPY_LIMIT, Constants
from tests.transforms.callers import each_caller

LARGE = COPY_LIMIT // 8 + 1


@each_caller
@pytest.mark.parametrize("size", [2, 100])
def test_array_refilled_after_use(call, size):
    def f(x, fresh):
        scratch, total = np.empty(size), 0.0
        for fill in (1.0, 10.0, 1.0):
            scratch = np.empty(size) if fresh else scratch
            scratch[:] = fill
            total = total + np.sum(x**2 * scratch)
        scratch[:] = np.nan
        return total

    x = np.linspace(1, 2, size)
    assert_allclose(call(lambda x: f(x, False), x), call(lambda x: f(x, True), x))


def test_one_copy_while_the_bytes_stay_equal():
    constants, array = Constants(copies_all=False), np.ones(100)
    first = constants.snapshot(array)
    assert constants.snapshot(array) is first and not np.shares_memory(first, array)
    array[0] = 2
    assert constants.snapshot(array)[0] == 2 and first[0] == 1


def test_copy_of_a_broadcast_takes_no_memory():
    spread = np.broadcast_to(np.arange(3.0), (10**9, 3))
    assert Constants(copies_all=True).snapshot(spread).strides == (0, 8)


@pytest.mark.parametrize("target", ["view", "base"])
def test_large_array_is_read_only_until_the_trace_ends(target):
    arrays = {"base": (base := np.ones(LARGE + 1)), "view": base[1:]}

    def f(x):
        total = np.sum(x * arrays["view"])
        arrays[target][-1] = 5
        return total

    with pytest.raises(ValueError, match="(?s)read-only.*1 MB"):
        fg.grad(f)(1.0)
    assert all(array.flags.writeable for array in arrays.values())


def _writable_map(path):
    array = np.memmap(path / "data", np.float64, "w+", shape=(LARGE,))
    array[:] = 1
    return array


@pytest.mark.parametrize(
    "make",
    [
        _writable_map,
        lambda _: np.broadcast_to(np.ones(1), (LARGE,)),
        lambda _: np.frombuffer(np.ones(LARGE).tobytes()),
        lambda _: np.frombuffer(bytearray(np.ones(LARGE).tobytes())),
        lambda _: as_strided(np.ones(LARGE), (LARGE,), (8,)),
        lambda _: as_strided(np.ones(LARGE), (LARGE,), (8,))[::-1],
    ],
)
def test_large_array_of_any_origin_keeps_its_flags(make, tmp_path):
    array = make(tmp_path)
    before = array.flags.writeable
    assert fg.grad(lambda x: fg.grad(lambda y: np.sum(x * y * array))(x))(1.0) == LARGE
    assert array.flags.writeable == before


def test_array_stays_locked_until_the_last_thread_is_done():
    base = np.ones(LARGE + 1)
    view, has_locked, may_end = base[1:], threading.Event(), threading.Event()

    def slow(x):
        total = np.sum(x * base)
        has_locked.set()
        assert may_end.wait(60)
        return total

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(fg.grad(slow), 1.0)
        assert has_locked.wait(60)
        fg.grad(lambda x: np.sum(x * view))(1.0)
        was_writable = base.flags.writeable
        may_end.set()
        assert future.result() == LARGE + 1
    assert not was_writable and base.flags.writeable and view.flags.writeable


@pytest.mark.parametrize("size", [2, LARGE])
def test_what_outlives_its_trace_keeps_copies(size):
    data = np.ones(size)

    def f(x):
        return np.sum(x * data)

    kept = [fg.vjp(f, 1.0)[1], fg.linearize(f, 1.0)[1]]
    data[:] = 9
    assert_array_equal([np.squeeze(each(1.0)) for each in kept], [size] * 2)


@each_caller
def test_views_taken_of_a_locked_array_are_writable_afterwards(call):
    table, kept = np.ones((LARGE, 2)), {"rows": []}
    protected = table[1]
    protected.flags.writeable = False

    def f(x):
        total = np.sum(x * table) + protected[0]
        kept["rows"] += [table[0], np.broadcast_to(table[0], (2, 2))]
        return total

    call(f, np.ones(2))
    assert [row.flags.writeable for row in kept["rows"][:2]] == [True, False]
    assert not protected.flags.writeable
