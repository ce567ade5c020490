"""Determinants. Their derivatives are cofactors, which exist at singular matrices too."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.linalg import stacks
from funcgrad.primitives.linalg.elimination import divide, identity_like
from funcgrad.primitives.linalg.singular import svd
from funcgrad.primitives.linalg.stacks import adjoint, conjugated, diagonal, on_diagonal
from funcgrad.primitives.shapes import broadcast_to


def _cofactors(a: Array) -> Array:
    """Up to 3 x 3 they are written out, which is quick and exact at every order."""
    size = a.shape[-1]
    if size < 2:
        return broadcast_to(a.dtype.type(1), a.shape)
    if size == 2:
        return a[..., ::-1, ::-1] * np.array([[1.0, -1.0], [-1.0, 1.0]])
    if size == 3:
        rows = np.concatenate([a[..., 1:, :], a[..., :2, :]], -2)
        ring = np.concatenate([rows[..., 1:], rows[..., :2]], -1)
        return ring[..., :3, :3] * ring[..., 1:, 1:] - ring[..., :3, 1:] * ring[..., 1:, :3]
    return cofactors(a)


det: Primitive = stacks.on_stacks(
    "det",
    np.linalg.det,
    lambda a: stacks.stacked(a, ()),
    jvp=lambda tangents, out, a: np.sum(_cofactors(a) * tangents[0], (-2, -1)),
    vjp=lambda g, needed, out, a: [np.expand_dims(g, (-2, -1)) * _cofactors(a)],
    mask=stacks.number_mask,
)


def _products_of_others(s: Array) -> Array:
    """Along the last axis, the product of all elements but each one. It never divides."""
    one = np.ones((*s.shape[:-1], 1))
    before = np.cumprod(np.concatenate([one, s[..., :-1]], -1), -1)
    return before * np.cumprod(np.concatenate([one, s[..., :0:-1]], -1), -1)[..., ::-1]


def cofactors_by_svd(a: Array, direction: Array | None = None) -> Array:
    """The cofactors, or their derivative in one direction, from those of a diagonal matrix."""
    u, s, vh = svd(a, full=False)
    if direction is None:
        inner = stacks.from_diagonal(_products_of_others(s))
    else:
        is_diagonal, change = on_diagonal(s.shape[-1]), adjoint(u) @ direction @ adjoint(vh)
        pairs = _products_of_others(np.where(is_diagonal, 1, s[..., None, :]))
        pairs = np.where(is_diagonal, 0, pairs)
        own = np.sum(pairs * diagonal(change)[..., None, :], -1)
        inner = stacks.from_diagonal(own) - pairs * change.mT
    return np.expand_dims(det(u @ vh), (-2, -1)) * (conjugated(u) @ inner @ conjugated(vh))


def cofactors_by_rows(a: Array, *directions: Array) -> Array:
    """A derivative from those of one order less: a cofactor is linear in each other row."""
    is_row = on_diagonal(a.shape[-1])[:, :, None]
    replaced = np.where(is_row, directions[0][..., None, :, :], a[..., None, :, :])
    rest = [np.where(is_row, 0, direction[..., None, :, :]) for direction in directions[1:]]
    return np.sum(np.where(is_row, 0, cofactors(replaced, *rest)), -3)


def _evaluate_cofactors(a: Array, *directions: Array) -> Array:
    if len(directions) > 1:
        return cofactors_by_rows(a, *directions)
    with np.errstate(all="ignore"):
        # The errors of the two factors cancel, so this is accurate right up to singularity.
        if not directions and np.all((value := np.linalg.det(a)) != 0):
            quick = value[..., None, None] * np.linalg.inv(a).mT
            if np.isfinite(quick).all():
                return quick
        return cofactors_by_svd(a, *directions)


def _cofactors_jvp(tangents: Sequence[Array], out: Array, a: Array, *directions: Array) -> Array:
    return stacks.total(*[
        cofactors(a, *_others(directions, place), tangent)
        for place, tangent in enumerate(tangents)
        if tangent is not None
    ])  # fmt: skip


def _cofactors_vjp(g: Array, needed: Any, out: Array, a: Array, *directions: Array) -> list[Array]:
    return [
        cofactors(a, *_others(directions, place), g) if is_needed else None
        for place, is_needed in enumerate(needed)
    ]


def _others(directions: Sequence[Array], place: int) -> list[Array]:
    """The directions, less the one that is operand number `place`."""
    return [direction for n, direction in enumerate(directions, 1) if n != place]


cofactors: Primitive = stacks.on_stacks(
    "cofactors",
    _evaluate_cofactors,
    lambda a, *directions: Var.like(a),
    jvp=_cofactors_jvp,
    vjp=_cofactors_vjp,
)
"""`cofactors(a, *directions)` is the gradient of `det`, differentiated along each direction.
Derivatives commute, so that one family holds both modes of every order."""


def _log_derivative(a: Array) -> Array:
    return divide(a, identity_like(a), transposed=True)


def _slogdet_jvp(tangents: Sequence[Array], outs: Sequence[Array], a: Array) -> list[Array]:
    growth = np.sum(_log_derivative(a) * tangents[0], (-2, -1))
    return [1j * growth.imag * outs[0] if a.dtype.kind == "c" else None, growth.real]


def _slogdet_vjp(cotangents: Any, needed: Any, outs: Sequence[Array], a: Array) -> list[Array]:
    g_sign, g = cotangents
    if g_sign is not None and a.dtype.kind == "c":
        g = stacks.total(g, 1j * (g_sign * outs[0]).imag)
    return [None if g is None else np.expand_dims(g, (-2, -1)) * _log_derivative(a)]


slogdet: Primitive = stacks.on_stacks(
    "slogdet",
    lambda a: list(np.linalg.slogdet(a)),
    lambda a: [stacks.stacked(a, ()), stacks.stacked(a, (), stacks.REAL)],
    jvp=_slogdet_jvp,
    vjp=_slogdet_vjp,
    multiple=True,
)
