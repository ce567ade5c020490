"""Statistics of samples."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special, stats

from funcgrad.arrays.registry import implements
from funcgrad.core.ir import Array


@implements(stats.entropy, ordered=True)
def entropy(
    pk: Array,
    qk: Array | None = None,
    base: float | None = None,
    axis: Any = 0,
    *,
    keepdims: Any = False,
) -> Array:
    if qk is not None:
        pk, qk = np.broadcast_arrays(pk, qk)
    pk = pk / np.sum(pk, axis, keepdims=True)
    if qk is None:
        terms = special.entr(pk)
    else:
        terms = special.rel_entr(pk, qk / np.sum(qk, axis, keepdims=True))
    total = np.sum(terms, axis, keepdims=keepdims)
    return total if base is None else total / math.log(base)


@implements(stats.zscore, ordered=True)
def zscore(a: Array, axis: Any = 0, ddof: int = 0) -> Array:
    mean, spread = np.mean(a, axis, keepdims=True), np.std(a, axis, ddof=ddof, keepdims=True)
    is_noise = (spread <= np.finfo(spread.dtype).eps * np.abs(mean)) | (
        ddof >= a.size / max(mean.size, 1)
    )
    return (a - mean) / (spread * np.where(is_noise, np.nan, spread.dtype.type(1)))


@implements(stats.gmean, ordered=True)
def gmean(a: Array, axis: Any = 0, *, keepdims: Any = False) -> Array:
    return np.exp(np.mean(np.log(a), axis, keepdims=keepdims))


@implements(stats.sem, ordered=True)
def sem(a: Array, axis: Any = 0, ddof: int = 1) -> Array:
    return np.std(a, axis, ddof=ddof) / math.sqrt(np.size(a, axis))


def _standard_moment(a: Array, order: int, axis: Any) -> Array:
    return np.mean(zscore(a, axis) ** order, axis)


@implements(stats.skew, ordered=True)
def skew(a: Array, axis: Any = 0, bias: bool = True) -> Array:
    moment, n = _standard_moment(a, 3, axis), np.size(a, axis)
    return moment if bias or n < 3 else moment * (math.sqrt(n * (n - 1)) / (n - 2))


@implements(stats.kurtosis, ordered=True)
def kurtosis(a: Array, axis: Any = 0, fisher: bool = True, bias: bool = True) -> Array:
    excess, n = _standard_moment(a, 4, axis) - 3, np.size(a, axis)
    if not bias and n > 3:
        excess = ((n + 1) * excess + 6) * ((n - 1) / ((n - 2) * (n - 3)))
    return excess if fisher else excess + 3
