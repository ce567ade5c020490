"""The LU factorisation with partial pivoting, and general linear systems solved by it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.linalg import stacks
from funcgrad.primitives.linalg.triangular import left_divide, right_divide
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.reductions import INDEX
from funcgrad.primitives.shapes import broadcast_to

_TINY = 2.0**-1000
"""The reciprocal of anything much smaller overflows."""


def _infer_lu(a: Array) -> list[Var]:
    steps = min(a.shape[-2:])
    return [Var.like(a), stacks.stacked(a, (steps,), INDEX), stacks.stacked(a, (), stacks.FLAG)]


def _swap(rows: np.ndarray, step: int, others: np.ndarray) -> None:
    """In each example (the first axis), exchanges row `step` with that example's other row."""
    each = np.arange(len(rows))
    rows[each, others], rows[:, step] = rows[:, step].copy(), rows[each, others]


def over_pivot(x: Array, pivot: Array) -> Array:
    """`x * (1 / pivot)`, as LAPACK rounds it. A pivot of 0 has only zeros below it to divide."""
    scale = np.where(np.abs(pivot) < _TINY, 1 / _TINY, 1.0)
    return (x * scale) * (1 / np.where(pivot == 0, 1, pivot * scale))


def _eliminate_all(a: np.ndarray) -> list[Array]:
    """Products are summed before they are subtracted, to round as OpenBLAS does."""
    work = np.array(a).reshape(-1, *a.shape[-2:])
    pivots, owed = np.empty((len(work), min(a.shape[-2:])), INDEX), np.zeros_like(work)
    with np.errstate(all="ignore"):
        for step in range(pivots.shape[1]):
            column, rest = work[:, step:, step], slice(step + 1, None)
            column -= owed[:, step:, step]
            pivots[:, step] = step + np.argmax(abs(column.real) + abs(column.imag), axis=1)
            for rows in (work, owed):
                _swap(rows, step, pivots[:, step])
            work[:, step, rest] -= owed[:, step, rest]
            work[:, rest, step] = over_pivot(work[:, rest, step], work[:, step, step, None])
            owed[:, rest, rest] += work[:, rest, step, None] * work[:, step, None, rest]
    packed = work.reshape(a.shape)
    return [packed, pivots.reshape(*a.shape[:-2], -1), (stacks.diagonal(packed) == 0).any(-1)]


def _eliminate(a: np.ndarray) -> list[Array]:
    from scipy.linalg import lapack

    packed, pivots, info = (lapack.zgetrf if a.dtype.kind == "c" else lapack.dgetrf)(a)
    return [packed, pivots.astype(INDEX), np.bool_(info)]


def _evaluate_lu(a: Array) -> list[Array]:
    if a.size and a.ndim == 2:
        return _eliminate(a)
    if a.size and stacks.is_crowded(a):
        return _eliminate_all(a)
    return stacks.each_matrix(_eliminate, _infer_lu(a), a)


def unpacked(packed: Array) -> tuple[Array, Array]:
    """The two triangular factors that `lu` stores in one matrix."""
    rows, steps = packed.shape[-2], min(packed.shape[-2:])
    lower = np.tril(packed[..., :steps], -1) + np.eye(rows, steps)
    return lower, np.triu(packed[..., :steps, :])


def _lu_jvp(tangents: Sequence[Array], outs: Sequence[Array], a: Array) -> list[Array]:
    packed, pivots, _ = outs
    (rows, columns), steps = a.shape[-2:], pivots.shape[-1]
    da = take_rows(tangents[0], row_order(pivots, rows=rows))
    lower, upper = unpacked(packed)
    square = packed[..., :steps, :steps]
    top = left_divide(square, da[..., :steps, :], lower=True, unit=True)
    # The last pivot of a square or wide matrix divides nothing, and may well be zero.
    used = steps - (rows <= columns)
    inner = np.tril(right_divide(top[..., :used], square[..., :used, :used], lower=False), -1)
    d_upper = np.triu(top - inner @ upper[..., :used, :])
    d_lower = lower[..., :steps, :] @ inner
    if rows > columns:
        rest = da[..., steps:, :] - lower[..., steps:, :] @ d_upper
        return [np.concatenate([d_lower + d_upper, right_divide(rest, square, lower=False)], -2)]
    return [np.concatenate([d_lower + d_upper[..., :used], d_upper[..., used:]], -1)]


