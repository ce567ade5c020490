"""Factorisations and substitutions of tiny real matrices, written out as elementwise work.

They then fuse with their neighbours, vectorise across a stack, and stay in registers in a loop.
The pivots are the ones that LAPACK would choose.
"""

from __future__ import annotations

import numpy as np

from funcgrad.core.ir import Array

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


def _cholesky(a: Array) -> list[Array]:
    work, size = _entries(a), a.shape[-1]
    has_failed: Array = False
    for j in range(size):
        has_failed = (work[j][j] <= 0) | has_failed
        work[j][j] = np.sqrt(work[j][j])
        for i in range(j + 1, size):
            work[i][j], work[j][i] = work[i][j] / work[j][j], np.zeros(work[j][j].shape)
            for k in range(j + 1, i + 1):
                work[i][k] = work[i][k] - work[i][j] * work[k][j]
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
    for step in range(min(rows, columns)):
        pivots.append(_largest_below(work, step))
        for other in range(step + 1, rows):
            is_chosen = pivots[-1] == other
            for j in range(columns):
                work[step][j], work[other][j] = _exchanged(is_chosen, work[step][j], work[other][j])
        is_zero = work[step][step] == 0
        is_singular, divisor = is_zero | is_singular, np.where(is_zero, 1, work[step][step])
        for i in range(step + 1, rows):
            work[i][step] = work[i][step] / divisor
            for j in range(step + 1, columns):
                work[i][j] = work[i][j] - work[i][step] * work[step][j]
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
