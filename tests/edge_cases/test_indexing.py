"""Indices and empty arrays: faults that users of other libraries have met."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp


def test_index_repeated_accumulates():
    """An element picked several times, by either sign of index, sums its gradients."""
    idx = np.array([2, 0, 2, -1, -3])
    weights = np.array([1.0, 10.0, 100.0, 1000.0, 10000.0])
    g = fg.grad(lambda v, i: fnp.dot(weights, v[i]))
    for run in (g, fg.jit(g)):
        assert_allclose(run(np.ones(3), idx), [10010.0, 0.0, 1101.0])


def test_index_out_of_bounds_under_jit():
    """An index past the end raises IndexError in cached code, which stays usable."""
    x = np.array([1.0, 2.0, 3.0])
    f = fg.jit(lambda v, i: 2 * v[i])
    g = fg.jit(fg.grad(lambda v, i: 2 * v[i]))  # never needs the value of v[i]
    for run, want in ((f, 6.0), (g, [0.0, 0.0, 2.0])):
        assert_allclose(run(x, 2), want)
        with pytest.raises(IndexError):
            run(x, 3)
        assert_allclose(run(x, 2), want)


def test_index_boolean_mask():
    """A boolean mask routes gradients to its True places and must match the shape."""
    x = np.array([3.0, -2.0, 5.0])
    assert_allclose(fg.grad(lambda v: fnp.sum(v[v > 0] ** 2))(x), [6.0, 0.0, 10.0])
    assert_allclose(fg.grad(lambda v: fnp.sum(v[v > 9] ** 2))(x), np.zeros(3))
    with pytest.raises(IndexError):
        fg.jit(lambda v: v[np.array([False, True])])(x)


def test_empty_array_derivatives():
    """Arrays with a zero-length axis go through composed transforms with the right shapes."""
    x = np.zeros((2, 0))
    value, g = fg.jit(fg.value_and_grad(lambda m: fnp.sum(m) + fnp.prod(m)))(x)
    assert value == 1.0
    assert g.shape == (2, 0)
    out, tangent = fg.jvp(fg.jit(fg.vmap(lambda r: fnp.stack([r, r, r]))), (x,), (x,))
    assert out.shape == tangent.shape == (2, 3, 0)


def test_einsum_repeated_index():
    """An index repeated in one einsum operand sends gradient to the diagonal only."""
    w = np.array([2.0, -3.0, 0.5])
    g = fg.grad(lambda m: fnp.einsum("k,kk->", w, m))
    for run in (g, fg.jit(g)):
        assert_allclose(run(np.ones((3, 3))), np.diag(w))
