"""Reading and replacing the elements that integer arrays point at.

The indices are int64 arrays that broadcast together, one for each of the leading axes. They may be
negative, and `check_index` has vouched for them, so these primitives are pure.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.cotangents import ENTRYWISE, PRODUCTS, Sparse
from funcgrad.primitives.families import (
    Elementwise,
    aligned,
    broadcast_shape,
    linear,
    repeated,
    zeros_like,
)
from funcgrad.primitives.shapes import all_mapped, broadcast_to, reshape
from funcgrad.primitives.slicing import writable

in_range = Elementwise("in_range", lambda index: index, lambda index: index)
"""An index, with the promise that it lies in its axis and is not negative. Compiled code then
neither wraps nor clamps it."""


def _mapped_indices(size: int, mapped: Sequence[bool], indices: Sequence[Array]) -> list[Array]:
    """Each example's own position, then the indices, all broadcasting to (size, *their shape)."""
    return aligned([True, *mapped], [np.arange(size, dtype=np.int64), *indices])


def _batch_gather(size: int, mapped: Sequence[bool], x: Array, *indices: Array) -> Array:
    example, *indices_by_example = _mapped_indices(size, mapped[1:], indices)
    return gather(x, *[example] * mapped[0], *indices_by_example)


def _evaluate_gather(x: Array, *indices: Array) -> Array:
    if len(indices) == 1 and x.ndim > 1 and x.flags.c_contiguous:
        return x.take(indices[0], 0)  # Several times as quick, for short rows.
    return x[tuple(map(np.asarray, indices))]


def _transpose_gather(g: Array, x: Array, *indices: Array) -> list[Sparse]:
    def mark(mask: Array, consume: bool) -> Array:
        rest = mask.shape[len(indices) :]
        wide = broadcast_to(mask, x.shape[: len(indices)] + rest)
        marks = repeated(np.True_, broadcast_shape(*indices) + rest)
        return scatter(wide, marks, *indices, add=False, consume=consume and wide is mask)

    def add_to(total: Array, consume: bool) -> Array:
        return scatter(total, g, *indices, add=True, consume=consume)

    # One entry of each row, as a classifier's loss picks, would leave a product nothing to skip.
    picks_entries = len(indices) > 1 and any(isinstance(index, Tracer) for index in indices)
    return [Sparse(add_to, mark, ENTRYWISE if picks_entries else PRODUCTS)]


gather: Primitive = linear(
    "gather",
    _evaluate_gather,
    lambda x, *indices: Var(broadcast_shape(*indices) + x.shape[len(indices) :], x.dtype),
    transpose=_transpose_gather,
    batch=_batch_gather,
)


def _evaluate_scatter(
    x: Array, new: Array, *indices: Array, add: bool, consume: bool = False, distinct: bool = False
) -> Array:
    out = writable(x, consume)
    if add:
        np.add.at(out, indices, new)
    else:
        # NumPy may walk reversed or transposed operands in memory order; the last must win.
        spread = np.broadcast_arrays(*indices)
        rows = np.ascontiguousarray(new).reshape(spread[0].size, *x.shape[len(indices) :])
        out[tuple(index.flatten() for index in spread)] = rows
    return out


def are_distinct(indices: Sequence[Array], sizes: Shape) -> bool:
    """Whether the known ones among the indices show that no place is named twice."""
    known = [n for n, index in enumerate(indices) if isinstance(index, np.ndarray | np.generic)]
    if not known:
        return False
    flat = np.ravel_multi_index([indices[n] for n in known], [sizes[n] for n in known], "wrap")
    return np.unique(flat).size == math.prod(broadcast_shape(*indices))


def _survivors(x: Array, indices: Sequence[Array]) -> Array | None:
    """Which writes are not overwritten by a later one to the same place; None if all."""
    shape = broadcast_shape(*indices)
    if math.prod(shape) < 2:
        return None
    targets = x.shape[: len(indices)]
    if are_distinct(indices, targets):
        return None
    order = np.arange(math.prod(shape), dtype=np.int64).reshape(shape)
    last = scatter(broadcast_to(np.int64(0), targets), order, *indices, add=False)
    return reshape(gather(last, *indices) == order, shape + (1,) * (x.ndim - len(indices)))


def _transpose_scatter(
    g: Array, x: Array, new: Array, *indices: Array, add: bool, **how: bool
) -> list[Array]:
    part = gather(g, *indices)
    if add:
        return [g, part]
    if not how.get("distinct") and (survivors := _survivors(x, indices)) is not None:
        part = np.where(survivors, part, part.dtype.type(0))
    return [scatter(g, zeros_like(part), *indices, add=False, **how), part]


def _batch_scatter(size: int, mapped: Sequence[bool], *operands: Array, **how: Any) -> Array:
    indices = _mapped_indices(size, mapped[2:], operands[2:])
    return scatter(*all_mapped(size, mapped[:2], operands[:2]), *indices, **how)


scatter: Primitive = linear(
    "scatter",
    _evaluate_scatter,
    lambda x, new, *indices, add, distinct=False: Var.like(x),
    transpose=_transpose_scatter,
    batch=_batch_scatter,
    overwrites=True,
)
"""`x` after `x[indices] = new` or `np.add.at(x, indices, new)`; `new` has the gathered shape.
`distinct=True` promises that no place is named twice."""
