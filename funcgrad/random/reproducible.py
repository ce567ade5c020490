"""A logarithm and a sine that give the same bits everywhere.

NumPy's and the compiler's own versions differ in the last place, and between processors. These use
only +, -, * and /, whose results IEEE 754 fixes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np


def log(x: Any) -> Any:
    """The logarithm of float32 or float64 values between 2**-63 and 1."""
    x, doublings = _doubled_by_bits(x) if type(x) is np.ndarray else _doubled(x)
    # Now x is within a factor of sqrt(2) of 1, where log(x) = 2 atanh(ratio) converges quickly.
    ratio = (x - 1) / (x + 1)
    terms = [2 / (2 * n + 1) for n in range(5 if x.dtype == np.float32 else 11)]
    return ratio * _polynomial(terms, ratio * ratio) - doublings * 0.6931471805599453


def _doubled(x: Any) -> tuple[Any, Any]:
    """`x` doubled as often as keeps it below sqrt(2), and how often that is."""
    doublings = x.dtype.type(0)
    for shift in (32, 16, 8, 4, 2, 1):
        is_small = x < math.sqrt(2) * 2.0**-shift
        x = np.where(is_small, x * 2.0**shift, x)
        doublings = np.where(is_small, doublings + shift, doublings)
    return x, doublings


def _doubled_by_bits(x: np.ndarray) -> tuple[Any, Any]:
    """The same from the exponents, since NumPy's `where` is slow on random conditions."""
    integer, digits = np.dtype(f"i{x.itemsize}"), np.finfo(x.dtype).nmant
    bits, least = x.view(integer), x.dtype.type(math.sqrt(2) / 2).view(integer)
    exponent = (bits - least) >> digits
    return (bits - (exponent << digits)).view(x.dtype), (-exponent).astype(x.dtype)


def sin(x: Any) -> Any:
    """The sine of float32 or float64 values between -pi/2 and pi/2."""
    count = 7 if x.dtype == np.float32 else 11
    return x * _polynomial([(-1) ** n / math.factorial(2 * n + 1) for n in range(count)], x * x)


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    total = coefficients[-1] * x + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        total *= x
        total += coefficient
    return total
