"""Derivatives of special functions in their tails and at their edges, against mpmath."""

import subprocess
import sys

import mpmath as mp
import numpy as np
import pytest
import scipy.special
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from funcgrad.scipy import special


def derivative(f, *argnums):
    for argnum in argnums:
        f = fg.grad(f, argnum)
    return f


def exact(f, point, orders):
    with mp.workdps(120):
        return float(mp.re(mp.diff(f, [mp.mpf(x) for x in point], orders, h=mp.mpf(10) ** -25)))


TAILS = {
    "expit": (lambda x: 1 / (1 + mp.exp(-x)), [-60, 1e-3, 60]),
    "log_expit": (lambda x: -mp.log1p(mp.exp(-x)), [-60, 60]),
    "erf": (mp.erf, [-9, 1e-9, 6]),
    "erfc": (mp.erfc, [25]),
    "erfcx": (lambda x: mp.exp(x * x) * mp.erfc(x), [-5, 3, 8.1, 1e6]),
    "dawsn": (lambda x: mp.sqrt(mp.pi) / 2 * mp.exp(-x * x) * mp.erfi(x), [-1e3, 3, 8.1]),
    "log_ndtr": (lambda x: mp.log(mp.ncdf(x)), [-100, -5, 0, 12]),
    "exprel": (lambda x: mp.hyp1f1(1, 2, x), [-800, -1.01, 0, 1e-9, 0.99, 40]),
    "gammaln": (mp.loggamma, [-2.4, 1e-8, 1e12]),
    "rgamma": (mp.rgamma, [-3, 0, 0.4, 20]),
    "j1": (lambda x: mp.besselj(1, x), [1e-9, 50]),
    "i1": (lambda x: mp.besseli(1, x), [1e-9, 50]),
    "i0e": (lambda x: mp.besseli(0, x) * mp.exp(-abs(x)), [-1e8, 12, 31]),
    "i1e": (lambda x: mp.besseli(1, x) * mp.exp(-abs(x)), [-31, 1e-9, 1e12]),
    "k0e": (lambda x: mp.besselk(0, x) * mp.exp(x), [1e8]),
    "k1e": (lambda x: mp.besselk(1, x) * mp.exp(x), [1e8]),
    "ellipk": (mp.ellipk, [-3, 0, 0.999]),
    "ellipe": (mp.ellipe, [0, 1e-9]),
}


@pytest.mark.parametrize("name", TAILS)
def test_relative_accuracy_to_third_order(name):
    reference, points = TAILS[name]
    for x in points:
        for order, tolerance in [(1, 1e-12), (2, 1e-11), (3, 1e-9)]:
            found = derivative(getattr(special, name), *[0] * order)(float(x))
            assert_allclose(found, exact(reference, [x], [order]), rtol=tolerance, err_msg=f"{x}")


def test_log_ndtr_far_left():
    assert_allclose(derivative(special.log_ndtr, 0)(-1e9), 1e9)
    assert_allclose(derivative(special.log_ndtr, 0, 0)(-1e9), -1, rtol=1e-13)


@pytest.mark.parametrize("name", ["erf", "erfc", "ndtr", "expit"])
def test_flat_at_infinity(name):
    for x in (-np.inf, 1e200, np.inf):
        assert derivative(getattr(special, name), 0)(x) == 0
        assert derivative(getattr(special, name), 0, 0)(x) == 0


@pytest.mark.parametrize(
    "point", [(1e-3, 2e-3), (0.01, 0.6), (0.5, 1e-15), (3, 3), (3, 200), (90, 2), (1e4, 1.01e4)]
)
def test_incomplete_gamma_in_its_shape(point):
    def reference(a, x):
        return x**a * mp.exp(-x) * mp.rgamma(a + 1) * mp.hyp1f1(1, a + 1, x)

    for argnums in [(0,), (0, 0), (0, 1)]:
        found = derivative(special.gammainc, *argnums)(*map(float, point))
        expected = exact(reference, point, [argnums.count(0), argnums.count(1)])
        assert_allclose(found, expected, rtol=1e-9)


