"""Comparisons, logic, bit operations, `where` and `stop_gradient`."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast, promote
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.shapes import asarray
from funcgrad.primitives.ufuncs import elementwise


def _comparison(ufunc: np.ufunc, evaluate: Any) -> Elementwise:
    primitive = elementwise(ufunc, evaluate=evaluate)
    primitive.is_simple = True

    def compare(x: Any, y: Any) -> Array:
        try:
            return primitive(*promote(ufunc, (x, y)))
        except OverflowError:  # NumPy compares with a Python integer that does not fit the dtype.
            return compare(*[np.float64(z) if type(z) is int else z for z in (x, y)])

    IMPLEMENTATIONS[ufunc] = compare
    return primitive


less = _comparison(np.less, operator.lt)
less_equal = _comparison(np.less_equal, operator.le)
greater = _comparison(np.greater, operator.gt)
greater_equal = _comparison(np.greater_equal, operator.ge)
equal = _comparison(np.equal, operator.eq)
not_equal = _comparison(np.not_equal, operator.ne)

isnan = elementwise(np.isnan)
isinf = elementwise(np.isinf)
isfinite = elementwise(np.isfinite)
signbit = elementwise(np.signbit)

bitwise_and = elementwise(np.bitwise_and)
bitwise_or = elementwise(np.bitwise_or)
bitwise_xor = elementwise(np.bitwise_xor)
invert = elementwise(np.invert)
left_shift = elementwise(np.left_shift)
right_shift = elementwise(np.right_shift)


def _truth(x: Any) -> Array:
    return cast(asarray(x), bool)


IMPLEMENTATIONS.update({
    np.logical_and: lambda x, y: bitwise_and(_truth(x), _truth(y)),
    np.logical_or: lambda x, y: bitwise_or(_truth(x), _truth(y)),
    np.logical_xor: lambda x, y: bitwise_xor(_truth(x), _truth(y)),
    np.logical_not: lambda x: invert(_truth(x)),
})  # fmt: skip


_BRANCHLESS = 2048
"""From this size, the mispredicted branches of `np.where` cost more than a few further calls."""


def _kept_bits(condition: Array, x: Array, y: Array) -> Array | None:
    """`where(condition, x, y)` as a product of integers, if `y` is a float's positive zero."""
    if x.dtype.char not in "fd" or y.dtype != x.dtype or any(y.tobytes()):
        return None
    if x.shape[x.ndim - condition.ndim :] != condition.shape or not x.flags.c_contiguous:
        return None
    out, bits = np.empty_like(x), f"i{x.itemsize}"
    np.multiply(x.view(bits), condition, out=out.view(bits))
    return out


def _evaluate_select(condition: Array, x: Array, y: Array) -> Array:
    if not y.shape and x.size >= _BRANCHLESS and (kept := _kept_bits(condition, x, y)) is not None:
        return kept
    out: Array = np.where(condition, x, y)
    return out if out.ndim else out[()]


def _select_jvp(tangents: Sequence[Array], out: Array, condition: Array, *_: Array) -> Array:
    return select(condition, *[out.dtype.type(0) if t is None else t for t in tangents[1:]])


def _select_reverse(needed: Sequence[Any], condition: Array, x: Array, y: Array) -> Any:
    def pullback(g: Array) -> list[Any]:
        return [None, Masked(g, condition), Masked(g, invert(condition)) if needed[2] else None]

    return select(condition, x, y), pullback


select = Elementwise("where", _evaluate_select, lambda condition, x, y: x)
select.jvp, select.reverse = _select_jvp, _select_reverse


def unmasked(cotangent: Any) -> Any:
    """A cotangent with its mask applied, if it has one."""
    if type(cotangent) is not Masked:
        return cotangent
    value = cotangent.value
    return value if cotangent.applied else select(cotangent.mask, value, value.dtype.type(0))


stop_gradient = Elementwise("stop_gradient", lambda x: x, lambda x: x)

with_derivative = Elementwise("with_derivative", lambda x, y: x, lambda x, y: x, [None, 1])
"""`x`, with the derivatives of `y`, which has its type and equals it but for rounding."""

end_masks = Elementwise("end_masks", lambda x: x, lambda x: x, [1])
"""`x`. Reverse mode applies a mask here, for work through which carrying one would be costly."""
end_masks.mask, end_masks.is_simple = None, False
