"""The arithmetic operators, extrema and rounding."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast, promote
from funcgrad.primitives.checks import check
from funcgrad.primitives.cotangents import ENTRYWISE, Masked
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.logic import select, unmasked
from funcgrad.primitives.shapes import asarray, broadcast_to
from funcgrad.primitives.ufuncs import elementwise

add = elementwise(np.add, 1, 1, evaluate=operator.add)
subtract = elementwise(np.subtract, 1, lambda g: -g, evaluate=operator.sub)
multiply = elementwise(np.multiply, lambda g, y: g * y, lambda g, x: g * x, evaluate=operator.mul)
divide = elementwise(
    np.divide, lambda g, y: g / y, lambda g, y, out: -(g / y) * out, evaluate=operator.truediv
)
negative = elementwise(np.negative, lambda g: -g, evaluate=operator.neg)
square = elementwise(np.square, lambda g, x: g * (x + x))
reciprocal = elementwise(np.reciprocal, lambda out: -(out * out))
conjugate = elementwise(np.conjugate, lambda g: np.conjugate(g))
absolute = elementwise(np.absolute, lambda x: np.conjugate(np.sign(x)))
copysign = elementwise(np.copysign, lambda x, y: np.sign(x) * np.copysign(1, y), None)
remainder = elementwise(np.remainder, 1, lambda x, y: -np.floor_divide(x, y))
fmod = elementwise(np.fmod, 1, lambda x, y, out: -np.rint((x - out) / y))
nextafter = elementwise(np.nextafter, 1, None)

floor_divide = elementwise(np.floor_divide)
sign = elementwise(np.sign)
floor = elementwise(np.floor)
ceil = elementwise(np.ceil)
trunc = elementwise(np.trunc)
rint = elementwise(np.rint)


def _extremum(ufunc: np.ufunc, loses: Callable[[Array, Array], Array]) -> Elementwise:
    """An operand has all of the derivative, none, or half at a tie. NaN stays NaN."""

    def share(g: Array, mine: Array, other: Array, out: Array) -> Masked:
        lost, one = loses(mine, other), out.dtype.type(1)
        if isinstance(out, Tracer) or np.count_nonzero(lost | loses(other, mine)) < out.size:
            g = g * select(mine == other, one / 2, select(out == out, one, out))
        return Masked(broadcast_to(g, out.shape), ~lost, reach=ENTRYWISE)

    def reverse(needed: Sequence[Any], x: Array, y: Array) -> tuple[Array, Any]:
        out = primitive(x, y)
        if isinstance(out, np.generic) and (loses(x, y) or loses(y, x)):
            return out, _to_second if loses(x, y) else _to_first
        return out, lambda g: [
            share(g, x, y, out) if needed[0] else None,
            share(g, y, x, out) if needed[1] else None,
        ]

    primitive = elementwise(
        ufunc,
        lambda g, x, y, out: unmasked(share(g, x, y, out)),
        lambda g, x, y, out: unmasked(share(g, y, x, out)),
    )
    primitive.reverse, primitive.is_simple = reverse, False
    return primitive


def _to_first(g: Array) -> list[Array | None]:
    return [g, None]


def _to_second(g: Array) -> list[Array | None]:
    return [None, g]


maximum = _extremum(np.maximum, operator.lt)
minimum = _extremum(np.minimum, operator.gt)


def _power_derivative(x: Array, y: Array) -> Array:
    if isinstance(y, Tracer):
        # Only at 0**0 may the exponent be replaced, or the mixed derivative would be lost.
        return y * x ** np.where((y == 0) & (x == 0), 1, np.subtract(y, 1))
    if not y.shape:
        return y * x ** (y - 1 if y else y.dtype.type(0))
    return y * x ** np.where(y == 0, 0, y - 1)


power = elementwise(
    np.power, _power_derivative, lambda x, y, out: out * np.log(np.where((x == 0) & (y != 0), 1, x))
)


def _negative_power(exponent: Array) -> Exception:
    fix = "Integers to negative integer powers are not allowed: make the base a float."
    return ValueError(explain("raises an integer to a negative power", fix))


def _power(base: Any, exponent: Any) -> Array:
    x, y = promote(np.power, (base, exponent))
    if x.dtype.kind == "i":
        check(y < 0, y, error=_negative_power)
    if not y.shape and not isinstance(y, Tracer):
        if y == 2:
            return square(x)
        if y == 1:
            return x
    return power(x, y)


def _conjugate(x: Array) -> Array:
    return conjugate(x) if x.dtype.kind == "c" else promote(np.conjugate, [x])[0]


def _sign(x: Array) -> Array:
    if x.dtype.kind != "c":
        return sign(*promote(np.sign, [x]))
    return np.where(x == 0, 0, x / np.abs(np.where(x == 0, 1, x)))


def _float_power(x: Any, y: Any) -> Array:
    return _power(*promote(np.float_power, (x, y)))


IMPLEMENTATIONS.update({
    np.power: _power,
    np.float_power: _float_power,
    np.conjugate: _conjugate,
    np.sign: _sign,
    np.positive: lambda x: promote(np.positive, [x])[0],
    np.fabs: lambda x: absolute(*promote(np.fabs, [x])),
    np.divmod: lambda x, y: (np.floor_divide(x, y), np.remainder(x, y)),
    np.astype: lambda x, dtype, **_: cast(asarray(x), dtype),
})  # fmt: skip
