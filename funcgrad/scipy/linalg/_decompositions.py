"""SciPy's spellings of the eigenvalue, singular value and QR decompositions, and of their uses."""

from __future__ import annotations

from typing import Any

import numpy as np
import scipy.linalg

from funcgrad.arrays.registry import implements, static, unsupported_option
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra import decompositions, least_squares, norms
from funcgrad.numpy.algebra.operands import doubled, require_matrices, rounded
from funcgrad.numpy.algebra.systems import cholesky_factor
from funcgrad.primitives.casts import cast
from funcgrad.primitives.linalg import eigen
from funcgrad.primitives.linalg.stacks import adjoint, mirrored
from funcgrad.primitives.linalg.triangular import left_divide
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy.linalg._operands import chosen, lapack_dtype, one_stack, require_finite, square

_DRIVERS = {None: "evr", "ev": "ev", "evd": "evd", "evr": "evr", "evx": "evx"}
_PAIR_DRIVERS = {None: "evd", "gv": "ev", "gvd": "evd", "gvx": "evx"}


def _standard_problem(a: Array, b: Array, lower: bool, kind: int) -> tuple[Array, Array]:
    """A Hermitian matrix with the eigenvalues of the pair, and the lower Cholesky factor of `b`."""
    a, b = one_stack(*doubled(a, b))
    whole, factor = mirrored(a, lower), cholesky_factor(b if lower else adjoint(b), lower=True)
    if kind != 1:
        return adjoint(factor) @ whole @ factor, factor
    return left_divide(factor, adjoint(left_divide(factor, whole, lower=True)), lower=True), factor


def _subset(values: Array, by_index: Any, by_value: Any) -> slice:
    if by_index is not None and by_value is not None:
        raise ValueError(explain("asks for a subset by index and by value", "Ask for one."))
    if by_value is not None:
        if values.ndim > 1:
            raise unsupported_option(scipy.linalg.eigh, "subset_by_value on a stack of matrices")
        known, edges = static((values, by_value), "number of eigenvalues in an interval")
        return slice(*map(int, np.searchsorted(known, edges, "right")))
    if by_index is None:
        return slice(None)
    first, last = map(int, static(by_index, "indices of the eigenvalues"))
    if not 0 <= first <= last < values.shape[-1]:
        problem = f"asks for eigenvalue indices {first} to {last}, which are not valid"
        raise ValueError(explain(problem, f"Keep 0 <= start <= end < {values.shape[-1]}."))
    return slice(first, last + 1)


@implements(scipy.linalg.eigh)
def eigh(
    a: Array,
    b: Array | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    type: int = 1,
    check_finite: bool = True,
    subset_by_index: Any = None,
    subset_by_value: Any = None,
    driver: str | None = None,
) -> Any:
    given = [square(x) for x in (a, b) if x is not None]
    require_finite(check_finite, *given)
    lower, dtype, kind = bool(lower), lapack_dtype(*given), chosen("type", type, {1: 1, 2: 2, 3: 3})
    driver = chosen("driver", driver, _DRIVERS if b is None else _PAIR_DRIVERS)
    if b is None:
        (matrix,) = doubled(*given)
    else:
        matrix, factor = _standard_problem(given[0], given[1], lower, kind)
    if eigvals_only:
        values = eigen.eigvalsh(matrix, lower=lower)
        return rounded(values[..., _subset(values, subset_by_index, subset_by_value)], dtype)
    values, vectors = eigen.eigh(matrix, lower=lower, driver=driver)
    wanted = _subset(values, subset_by_index, subset_by_value)
    values, vectors = values[..., wanted], vectors[..., wanted]
    if b is not None and kind == 3:
        vectors = factor @ vectors
    elif b is not None:
        vectors = left_divide(adjoint(factor), vectors, lower=False)
    return rounded(values, dtype), rounded(vectors, dtype)


@implements(scipy.linalg.eigvalsh)
def eigvalsh(a: Array, b: Array | None = None, **options: Any) -> Array:
    return eigh(a, b, eigvals_only=True, **options)


