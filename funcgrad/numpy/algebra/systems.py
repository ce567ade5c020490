"""Linear systems, inverses, determinants and Cholesky factors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra.operands import (
    doubled,
    linalg_error,
    require_square,
    result_dtype,
    rounded,
)
from funcgrad.primitives.checks import check
from funcgrad.primitives.linalg import determinants, triangular
from funcgrad.primitives.linalg.elimination import factored, identity_like, lu_solve
from funcgrad.primitives.linalg.stacks import solve_broadcast
from funcgrad.primitives.shapes import reshape

RESULTS: Any = np.linalg._linalg  # type: ignore[attr-defined]
"""Where NumPy keeps the named tuples that its functions return."""


def singular_matrix() -> Exception:
    fix = "Singular matrix: use np.linalg.lstsq or pinv, or add a multiple of the identity."
    return linalg_error("divides by a singular matrix", fix)


def _indefinite_matrix() -> Exception:
    fix = "Matrix is not positive definite: add a small multiple of the identity."
    return linalg_error("takes the Cholesky factor of a matrix that has none", fix)


def by_columns(solve: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """`solve(a, b)` in double precision, where a `b` with one axis stands for one column."""
    if not b.shape or b.shape[-2:][0] != a.shape[-1]:
        problem = f"solves a system of shape {a.shape} with a right-hand side of shape {b.shape}"
        fix = "Give `b` a row for each equation. For a stack of vectors, write b[..., None]."
        raise StructureError(explain(problem, fix))
    if b.ndim > 1:
        return solve(*doubled(a, b))
    x = solve(*doubled(a, reshape(b, (*b.shape, 1))))
    return reshape(x, x.shape[:-1])


def solve_general(a: Array, b: Array, transposed: bool = False) -> Array:
    packed, pivots, is_singular = factored(a)
    check(is_singular, error=singular_matrix)
    return solve_broadcast(lu_solve, a, b, packed, pivots, transposed=transposed)


@implements(np.linalg.solve, ordered=True)
def solve(a: Array, b: Array) -> Array:
    require_square(a)
    return rounded(by_columns(solve_general, a, b), result_dtype(a, b))


@implements(np.linalg.inv, ordered=True)
def inv(a: Array) -> Array:
    require_square(a)
    (matrix,) = doubled(a)
    return rounded(solve_general(matrix, identity_like(matrix)), result_dtype(a))


def cholesky_factor(a: Array, lower: bool) -> Array:
    factor, has_failed = triangular.cholesky(a if lower else a.mT)
    check(has_failed, error=_indefinite_matrix)
    return factor if lower else factor.mT


@implements(np.linalg.cholesky, ordered=True)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    require_square(a)
    return rounded(cholesky_factor(doubled(a)[0], lower=not upper), result_dtype(a))


@implements(np.linalg.det, ordered=True)
def det(a: Array) -> Array:
    require_square(a)
    return rounded(determinants.det(*doubled(a)), result_dtype(a))


@implements(np.linalg.slogdet, ordered=True)
def slogdet(a: Array) -> Any:
    require_square(a)
    dtype = result_dtype(a)
    return RESULTS.SlogdetResult(*[rounded(x, dtype) for x in determinants.slogdet(*doubled(a))])
