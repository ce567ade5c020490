"""Factorisations and substitutions of tiny real matrices, written out as elementwise work.

They then fuse with their neighbours, vectorise across a stack, and stay in registers in a loop.
Pivots are LAPACK's, and the arithmetic is in OpenBLAS's order, so that rounding leaves a pivot of
exactly 0 in the same singular matrices.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.primitives.linalg.elimination import over_pivot

LARGEST = 4

Entries = list[list[Array]]


def is_small(a: Array) -> bool:
    return max(a.shape[-2:]) <= LARGEST and a.dtype.kind == "f"


def _entries(a: Array) -> Entries:
    rows, columns = a.shape[-2:]
    return [[a[..., i : i + 1, j : j + 1] for j in range(columns)] for i in range(rows)]


def _matrix(entries: Entries) -> Array:
    return np.concatenate([np.concatenate(row, -1) for row in entries], -2)


def _rows(b: Array) -> list[Array]:
    return [b[..., i : i + 1, :] for i in range(b.shape[-2])]


def substituted(a: Array, b: Array, lower: bool, unit: bool) -> Array:
    x, order = _rows(b), list(range(a.shape[-1]))[:: 1 if lower else -1]
    for done, i in enumerate(order):
        for j in order[:done]:
            x[i] = x[i] - a[..., i : i + 1, j : j + 1] * x[j]
        x[i] = x[i] if unit else x[i] / a[..., i : i + 1, i : i + 1]
    return np.concatenate(x, -2)


def swapped(b: Array, pivots: Array, inverse: bool) -> Array:
    """`b` after the row exchanges of `lu`, each of which is with a later row, or before them."""
    x = _rows(b)
    for step in list(range(len(x) - 1))[:: -1 if inverse else 1]:
        for other in range(step + 1, len(x)):
            is_chosen = pivots[..., step : step + 1, None] == other
            x[step], x[other] = _exchanged(is_chosen, x[step], x[other])
    return np.concatenate(x, -2)


def _exchanged(condition: Array, x: Array, y: Array) -> tuple[Array, Array]:
    return np.where(condition, y, x), np.where(condition, x, y)


def _less_products(entry: Array, left: Sequence[Array], right: Sequence[Array]) -> Array:
    products = [x * y for x, y in zip(left, right, strict=True)]
    return entry - sum(products[1:], products[0]) if products else entry


def _cholesky(a: Array) -> list[Array]:
    work, size = _entries(a), a.shape[-1]
    has_failed: Array = False
    for j in range(size):
        column = [_less_products(row[j], row[:j], work[j][:j]) for row in work[j:]]
        has_failed, work[j][j] = (column[0] <= 0) | has_failed, np.sqrt(column[0])
        for i, entry in enumerate(column[1:], j + 1):
            work[i][j], work[j][i] = entry * (1 / work[j][j]), np.zeros(entry.shape)
    return [_matrix(work), has_failed[..., 0, 0]]


def _largest_below(work: Entries, step: int) -> Array:
    """The first row, from `step` on, whose entry in that column is the largest."""
    size, row = np.abs(work[step][step]), np.full(work[0][0].shape, step)
    for other in range(step + 1, len(work)):
        is_larger = (rival := np.abs(work[other][step])) > size
        size, row = np.where(is_larger, rival, size), np.where(is_larger, other, row)
    return row


def _lu(a: Array) -> list[Array]:
    work, (rows, columns), pivots = _entries(a), a.shape[-2:], []
    is_singular: Array = False
    for step in range(columns):
        for i, row in enumerate(work):
            above = [earlier[step] for earlier in work[: min(i, step)]]
            row[step] = _less_products(row[step], row[: len(above)], above)
        if step >= rows:
            continue
        pivots.append(_largest_below(work, step))
        for other in range(step + 1, rows):
            is_chosen = pivots[-1] == other
            for j in range(columns):
                work[step][j], work[other][j] = _exchanged(is_chosen, work[step][j], work[other][j])
        is_singular = (work[step][step] == 0) | is_singular
        for row in work[step + 1 :]:
            row[step] = over_pivot(row[step], work[step][step])
    return [_matrix(work), np.concatenate(pivots, -1)[..., 0, :], is_singular[..., 0, 0]]


def balanced_product(factors: Array) -> Array:
    """The product along the last axis. Taking the largest with the smallest, and then the other
    two, nothing overflows or underflows on the way to a result that does not."""
    parts = list(np.unstack(factors, axis=-1))
    if len(parts) < 3:
        return np.prod(factors, -1)
    for i, j in [(0, 1), (0, 2), (1, 2)] if len(parts) == 3 else [(0, 1), (2, 3), (0, 2), (1, 3)]:
        parts[i], parts[j] = _exchanged(np.abs(parts[i]) > np.abs(parts[j]), parts[i], parts[j])
    return (parts[0] * parts[-1]) * (parts[1] if len(parts) == 3 else parts[1] * parts[2])


FACTORISATIONS = {"cholesky": _cholesky, "lu": _lu}
