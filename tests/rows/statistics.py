"""Moments, quantiles, histograms, and the functions that skip NaN."""

import numpy as np

from tests.harness import Case, complexes, floats, integers, positive

M = floats(3, 5)
SOME = np.arange(5) != 1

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
]
