"""Interpolation on rectangular grids whose lines, values or arguments are traced."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import interpolate

from funcgrad.arrays.registry import unsupported_option
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather
from funcgrad.scipy._stand_ins import TracedObject
from funcgrad.scipy.interpolate._bsplines import clamped, collocated, not_a_knot, tensor_product
from funcgrad.scipy.interpolate._pieces import cubic_pieces, monotone_derivatives, pchip
from funcgrad.scipy.interpolate._tables import inexact, kept, samples, widened
from funcgrad.transforms.boundary.values import read_only

_DEGREES = {"linear": 1, "slinear": 1, "cubic": 3, "quintic": 5}


def _coefficients(lines: Sequence[Array], values: Array, degrees: Sequence[int]) -> Array:
    """Those of the spline through the values, one axis after another."""
    for axis, (x, k) in enumerate(zip(lines, degrees, strict=True)):
        if k > 1:
            rows = collocated(not_a_knot(x, k), k, x, np.moveaxis(values, axis, 0))
            values = np.moveaxis(rows, 0, axis)
    return values


def _out_of_bounds(x: float, axis: int) -> Exception:
    problem = f"interpolates at {x}, which is out of bounds in dimension {axis}"
    return ValueError(explain(problem, "Pass bounds_error=False, and fill_value=None to go on."))


def _place(line: Array, x: Array) -> Array:
    return cast(np.searchsorted(line[1:-1], x, side="right"), np.int64)


def _nearest(line: Array, x: Array) -> Array:
    place = _place(line, x)
    low, high = gather(line, place), gather(line, place + 1)
    return place + ((x - low) / (high - low) > 0.5)


def _monotone(lines: Sequence[Array], values: Array, xs: Sequence[Array]) -> Array:
    """Along the last axis first, and then along each earlier one, for each point alone."""
    values, points = (
        pchip(lines[-1], values, len(lines) - 1)._inside(xs[-1], 0),
        np.arange(len(xs[0])),
    )
    for axis in reversed(range(len(lines) - 1)):
        line, y = lines[axis], np.moveaxis(values, axis + 1, 0)
        c, place = cubic_pieces(line, y, monotone_derivatives(line, y)), _place(line, xs[axis])
        values, offset = 0, widened(xs[axis] - gather(line, place), y.ndim - 1)
        for power in range(4):
            values = values * offset + gather(c[power], place, points)
    return values


class Grid(TracedObject):
    """Stands in for `RegularGridInterpolator`."""

    def __init__(
        self,
        points: Any,
        values: Any,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: Any = np.nan,
        *,
        solver: Any = None,
        solver_args: Any = None,
    ) -> None:
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        self._lines, self._given, self._flips = [], kept(values), {}
        self._splines: dict[str, Array] = {}
        for axis, line in enumerate(map(inexact, points)):
            descends = line[-1] < line[0]
            if isinstance(descends, Tracer) or descends:
                line = np.where(descends, line[::-1], line)
                self._flips[axis] = descends
            self._lines.append(samples(line, self._values, axis)[0])
        if method in _DEGREES and method != "linear":  # Once, and not in each step of a loop.
            self._splines[method] = self._spline(method)

    grid = property(lambda self: tuple(map(read_only, self._lines)))
    values = property(lambda self: read_only(self._values) if self._flips else self._given)

    @property
    def _values(self) -> Array:
        values = inexact(self._given)
        for axis, descends in self._flips.items():
            values = np.where(descends, np.flip(values, axis), values)
        return values

    def _spline(self, method: str) -> Array:
        if method in self._splines:
            return self._splines[method]
        degrees = [_DEGREES[method.removesuffix("_legacy")]] * len(self._lines)
        return _coefficients(self._lines, self._values, degrees)

    def _points(self, xi: Any) -> Array:
        count = len(self._lines)
        if isinstance(xi, tuple) and len(xi) > 1:
            xi = np.stack(np.broadcast_arrays(*map(inexact, xi)), -1)
        else:
            xi = inexact(xi[0] if isinstance(xi, tuple) else xi)
            xi = xi.reshape(-1, count) if xi.ndim == 1 and not xi.size % count else xi
        if xi.shape[-1:] != (count,):
            problem = f"interpolates at points of shape {xi.shape} on a grid of {count} dimensions"
            raise StructureError(explain(problem, "Put each point's coordinates in the last axis."))
        return xi

    def __call__(self, xi: Any, method: str | None = None, *, nu: Any = None) -> Any:
        xi, method, lines = self._points(xi), method or self.method, self._lines
        xs = [np.ravel(xi[..., axis]) for axis in range(len(lines))]
        if method == "nearest":
            values = gather(self._values, *map(_nearest, lines, xs))
        elif method == "pchip":
            values = _monotone(lines, self._values, xs)
        elif k := _DEGREES.get(method.removesuffix("_legacy")):
            knots, nus = [not_a_knot(x, k) for x in lines], [0] * len(xs) if nu is None else nu
            values = tensor_product(knots, self._spline(method), [k] * len(xs), xs, nus)
        else:
            fix = f"Use one of nearest, pchip, {', '.join(_DEGREES)}."
            raise unsupported_option(interpolate.RegularGridInterpolator, f"{method=}", fix)
        for axis, (line, x) in enumerate(zip(lines, xs, strict=True)):
            is_outside = ~((line[0] <= x) & (x <= line[-1]))
            if self.bounds_error:
                check(is_outside, x, np.int64(axis), error=_out_of_bounds)
            elif self.fill_value is not None:
                values = np.where(
                    widened(is_outside, values.ndim), inexact(self.fill_value), values
                )
        values = np.where(widened(np.isnan(xi).any(-1).ravel(), values.ndim), np.nan, values)
        return wrap(values.reshape(xi.shape[:-1] + values.shape[1:]))


def interpn(
    points: Any,
    values: Any,
    xi: Any,
    method: str = "linear",
    bounds_error: bool = True,
    fill_value: Any = np.nan,
) -> Any:
    return Grid(points, values, method, bounds_error, fill_value)(xi)


class Surface(TracedObject):
    """Stands in for `RectBivariateSpline`, which is constant beyond its edges."""

    def __init__(self, knots: Sequence[Array], c: Array, degrees: Sequence[int]) -> None:
        self._knots, self._c, self.degrees = knots, c, tuple(degrees)

    def __call__(self, x: Any, y: Any, dx: int = 0, dy: int = 0, grid: bool = True) -> Any:
        x, y = inexact(x), inexact(y)
        xs = (np.ravel(x)[:, None], np.ravel(y)[None]) if grid else np.broadcast_arrays(x, y)
        inside = [clamped(x, t[0], t[-1]) for x, t in zip(xs, self._knots, strict=True)]
        return wrap(tensor_product(self._knots, self._c, self.degrees, inside, (dx, dy)))

    def ev(self, xi: Any, yi: Any, dx: int = 0, dy: int = 0) -> Any:
        return self(xi, yi, dx, dy, grid=False)


def surface(
    x: Any,
    y: Any,
    z: Any,
    bbox: Any = (None,) * 4,
    kx: int = 3,
    ky: int = 3,
    s: float = 0,
    maxit: int = 20,
) -> Surface:
    if s or any(edge is not None for edge in bbox):
        fix = "Its knots would depend on the data. Leave `s` and `bbox` out."
        raise unsupported_option(interpolate.RectBivariateSpline, "smoothing or a wider range", fix)
    lines, degrees = [samples(x, z, 0)[0], samples(y, z, 1)[0]], (kx, ky)
    c = _coefficients(lines, inexact(z), degrees)
    return Surface(list(map(not_a_knot, lines, degrees)), c, degrees)


def as_surface(knots: Sequence[Any], c: Any, degrees: Sequence[int]) -> Surface:
    """From FITPACK's form, in which the coefficients are flat."""
    knots = list(map(inexact, knots))
    rows, columns = (len(t) - k - 1 for t, k in zip(knots, degrees, strict=True))
    return Surface(knots, inexact(c)[: rows * columns].reshape(rows, columns), degrees)


def bisplev(x: Any, y: Any, tck: Any, dx: int = 0, dy: int = 0) -> Any:
    values = as_surface(tck[:2], tck[2], tck[3:])(x, y, dx, dy)
    return values if len(values) > 1 else values[0] if values.size > 1 else values[0, 0]
