"""Sparse linear systems, solved directly. Operands are laid out as for `sparse_product`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed_to, derivative_source
from funcgrad.primitives.linalg.stacks import total
from funcgrad.primitives.sparse.factors import Factors
from funcgrad.primitives.sparse.products import over_columns, sampled_product, sparse_product


def _evaluate(entries: Array, b: Array, factors: Factors, transposed: bool) -> Array:
    if b.ndim == 2 and b.size:
        return factors.of(entries)[0].solve(b, transposed)
    out = np.empty(b.shape, b.dtype)
    if out.size:
        for place, matrix in zip(np.ndindex(b.shape[:-2]), factors.of(entries), strict=True):
            out[place] = matrix.solve(b[place], transposed)
    return out


def _require_exact(factors: Factors) -> None:
    if not factors.is_exact:
        problem = "needs the derivative of spilu's incomplete factors, which solve no equation"
        fix = "Use them only as the preconditioner M of an iterative solver, or use splu."
        raise UnsupportedError(explain(problem, fix))


def _jvp(
    tangents: Sequence[Array],
    x: Array,
    entries: Array,
    b: Array,
    factors: Factors,
    transposed: bool,
) -> Array:
    d_entries, db = tangents
    if d_entries is not None:
        _require_exact(factors)
        shift = sparse_product(d_entries, x, pattern=factors.pattern, transposed=transposed)
        db = total(db, -shift)
    return sparse_solve(entries, db, factors=factors, transposed=transposed)


def _reverse(
    needed: Sequence[Any], entries: Array, b: Array, factors: Factors, transposed: bool
) -> tuple[Array, Any]:
    out = sparse_solve(entries, b, factors=factors, transposed=transposed)
    x, source = out if needed[0] else None, derivative_source()

    def pullback(g: Array) -> list[Array]:
        with attributed_to(source):  # A singular matrix may show only now.
            gb = sparse_solve(entries, g, factors=factors, transposed=not transposed)
        if x is None:
            return [None, gb]
        _require_exact(factors)
        return [sampled_product(-gb, x, factors.pattern, transposed), gb]

    return out, pullback


sparse_solve: Primitive = Primitive(
    "sparse_solve",
    _evaluate,
    lambda entries, b, **_: Var.like(b),
    batch=lambda *args, **params: over_columns(sparse_solve, *args, **params),
    jvp=_jvp,
    reverse=_reverse,
)
