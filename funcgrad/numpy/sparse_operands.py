"""`x @ A` for a constant matrix of `scipy.sparse`, as a gather and a scatter-add."""

from __future__ import annotations

import sys
from typing import Any

from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Var
from funcgrad.numpy.cell import snapshot
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather, scatter
from funcgrad.primitives.shapes import move_axis


def is_sparse(value: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(value)


def times_sparse(x: Array, matrix: Any) -> Array:
    if matrix.ndim != 2 or x.shape[-1:] != matrix.shape[:1]:
        problem = f"multiplies an array of shape {x.shape} by a sparse one of {matrix.shape}"
        raise StructureError(explain(problem, "`x @ A` needs a row of A for each column of x."))
    entries = matrix.tocoo()
    rows, columns = (cast(snapshot(index), "int64") for index in entries.coords)
    weights = snapshot(entries.data).reshape((-1,) + (1,) * (x.ndim - 1))
    products = gather(move_axis(x, -1, 0), rows) * weights
    zeros = zeros_like(Var((matrix.shape[1], *x.shape[:-1]), products.dtype))
    return move_axis(scatter(zeros, products, columns, add=True), 0, -1)
