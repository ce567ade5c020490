"""The QR, eigenvalue and singular value decompositions."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, unsupported_option
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.algebra.operands import (
    doubled,
    linalg_error,
    require_matrices,
    require_square,
    result_dtype,
    rounded,
)
from funcgrad.numpy.algebra.systems import RESULTS
from funcgrad.primitives.checks import check
from funcgrad.primitives.linalg import eigen, orthogonal, singular
from funcgrad.primitives.linalg.stacks import adjoint
from funcgrad.primitives.logic import stop_gradient

"""Where NumPy keeps the named tuples that it returns."""


def orthogonal_triangular(a: Array, full: bool) -> list[Array]:
    q, r = orthogonal.qr(a, full=full and a.shape[-2] > a.shape[-1])
    return [orthogonal.completed(q, min(a.shape[-2:])), r]


@implements(np.linalg.qr, ordered=True)
def qr(a: Array, mode: str = "reduced") -> Any:
    if mode not in ("reduced", "complete", "r"):
        raise unsupported_option(
            np.linalg.qr, f"mode={mode!r}", "Use 'reduced', 'complete' or 'r'."
        )
    require_matrices(a)
    factors = orthogonal_triangular(doubled(a)[0], mode == "complete")
    q, r = (rounded(x, result_dtype(a)) for x in factors)
    return r if mode == "r" else RESULTS.QRResult(q, r)


def _reads_lower(side: str) -> bool:
    if side.upper() not in ("L", "U"):
        raise ValueError(explain(f"gives UPLO={side!r}", "UPLO argument must be 'L' or 'U'."))
    return side.upper() == "L"


@implements(np.linalg.eigh, ordered=True)
def eigh(a: Array, UPLO: str = "L") -> Any:
    require_square(a)
    outs = eigen.eigh(*doubled(a), lower=_reads_lower(UPLO), driver="evd")
    return RESULTS.EighResult(*[rounded(x, result_dtype(a)) for x in outs])


@implements(np.linalg.eigvalsh, ordered=True)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    require_square(a)
    return rounded(eigen.eigvalsh(*doubled(a), lower=_reads_lower(UPLO)), result_dtype(a))


def _no_eigenvalues() -> Exception:
    problem = "asks for eigenvalues that did not converge"
    return linalg_error(problem, "Array must not contain infs or NaNs.")


def general_eigenpairs(a: Array) -> list[Array]:
    values, vectors = eigen.eig(a)
    check(np.isnan(values), error=_no_eigenvalues)
    return [values, vectors]


def is_known_to_be_real(values: Array) -> bool:
    """Under `jit` and `vmap` a dtype cannot depend on values, so there the answer is no."""
    values = stop_gradient(values)
    return not isinstance(values, Tracer) and not values.imag.any()


@implements(np.linalg.eig, ordered=True)
def eig(a: Array) -> Any:
    require_square(a)
    outs = general_eigenpairs(*doubled(a))
    is_narrowed = np.linalg.eigvals(np.ones((1, 1), a.dtype)).dtype.kind == "f"
    if is_narrowed and is_known_to_be_real(outs[0]):
        outs = [x.real for x in outs]
    return RESULTS.EigResult(*[rounded(x, result_dtype(a)) for x in outs])


@implements(np.linalg.eigvals, ordered=True)
def eigvals(a: Array) -> Array:
    return eig(a).eigenvalues


def _no_singular_values() -> Exception:
    problem = "asks for singular values, but the SVD did not converge"
    return linalg_error(problem, "Look for infinities and NaN in the matrix.")


def singular_values(a: Array, hermitian: bool = False) -> Array:
    if hermitian:
        return np.sort(np.abs(eigvalsh(a)))[..., ::-1]
    s = singular.svdvals(a)
    check(np.isnan(s), error=_no_singular_values)
    return s


def _hermitian_triplets(a: Array) -> list[Array]:
    values, vectors = eigh(a)
    order = np.argsort(np.abs(values))[..., ::-1]
    values = np.take_along_axis(values, order, -1)
    u = np.take_along_axis(vectors, order[..., None, :], -1)
    signs = np.copysign(1.0, values)
    return [u, signs * values, adjoint(u * signs[..., None, :])]


def singular_triplets(a: Array, full: bool = False, hermitian: bool = False) -> list[Array]:
    if hermitian:
        return _hermitian_triplets(a)
    u, s, vh = singular.svd(a, full=bool(full) and a.shape[-2] != a.shape[-1])
    check(np.isnan(s), error=_no_singular_values)
    count = s.shape[-1]
    if vh.shape[-2] > count:
        vh = orthogonal.completed(vh.mT, count).mT
    return [orthogonal.completed(u, count), s, vh]


@implements(np.linalg.svd, ordered=True)
def svd(
    a: Array, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    require_matrices(a)
    (matrix,), dtype = doubled(a), result_dtype(a)
    if not compute_uv:
        return rounded(singular_values(matrix, hermitian), dtype)
    outs = singular_triplets(matrix, full_matrices, hermitian)
    return RESULTS.SVDResult(*[rounded(x, dtype) for x in outs])


@implements(np.linalg.svdvals, ordered=True)
def svdvals(x: Array) -> Array:
    return svd(x, compute_uv=False)
