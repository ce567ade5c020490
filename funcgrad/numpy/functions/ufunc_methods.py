"""The methods of every ufunc: reduce, accumulate, reduceat, outer and at."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.indexing import getitem, setitem
from funcgrad.arrays.registry import implements, normalize_axes, normalize_axis, static
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.numpy.functions.selecting import along
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import asarray, concatenate, move_axis, reshape

_REDUCTIONS: dict[np.ufunc, Any] = {
    np.add: np.sum, np.multiply: np.prod, np.maximum: np.max, np.minimum: np.min,
}  # fmt: skip
_ON_BOOLEANS: dict[np.ufunc, np.ufunc] = {np.logical_or: np.add, np.logical_and: np.multiply}
_ASSOCIATIVE = frozenset([
    *_REDUCTIONS, *_ON_BOOLEANS, np.logical_xor, np.fmax, np.fmin, np.logaddexp, np.logaddexp2,
    np.hypot, np.bitwise_and, np.bitwise_or, np.bitwise_xor,
])  # fmt: skip
"""These may be regrouped, which takes a logarithmic number of operations and not a linear one."""


def _in_working_dtype(ufunc: np.ufunc, a: Array, dtype: Any) -> Array:
    """NumPy chooses the dtype, and refuses a ufunc that cannot reduce."""
    return cast(a, ufunc.reduce(np.ones(1, a.dtype), dtype=dtype).dtype)


@implements(np.ufunc.reduce, ordered=True)
def reduce(
    ufunc: np.ufunc,
    array: Array,
    axis: Any = 0,
    dtype: Any = None,
    out: None = None,
    keepdims: bool = False,
    initial: Array | None = None,
    where: Any = True,
) -> Array:
    a, axis = _in_working_dtype(ufunc, array, dtype), axis if array.shape else None
    if (function := _REDUCTIONS.get(_ON_BOOLEANS.get(ufunc, ufunc))) is not None:
        how = {"dtype": a.dtype} if function in (np.sum, np.prod) else {}
        how |= {} if initial is None else {"initial": initial}
        return function(a, axis, keepdims=keepdims, where=where, **how)
    axes = normalize_axes(axis, a.ndim)
    ufunc.reduce(np.ones((1,) * a.ndim, a.dtype), axes)
    rest = tuple(size for n, size in enumerate(a.shape) if n not in axes)

    def as_rows(x: Array) -> Array:
        moved = np.moveaxis(np.broadcast_to(x, a.shape), axes, range(len(axes)))
        return reshape(moved, (math.prod(a.shape[n] for n in axes), *rest))

    rows, counts = as_rows(a), None if where is True else as_rows(asarray(where))
    if initial is None and (counts is not None or not len(rows)):
        initial = _identity(ufunc, a.dtype)
    if initial is not None:
        rows = concatenate([np.broadcast_to(cast(initial, a.dtype), (1, *rest)), rows], 0)
        if counts is not None:
            counts = concatenate([np.ones((1, *rest), bool), counts], 0)
    total = _fold(ufunc, rows, counts)
    return np.expand_dims(total, axes) if keepdims else total


def _identity(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Array:
    if ufunc.identity is None:
        problem = f"reduces what may be no elements with {ufunc.__name__}, which has no identity"
        raise ValueError(explain(problem, "Give `initial=`, the result for no elements."))
    return ufunc.reduce(np.empty(0, dtype))


def _fold(ufunc: np.ufunc, rows: Array, counts: Array | None) -> Array:
    """Combines the rows where `counts` is true, as it is throughout the first."""
    if ufunc not in _ASSOCIATIVE:
        total = rows[0]
        for n in range(1, len(rows)):
            step = ufunc(total, rows[n])
            total = step if counts is None else np.where(counts[n], step, total)[()]
        return total
    while len(rows) > 1:
        half = len(rows) // 2
        low, high, odd = slice(half), slice(half, 2 * half), slice(2 * half, None)
        pairs = ufunc(rows[low], rows[high])
        if counts is not None:
            pairs = np.where(counts[high], np.where(counts[low], pairs, rows[high]), rows[low])
            counts = concatenate([counts[low] | counts[high], counts[odd]], 0)
        rows = concatenate([pairs, rows[odd]], 0) if len(rows) % 2 else pairs
    return rows[0]


@implements(np.ufunc.accumulate, ordered=True)
def accumulate(
    ufunc: np.ufunc, array: Array, axis: int = 0, dtype: Any = None, out: None = None
) -> Array:
    a, axis = _in_working_dtype(ufunc, array, dtype), normalize_axis(axis, array.ndim)
    ufunc = _ON_BOOLEANS.get(ufunc, ufunc)
    if ufunc in (np.add, np.multiply):
        return (np.cumsum if ufunc is np.add else np.cumprod)(a, axis, a.dtype)
    rows = move_axis(a, axis, 0)
    if ufunc in _ASSOCIATIVE:
        return move_axis(_running(ufunc, rows), 0, axis)
    totals = [rows[:1]]
    for n in range(1, len(rows)):
        totals.append(ufunc(totals[-1], rows[n : n + 1]))
    return move_axis(concatenate(totals, 0), 0, axis)


def _running(ufunc: np.ufunc, rows: Array, groups: Array | None = None) -> Array:
    """Running totals over spans that double. They start afresh wherever `groups` changes."""
    span = 1
    while span < len(rows):
        later = ufunc(rows[:-span], rows[span:])
        if groups is not None:
            later = np.where(groups[:-span] == groups[span:], later, rows[span:])
        rows, span = concatenate([rows[:span], later], 0), 2 * span
    return rows


@implements(np.ufunc.reduceat, ordered=True)
def reduceat(
    ufunc: np.ufunc, array: Array, indices: Any, axis: int = 0, dtype: Any = None, out: None = None
) -> Array:
    axis = normalize_axis(axis, array.ndim)
    rows = move_axis(_in_working_dtype(ufunc, array, dtype), axis, 0)
    starts = np.asarray(static(indices, "places at which the segments start"), np.int64)
    others = np.add.reduceat(np.ones(len(rows), np.int64), starts) - 1
    segments = np.repeat(np.arange(len(starts)), others)
    places = np.arange(len(segments)) + (starts + 1 - (np.cumsum(others) - others))[segments]
    totals = at(ufunc, along(rows, 0, starts), segments, along(rows, 0, places))
    return move_axis(totals, 0, axis)


@implements(np.ufunc.outer, ordered=True)
def outer(ufunc: np.ufunc, A: Array, B: Array, *, dtype: Any = None) -> Any:
    if dtype is not None:
        A, B = cast(A, dtype), cast(B, dtype)
    return ufunc(reshape(A, A.shape + (1,) * B.ndim), B)


@implements(np.ufunc.at, mutates=True)
def at(
    ufunc: np.ufunc, a: Array, indices: Any, b: Array | None = None, consume: bool = False
) -> Array:
    if (b is None) != (ufunc.nin == 1):
        problem = f"gives {ufunc.__name__}.at the wrong number of operands"
        raise ValueError(explain(problem, "Give a second operand to a binary ufunc only."))
    regroups = b is not None and np.can_cast(b.dtype, a.dtype, "same_kind")
    wraps = b is not None and {a.dtype.kind, b.dtype.kind} <= {"i", "u"}
    if (regroups or wraps) and ufunc in (np.add, np.subtract):
        change = b if ufunc is np.add else np.negative(cast(b, a.dtype))
        return setitem(a, indices, change, add=True, consume=consume)
    places = getitem(np.arange(a.size).reshape(a.shape), indices)
    operands = [] if b is None else [np.ravel(np.broadcast_to(b, places.shape))]
    flat: Array = np.ravel(a)
    places = np.ravel(places)
    if regroups and (ufunc in _ASSOCIATIVE or ufunc is np.divide):
        order = np.argsort(places, kind="stable")
        places, values = getitem(places, order), getitem(operands[0], order)
        totals = _running(np.multiply if ufunc is np.divide else ufunc, values, places)
        # Of the writes to one place the last wins, and that one holds the total.
        return reshape(setitem(flat, places, ufunc(getitem(flat, places), totals)), a.shape)
    fix = "Make the indices static, or use a ufunc whose order does not matter, such as np.add."
    if ufunc in _ASSOCIATIVE or ufunc in (np.subtract, np.divide):
        fix = f"Each step is rounded to {a.dtype}. Convert the values first: b.astype(a.dtype)."
    places = concrete(places, f"gives {ufunc.__name__}.at traced indices", fix)
    waiting = np.arange(len(places))
    while len(waiting):
        firsts = np.unique(places[waiting], return_index=True)[1]
        now, waiting = waiting[firsts], np.delete(waiting, firsts)
        new = ufunc(getitem(flat, places[now]), *[getitem(x, now) for x in operands])
        flat = setitem(flat, places[now], new)
    return reshape(flat, a.shape)
