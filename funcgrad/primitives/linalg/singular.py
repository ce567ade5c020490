"""The singular value decomposition, and the pseudoinverse.

The rules are stated for a tall matrix `u * s @ adjoint(v)`; a wide one is the adjoint of that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.linalg import gaps, stacks
from funcgrad.primitives.linalg.orthogonal import widened
from funcgrad.primitives.linalg.stacks import REAL, adjoint, conjugated, diagonal, on_diagonal


def _infer_svd(a: Array, full: bool) -> list[Var]:
    rows, columns = a.shape[-2:]
    count = min(rows, columns)
    return [
        stacks.stacked(a, (rows, rows if full else count)),
        stacks.stacked(a, (count,), REAL),
        stacks.stacked(a, (columns if full else count, columns)),
    ]


def _evaluate_svd(a: Array, full: bool) -> list[Array]:
    return stacks.without_raising(
        lambda a: np.linalg.svd(stacks.finite(a), full), _infer_svd(a, full), a
    )


def _sums(s: Array) -> Array:
    return s[..., None, :] + s[..., :, None]


def _phases(v: Array) -> Array:
    """Reduction to a real bidiagonal matrix leaves the first row of the shorter vectors alone."""
    return gaps.phase_weights(v, gaps.in_row(v, 0))


def _tall_jvp(da: Array, u: Array, s: Array, v: Array) -> tuple[Array, Array, Array]:
    moved = da @ v
    coupling = adjoint(u) @ moved
    together = gaps.tangent_over_gaps((coupling + adjoint(coupling)) / 2, s)
    apart = gaps.over_positive((coupling - adjoint(coupling)) / 2, _sums(s))
    # The diagonal of `apart` is a change of phase between u and v, all of which u takes.
    is_diagonal = on_diagonal(s.shape[-1])
    du = u @ (together + np.where(is_diagonal, 2 * apart, apart))
    dv = v @ (together - np.where(is_diagonal, 0, apart))
    if u.shape != v.shape:
        du = du + gaps.over_positive(moved - u @ coupling, s[..., None, :])
    if u.dtype.kind == "c":
        turn = gaps.turn(_phases(v), dv)
        du, dv = du + u * turn, dv + v * turn
    return du, diagonal(coupling).real, dv


def _svd_jvp(tangents: Sequence[Array], outs: Sequence[Array], a: Array, full: bool) -> list[Array]:
    (left, s, right), count = outs, min(a.shape[-2:])
    u, v = left[..., :count], adjoint(right[..., :count, :])
    if a.shape[-2] >= a.shape[-1]:
        du, ds, dv = _tall_jvp(tangents[0], u, s, v)
    else:
        dv, ds, du = _tall_jvp(adjoint(tangents[0]), v, s, u)
    return [widened(du, left.shape[-1]), ds, adjoint(widened(dv, right.shape[-2]))]


class _Turns(NamedTuple):
    """The cotangents of the ways in which the vectors can turn, before any division."""

    together: Array
    opposed: Array
    outside: Array | None
    """Of `u`, out of its own span."""
    terms: Array
    values: Array | None
    """The cotangent of the singular values."""


def _turns(gu: Array, gs: Array | None, gv: Array, u: Array, v: Array) -> _Turns:
    """For conjugated cotangents, in terms of which a transpose is an adjoint."""
    if u.dtype.kind == "c":
        overlap = np.sum(np.conjugate(gu) * u, -2) + np.sum(np.conjugate(gv) * v, -2)
        gv = gv + gaps.turn_cotangent(_phases(v), overlap)
    left, right = adjoint(u) @ gu, adjoint(v) @ gv
    spin_left, spin_right = (left - adjoint(left)) / 2, (right - adjoint(right)) / 2
    return _Turns(
        spin_left + spin_right,
        spin_left + np.where(on_diagonal(v.shape[-1]), spin_left, -spin_right),
        None if u.shape == v.shape else gu - u @ left,
        np.concatenate([left, right], -2),
        gs,
    )


def _tall_vjp(turns: Sequence[_Turns], u: Array, s: Array, v: Array) -> Array:
    """`turns` has those of the cotangent, and then of a `Splitting` if there is one."""
    (own, *extra), gs = turns, turns[0].values
    together = gaps.cotangent_over_gaps(own.together, own.terms, s, gs)
    opposed = gaps.over_positive(own.opposed, _sums(s))
    outside = None if own.outside is None else gaps.over_positive(own.outside, s[..., None, :])
    if extra:
        rate = gaps.splitting_direction(s)
        generic, change = (gaps.of_pairs(x.together, x.terms) for x in extra)
        together = gaps.limit_over_gaps(together, s, generic, change, extra[0].values)
        generic, change = (gaps.of_pairs(x.opposed, x.terms) for x in extra)
        opposed = gaps.limit_at(_sums(s) == 0, opposed, generic, change, _sums(rate))
        if outside is not None:
            generic, change = (gaps.Numerator(x.outside, np.float64(0)) for x in extra)
            outside = gaps.limit_at(s[..., None, :] == 0, outside, generic, change, rate)
    inner = stacks.total(together, opposed, None if gs is None else stacks.from_diagonal(gs))
    return stacks.total(u @ inner, outside) @ adjoint(v)


def _values_pullback(g: Array, u: Array, s: Array, v: Array) -> Array:
    u, v = (gaps.weighted_columns(vectors, s, g) for vectors in (u, v))
    return (conjugated(u) * g[..., None, :]) @ v.mT


def _svd_vjp(
    cotangents: Any,
    needed: Any,
    outs: Any,
    a: Array,
    full: bool,
    splitting: gaps.Splitting | None = None,
) -> list[Array]:
    (g_left, gs, g_right), (left, s, right), count = cotangents, outs, min(a.shape[-2:])
    u, v = left[..., :count], adjoint(right[..., :count, :])
    if g_left is None and g_right is None:
        return [_values_pullback(gs, u, s, v)]
    is_tall = a.shape[-2] >= a.shape[-1]

    def turns_of(g_left: Array | None, gs: Array | None, g_right: Array | None) -> _Turns:
        gu = zeros_like(u) if g_left is None else conjugated(g_left[..., :count])
        gv = zeros_like(v) if g_right is None else g_right[..., :count, :].mT
        return _turns(gu, gs, gv, u, v) if is_tall else _turns(gv, gs, gu, v, u)

    turns = [turns_of(*each) for each in (cotangents, *(splitting or ()))]
    if is_tall:
        return [conjugated(_tall_vjp(turns, u, s, v))]
    return [_tall_vjp(turns, v, s, u).mT]


svd: Primitive = stacks.on_stacks(
    "svd", _evaluate_svd, _infer_svd, jvp=_svd_jvp, vjp=_svd_vjp, multiple=True
)
"""`u`, `s` and `vh`. The extra vectors of a `full` one get their derivatives from `completed`."""
svd.ties = gaps.Ties(values=1, zeros_count=True)


def _evaluate_svdvals(a: Array) -> Array:
    types = [_infer_svd(a, False)[1]]
    return stacks.without_raising(lambda a: [np.linalg.svdvals(stacks.finite(a))], types, a)[0]


def _svdvals_forward(tangents: Sequence[Array], a: Array) -> tuple[Array, Array]:
    u, s, vh = svd(a, full=False)
    return s, np.sum(conjugated(u) * (tangents[0] @ adjoint(vh)), -2).real


def _svdvals_reverse(needed: Any, a: Array) -> tuple[Array, Any]:
    u, s, vh = svd(a, full=False)
    return s, lambda g: [_values_pullback(g, u, s, adjoint(vh))]


svdvals: Primitive = stacks.on_stacks(
    "svdvals",
    _evaluate_svdvals,
    lambda a: _infer_svd(a, False)[1],
    forward=_svdvals_forward,
    reverse=_svdvals_reverse,
)


def _pseudoinverse_derivative(da: Array, a: Array, x: Array) -> Array:
    """Golub and Pereyra's formula, grouped so that no product is square in the longer side."""
    if a.shape[-2] < a.shape[-1]:
        return _pseudoinverse_derivative(da.mT, a.mT, x.mT).mT
    flipped = adjoint(da)
    outside = flipped - (flipped @ a) @ x
    within = flipped @ adjoint(x)
    return (x @ adjoint(x)) @ outside + (within - (x @ a) @ within - x @ da) @ x


