"""What depends on a matrix's numerical rank: that rank, the pseudoinverse and least squares."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.algebra.decompositions import singular_triplets, svd
from funcgrad.numpy.algebra.operands import (
    doubled,
    linalg_error,
    require_matrices,
    require_square,
    result_dtype,
    rounded,
)
from funcgrad.primitives.casts import cast
from funcgrad.primitives.linalg.singular import fitted, pseudoinverse
from funcgrad.primitives.linalg.stacks import adjoint, mirrored
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.norms import squared_magnitude
from funcgrad.primitives.shapes import asarray

_EPSILON = float(np.finfo(np.float64).eps)
_NOT_GIVEN: Any = object()


def _conflict(first: str, second: str) -> Exception:
    return ValueError(explain(f"sets both `{first}` and `{second}`", "Give only one of them."))


def _per_matrix(tolerance: Any) -> Array:
    return np.expand_dims(stop_gradient(asarray(tolerance)), -1)


@implements(np.linalg.matrix_rank, stepwise=True)
def matrix_rank(A: Array, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Array:
    if tol is not None and rtol is not None:
        raise _conflict("tol", "rtol")
    if A.ndim < 2:
        return cast(np.any(A != 0), np.intp)
    s = svd(A, compute_uv=False, hermitian=hermitian)
    if tol is not None:
        return np.sum(s > _per_matrix(tol), -1)
    rtol = max(A.shape[-2:]) * np.finfo(s.dtype).eps if rtol is None else rtol
    return np.sum(s > np.max(s, -1, keepdims=True, initial=0) * _per_matrix(rtol), -1)


class Truncation(NamedTuple):
    matrix: Array
    inverse: Array
    rank: Array
    singular_values: Array
    """All of them, including those that were cut off."""


def truncated(a: Array, rtol: Any, atol: Any = 0.0) -> Truncation:
    """`a` without its singular values up to `atol + rtol * largest`."""
    u, s, vh = singular_triplets(a)
    fixed_u, fixed_s, fixed_vh = map(stop_gradient, (u, s, vh))
    largest = np.max(fixed_s, -1, keepdims=True, initial=0)
    is_kept = fixed_s > _per_matrix(atol) + _per_matrix(rtol) * largest
    weights = np.where(is_kept, 1 / np.where(is_kept, fixed_s, 1), 0)
    inverse = adjoint(fixed_vh) @ (weights[..., None] * adjoint(fixed_u))
    noise = max(*a.shape[-2:], 8) * _EPSILON
    if not (type(rtol) is type(atol) is float and rtol <= noise and atol == 0):
        # What is inverted is the matrix less the part that was cut off, and that part moves too.
        is_cut = ~is_kept & (fixed_s > noise * largest)
        left = np.where(is_cut[..., None, :], u * s[..., None, :], 0)
        a = a - left @ np.where(is_cut[..., None], vh, 0)
    return Truncation(a, pseudoinverse(a, inverse), np.sum(is_kept, -1), s)


@implements(np.linalg.pinv, ordered=True)
def pinv(a: Array, rcond: Any = None, hermitian: bool = False, *, rtol: Any = _NOT_GIVEN) -> Array:
    require_matrices(a)
    (matrix,), dtype = doubled(a), result_dtype(a)
    if rcond is not None and rtol is not _NOT_GIVEN:
        raise _conflict("rcond", "rtol")
    if rcond is None:
        standard = max(a.shape[-2:]) * float(np.finfo(dtype).eps)
        rcond = 1e-15 if rtol is _NOT_GIVEN else standard if rtol is None else rtol
    if hermitian:
        require_square(a)
        matrix = mirrored(matrix, lower=True)
    return rounded(truncated(matrix, rcond).inverse, dtype)


def _refined(a: Array, b: Array, inverse: Array) -> Array:
    """In exact arithmetic the second term is 0. It undoes the rounding of the explicit inverse."""
    x = inverse @ b
    return x + inverse @ (b - a @ x)


def fit(a: Array, b: Array, rcond: Any) -> tuple[Array, Array, Array, Array]:
    """The solution, each column's squared residual, the rank and the singular values.

    NumPy leaves the residuals out at less than full rank. Under `jit` and `vmap` a shape cannot
    depend on values, so there an overdetermined system always has them.
    """
    if a.ndim != 2 or b.ndim not in (1, 2) or len(a) != len(b):
        problem = f"fits a matrix of shape {a.shape} to a right-hand side of shape {b.shape}"
        fix = "Incompatible dimensions: give a two-dimensional `a`, and `b` a row for each of its."
        raise linalg_error(problem, fix)
    a, b = doubled(a, b)
    kept, inverse, rank, s = truncated(a, rcond)
    targets = b if b.ndim == 2 else b[:, None]
    x = fitted(kept, targets, inverse, _refined(*map(stop_gradient, (a, targets, inverse))))
    x = x if b.ndim == 2 else x[:, 0]
    rows, columns = a.shape
    if rows <= columns or (not isinstance(rank, Tracer) and rank < columns):
        return x, np.zeros(0), rank, s
    return x, np.sum(squared_magnitude(b - a @ x), 0, keepdims=b.ndim == 1), rank, s


def usable_threshold(rcond: Any) -> Any:
    """LAPACK's `gelsd` replaces one that makes no sense."""
    return rcond if isinstance(rcond, Tracer) or 0 < rcond < 1 else _EPSILON / 2


@implements(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: Any = None) -> tuple[Array, Array, Array, Array]:
    if rcond is None:
        rcond = max(a.shape, default=0) * _EPSILON
    x, residuals, rank, s = fit(a, b, usable_threshold(rcond))
    dtype = result_dtype(a, b)
    return rounded(x, dtype), rounded(residuals, dtype), cast(rank, np.int32), rounded(s, dtype)
