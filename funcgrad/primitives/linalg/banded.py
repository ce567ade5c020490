"""Banded systems, in time linear in their size. The layouts are LAPACK's, seen in C order:
`band[j, upper + i - j]` is the matrix's entry `[i, j]`, and each right-hand side is a row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.linalg import stacks


def _infer(band: Array, b: Array, upper: int) -> list[Var]:
    return [Var.like(b), stacks.stacked(band, (), stacks.FLAG)]


def _evaluate(band: Array, b: Array, upper: int) -> list[Array]:
    from scipy.linalg import lapack

    gbsv, lower = lapack.zgbsv if b.dtype.kind == "c" else lapack.dgbsv, band.shape[-1] - upper - 1

    def solve(band: np.ndarray, b: np.ndarray) -> list[Array]:
        *_, x, info = gbsv(lower, upper, np.pad(band, [(0, 0), (lower, 0)]).T, b.T)
        return [x.T, info != 0]

    return stacks.each_matrix(solve, _infer(band, b, upper), band, b)


def _delayed(x: Array, count: int) -> Array:
    """`x[..., i - count]` at `i`, and 0 beyond the ends."""
    size = x.shape[-1]
    zeros = np.zeros((*x.shape[:-1], min(abs(count), size)), x.dtype)
    if count < 0:
        return np.concatenate([x[..., -count:], zeros], -1)
    return np.concatenate([zeros, x[..., : max(size - count, 0)]], -1) if count else x


def _diagonals(band: Array, upper: int) -> list[tuple[Array, int]]:
    """Each diagonal by column, and how far it lies below the main one."""
    return [(band[..., place], place - upper) for place in range(band.shape[-1])]


def _jvp(tangents: Sequence[Array], outs: Any, band: Array, b: Array, upper: int) -> list[Array]:
    (d_band, db), x = tangents, outs[0]
    moved = [] if d_band is None else _diagonals(d_band, upper)
    shifts = [-_delayed(line[..., None, :] * x, depth) for line, depth in moved]
    return [banded_solve(band, stacks.total(db, *shifts), upper=upper)[0], None]


def _vjp(cotangents: Any, needed: Any, outs: Any, band: Array, b: Array, upper: int) -> list[Array]:
    lines = _diagonals(band, upper)
    transposed = np.stack([_delayed(*line) for line in reversed(lines)], -1)
    gb = banded_solve(transposed, cotangents[0], upper=len(lines) - upper - 1)[0]
    if not needed[0]:
        return [None, gb]
    return [-np.stack([np.sum(_delayed(gb, -depth) * outs[0], -2) for _, depth in lines], -1), gb]


banded_solve: Primitive = stacks.on_stacks(
    "banded_solve", _evaluate, _infer, jvp=_jvp, vjp=_vjp, multiple=True
)
"""The solutions, and whether the matrix is singular."""
