"""Matrices with a pattern, made by moving and repeating the entries of smaller arrays."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import unify
from funcgrad.primitives.checks import check
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.linalg.stacks import conjugated
from funcgrad.primitives.shapes import broadcast_to, reshape
from funcgrad.primitives.slicing import WHOLE, update


@implements(scipy.linalg.block_diag, ordered=True)
def block_diag(*arrs: Array) -> Array:
    blocks = [np.atleast_2d(block) for block in unify(*arrs)]
    stack = np.broadcast_shapes(*[block.shape[:-2] for block in blocks])
    sides = [sum(block.shape[axis] for block in blocks) for axis in (-2, -1)]
    whole, top, left = broadcast_to(blocks[0].dtype.type(0), (*stack, *sides)), 0, 0
    for block in blocks:
        rows, columns = block.shape[-2:]
        key = (*[WHOLE] * len(stack), slice(top, top + rows), slice(left, left + columns))
        block = broadcast_to(block, (*stack, rows, columns))
        whole = update(whole, block, key=key, add=False, consume=True)
        top, left = top + rows, left + columns
    return whole


def _joined(first: Array, second: Array) -> Array:
    stack = np.broadcast_shapes(first.shape[:-1], second.shape[:-1])
    return np.concatenate([broadcast_to(x, stack + x.shape[-1:]) for x in (first, second)], -1)


def _windows(line: Array, rows: int, columns: int) -> Array:
    """`line[i + j]` at `[i, j]`, with no table of indices: repeats of the line, cut into rows that
    are one longer than it, each start one place further on."""
    *stack, size = line.shape
    if not rows or not columns:
        return broadcast_to(line.dtype.type(0), (*stack, rows, columns))
    if rows > columns:
        return _windows(line, columns, rows).mT
    repeats = broadcast_to(line[..., None, :], (*stack, rows + 1, size))
    flat = reshape(repeats, (*stack, (rows + 1) * size))[..., : rows * (size + 1)]
    return reshape(flat, (*stack, rows, size + 1))[..., :columns]


@implements(scipy.linalg.hankel)
def hankel(c: Array, r: Array | None = None) -> Array:
    c = np.atleast_1d(c)
    r = zeros_like(c) if r is None else np.atleast_1d(r)
    return _windows(_joined(c, r[..., 1:]), c.shape[-1], r.shape[-1])


@implements(scipy.linalg.toeplitz)
def toeplitz(c: Array, r: Array | None = None) -> Array:
    c = np.atleast_1d(c)
    r = conjugated(c) if r is None else np.atleast_1d(r)
    return hankel(c[..., ::-1], r)[..., ::-1, :]


@implements(scipy.linalg.circulant)
def circulant(c: Array) -> Array:
    c = np.atleast_1d(c)
    return toeplitz(c, _joined(c[..., :1], c[..., :0:-1]))


def _no_leading_term() -> Exception:
    return ValueError(explain("gives companion a first coefficient of zero", "Slice it off."))


@implements(scipy.linalg.companion)
def companion(a: Array) -> Array:
    if not a.shape or a.shape[-1] < 2:
        problem = f"gives companion coefficients of shape {a.shape}"
        raise StructureError(explain(problem, "Give at least two."))
    check(a[..., 0] == 0, error=_no_leading_term)
    top, size = (-a[..., 1:] / a[..., :1])[..., None, :], a.shape[-1] - 1
    shifts = broadcast_to(np.eye(size - 1, size, dtype=top.dtype), (*a.shape[:-1], size - 1, size))
    return np.concatenate([top, shifts], -2)


@implements(scipy.linalg.khatri_rao)
def khatri_rao(a: Array, b: Array) -> Array:
    if min(a.ndim, b.ndim) < 2 or a.shape[-1] != b.shape[-1]:
        problem = f"takes the Khatri-Rao product of shapes {a.shape} and {b.shape}"
        raise StructureError(explain(problem, "Give matrices with equal numbers of columns."))
    pairs = a[..., :, None, :] * b[..., None, :, :]
    return reshape(pairs, (*pairs.shape[:-3], a.shape[-2] * b.shape[-2], a.shape[-1]))
