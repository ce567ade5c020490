"""Gaps, overflow and clamps, where a plain formula would differ from NumPy's or SciPy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.scipy import ndimage, signal, stats
from funcgrad.scipy.spatial import distance
from tests.harness import assert_same

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
WAYS = pytest.mark.parametrize(
    "run", [lambda f: lambda x: fg.vjp(f, x)[0], fg.jit], ids=["eager", "jit"]
)
RNG = np.random.default_rng(0)
DISC = np.hypot(*np.mgrid[-7:8, -7:8]) < 7


def with_gap(*shape):
    x = RNG.normal(size=shape)
    x[tuple(size // 2 for size in shape)] = np.nan
    return x


FILTERS = {
    "lfilter": (lambda x: signal.lfilter([1, 2, 1], [4], x, 0, np.ones((2, 3))), with_gap(9, 3)),
    "filtfilt": (lambda x: signal.filtfilt([0.5, 0.5], [1.0], x), with_gap(20)),
    "long line": (lambda x: ndimage.gaussian_filter1d(x, 5, axis=0), with_gap(50, 3)),
    "block": (lambda x: signal.convolve(x, np.ones((3, 4, 3)), method="direct"), with_gap(5, 9, 7)),
    "plane": (lambda x: signal.correlate2d(x, np.tri(7, 6) + 1, "same"), with_gap(12, 15)),
    "cross": (lambda x: ndimage.convolve(x, [[0, 1, 0], [2, -4, 1], [0, 1, 0]]), with_gap(5, 5)),
    "disc": (lambda x: ndimage.correlate(x, DISC), with_gap(20, 20)),
}


@WAYS
@pytest.mark.parametrize("f, x", FILTERS.values(), ids=FILTERS)
def test_a_gap_reaches_only_as_far_as_the_filter(run, f, x):
    assert_same(run(f)(x), f(x))


@WAYS
def test_interp_beside_values_that_are_not_finite(run):
    def f(values):
        return np.interp(np.arange(-1, 13) / 2, np.arange(6.0), values)

    values = np.array([3.0, 5.0, np.inf, 1.0, np.nan, 2.0])
    assert_same(run(f)(values), f(values))
    assert run(fg.grad(lambda values: f(values)[3]))(values).tolist() == [0, 1, 0, 0, 0, 0]


@WAYS
def test_a_product_of_balanced_factors_and_its_gradient(run):
    factors = np.tile([100.0, 0.01], 2000)
    value, gradient = run(fg.value_and_grad(np.prod))(factors)
    assert_allclose(value, np.prod(factors))
    assert_allclose(gradient, 1 / factors)


@WAYS
def test_a_cosine_distance_is_never_negative(run):
    assert run(lambda x: distance.cdist(x, x, "cosine"))(RNG.normal(size=(30, 3))).min() >= 0


@pytest.mark.parametrize("f", [stats.skew, stats.kurtosis, stats.zscore])
def test_equal_samples_have_no_standard_moments(f):
    assert np.isnan(fg.vjp(f, np.full(3, 0.1))[0]).all()


def test_the_curvature_of_the_std_of_one_value_is_zero():
    assert fg.grad(fg.grad(np.std))(3.5) == 0


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "2.5.0", reason="New in NumPy 2.5")
@pytest.mark.parametrize("x", [np.array([1.0, np.nan, 2.0, 1.0]), np.array([0, 9, 0], np.uint8)])
def test_sorting_in_descending_order(x):
    def f(x):
        return np.sort(x, descending=True), np.argsort(x, stable=True, descending=True)

    assert_same(fg.jit(f)(x), f(x))
