"""The product of a sparse matrix and dense columns.

`entries` has the shape `(*stack, entries of the pattern)` and `x` the shape `(*stack, n, k)`. Both
have one dtype. With `transposed`, the matrix is the transpose of the one that the pattern gives.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive, Rule
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather, scatter
from funcgrad.primitives.linalg.stacks import total
from funcgrad.primitives.shapes import all_mapped, move_axis, reshape
from funcgrad.primitives.sparse.patterns import Pattern


def _infer(entries: Array, x: Array, pattern: Pattern, transposed: bool) -> Var:
    return Var((*x.shape[:-2], pattern.shape[transposed], x.shape[-1]), x.dtype)


def _evaluate(entries: Array, x: Array, pattern: Pattern, transposed: bool) -> Array:
    if x.ndim == 2:
        return pattern.matrix(entries, transposed) @ x
    out = np.empty(_infer(entries, x, pattern, transposed).shape, x.dtype)
    for place in np.ndindex(x.shape[:-2]):
        out[place] = _evaluate(entries[place], x[place], pattern, transposed)
    return out


def entry_by_entry(entries: Array, x: Array, pattern: Pattern, transposed: bool) -> Array:
    """The same product from a gather and a scatter, for whatever has no rule of its own for it."""
    rows, columns = pattern.coordinates(transposed)
    terms = move_axis(entries, -1, 0)[..., None] * gather(move_axis(x, -2, 0), columns)
    zeros = zeros_like(Var((pattern.shape[transposed], *terms.shape[1:]), x.dtype))
    return move_axis(scatter(zeros, terms, rows, add=True), 0, -2)


def sampled_product(left: Array, right: Array, pattern: Pattern, transposed: bool) -> Array:
    """`left @ right.mT` at the matrix's entries only, which is their cotangent."""
    rows, columns = pattern.coordinates(transposed)
    if left.shape[-1] == 1:  # NumPy picks from a vector several times as fast as from a column.
        left, right = (move_axis(reshape(x, x.shape[:-1]), -1, 0) for x in (left, right))
        return move_axis(gather(left, rows) * gather(right, columns), 0, -1)
    terms = gather(move_axis(left, -2, 0), rows) * gather(move_axis(right, -2, 0), columns)
    return move_axis(np.sum(terms, -1), 0, -1)


def _jvp(tangents: Sequence[Array], out: Array, entries: Array, x: Array, **matrix: Any) -> Array:
    d_entries, dx = tangents
    return total(
        None if d_entries is None else sparse_product(d_entries, x, **matrix),
        None if dx is None else sparse_product(entries, dx, **matrix),
    )


def _reverse(
    needed: Sequence[Any], entries: Array, x: Array, pattern: Pattern, transposed: bool
) -> tuple[Array, Rule]:
    out = sparse_product(entries, x, pattern=pattern, transposed=transposed)
    entries, x = entries if needed[1] else None, x if needed[0] else None

    def pullback(g: Array) -> list[Array]:
        other_way = {"pattern": pattern, "transposed": not transposed}
        return [
            None if x is None else sampled_product(g, x, pattern, transposed),
            None if entries is None else sparse_product(entries, g, **other_way),
        ]

    return out, pullback


def over_columns(
    primitive: Primitive, size: int, mapped: Sequence[bool], *operands: Array, **params: Any
) -> Array:
    """The batching rule of a primitive that treats each column of its last operand alike.

    Where the examples share the matrix, they become further columns.
    """
    if any(mapped[:-1]):
        return primitive(*all_mapped(size, mapped, operands), **params)
    *matrix, x = operands
    columns = reshape(move_axis(x, 0, -2), (*x.shape[1:-1], size * x.shape[-1]))
    out = primitive(*matrix, columns, **params)
    return move_axis(reshape(out, (*out.shape[:-1], size, x.shape[-1])), -2, 0)


sparse_product: Primitive = Primitive(
    "sparse_product",
    _evaluate,
    _infer,
    batch=lambda *args, **params: over_columns(sparse_product, *args, **params),
    jvp=_jvp,
    reverse=_reverse,
)
