"""The uniform and normal distributions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad import numpy as fnp
from funcgrad.arrays.dispatch import check
from funcgrad.core.errors import explain
from funcgrad.random import reproducible
from funcgrad.random.keys import (
    Array,
    Shape,
    as_shape,
    in_runs,
    long_words,
    require_fit,
    shaped,
    words,
)


def uniform(
    key: Array,
    shape: int | Sequence[int] = (),
    dtype: Any = float,
    minval: Array = 0.0,
    maxval: Array = 1.0,
) -> Array:
    """Uniform draws from [minval, maxval), differentiable in both bounds.

    Args:
        key: The key, which decides the draws.
        shape: The shape of the result.
        dtype: A floating-point type.
        minval: The lower bound.
        maxval: The upper bound.

    Examples:
        >>> print(round(random.uniform(random.key(0), (10_000,), minval=2, maxval=4).mean(), 1))
        3.0
    """
    shape, dtype = as_shape(shape), _float_dtype(dtype)
    low, high = fnp.asarray(minval, dtype), fnp.asarray(maxval, dtype)
    require_fit(shape, minval=low.shape, maxval=high.shape)
    check(~(np.isfinite(low) & np.isfinite(high) & (low <= high)), low, high, error=_bad_bounds)
    with np.errstate(over="ignore"):
        is_wide = np.isinf(high - low)
    scale = np.where(is_wide, dtype.type(0.5), dtype.type(1))

    def draw(key: Array, shape: Shape, start: int) -> Array:
        share = fractions(key, shape, dtype, start)
        draws = (low * scale + share * (high * scale - low * scale)) / scale
        # Rounding can land on the upper bound, which is excluded.
        return np.where((draws < high) | (low == high), draws, low)

    has_plain_bounds = all(type(x) is np.ndarray and not x.shape for x in (low, high))
    draws = in_runs(draw, key, shape, dtype) if has_plain_bounds else draw(key, shape, 0)
    return shaped(draws, shape)


def normal(key: Array, shape: int | Sequence[int] = (), dtype: Any = float) -> Array:
    """Draws from the standard normal distribution, by Box and Muller's transform.

    Args:
        key: The key, which decides the draws.
        shape: The shape of the result.
        dtype: A floating-point type.

    Examples:
        >>> print(round(random.normal(random.key(0), (10_000,)).std(), 1))
        1.0
    """
    shape, dtype = as_shape(shape), _float_dtype(dtype)

    def draw(key: Array, shape: Shape, start: int) -> Array:
        if dtype == np.float64:
            tail, turn = (open_fractions(key, shape, stream, start) for stream in (0, 1))
        else:
            first, second = words(key, shape, 0, start)
            tail = ((first >> 1).astype(np.int32).astype(np.float32) + 0.5) * 2.0**-31
            turn = ((second >> 9).astype(np.int32).astype(np.float32) + 0.5) * 2.0**-23
        draws = np.sqrt(-2 * reproducible.log(tail)) * reproducible.sin((turn - 0.5) * math.pi)
        return draws.astype(dtype)

    return shaped(in_runs(draw, key, shape, dtype), shape)


def fractions(key: Array, shape: Shape, dtype: np.dtype[Any], start: int = 0) -> Array:
    """Evenly spaced values in [0, 1), as many as `dtype` can tell apart below 1."""
    digits = np.finfo(dtype).nmant + 1
    # Processors convert signed integers to floats much faster than unsigned ones.
    if dtype == np.float64:
        counts = (long_words(key, shape, 0, start) >> (64 - digits)).astype(np.int64)
    else:
        counts = (words(key, shape, 0, start)[0] >> (32 - digits)).astype(np.int32)
    return counts.astype(dtype) * 2.0**-digits


def open_fractions(key: Array, shape: Shape, stream: int = 0, start: int = 0) -> Array:
    """Evenly spaced float64 values strictly between 0 and 1."""
    return ((long_words(key, shape, stream, start) >> 12).astype(np.int64) + 0.5) * 2.0**-52


def _float_dtype(dtype: Any) -> np.dtype[Any]:
    is_type = dtype is None or isinstance(dtype, type | str | np.dtype)
    if not is_type or np.dtype(dtype) not in (np.float16, np.float32, np.float64):
        fix = "The third argument is the dtype: float16, float32 or float64. Name any others."
        raise TypeError(explain(f"draws real numbers with dtype={dtype!r}", fix))
    return np.dtype(dtype)


def _bad_bounds(low: float, high: float) -> Exception:
    problem = f"draws uniformly between minval={low} and maxval={high}"
    return ValueError(explain(problem, "Give finite bounds, with minval <= maxval."))
