"""vmap and control flow: faults that users of other libraries have met."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp


def test_vmap_axis_mismatch():
    """Unequal batch sizes, even 1, and out_axes=None on a batched result raise ValueError."""
    with pytest.raises(ValueError):
        fg.vmap(lambda a, b: a + b)(np.ones(3), np.ones(1))
    with pytest.raises(ValueError):
        fg.vmap(lambda a, b: a + b, in_axes=(0, 0, 0))(np.ones(3), np.ones(3))
    with pytest.raises(ValueError):
        fg.vmap(lambda a: a + 1, out_axes=None)(np.ones(3))


def test_vmap_negative_axes_with_constant_output():
    """out_axes=-1 puts the batch last, also for an output that ignores the input."""
    fixed = np.array([7.0, 8.0, 9.0])
    m = np.arange(6.0).reshape(3, 2)
    sums, copies = fg.vmap(lambda c: (fnp.cumsum(c), fixed), in_axes=-1, out_axes=-1)(m)
    assert_array_equal(sums, np.cumsum(m, axis=0))
    assert_array_equal(copies, np.stack([fixed, fixed], axis=-1))


def test_vmap_cond_untaken_nan_branch():
    """Under vmap, the cond branch an example does not take adds nothing to its gradient."""

    def f(t):
        return fg.cond(t > 0, fnp.sqrt, lambda u: -2 * u, t)

    x = np.array([-9.0, 0.0, 16.0])
    with np.errstate(all="ignore"):
        for run in (fg.vmap(fg.grad(f)), fg.grad(lambda v: fnp.sum(fg.vmap(f)(v)))):
            assert_allclose(run(x), [-2.0, -2.0, 0.125])


def test_vmap_cond_guards_index():
    """Under vmap, an out-of-range index in the branch not taken raises nothing."""

    def lookup(table, i):
        return fg.cond(i < 3, lambda: table[i], lambda: -1.0)

    f = fg.jit(fg.vmap(lookup, in_axes=(None, 0)))
    assert_array_equal(f(np.array([10.0, 20.0, 30.0]), np.array([2, 8, 0])), [30.0, -1.0, 10.0])


def test_scan_gradient_of_sequence():
    """The Jacobian of scan in its sequence is right in both directions and both modes."""
    # Each step halves the carry and adds the next element.
    lower = np.array([[1.0, 0.0, 0.0], [0.5, 1.0, 0.0], [0.25, 0.5, 1.0]])
    for reverse, want in ((False, lower), (True, lower.T)):

        def f(xs, reverse=reverse):
            return fg.scan(lambda c, e: (c / 2 + e, c / 2 + e), 0.0, xs, reverse=reverse)[1]

        for jac in (fg.jacobian, fg.jacfwd):
            assert_allclose(jac(f)(np.array([4.0, -1.0, 6.0])), want)
