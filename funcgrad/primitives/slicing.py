"""Reading and replacing a window of an array, given by integers and slices known when tracing.

A `key` has an entry for each axis: an integer in range and not negative, or a slice.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.ownership import is_private_buffer
from funcgrad.core.primitive import Primitive
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.cotangents import Sparse
from funcgrad.primitives.families import linear, repeated, zeros_like
from funcgrad.primitives.shapes import all_mapped, broadcast_to

Key = tuple[int | slice, ...]
WHOLE = slice(None)


def window_shape(shape: Shape, key: Key) -> Shape:
    pairs = zip(key, shape, strict=True)
    return tuple([len(range(size)[entry]) for entry, size in pairs if type(entry) is slice])


def writable(x: Array, consume: bool) -> np.ndarray:
    """`x` itself if it may be overwritten, and otherwise a copy."""
    return x if consume and is_private_buffer(x) else np.array(x, order="C")


def _evaluate_window(x: Array, key: Key) -> Array:
    part = x[key]
    # A small view would keep the whole buffer from being updated in place later on.
    return part.copy() if part.shape and part.size * 2 <= x.size else part


def _transpose_window(g: Array, x: Array, key: Key) -> list[Sparse]:
    def mark(mask: Array, consume: bool) -> Array:
        if mask.shape != x.shape:  # It keeps length 1 along the axes that nothing has cut.
            sizes = zip(key, mask.shape, x.shape, strict=True)
            shape = tuple([own if entry == WHOLE else size for entry, own, size in sizes])
            mask = np.full(shape, mask) if type(mask) is np.ndarray else broadcast_to(mask, shape)
        if type(mask) is np.ndarray:
            return _evaluate_update(mask, True, key, False, consume)
        return update(mask, repeated(np.True_, window_shape(mask.shape, key)), key=key, add=False)

    def add_to(total: Array, consume: bool) -> Array:
        if type(total) is np.ndarray and not isinstance(g, Tracer):
            return update.evaluate(total, g, key=key, add=True, consume=consume)
        return update(total, g, key=key, add=True, consume=consume)

    return [Sparse(add_to, mark)]


class WindowPullback(NamedTuple):
    """That of `window` on a plain array, which the backward pass can also see into."""

    key: Key
    shape: Shape

    def __call__(self, g: Array) -> list[Sparse]:
        return _transpose_window(g, self, self.key)


window: Primitive = linear(
    "slice",
    _evaluate_window,
    lambda x, key: Var(window_shape(x.shape, key), x.dtype),
    transpose=_transpose_window,
    batch=lambda size, mapped, x, key: window(x, key=(WHOLE, *key)),
)


def _evaluate_update(x: Array, new: Array, key: Key, add: bool, consume: bool = False) -> Array:
    out = writable(x, consume)
    if add:
        out[key] += new
    else:
        out[key] = new
    return out


def _transpose_update(
    g: Array, x: Array, new: Array, key: Key, add: bool, consume: bool
) -> list[Array]:
    part = window(g, key=key)
    if add:
        return [g, part]
    is_copy = 2 * part.size <= g.size
    return [update(g, zeros_like(part), key=key, add=False, consume=consume and is_copy), part]


def _batch_update(size: int, mapped: Sequence[bool], *operands: Array, key: Key, **how: Any) -> Any:
    return update(*all_mapped(size, mapped, operands), key=(WHOLE, *key), **how)


update: Primitive = linear(
    "update",
    _evaluate_update,
    lambda x, new, key, add: Var.like(x),
    transpose=_transpose_update,
    batch=_batch_update,
    overwrites=True,
)
"""`x` after `x[key] = new`, or `x[key] += new`. `new` has the window's shape and `x`'s dtype."""
