"""Running products, and the linear recurrence that is their derivative."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.shapes import all_mapped, broadcast_to, concatenate

_NARROWEST_LOOP = 32
"""With fewer elements in a row, Python's loop costs more than doubling's extra arithmetic."""


def _along(x: Array, axis: int, part: slice) -> Array:
    return x[(slice(None),) * axis + (part,)]


def delayed(x: Array, axis: int, first: int) -> Array:
    """`x` one place later along `axis`, after `first`."""
    start = broadcast_to(x.dtype.type(first), _along(x, axis, slice(1)).shape)
    return concatenate([start, _along(x, axis, slice(-1))], axis)


def _evaluate(a: Array, b: Array, axis: int) -> Array:
    a, y = np.moveaxis(a, axis, 0), np.array(np.moveaxis(b, axis, 0), order="C")
    if y.size >= _NARROWEST_LOOP * len(y):
        for n in range(1, len(y)):
            y[n] += a[n] * y[n - 1]
    else:
        a, span = np.array(a), 1
        while span < len(y):
            y[span:] += a[span:] * y[:-span]
            a[2 * span :] *= a[span:-span]
            span *= 2
    return np.moveaxis(y, 0, axis)


def _jvp(tangents: Sequence[Array], y: Array, a: Array, b: Array, axis: int) -> Array:
    da, db = tangents
    if da is not None:
        later = _along(da, axis, slice(1, None)) * _along(y, axis, slice(-1))
        push = concatenate([zeros_like(_along(y, axis, slice(1))), later], axis)
        db = push if db is None else db + push
    return recurrence(a, db, axis=axis)


def pulled_back(g: Array, a: Array, axis: int) -> Array:
    """The cotangent of `b`, which follows the same recurrence backward."""
    flip = slice(None, None, -1)
    factors = delayed(_along(a, axis, flip), axis, 0)
    return _along(recurrence(factors, _along(g, axis, flip), axis=axis), axis, flip)


def _vjp(g: Array, needed: Any, y: Array, a: Array, b: Array, axis: int) -> list[Array | None]:
    gb = pulled_back(g, a, axis)
    return [gb * delayed(y, axis, 0) if needed[0] else None, gb]


recurrence: Primitive = Primitive(
    "recurrence",
    _evaluate,
    lambda a, b, axis: Var.like(b),
    batch=lambda size, mapped, *xs, axis: recurrence(*all_mapped(size, mapped, xs), axis=axis + 1),
    jvp=_jvp,
    vjp=_vjp,
)
"""`y[n] = a[n] * y[n - 1] + b[n]` along `axis`, from `y[0] = b[0]`. `a` and `b` have one type."""

# The derivatives never divide, so zeros are exact at any order.
cumprod: Primitive = Primitive(
    "cumprod",
    lambda x, axis: np.multiply.accumulate(x, axis, x.dtype),
    lambda x, axis: Var.like(x),
    batch=lambda size, mapped, x, axis: cumprod(x, axis=axis + 1),
    jvp=lambda ts, out, x, axis: recurrence(x, ts[0] * delayed(out, axis, 1), axis=axis),
    vjp=lambda g, needed, out, x, axis: [pulled_back(g, x, axis) * delayed(out, axis, 1)],
)