@pytest.mark.parametrize(
    "point",
    [(0.01, 0.02, 0.3), (2, 3, 1e-20), (2, 3, 1 - 1e-9), (300, 500, 0.38), (0.5, 2e3, 1e-3)],
)
def test_incomplete_beta_in_its_shapes(point):
    for argnums in [(0,), (1,), (0, 1), (1, 1)]:
        found = derivative(special.betainc, *argnums)(*map(float, point))
        orders = [argnums.count(n) for n in range(3)]
        expected = exact(lambda a, b, x: mp.betainc(a, b, 0, x, True), point, orders)
        assert_allclose(found, expected, rtol=1e-9)


def test_incomplete_functions_at_their_ends():
    x = np.array([0.0, np.inf])
    assert fg.grad(lambda a: special.gammainc(a, x).sum())(2.5) == 0
    assert fg.grad(lambda a: special.betainc(a, 2, [0.0, 1.0]).sum())(2.5) == 0
    assert fg.grad(lambda a: special.gammaincinv(a, 0.0))(2.5) == 0
    assert np.isnan(fg.grad(special.gammainc)(-1.0, 1.0))


def test_beta_with_unequal_arguments():
    found = derivative(special.betaln, 0)(1e12, 0.5)
    assert_allclose(found, exact(lambda a: mp.log(mp.beta(a, 0.5)), [1e12], [1]), rtol=1e-13)


def test_binom_where_it_vanishes():
    for argnum in (0, 1):
        expected = exact(mp.binomial, [2, 4], [1 - argnum, argnum])
        assert_allclose(derivative(special.binom, argnum)(2.0, 4.0), expected)


def test_boxcox_at_the_logarithm():
    assert_allclose(derivative(special.boxcox, 1)(3.0, 0.0), np.log(3) ** 2 / 2)
    assert_allclose(derivative(special.boxcox, 1, 1)(3.0, 0.0), np.log(3) ** 3 / 3)
    with np.errstate(divide="ignore"):
        assert_allclose(derivative(special.boxcox, 1)(0.0, 2.0), 1 / 4)


def test_xlogy_at_zero():
    assert derivative(special.xlogy, 1)(0.0, 0.0) == 0
    assert derivative(special.xlogy, 1, 1)(0.0, 0.0) == 0
    assert derivative(special.xlogy, 1, 0)(0.0, 4.0) == 0.25
    assert derivative(special.rel_entr, 1)(0.0, 0.0) == 0
    assert derivative(special.xlog1py, 1)(0.0, -1.0) == 0


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ([0, -40], None), ([-np.inf, -np.inf], None), ([np.inf, 1], None), ([np.nan, 1], None),
        ([1e308, 1e308], None), ([], None), ([1e4, 1], [0, 2]), ([np.inf, 1], [0, 2]),
        ([1, 1], [1, -1]), ([1, 2], [0, 0]),
    ],
)  # fmt: skip
def test_logsumexp_edges_match_scipy(a, b):
    a = np.array(a, float)
    found = fg.jit(lambda a: special.logsumexp(a, b=b))(a)
    assert_allclose(found, scipy.special.logsumexp(a, b=b), rtol=1e-15)


def test_logsumexp_ignores_impossible_terms():
    mask = np.array([[0, -np.inf, 0], [-np.inf] * 3])

    def f(x):
        return special.logsumexp(special.logsumexp(x + mask, axis=1))

    for slope in (fg.grad(f), fg.jacfwd(f)):
        assert_array_equal(slope(np.zeros((2, 3))), [[0.5, 0, 0.5], [0, 0, 0]])


def test_logsumexp_has_a_slope_in_a_zero_weight():
    found = fg.grad(lambda b: special.logsumexp([3.0, 1.0], b=b))(np.array([0.0, 2.0]))
    assert_allclose(found, [np.exp(2) / 2, 0.5])


@pytest.mark.parametrize("transform", [fg.grad, fg.jacfwd])
def test_missing_derivatives_are_refused(transform):
    with pytest.raises(UnsupportedError, match=r"test_special.py:\d+ differentiates jv in `v`"):
        transform(lambda v: special.jv(v, 1.0))(2.0)
    with pytest.raises(UnsupportedError, match="struve"):
        transform(lambda x: special.struve(1, x))(2.0)


def test_scipys_own_ufuncs_need_no_import_of_ours():
    code = "import funcgrad, scipy.special; assert funcgrad.grad(scipy.special.expit)(0.0) == 0.25"
    subprocess.run([sys.executable, "-c", code], check=True)
