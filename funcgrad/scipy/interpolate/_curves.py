"""SciPy's older interfaces to curves: `interp1d`, and those that wrap FITPACK."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np
from scipy import interpolate

from funcgrad.arrays.registry import unsupported_option
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather
from funcgrad.scipy._stand_ins import TracedObject
from funcgrad.scipy.interpolate._bsplines import Spline, clamped, make_interp_spline
from funcgrad.scipy.interpolate._pieces import Pieces, secants
from funcgrad.scipy.interpolate._tables import inexact, kept, samples, widened
from funcgrad.transforms.boundary.values import read_only

_DEGREES = {"zero": 0, "quadratic": 2, "cubic": 3}
_STEPS = ("nearest", "nearest-up", "previous", "next")


def _out_of_range(x: float) -> Exception:
    problem = f"interpolates at {x}, which is outside the interpolation range"
    return ValueError(explain(problem, "Ask for extrapolation, or for a value to fill in."))


class Interp1d(TracedObject):
    def __init__(
        self,
        x: Any,
        y: Any,
        kind: Any = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: Any = np.nan,
        assume_sorted: bool = False,
    ) -> None:
        given, (x, y, self.axis) = y, samples(x, y, axis, increasing=False)
        if not assume_sorted:
            order = np.argsort(x, kind="stable")
            x, y = gather(x, order), gather(y, order)
        self._x, self._kind = x, kind
        is_shared = assume_sorted and not copy
        self.y = kept(given) if is_shared else wrap(np.moveaxis(y, 0, self.axis))
        if kind in ("slinear", 1):
            self._curve: Any = Pieces(x, np.stack([secants(x, y)[1], y[:-1]]), True, 0)
        elif kind in _DEGREES or isinstance(kind, int):
            self._curve = make_interp_spline(x, y, _DEGREES.get(kind, kind))
        elif kind not in ("linear", *_STEPS):
            fix = f"Use a degree, or one of {', '.join(['linear', *_DEGREES, *_STEPS])}."
            raise unsupported_option(interpolate.interp1d, f"{kind=}", fix)
        extrapolates = isinstance(fill_value, str)
        pair = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
        self._fills = [None, None] if extrapolates else list(map(inexact, pair))
        if extrapolates and kind in ("previous", "next"):
            self._fills[kind == "next"] = np.float64(np.nan)
        self.bounds_error = not extrapolates if bounds_error is None else bounds_error

    x = property(lambda self: read_only(self._x))
    _y = property(lambda self: np.moveaxis(inexact(self.y), self.axis, 0))

    def _inside(self, x: Array) -> Array:
        knots, kind = self._x, self._kind
        if kind == "linear":
            place, y = cast(np.searchsorted(knots[1:-1], x, "right"), np.int64), self._y
            (x0, y0), (x1, y1) = ((gather(knots, n), gather(y, n)) for n in (place, place + 1))
            return (y1 - y0) / widened(x1 - x0, y0.ndim) * widened(x - x0, y0.ndim) + y0
        if kind not in _STEPS:
            return self._curve._inside(x, 0)
        steps = {"previous": knots[1:], "next": knots[:-1]}.get(
            kind, knots[1:] / 2 + knots[:-1] / 2
        )
        side: Any = "right" if kind in ("previous", "nearest-up") else "left"
        return gather(self._y, cast(np.searchsorted(steps, x, side), np.int64))

    def __call__(self, x: Any) -> Any:
        x = inexact(x)
        values, outside = self._inside(x), (x < self._x[0], x > self._x[-1])
        if self.bounds_error:
            check(outside[0] | outside[1], x, error=_out_of_range)
        for is_outside, fill in zip(outside, self._fills, strict=True):
            if fill is not None:
                values = np.where(widened(is_outside, values.ndim), fill, values)
        return wrap(np.moveaxis(values, range(x.ndim), range(self.axis, self.axis + x.ndim)))


def splev(x: Any, tck: Any, der: int = 0, ext: int = 0) -> Any:
    t, c, k = getattr(tck, "tck", tck)
    if np.ndim(c[0]):  # The coordinates of a parametric curve.
        return [splev(x, (t, part, k), der, ext) for part in c]
    spline, x = Spline(t, c, k), inexact(x)
    low, high = spline._span()
    if ext == 2:
        check((x < low) | (x > high), x, error=_out_of_range)
    values = spline._inside(clamped(x, low, high) if ext == 3 else x, der)
    return wrap(np.where((x < low) | (x > high), 0, values) if ext == 1 else values)


def _require_interpolation(function: Any, is_smooth: bool, *others: Any) -> None:
    if is_smooth or any(option is not None for option in others):
        fix = "Its knots would depend on the data. Pass s=0, or fit with make_lsq_spline."
        raise unsupported_option(function, "smoothing, given knots or a wider range", fix)


def splrep(
    x: Any,
    y: Any,
    w: Any = None,
    xb: Any = None,
    xe: Any = None,
    k: int = 3,
    task: int = 0,
    s: Any = None,
    t: Any = None,
    full_output: bool = False,
    per: bool = False,
    quiet: bool = True,
) -> Any:
    is_smooth = w is not None if s is None else s != 0
    _require_interpolation(interpolate.splrep, is_smooth, xb, xe, t, full_output or per or None)
    spline = make_interp_spline(x, y, k)
    return wrap(spline._t), wrap(np.pad(spline._c, (0, k + 1))), k


class Univariate(TracedObject):
    """Stands in for `UnivariateSpline`."""

    def __init__(self, spline: Spline, ext: Any) -> None:
        self._spline, self.ext = spline, _extension(ext)

    def __call__(self, x: Any, nu: int = 0, ext: Any = None) -> Any:
        return splev(x, self._spline, nu, self.ext if ext is None else _extension(ext))

    def derivative(self, n: int = 1) -> Univariate:
        return Univariate(self._spline.derivative(n), 1 if self.ext == 3 else self.ext)

    def antiderivative(self, n: int = 1) -> Univariate:
        return Univariate(self._spline.antiderivative(n), self.ext)

    def integral(self, a: Any, b: Any) -> Any:
        return self._spline.integrate(a, b, False)


def _extension(ext: Any) -> int:
    return ["extrapolate", "zeros", "raise", "const"].index(ext) if isinstance(ext, str) else ext


def smoothing_spline(
    x: Any,
    y: Any,
    w: Any = None,
    bbox: Any = (None, None),
    k: int = 3,
    s: Any = None,
    ext: Any = 0,
    check_finite: bool = False,
) -> Univariate:
    _require_interpolation(interpolate.UnivariateSpline, s != 0, *bbox)
    return Univariate(make_interp_spline(x, y, k), ext)


def interpolating_spline(
    x: Any,
    y: Any,
    w: Any = None,
    bbox: Any = (None, None),
    k: int = 3,
    ext: Any = 0,
    check_finite: bool = False,
) -> Univariate:
    return smoothing_spline(x, y, w, bbox, k, 0, ext)


def __getattr__(name: str) -> Any:
    """Saved curves of these two classes name this module."""
    if name not in ("CubicSpline", "interp1d"):
        raise AttributeError(name)
    return getattr(sys.modules["funcgrad.scipy.interpolate"], name)
