"""Sine and cosine, by way of x = n π/2 + r with |r| <= π/4; the arctangent; and hypot."""

from __future__ import annotations

import math
from decimal import Decimal

import numpy as np

from funcgrad.compiler.loops.expressions import (
    F64,
    Node,
    convert,
    multiply_add,
    routine,
    select,
    unary,
)
from funcgrad.compiler.loops.maths.fitting import PI, PRECISE, fitted, pieces, polynomial, series
from funcgrad.compiler.loops.maths.floats import (
    bits,
    by_width,
    from_bits,
    libm_where,
    magnitude,
    nearest,
    with_sign,
)

_SINE_REST = series(lambda n: -((-1) ** n) * math.factorial(2 * n + 3))
"""(sin(r) - r) / r³, as a function of r²"""
_COSINE_REST = series(lambda n: -((-1) ** n) * math.factorial(2 * n + 2))
"""(cos(r) - 1) / r², as a function of r²"""


def _quadrant(size: Node) -> tuple[Node, Node, Node]:
    """A word that ends in n, and the sine and cosine of r."""
    n, word = nearest(size, 2 / math.pi)
    # r can be 2^-60 of x, so π needs twice the digits of a float.
    r, n = convert(size, F64), convert(n, F64)
    for piece in pieces(PRECISE.divide(PI, 2), 33, by_width(size, 2, 4)):
        r = multiply_add(n, -piece, r)
    r = convert(r, size.dtype)
    square = r * r
    sine_rest = polynomial(fitted(_SINE_REST, 0, 0.63, by_width(r, 3, 6)), square)
    cosine_rest = polynomial(fitted(_COSINE_REST, 0, 0.63, by_width(r, 4, 7)), square)
    return word, multiply_add(r * square, sine_rest, r), multiply_add(square, cosine_rest, 1)


def _is_huge(x: Node) -> Node:
    return magnitude(x) > by_width(x, 2.0**15, 2.0**20)


def _turned(word: Node, sine: Node, cosine: Node, sign: Node | None = None) -> Node:
    """sin(r + n π/2), negated if `sign` is negative."""
    width = 8 * sine.dtype.itemsize
    flips = word << (width - 2) if sign is None else (word << (width - 2)) ^ bits(sign)
    value = select((word & 1).equals(0), sine, cosine)
    return from_bits(bits(value) ^ (flips & 2 ** (width - 1)))


@routine
def sin(x: Node) -> Node:
    return libm_where(_is_huge(x), "sin", _turned(*_quadrant(magnitude(x)), x), x)


@routine
def cos(x: Node) -> Node:
    word, sine, cosine = _quadrant(magnitude(x))
    return libm_where(_is_huge(x), "cos", _turned(word + 1, sine, cosine), x)


def _arctan_rest(square: Decimal) -> Decimal:
    """(arctan(t) - t) / t³, by Euler's series, which converges at t = 1 too."""
    term = total = 1 / (1 + square)
    for n in range(1, 120):
        term *= 2 * n * square / ((2 * n + 1) * (1 + square))
        total += term
    return (total - 1) / square


def _angle(rise: Node, run: Node) -> Node:
    """In the first quadrant."""
    is_steep = rise > run
    t = select(is_steep, run, rise) / select(is_steep, rise, run)
    square = t * t
    rest = polynomial(fitted(_arctan_rest, 0, 1, by_width(t, 9, 21)), square, 2)
    angle = multiply_add(t * square, rest, t)
    return select(is_steep, math.pi / 2 - angle, angle)


@routine
def arctan(x: Node) -> Node:
    return with_sign(_angle(magnitude(x), x.like(1)), x)


@routine
def arctan2(y: Node, x: Node) -> Node:
    rise, run = magnitude(y), magnitude(x)
    tied = select(rise.equals(0), rise, math.pi / 4)
    angle = select(rise.equals(run), tied, _angle(rise, run))
    return with_sign(select(with_sign(x.like(1), x) < 0, math.pi - angle, angle), y)


@routine
def hypot(x: Node, y: Node) -> Node:
    x, y = magnitude(x), magnitude(y)
    large, step = by_width(x, (2.0**50, 2.0**90), (2.0**500, 2.0**600))
    is_large, is_small = x + y > large, x + y < 1 / large
    scale = select(is_large, 1 / step, select(is_small, x.like(step), 1))
    undo = select(is_large, step, select(is_small, x.like(1 / step), 1))
    length = unary("sqrt", (x * scale) * (x * scale) + (y * scale) * (y * scale)) * undo
    return select(x.equals(np.inf) | y.equals(np.inf), np.inf, length)
