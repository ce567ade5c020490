"""Moments, quantiles, histograms, and the functions that skip NaN."""

import numpy as np

from tests.harness import Case, complexes, floats, integers, positive
from tests.shorthand import each

M = floats(3, 5)
SOME = np.arange(5) != 1
GAPS = np.where([[0, 1, 0, 0, 0], [0, 0, 0, 0, 0], [1, 0, 0, 1, 1]], np.nan, 0)
METHODS = [
    "linear", "lower", "higher", "nearest", "midpoint", "inverted_cdf", "averaged_inverted_cdf",
    "closest_observation", "interpolated_inverted_cdf", "hazen", "weibull", "median_unbiased",
    "normal_unbiased",
]  # fmt: skip
SETS = [np.union1d, np.intersect1d, np.setdiff1d, np.setxor1d]
UNIQUES = [np.unique, np.unique_values, np.unique_all, np.unique_counts, np.unique_inverse]


def with_gaps(*functions, args=(), **options):
    def run(x, **how):
        return [f(x + GAPS, *args, **how) for f in functions]

    return Case(run, M, covers=functions, **options)


CASES = [
    *[
        Case(f, M, axis=[None, 0, (0, 1)], ddof=[0, 1], keepdims=[False, True])
        for f in (np.var, np.std)
    ],
    *[
        Case(f, complexes(3, 5), axis=[None, 1], where=[True, SOME], correction=[1])
        for f in (np.var, np.std)
    ],
    Case(np.var, integers(5)),
    Case(np.ptp, M, axis=[None, 0], keepdims=[False, True]),
    Case(np.count_nonzero, integers(3, 5, low=0, high=2), axis=[None, 0]),
    Case(np.average, M, axis=[None, 0], returned=[True]),
    Case(np.average, M, 0, positive(3), returned=[True], keepdims=[False, True]),
    Case(np.average, M, None, positive(3, 5)),
    Case(np.cov, complexes(3, 5), rowvar=[True, False], bias=[False, True]),
    Case(np.cov, M, floats(5), True, False, 2, integers(5, low=2), positive(5)),
    Case(np.corrcoef, M, rowvar=[True, False]),
    Case(np.corrcoef, floats(5), complexes(5)),
    each(np.amax, np.amin, args=[M], axis=[1], initial=[0.5], where=[SOME]),
    each(np.sum, np.prod, args=[complexes(3, 5)], axis=[1], initial=[0.5], where=[SOME]),
    each(np.cumulative_sum, np.cumulative_prod, args=[M], axis=[-1], include_initial=[False, True]),
    Case(np.median, floats(3, 2, 4), axis=[None, 0, (2, 0)], keepdims=[True]),
    Case(np.quantile, M, [0, 0.1, 0.5, 0.6, 0.875, 1], 1, method=METHODS, static=False, orders=1),
    Case(np.percentile, M, floats(2, 2, low=0, high=100), axis=[None, 0]),
    Case(np.quantile, integers(6), 0.3, method=["linear", "nearest"]),
    Case(
        lambda x, w: np.quantile(x, [0, 0.4, 1], 1, method="inverted_cdf", weights=w),
        M,
        positive(5),
        covers=[np.quantile],
    ),
    with_gaps(np.nansum, np.nanprod, np.nancumsum, np.nancumprod, np.nanmean, axis=[None, 1]),
    with_gaps(np.nanmax, np.nanmin, np.nanargmax, np.nanargmin, np.nanmedian, axis=[None, 1]),
    with_gaps(np.nanvar, np.nanstd, axis=[1], ddof=[0, 1]),
    with_gaps(np.nanquantile, np.nanpercentile, args=[[0.3, 1]], axis=[1], keepdims=[True]),
    Case(np.bincount, integers(9, low=0, high=4), floats(9), 4),
    Case(np.bincount, [3, 0, 3], floats(3)),
    Case(np.histogram, floats(12), 3, None, True, positive(12)),
    Case(np.histogram, floats(12), bins=[[-1, 0, 0.5], 4], range=[(-1, 1)]),
    Case(np.histogram_bin_edges, floats(12), bins=["auto", "sqrt"], static=False),
    Case(np.histogram2d, floats(9), floats(9), [2, [-1, 0, 2]], None, True, positive(9)),
    Case(np.histogramdd, floats(9, 3), 2),
    Case(lambda x: [f(x[[0, 2, 0]]) for f in UNIQUES], M, covers=UNIQUES, static=False),
    Case(lambda x: np.unique(x[[0, 2, 0]], True, True, True, 0), M, name="unique", static=False),
    Case(lambda x: [f(x[:2], x[1:]) for f in SETS], M, covers=SETS, static=False),
]
