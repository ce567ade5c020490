"""Products, calculus on samples, sorting and searching."""

import numpy as np

from tests.harness import Case, booleans, complexes, floats, integers, positive

M, V = floats(3, 4), floats(6)
RISING = positive(6).then(lambda x: np.cumsum(x) - 4)

CASES = [
    *[Case(f, complexes(2, 3), floats(2, 3)) for f in (np.outer, np.inner, np.vdot, np.kron)],
    Case(np.kron, floats(3), floats(2, 1, 2)),
    Case(np.vecdot, complexes(3, 3), floats(3), axis=[0, -1]),
    Case(np.matvec, floats(2, 3, 4), complexes(4)),
    Case(np.vecmat, complexes(2, 3), M),
    Case(np.cross, floats(2, 3), floats(3), axisc=[-1, 0]),
    Case(np.cross, M, M, axis=[0]),
    Case(np.diff, M, n=[0, 1, 2], axis=[0, -1]),
    Case(np.diff, M, 1, 0, floats(), floats(2, 4)),
    Case(np.diff, booleans(5)),
    Case(np.ediff1d, M, floats(2), floats()),
    Case(np.gradient, M, axis=[None, -1], edge_order=[1, 2]),
    Case(np.gradient, floats(6, 3), RISING, positive(), edge_order=[1, 2]),
    Case(np.trapezoid, M, dx=[1.0, 0.1], axis=[0, -1]),
    Case(np.trapezoid, floats(6, 2), RISING, axis=[0]),
    Case(np.trapezoid, M, M),
    Case(np.unwrap, floats(3, 6, low=-9, high=9), discont=[None, 5.0], axis=[0, -1]),
    Case(np.unwrap, integers(12, low=-9, high=9), period=[4, 5]),
    Case(np.interp, floats(4, 3, low=-6, high=6), RISING, complexes(6), period=[None, 2.5]),
    Case(np.interp, floats(9, low=-6, high=6), RISING, V, floats(), floats()),
    Case(np.interp, V, floats(1), floats(1)),
    *[
        Case(f, complexes(m), complexes(n), mode=["full", "same", "valid"])
        for f in (np.convolve, np.correlate)
        for m, n in [(6, 3), (2, 5), (4, 5)]
    ],
    Case(np.convolve, floats(45), floats(19), mode=["same", "valid"]),
    Case(np.correlate, floats(20), floats(22), mode=["full", "valid"]),
    *[Case(f, M, axis=[None, 0, -1]) for f in (np.sort, np.argsort)],
    Case(np.sort_complex, complexes(5)),
    Case(lambda x: np.partition(x, 2)[:, 2], M, covers=[np.partition]),
    Case(lambda x: np.argpartition(x, 1, 0)[1], M, covers=[np.argpartition]),
    Case(np.lexsort, integers(3, 9, low=0, high=3)),
    Case(
        np.searchsorted,
        integers(7).then(np.sort),
        integers(3, 5, low=-7, high=7),
        side=["left", "right"],
    ),
    Case(lambda a, v: np.searchsorted(a, v, sorter=np.argsort(a)), V, M, covers=[np.searchsorted]),
    Case(
        lambda x, bins, right: [np.digitize(x, b, right) for b in (bins, bins[::-1])],
        integers(9),
        integers(4).then(np.sort),
        right=[False, True],
        covers=[np.digitize],
    ),
    Case(np.isin, integers(3, 4), integers(5), invert=[False, True]),
]
