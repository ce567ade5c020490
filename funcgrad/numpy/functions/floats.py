"""The exponent and mantissa of floating-point numbers."""

from __future__ import annotations

import numpy as np

from funcgrad.arrays.registry import Operand, implements
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import bitcast, cast, promote
from funcgrad.primitives.logic import stop_gradient

_BIAS, _MANTISSA_BITS = 1023, 52
_WIDEST_SHIFT = 2200
"""Any double overflows or vanishes when its exponent moves further than this."""
_EXPONENT_OF_INFINITY = int(np.frexp(np.inf)[1])
"""Also of NaN. C leaves it open, and systems differ."""


def _power_of_two(exponent: Array) -> Array:
    return bitcast((exponent + _BIAS) << _MANTISSA_BITS, dtype=np.dtype(np.float64))


@implements(np.ldexp)
def ldexp(x1: Operand, x2: Operand) -> Array:
    """In three steps, since the whole power of two may overflow where the result does not."""
    x, shift = promote(np.ldexp, (x1, x2))
    shift = np.clip(cast(shift, np.int64), -_WIDEST_SHIFT, _WIDEST_SHIFT)
    third = _power_of_two(shift // 3)
    return cast(cast(x, float) * third * third * _power_of_two(shift - 2 * (shift // 3)), x.dtype)


@implements(np.frexp)
def frexp(x: Operand) -> tuple[Array, Array]:
    [x] = promote(np.frexp, [x])
    size = np.abs(cast(stop_gradient(x), float))
    lift = np.where(size < 1, 64, 0)  # Out of the subnormal range, where the exponent's bits lie.
    bits = bitcast(size * _power_of_two(lift), dtype=np.dtype(np.int64))
    exponent = (bits >> _MANTISSA_BITS) - (_BIAS - 1) - lift
    exponent = np.where(np.isfinite(size), np.where(size != 0, exponent, 0), _EXPONENT_OF_INFINITY)
    return ldexp(x, -exponent), cast(exponent, np.intc)


@implements(np.spacing)
def spacing(x: Operand) -> Array:
    x = stop_gradient(*promote(np.spacing, [x]))
    return np.nextafter(x, cast(np.where(x < 0, -np.inf, np.inf), x.dtype)) - x
