"""Distributions outside their supports and with bad parameters, and the objects that hold them."""

import pickle

import numpy as np
import pytest
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from funcgrad.scipy import stats
from tests.rows.stats import methods

POINTS = np.array([-np.inf, -1, 0, 0.3, 0.5, 1, 2, 3, 7, np.nan])[:, None]
SHAPES = {
    **dict.fromkeys(["norm", "laplace", "logistic", "cauchy", "uniform", "expon", "halfnorm"], ()),
    **dict.fromkeys(["lognorm", "gamma", "chi2", "invgamma"], ([-1, 0.5, 1, 2, 3, np.nan],)),
    "t": ([-1, 1, 4, np.inf],),
    "weibull_min": ([0, 1, 2],),
    "beta": ([0, 0.5, 1, 2], [1, 2, 1, 0.5]),
    "poisson": ([-1, 0, 2],),
    "bernoulli": ([-1, 0, 0.3, 1],),
    "binom": ([3, 3, 3, 3, 0, 2.5], [0, 0.3, 1, 2, 0.5, 0.5]),
    "nbinom": ([0, 2.5, 2], [0.5, 0.5, 1]),
    "geom": ([0, 0.5, 1],),
}


def traced(function, *args):
    """The value that the composite gives."""
    args = tuple(np.asarray(x, float) for x in args)
    with np.errstate(all="ignore"):
        return fg.vjp(function, *args)[0]


@pytest.mark.parametrize("name", SHAPES)
def test_edges_match_scipy(name):
    for method in set(methods(name)) - {"interval"}:
        args = SHAPES[name]
        if method not in ("mean", "var", "std", "median", "entropy"):
            args = (POINTS, *args)
        if not hasattr(getattr(stats, name), "pmf"):
            args = (*args, 0, np.array([1, -1])[:, None, None])
        with np.errstate(all="ignore"):
            expected = getattr(getattr(scipy.stats, name), method)(*args)
            if method in ("logcdf", "logsf"):  # SciPy's give numbers for some invalid shapes.
                plain = getattr(getattr(scipy.stats, name), method[3:])(*args)
                expected = np.where(np.isnan(plain), np.nan, expected)
        found = traced(getattr(getattr(stats, name), method), *args)
        assert_allclose(found, expected, rtol=1e-11, atol=1e-15, err_msg=method)


@pytest.mark.parametrize("transform", [fg.grad, fg.jacfwd])
def test_points_without_mass_add_no_slope(transform):
    def kernel(p, times):
        return stats.gamma.pdf(times, p[0], scale=p[1]).sum() + stats.lognorm.pdf(times, p[0]).sum()

    def ordinal(p, cuts):
        return stats.norm.cdf(cuts, p[0], p[1]).sum() + stats.norm.pdf(cuts, p[0], p[1]).sum()

    p = np.array([2.5, 1.5])
    for f, empty in [(kernel, [-1, 0]), (ordinal, [-np.inf, np.inf])]:
        assert_allclose(transform(f)(p, np.array([*empty, 1])), transform(f)(p, np.ones(1)))


def test_bad_parameters_give_no_plausible_slope():
    assert np.isnan(fg.grad(lambda s: stats.norm.logpdf(1.0, 0, s))(-1.0))
    assert np.isnan(fg.grad(lambda a: stats.gamma.logpdf(1.0, a))(-0.5))


def test_tails():
    assert_allclose(fg.grad(stats.norm.logcdf)(-50.0), 50.01998403190564)
    assert_allclose(fg.grad(stats.norm.logsf)(50.0), -50.01998403190564)
    assert_allclose(fg.grad(stats.gamma.logcdf)(80.0, 2), 80 * np.exp(-80))
    assert fg.grad(stats.laplace.cdf)(0.0) == 0.5


def test_frozen_distributions():
    prior = stats.norm(1, scale=2)
    assert_allclose(fg.grad(prior.logpdf)(3.0), -0.5)
    assert_allclose(fg.grad(lambda x: prior.logpdf(x=x))(3.0), -0.5)
    assert_allclose(fg.jit(fg.grad(lambda mu: stats.poisson(mu).logpmf(k=3)))(2.0), 0.5)
    assert_array_equal(prior.rvs(3, random_state=0), scipy.stats.norm(1, 2).rvs(3, random_state=0))
    gaussian = stats.multivariate_normal([1, 2], np.diag([2, 4]), seed=0)
    assert_allclose(fg.grad(gaussian.logpdf)(np.zeros(2)), [0.5, 0.5])
    assert_array_equal(fg.grad(lambda m: stats.multivariate_normal(m).mean[0])(np.ones(2)), [1, 0])


def test_stand_ins_pass_for_scipys_objects():
    assert isinstance(stats.norm, scipy.stats.rv_continuous)
    assert isinstance(stats.norm(), type(scipy.stats.norm()))
    assert stats.gamma.shapes == "a" and stats.gamma(2).args == (2,)
    sample = np.linspace(-1, 2, 9)
    assert stats.norm.fit(sample) == scipy.stats.norm.fit(sample)
    assert stats.kstest(sample, stats.norm.cdf) == scipy.stats.kstest(sample, "norm")
    for thing in (stats.norm, stats.norm(0, 1)):
        assert pickle.loads(pickle.dumps(thing)).cdf(0) == 0.5
    for cdf in (stats.norm.cdf, stats.norm(0, 1).cdf):
        assert pickle.loads(pickle.dumps(cdf))(0) == 0.5


def test_refusals():
    with pytest.raises(UnsupportedError, match=r"test_stats.py:\d+ .* scipy.stats.levy.pdf"):
        fg.grad(stats.levy.pdf)(1.0)
    with pytest.raises(UnsupportedError, match="norm.rvs"):
        fg.grad(lambda mu: stats.norm(mu).rvs())(1.0)
    with pytest.raises(TypeError, match="missing a required argument: 'a'"):
        fg.grad(stats.gamma.pdf)(1.0)
    with pytest.raises(ValueError, match="sum of 1.5"):
        fg.jit(stats.dirichlet.logpdf)(np.full(3, 0.5), np.ones(3))
    with pytest.raises(np.linalg.LinAlgError):
        fg.grad(lambda c: stats.multivariate_normal.logpdf([0, 0], cov=c))(-np.eye(2))
    with pytest.raises(UnsupportedError, match="singular"):
        fg.grad(stats.multivariate_normal(cov=np.ones((2, 2)), allow_singular=True).pdf)(np.ones(2))
