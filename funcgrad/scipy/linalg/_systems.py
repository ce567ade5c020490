"""Linear systems, and the Cholesky and LU factors that solve them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from funcgrad.arrays.registry import implements, static
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra.operands import doubled, require_matrices, rounded
from funcgrad.numpy.algebra.systems import (
    by_columns,
    cholesky_factor,
    singular_matrix,
    solve_general,
)
from funcgrad.primitives.casts import cast, real_dtype
from funcgrad.primitives.checks import check, check_index
from funcgrad.primitives.linalg import determinants, elimination
from funcgrad.primitives.linalg.elimination import identity_like, row_order, take_rows
from funcgrad.primitives.linalg.stacks import (
    adjoint,
    conjugated,
    diagonal,
    mirrored,
    solve_broadcast,
)
from funcgrad.primitives.linalg.triangular import left_divide
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.reductions import INDEX
from funcgrad.primitives.shapes import asarray, broadcast_to
from funcgrad.scipy.linalg._operands import chosen, lapack_dtype, require_finite, square

Solver = Callable[[Array, Array], Array]

_TRANSPOSITIONS = {0: "N", 1: "T", 2: "C", "N": "N", "T": "T", "C": "C"}


def _solved(solve: Solver, a: Array, b: Array, check_finite: bool) -> Array:
    require_finite(check_finite, a, b)
    b = b if b.shape else np.atleast_1d(b)
    return rounded(by_columns(solve, square(a), b), lapack_dtype(a, b))


def _substitute(a: Array, b: Array, lower: bool, trans: str = "N", unit: bool = False) -> Array:
    a = conjugated(a) if trans == "C" else a
    return solve_broadcast(left_divide, a, b, lower=lower, transposed=trans != "N", unit=unit)


def _solve_triangle(a: Array, b: Array, lower: bool, trans: str = "N", unit: bool = False) -> Array:
    if not unit:
        check(diagonal(stop_gradient(a)) == 0, error=singular_matrix)
    return _substitute(a, b, lower, trans, unit)


@implements(scipy.linalg.solve_triangular)
def solve_triangular(
    a: Array,
    b: Array,
    trans: Any = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    how = bool(lower), chosen("trans", trans, _TRANSPOSITIONS), bool(unit_diagonal)
    return _solved(lambda a, b: _solve_triangle(a, b, *how), a, b, check_finite)


def _solve_positive(a: Array, b: Array, lower: bool) -> Array:
    """The Cholesky factor is rescaled into an LU one, so that derivatives bypass it."""
    whole, size = mirrored(a, lower), a.shape[-1]
    factor = cholesky_factor(stop_gradient(whole), lower=True)
    scales = diagonal(factor).real
    below, above = factor / scales[..., None, :], scales[..., None] * adjoint(factor)
    packed = np.where(np.tri(size, k=-1, dtype=bool), below, above)
    pivots = broadcast_to(np.arange(size, dtype=INDEX), a.shape[:-1])
    return solve_broadcast(elimination.lu_solve, whole, b, packed, pivots, transposed=False)


def _solve_diagonal(a: Array, b: Array) -> Array:
    check(diagonal(stop_gradient(a)) == 0, error=singular_matrix)
    return b / diagonal(a)[..., None]


def _solver(assume_a: str | None, lower: bool, transposed: bool) -> Solver:
    """Each assumption says which entries are read, and the others have no derivative."""
    general = functools.partial(solve_general, transposed=transposed)
    triangle = functools.partial(_solve_triangle, trans="T" if transposed else "N")
    solvers: dict[tuple[str | None, ...], Solver] = {
        (None, "gen", "general", "banded"): general,
        ("sym", "symmetric"): lambda a, b: general(mirrored(a, lower, hermitian=False), b),
        ("her", "hermitian"): lambda a, b: general(mirrored(a, lower), b),
        ("pos", "positive definite"): functools.partial(_solve_positive, lower=lower),
        ("diagonal",): _solve_diagonal,
        ("tridiagonal",): lambda a, b: general(np.tril(np.triu(a, -1), 1), b),
        ("lower triangular",): functools.partial(triangle, lower=True),
        ("upper triangular",): functools.partial(triangle, lower=False),
    }
    return chosen("assume_a", assume_a, {name: solvers[key] for key in solvers for name in key})


@implements(scipy.linalg.solve)
def solve(
    a: Array,
    b: Array,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    if transposed and lapack_dtype(a, b).kind == "c":
        raise NotImplementedError(explain("solves a transposed complex system", "Pass a.T."))
    return _solved(_solver(assume_a, bool(lower), bool(transposed)), a, b, check_finite)


@implements(scipy.linalg.inv)
def inv(
    a: Array,
    overwrite_a: bool = False,
    check_finite: bool = True,
    *,
    assume_a: str | None = None,
    lower: bool = False,
) -> Array:
    require_matrices(a)
    identity = identity_like(square(a))
    return _solved(_solver(assume_a, bool(lower), False), a, identity, check_finite)


@implements(scipy.linalg.det)
def det(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    require_matrices(a)
    require_finite(check_finite, a)
    return determinants.det(*doubled(square(a)))


@implements(scipy.linalg.cholesky)
def cholesky(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    require_finite(check_finite, a)
    return rounded(cholesky_factor(doubled(square(a))[0], bool(lower)), lapack_dtype(a))


@functools.cache
def _keeps_other_triangle() -> bool:
    return bool(scipy.linalg.cho_factor(np.eye(2) + 1)[0][1, 0])


@implements(scipy.linalg.cho_factor)
def cho_factor(
    a: Array, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """Before SciPy 1.18, the triangle that holds no factor keeps the matrix's own entries."""
    factor = cholesky(a, lower, check_finite=check_finite)
    if not _keeps_other_triangle():
        return factor, lower
    is_lower = np.tri(factor.shape[-1], dtype=bool)
    return np.where(is_lower if lower else is_lower.T, factor, cast(a, factor.dtype)), lower


