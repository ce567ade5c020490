"""Sums of exponentials, taken after a shift that keeps them from overflowing."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from funcgrad.arrays.registry import Operand, implements, normalize_axes
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast, result_type
from funcgrad.primitives.logic import stop_gradient


def _peak(x: Array, axis: Any) -> Array:
    """The largest element, or 0 if it is not finite. Any shift is exact, so it is a constant."""
    peak = np.max(stop_gradient(x.real), axis, keepdims=True)
    return np.where(np.isfinite(peak), peak, 0)


@implements(special.softmax, ordered=True)
def softmax(x: Array, axis: Any = None) -> Array:
    weights = np.exp(x - np.max(stop_gradient(x.real), axis, keepdims=True))
    return weights / np.sum(weights, axis, keepdims=True)


@implements(special.log_softmax, ordered=True)
def log_softmax(x: Array, axis: Any = None) -> Array:
    shifted = x - _peak(x, axis)
    return shifted - np.log(np.sum(np.exp(shifted), axis, keepdims=True))


@implements(special.logsumexp, ordered=True)
def logsumexp(
    a: Operand,
    axis: Any = None,
    b: Operand = None,
    keepdims: bool = False,
    return_sign: bool = False,
) -> Any:
    dtype = result_type(a, 1.0 if b is None else b, 1.0)
    a, weights = cast(a, dtype), cast(1 if b is None else b, dtype)
    shape = np.broadcast_shapes(a.shape, weights.shape, (1,))
    a, axes = np.broadcast_to(a, shape), normalize_axes(axis, len(shape))
    if not a.size:
        results = [np.sum(a, axes, keepdims=True) + fill for fill in (-np.inf, -1)]
    elif b is None and not return_sign and dtype.kind == "f":
        results = [_unweighted(a, axes)]
    else:
        results = _weighted(a, weights, axes, return_sign)
    if not keepdims:
        kept = tuple(size for n, size in enumerate(shape) if n not in axes)
        results = [part.reshape(kept) for part in results]
    return tuple(results) if return_sign else results[0]


def _unweighted(a: Array, axes: tuple[int, ...]) -> Array:
    peak = _peak(a, axes)
    # The peak's own term is exactly 1. Summed apart, it does not round away the small ones.
    ones = cast(a == peak, a.dtype)
    excess = np.sum(np.exp(a - peak) - ones, axes, keepdims=True)
    excess = excess + (np.sum(ones, axes, keepdims=True) - 1)
    is_empty = excess == -1
    return np.where(is_empty, -np.inf, np.log1p(np.where(is_empty, 0, excess))) + peak


def _weighted(a: Array, b: Array, axes: tuple[int, ...], return_sign: bool) -> list[Array]:
    peak = _peak(np.where(b == 0, -np.inf, a.real), axes)
    shifted, limit = a - peak, math.log(np.finfo(a.dtype).max) - 1
    # A term of weight 0 adds nothing however large it is, yet still has a derivative in its weight.
    shifted = np.where((b == 0) & ~(shifted.real < limit), limit, shifted)
    total = np.sum(b * np.exp(shifted), axes, keepdims=True)
    size = np.abs(total) if return_sign else total
    is_empty = size == 0
    out = np.where(is_empty, -np.inf, np.log(np.where(is_empty, 1, size))) + peak
    return [out, np.sign(total)] if return_sign else [out]


@implements(special.softplus, ordered=True)
def softplus(x: Array) -> Array:
    return np.logaddexp(0, x)
