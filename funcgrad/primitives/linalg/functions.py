"""Sylvester's equation, and the square root and logarithm of a matrix.

SciPy finds all three from Schur forms. Their derivatives need no eigenvectors, and so hold at
repeated eigenvalues.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive, Rule
from funcgrad.primitives.casts import cast
from funcgrad.primitives.linalg import stacks
from funcgrad.primitives.linalg.stacks import COMPLEX
from funcgrad.primitives.logic import stop_gradient


def _by_scipy(name: str, infer: Rule, **rules: Any) -> Primitive:
    def routine(*matrices: np.ndarray) -> list[Array]:
        from scipy import linalg

        return [getattr(linalg, name)(*map(stacks.finite, matrices))]

    def evaluate(*operands: Array) -> Array:
        return stacks.each_matrix(routine, [infer(*operands)], *operands)[0]

    return stacks.on_stacks(name, evaluate, infer, **rules)


def _sylvester_jvp(tangents: Sequence[Array], x: Array, a: Array, b: Array, q: Array) -> Array:
    da, db, dq = tangents
    shifts = None if da is None else -(da @ x), None if db is None else -(x @ db)
    return sylvester(a, b, stacks.total(dq, *shifts))


def _sylvester_vjp(g: Array, needed: Any, x: Array, a: Array, b: Array, q: Array) -> list[Array]:
    gq = sylvester(a.mT, b.mT, g)
    return [-(gq @ x.mT) if needed[0] else None, -(x.mT @ gq) if needed[1] else None, gq]


sylvester: Primitive = _by_scipy(
    "solve_sylvester", lambda a, b, q: Var.like(q), jvp=_sylvester_jvp, vjp=_sylvester_vjp
)
"""The `x` with `a @ x + x @ b = q`."""


def _always_complex(a: Array) -> Var:
    return Var(a.shape, COMPLEX)


square_root: Primitive = _by_scipy(
    "sqrtm",
    _always_complex,
    jvp=lambda tangents, x, a: sylvester(x, x, cast(tangents[0], COMPLEX)),
    vjp=lambda g, needed, x, a: [sylvester(x.mT, x.mT, g)],
)


def _largest(a: Array) -> Array:
    return np.max(np.abs(stop_gradient(a)), (-2, -1), keepdims=True, initial=0)


def _logarithm_derivative(a: Array, direction: Array) -> Array:
    """A function of `[[a, direction], [0, a]]` has its derivative in the upper right corner."""
    if direction.dtype != a.dtype:  # Made complex, a negative eigenvalue might cross the cut.
        return _logarithm_derivative(a, direction.real) + 1j * _logarithm_derivative(
            a, direction.imag
        )
    size, scale = a.shape[-1], _largest(direction) / _largest(a)
    scale = np.where(scale == 0, 1, scale)
    rows = [a, direction / scale], [np.zeros(a.shape), a]
    block = np.concatenate([np.concatenate(row, -1) for row in rows], -2)
    return scale * logarithm(block)[..., :size, size:]


logarithm: Primitive = _by_scipy(
    "logm",
    _always_complex,
    jvp=lambda tangents, x, a: _logarithm_derivative(a, tangents[0]),
    vjp=lambda g, needed, x, a: [_logarithm_derivative(a.mT, g)],
)