@implements(scipy.linalg.eig)
def eig(
    a: Array,
    b: Array | None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Any:
    if b is not None:
        fix = "For a symmetric pair use eigh(a, b), and otherwise eig(solve(b, a))."
        raise unsupported_option(scipy.linalg.eig, "a second matrix", fix)
    if left or homogeneous_eigvals:
        fix = "The left eigenvectors are the columns of inv(vectors).conj().T, rescaled."
        raise unsupported_option(scipy.linalg.eig, "left= or homogeneous_eigvals=", fix)
    require_finite(check_finite, a)
    values, vectors = decompositions.general_eigenpairs(*doubled(square(a)))
    if a.dtype.kind != "c" and decompositions.is_known_to_be_real(values):
        vectors = vectors.real
    values, vectors = (rounded(x, lapack_dtype(a)) for x in (values, vectors))
    return (values, vectors) if right else values


@implements(scipy.linalg.eigvals)
def eigvals(
    a: Array,
    b: Array | None = None,
    overwrite_a: bool = False,
    check_finite: bool = True,
    homogeneous_eigvals: bool = False,
) -> Array:
    return eig(a, b, False, False, False, False, check_finite, homogeneous_eigvals)


@implements(scipy.linalg.svd)
def svd(
    a: Array,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Any:
    chosen("lapack_driver", lapack_driver, {"gesdd": None, "gesvd": None})
    require_finite(check_finite, a)
    outs = decompositions.svd(cast(a, lapack_dtype(a)), full_matrices, compute_uv)
    return tuple(outs) if compute_uv else outs


@implements(scipy.linalg.svdvals)
def svdvals(a: Array, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return svd(a, compute_uv=False, check_finite=check_finite)


@implements(scipy.linalg.polar)
def polar(a: Array, side: str = "right") -> tuple[Array, Array]:
    """The positive factor is found from the unitary one, whose gradient exists at ties."""
    is_right = chosen("side", side, {"right": True, "left": False})
    u, _, vh = svd(a, full_matrices=False)
    unitary = u @ vh
    return unitary, adjoint(unitary) @ a if is_right else a @ adjoint(unitary)


@implements(scipy.linalg.qr)
def qr(
    a: Array,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    if pivoting or mode == "raw":
        raise unsupported_option(scipy.linalg.qr, "pivoting=True" if pivoting else "mode='raw'")
    is_full = chosen("mode", mode, {"full": True, "qr": True, "r": True, "economic": False})
    require_matrices(a)
    require_finite(check_finite, a)
    factors = decompositions.orthogonal_triangular(doubled(a)[0], is_full)
    return tuple(rounded(x, lapack_dtype(a)) for x in factors[mode == "r" :])


@implements(scipy.linalg.pinv)
def pinv(
    a: Array,
    *,
    atol: Any = None,
    rtol: Any = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    require_matrices(a)
    require_finite(check_finite, a)
    dtype = lapack_dtype(a)
    rtol = max(a.shape[-2:]) * float(np.finfo(dtype).eps) if rtol is None else rtol
    atol = 0.0 if atol is None else atol
    _, inverse, rank, _ = least_squares.truncated(doubled(a)[0], rtol, atol)
    return (rounded(inverse, dtype), rank) if return_rank else rounded(inverse, dtype)


@implements(scipy.linalg.pinvh)
def pinvh(
    a: Array,
    atol: Any = None,
    rtol: Any = None,
    lower: bool = True,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Any:
    require_finite(check_finite, a)
    whole = mirrored(square(a), bool(lower))
    return pinv(whole, atol=atol, rtol=rtol, return_rank=return_rank, check_finite=False)


@implements(scipy.linalg.lstsq)
def lstsq(
    a: Array,
    b: Array,
    cond: Any = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    lapack_driver: str | None = None,
) -> tuple[Array, Array, Array, Array | None]:
    drivers = {None: True, "gelsd": True, "gelss": True, "gelsy": False}
    has_extras, dtype = chosen("lapack_driver", lapack_driver, drivers), lapack_dtype(a, b)
    require_finite(check_finite, a, b)
    cutoff = float(np.finfo(dtype).eps) if cond is None else cond
    if lapack_driver in (None, "gelsd"):
        cutoff = least_squares.usable_threshold(cutoff)
    x, residuals, rank, s = least_squares.fit(a, b, cutoff)
    if not has_extras:
        return rounded(x, dtype), np.zeros(0, dtype), rank, None
    residuals = residuals[0] if b.ndim == 1 and residuals.size else residuals
    return rounded(x, dtype), rounded(residuals, dtype), rank, rounded(s, dtype)


def _squared_norm(
    a: Any, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array | None:
    return norms.squared_norm(a, ord, axis, keepdims)


@implements(scipy.linalg.norm, squared=_squared_norm)
def norm(
    a: Array, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array:
    require_finite(check_finite, a)
    is_whole_vector = a.ndim == 1 and a.size and axis is None and not keepdims
    if not (is_whole_vector and ord in (None, 2) and a.dtype.kind in "fc"):
        return norms.norm(a, ord, axis, keepdims)
    # For this one case SciPy calls BLAS, which neither overflows nor underflows.
    scale = np.max(np.abs(stop_gradient(a)))
    scale = np.where((scale > 0) & np.isfinite(scale), scale, 1)
    return scale * norms.norm(a / scale)
