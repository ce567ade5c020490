"""Sums, products, extrema and means over axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axes, normalize_axis
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.primitive import Primitive
from funcgrad.primitives import recurrence, reductions
from funcgrad.primitives.arithmetic import divide
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import reshape

_TOTALS: dict[str, np.dtype[Any]] = {"b": np.dtype(int), "i": np.dtype(int), "u": np.dtype(np.uint)}


def total_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The dtype in which NumPy sums and multiplies."""
    return _TOTALS.get(dtype.kind, dtype)


def reduce(primitive: Primitive, a: Array, axis: Any, keepdims: bool) -> Array:
    axes = normalize_axes(None if not a.shape and axis in (0, -1) else axis, len(a.shape))
    out = primitive(a, axes=axes) if axes else a
    return reshape(out, reductions.kept_shape(a.shape, axes)) if keepdims else out


@implements(np.sum, ordered=True)
def sum(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Any = True,
) -> Array:
    a = cast(a, dtype or total_dtype(a.dtype))
    a = a if where is True else np.where(where, a, a.dtype.type(0))
    total = reduce(reductions.reduce_sum, a, axis, keepdims)
    return total if initial is None else total + cast(initial, a.dtype)


@implements(np.prod, ordered=True)
def prod(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Any = True,
) -> Array:
    a = cast(a, dtype or total_dtype(a.dtype))
    a = a if where is True else np.where(where, a, a.dtype.type(1))
    total = reduce(reductions.reduce_prod, a, axis, keepdims)
    return total if initial is None else total * cast(initial, a.dtype)


def _extremum(
    largest: bool, a: Array, axis: Any, keepdims: bool, initial: Any, where: Any
) -> Array:
    primitive = reductions.reduce_max if largest else reductions.reduce_min
    is_empty = a.ndim and 0 in [a.shape[n] for n in normalize_axes(axis, a.ndim)]
    if initial is None:
        if is_empty or where is not True:
            problem = f"takes the {primitive.name} of what may be a zero-size array"
            raise ValueError(explain(problem, "Give `initial=`, the result for no elements."))
        return reduce(primitive, a, axis, keepdims)
    initial = cast(initial, a.dtype)
    if is_empty:
        return np.broadcast_to(initial, reduce(reductions.reduce_sum, a, axis, keepdims).shape)
    best = reduce(primitive, a if where is True else np.where(where, a, initial), axis, keepdims)
    return (np.maximum if largest else np.minimum)(best, initial)


@implements(np.max, np.amax, ordered=True)
def max(
    a: Array,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Any = True,
) -> Array:
    return _extremum(True, a, axis, keepdims, initial, where)


@implements(np.min, np.amin, ordered=True)
def min(
    a: Array,
    axis: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Any = True,
) -> Array:
    return _extremum(False, a, axis, keepdims, initial, where)


@implements(np.any, ordered=True)
def any(
    a: Array, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    return sum(a, axis, bool, keepdims=keepdims, where=where)


@implements(np.all, ordered=True)
def all(
    a: Array, axis: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True
) -> Array:
    return prod(a, axis, bool, keepdims=keepdims, where=where)


@implements(np.mean, ordered=True)
def mean(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Array:
    dtype = np.dtype(dtype) if dtype else a.dtype if a.dtype.kind in "fc" else np.dtype(float)
    if where is True and a.shape and 0 not in a.shape and dtype == a.dtype and dtype.char in "fd":
        total = reduce(reductions.reduce_sum, a, axis, keepdims)
        return divide(total, dtype.type(math.prod(a.shape) // math.prod(total.shape)))
    total = sum(a, axis, np.float32 if dtype == np.float16 else dtype, None, keepdims, None, where)
    if where is True:
        count = math.prod(a.shape[n] for n in normalize_axes(axis, a.ndim))
    else:
        count = sum(np.broadcast_to(where, a.shape), axis, total.dtype, keepdims=keepdims)
    return cast(total / count, dtype)


def _position(primitive: Primitive, a: Array, axis: int | None, keepdims: bool) -> Array:
    axes = normalize_axes(axis if a.shape else None, a.ndim)
    flat, axis = (a, axes[0]) if len(axes) == 1 else (reshape(a, (a.size,)), 0)
    if not flat.shape[axis]:
        problem = f"takes the {primitive.name} of an empty sequence"
        raise ValueError(explain(problem, "Check the array's size first."))
    out = primitive(flat, axis=axis)
    return reshape(out, reductions.kept_shape(a.shape, axes)) if keepdims else out


@implements(np.argmax)
def argmax(a: Array, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Array:
    return _position(reductions.argmax, a, axis, keepdims)


@implements(np.argmin)
def argmin(a: Array, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> Array:
    return _position(reductions.argmin, a, axis, keepdims)


def _running(primitive: Primitive, a: Array, axis: int | None, dtype: Any) -> Array:
    if axis is None or not a.shape:
        a, axis = reshape(a, (a.size,)), axis or 0
    return primitive(cast(a, dtype or total_dtype(a.dtype)), axis=normalize_axis(axis, a.ndim))


@implements(np.cumsum, ordered=True)
def cumsum(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return _running(reductions.cumsum, a, axis, dtype)


@implements(np.cumprod, ordered=True)
def cumprod(a: Array, axis: int | None = None, dtype: Any = None, out: None = None) -> Array:
    return _running(recurrence.cumprod, a, axis, dtype)


def _with_initial(function: Any, running: Any, neutral: int) -> None:
    @implements(function, ordered=True)
    def cumulative(
        x: Array, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
    ) -> Array:
        function(np.ones((1,) * x.ndim), axis=axis)
        totals = running(x, axis, dtype)
        if not include_initial:
            return totals
        widths = [(int(n == (axis or 0) % totals.ndim), 0) for n in range(totals.ndim)]
        return np.pad(totals, widths, constant_values=neutral)


_with_initial(np.cumulative_sum, cumsum, 0)
_with_initial(np.cumulative_prod, cumprod, 1)
