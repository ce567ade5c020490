"""Roots, exponentials, logarithms, and the circular and hyperbolic functions."""

from __future__ import annotations

import math

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.ufuncs import elementwise

LN2, LN10 = math.log(2), math.log(10)


def _evaluate_direction(part: Array, length: Array) -> Array:
    return part / np.where(length == 0, 1, length)[()]


direction = Elementwise(
    "direction",
    _evaluate_direction,
    lambda part, length: part,
    [lambda g, y: g / y, lambda g, y, out: -(g / y) * out],
)
"""`part / length`, the derivative of a norm. At the origin it is 0, and its own is NaN."""

sqrt = elementwise(np.sqrt, lambda g, out: g / (2 * out))
cbrt = elementwise(np.cbrt, lambda g, out: g / (3 * out * out))
exp = elementwise(np.exp, lambda g, out: g * out)
exp2 = elementwise(np.exp2, lambda out: LN2 * out)
expm1 = elementwise(np.expm1, lambda x: np.exp(x))
log = elementwise(np.log, lambda g, x: g / x)
log2 = elementwise(np.log2, lambda g, x: g / (LN2 * x))
log10 = elementwise(np.log10, lambda g, x: g / (LN10 * x))
log1p = elementwise(np.log1p, lambda g, x: g / (1 + x))


def _cosine_of_arc(x: Array) -> Array:
    """Subtracting a number from `x` keeps the sign of a zero imaginary part, and so its side of
    the branch cut. Adding one, or subtracting from one, would not."""
    return np.sqrt(-(x - 1) if x.dtype.kind == "c" else 1 - x) * np.sqrt(x - -1)


sin = elementwise(np.sin, lambda x: np.cos(x))
cos = elementwise(np.cos, lambda x: -np.sin(x))
tan = elementwise(np.tan, lambda out: 1 + out * out)
arcsin = elementwise(np.arcsin, lambda g, x: g / _cosine_of_arc(x))
arccos = elementwise(np.arccos, lambda g, x: -g / _cosine_of_arc(x))
arctan = elementwise(np.arctan, lambda g, x: g / (1 + x * x))

sinh = elementwise(np.sinh, lambda x: np.cosh(x))
cosh = elementwise(np.cosh, lambda x: np.sinh(x))
tanh = elementwise(np.tanh, lambda g, out: g * (1.0 - out * out))
arcsinh = elementwise(
    np.arcsinh, lambda g, x: g / (np.sqrt(1 + x * x) if x.dtype.kind == "c" else np.hypot(1, x))
)
arccosh = elementwise(np.arccosh, lambda g, x: g / (np.sqrt(x - 1) * np.sqrt(x - -1)))
arctanh = elementwise(np.arctanh, lambda g, x: g / ((1 - x) * (1 + x)))

hypot = elementwise(np.hypot, lambda x, out: direction(x, out), lambda y, out: direction(y, out))
# Dividing twice by the length, and not once by its square, avoids underflow and overflow.
arctan2 = elementwise(
    np.arctan2,
    lambda x, y: y / (length := np.hypot(x, y)) / length,
    lambda x, y: -x / (length := np.hypot(x, y)) / length,
)


def _weight(mine: Array, other: Array, scale: float = 1.0) -> Array:
    """exp(mine) / (exp(mine) + exp(other)), accurate in both tails and 1/2 at equal infinities."""
    tied = (mine == other) & np.isinf(mine)
    gap = scale * (np.where(tied, 0, mine) - np.where(tied, 0, other))
    small = np.exp(np.where(gap > 0, -gap, gap))
    return np.where(gap > 0, 1, small) / (1 + small)


logaddexp = elementwise(np.logaddexp, lambda x, y: _weight(x, y), lambda x, y: _weight(y, x))
logaddexp2 = elementwise(
    np.logaddexp2, lambda x, y: _weight(x, y, LN2), lambda x, y: _weight(y, x, LN2)
)
