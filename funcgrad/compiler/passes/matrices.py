"""Linear algebra in terms of the routines that compiled code can call, with layouts made explicit.

lu(a)  ->  column_major(a.mT, of=lu).mT            det(a)  ->  the product of lu(a)'s pivots
lu_solve(a, b)  ->  two substitutions              triangular_solve(a.mT, b)  ->  a flag
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.passes import small_matrices
from funcgrad.compiler.passes.rewriting import is_constant, made_by, rewrites
from funcgrad.core.ir import Array, Params, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.linalg import determinants, eigen, orthogonal, singular
from funcgrad.primitives.linalg.elimination import (
    identity_like,
    lu,
    lu_solve,
    row_order,
    take_rows,
)
from funcgrad.primitives.linalg.stacks import diagonal
from funcgrad.primitives.linalg.triangular import cholesky, left_divide, triangular_solve

_FACTORISATIONS = (lu, orthogonal.qr, eigen.eigh, eigen.eigvalsh, singular.svd, singular.svdvals)
_OF_ONE_MATRIX = {*_FACTORISATIONS, determinants.det, determinants.slogdet, cholesky}


def _flipped(results: Sequence[Array], rank: int) -> list[Array]:
    return [x.mT if x.ndim == rank else x for x in results]


def _evaluate_column_major(a: Array, of: Primitive, **params: Any) -> list[Array]:
    results = of.evaluate(a.mT, **params)
    return _flipped(results if of.multiple else [results], a.ndim)


def _infer_column_major(a: Array, of: Primitive, **params: Any) -> list[Var]:
    types = of.infer(_transposed_type(a), **params)
    types = types if of.multiple else [types]
    return [_transposed_type(x) if x.ndim == a.ndim else x for x in types]


def _transposed_type(x: Array) -> Var:
    return Var((*x.shape[:-2], x.shape[-1], x.shape[-2]), x.dtype)


column_major = Primitive("column_major", _evaluate_column_major, _infer_column_major, multiple=True)
"""The factorisation `of`, with its operand and the matrices among its results transposed."""


def _evaluate_substitute(a: Array, b: Array, by_rows: bool, **how: bool) -> Array:
    return triangular_solve(a, b.mT, **how).mT if by_rows else triangular_solve(a, b, **how)


substitute = Primitive("substitute", _evaluate_substitute, lambda a, b, **_: Var.like(b))
"""`triangular_solve`. With `by_rows`, each right-hand side and each solution is a row."""

unless_rare = Primitive(
    "unless_rare", lambda is_rare, usual, a, of: of.evaluate(a), lambda _, usual, a, of: usual
)
"""`of(a)`, which is `usual` unless the first operand is true. Only then is Python run."""


def factorisation(primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
    if primitive not in _OF_ONE_MATRIX:
        return NotImplemented
    (a,) = operands
    if not a.size:
        return primitive.evaluate(zeros_like(a), **params)
    if small_matrices.is_small(a) and primitive.name in small_matrices.FACTORISATIONS:
        return small_matrices.FACTORISATIONS[primitive.name](a)
    if primitive not in _FACTORISATIONS or params.get("driver") not in (None, "evd", "evr"):
        return NotImplemented
    results = _flipped(column_major(a.mT, of=primitive, **params), a.ndim)
    return results if primitive.multiple else results[0]


def _as_stored(x: Array) -> tuple[Array, bool]:
    """A matrix, or the one of which it is the transpose, and which of the two that is."""
    if is_constant(x):
        return (x.mT, True) if x.mT.flags.c_contiguous and not x.flags.c_contiguous else (x, False)
    made = made_by(x, "transpose")
    is_flipped = made is not None and made[1]["axes"][-2:] == (x.ndim - 1, x.ndim - 2)
    return (x.mT, True) if is_flipped else (x, False)


@rewrites("triangular_solve")
def _substitution(a: Array, b: Array, lower: bool, transposed: bool, unit: bool) -> Array:
    if small_matrices.is_small(a):
        return small_matrices.substituted(a.mT if transposed else a, b, lower != transposed, unit)
    (a, is_flipped), (b, by_rows) = _as_stored(a), _as_stored(b)
    how = {"lower": lower != is_flipped, "transposed": transposed != is_flipped, "unit": unit}
    x = substitute(a, b, by_rows=by_rows, **how)
    return x.mT if by_rows else x


def _permuted(b: Array, pivots: Array, inverse: bool) -> Array:
    if pivots.shape[-1] <= small_matrices.LARGEST:
        return small_matrices.swapped(b, pivots, inverse)
    return take_rows(b, row_order(pivots, rows=b.shape[-2], inverse=inverse))


@rewrites("lu_solve")
def _two_substitutions(a: Array, b: Array, packed: Array, pivots: Array, transposed: bool) -> Array:
    if not transposed:
        half = left_divide(packed, _permuted(b, pivots, False), lower=True, unit=True)
        return left_divide(packed, half, lower=False)
    half = left_divide(packed, b, lower=False, transposed=True)
    return _permuted(
        left_divide(packed, half, lower=True, transposed=True, unit=True), pivots, True
    )


def _pivots_and_parity(a: Array) -> tuple[Array, Array]:
    packed, pivots, _ = lu(a)
    signs = np.where(pivots == np.arange(a.shape[-1]), 1.0, -1.0)
    if small_matrices.is_small(a):
        return np.stack([packed[..., n, n] for n in range(a.shape[-1])], -1), signs
    return diagonal(packed.mT), signs


@rewrites("slogdet")
def _sum_of_logarithms(a: Array) -> list[Array]:
    pivots, signs = _pivots_and_parity(a)
    sign, size = np.prod(np.sign(pivots) * signs, -1), np.sum(np.log(np.abs(pivots)), -1)
    is_singular = np.any(pivots == 0, -1)
    return [np.where(is_singular, 0, sign), np.where(is_singular, -np.inf, size)]


@rewrites("det")
def _product_of_pivots(a: Array) -> Array:
    if small_matrices.is_small(a):
        return small_matrices.balanced_product(np.multiply(*_pivots_and_parity(a)))
    sign, size = determinants.slogdet(a)  # As in NumPy, so that no partial product overflows.
    return sign * np.exp(size)


@rewrites("cofactors")
def _cofactors(a: Array, *directions: Array) -> Array:
    if len(directions) > 1:
        return determinants.cofactors_by_rows(a, *directions)
    if directions:
        return determinants.cofactors_by_svd(a, *directions)
    value = np.expand_dims(determinants.det(a), (-2, -1))
    usual = value * lu_solve(a, identity_like(a), *lu(a)[:2], transposed=True)
    is_rare = ~np.all(np.isfinite(usual) & (value != 0))
    return unless_rare(is_rare, usual, a, of=determinants.cofactors)


rewrites("pseudoinverse")(lambda a, x: x)
rewrites("fitted")(lambda a, b, inverse, x: x)
rewrites("completion")(lambda basis, known: basis)
