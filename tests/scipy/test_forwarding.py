"""The modules that mirror SciPy's, and what they refuse."""

import pickle

import numpy as np
import pytest
import scipy.interpolate
from funcgrad.scipy.spatial.distance import cdist, squareform
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from funcgrad.scipy import constants, interpolate, ndimage, optimize, signal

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
        (lambda x: optimize.root(lambda y, x: y - x, X, args=(x,)), "root.*funcgrad.implicit"),
        (lambda x: ndimage.median_filter(x, 3), "scipy.ndimage.median_filter"),
        (lambda x: ndimage.laplace(x, X.copy()), "output="),
        (lambda x: ndimage.shift(x, 0.5, order=2), "order=2"),
        (fg.jit(lambda x: optimize.fsolve(lambda y: y - x, X)), "fsolve.*funcgrad.implicit"),
        (lambda x: cdist([x], [x], "hamming"), "metric='hamming'"),
        (lambda x: cdist([x], [x], w=X), "w="),
        (lambda x: signal.fftconvolve(x, x, axes=0), "axes="),
        (lambda x: interpolate.CubicSpline(x, X), "traced knots"),
        (lambda x: interpolate.CubicSpline(X, x).roots(), ".roots"),
        (lambda x: interpolate.interp1d(X, X, "nearest")(x), "kind='nearest'"),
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
        (squareform, "shape"),
        (lambda x: signal.convolve2d([x], x[:, None], "valid"), "at least as large"),
    ],
)
def test_bad_input(function, words):
    with pytest.raises(ValueError, match=words):
        fg.vjp(function, X)


def test_a_solver_that_meets_a_captured_value_names_the_fix():
    with pytest.raises(TypeError, match=r"(?s)test_forwarding.py:\d+ .*funcgrad.implicit"):
        fg.grad(lambda a: optimize.minimize(lambda x: (x[0] - a) ** 2, 0).fun)(2.0)


def test_a_root_has_derivatives_of_every_order():
    def root(a):
        return optimize.brentq(lambda x: x**3 - a if x > 0 else -a, 0, 3, xtol=1e-14)

    assert_allclose(fg.grad(fg.grad(fg.grad(root)))(8.0), 10 / 27 * 8 ** (-8 / 3))
    assert_allclose(fg.jit(lambda x: x * root(8.0))(1.0), 2)


@pytest.mark.parametrize(
    ("residual", "words"),
    [(lambda y, a: y * y + a, "did not converge"), (lambda y, a: 0 * y * a, "singular")],
)
def test_a_root_with_no_derivative_is_refused(residual, words):
    with pytest.raises(RuntimeError, match=rf"(?s)test_forwarding.py:\d+ .*{words}"):
        fg.grad(lambda a: optimize.fsolve(residual, 1.0, args=a)[0])(1.0)


def test_a_complex_root():
    slope = fg.grad(lambda a: optimize.newton(lambda z: z * z + a, 1j).imag)(4.0)
    assert_allclose(slope, 0.25)


def test_a_jump_across_zero_is_not_a_root():
    with pytest.raises(RuntimeError, match="jump"):
        fg.grad(lambda a: optimize.bisect(lambda x: x + 9 * np.sign(x - a), 0, 3))(1.0)


def test_squared_distances_are_smooth_where_points_coincide():
    with np.errstate(invalid="ignore"):
        bend = fg.hessian(lambda x: np.sum(cdist([x], [X]) ** 2))(X)
    assert_allclose(bend, 2 * np.eye(4))
