"""Integrals of sampled values."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import integrate

from funcgrad.arrays.registry import Operand, implements
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array


@implements(integrate.trapezoid, ordered=True)
def trapezoid(y: Array, x: Array | None = None, dx: Operand = 1.0, axis: int = -1) -> Array:
    return np.trapezoid(y, x, dx, axis)


def _samples_and_widths(y: Array, x: Array | None, dx: Any, axis: int) -> tuple[Array, Any]:
    """With the axis last. Even spacing stays one number."""
    if not y.shape[axis]:
        raise ValueError(explain("integrates no samples", "At least one point is required."))
    if x is not None and (x.ndim not in (1, y.ndim) or x.shape[axis % x.ndim] != y.shape[axis]):
        problem = f"integrates y of shape {y.shape} over x of shape {x.shape}"
        raise StructureError(explain(problem, "Give x the shape of y, or of its integrated axis."))
    return np.moveaxis(y, axis, -1), dx if x is None else np.diff(np.moveaxis(x, axis % x.ndim, -1))


@implements(integrate.cumulative_trapezoid)
def cumulative_trapezoid(
    y: Array, x: Array | None = None, dx: Operand = 1.0, axis: int = -1, initial: Any = None
) -> Array:
    if initial is not None and initial != 0:
        problem = "gives cumulative_trapezoid an `initial` that is neither None nor 0"
        raise ValueError(explain(problem, "Use initial=0, and add the constant to the result."))
    y, widths = _samples_and_widths(y, x, dx, axis)
    totals = np.cumsum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    if initial is not None:
        totals = np.concatenate([np.zeros((*totals.shape[:-1], 1), totals.dtype), totals], -1)
    return np.moveaxis(totals, -1, axis)


def _ratio(above: Array, below: Array) -> Array:
    """0 where samples coincide, as in SciPy."""
    return np.where(below == 0, 0, above / np.where(below == 0, 1, below))


@implements(integrate.simpson, ordered=True)
def simpson(y: Array, x: Array | None = None, *, dx: Operand = 1.0, axis: int = -1) -> Array:
    y, widths = _samples_and_widths(y, x, dx, axis)
    if (count := y.shape[-1]) < 3:
        return np.sum(widths * (y[..., 1:] + y[..., :-1]) / 2.0, -1)
    end = count - 2 + count % 2
    left, middle, right = y[..., : end - 1 : 2], y[..., 1:end:2], y[..., 2 : end + 1 : 2]
    if x is None:
        total, a, b = np.sum(left + 4.0 * middle + right, -1) * (dx / 3.0), dx, dx
    else:
        a, b = widths[..., : end - 1 : 2].astype(float), widths[..., 1:end:2].astype(float)
        ends = left * (2 - _ratio(b, a)) + right * (2 - np.where(a == 0, 0, _ratio(a, b)))
        total = np.sum((a + b) / 6 * (ends + middle * (a + b) * _ratio(a + b, a * b)), -1)
        a, b = widths[..., -2].astype(float), widths[..., -1].astype(float)
    if count % 2:
        return total
    # One interval is left over. It takes the parabola through the last three samples.
    last = _ratio(b * (2 * b + 3 * a), a + b) * y[..., -1] + _ratio(b * (b + 3 * a), a) * y[..., -2]
    return total + (last - _ratio(b**3, a * (a + b)) * y[..., -3]) / 6
