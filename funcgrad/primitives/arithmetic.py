"""The arithmetic operators, extrema and rounding."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast, promote
from funcgrad.primitives.checks import check
from funcgrad.primitives.shapes import asarray
from funcgrad.primitives.ufuncs import elementwise

add = elementwise(np.add, 1, 1, evaluate=operator.add)
subtract = elementwise(np.subtract, 1, lambda g: -g, evaluate=operator.sub)
multiply = elementwise(np.multiply, lambda g, y: g * y, lambda g, x: g * x, evaluate=operator.mul)
divide = elementwise(
    np.divide, lambda g, y: g / y, lambda g, y, out: -(g / y) * out, evaluate=operator.truediv
)
negative = elementwise(np.negative, lambda g: -g, evaluate=operator.neg)
square = elementwise(np.square, lambda x: 2 * x)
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


def _share(mine: Array, other: Array, out: Array) -> Array:
    """An operand's part in a maximum or minimum: all, none, or half at a tie. NaN stays NaN."""
    one = out.dtype.type(1)
    return np.where(mine == out, np.where(other == out, one / 2, one), np.where(out == out, 0, out))


def _first_share(x: Array, y: Array, out: Array) -> Array:
    return _share(x, y, out)


def _second_share(x: Array, y: Array, out: Array) -> Array:
    return _share(y, x, out)


maximum = elementwise(np.maximum, _first_share, _second_share)
minimum = elementwise(np.minimum, _first_share, _second_share)


def _power_derivative(x: Array, y: Array) -> Array:
    if isinstance(y, Tracer):
        # Only at 0**0 may the exponent be replaced, or the mixed derivative would be lost.
        return y * x ** np.where((y == 0) & (x == 0), 1, np.subtract(y, 1))
    return y * x ** np.where(y == 0, 0, y - 1)[()]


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
