"""`scipy.interpolate`. On plain input these classes run SciPy's own code."""

import numpy as np
from scipy.sparse.linalg import spsolve

from funcgrad.scipy import interpolate
from funcgrad.scipy.interpolate import CubicSpline, interp1d
from tests.harness import Case, complexes, floats, positive

KNOTS = np.array([-1.5, -1, 0, 0.4, 1.5])
HEIGHTS = np.array([1, 3, 2, -1, 1])
TABLE = np.random.default_rng(0).normal(size=(5, 5))
FIRST = {"orders": 1}


def knots(count):
    """Increasing, from about -1.5 to 1.5."""
    return floats(count, low=-0.1, high=0.1).then(lambda x: x + np.linspace(-1.5, 1.5, count))


def through_traced_values(y, x):
    return [
        CubicSpline(KNOTS, y, 1)(x),
        CubicSpline(KNOTS, y[0], bc_type="natural")(x[0, 0], 2),
        interp1d(KNOTS[::-1], y, "cubic", fill_value="extrapolate")(x[0]),
    ]


def at_traced_points(x):
    return [
        CubicSpline(KNOTS, HEIGHTS, bc_type="periodic")(x, 1),
        CubicSpline(KNOTS, HEIGHTS, bc_type="periodic").integrate(x[0], 3 * x[1]),
        CubicSpline(KNOTS, HEIGHTS).antiderivative()(x),
        np.isnan(CubicSpline(KNOTS, HEIGHTS, extrapolate=False)(x)),
        interp1d(KNOTS, HEIGHTS, bounds_error=False, fill_value=(7, 8))(x),
        interp1d(KNOTS, HEIGHTS, "quadratic", fill_value="extrapolate")(x),
        interpolate.make_interp_spline(KNOTS, TABLE, axis=1)(x, 1),
        interpolate.UnivariateSpline(KNOTS, HEIGHTS, s=1, ext="const")(x),
        interpolate.UnivariateSpline(KNOTS, HEIGHTS, s=1).derivative()(x),
        interpolate.splev(x, interpolate.splprep(TABLE[:2])[0], ext=1),
    ]


def cubic_ends(x, y, at):
    closed = np.append(y[:-1], y[0])
    return [
        CubicSpline(x, closed, bc_type="periodic")(3 * at),
        CubicSpline(x, y, bc_type=((1, y[0]), "not-a-knot"))(at),
        CubicSpline(x[:3], y[:3])(at),
        CubicSpline(x[:2], y[:2], bc_type=("not-a-knot", (2, 1.0)))(at),
    ]


def local_cubics(x, y, at):
    curve = interpolate.PchipInterpolator(x, y)
    return [
        curve(at),
        curve.derivative(2)(at),
        curve.antiderivative(2).c,
        curve.integrate(at[0], at[1]),
        interpolate.CubicHermiteSpline(x, y, y * y)(at),
        interpolate.Akima1DInterpolator(x, y, extrapolate=True)(at),
        interpolate.Akima1DInterpolator(x, y, method="makima", extrapolate=True)(at),
        interpolate.PPoly(y[1:].T, x[::-1])(at),
    ]


def steps(y, at):
    kinds = "nearest", "nearest-up", "previous", "next", "zero"
    curves = [interp1d(KNOTS, y, kind, fill_value="extrapolate") for kind in kinds]
    return [np.nan_to_num(curve(at)) for curve in curves] + [
        interp1d(KNOTS, HEIGHTS, "next")(at / 2)
    ]


def b_spline(t, c, at):
    curve = interpolate.BSpline(t, c, 2, axis=1)
    return [
        curve(at),
        curve(at, 1, "periodic"),
        curve.derivative().tck[:2],
        curve.antiderivative()(at),
        curve.integrate(at[0], at[1], False),
    ]


def fitted_splines(x, y, at):
    return [
        interpolate.make_interp_spline(x, y, 2).tck[:2],
        interpolate.make_interp_spline(x, y, bc_type=([(1, y[0])], "natural"))(at),
        interpolate.make_interp_spline(KNOTS, np.append(y[:4], y[0]), bc_type="periodic")(2 * at),
        interpolate.make_lsq_spline(x, y, [-2, -2, 0, 2, 2], 1, x + 2)(at),
    ]


def fitpack(x, y, at):
    curve = interpolate.InterpolatedUnivariateSpline(x, y, k=2, ext="zeros")
    found = interpolate.splev(at, interpolate.splrep(x, y), 1)
    return found, curve(at), curve.derivative()(at), curve.integral(at[0], at[1])


def on_a_grid(line, values, at, method):
    options = {"solver": spsolve} if method == "cubic" else {}
    table = interpolate.RegularGridInterpolator(
        (line, KNOTS[::-1]), values, method, False, None, **options
    )
    return table(at)


def at_points_of_a_grid(at):
    table = interpolate.RegularGridInterpolator((KNOTS, KNOTS), TABLE, "cubic", False, 7)
    return [
        table((at[:, :1], at[:, 1]), nu=(1, 0)),
        table(at[0], "linear"),
        interpolate.interpn([KNOTS], HEIGHTS, at[0] / 2),
        interpolate.RectBivariateSpline(KNOTS, KNOTS, TABLE, s=1).ev(at[:, 0], at[:, 1], dy=1),
    ]


def barycentric(x, y, at):
    plain = interpolate.BarycentricInterpolator(KNOTS, TABLE, 1)
    return plain(at), interpolate.BarycentricInterpolator(x, y)(at)


def surface(x, z, at):
    tck = (*[np.repeat([-2.0, 2.0], 2)] * 2, z[:, 0], 1, 1)
    found = interpolate.bisplev(at[0], at, tck)
    return found, interpolate.RectBivariateSpline(x, KNOTS, z, ky=2)(at, 2 * at)


CASES = [
    Case(through_traced_values, floats(2, 5), floats(3, 2), covers=[CubicSpline]),
    Case(at_traced_points, floats(9, low=-3, high=3), **FIRST),
    Case(lambda x, y: interp1d(x - x.mean(), y)(0.0), positive(4), floats(4), covers=[interp1d]),
    Case(cubic_ends, knots(5), floats(5), floats(3), **FIRST, static=False),
    Case(lambda y: CubicSpline(KNOTS, y)(0.2), complexes(5), name="complex_spline", **FIRST),
    Case(local_cubics, knots(5), floats(5, 3), floats(2), **FIRST),
    Case(barycentric, knots(4), floats(4), floats(2, low=0, high=0), **FIRST, static=False),
    Case(steps, floats(5), floats(8), **FIRST),
    Case(b_spline, knots(7), floats(2, 4), floats(3), **FIRST),
    Case(fitted_splines, knots(5), floats(5), floats(2), **FIRST, static=False),
    Case(fitpack, knots(5), floats(5), floats(4), **FIRST, static=False),
    Case(on_a_grid, knots(4), floats(4, 5, 2), floats(3, 2), method=["linear", "nearest"]),
    Case(
        on_a_grid,
        knots(4),
        floats(4, 5),
        floats(3, 2),
        method=["cubic", "pchip"],
        name="smooth_grid",
        **FIRST,
    ),
    Case(at_points_of_a_grid, floats(3, 2), **FIRST, static=False),
    Case(surface, knots(4), floats(4, 5), knots(3), **FIRST, static=False),
]
