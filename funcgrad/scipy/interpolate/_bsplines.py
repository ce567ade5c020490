"""B-splines whose knots, coefficients or arguments are traced."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import interpolate

from funcgrad.arrays.registry import normalize_axis, unsupported_option
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather, scatter
from funcgrad.primitives.linalg.banded import banded_solve
from funcgrad.scipy.interpolate._tables import Curve, inexact, kept, ratio, samples, widened
from funcgrad.transforms.boundary.values import read_only

Conditions = Sequence[tuple[int, Array]]
"""At one end: for each derivative that is given, its order and its value."""


def basis(t: Array, k: int, x: Array, nu: int = 0) -> tuple[Array, list[Array]]:
    """The first of the k + 1 B-splines that reach each `x`, and their derivatives of order `nu`.

    This is the recurrence of Cox and de Boor.
    """
    first = cast(np.searchsorted(t[k + 1 : len(t) - k - 1], x, side="right"), np.int64)
    near = [gather(t, first + n) for n in range(2 * k + 1)]
    values = [np.full(x.shape, float(nu <= k))]
    for degree in range(1, k + 1):
        following: list[Array] = [0.0] * (degree + 1)
        for n, value in enumerate(values):
            low, high = near[k + 1 + n - degree], near[k + 1 + n]
            part = ratio(value, high - low)
            down, up = (high - x, x - low) if degree <= k - nu else (-degree, degree)
            following[n], following[n + 1] = following[n] + part * down, part * up
        values = following
    return first, values


def tensor_product(
    knots: Sequence[Array],
    c: Array,
    degrees: Sequence[int],
    xs: Sequence[Array],
    nus: Sequence[int],
) -> Array:
    """A spline of several variables, at points whose coordinates `xs` broadcast together."""
    bases = list(map(basis, knots, degrees, xs, nus))
    ndim = len(np.broadcast_shapes(*[x.shape for x in xs])) + c.ndim - len(xs)
    terms = []
    for steps in itertools.product(*[range(k + 1) for k in degrees]):
        pairs = list(zip(bases, steps, strict=True))
        weight = functools.reduce(operator.mul, [values[n] for (_, values), n in pairs])
        terms.append(widened(weight, ndim) * gather(c, *[first + n for (first, _), n in pairs]))
    return functools.reduce(operator.add, terms)


def _bad_knots() -> Exception:
    problem = "makes a spline whose knots decrease or are not finite"
    return ValueError(explain(problem, "Sort the knots."))


class Spline(Curve):
    """Stands in for `BSpline`."""

    def __init__(self, t: Any, c: Any, k: int, extrapolate: Any = True, axis: int = 0) -> None:
        self._t, c, self.k = inexact(t), kept(c), operator.index(k)
        self.extrapolate, self.axis = extrapolate, normalize_axis(axis, c.ndim)
        self.c = kept(np.moveaxis(c, axis, 0), contiguous=True)
        self._count = self._t.size - self.k - 1
        if self._t.ndim != 1 or not 0 <= self.k < self._count <= len(self._c):
            problem = (
                f"makes a spline of degree {k} from {self._t.shape} knots and {c.shape} values"
            )
            fix = "Give n + k + 1 knots for n coefficients, where n is more than the degree k."
            raise StructureError(explain(problem, fix))
        check(~(self._t[1:] >= self._t[:-1]) | np.isinf(self._t).any(), error=_bad_knots)

    t = property(lambda self: read_only(self._t))
    _c = property(lambda self: inexact(self.c))
    tck = property(lambda self: (self.t, self.c, self.k))

    def _like(self, t: Array, c: Array, k: int, extrapolate: Any) -> Spline:
        return Spline(t, np.moveaxis(c, 0, self.axis), k, extrapolate, self.axis)

    def _span(self) -> tuple[Array, Array]:
        return self._t[self.k], self._t[self._count]

    def _inside(self, x: Array, nu: int) -> Array:
        return tensor_product([self._t], self._c, [self.k], [x], [nu])

    def _widths(self) -> Array:
        """Of the support of each B-spline."""
        return widened(self._t[self.k + 1 :] - self._t[: self._count], self._c.ndim)

    def derivative(self, nu: int = 1) -> Spline:
        if nu <= 0:
            return self.antiderivative(-nu) if nu else self
        t, k, count = self._t, self.k, self._count
        widths = widened(t[k + 1 : -1] - t[1:count], self._c.ndim)
        c = np.pad(k * ratio(np.diff(self._c[:count], axis=0), widths), _rows(0, k, self._c))
        return self._like(t[1:-1], c, k - 1, self.extrapolate).derivative(nu - 1)

    def antiderivative(self, nu: int = 1) -> Spline:
        if nu <= 0:
            return self.derivative(-nu)
        totals = np.cumsum(self._c[: self._count] * self._widths(), 0) / (self.k + 1)
        c = np.pad(np.pad(totals, _rows(1, 0, totals)), _rows(0, self.k + 2, totals), "edge")
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        higher = self._like(np.pad(self._t, 1, "edge"), c, self.k + 1, extrapolate)
        return higher.antiderivative(nu - 1)

    def integrate(self, a: Any, b: Any, extrapolate: Any = None) -> Any:
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        ends = [x if extrapolate else clamped(x, *self._span()) for x in (inexact(a), inexact(b))]
        return wrap(self._integral(ends[0], ends[1], extrapolate))


def clamped(x: Array, low: Array, high: Array) -> Array:
    """Unlike `np.clip`, it keeps the whole derivative at the ends."""
    return np.where(x < low, low, np.where(x > high, high, x))


def _rows(before: int, after: int, like: Array) -> list[tuple[int, int]]:
    return [(before, after), *[(0, 0)] * (like.ndim - 1)]


def _no_spline() -> Exception:
    problem = "interpolates with knots that do not suit the samples: the matrix is singular"
    return np.linalg.LinAlgError(
        explain(problem, "Leave `t` out, or spread it as the samples are.")
    )


def collocated(
    t: Array, k: int, x: Array, y: Array, left: Conditions = (), right: Conditions = ()
) -> Array:
    """The coefficients of the spline through the samples, by one banded solve."""

    def at_end(x: Array, conditions: Conditions) -> list[tuple[Array, int, Array]]:
        return [(x, nu, np.broadcast_to(value, (1, *y.shape[1:]))) for nu, value in conditions]

    groups, count = [*at_end(x[:1], left), (x, 0, y), *at_end(x[-1:], right)], len(t) - k - 1
    if count != len(x) + len(left) + len(right) or count <= k:
        problem = f"asks for a spline of degree {k} with {len(t)} knots through {len(x)} samples"
        fix = "Give more samples than the degree, and k + 1 more knots than there are conditions."
        raise StructureError(explain(problem, fix))
    bases = [basis(t, k, places, nu) for places, nu, _ in groups]
    columns = np.concatenate([first for first, _ in bases])[:, None] + np.arange(k + 1)
    entries = np.concatenate([np.stack(values, 1) for _, values in bases])
    depths = k + np.arange(count)[:, None] - columns
    check(((depths < 0) | (depths > 2 * k)) & (entries != 0), error=_no_spline)
    band = np.zeros((count, 2 * k + 1))
    band = scatter(band, entries, columns, np.clip(depths, 0, 2 * k), add=True)
    sides = np.concatenate([values for _, _, values in groups])
    c, is_singular = banded_solve(cast(band, sides.dtype), sides.reshape(count, -1).T, upper=k)
    check(is_singular, error=_no_spline)
    return c.T.reshape(sides.shape)


def with_ends(x: Array, inner: Array, k: int) -> Array:
    return np.concatenate([np.repeat(x[:1], k + 1), inner, np.repeat(x[-1:], k + 1)])


def not_a_knot(x: Array, k: int) -> Array:
    """Knots that need no conditions at the ends."""
    if k == 0:
        return np.concatenate([x, x[-1:]])
    places, skipped = x if k % 2 else (x[1:] + x[:-1]) / 2, (k + 1) // 2
    return with_ends(x, places[skipped : len(places) - skipped], k)


def end_conditions(given: Any) -> Conditions:
    if given is None or isinstance(given, str):
        named = {None: [], "not-a-knot": [], "clamped": [(1, 0.0)], "natural": [(2, 0.0)]}
        if given not in named:
            problem = f"asks for the boundary condition {given!r}"
            raise ValueError(explain(problem, "Use 'not-a-knot', 'clamped' or 'natural'."))
        given = named[given]
    return [(int(order), inexact(value)) for order, value in given]


def _not_periodic() -> Exception:
    problem = "asks for a periodic spline through samples whose first and last values differ"
    return ValueError(explain(problem, "Repeat the first value at the end."))


def require_periodic(y: Array) -> None:
    check(~np.isclose(y[0], y[-1], atol=1e-15), error=_not_periodic)


def _periodic(x: Array, y: Array, k: int) -> tuple[Array, Array]:
    """The coefficients are linear in `y`, so SciPy's splines through unit vectors give them."""
    if isinstance(x, Tracer):
        fix = "Use CubicSpline, or a constant `x`."
        raise unsupported_option(interpolate.make_interp_spline, "a periodic traced `x`", fix)
    require_periodic(y)
    units = np.eye(len(x) - 1)[np.arange(len(x)) % (len(x) - 1)]
    spline = interpolate.make_interp_spline(x, units, k, bc_type="periodic")
    return spline.t, np.tensordot(spline.c, y[:-1], 1)


