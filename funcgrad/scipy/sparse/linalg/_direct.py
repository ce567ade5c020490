"""Solvers that factor a sparse matrix."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import StructureError, UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.linalg.stacks import conjugated
from funcgrad.primitives.shapes import reshape
from funcgrad.primitives.sparse.factors import Factors
from funcgrad.primitives.sparse.opaque_maps import OpaqueMap, opaque_map
from funcgrad.primitives.sparse.solves import sparse_solve
from funcgrad.scipy.sparse._construction import on_constants, stands_for
from funcgrad.scipy.sparse._products import Compressed, compressed
from funcgrad.scipy.sparse._storage import OURS, Sparse, adopted, dense, is_traced, plain
from funcgrad.transforms.traceable.swaps import converts

_csc_array = OURS[sparse.csc_array]


def require_square(shape: tuple[int, ...]) -> None:
    if len(shape) != 2 or shape[0] != shape[1]:
        problem = f"gives a solver a matrix of shape {shape}, where the matrix must be square"
        raise StructureError(explain(problem, "Give one equation for each unknown."))


def require_rows(b: Any, size: int) -> None:
    if b.ndim not in (1, 2) or b.shape[0] != size:
        problem = f"has a dimension mismatch: {size} equations and a right-hand side of {b.shape}"
        raise StructureError(explain(problem, "Give a vector or columns, with a row for each."))


def _solver(matrix: Compressed, **how: Any) -> tuple[Factors, Callable[[Array, bool], Array]]:
    factors = Factors(matrix.pattern, is_constant=not isinstance(matrix.entries, Tracer), **how)

    def solve(columns: Array, transposed: bool) -> Array:
        side = matrix.transposed != transposed
        return sparse_solve(matrix.entries, columns, factors=factors, transposed=side)

    return factors, solve


def _solved(A: Sparse, b: Array, **options: Any) -> Array:
    require_square(A.shape)
    require_rows(b, A.shape[0])
    dtype = np.result_type(np.float32, A.dtype, b.dtype)
    solve = _solver(compressed(A, dtype), options=options)[1]
    return reshape(solve(cast(b if b.ndim == 2 else b[:, None], dtype), False), b.shape)


def _as_sparse(A: Any) -> Sparse:
    return adopted(A) if sparse.issparse(A) and A.format == "csr" else _csc_array(A)


@stands_for(linalg.spsolve)
def spsolve(A: Any, b: Any, permc_spec: str | None = None, use_umfpack: bool = True) -> Any:
    columns = dense(adopted(b).toarray() if sparse.issparse(b) else b)
    x = _solved(_as_sparse(A), columns, permc_spec=permc_spec)
    if x.shape[1:] in ((), (1,)):
        return wrap(reshape(x, x.shape[:1]))
    if not sparse.issparse(b):
        return wrap(x)
    return type(adopted(A) if getattr(A, "format", "") in ("csr", "csc") else _as_sparse(A))(
        wrap(x)
    )


@stands_for(linalg.spsolve_triangular)
def spsolve_triangular(
    A: Any,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    A = _csc_array(A)
    rows, columns = (entries := A.tocoo()).coords
    kept = (rows - columns if lower else columns - rows) >= unit_diagonal
    part = _csc_array((entries.data[kept], (rows[kept], columns[kept])), shape=A.shape)
    if unit_diagonal:
        part = part + sparse.eye_array(*A.shape, dtype=A.dtype)
    return wrap(_solved(part, dense(b), permc_spec="NATURAL", diag_pivot_thresh=0))


class SuperLU:
    """Stands for SciPy's object of this name, which cannot be subclassed."""

    def __init__(self, A: Any, original: Any, options: dict[str, Any]) -> None:
        self._plain = None if is_traced(A) else on_constants(original, A, **options)
        require_square((A := _csc_array(A)).shape)
        self.shape, self._dtype = A.shape, np.result_type(np.float32, A.dtype)
        matrix = compressed(A, self._dtype)
        factors, self._solve = _solver(matrix, options=options, is_exact=original is linalg.splu)
        if self._plain is not None:
            factors.of(matrix.entries)[0].take(self._plain)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return linalg.SuperLU

    def solve(self, rhs: Any, trans: str = "N") -> Any:
        if self._plain is not None and not is_traced(rhs):
            return on_constants(self._plain.solve, rhs, trans)
        b, dtype = dense(rhs), self._dtype
        require_rows(b, self.shape[0])
        if trans not in ("N", "T", "H"):
            raise ValueError(explain(f"gives trans={trans!r}", "Use 'N', 'T' or 'H'."))
        if not np.can_cast(b.dtype, dtype):
            problem = f"cannot cast a right-hand side of {b.dtype} to the {dtype} of the factors"
            fix = f"Factor the matrix as {np.result_type(b.dtype, dtype)}."
            raise TypeError(explain(problem, fix))
        turned = conjugated if trans == "H" else lambda x: x
        x = self._solve(turned(cast(b if b.ndim == 2 else b[:, None], dtype)), trans != "N")
        return wrap(reshape(turned(x), b.shape))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(linalg.SuperLU, name):
            raise AttributeError(f"'SuperLU' object has no attribute {name!r}")
        if self._plain is None:
            problem = f"reads .{name} of the factors of a traced matrix, whose pattern is not fixed"
            raise UnsupportedError(explain(problem, "Only .solve() and .shape take traced values."))
        return adopted(getattr(self._plain, name))


@converts(linalg.SuperLU)
class _ScipysSuperLU(SuperLU):
    """Factors that SciPy made by itself, of a matrix that we have not seen."""

    def __init__(self, lu: Any) -> None:
        inverse = OpaqueMap(lu.solve, functools.partial(lu.solve, trans="T"), key=lu)
        self._plain, self.shape = lu, lu.shape
        self._dtype = lu.solve(np.zeros((lu.shape[0], 0), bool)).dtype
        self._solve = lambda b, transposed: opaque_map(b, map=inverse, transposed=transposed)


def _factoring(original: Any) -> Callable[..., Any]:
    signature = inspect.signature(original)

    def factor(*args: Any, **kwargs: Any) -> SuperLU:
        options = signature.bind(*args, **kwargs).arguments
        return SuperLU(options.pop("A"), original, {key: plain(x) for key, x in options.items()})

    return stands_for(original, always=True)(factor)


splu, spilu = _factoring(linalg.splu), _factoring(linalg.spilu)


@stands_for(linalg.factorized, always=True)
def factorized(A: Any) -> Callable[..., Any]:
    return splu(A).solve
