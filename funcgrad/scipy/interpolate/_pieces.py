"""Piecewise polynomials whose knots, coefficients or arguments are traced, and the cubic ones."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.gathering import gather
from funcgrad.scipy.interpolate._bsplines import (
    Conditions,
    collocated,
    end_conditions,
    require_periodic,
    tensor_product,
    with_ends,
)
from funcgrad.scipy.interpolate._tables import Curve, inexact, kept, ratio, samples, widened
from funcgrad.transforms.boundary.values import read_only


class Pieces(Curve):
    """Stands in for `PPoly`, and lays out its coefficients in the same way."""

    def __init__(self, x: Array, c: Array, extrapolate: Any, axis: int) -> None:
        self._x, self.c, self.axis = x, kept(c, contiguous=True), axis
        self.extrapolate = extrapolate is None or extrapolate

    x = property(lambda self: read_only(self._x))
    _c = property(lambda self: inexact(self.c))

    def _span(self) -> tuple[Array, Array]:
        return np.minimum(self._x[0], self._x[-1]), np.maximum(self._x[0], self._x[-1])

    def _inside(self, x: Array, nu: int) -> Array:
        knots, c = self._x, self._c
        sign = np.where(knots[-1] < knots[0], -1.0, 1.0)
        place = cast(np.searchsorted(sign * knots[1:-1], sign * x, side="right"), np.int64)
        offset = widened(x - gather(knots, place), x.ndim + c.ndim - 2)
        total = np.zeros(place.shape + c.shape[2:], c.dtype)
        for power in range(len(c) - 1, nu - 1, -1):
            total = total * offset + math.perm(power, nu) * gather(c[-1 - power], place)
        return total

    def derivative(self, nu: int = 1) -> Pieces:
        if nu <= 0:
            return self.antiderivative(-nu) if nu else self
        powers = widened(np.arange(len(self._c) - 1, 0, -1), self._c.ndim)
        c = self._c[:-1] * powers if len(powers) else 0 * self._c
        return Pieces(self._x, c, self.extrapolate, self.axis).derivative(nu - 1)

    def antiderivative(self, nu: int = 1) -> Pieces:
        if nu <= 0:
            return self.derivative(-nu)
        c = self._c / widened(np.arange(len(self._c), 0, -1), self._c.ndim)
        widths, areas = widened(np.diff(self._x), c.ndim - 1), 0 * c[0]
        for power in range(len(c)):
            areas = (areas + c[power]) * widths
        starts = np.concatenate([np.zeros_like(areas[:1]), np.cumsum(areas[:-1], 0)])
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        higher = Pieces(self._x, np.concatenate([c, starts[None]]), extrapolate, self.axis)
        return higher.antiderivative(nu - 1)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        a, b, (low, high) = inexact(a), inexact(b), self._span()
        total = self._integral(a, b, extrapolate)
        is_outside = (np.minimum(a, b) < low) | (np.maximum(a, b) > high)
        return wrap(total if extrapolate else np.where(is_outside, np.nan, total))


def ppoly(c: Any, x: Any, extrapolate: Any = None, axis: int = 0) -> Pieces:
    c, x = kept(c), inexact(x)
    if x.ndim != 1 or not 0 <= axis < c.ndim - 1 or c.shape[axis + 1] != len(x) - 1:
        problem = f"gives PPoly coefficients of shape {c.shape} for knots of shape {x.shape}"
        raise StructureError(explain(problem, "Give a column of coefficients for each interval."))
    return Pieces(x, np.moveaxis(c, (axis, axis + 1), (0, 1)), extrapolate, axis)


def secants(x: Array, y: Array) -> tuple[Array, Array]:
    """The width of each interval, and the mean derivative over it."""
    widths = widened(np.diff(x), y.ndim)
    return widths, np.diff(y, axis=0) / widths


def cubic_pieces(x: Array, y: Array, derivatives: Array) -> Array:
    (widths, means), start, end = secants(x, y), derivatives[:-1], derivatives[1:]
    cubic, square = (start + end - 2 * means) / widths**2, (3 * means - 2 * start - end) / widths
    return np.stack([cubic, square, start, y[:-1]])


def hermite(x: Any, y: Any, dydx: Any, axis: int = 0, extrapolate: Any = None) -> Pieces:
    _, derivatives, _ = samples(x, dydx, axis, increasing=False)
    x, y, axis = samples(x, y, axis)
    return Pieces(x, cubic_pieces(x, y, derivatives), extrapolate, axis)


def _smooth_derivatives(x: Array, y: Array, left: Conditions, right: Conditions) -> Array:
    """At the knots of the cubic spline. An end with no condition has no knot next to it."""
    if len(x) == 2:
        chord = [(1, secants(x, y)[1][0])]
        left, right = left or chord, right or chord
    k = 2 if len(x) == 3 and not (left or right) else 3
    t = with_ends(x, x[1 if left else 2 : -1 if right else -2], k)
    return tensor_product([t], collocated(t, k, x, y, left, right), [k], [x], [1])


def _periodic_derivatives(x: Array, y: Array) -> Array:
    """Both ends get the one derivative at which their second derivatives agree."""

    def with_ends_at(value: float, y: Array) -> tuple[Array, Array]:
        ends = [(1, np.float64(value))]
        found = _smooth_derivatives(x, y, ends, ends)
        c = cubic_pieces(x, y, found)
        return found, c[1, 0] - c[1, -1] - 3 * c[0, -1] * (x[-1] - x[-2])

    require_periodic(y)
    (level, gap), (unit, unit_gap) = with_ends_at(0, y), with_ends_at(1, np.zeros(len(x)))
    return level - widened(unit, y.ndim) * (gap / unit_gap)


def cubic_spline(
    x: Any, y: Any, axis: int = 0, bc_type: Any = "not-a-knot", extrapolate: Any = None
) -> Pieces:
    x, y, axis = samples(x, y, axis)
    if isinstance(bc_type, str) and bc_type == "periodic":
        derivatives = _periodic_derivatives(x, y)
        extrapolate = "periodic" if extrapolate is None else extrapolate
    else:
        ends = (bc_type, bc_type) if isinstance(bc_type, str) else bc_type
        left, right = (end_conditions(end if isinstance(end, str) else [end]) for end in ends)
        derivatives = _smooth_derivatives(x, y, left, right)
    return Pieces(x, cubic_pieces(x, y, derivatives), extrapolate, axis)


def monotone_derivatives(x: Array, y: Array) -> Array:
    """Those of Fritsch and Butland: a weighted harmonic mean of the secants, or 0 at a turn."""
    if y.dtype.kind == "c":
        raise ValueError(explain("gives PCHIP complex values", "Interpolate each part."))
    h, m = secants(x, y)
    if len(x) == 2:
        return np.concatenate([m, m])

    def at_end(h: Array, m: Array) -> Array:
        parabola = m[0] + (m[0] - m[1]) * h[0] / (h[0] + h[1])
        overshoots = (np.sign(m[0]) != np.sign(m[1])) & (np.abs(parabola) > 3 * np.abs(m[0]))
        limited = np.where(overshoots, 3 * m[0], parabola)
        return np.where(np.sign(parabola) == np.sign(m[0]), limited, 0)[None]

    before, after = 2 * h[1:] + h[:-1], h[1:] + 2 * h[:-1]
    inner = ratio((before + after) * m[:-1] * m[1:], before * m[1:] + after * m[:-1])
    inner = np.where(np.sign(m[:-1]) * np.sign(m[1:]) > 0, inner, 0)
    return np.concatenate([at_end(h, m), inner, at_end(h[::-1], m[::-1])])


def pchip(x: Any, y: Any, axis: int = 0, extrapolate: Any = None) -> Pieces:
    x, y, axis = samples(x, y, axis)
    return Pieces(x, cubic_pieces(x, y, monotone_derivatives(x, y)), extrapolate, axis)


def akima(
    x: Any, y: Any, axis: int = 0, *, method: str = "akima", extrapolate: Any = None
) -> Pieces:
    """Each derivative leans towards the side on which the secants change less."""
    if method not in ("akima", "makima"):
        raise ValueError(explain(f"asks for Akima's {method=}", "Use 'akima' or 'makima'."))
    x, y, axis = samples(x, y, axis)
    m = secants(x, y)[1]
    for _ in range(2):
        ends = (m, m) if len(m) == 1 else (2 * m[:1] - m[1:2], 2 * m[-1:] - m[-2:-1])
        m = np.concatenate([ends[0], m, ends[1]])
    changes = np.abs(np.diff(m, axis=0))
    changes = changes + np.abs(m[1:] + m[:-1]) / 2 if method == "makima" else changes
    both = changes[2:] + changes[:-2]
    leaning = m[1:-2] + ratio(changes[:-2], both) * (m[2:-1] - m[1:-2])
    derivatives = np.where(both > 1e-9 * both.max(), leaning, (m[3:] + m[:-3]) / 2)
    return Pieces(x, cubic_pieces(x, y, derivatives), extrapolate or False, axis)
