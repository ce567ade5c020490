"""Eigenvalues and eigenvectors, of Hermitian and of general matrices.

Derivatives follow LAPACK's choice of each vector's length and phase. The reverse rules are written
for conjugated cotangents, in terms of which a transpose is an adjoint.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.linalg import gaps, stacks
from funcgrad.primitives.linalg.elimination import divide
from funcgrad.primitives.linalg.stacks import COMPLEX, REAL, adjoint, conjugated, diagonal
from funcgrad.primitives.logic import stop_gradient


def _infer_eigh(a: Array, **_: Any) -> list[Var]:
    return [stacks.stacked(a, a.shape[-1:], REAL), Var.like(a)]


def _evaluate_eigh(a: Array, lower: bool, driver: str) -> list[Array]:
    if driver == "evd":
        side: Any = "L" if lower else "U"
        return stacks.without_raising(lambda a: np.linalg.eigh(a, side), _infer_eigh(a), a)
    from scipy import linalg

    def decompose(a: np.ndarray) -> Any:
        read = stacks.finite(stacks.triangle(a, lower))
        return linalg.eigh(read, lower=lower, driver=driver, check_finite=False)

    return stacks.each_matrix(decompose, _infer_eigh(a), a)


def _hermitian_phases(vectors: Array, lower: bool) -> Array:
    """Reduction to a real tridiagonal matrix leaves the row that it starts from untouched."""
    return gaps.phase_weights(vectors, gaps.in_row(vectors, 0 if lower else -1))


def _eigh_jvp(
    tangents: Sequence[Array], outs: Sequence[Array], a: Array, lower: bool, driver: str
) -> list[Array]:
    values, vectors = outs
    coupling = adjoint(vectors) @ stacks.mirrored(tangents[0], lower) @ vectors
    moved = vectors @ gaps.tangent_over_gaps(coupling, values)
    if a.dtype.kind == "c":
        moved = moved + vectors * gaps.turn(_hermitian_phases(vectors, lower), moved)
    return [diagonal(coupling).real, moved]


def _values_pullback(g: Array, values: Array, vectors: Array, lower: bool) -> Array:
    vectors = gaps.weighted_columns(vectors, values, g)
    return stacks.half_triangle((conjugated(vectors) * (2 * g[..., None, :])) @ vectors.mT, lower)


def _eigh_vjp(
    cotangents: Sequence[Array],
    needed: Any,
    outs: Any,
    a: Array,
    lower: bool,
    driver: str,
    splitting: gaps.Splitting | None = None,
) -> list[Array]:
    (g_values, g), (values, vectors) = cotangents, outs
    if g is None:
        return [_values_pullback(g_values, values, vectors, lower)]

    def spin(g: Array | None) -> tuple[Array, Array]:
        g = zeros_like(vectors) if g is None else g
        if a.dtype.kind == "c":
            phases = _hermitian_phases(vectors, lower)
            g = np.conjugate(g) + gaps.turn_cotangent(phases, np.sum(g * vectors, -2))
        terms = adjoint(vectors) @ g
        return terms - adjoint(terms), terms

    inner = gaps.cotangent_over_gaps(*spin(g), values, g_values)
    if splitting is not None:
        generic, change = (gaps.of_pairs(*spin(each[1])) for each in splitting)
        inner = gaps.limit_over_gaps(inner, values, generic, change, splitting.generic[0])
    if g_values is not None:
        inner = inner + stacks.from_diagonal(2 * g_values)
    return [conjugated(stacks.half_triangle(vectors @ inner @ adjoint(vectors), lower))]


eigh: Primitive = stacks.on_stacks(
    "eigh", _evaluate_eigh, _infer_eigh, jvp=_eigh_jvp, vjp=_eigh_vjp, multiple=True
)
"""Ascending eigenvalues and their vectors, from the `lower` or upper triangle. The `driver`,
"evd" for NumPy and by default "evr" for SciPy, decides the signs of the vectors."""
eigh.ties = gaps.Ties(values=0)


def _evaluate_eigvalsh(a: Array, lower: bool) -> Array:
    side: Any = "L" if lower else "U"
    return stacks.without_raising(lambda a: [np.linalg.eigvalsh(a, side)], _infer_eigh(a)[:1], a)[0]


def _eigvalsh_forward(tangents: Sequence[Array], a: Array, lower: bool) -> tuple[Array, Array]:
    values, vectors = eigh(a, lower=lower, driver="evd")
    moved = stacks.mirrored(tangents[0], lower) @ vectors
    return values, np.sum(conjugated(vectors) * moved, -2).real


def _eigvalsh_reverse(needed: Any, a: Array, lower: bool) -> tuple[Array, Any]:
    values, vectors = eigh(a, lower=lower, driver="evd")
    return values, lambda g: [_values_pullback(g, values, vectors, lower)]


eigvalsh: Primitive = stacks.on_stacks(
    "eigvalsh",
    _evaluate_eigvalsh,
    lambda a, lower: _infer_eigh(a)[0],
    forward=_eigvalsh_forward,
    reverse=_eigvalsh_reverse,
)


def _infer_eig(a: Array) -> list[Var]:
    return [stacks.stacked(a, a.shape[-1:], COMPLEX), Var(a.shape, COMPLEX)]


def _evaluate_eig(a: Array) -> list[Array]:
    return [cast(x, COMPLEX) for x in stacks.without_raising(np.linalg.eig, _infer_eig(a), a)]


def _general_phases(vectors: Array) -> Array:
    """LAPACK makes the largest component real. Of several as large, that is the one that is."""
    fixed = stop_gradient(vectors)
    row = np.argmax(np.abs(fixed) - np.abs(fixed.imag), -2, keepdims=True)
    return gaps.phase_weights(vectors, np.arange(vectors.shape[-2])[:, None] == row)


def _eig_jvp(tangents: Sequence[Array], outs: Sequence[Array], a: Array) -> list[Array]:
    values, vectors = outs
    if not a.size:
        return [None, None]
    coupling = divide(vectors, tangents[0] @ vectors)
    moved = vectors @ gaps.tangent_over_gaps(coupling, values)
    growth = np.sum(np.conjugate(vectors) * moved, -2, keepdims=True).real
    turn = gaps.turn(_general_phases(vectors), moved)
    return [diagonal(coupling), moved + vectors * (turn - growth)]


def _eig_vjp(
    cotangents: Sequence[Array],
    needed: Any,
    outs: Any,
    a: Array,
    splitting: gaps.Splitting | None = None,
) -> list[Array]:
    (g_values, g), (values, vectors) = cotangents, outs
    if not a.size:
        return [None]

    def mixing(g: Array | None) -> Array:
        g = zeros_like(vectors) if g is None else g
        overlap = np.sum(g * vectors, -2)
        turn = gaps.turn_cotangent(_general_phases(vectors), overlap)
        return vectors.mT @ (g + np.conjugate(turn - vectors * overlap.real[..., None, :]))

    inner = None if g_values is None else stacks.from_diagonal(g_values)
    if g is not None:
        quotient = gaps.cotangent_over_gaps(terms := mixing(g), terms, values, g_values)
        if splitting is not None:
            # A tie may be a Jordan block, whose vectors are no basis. So no limit is trusted.
            untrusted = gaps.Numerator(np.float64(1), np.float64(0))
            change = gaps.of_pairs(terms := mixing(splitting.change[1]), terms)
            quotient = gaps.limit_over_gaps(quotient, values, untrusted, change, None)
        inner = stacks.total(inner, quotient)
    return [divide(vectors, inner @ vectors.mT, transposed=True)]


eig: Primitive = stacks.on_stacks(
    "eig", _evaluate_eig, _infer_eig, jvp=_eig_jvp, vjp=_eig_vjp, multiple=True
)
"""Eigenvalues and right eigenvectors of any square matrix, always complex."""
eig.ties = gaps.Ties(values=0)