@implements(scipy.linalg.cho_solve)
def cho_solve(
    c_and_lower: Any, b: Array, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    factor, flags = c_and_lower
    lower = bool(np.all(static(flags, "triangle that holds a Cholesky factor")))
    first, second = ("N", "C") if lower else ("C", "N")

    def solve(factor: Array, b: Array) -> Array:
        return _substitute(factor, _substitute(factor, b, lower, first), lower, second)

    return _solved(solve, asarray(factor), b, check_finite)


@implements(scipy.linalg.lu_factor)
def lu_factor(
    a: Array, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array]:
    require_matrices(a)
    require_finite(check_finite, a)
    packed, pivots, _ = elimination.lu(*doubled(a))
    return rounded(packed, lapack_dtype(a)), cast(pivots, np.int32)


@implements(scipy.linalg.lu)
def lu(
    a: Array,
    permute_l: bool = False,
    overwrite_a: bool = False,
    check_finite: bool = True,
    p_indices: bool = False,
) -> tuple[Array, ...]:
    packed, pivots = lu_factor(a, check_finite=check_finite)
    lower, upper = (cast(x, packed.dtype) for x in elimination.unpacked(packed))
    places = row_order(cast(pivots, INDEX), rows=a.shape[-2], inverse=True)
    if permute_l:
        return take_rows(lower, places), upper
    if p_indices:
        return cast(places, np.int32), lower, upper
    return cast(places[..., None] == np.arange(a.shape[-2]), real_dtype(packed.dtype)), lower, upper


def _permuted(b: Array, order: Array) -> Array:
    stack = np.broadcast_shapes(b.shape[:-2], order.shape[:-1])
    return take_rows(*[broadcast_to(x, stack + x.shape[-n:]) for x, n in ((b, 2), (order, 1))])


@implements(scipy.linalg.lu_solve)
def lu_solve(
    lu_and_piv: Any, b: Array, trans: int = 0, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    packed, pivots = map(asarray, lu_and_piv)
    side, size = chosen("trans", trans, _TRANSPOSITIONS), square(packed).shape[-1]
    if pivots.shape[-1:] != (size,):
        problem = f"gives pivots of shape {pivots.shape} for factors of shape {packed.shape}"
        raise StructureError(explain(problem, "Pass the pair that lu_factor returns."))
    check_index(pivots := cast(pivots, INDEX), 0, size)
    order = row_order(pivots % max(size, 1), rows=size, inverse=side != "N")

    def solve(packed: Array, b: Array) -> Array:
        if side == "N":
            half = _substitute(packed, _permuted(b, order), True, unit=True)
            return _substitute(packed, half, False)
        half = _substitute(packed, b, False, side)
        return _permuted(_substitute(packed, half, True, side, unit=True), order)

    require_finite(check_finite, b)
    return _solved(solve, packed, b, check_finite=False)
