"""Polynomials that stand in for smooth functions, and the constants that go with them.

There are no tables. Each polynomial interpolates its function at Chebyshev's nodes, which is
within a few bits of the best possible, in decimal arithmetic and at its first use.
"""

from __future__ import annotations

import decimal
import functools
import math
from collections.abc import Callable, Sequence
from decimal import Decimal

from funcgrad.compiler.loops.expressions import Node, multiply_add

PRECISE = decimal.Context(prec=70)
PI = Decimal("3.141592653589793238462643383279502884197169399375105820974944592307816")
LN2 = PRECISE.ln(2)

Exact = Callable[[Decimal], Decimal]


@functools.cache
def fitted(function: Exact, low: float, high: float, terms: int) -> list[float]:
    """Coefficients, from the constant term up."""
    angles = [math.pi * (n + 0.5) / terms for n in range(terms)]
    nodes = [Decimal((low + high + (high - low) * math.cos(angle)) / 2) for angle in angles]
    with decimal.localcontext(PRECISE):
        differences = list(map(function, nodes))
        for gap in range(1, terms):
            for n in range(terms - 1, gap - 1, -1):
                differences[n] = (differences[n] - differences[n - 1]) / (nodes[n] - nodes[n - gap])
        powers: list[Decimal] = []
        for node, difference in zip(nodes[::-1], differences[::-1], strict=True):
            shifted = zip([difference, *powers], [*powers, Decimal(0)], strict=True)
            powers = [lower - node * same for lower, same in shifted]
    return list(map(float, powers))


def series(denominator: Callable[[int], int], terms: int = 30) -> Exact:
    """The function whose n-th Taylor coefficient is 1 / denominator(n)."""
    return lambda x: sum(
        (x**n / denominator(n) for n in range(1, terms)), 1 / Decimal(denominator(0))
    )


def pieces(value: Decimal, bits: int, count: int) -> list[float]:
    """Floats that sum to `value`. All but the last have `bits` bits, so small multiples of them
    are exact, with or without a fused multiply-add."""
    parts = []
    for _ in range(count - 1):
        fraction, exponent = math.frexp(value)
        parts.append(math.ldexp(math.floor(math.ldexp(fraction, bits)), exponent - bits))
        value = PRECISE.subtract(value, Decimal(parts[-1]))
    return [*parts, float(value)]


def polynomial(coefficients: Sequence[float], x: Node, serial: int = 0) -> Node:
    """Estrin's scheme, whose depth is logarithmic. The first `serial` terms are added by Horner's,
    which rounds less."""
    terms = [x.like(coefficient) for coefficient in coefficients[serial:]]
    power = x
    while len(terms) > 1:
        pairs = zip(terms[::2], terms[1::2], strict=False)
        terms = [multiply_add(b, power, a) for a, b in pairs] + terms[len(terms) // 2 * 2 :]
        power = power * power
    return functools.reduce(
        lambda total, lower: multiply_add(total, x, lower), coefficients[:serial][::-1], terms[0]
    )
