"""Subclasses of SciPy's interpolants that evaluate at traced points, or through traced values."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import interpolate

from funcgrad.arrays.registry import normalize_axis, unsupported_option
from funcgrad.arrays.traced_array import is_traced, unwrap, wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import asarray, holds_tracer


def _inexact(given: Any) -> Array:
    value = asarray(unwrap(given))
    return cast(value, np.result_type(value.dtype, np.float64))


def _samples(x: Any, y: Any, axis: int) -> tuple[Array, Array, int]:
    """The knots, the values with a row for each, and the axis that held those rows."""
    x, y = _inexact(x), _inexact(y)
    if x.ndim != 1 or len(x) < 2 or y.shape[axis] != len(x):
        problem = f"interpolates y of shape {y.shape} over x of shape {x.shape}"
        raise StructureError(explain(problem, "Give two knots or more, and a value for each."))
    return x, np.moveaxis(y, axis, 0), normalize_axis(axis, y.ndim)


def _spline_pieces(owner: Any, x: Array, y: Array, bc_type: Any) -> Array:
    """They are linear in `y`, so SciPy's spline through the identity matrix gives the weights."""
    if holds_tracer([x]) or bc_type not in ("not-a-knot", "natural", "clamped"):
        fix = "Use constant knots, and ends that are 'not-a-knot', 'natural' or 'clamped'."
        raise unsupported_option(owner, "traced knots or another bc_type", fix)
    return np.tensordot(interpolate.CubicSpline(x, np.eye(len(x)), 0, bc_type).c, y, 1)


def _evaluated(
    knots: Array, pieces: Array, axis: int, x: Array, nu: int = 0, fills: Any = None
) -> Any:
    """`pieces` is laid out as in `PPoly`. `fills` are the results below and above the knots."""
    place = np.searchsorted(knots[1:-1], x, side="right")
    x = x.reshape(x.shape + (1,) * (pieces.ndim - 2))
    offset = x - gather(knots, place).reshape(x.shape)
    total = np.zeros(place.shape + pieces.shape[2:], pieces.dtype)
    for power in range(len(pieces) - 1, nu - 1, -1):
        total = total * offset + math.perm(power, nu) * gather(pieces[-1 - power], place)
    if fills is not None:
        total = np.where(x < knots[0], fills[0], np.where(x > knots[-1], fills[1], total))
    return wrap(np.moveaxis(total, range(place.ndim), range(axis, axis + place.ndim)))


def _spline_at(knots: Array, pieces: Array, axis: int, x: Any, nu: int, extrapolate: Any) -> Any:
    if nu < 0:
        raise unsupported_option(CubicSpline, "a negative nu", "Use the antiderivative method.")
    x = _inexact(x)
    if extrapolate == "periodic":
        x = knots[0] + (x - knots[0]) % (knots[-1] - knots[0])
    return _evaluated(knots, pieces, axis, x, nu, None if extrapolate else (np.nan, np.nan))


class _TracedCurve:
    """An interpolant of traced values, which can only be called."""

    def __init__(self, owner: type, evaluate: Callable[..., Any]) -> None:
        self._owner, self._evaluate = owner, evaluate

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._evaluate(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        fix = "Only call it. A spline's second argument is the order of its derivative."
        raise unsupported_option(self._owner, f"a use of .{name}", fix)


def _traced_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Callable[..., Any]:
    knots, y, axis = _samples(x, y, axis)
    pieces, usual = (
        _spline_pieces(CubicSpline, knots, y, bc_type),
        extrapolate is None or extrapolate,
    )
    return lambda x, nu=0, extrapolate=None: _spline_at(
        knots, pieces, axis, x, nu, usual if extrapolate is None else extrapolate
    )


class CubicSpline(interpolate.CubicSpline):
    __doc__ = interpolate.CubicSpline.__doc__

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if is_traced(*args, *kwargs.values()):
            return _TracedCurve(cls, _traced_spline(*args, **kwargs))
        return super().__new__(cls)

    def __call__(self, x: Any, nu: int = 0, extrapolate: Any = None) -> Any:
        if not is_traced(x):
            return super().__call__(x, nu, extrapolate)
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        return _spline_at(unwrap(self.x), unwrap(self.c), self.axis, x, nu, extrapolate)


def _out_of_range(x: float) -> Exception:
    problem = f"evaluates interp1d at {x}, which is outside the interpolation range"
    return ValueError(explain(problem, "Pass bounds_error=False, or fill_value='extrapolate'."))


def _traced_interp1d(
    x: Any,
    y: Any,
    kind: Any = "linear",
    axis: int = -1,
    copy: bool = True,
    bounds_error: bool | None = None,
    fill_value: Any = np.nan,
    assume_sorted: bool = False,
) -> Callable[..., Any]:
    knots, y, axis = _samples(x, y, axis)
    if not assume_sorted:
        order = np.argsort(knots, kind="stable")
        knots, y = gather(knots, order), gather(y, order)
    if kind in ("linear", "slinear", 1):
        widths = np.diff(knots).reshape(-1, *[1] * (y.ndim - 1))
        pieces = np.stack([np.diff(y, axis=0) / widths, y[:-1]])
    elif kind in ("cubic", 3):
        pieces = _spline_pieces(interp1d, knots, y, "not-a-knot")
    else:
        raise unsupported_option(interp1d, f"{kind=}", "Use 'linear' or 'cubic'.")
    extrapolates = isinstance(fill_value, str)
    pair = fill_value if isinstance(fill_value, tuple) else (fill_value, fill_value)
    fills = None if extrapolates else list(map(_inexact, pair))

    def evaluate(x: Any) -> Any:
        x = _inexact(x)
        if bounds_error or (bounds_error is None and not extrapolates):
            check((x < knots[0]) | (x > knots[-1]), x, error=_out_of_range)
        return _evaluated(knots, pieces, axis, x, fills=fills)

    return evaluate


class interp1d(interpolate.interp1d):
    __doc__ = interpolate.interp1d.__doc__

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if is_traced(*args, *kwargs.values()):
            return _TracedCurve(cls, _traced_interp1d(*args, **kwargs))
        return super().__new__(cls)

    def __init__(self, x: Any, y: Any, kind: Any = "linear", *args: Any, **kwargs: Any) -> None:
        super().__init__(x, y, kind, *args, **kwargs)
        self._given_kind = kind

    def __call__(self, x: Any) -> Any:
        if not is_traced(x):
            return super().__call__(x)
        settings = self._given_kind, self.axis, False, self.bounds_error, self.fill_value, True
        return _traced_interp1d(self.x, self.y, *settings)(x)
