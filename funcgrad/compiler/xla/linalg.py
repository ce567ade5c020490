"""Factorisations and substitutions by XLA's routines, and the rest in terms of those.

What is left to call back: general eigenproblems, banded systems, matrix functions, and vectors
whose phases or signs must be LAPACK's own for their derivatives to hold.
"""

from __future__ import annotations

import jax.numpy as jnp
import numpy as np
from jax.lax import linalg

from funcgrad.compiler.xla.table import EXPANSIONS, is_real, lowers
from funcgrad.core.ir import Array, Equation
from funcgrad.core.recording import record
from funcgrad.primitives import control
from funcgrad.primitives.casts import cast
from funcgrad.primitives.linalg import determinants
from funcgrad.primitives.linalg.elimination import divide, identity_like, lu, row_order, take_rows
from funcgrad.primitives.linalg.stacks import diagonal
from funcgrad.primitives.linalg.triangular import left_divide
from funcgrad.primitives.sparse.products import entry_by_entry


@lowers("triangular_solve")
def _substitute(a: Array, b: Array, lower: bool, transposed: bool, unit: bool) -> Array:
    how = {"lower": lower, "transpose_a": transposed, "unit_diagonal": unit}
    return linalg.triangular_solve(a, b, left_side=True, **how)


@lowers("cholesky")
def _cholesky(a: Array) -> list[Array]:
    """XLA reports a failure as NaN. For NumPy, a NaN that was there before is no failure."""
    factor = linalg.cholesky(a, symmetrize_input=False)
    is_lost = jnp.isnan(jnp.diagonal(factor, 0, -2, -1)).any(-1)
    return [factor, is_lost & ~jnp.isnan(jnp.tril(a)).any((-2, -1))]


@lowers("lu")
def _lu(a: Array) -> list[Array]:
    packed, pivots, _ = linalg.lu(a)
    return [packed, pivots, (jnp.diagonal(packed, 0, -2, -1) == 0).any(-1)]


@lowers("row_order")
def _row_order(pivots: Array, rows: int, inverse: bool = False) -> Array:
    order = linalg.lu_pivots_to_permutation(pivots.astype(np.int32), rows)
    return jnp.argsort(order) if inverse else order


def _if_finite(a: Array) -> tuple[Array, Array]:
    """LAPACK may never return from an infinity. Gives a safe stack, and factors of 1 or NaN."""
    is_finite = jnp.isfinite(a).all((-2, -1), keepdims=True)
    return jnp.where(is_finite, a, 0), jnp.where(is_finite, 1.0, np.nan)


def _has_numpy_signs(equation: Equation) -> bool:
    return is_real(equation) and equation.params["driver"] == "evd"


@lowers("eigh", _has_numpy_signs)
def _eigh(a: Array, lower: bool, driver: str = "evd") -> list[Array]:
    vectors, values = linalg.eigh(a, lower=lower, symmetrize_input=False)
    return [values, vectors]


@lowers("svd", is_real)
def _svd(a: Array, full: bool) -> list[Array]:
    a, scale = _if_finite(a)
    u, s, vh = linalg.svd(a, full_matrices=full)
    return [u * scale, s * scale[..., 0], vh * scale]


@lowers("svdvals")
def _singular_values(a: Array) -> Array:
    a, scale = _if_finite(a)
    return linalg.svd(a, compute_uv=False) * scale[..., 0]


lowers("eigvalsh")(lambda a, lower: _eigh(a, lower)[0])
lowers("qr")(lambda a, full: linalg.qr(a, full_matrices=full))


def _two_substitutions(a: Array, b: Array, packed: Array, pivots: Array, transposed: bool) -> Array:
    order = row_order(pivots, rows=b.shape[-2], inverse=transposed)
    if not transposed:
        half = left_divide(packed, take_rows(b, order), lower=True, unit=True)
        return left_divide(packed, half, lower=False)
    half = left_divide(packed, b, lower=False, transposed=True)
    return take_rows(left_divide(packed, half, lower=True, transposed=True, unit=True), order)


def _sign_and_logarithm(a: Array) -> list[Array]:
    packed, swaps, is_singular = lu(a)
    pivots, signs = diagonal(packed), np.where(swaps == np.arange(a.shape[-1]), 1.0, -1.0)
    sign, size = np.prod(np.sign(pivots) * signs, -1), np.sum(np.log(np.abs(pivots)), -1)
    return [np.where(is_singular, 0, sign), np.where(is_singular, -np.inf, size)]


def _determinant(a: Array) -> Array:
    sign, size = _sign_and_logarithm(a)
    return sign * np.exp(size)


def _cofactors(a: Array, *directions: Array) -> Array:
    if len(directions) > 1:
        return determinants.cofactors_by_rows(a, *directions)
    if directions:
        return determinants.cofactors_by_svd(a, *directions)
    value = np.expand_dims(_determinant(a), (-2, -1))
    usual = value * divide(a, identity_like(a), transposed=True)
    ways = (lambda a, usual: [determinants.cofactors_by_svd(a)]), (lambda a, usual: [usual])
    branches = tuple(record(way, [a, usual], "jit")[0] for way in ways)
    is_usual = np.all(np.isfinite(usual) & (value != 0))
    return control.cond(cast(is_usual, np.int64), a, usual, branches=branches)[0]


EXPANSIONS.update(
    lu_solve=_two_substitutions,
    sparse_product=entry_by_entry,
    slogdet=_sign_and_logarithm,
    det=_determinant,
    cofactors=_cofactors,
    pseudoinverse=lambda a, x: x,
    fitted=lambda a, b, inverse, x: x,
    completion=lambda basis, known: basis,
)
