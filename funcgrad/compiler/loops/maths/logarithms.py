"""log and its relatives: x = 2^n (1 + f) with 1 + f within a factor of √2 of 1, and then
log(1 + f) = 2 arctanh(s) for s = f / (2 + f)."""

from __future__ import annotations

import math

import numpy as np

from funcgrad.compiler.loops.expressions import Node, multiply_add, routine, select
from funcgrad.compiler.loops.maths.exponentials import exp, exp2
from funcgrad.compiler.loops.maths.fitting import fitted, polynomial, series
from funcgrad.compiler.loops.maths.floats import (
    at_least,
    bias,
    bits,
    by_width,
    fraction_bits,
    from_bits,
    magnitude,
    power_of_two,
    with_sign,
)

_REST = series(lambda n: 2 * n + 3)
"""(arctanh(s) - s) / s³, as a function of s²"""


def _split(x: Node) -> tuple[Node, Node]:
    """For a positive, normal x: a word that holds n + the bias, and f."""
    root, one = (int(x.dtype.type(value).view(bits(x).dtype)) for value in (0.5**0.5, 1))
    word = bits(x) + (one - root)
    return word >> fraction_bits(x), from_bits((word & (2 ** fraction_bits(x) - 1)) + root) - 1


def _exponent(word: Node, f: Node) -> Node:
    """n as a float: the word is put where a float's last place is 1."""
    shift = 2.0 ** fraction_bits(f)
    return from_bits(word | bits(f.like(shift))) - (shift + bias(f))


def exponent_and_rest(x: Node) -> tuple[Node, Node]:
    """n and f, for a positive, normal x."""
    word, f = _split(x)
    return _exponent(word, f), f


def _small_log1p(f: Node) -> Node:
    s = f / (f + 2)
    square = s * s
    twice_rest = [2 * each for each in fitted(_REST, 0, 0.0295, by_width(f, 3, 7))]
    # 2s = f - sf, so the rounding of s touches only a correction to f.
    return multiply_add(s, multiply_add(square, polynomial(twice_rest, square), -f), f)


def _parts(x: Node) -> tuple[Node, Node]:
    """n and log(1 + f)."""
    is_subnormal = x < np.finfo(x.dtype).tiny
    n, f = exponent_and_rest(select(is_subnormal, x * 2.0**60, x))
    return n - select(is_subnormal, x.like(60), 0), _small_log1p(f)


def log_of_normal(x: Node) -> Node:
    n, f = exponent_and_rest(x)
    return multiply_add(n, math.log(2), _small_log1p(f))


def _with_edges(x: Node, usual: Node) -> Node:
    edge = select(x.equals(0), x.like(-np.inf), np.nan)
    return select(x > 0, select(x < np.inf, usual, x), edge)


@routine
def log(x: Node) -> Node:
    n, rest = _parts(x)
    return _with_edges(x, multiply_add(n, math.log(2), rest))


@routine
def log2(x: Node) -> Node:
    n, rest = _parts(x)
    return _with_edges(x, multiply_add(rest, 1 / math.log(2), n))


@routine
def log1p(x: Node) -> Node:
    word, f = _split(rounded := x + 1)
    # What rounding took from 1 + x goes back into f, scaled by 2^-n.
    f = multiply_add(0.5 * (x - (rounded - 1)), power_of_two(2 * bias(x) + 1 - word), f)
    usual = multiply_add(_exponent(word, f), math.log(2), _small_log1p(f))
    return select(magnitude(x) < 1e-20, x, _with_edges(rounded, usual))


def logaddexp(x: Node, y: Node) -> Node:
    gap = select(x.equals(y), 0, magnitude(x - y))  # Equal infinities have no difference.
    return select(x > y, x, y) + log1p(exp(-gap))


def logaddexp2(x: Node, y: Node) -> Node:
    gap = select(x.equals(y), 0, magnitude(x - y))
    return select(x > y, x, y) + log1p(exp2(-gap)) / math.log(2)


def log_expit(x: Node) -> Node:
    return -(at_least(-x, 0) + log1p(exp(-magnitude(x))))


@routine
def logit(x: Node) -> Node:
    is_central = (x > 0.25) & (x < 0.75)
    ratio = select(is_central, 2 * x - 1, x) / (1 - x)
    return select(is_central, log1p(ratio), log(ratio))


@routine
def arctanh(x: Node) -> Node:
    size = magnitude(x)
    return with_sign(0.5 * log1p((size + size) / (1 - size)), x)


def xlogy(x: Node, y: Node) -> Node:
    return select(x.equals(0) & y.equals(y), 0, x * log(y))


def xlog1py(x: Node, y: Node) -> Node:
    return select(x.equals(0) & y.equals(y), 0, x * log1p(y))


def xdivy(x: Node, y: Node) -> Node:
    return x / select(x.equals(0) & y.equals(0), 1, y)


def entr(x: Node) -> Node:
    return select(x < 0, -np.inf, select(x.equals(0), 0, -x * log(x)))
