"""Sorting and searching. A sorted array is its input read at the places that `argsort` gives."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.indexing import getitem
from funcgrad.arrays.registry import implements, normalize_axis, unsupported_option
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.functions.selecting import flat_or_along, key_along_axis
from funcgrad.primitives import reductions
from funcgrad.primitives.casts import cast, unify
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import broadcast_to


def read_along(a: Array, places: Array, axis: int) -> Array:
    """`np.take_along_axis` for places that need no bounds check."""
    return gather(a, *key_along_axis(a.shape, places, axis))


@implements(np.argsort, ordered=True)
def argsort(
    a: Array,
    axis: int | None = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Array:
    if order is not None:
        raise unsupported_option(np.argsort, "order=")
    a, axis = flat_or_along(a, axis)
    if descending:  # NaN stays last, and ties stay in order.
        a = -a if a.dtype.kind in "fc" else ~a
    return reductions.argsort(a, axis=axis)


@implements(np.sort, ordered=True)
def sort(
    a: Array,
    axis: int | None = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
    descending: Any = None,
) -> Array:
    a, axis = flat_or_along(a, axis)
    return read_along(a, argsort(a, axis, order=order, descending=descending), axis)


@implements(np.sort_complex, ordered=True)
def sort_complex(a: Array) -> Array:
    return cast(sort(a), np.sort_complex(np.empty(0, a.dtype)).dtype)


@implements(np.argpartition, ordered=True, stepwise=True)
def argpartition(
    a: Array, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None
) -> Array:
    """A full sort is one of the orders that NumPy allows."""
    a, axis = flat_or_along(a, axis)
    np.argpartition(np.zeros(a.shape[axis], bool), kth)
    return argsort(a, axis, order=order)


@implements(np.partition, ordered=True)
def partition(
    a: Array, kth: Any, axis: int | None = -1, kind: Any = None, order: Any = None
) -> Array:
    a, axis = flat_or_along(a, axis)
    return read_along(a, argpartition(a, kth, axis, order=order), axis)


@implements(np.lexsort, ordered=True, stepwise=True)
def lexsort(keys: Sequence[Array], axis: int = -1) -> Array:
    axis = normalize_axis(axis, keys[0].ndim)
    places = argsort(keys[0], axis)
    for key in keys[1:]:
        places = read_along(places, argsort(read_along(key, places, axis), axis), axis)
    return places


def _sorts_before(a: Array, b: Array) -> Array:
    return (a < b) | (np.isnan(b) & ~np.isnan(a)) if a.dtype.kind in "fc" else a < b


@implements(np.searchsorted, ordered=True, stepwise=True)
def searchsorted(a: Array, v: Array, side: Any = "left", sorter: Array | None = None) -> Array:
    """A binary search for all of `v` at once, whose number of steps hangs on the shape alone."""
    np.searchsorted([], 0, side)
    if a.ndim != 1:
        problem = f"searches an array of shape {a.shape}"
        raise StructureError(explain(problem, "Give np.searchsorted a sorted 1-D array."))
    a, v = unify(a if sorter is None else getitem(a, sorter), v)
    low, span = broadcast_to(np.int64(0), v.shape), len(a)
    while span:
        half = max(span // 2, 1)
        probe = gather(a, low + (half - 1))
        is_passed = _sorts_before(probe, v) if side == "left" else ~_sorts_before(v, probe)
        low, span = np.where(is_passed, low + half, low), span - half
    return low


def _unordered_bins() -> Exception:
    problem = "has bins that are not monotonically increasing or decreasing"
    return ValueError(explain(problem, "Sort the bins."))


@implements(np.digitize, ordered=True, stepwise=True)
def digitize(x: Array, bins: Array, right: bool = False) -> Array:
    side = "left" if right else "right"
    rises, falls = np.any(bins[1:] > bins[:-1]), np.any(bins[1:] < bins[:-1])
    check(rises & falls, error=_unordered_bins)
    places = searchsorted(np.where(falls, bins[::-1], bins), x, side)
    return np.where(falls, len(bins) - places, places)


@implements(np.isin, ordered=True, stepwise=True)
def isin(
    element: Array,
    test_elements: Array,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    kind: Any = None,
) -> Array:
    found = np.any(np.expand_dims(element, -1) == np.ravel(test_elements), -1)
    return ~found if invert else found
