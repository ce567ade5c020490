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
    doublings = x.dtype.type(0)
    for shift in (32, 16, 8, 4, 2, 1):
        is_small = x < math.sqrt(2) * 2.0**-shift
        x = np.where(is_small, x * 2.0**shift, x)
        doublings = np.where(is_small, doublings + shift, doublings)
    # Now x is within a factor of sqrt(2) of 1, where log(x) = 2 atanh(ratio) converges quickly.
    ratio = (x - 1) / (x + 1)
    terms = [2 / (2 * n + 1) for n in range(5 if x.dtype == np.float32 else 11)]
    return ratio * _polynomial(terms, ratio * ratio) - doublings * 0.6931471805599453


def sin(x: Any) -> Any:
    """The sine of float32 or float64 values between -pi/2 and pi/2."""
    count = 7 if x.dtype == np.float32 else 11
    return x * _polynomial([(-1) ** n / math.factorial(2 * n + 1) for n in range(count)], x * x)


def _polynomial(coefficients: Sequence[float], x: Any) -> Any:
    total: Any = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total
