"""Counting into bins. Derivatives reach the weights and the edges; the counts have none."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.registry import detached, implements, static, unsupported_option
from funcgrad.core.errors import ConcretizationError, StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.functions.ordering import searchsorted
from funcgrad.numpy.functions.ranges import linspace
from funcgrad.primitives.casts import cast, to_inexact
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather, scatter
from funcgrad.primitives.shapes import asarray, broadcast_to, reshape


def _tally(places: Array, weights: Array | None, size: int) -> Array:
    if weights is None:
        weights = broadcast_to(np.int64(1), places.shape)
    elif weights.shape != places.shape:
        problem = f"gives weights of shape {weights.shape} for {places.size} values"
        raise StructureError(explain(problem, "Give one weight for each value."))
    zeros = broadcast_to(weights.dtype.type(0), (size,))
    return scatter(zeros, weights, cast(places, np.int64), add=True)


def _no_such_bin(value: int, size: int) -> Exception:
    problem = f"counts the value {value} into {size} bins"
    fix = "Keep values non-negative and, under jit or vmap, below `minlength`."
    return ValueError(explain(problem, fix))


@implements(np.bincount)
def bincount(x: Array, weights: Array | None = None, minlength: Any = 0) -> Array:
    """Where `x` is not known, `minlength` is the length, and a value beyond it is an error."""
    np.bincount(
        np.zeros((1,) * x.ndim, x.dtype), weights if weights is None else [weights.dtype.type(0)]
    )
    size = int(static(minlength, "number of bins"))
    try:
        size = max(
            size, int(static(x, "largest value, or `minlength`").max(initial=0)) + bool(x.size)
        )
    except ConcretizationError:
        if not size:
            raise
    check((x < 0) | (x >= size), x, np.int64(size), error=_no_such_bin)
    return _tally(x, weights if weights is None else cast(weights, float), size)


def _bad_edges() -> Exception:
    problem = "has bins that are not finite, or do not increase monotonically"
    return ValueError(explain(problem, "Sort the edges, and give a `range` for data with NaN."))


@implements(np.histogram_bin_edges)
def histogram_bin_edges(
    a: Array, bins: Any = 10, range: Any = None, weights: Array | None = None
) -> Array:
    if a.dtype.kind == "c":
        raise unsupported_option(np.histogram, "complex data", "Bin its real part or its modulus.")
    if isinstance(bins, str):
        if weights is not None:
            np.histogram_bin_edges([0.0], bins, weights=[1.0])
        known = static([a, range], f"data, to choose the number of bins by {bins!r}")
        bins = len(np.histogram_bin_edges(known[0], bins, known[1])) - 1
    if (bins := asarray(bins)).shape:
        check(bins[:-1] > bins[1:], error=_bad_edges)
        return bins
    np.histogram_bin_edges([], count := static(bins, "number of bins"))
    a = to_inexact(a)
    ends = range if range is not None else (np.min(a), np.max(a)) if a.size else (0, 1)
    low, high = (cast(end, a.dtype) for end in ends)
    check(~(np.isfinite(low) & np.isfinite(high) & (low <= high)), error=_bad_edges)
    margin = cast(low == high, a.dtype) / 2
    return linspace(low - margin, high + margin, count + 1)


def _searched(column: Array, marks: Array) -> Array:
    return searchsorted(marks, column, "right") - (column == marks[-1])


def _among_equal_bins(column: Array, marks: Array) -> Array:
    """As in NumPy, arithmetic finds the bin to within one, and its edges decide."""
    x, marks = (
        cast(detached(each), np.promote_types(marks.dtype, float)) for each in (column, marks)
    )
    low, high, last = marks[0], marks[-1], len(marks) - 2
    is_inside = (x >= low) & (x <= high)
    x = np.where(is_inside, x, low)
    guess = cast(np.fmin((x - low) / (high - low) * (last + 1), last), np.int64)
    is_later = (x >= gather(marks, guess + 1)) & (guess < last)
    return np.where(is_inside, guess + 1 + is_later - (x < gather(marks, guess)), 0)


def _count(
    columns: Sequence[Array],
    edges: Sequence[Array],
    weights: Any,
    density: Any,
    find: Any = _searched,
) -> Array:
    """Values outside the edges go to a spare bin at each end of each axis."""
    places: Array = np.int64(0)
    for column, marks in zip(columns, edges, strict=True):
        places = places * (len(marks) + 1) + find(column, marks)
    shape = tuple(len(marks) + 1 for marks in edges)
    counts = reshape(_tally(places, weights, math.prod(shape)), shape)[(slice(1, -1),) * len(shape)]
    if not density:
        return counts
    widths = np.ix_(*[cast(np.diff(marks), float) for marks in edges])
    return counts / math.prod(widths) / np.sum(counts)


@implements(np.histogram)
def histogram(
    a: Array, bins: Any = 10, range: Any = None, density: Any = None, weights: Array | None = None
) -> tuple[Array, Array]:
    edges = histogram_bin_edges(a, bins, range, weights)
    weights = np.ravel(weights) if weights is not None and weights.shape == a.shape else weights
    find = _searched if asarray(bins).shape else _among_equal_bins
    return _count([np.ravel(a)], [edges], weights, density, find), edges


@implements(np.histogramdd)
def histogramdd(
    sample: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Array | None = None,
) -> tuple[Array, list[Array]]:
    columns = list(sample.T if getattr(sample, "ndim", 0) == 2 else np.atleast_2d(asarray(sample)))
    bins = bins if isinstance(bins, list | tuple) or asarray(bins).shape else [bins] * len(columns)
    axes = zip(columns, bins, [None] * len(columns) if range is None else range, strict=True)
    edges = [histogram_bin_edges(*axis) for axis in axes]
    return cast(_count(columns, edges, weights, density), float), edges


@implements(np.histogram2d)
def histogram2d(
    x: Array,
    y: Array,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Array | None = None,
) -> tuple[Array, ...]:
    if (isinstance(bins, list | tuple) or asarray(bins).shape) and len(bins) != 2:
        bins = [bins, bins]
    counts, edges = histogramdd([x, y], bins, range, density, weights)
    return counts, *edges
