"""What `where` did not select contributes exactly 0, across `jit` and `vmap` too."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg

X = np.array([[4.0, -1.0], [0.0, 0.25]])
SLOPES = np.array([[0.25, 0.0], [0.0, 1.0]])
WRAPPERS = {"plain": lambda f: f, "jit": fg.jit, "vmap": fg.vmap}


def _choose(x, roots):
    return np.where(x > 0, roots, 0.0)


@pytest.mark.parametrize("first", WRAPPERS.values(), ids=WRAPPERS)
@pytest.mark.parametrize("second", WRAPPERS.values(), ids=WRAPPERS)
def test_mask_crosses_a_transform_in_both_directions(first, second):
    def f(x):
        return np.sum(second(_choose)(x, first(np.sqrt)(x)))

    with np.errstate(all="ignore"):
        assert_allclose(fg.grad(f)(X), SLOPES)
        assert_allclose(fg.hessian(f)(X).reshape(4, 4), np.diag([-1 / 32, 0, 0, -2]))


@pytest.mark.parametrize(
    "f, expected",
    [
        (lambda x: _choose(x.T.ravel(), np.sqrt(x).T.ravel()), SLOPES),
        (lambda x: _choose(x[::-1], np.sqrt(x)[::-1]), SLOPES),
        (lambda x: _choose(x[[0, 0, 1]], np.sqrt(x)[[0, 0, 1]]), SLOPES * [[2], [1]]),
        (lambda x: _choose(x, np.sqrt(x) * np.ones((3, 1, 1))), 3 * SLOPES),
        (lambda x: _choose(x, np.stack([np.sqrt(x)] * 2).sum(axis=0)), 2 * SLOPES),
        (lambda x: _choose(x, np.sqrt(x)[..., None].max(axis=2).astype("f4")), SLOPES),
        (lambda x: _choose(x, r := np.sqrt(x)) + np.where(x > 1, r, 0), SLOPES * [[2], [1]]),
        (lambda x: np.where(x >= 0, np.where(x == 0, 0, np.sqrt(x)), 0), SLOPES),
    ],
)
@pytest.mark.parametrize("derivative", [fg.grad, fg.jacfwd, fg.jacobian])
def test_mask_reaches_back_through_views_broadcasts_and_reductions(f, expected, derivative):
    with np.errstate(all="ignore"):
        assert_allclose(derivative(lambda x: np.sum(f(x)))(X), expected)


def test_slope_of_what_was_not_selected_gives_no_warning():
    assert_allclose(fg.grad(lambda x: np.sum(_choose(x, np.sqrt(x))))(X[1]), SLOPES[1])


def test_nan_that_was_selected_stays():
    with np.errstate(all="ignore"):
        slopes = fg.grad(lambda x: np.sum(np.where(x < 1, np.sqrt(x), 0)))(X)
    assert_allclose(slopes, [[0, np.nan], [np.inf, 1]])
