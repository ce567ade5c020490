"""exp and its relatives: x = n log 2 + r with |r| <= log(2) / 2, and a polynomial in r."""

from __future__ import annotations

import math

from funcgrad.compiler.loops.expressions import Node, multiply_add, routine, select
from funcgrad.compiler.loops.maths.fitting import LN2, fitted, pieces, polynomial, series
from funcgrad.compiler.loops.maths.floats import (
    at_least,
    at_most,
    bias,
    by_width,
    libm_where,
    magnitude,
    nearest,
    power_of_two,
    with_sign,
)

_LOG2_E = 1 / math.log(2)
EXP_REST = series(lambda n: math.factorial(n + 2))
"""(exp(r) - 1 - r) / r²"""


def _small_expm1(r: Node) -> Node:
    return multiply_add(
        r * r, polynomial(fitted(EXP_REST, -0.347, 0.347, by_width(r, 5, 10)), r), r
    )


def _remainder(x: Node, n: Node) -> Node:
    high, low = pieces(LN2, by_width(x, 15, 41), 2)
    return multiply_add(n, -low, multiply_add(n, -high, x))


def _scaled(x: Node, word: Node) -> Node:
    """x 2^n, where `word` ends in n + twice the bias. Two steps reach subnormals and infinity."""
    half = word >> 1
    return x * power_of_two(half) * power_of_two(word - half)


@routine
def exp(x: Node) -> Node:
    x = at_most(at_least(x, by_width(x, -105, -746)), by_width(x, 89, 710))
    n, word = nearest(x, _LOG2_E, 2 * bias(x))
    return _scaled(_small_expm1(_remainder(x, n)) + 1, word)


def times_exp(factor: Node, head: Node, tail: Node) -> Node:
    """factor * exp(head + tail), for an exponent, in range, that one float cannot hold."""
    n, word = nearest(head + tail, _LOG2_E, 2 * bias(head))
    return _scaled(multiply_add(_small_expm1(_remainder(head, n) + tail), factor, factor), word)


@routine
def exp2(x: Node) -> Node:
    x = at_most(at_least(x, by_width(x, -151, -1076)), bias(x) + 1)
    n, word = nearest(x, 1, 2 * bias(x))
    return _scaled(_small_expm1((x - n) * math.log(2)) + 1, word)


@routine
def expm1(x: Node) -> Node:
    bounded = at_most(at_least(x, -40), by_width(x, 89, 710))
    n, word = nearest(bounded, _LOG2_E, bias(x) - 1)
    half = power_of_two(word)  # 2^n itself overflows before the result does.
    result = 2 * multiply_add(half, _small_expm1(_remainder(bounded, n)), half - 0.5)
    return select(magnitude(x) < 1e-20, x, result)


@routine
def tanh(x: Node) -> Node:
    size = at_most(magnitude(x), 20)
    n, word = nearest(size, 2 * _LOG2_E, bias(x))
    # One float will do for log 2, since its error grows with n more slowly than tanh flattens.
    small, scale = _small_expm1(multiply_add(n, -math.log(2), size + size)), power_of_two(word)
    excess = multiply_add(scale, small, scale - 1)
    return with_sign(excess / (excess + 2), x)


@routine
def sinh(x: Node) -> Node:
    excess = expm1(size := magnitude(x))
    usual = with_sign(0.5 * (excess + excess / (excess + 1)), x)
    return libm_where(size > by_width(x, 88, 709), "sinh", usual, x)


@routine
def cosh(x: Node) -> Node:
    growing = exp(size := magnitude(x))
    return libm_where(size > by_width(x, 88, 709), "cosh", 0.5 * growing + 0.5 / growing, x)


def expit(x: Node) -> Node:
    """Not a routine, so that its derivative, expit(x) expit(-x), needs only one exponential."""
    small = exp(-magnitude(x))
    return select(x < 0, small, 1) / (small + 1)
