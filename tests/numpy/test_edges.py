"""Values and derivatives where a careless formula would lose them."""

import numpy
import pytest

import funcgrad as fg
import funcgrad.numpy as np
from tests.errors import raises_here
from tests.harness import assert_same

POINTS = numpy.array([-1.0, 0.5, 2.0])
INF, NAN = numpy.inf, numpy.nan


@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["eager", "jit"])
@pytest.mark.parametrize(
    ("f", "x", "slope"),
    [
        (np.prod, [2, 0, 3], [0, 6, 0]),
        (lambda x: np.cumprod(x).sum(), [2, 0, 3], [1, 8, 0]),
        (lambda x: np.hypot.reduce(x) / 1e200, [3e200, 4e200], [0.6e-200, 0.8e-200]),
        (lambda x: np.sinc(x).sum(), [0, 1e-9], [0, -(numpy.pi**2) / 3 * 1e-9]),
        (lambda x: np.logaddexp.reduce(x), [-INF, 800, 800], [0, 0.5, 0.5]),
        (lambda x: np.nansum(np.sqrt(x)), [NAN, 4], [0, 0.25]),
        (lambda x: np.nanmedian(x**2), [NAN, 1, 2], [0, 1, 2]),
        (np.nanstd, [NAN, 1, 1], [0, 0, 0]),
        (lambda x: np.quantile(x, 0.5), [1, 2, INF], [0, 1, 0]),
        (lambda q: np.quantile(POINTS, q).sum(), [0, 1], [3, 3]),
        # A coefficient that is zero is not trimmed away.
        (lambda c: numpy.poly1d(c)(2.0), [0, 0, 1], [4, 2, 1]),
        (lambda c: np.polyval(np.polymul(c, [1, 0]), 2.0), [0, 1], [4, 2]),
        (lambda c: (np.polynomial.Polynomial(c) * [0, 1]).integ()(1.0), [0, 0], [1 / 2, 1 / 3]),
        # A piece is never run where it does not apply.
        (lambda x: np.piecewise(x, [x > 0], [np.log, 1.0]).sum(), [-1, 0, 2], [0, 0, 0.5]),
        (lambda x: np.piecewise(x, [x > 0], [np.sqrt, np.sin]).sum(), [0, 0], [1, 1]),
    ],
)
def test_slope(transform, f, x, slope):
    numpy.testing.assert_allclose(transform(fg.grad(f))(numpy.array(x, float)), slope, rtol=1e-12)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_values_beside_nan_and_infinity():
    x = numpy.array([[NAN, NAN, NAN], [1, NAN, 2], [INF, INF, 0], [5e-324, -1e308, 0]])

    def f(x):
        skipping = [np.nanmax, np.nanmean, np.nanvar, np.nanmedian, np.median]
        return (
            [g(x, 1) for g in skipping],
            np.nanquantile(x[:2], 0.3, 1),
            np.frexp(x),
            np.spacing(x),
        )

    assert_same(fg.jit(f)(x), f(x))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.quantile(x, x[-1]),
        lambda x: np.bincount(np.argsort(x), minlength=2),
        lambda x: np.histogram(x, x[::-1]),
        lambda x: np.nanargmax(x * NAN),
        lambda x: np.roots(x + 1),
        lambda x: np.geomspace(x[0] + 1, 2),
        lambda x: np.asarray_chkfinite(x * INF),
    ],
)
def test_bad_values_raise_when_the_program_runs(f):
    with raises_here(ValueError):
        fg.jit(f)(POINTS)


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64])
@pytest.mark.parametrize("limits", [None, (0.1, 70.3)])
def test_equal_bins_hold_what_lies_on_and_beside_their_edges(dtype, limits):
    edges = np.histogram_bin_edges(np.array([-3, 97], dtype), 300, limits)
    x = np.concatenate([edges, np.nextafter(edges[1:], -9), np.nextafter(edges[:-1], 99)])
    x = np.append(x, [np.nan, np.inf, -np.inf] if limits and dtype != np.int64 else []).astype(
        dtype
    )
    counts, edges = fg.jit(lambda x: np.histogram(x, 300, limits))(x)
    np.testing.assert_array_equal(counts, np.histogram(x[np.isfinite(x)], edges)[0], strict=True)
