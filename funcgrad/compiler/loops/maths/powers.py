"""x^y as exp(y log x), and the sum of powers that is Hurwitz's zeta function.

An error in log x is multiplied by up to 700, so float64 carries it in two floats. Their products
are of numbers with few bits, and so are exact with or without a fused multiply-add.
"""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from funcgrad.compiler.loops.expressions import (
    F32,
    F64,
    I32,
    Node,
    constant,
    convert,
    multiply_add,
    routine,
    unless_rare,
    value_of,
)
from funcgrad.compiler.loops.maths.exponentials import EXP_REST, exp
from funcgrad.compiler.loops.maths.fitting import LN2, PRECISE, fitted, pieces, polynomial, series
from funcgrad.compiler.loops.maths.floats import (
    bias,
    leading_bits,
    libm_where,
    magnitude,
    nearest,
    power_of_two,
)
from funcgrad.compiler.loops.maths.logarithms import exponent_and_rest, log_of_normal
from funcgrad.compiler.loops.maths.scipy_calls import link_to

_ARCTANH_REST = series(lambda n: 2 * n + 5)
"""(arctanh(s) - s - s³/3) / s⁵, as a function of s²"""
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)


def _sum_and_error(larger: Node, smaller: Node) -> tuple[Node, Node]:
    total = larger + smaller
    return total, (larger - total) + smaller


def _wide_log(x: Node) -> tuple[Node, Node]:
    """A head of 26 bits and a tail. With s short and u tiny, 1 + f = (1 + u)(1 + s)/(1 - s)."""
    n, f = exponent_and_rest(x)
    s, f_head = leading_bits(f / (f + 2), 13), leading_bits(f, 26)
    u = multiply_add(-s, f - f_head, multiply_add(-s, f_head, f - (s + s))) / (s + 1)
    square = s * s
    cube = square * s
    cubic, cubic_rest = pieces(PRECISE.divide(Decimal(2), 3), 14, 2)
    rest = [2 * each for each in fitted(_ARCTANH_REST, 0, 0.0295, 8)]
    tail = multiply_add(u * u, polynomial([-1 / 2, 1 / 3, -1 / 4], u), u)
    tail = multiply_add(cube, multiply_add(square, polynomial(rest, square, 1), cubic_rest), tail)
    high, low = pieces(LN2, 41, 2)
    total, first_error = _sum_and_error(s + s, cube * cubic)
    total, second_error = _sum_and_error(n * high, total)
    tail = tail + multiply_add(n, low, first_error + second_error)
    head = leading_bits(total + tail, 26)
    return head, (total - head) + tail


def _wide_exp(head: Node, tail: Node) -> Node:
    """Rounded only at its last sum, so that a power that is a float, such as 10², is exact."""
    n, word = nearest(head, 1 / math.log(2), bias(head))
    high, low = pieces(LN2, 41, 2)
    r, r_error = _sum_and_error(multiply_add(n, -high, head), multiply_add(n, -low, tail))
    linear, error = _sum_and_error(r.like(1), r)
    rest = polynomial(fitted(EXP_REST, -0.347, 0.347, 11), r, 1)
    small = multiply_add(r * r, rest, multiply_add(r_error, linear, error))
    return (linear + small) * power_of_two(word)


@routine
def power(x: Node, y: Node) -> Node:
    if x.dtype == F32:
        usual = convert(exp(convert(y, F64) * log_of_normal(convert(x, F64))), F32)
        is_usual = (x > 0) & (x < np.inf) & (magnitude(y) < np.inf)
    else:
        (head, tail), y_head = _wide_log(x), leading_bits(y, 26)
        usual = _wide_exp(y_head * head, multiply_add(y - y_head, head, y * tail))
        is_usual = (x >= np.finfo(F64).tiny) & (x < np.inf) & (magnitude(y_head * head) < 708)
    return libm_where(~is_usual, "pow", usual, x, y)


def zeta(order: Node, offset: Node) -> Node:
    """Ten terms, and the rest by Euler and Maclaurin. SciPy has no C function for it."""
    x, q, known = convert(order, F64), convert(offset, F64), value_of(order)

    def term(base: Node) -> Node:
        if known not in range(2, 9):
            return power(base, -x)
        return math.prod([1 / base] * int(known - 1), start=1 / base)

    end = q + 10
    inverse, rest = 1 / end, x.like(0)
    for k in range(len(_BERNOULLI), 0, -1):
        growth = (x + (2 * k - 1)) * (x + 2 * k) * (inverse * inverse)
        rest = multiply_add(rest, growth, _BERNOULLI[k - 1] / math.factorial(2 * k))
    total = term(end) * (end / (x - 1) + (0.5 + rest * x * inverse))
    for n in range(9, -1, -1):
        total = total + term(q + n)
    is_usual = (q > 0) & (q < 1e9) & (x > 1) & (x < 30)
    exact = link_to("zeta", 2), x, q, constant(0, I32)
    return convert(unless_rare(total, ~is_usual, *exact), offset.dtype)
