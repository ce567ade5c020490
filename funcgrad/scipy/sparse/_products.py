"""Products with a sparse matrix."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from funcgrad.arrays.matrices import as_matrix
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import move_axis, reshape
from funcgrad.primitives.sparse.patterns import Pattern, interned, pattern_of
from funcgrad.primitives.sparse.products import sparse_product
from funcgrad.scipy.sparse._rearranging import assembled, structure, triplets
from funcgrad.scipy.sparse._storage import Sparse, adopted, dense, is_held, stored


class Compressed(NamedTuple):
    """A matrix as the primitives take it."""

    entries: Array
    pattern: Pattern
    transposed: bool

    def times(self, x: Array) -> Array:
        """The product with a vector, or with the first axis of any array."""
        columns = cast(reshape(x, (len(x), int(np.prod(x.shape[1:])))), self.entries.dtype)
        out = sparse_product(
            self.entries, columns, pattern=self.pattern, transposed=self.transposed
        )
        return reshape(out, (len(out), *x.shape[1:]))

    @property
    def T(self) -> Compressed:
        return self._replace(transposed=not self.transposed)


def compressed(matrix: Sparse, dtype: Any) -> Compressed:
    if matrix.format not in ("csr", "csc"):
        matrix = adopted(matrix).tocsr()
    entries = cast(dense(stored(matrix)) if is_held(matrix) else matrix.data, dtype)
    count, transposed = matrix.indptr[-1], matrix.format == "csc"
    shape = matrix.shape[::-1] if transposed else matrix.shape
    pattern = pattern_of(shape, matrix.indptr, matrix.indices[:count])
    entries = entries if len(entries) == count else entries[:count]
    entries = entries if isinstance(entries, Tracer) else interned(entries)
    return Compressed(entries, pattern, transposed)


def _mismatch(left: Any, right: Any) -> Exception:
    problem = f"has a dimension mismatch in a sparse product, of {left.shape} and {right.shape}"
    fix = "`A @ x` needs a row of x for each column of A, and `x @ A` a row of A for each of x's."
    return StructureError(explain(problem, fix))


def _times_dense(matrix: Sparse, other: Any, *, reflected: bool) -> Any:
    x = dense(other)
    if not x.ndim:
        raise ValueError(explain("uses `@` with a scalar", "Scale a sparse matrix with `*`."))
    if matrix.ndim == 1:
        row = wrap(dense(matrix.toarray()))
        return wrap(x) @ row if reflected else row @ wrap(x)
    if reflected:
        fits = x.shape[-1] == matrix.shape[0]
    else:
        fits = x.ndim <= 2 and len(x) == matrix.shape[1]
    if not fits or matrix.ndim != 2:
        raise _mismatch(x, matrix) if reflected else _mismatch(matrix, x)
    factor = compressed(matrix, np.result_type(matrix.dtype, x.dtype))
    out = move_axis(factor.T.times(move_axis(x, -1, 0)), 0, -1) if reflected else factor.times(x)
    is_matrix = isinstance(other, np.matrix) and isinstance(matrix, sparse.spmatrix)
    return as_matrix(out) if is_matrix else wrap(out, ordered=not reflected)


def _times_sparse(left: Sparse, right: Sparse) -> Any:
    """Each entry of `left` meets the entries of one row of `right`."""
    if left.shape[-1] != right.shape[0] or max(left.ndim, right.ndim) > 2:
        raise _mismatch(left, right)
    if left.ndim == 1 or right.ndim == 1:
        shape = left.shape[:-1] + right.shape[1:]
        inner = right.shape[0]
        out = _times_sparse(left.reshape((-1, inner)), right.reshape((inner, -1)))
        return out.reshape(shape) if shape else out.sum()
    pattern = structure(left) @ structure(right)
    (rows, inner), a = triplets(left)
    (steps, columns), b = triplets(right)
    lengths = np.bincount(steps, minlength=right.shape[0])
    counts, starts = lengths[inner], (np.cumsum(lengths) - lengths)[inner]
    first = np.repeat(np.arange(len(inner)), counts)
    second = np.repeat(starts - (np.cumsum(counts) - counts), counts) + np.arange(len(first))
    second = np.argsort(steps, kind="stable")[second]
    terms = gather(a, first) * gather(b, second)
    held = pattern if pattern.format in ("csr", "csc") else pattern.tocsr()
    return assembled(held, (rows[first], columns[second]), terms).asformat(pattern.format)


def matmul(self: Sparse, other: Any) -> Any:
    if sparse.issparse(other):
        return _times_sparse(self, adopted(other))
    if isinstance(other, sparse.linalg.LinearOperator):
        return NotImplemented
    return _times_dense(self, other, reflected=False)


def rmatmul(self: Sparse, other: Any) -> Any:
    if sparse.issparse(other):
        return _times_sparse(adopted(other), self)
    return _times_dense(self, other, reflected=True)
