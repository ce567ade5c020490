"""Puts our interpolants behind SciPy's names, and makes one from each of SciPy's own."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import interpolate

from funcgrad.arrays.traced_array import is_traced
from funcgrad.scipy._stand_ins import reclassed, replace_class, replace_function
from funcgrad.scipy.interpolate import _barycentric, _bsplines, _curves, _grids, _pieces
from funcgrad.scipy.interpolate._tables import as_written, inexact
from funcgrad.transforms.traceable.swaps import converts

_MODULE = "funcgrad.scipy.interpolate"


def _as_pieces(curve: Any) -> Any:
    return _pieces.Pieces(inexact(curve.x), inexact(curve.c), curve.extrapolate, curve.axis)


def _as_spline(curve: Any) -> Any:
    c = np.moveaxis(curve.c, 0, curve.axis)
    return _bsplines.Spline(curve.t, c, curve.k, curve.extrapolate, curve.axis)


def _as_univariate(curve: Any) -> Any:
    knots, c = curve.get_knots(), curve.get_coeffs()
    k = len(c) - len(knots) + 1
    return _curves.Univariate(_bsplines.Spline(np.pad(knots, k, "edge"), c, k), curve.ext)


def _as_interp1d(curve: Any) -> Any:
    kind = curve._spline.k if curve._kind == "spline" else curve._kind
    options = curve.axis, False, curve.bounds_error, curve.fill_value, True
    y = curve.y
    if curve._kind == "spline" and is_traced(as_written(y)):  # It has been fitted to the old ones.
        y = np.moveaxis(curve._spline(curve.x).reshape(-1, *curve._y_extra_shape), 0, curve.axis)
    return _curves.Interp1d(curve.x, y, kind, *options)


def _as_grid(table: Any) -> Any:
    grid = _grids.Grid(table.grid, table.values, "nearest", table.bounds_error, table.fill_value)
    grid.method = table.method
    if (spline := table._spline) is not None:  # SciPy found it by iteration, and so only roughly.
        grid._splines[table.method] = inexact(spline.c)
    return grid


def _as_surface(table: Any) -> Any:
    return _grids.as_surface(table.get_knots(), table.get_coeffs(), table.degrees)


@converts(interpolate.BarycentricInterpolator)  # Its state is in slots, which a twin would lack.
def _as_barycentric(curve: Any) -> Any:
    y = np.moveaxis(np.reshape(curve.yi, (-1, *curve._y_extra_shape)), 0, curve._y_axis)
    return _barycentric.Barycentric(curve.xi, y, curve._y_axis, wi=curve.wi)


def _has_traced_table(curve: Any) -> bool:
    """Whether one of SciPy's own has been given traced values since it was made."""
    return any(is_traced(as_written(getattr(curve, name, None))) for name in ("c", "y", "values"))


_CURVE = "__call__ integrate derivative antiderivative"
_FITPACK = "__call__ integral derivative antiderivative"

for _name, _make, _convert, _methods in [
    ("PPoly", _pieces.ppoly, _as_pieces, _CURVE),
    ("CubicHermiteSpline", _pieces.hermite, _as_pieces, _CURVE),
    ("CubicSpline", _pieces.cubic_spline, _as_pieces, _CURVE),
    ("PchipInterpolator", _pieces.pchip, _as_pieces, _CURVE),
    ("Akima1DInterpolator", _pieces.akima, _as_pieces, _CURVE),
    ("BSpline", _bsplines.Spline, _as_spline, _CURVE),
    ("UnivariateSpline", _curves.smoothing_spline, _as_univariate, _FITPACK),
    ("InterpolatedUnivariateSpline", _curves.interpolating_spline, _as_univariate, _FITPACK),
    ("BarycentricInterpolator", _barycentric.Barycentric, _as_barycentric, "__call__"),
    ("interp1d", _curves.Interp1d, _as_interp1d, "__call__"),
    ("RegularGridInterpolator", _grids.Grid, _as_grid, "__call__"),
    ("RectBivariateSpline", _grids.surface, _as_surface, "__call__ ev"),
]:
    _adopt = reclassed if _name in ("BSpline", "UnivariateSpline") else None
    _class = getattr(interpolate, _name)
    replace_class(_class, _MODULE, _make, _convert, _methods, _adopt, _has_traced_table)

for _traced in (
    _bsplines.make_interp_spline,
    _bsplines.make_lsq_spline,
    _curves.splev,
    _curves.splrep,
    _grids.bisplev,
    _grids.interpn,
):
    replace_function(getattr(interpolate, _traced.__name__), _traced, _MODULE)