def make_interp_spline(
    x: Any,
    y: Any,
    k: int = 3,
    t: Any = None,
    bc_type: Any = None,
    axis: int = 0,
    check_finite: bool = True,
) -> Spline:
    x, y, axis = samples(x, y, axis)
    if is_periodic := isinstance(bc_type, str) and bc_type == "periodic" and k > 1:
        t, c = _periodic(x, y, k)
    elif k <= 1 and t is None:
        t, c = not_a_knot(x, k), y
    else:
        is_shared = bc_type is None or isinstance(bc_type, str)
        left, right = map(end_conditions, (bc_type, bc_type) if is_shared else bc_type)
        if t is None:
            t = with_ends(x, x[1:-1], k) if left or right else not_a_knot(x, k)
        c = collocated(inexact(t), k, x, y, left, right)
    return Spline(t, np.moveaxis(c, 0, axis), k, "periodic" if is_periodic else True, axis)


def make_lsq_spline(
    x: Any,
    y: Any,
    t: Any,
    k: int = 3,
    w: Any = None,
    axis: int = 0,
    check_finite: bool = True,
    *,
    method: str = "qr",
) -> Spline:
    (x, y, axis), t = samples(x, y, axis, increasing=False), inexact(t)
    weights, count = np.ones(len(x)) if w is None else inexact(w), len(t) - k - 1
    first, values = basis(t, k, x)
    places = np.arange(len(x))[:, None], first[:, None] + np.arange(k + 1)
    design = scatter(np.zeros((len(x), count)), np.stack(values, 1), *places, add=True)
    q, r = np.linalg.qr(design * weights[:, None])
    c = np.linalg.solve(r, q.T @ (y.reshape(len(x), -1) * weights[:, None]))
    return Spline(t, np.moveaxis(c.reshape(count, *y.shape[1:]), 0, axis), k, True, axis)
