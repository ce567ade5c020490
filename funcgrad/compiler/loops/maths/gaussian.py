"""The error function, its complement, and the normal distribution function."""

from __future__ import annotations

import math
from decimal import Decimal

from funcgrad.compiler.loops.expressions import F64, Node, multiply_add, routine, select
from funcgrad.compiler.loops.maths.exponentials import exp, times_exp
from funcgrad.compiler.loops.maths.fitting import PI, fitted, polynomial, series
from funcgrad.compiler.loops.maths.floats import (
    at_most,
    by_width,
    leading_bits,
    magnitude,
    with_sign,
)

_ERF_SERIES = series(lambda n: (-1) ** n * math.factorial(n) * (2 * n + 1), 90)
_MIDDLE = 3


def _erf_rest(square: Decimal) -> Decimal:
    """erf(x) / x - 1"""
    return 2 / PI.sqrt() * _ERF_SERIES(square) - 1


def _erfcx(x: Decimal) -> Decimal:
    if x < 3:
        return (x * x).exp() * (1 - x * (_erf_rest(x * x) + 1))
    fraction = x
    for n in range(150, 0, -1):
        fraction = x + n / (2 * fraction)
    return 1 / (PI.sqrt() * fraction)


def _log_erfcx(beyond_one: Decimal) -> Decimal:
    return _erfcx(beyond_one + 1).ln()


def _flattened(t: Decimal) -> Decimal:
    """(1 + 2x) erfcx(x) - 1, which stays below 0.3, in t = (x - middle) / (x + middle)."""
    x = _MIDDLE * (1 + t) / (1 - t)
    return (1 + 2 * x) * _erfcx(x) - 1


def _eighth_root_of_erfc(beyond: Decimal) -> Decimal:
    x = beyond + Decimal("1.5")
    return (_erfcx(x) * (-x * x).exp()) ** Decimal("0.125")


def _rough_erfc(size: Node) -> Node:
    """From 1 on, to the accuracy that 1 - erfc needs."""
    if size.dtype == F64:
        return exp(polynomial(fitted(_log_erfcx, 0, 5, 24), size - 1) - size * size)
    root = polynomial(fitted(_eighth_root_of_erfc, -0.5, 1.9, 9), size - 1.5, 1)
    for _ in range(3):
        root = root * root
    return root


@routine
def erf(x: Node) -> Node:
    size = at_most(magnitude(x), by_width(x, 4, 6))
    rest = polynomial(fitted(_erf_rest, 0, 1, by_width(x, 7, 12)), size * size, 1)
    return with_sign(select(size < 1, multiply_add(size, rest, size), 1 - _rough_erfc(size)), x)


def _tail(x: Node, variance: float, weight: float) -> Node:
    """weight * erfc(|x| / sqrt(2 variance))"""
    unit, top = math.sqrt(2 * variance), by_width(x, 10.5, 27.5)
    size = at_most(magnitude(x), top * unit)
    reach = (top - _MIDDLE) / (top + _MIDDLE)
    t = (size - _MIDDLE * unit) / (size + _MIDDLE * unit)
    flat = polynomial(fitted(_flattened, -0.72, reach, by_width(x, 10, 22)), t, 4)
    factor = multiply_add(flat, weight, weight) / multiply_add(size, 2 / unit, 1)
    # The square of a float's first half is exact. An error in x² would be multiplied by x².
    head = leading_bits(size, by_width(x, 12, 26))
    rate = -0.5 / variance
    far = times_exp(factor, rate * head * head, rate * (size - head) * (size + head))
    small = size * (1 / unit)
    rest = polynomial(fitted(_erf_rest, 0, 0.25, by_width(x, 5, 9)), small * small)
    return select(small < 0.5, multiply_add(multiply_add(small, rest, small), -weight, weight), far)


@routine
def erfc(x: Node) -> Node:
    tail = _tail(x, 0.5, 1)
    return select(x < 0, 2 - tail, tail)


@routine
def ndtr(x: Node) -> Node:
    tail = _tail(x, 1, 0.5)
    return select(x > 0, 1 - tail, tail)
