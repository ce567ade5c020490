"""Diagonals and triangles. A diagonal is a strided slice of the flattened matrix."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.functions.shaping import outline
from funcgrad.primitives.casts import cast
from funcgrad.primitives.logic import select
from funcgrad.primitives.shapes import broadcast_to, reshape
from funcgrad.primitives.slicing import update


def diagonal_slice(rows: int, columns: int, offset: int) -> slice:
    """Where a diagonal lies in the flattened matrix."""
    offset = int(offset)
    length = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    start = (offset if offset >= 0 else -offset * columns) if length else 0
    return slice(start, start + length * (columns + 1), columns + 1)


@implements(np.diagonal, view=True)
def diagonal(a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Array:
    outline(a).diagonal(offset, axis1, axis2)
    a = np.moveaxis(a, (axis1, axis2), (-2, -1))
    *batch, rows, columns = a.shape
    return reshape(a, (*batch, rows * columns))[..., diagonal_slice(rows, columns, offset)]


@implements(np.trace, ordered=True)
def trace(
    a: Array, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None
) -> Array:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


@implements(np.diag, view=True)
def diag(v: Array, k: int = 0) -> Array:
    if v.ndim not in (1, 2):
        problem = f"gives np.diag an array of shape {v.shape}"
        raise StructureError(explain(problem, "Input must be 1- or 2-d; see also np.diagonal."))
    return diagonal(v, k) if v.ndim == 2 else diagflat(v, k)


@implements(np.diagflat, ordered=True)
def diagflat(v: Array, k: int = 0) -> Array:
    side = v.size + abs(int(k))
    zeros = broadcast_to(v.dtype.type(0), (side * side,))
    flat = update(zeros, np.ravel(v), key=(diagonal_slice(side, side, k),), add=False)
    return reshape(flat, (side, side))


def _is_lower(m: Array, k: Any) -> Array:
    rows, columns = (m.shape * 2)[-2:]
    return np.arange(rows)[:, None] + cast(k, np.int64) >= np.arange(columns)


@implements(np.tril, ordered=True)
def tril(m: Array, k: Any = 0) -> Array:
    return select(_is_lower(m, k), m, m.dtype.type(0))


@implements(np.triu, ordered=True)
def triu(m: Array, k: Any = 0) -> Array:
    return select(_is_lower(m, cast(k, np.int64) - 1), m.dtype.type(0), m)


@implements(np.vander, ordered=True)
def vander(x: Array, N: int | None = None, increasing: bool = False) -> Array:
    if x.ndim != 1:
        problem = f"gives np.vander an array of shape {x.shape}"
        raise StructureError(explain(problem, "Give it a one-dimensional array."))
    count = len(x) if N is None else N
    x = cast(x, np.promote_types(x.dtype, int))
    powers = [broadcast_to(x.dtype.type(1), x.shape)]
    while len(powers) < count:
        powers.append(powers[-1] * x)
    return np.stack(powers if increasing else powers[::-1], 1)[:, :count]
