"""The bits of float32 and float64. AVX2 cannot convert 64-bit integers, so nothing here does."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from funcgrad.compiler.loops.expressions import (
    F32,
    Node,
    binary,
    bitcast,
    extern,
    multiply_add,
    select,
    unary,
    unless_rare,
)

Choice = TypeVar("Choice")


def by_width(x: Node, single: Choice, double: Choice) -> Choice:
    return single if x.dtype == F32 else double


def fraction_bits(x: Node) -> int:
    return by_width(x, 23, 52)


def bias(x: Node) -> int:
    return by_width(x, 127, 1023)


def bits(x: Node) -> Node:
    return bitcast(x, np.dtype(f"u{x.dtype.itemsize}"))


def from_bits(word: Node) -> Node:
    return bitcast(word, np.dtype(f"f{word.dtype.itemsize}"))


def leading_bits(x: Node, count: int) -> Node:
    """`x`, cut short to `count` significant bits."""
    dropped = fraction_bits(x) + 1 - count
    return from_bits(bits(x) & (2 ** (8 * x.dtype.itemsize) - 2**dropped))


def magnitude(x: Node) -> Node:
    """Looks through a negation, so that f(x) and f(-x) share what they make of it."""
    return unary("fabs", x.args[0] if x.op == "neg" else x)


def with_sign(size: Node, signed: Node) -> Node:
    return binary("copysign", size, signed)


def at_most(x: Node, bound: float) -> Node:
    """Like `at_least`, it keeps NaN."""
    return select(x > bound, bound, x)


def at_least(x: Node, bound: float) -> Node:
    return select(x < bound, bound, x)


def nearest(x: Node, factor: float, offset: int = 0) -> tuple[Node, Node]:
    """The integer nearest to x * factor as a float, and a word whose low bits are it + `offset`.

    Adding a number whose last place is 1 does the rounding.
    """
    shift = 1.5 * 2 ** fraction_bits(x) + offset
    shifted = multiply_add(x, factor, shift)
    return shifted - shift, bits(shifted)


def power_of_two(biased: Node) -> Node:
    """The float whose exponent field is the low bits of this word."""
    return from_bits(biased << (23 if biased.dtype.itemsize == 4 else 52))


def libm(name: str) -> Callable[..., Node]:
    return lambda *args: extern(name + by_width(args[0], "f", ""), *args)


def libm_where(rare: Node, name: str, usual: Node, *args: Node) -> Node:
    return unless_rare(usual, rare, name + by_width(usual, "f", ""), *args)
