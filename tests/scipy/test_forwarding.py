"""The modules that mirror SciPy's, and what they refuse."""

import pickle

import numpy as np
import pytest
import scipy.interpolate
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from funcgrad.scipy import constants, interpolate, ndimage, optimize, signal
from funcgrad.scipy.spatial.distance import cdist, squareform

X = np.arange(4.0)


def test_plain_input_is_scipys():
    assert constants.c == 299792458
    assert_allclose(optimize.brentq(lambda x: x * x - 2, 0, 2), 2**0.5)
    for name in ("CubicSpline", "interp1d"):
        curve = pickle.loads(pickle.dumps(getattr(interpolate, name)(X, 2 * X)))
        assert isinstance(curve, getattr(scipy.interpolate, name))
        assert_allclose(curve(1.25), 2.5)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: ndimage.median_filter(x, 3), "scipy.ndimage.median_filter"),
        (lambda x: ndimage.laplace(x, X.copy()), "output="),
        (lambda x: ndimage.shift(x, 0.5, order=2), "order=2"),
        (lambda x: optimize.linprog(x), "linprog.*funcgrad.implicit"),
        (lambda x: cdist([x], [x], "hamming"), "metric='hamming'"),
        (lambda x: cdist([x], [x], w=X), "w="),
        (lambda x: signal.fftconvolve(x, x, axes=0), "axes="),
        (lambda x: interpolate.UnivariateSpline(X, x), "smoothing"),
        (lambda x: interpolate.CubicSpline(X, x).roots(), ".roots"),
    ],
)
def test_refusals(function, words):
    with pytest.raises(UnsupportedError, match=rf"(?s)test_forwarding.py:\d+ .*{words}"):
        fg.vjp(function, X)


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda x: interpolate.interp1d(X, x)(3.5), "outside the interpolation range"),
        (lambda x: squareform(x.reshape(2, 2)), "not symmetric"),
        (lambda x: interpolate.PchipInterpolator(-x, X), "not strictly increasing"),
        (lambda x: interpolate.CubicSpline(X, x, bc_type="periodic"), "first and last"),
        (lambda x: interpolate.BSpline(X, x, 3), "knots"),
        (lambda x: interpolate.interpn([X], x, [4.0]), "out of bounds in dimension 0"),
        (squareform, "shape"),
        (lambda x: signal.convolve2d([x], x[:, None], "valid"), "at least as large"),
    ],
)
def test_bad_input(function, words):
    with pytest.raises(ValueError, match=words):
        fg.vjp(function, X)


def test_a_write_to_a_traced_curve_is_not_lost():
    def changed(y):
        curve = interpolate.make_interp_spline(X, y)
        curve.c[0] = 0
        return curve(0.5)

    expected = [changed(y) for y in np.eye(len(X))]
    assert np.allclose(expected, fg.grad(changed)(X))


def test_squared_distances_are_smooth_where_points_coincide():
    with np.errstate(invalid="ignore"):
        bend = fg.hessian(lambda x: np.sum(cdist([x], [X]) ** 2))(X)
    assert_allclose(bend, 2 * np.eye(4))
