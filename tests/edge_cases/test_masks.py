"""NaN in what was not selected: faults that users of other libraries have met."""

import numpy as np
from numpy.testing import assert_allclose

import funcgrad as fg
import funcgrad.numpy as fnp


def test_where_unselected_nan_branch():
    """The branch that where rejects adds nothing to first or second derivatives."""

    def f(v):
        return fnp.sum(fnp.where(v > 1, v * fnp.log(v), 3 * v))

    x = np.array([-2.0, 0.0, 4.0])
    with np.errstate(all="ignore"):
        for run in (fg.jacfwd(f), fg.grad(f), fg.jit(fg.grad(f))):
            assert_allclose(run(x), [3.0, 3.0, np.log(4.0) + 1])
        assert_allclose(fg.hessian(f)(x), np.diag([0.0, 0.0, 0.25]))


def test_zero_times_infinity_is_not_hidden():
    """sqrt(x)**2 has slope 1 at 0. NaN admits that the chain rule cannot tell; 0 would be wrong."""
    g = fg.grad(lambda t: fnp.sqrt(t) ** 2)
    with np.errstate(all="ignore"):
        for run in (g, fg.jit(g)):
            assert np.isnan(run(0.0)) or run(0.0) == 1.0


def test_distances_without_their_zero_diagonal():
    """triu discards the diagonal, where the square root has no slope."""

    def f(v):
        return fnp.sum(fnp.triu(fnp.sqrt((v[:, None] - v[None]) ** 2), 1))

    with np.errstate(all="ignore"):
        assert_allclose(fg.grad(f)(np.array([0.5, 1.5, 2.0])), [-2.0, 0.0, 2.0], atol=1e-14)
