"""Differences, integrals, interpolation and convolution of sampled values."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.indexing import getitem
from funcgrad.arrays.registry import Operand, implements, normalize_axis
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.functions.ordering import searchsorted
from funcgrad.numpy.functions.products import conjugated
from funcgrad.numpy.functions.selecting import along
from funcgrad.numpy.functions.windows import sliding_window_view
from funcgrad.primitives.casts import cast, to_inexact, unify
from funcgrad.primitives.cotangents import is_full
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import asarray, broadcast_to, concatenate, reshape

_HEAD, _TAIL = slice(-1), slice(1, None)
_LONGEST_UNROLLED_KERNEL = 16


@implements(np.diff, ordered=True, passes=True)
def diff(
    a: Array, n: int = 1, axis: int = -1, prepend: Array | None = None, append: Array | None = None
) -> Array:
    if n < 0:
        raise ValueError(explain(f"asks for differences of order {n}", "It must be non-negative."))
    if not n:
        return a
    axis = normalize_axis(axis, a.ndim)
    if prepend is not None or append is not None:
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        parts = [
            x if x.shape else broadcast_to(x, edge) for x in (prepend, a, append) if x is not None
        ]
        a = np.concatenate(parts, axis)
    for _ in range(n):
        later, earlier = along(a, axis, _TAIL), along(a, axis, _HEAD)
        a = later != earlier if a.dtype == bool else later - earlier
    return a


@implements(np.ediff1d)
def ediff1d(ary: Array, to_end: Array | None = None, to_begin: Array | None = None) -> Array:
    flat = np.ravel(ary)
    parts = [x for x in (to_begin, flat[1:] - flat[:-1], to_end) if x is not None]
    return np.concatenate(parts, None, dtype=ary.dtype)


@implements(np.gradient, ordered=True)
def gradient(f: Array, *varargs: Array, axis: Any = None, edge_order: int = 1) -> Any:
    everything = range(f.ndim) if axis is None else axis
    axes = np.lib.array_utils.normalize_axis_tuple(everything, f.ndim)  # type: ignore[arg-type]
    spacings = varargs or (np.float64(1),)
    if len(spacings) == 1 and not spacings[0].shape:
        spacings *= len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        problem = f"gives {len(spacings)} spacings for {len(axes)} axes, and {edge_order=}"
        raise StructureError(explain(problem, "Give one for each axis, and edge_order 1 or 2."))
    f = to_inexact(f)
    slopes = [_slope(f, n, to_inexact(x), edge_order) for n, x in zip(axes, spacings, strict=True)]
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


def _slope(f: Array, axis: int, spacing: Array, edge_order: int) -> Array:
    """The slope of the parabola through each point and its neighbours."""
    if f.shape[axis] <= edge_order or spacing.shape not in ((), (f.shape[axis],)):
        problem = (
            f"takes a gradient of {f.shape[axis]} points at coordinates of shape {spacing.shape}"
        )
        fix = "Give more points than edge_order, and a scalar spacing or a coordinate for each."
        raise StructureError(explain(problem, fix))

    def part(x: Array, start: int | None, stop: int | None) -> Array:
        return along(x, axis, slice(start, stop)) if x.shape else x

    steps = spacing
    if spacing.shape:
        steps = reshape(
            diff(spacing), tuple(f.shape[n] - 1 if n == axis else 1 for n in range(f.ndim))
        )
    chords = diff(f, axis=axis) / steps
    left, right = part(steps, None, -1), part(steps, 1, None)
    if spacing.shape:
        inner = (right * part(chords, None, -1) + left * part(chords, 1, None)) / (left + right)
    else:
        inner = (part(f, 2, None) - part(f, None, -2)) / (2 * spacing)
    first, last = part(chords, None, 1), part(chords, -1, None)
    if edge_order == 2:
        first, last = 2 * first - part(inner, None, 1), 2 * last - part(inner, -1, None)
    return cast(concatenate([first, inner, last], axis), f.dtype)


@implements(np.trapezoid, ordered=True)
def trapezoid(y: Array, x: Array | None = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    if x is not None and x.ndim == 1:
        dx = reshape(diff(x), (len(x) - 1,) + (1,) * (y.ndim - 1 - normalize_axis(axis, y.ndim)))
    elif x is not None:
        dx = diff(x, axis=axis)
    return np.sum(dx * (along(y, axis, _TAIL) + along(y, axis, _HEAD)) / 2.0, axis)


@implements(np.unwrap, ordered=True)
def unwrap(p: Array, discont: Any = None, axis: int = -1, *, period: Operand = 2 * np.pi) -> Array:
    p, turn = unify(p, period)
    half, steps = turn // 2 if p.dtype.kind in "iu" else turn / 2, diff(p, axis=axis)
    turns = (steps + half) // turn
    turns = turns - ((2 * (steps - turns * turn) == -turn) & (steps > 0))
    turns = np.where(np.abs(steps) < (turn / 2 if discont is None else discont), 0, turns)
    unwound = along(p, axis, _TAIL) - np.cumsum(turns, axis, p.dtype) * turn
    return np.concatenate([along(p, axis, slice(1)), unwound], axis)


@implements(np.interp, ordered=True)
def interp(
    x: Array,
    xp: Array,
    fp: Array,
    left: Array | None = None,
    right: Array | None = None,
    period: Array | None = None,
) -> Array:
    """At a knot, the slope is that of the segment after it; at the last, of the one before."""
    if xp.ndim != 1 or xp.shape != fp.shape or not xp.size:
        problem = f"interpolates in a table of shapes {xp.shape} and {fp.shape}"
        raise StructureError(explain(problem, "Make xp and fp 1-D and of the same length."))
    x, xp, fp = (
        cast(x, float),
        cast(xp, float),
        cast(fp, complex if fp.dtype.kind == "c" else float),
    )
    if period is not None:
        period, left, right = np.abs(period), None, None
        x, xp = x % period, xp % period
        order = np.argsort(xp)
        xp, fp = getitem(xp, order), getitem(fp, order)
        xp = concatenate([xp[-1:] - period, xp, xp[:1] + period], 0)
        fp = concatenate([fp[-1:], fp, fp[:1]], 0)
    inside = fp[0] if len(xp) == 1 else _between_knots(x, xp, fp)
    below, above = fp[0] if left is None else left, fp[-1] if right is None else right
    return cast(np.where(x < xp[0], below, np.where(x > xp[-1], above, inside)), fp.dtype)


def _between_knots(x: Array, xp: Array, fp: Array) -> Array:
    segment = asarray(searchsorted(xp[1:-1], x, "right"))
    x0, x1, y0, y1 = (gather(table, n) for table in (xp, fp) for n in (segment, segment + 1))
    near = np.where(np.isinf(x), x0, x)
    slope = (y1 - y0) / np.where(x1 == x0, 1, x1 - x0)
    from_end = (near == x1) | np.isinf(x0)
    line = np.where(from_end, y1, y0) + slope * (near - np.where(from_end, x1, x0))
    has_line = np.isfinite(y0) & np.isfinite(y1) & ~np.isinf(x)
    if is_full(has_line):
        return line
    # A knot keeps its value beside one that is not finite, which holds right up to it.
    between = np.where(np.isnan(x), np.nan, y0 + y1)
    return np.where(has_line, line, np.where(x == x1, y1, np.where(x == x0, y0, between)))


@implements(np.convolve)
def convolve(a: Array, v: Array, mode: str = "full") -> Array:
    a, v = unify(np.atleast_1d(a), np.atleast_1d(v))
    a, v = (v, a) if v.size > a.size else (a, v)
    return _slide(a, v[::-1], mode)


@implements(np.correlate)
def correlate(a: Array, v: Array, mode: str = "valid") -> Array:
    a, v = unify(a, conjugated(v))
    return _slide(v, a, mode)[::-1] if v.size > a.size else _slide(a, v, mode)


def _slide(signal: Array, kernel: Array, mode: str) -> Array:
    """The dot product of `kernel` with each window of the longer `signal`."""
    size = kernel.size
    ends = {"valid": 0, "same": (size // 2, (size - 1) // 2), "full": size - 1}.get(mode)
    if signal.ndim != 1 or kernel.ndim != 1 or not size or ends is None:
        problem = f"convolves arrays of shapes {signal.shape} and {kernel.shape} in {mode=}"
        fix = "Give non-empty 1-D arrays, and the mode 'valid', 'same' or 'full'."
        raise StructureError(explain(problem, fix))
    signal = np.pad(signal, ends) if ends else signal
    count = len(signal) - size + 1
    if min(size, count) > _LONGEST_UNROLLED_KERNEL:
        return _slide_in_blocks(signal, kernel)
    if count < size:
        return sliding_window_view(signal, size) @ kernel
    total = kernel[0] * signal[:count]
    for n in range(1, size):
        total = total + kernel[n] * signal[n : n + count]
    return total


def _slide_in_blocks(signal: Array, kernel: Array) -> Array:
    """A long kernel, cut into rows, as one matrix product and then a sum along diagonals.

    That takes memory for the signal times the root of the kernel's length, not times all of it.
    """
    count, width = len(signal) - len(kernel) + 1, int(len(kernel) ** 0.5)
    rows = len(kernel) // width
    whole = rows * width
    windows = sliding_window_view(signal[: count + whole - 1], width)
    partial = reshape(kernel[:whole], (rows, width)) @ windows.T
    skewed = np.pad(np.ravel(partial), (0, whole)).reshape(rows, -1)
    total = np.sum(skewed[:, :count], 0, kernel.dtype)
    if whole == len(kernel):
        return total
    return total + sliding_window_view(signal[whole:], len(kernel) - whole) @ kernel[whole:]
