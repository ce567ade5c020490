"""Outside `jit` a long loop is compiled once for its program, whatever its data."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.transforms.control import running


@pytest.fixture
def cache(monkeypatch):
    monkeypatch.setattr(running, "_cache", {})
    return running._cache


def _decay(rate, drive, steps=1000):
    def step(_, y):
        return fg.cond(y[0] < 1e9, lambda: y * rate + drive, lambda: y)

    return fg.fori_loop(0, steps, step, np.zeros(2))


def test_other_numbers_and_arrays_reuse_the_code(cache):
    for rate, drive in [(0.99, np.array([1.0, 2.0])), (0.9, np.array([-3.0, 0.5]))]:
        assert_allclose(_decay(rate, drive), drive * (1 - rate**1000) / (1 - rate))
    assert len(cache) == 1


def test_exponents_are_part_of_the_program(cache):
    for exponent in (3.0, 4.0):
        total = fg.fori_loop(0, 1000, lambda i, y, p=exponent: y + (i / 1000) ** p, 0.0)
        assert_allclose(total, np.sum((np.arange(1000) / 1000) ** exponent))


def test_transforms_of_a_long_loop_reuse_it(cache):
    def f(x):
        return fg.fori_loop(0, 1000, lambda _, y: y * x, 1.0)

    xs = np.array([0.999, 1.001])
    assert_allclose([fg.grad(f)(x) for x in xs], 1000 * xs**999)
    assert_allclose(fg.jvp(f, (xs[0],), (1.0,))[1], 1000 * xs[0] ** 999)
    assert_allclose(fg.vmap(f)(xs), xs**1000)
    assert len(cache) == 1


def test_short_loops_are_not_compiled(cache):
    _decay(0.5, np.ones(2), steps=5)
    fg.grad(lambda x: fg.while_loop(lambda y: y < 10, lambda y: y * x, x))(2.0)
    assert not cache


def test_while_loop_that_turns_out_long_is_finished_compiled(cache):
    f = fg.value_and_grad(lambda x: fg.while_loop(lambda y: y < 500, lambda y: y + x, 0.0))
    assert f(0.25) == (500, 2000)
    assert len(cache) == 1


def test_cache_is_bounded_and_keeps_no_data(cache, monkeypatch):
    monkeypatch.setattr(running, "KEPT_LOOPS", 2)
    drive = np.ones(200_000)
    for steps in (200, 201, 202):
        fg.fori_loop(0, steps, lambda i, y, drive=drive: y + fg.numpy.asarray(drive)[i], 0.0)
    assert len(cache) == 2 and drive.flags.writeable
    reference = weakref.ref(drive)
    del drive
    gc.collect()
    assert reference() is None


def test_the_unroll_hint_changes_nothing():
    total, partial = fg.scan(lambda c, x: (c + x, c), 0, np.arange(5), unroll=2)
    assert total == 10 and partial.tolist() == [0, 0, 1, 3, 6]
    assert fg.fori_loop(0, 5, lambda i, c: c + i, 0, unroll=True) == 10
