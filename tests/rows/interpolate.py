"""`scipy.interpolate`. On plain input these classes run SciPy's own code."""

import numpy as np

from funcgrad.scipy.interpolate import CubicSpline, interp1d
from tests.harness import Case, floats, positive

KNOTS = np.array([-1.5, -1, 0, 0.4, 1.5])
HEIGHTS = np.array([1, 3, 2, -1, 1])


def through_traced_values(y, x):
    return [
        CubicSpline(KNOTS, y, 1)(x),
        CubicSpline(KNOTS, y[0], bc_type="natural")(x[0, 0], 2),
        interp1d(KNOTS[::-1], y, "cubic", fill_value="extrapolate")(x[0]),
    ]


def at_traced_points(x):
    return [
        CubicSpline(KNOTS, HEIGHTS, bc_type="periodic")(x, 1),
        CubicSpline(KNOTS, HEIGHTS).antiderivative()(x),
        np.isnan(CubicSpline(KNOTS, HEIGHTS, extrapolate=False)(x)),
        interp1d(KNOTS, HEIGHTS, bounds_error=False, fill_value=(7, 8))(x),
    ]


CASES = [
    Case(through_traced_values, floats(2, 5), floats(3, 2), covers=[CubicSpline]),
    Case(at_traced_points, floats(9, low=-3, high=3)),
    Case(lambda x, y: interp1d(x - x.mean(), y)(0.0), positive(4), floats(4), covers=[interp1d]),
]
