"""Variances, weighted means, covariances and ranges."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axes
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast, result_type, to_inexact
from funcgrad.primitives.checks import check
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.norms import root_of_squares, squared_magnitude
from funcgrad.primitives.shapes import reshape, transpose


@implements(np.var, ordered=True)
def var(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    mean: Array | None = None,
    correction: Any = None,
) -> Array:
    if correction is not None and ddof != 0:
        raise ValueError(explain("gives both ddof and correction", "Give only one of them."))
    count: Any = math.prod(a.shape[n] for n in normalize_axes(axis, a.ndim))
    if mean is None:
        mean = np.mean(a, axis, dtype, keepdims=True, where=where)
    gaps = to_inexact(a) - mean
    if where is not True:
        gaps = np.where(where, gaps, 0)
        count = np.sum(np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    total = np.sum(squared_magnitude(gaps), axis, dtype, keepdims=keepdims)
    freedom = np.maximum(count - (ddof if correction is None else correction), 0)
    return cast(total / cast(freedom, to_inexact(total).dtype), total.dtype)


@implements(np.std, ordered=True, squared=var)
def std(
    a: Array, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **how: Any
) -> Array:
    variance = var(a, axis, dtype, None, *args, **how)
    if variance.size == a.size and how.get("mean") is None:
        return variance  # That of one value is constant, and has no kink.
    return cast(root_of_squares(variance.real), variance.dtype)


@implements(np.ptp, ordered=True)
def ptp(a: Array, axis: Any = None, out: None = None, keepdims: Any = False) -> Array:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


@implements(np.count_nonzero, ordered=True)
def count_nonzero(a: Array, axis: Any = None, *, keepdims: Any = False) -> Array:
    return np.sum(cast(a, bool), axis, keepdims=keepdims)


def aligned_weights(weights: Array, a: Array, axis: Any) -> Array:
    """Weights for the whole array, or for the reduced axes alone, shaped to broadcast."""
    if weights.shape == a.shape:
        return weights
    axes = () if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, a.ndim)
    if axis is None or weights.shape != tuple(a.shape[n] for n in axes):
        problem = f"gives weights of shape {weights.shape} for shape {a.shape} and axis={axis}"
        raise StructureError(explain(problem, "Give them the shape of the array or of its axis."))
    shape = tuple(size if n in axes else 1 for n, size in enumerate(a.shape))
    return reshape(transpose(weights, np.argsort(axes).tolist()), shape)


def _weightless() -> Exception:
    problem = "has weights that sum to zero, and so can't be normalized"
    return ZeroDivisionError(explain(problem, "Give at least one element a weight."))


@implements(np.average, ordered=True)
def average(
    a: Array,
    axis: Any = None,
    weights: Array | None = None,
    returned: bool = False,
    *,
    keepdims: Any = False,
) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        total = mean.dtype.type(a.size / mean.size)
    else:
        weights = cast(aligned_weights(weights, a, axis), result_type(to_inexact(a), weights))
        total = np.sum(weights, axis, keepdims=keepdims)
        check(total == 0, error=_weightless)
        mean = np.sum(a * weights, axis, keepdims=keepdims) / total
    return (mean, np.broadcast_to(total, mean.shape)) if returned else mean


def _negative_weights() -> Exception:
    return ValueError(explain("has negative weights", "Weights cannot be negative."))


@implements(np.cov, ordered=True)
def cov(
    m: Array,
    y: Array | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: Array | None = None,
    aweights: Array | None = None,
    *,
    dtype: Any = None,
) -> Array:
    parts = [part for part in (m, y) if part is not None]
    if any(part.ndim > 2 for part in parts):
        raise StructureError(explain("gives np.cov more than 2 dimensions", "Reshape the data."))
    dtype = dtype or result_type(*parts, np.float64(0))
    rows = np.atleast_2d(m) if rowvar or m.ndim < 2 else m.T
    if y is not None:
        y = np.atleast_2d(y)
        rows = np.concatenate([rows, y if rowvar or len(y) == 1 else y.T])
    rows, ddof = cast(rows, dtype), int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        gaps = weighted = rows - np.mean(rows, 1, keepdims=True)
        freedom = max(rows.shape[1] - ddof, 0)
    else:
        counts, shares = (1.0 if w is None else to_inexact(w) for w in (fweights, aweights))
        check(np.less(counts, 0) | np.less(shares, 0), error=_negative_weights)
        weights = counts * shares
        gaps = cast(rows - average(rows, 1, weights, keepdims=True), dtype)
        weighted, total = gaps * weights, np.sum(weights)
        freedom = np.maximum(total - ddof * np.sum(weights * shares) / total, 0)
    products = gaps @ np.conjugate(weighted.T)
    return np.squeeze(cast(products / freedom, products.dtype))


@implements(np.corrcoef, ordered=True)
def corrcoef(x: Array, y: Array | None = None, rowvar: bool = True, *, dtype: Any = None) -> Array:
    covariance = cov(x, y, rowvar, dtype=dtype)
    if not covariance.shape:
        return covariance / covariance
    spread = np.sqrt(np.diagonal(covariance).real)
    ratio = covariance / spread[:, None] / spread
    if ratio.dtype.kind == "c":
        return ratio
    # Only rounding takes a ratio past 1, so the clip must leave its derivative alone.
    return ratio - stop_gradient(ratio - np.clip(ratio, -1, 1))
