"""Substitution with a triangular matrix, and the Cholesky factorisation that makes one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.linalg import stacks
from funcgrad.primitives.linalg.stacks import adjoint, conjugated, half_triangle, mirrored, triangle

_SMALLEST_SPLIT = 96
_DEEPEST_SPLIT = 3


def _substitute_all(a: np.ndarray, b: np.ndarray, lower: bool, unit: bool) -> np.ndarray:
    x, size = np.array(b), a.shape[-1]
    with np.errstate(all="ignore"):
        for row in range(size) if lower else reversed(range(size)):
            if not unit:
                x[..., row, :] /= a[..., row, row, None]
            rest = slice(row + 1, None) if lower else slice(row)
            x[..., rest, :] -= a[..., rest, row, None] * x[..., row, None, :]
    return x


def _substitute(a: np.ndarray, b: np.ndarray, lower: bool, unit: bool) -> np.ndarray:
    """BLAS is given whichever transposes are in Fortran order, so that nothing is rearranged."""
    from scipy.linalg import blas

    trsm = blas.ztrsm if a.dtype.kind == "c" else blas.dtrsm
    flip_a, flip_b = not a.flags.f_contiguous, not b.flags.f_contiguous
    a, b = a.T if flip_a else a, b.T if flip_b else b
    x = trsm(1.0, a, b, side=flip_b, lower=lower != flip_a, trans_a=flip_a != flip_b, diag=unit)
    return x.T if flip_b else x


def _evaluate_solve(a: Array, b: Array, lower: bool, transposed: bool, unit: bool) -> Array:
    a, lower = a.mT if transposed else a, lower != transposed
    if not b.size or stacks.is_crowded(a):
        return _substitute_all(a, b, lower, unit)
    if a.ndim == 2:
        return _substitute(a, b, lower, unit)
    return stacks.each_matrix(lambda a, b: [_substitute(a, b, lower, unit)], [b], a, b)[0]


def _solve_jvp(tangents: Sequence[Array], x: Array, a: Array, b: Array, **how: bool) -> Array:
    da, db = tangents
    if da is not None:
        da = triangle(da, how["lower"], how["unit"])
        shift = (da.mT if how["transposed"] else da) @ x
        db = -shift if db is None else db - shift
    return triangular_solve(a, db, **how)


def _solve_vjp(g: Array, needed: Any, x: Array, a: Array, b: Array, **how: bool) -> list[Array]:
    gb = triangular_solve(a, g, **how | {"transposed": not how["transposed"]})
    if not needed[0]:
        return [None, gb]
    ga = stacks.product(x, -gb.mT) if how["transposed"] else stacks.product(-gb, x.mT)
    return [triangle(ga, how["lower"], how["unit"]), gb]


triangular_solve: Primitive = stacks.solver(
    "triangular_solve", _evaluate_solve, jvp=_solve_jvp, vjp=_solve_vjp
)
"""The `x` with `a @ x = b`, or `a.mT @ x = b`, reading only the `lower` or upper triangle of `a`.
With `unit` its diagonal counts as ones."""


def left_divide(
    a: Array, b: Array, *, lower: bool, transposed: bool = False, unit: bool = False
) -> Array:
    return triangular_solve(a, b, lower=lower, transposed=transposed, unit=unit)


def right_divide(b: Array, a: Array, *, lower: bool, unit: bool = False) -> Array:
    """`b @ inv(a)` for a triangular `a`."""
    return triangular_solve(a, b.mT, lower=lower, transposed=True, unit=unit).mT


def _infer_cholesky(a: Array) -> list[Var]:
    return [Var.like(a), stacks.stacked(a, (), stacks.FLAG)]


def _evaluate_cholesky(a: Array) -> list[Array]:
    def factor(a: np.ndarray) -> list[Array]:
        return [np.linalg.cholesky(a), np.zeros(a.shape[:-2], bool)[()]]

    return stacks.without_raising(factor, _infer_cholesky(a), a)


def _cholesky_jvp(tangents: Sequence[Array], outs: Sequence[Array], a: Array) -> list[Array]:
    factor = outs[0]
    half = left_divide(factor, mirrored(tangents[0], lower=True), lower=True)
    whitened = left_divide(factor, adjoint(half), lower=True)
    return [np.tril(factor @ half_triangle(whitened, lower=True)), None]


def _hermitian_pullback(factor: Array, g: Array, depth: int) -> Array:
    """`inv(L.H) @ mirrored(L.H @ g) @ inv(L)` for the factor L.

    Written so, that takes 4 n**3 operations. Undoing the factorisation by blocks never multiplies
    the zeros of the upper triangles, and comes down to about n**3.
    """
    size = factor.shape[-1]
    if size < _SMALLEST_SPLIT or depth == 0:
        inner = mirrored(adjoint(factor) @ np.tril(g), lower=True)
        return right_divide(adjoint(right_divide(inner, factor, lower=True)), factor, lower=True)
    head, tail = slice(size // 2), slice(size // 2, None)
    first, below = factor[..., head, head], factor[..., tail, head]
    last = _hermitian_pullback(factor[..., tail, tail], g[..., tail, tail], depth - 1)
    side = right_divide(g[..., tail, head] - last @ below, first, lower=True)
    corner = _hermitian_pullback(first, g[..., head, head] - adjoint(side) @ below, depth - 1)
    rows = np.concatenate([corner, adjoint(side)], -1), np.concatenate([side, last], -1)
    return np.concatenate(rows, -2)


def _cholesky_reverse(needed: Any, a: Array) -> tuple[list[Array], Any]:
    factor, failed = cholesky(a)

    def pullback(cotangents: Sequence[Array]) -> list[Array]:
        whole = _hermitian_pullback(conjugated(factor), cotangents[0], _DEEPEST_SPLIT)
        return [half_triangle(whole, lower=True)]

    return [factor, failed], pullback


cholesky: Primitive = stacks.on_stacks(
    "cholesky",
    _evaluate_cholesky,
    _infer_cholesky,
    jvp=_cholesky_jvp,
    reverse=_cholesky_reverse,
    multiple=True,
)
"""From the lower triangle of `a`: its lower factor, and whether `a` is not positive definite."""
