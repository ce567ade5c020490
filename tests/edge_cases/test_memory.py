"""Aliasing, layouts and mutation: faults that users of other libraries have met."""

import gc
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp


def test_jit_output_does_not_alias_input():
    """Overwriting an argument afterwards does not change a result already returned."""
    for f in (lambda v: v, lambda v: v[::-1], lambda v: fnp.reshape(v, (2, 2))):
        x = np.full(4, 6.0)
        out = fg.jit(f)(x)
        assert not np.shares_memory(out, x)
        x[:] = -1.0
        assert_array_equal(np.ravel(out), np.full(4, 6.0))


def test_gradients_do_not_alias_each_other():
    """Equal gradients come back as separate writable arrays with separate elements."""
    g = fg.grad(lambda a, b: fnp.sum(a + b), argnums=(0, 1))
    for run in (g, fg.jit(g)):
        for _ in range(2):
            ga, gb = run(np.zeros(3), np.zeros(3))
            ga[0] = 50.0
            assert_array_equal(ga, [50.0, 1.0, 1.0])
            assert_array_equal(gb, [1.0, 1.0, 1.0])


def test_constant_array_overwritten_after_use():
    """A scratch array refilled inside the function counts with the values it had when used."""

    def f(v):
        scratch = np.empty(2)
        total = 0.0
        for fill in (1.0, 10.0):
            scratch[:] = fill
            total = total + fnp.sum(v * scratch)
        return total

    for run in (fg.grad(f), fg.jit(fg.grad(f))):
        assert_allclose(run(np.ones(2)), [11.0, 11.0])


def test_jit_memory_layouts():
    """C, Fortran, strided and reversed inputs of one shape all give NumPy's answer."""
    f = fg.jit(lambda m: fnp.cumsum(fnp.reshape(m, (-1,))))
    pool = np.arange(24.0).reshape(4, 6)
    c_order = pool[:2, :3].copy()
    for m in (c_order, np.asfortranarray(c_order), pool[::2, ::2], c_order[::-1, ::-1]):
        assert_array_equal(f(m), np.cumsum(m))


def test_jit_swapped_byte_order():
    """An array in the other byte order gives the same values as a native one."""
    f = fg.jit(lambda v: v * 3)
    x = np.array([0.75, -2.0])
    assert_array_equal(f(x), [2.25, -6.0])
    assert_array_equal(f(x.astype(x.dtype.newbyteorder())), [2.25, -6.0])


def test_memory_argument_released_after_error():
    """A jitted call that raises IndexError keeps no reference to its arguments."""
    f = fg.jit(lambda v, i: v * v[i])
    f(np.ones(8), 0)
    x = np.ones(8)
    ref = weakref.ref(x)
    with pytest.raises(IndexError):
        f(x, 20)
    del x
    gc.collect()
    assert ref() is None


def test_update_inside_a_helper():
    """+= changes the array that the helper's caller holds."""

    def f(x):
        def kick(v):
            v += x**2

        v = 2.0 * x
        kick(v)
        return fnp.sum(v)

    for run in (fg.grad(f), fg.jit(fg.grad(f))):
        assert_allclose(run(np.array([0.5, 1.5, 2.0])), [3.0, 5.0, 6.0])


def test_update_through_a_view():
    """A write to a slice shows in its base."""

    def f(x):
        y = 1.0 * x
        head = y[:2]
        head *= 3.0
        return fnp.sum(y**2)

    for run in (fg.grad(f), fg.jit(fg.grad(f))):
        assert_allclose(run(np.array([0.5, 1.5, 2.0])), [9.0, 27.0, 4.0])
