"""Random integers, booleans, classes and orders."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad import numpy as fnp
from funcgrad.arrays.dispatch import check
from funcgrad.core.errors import explain
from funcgrad.random import reproducible
from funcgrad.random.continuous import fractions, open_fractions
from funcgrad.random.keys import Array, as_shape, long_words, require_fit, shaped
from funcgrad.transforms.grad_mode import stop_gradient

_LOW_HALF = 0xFFFFFFFF


def randint(
    key: Array, shape: int | Sequence[int], minval: Array, maxval: Array, dtype: Any = int
) -> Array:
    """Uniform integers from [minval, maxval). The bias is below 2**-64 for any range.

    Args:
        key: The key, which decides the draws.
        shape: The shape of the result.
        minval: The least value.
        maxval: One more than the greatest.
        dtype: An integer type.

    Examples:
        >>> np.unique(random.randint(random.key(0), (1000,), 1, 7))
        array([1, 2, 3, 4, 5, 6])
    """
    shape, dtype = as_shape(shape), np.dtype(dtype)
    if dtype.kind not in "iu":
        raise TypeError(explain(f"draws integers with dtype={dtype}", "Give an integer dtype."))
    low, high = _bound(minval, "minval"), _bound(maxval, "maxval")
    require_fit(shape, minval=low.shape, maxval=high.shape)
    low, high, limits = np.atleast_1d(low), np.atleast_1d(high), np.iinfo(dtype)
    is_outside = (low < limits.min) | (high - 1 > min(limits.max, 2**63 - 1))
    check((high <= low) | is_outside, low, high, error=_bad_range)
    # The whole part of span times a 128-bit fraction.
    span = (high - low).astype(np.uint64)
    coarse, fine = long_words(key, shape), long_words(key, shape, 1)
    remainder = coarse * span
    carry = remainder + _high_product(fine, span) < remainder
    offset = _high_product(coarse, span) + carry
    return shaped((low + offset.astype(np.int64)).astype(dtype), shape)


def bernoulli(key: Array, p: Array = 0.5, shape: int | Sequence[int] | None = None) -> Array:
    """Booleans that are true with probability `p`, by default of the shape of `p`.

    Args:
        key: The key, which decides the draws.
        p: The probability, or an array of them.
        shape: The shape of the result.

    Examples:
        >>> random.bernoulli(random.key(0), np.array([0.0, 1.0]))
        array([False,  True])
    """
    p = fnp.asarray(p)
    shape = p.shape if shape is None else as_shape(shape)
    require_fit(shape, p=p.shape)
    check(~((p >= 0) & (p <= 1)), p, error=_bad_probability)
    dtype = np.dtype(np.float32 if p.dtype in (np.float16, np.float32) else np.float64)
    return shaped(fractions(key, shape, dtype) < p, shape)


def categorical(
    key: Array, logits: Array, axis: int = -1, shape: int | Sequence[int] | None = None
) -> Array:
    """Indices along `axis`, drawn with the probabilities `softmax(logits, axis)`.

    Args:
        key: The key, which decides the draws.
        logits: The logarithms of the probabilities, up to a constant.
        axis: The axis of the categories.
        shape: The shape of the result. By default, that of `logits` without `axis`.

    Examples:
        >>> random.categorical(random.key(0), np.array([-np.inf, 0.0]), shape=(3,))
        array([1, 1, 1])
    """
    logits = stop_gradient(fnp.asarray(logits, float))
    if not logits.shape or not np.moveaxis(logits, axis, -1).shape[-1]:
        problem = f"draws a class from logits of shape {logits.shape}"
        raise ValueError(explain(problem, "Give one logit for each class, along `axis`."))
    logits = np.moveaxis(logits, axis, -1)
    shape = logits.shape[:-1] if shape is None else as_shape(shape)
    require_fit(shape, logits=logits.shape[:-1])
    largest = logits.max(axis=-1, keepdims=True)
    check(~np.isfinite(largest), largest, error=_bad_logits)
    # Each class waits an exponential time at its own rate, and the first to arrive is chosen.
    waits = -reproducible.log(open_fractions(key, (*shape, logits.shape[-1])))
    return np.argmax((logits - largest) - reproducible.log(waits / 64), axis=-1)


def permutation(key: Array, x: int | Array, axis: int = 0) -> Array:
    """`x` shuffled along `axis`, or `arange(x)` shuffled if `x` is an integer.

    Args:
        key: The key, which decides the draws.
        x: An array, or a length.
        axis: The axis to shuffle.

    Examples:
        >>> np.sort(random.permutation(random.key(0), 4))
        array([0, 1, 2, 3])
    """
    if np.ndim(x) == 0:
        return np.argsort(long_words(key, as_shape(x)), kind="stable")
    x = fnp.moveaxis(fnp.asarray(x), axis, 0)
    return fnp.moveaxis(x[permutation(key, len(x))], 0, axis)


def _high_product(a: Array, b: Array) -> Array:
    """The upper 64 bits of the product of two uint64."""
    a_low, a_high, b_low, b_high = a & _LOW_HALF, a >> 32, b & _LOW_HALF, b >> 32
    middle = a_high * b_low + ((a_low * b_low) >> 32)
    return a_high * b_high + (middle >> 32) + ((a_low * b_high + (middle & _LOW_HALF)) >> 32)


def _bound(value: Array, name: str) -> Array:
    bound = fnp.asarray(value)
    if bound.dtype.kind not in "iu":
        fix = "Give integers that fit int64. The order is (key, shape, minval, maxval)."
        raise TypeError(explain(f"gives randint {name}={value!r}", fix))
    if bound.dtype == np.uint64:
        check(bound >> 63 != 0, bound, error=_huge_bound)
    return bound.astype(np.int64)


def _huge_bound(bound: int) -> Exception:
    return OverflowError(explain(f"gives randint the bound {bound}", "Keep it below 2**63."))


def _bad_range(low: int, high: int) -> Exception:
    problem = f"draws integers from [{low}, {high}), which is empty or does not fit the dtype"
    return ValueError(explain(problem, "Keep minval < maxval, and use a dtype that holds both."))


def _bad_probability(p: float) -> Exception:
    return ValueError(explain(f"gives {p} as a probability", "Keep it between 0 and 1."))


def _bad_logits(largest: float) -> Exception:
    problem = f"draws a class from logits whose largest is {largest}"
    return ValueError(explain(problem, "Give finite logits, or -inf for some classes but not all."))