lu: Primitive = stacks.on_stacks(
    "lu",
    _evaluate_lu,
    _infer_lu,
    jvp=lambda *args: [*_lu_jvp(*args), None, None],
    multiple=True,
)
"""Both factors in one matrix, the row that each step swapped in, and whether a pivot is zero."""


def _evaluate_row_order(pivots: Array, rows: int, inverse: bool = False) -> Array:
    count = int(np.prod(pivots.shape[:-1]))
    order = np.tile(np.arange(rows, dtype=INDEX), (count, 1))
    for step, others in enumerate(pivots.reshape(count, pivots.shape[-1]).T):
        _swap(order, step, others)
    return (order.argsort() if inverse else order).reshape(*pivots.shape[:-1], rows)


row_order: Primitive = stacks.on_stacks(
    "row_order",
    _evaluate_row_order,
    lambda pivots, rows, **_: Var((*pivots.shape[:-1], rows), INDEX),
)
"""The permutation that results from the swaps of `lu`: `a[row_order] = lower @ upper`.
With `inverse`, the one that puts the rows back."""


def take_rows(a: Array, order: Array) -> Array:
    places = np.indices(a.shape[:-2], INDEX, sparse=True)
    return gather(a, *[place[..., None] for place in places], order)


def _evaluate_solve(a: Array, b: Array, *factors: Array, transposed: bool) -> Array:
    from scipy.linalg import lapack

    getrs = lapack.zgetrs if a.dtype.kind == "c" else lapack.dgetrs
    if not b.size:
        return b
    if a.ndim == 2:
        return getrs(*factors, b, trans=transposed)[0]
    if stacks.is_crowded(a):
        try:  # Factoring again in NumPy's own loop is quicker than a loop in Python.
            return np.linalg.solve(a.mT if transposed else a, b)
        except np.linalg.LinAlgError:
            pass
    return stacks.each_matrix(lambda *xs: getrs(*xs, trans=transposed)[:1], [b], *factors, b)[0]


def _solve_jvp(
    tangents: Sequence[Array], x: Array, a: Array, b: Array, *factors: Array, transposed: bool
) -> Array:
    da, db = tangents[:2]
    if da is not None:
        shift = (da.mT if transposed else da) @ x
        db = -shift if db is None else db - shift
    return None if db is None else lu_solve(a, db, *factors, transposed=transposed)


def _solve_vjp(
    g: Array, needed: Any, x: Array, a: Array, b: Array, *factors: Array, transposed: bool
) -> list[Array]:
    gb, ga = lu_solve(a, g, *factors, transposed=not transposed), None
    if needed[0]:
        ga = stacks.product(x, -gb.mT) if transposed else stacks.product(-gb, x.mT)
    return [ga, gb, None, None]


lu_solve: Primitive = stacks.solver("lu_solve", _evaluate_solve, jvp=_solve_jvp, vjp=_solve_vjp)
"""`lu_solve(a, b, packed, pivots)` is the `x` with `a @ x = b`, or `a.mT @ x = b` if `transposed`.

The factors give the value and `a` takes the derivative, so no order factors the matrix again.
"""


def factored(a: Array) -> list[Array]:
    """The results of `lu`, as constants."""
    return lu(stop_gradient(a))


def divide(a: Array, b: Array, transposed: bool = False) -> Array:
    """`inv(a) @ b`, with infinities or NaN and no error where `a` is singular."""
    return lu_solve(a, b, *factored(a)[:2], transposed=transposed)


def identity_like(a: Array) -> Array:
    return broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape)
