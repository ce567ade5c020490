"""The QR factorisation, and the vectors that complete an orthonormal basis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.linalg import stacks
from funcgrad.primitives.linalg.stacks import adjoint, conjugated
from funcgrad.primitives.linalg.triangular import right_divide
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import broadcast_to

_NOISE = 1e-9


def widened(a: Array, columns: int) -> Array:
    """`a` with columns of zeros added, up to that many."""
    if a.shape[-1] == columns:
        return a
    zeros = broadcast_to(a.dtype.type(0), (*a.shape[:-1], columns - a.shape[-1]))
    return np.concatenate([a, zeros], -1)


def _infer_qr(a: Array, full: bool) -> list[Var]:
    rows, columns = a.shape[-2:]
    count = rows if full else min(rows, columns)
    return [stacks.stacked(a, (rows, count)), stacks.stacked(a, (count, columns))]


def _qr_jvp(tangents: Sequence[Array], outs: Sequence[Array], a: Array, full: bool) -> list[Array]:
    da, count = tangents[0], min(a.shape[-2:])
    q, r = outs[0][..., :count], outs[1][..., :count, :]
    scaled = right_divide(da[..., :count], r[..., :count], lower=False)
    coupling = adjoint(q) @ scaled
    below = np.tril(coupling, -1)
    spin = below - adjoint(below)
    if a.dtype.kind == "c":  # The diagonal of r stays real, so q takes up the change of phase.
        spin = spin + stacks.from_diagonal(1j * stacks.diagonal(coupling).imag)
    dq = q @ spin if a.shape[-2] == count else scaled + q @ (spin - coupling)
    dr = np.triu(adjoint(q) @ da - spin @ r)
    return [widened(dq, outs[0].shape[-1]), widened(dr.mT, outs[1].shape[-2]).mT]


qr: Primitive = stacks.on_stacks(
    "qr",
    lambda a, full: list(np.linalg.qr(a, "complete" if full else "reduced")),
    _infer_qr,
    jvp=_qr_jvp,
    multiple=True,
)
"""`q` and `r`. The extra columns of a `full` `q` get their derivatives from `completed`."""


def _is_determined(basis: Array, known: int) -> bool:
    """Whether the known columns leave no freedom but a sign."""
    return basis.shape[-1] == known + 1 and basis.dtype.kind != "c"


def _completion_jvp(tangents: Sequence[Array], out: Array, basis: Array, known: int) -> Array:
    moved, rest = tangents[0][..., :known], out[..., known:]
    if _is_determined(basis, known):
        return np.concatenate([moved, -out[..., :known] @ (adjoint(moved) @ rest)], -1)
    return np.concatenate([moved, broadcast_to(out.dtype.type(np.nan), rest.shape)], -1)


def _completion_vjp(g: Array, needed: Any, out: Array, basis: Array, known: int) -> list[Array]:
    g_rest, rest = g[..., known:], out[..., known:]
    if not _is_determined(basis, known):
        # Columns that nothing reads must not bring their NaN into a second derivative.
        rest = np.where(np.any(g_rest != 0, -2, keepdims=True), rest, stop_gradient(rest))
    pulled = g[..., :known] - conjugated(rest @ (g_rest.mT @ out[..., :known]))
    if not _is_determined(basis, known):
        terms = stop_gradient(rest).mT @ stop_gradient(g_rest)
        scale = np.max(np.abs(stop_gradient(g_rest)), (-2, -1), keepdims=True)
        spins = np.any(np.abs(terms - adjoint(terms)) > _NOISE * scale, (-2, -1), keepdims=True)
        pulled = pulled * np.where(spins, np.nan, 1.0)
    return [widened(pulled, basis.shape[-1])]


completion: Primitive = stacks.on_stacks(
    "completion",
    lambda basis, known: basis,
    lambda basis, known: Var.like(basis),
    jvp=_completion_jvp,
    vjp=_completion_vjp,
)
"""A unitary matrix as it is, with the columns after the `known` ones moving to stay orthogonal.

How several of them turn among themselves is an accident of LAPACK's algorithm. Reverse mode gives
NaN if the result depends on that; forward mode, which cannot tell, gives them NaN tangents.
"""


def completed(basis: Array, known: int) -> Array:
    return basis if known in (0, basis.shape[-1]) else completion(basis, known=known)