def _pseudoinverse_jvp(tangents: Sequence[Array], out: Array, a: Array, x: Array) -> Array:
    return None if tangents[0] is None else _pseudoinverse_derivative(tangents[0], a, out)


pseudoinverse: Primitive = stacks.on_stacks(
    "pseudoinverse", lambda a, x: x, lambda a, x: Var.like(x), jvp=_pseudoinverse_jvp
)
"""`pseudoinverse(a, x)` is `x`, the pseudoinverse of `a` found as a constant, with its derivatives
at constant rank. They need no singular vectors, and so hold at repeated singular values."""


def _fitted_jvp(
    tangents: Sequence[Array], out: Array, a: Array, b: Array, inverse: Array, x: Array
) -> Array:
    """The formula above times `b`, grouped so that every product is as narrow as `b`."""
    da, db = tangents[:2]
    if da is None:
        return None if db is None else inverse @ db
    free = adjoint(da) @ (adjoint(inverse) @ out)
    moved = adjoint(inverse) @ (adjoint(da) @ (b - a @ out)) - da @ out - a @ free
    return inverse @ stacks.total(moved, db) + free


fitted: Primitive = stacks.on_stacks(
    "fitted", lambda a, b, inverse, x: x, lambda a, b, inverse, x: Var.like(x), jvp=_fitted_jvp
)
"""`fitted(a, b, inverse, x)` is `x`, which is `inverse @ b` found as a constant. `a` and `b` take
the derivative, and `inverse`, the pseudoinverse of `a`, serves only the higher orders."""
