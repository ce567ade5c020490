"""Algebraic Riccati equations. SciPy solves them, and the equations give the derivatives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg

from funcgrad.arrays.registry import implements
from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra.operands import doubled
from funcgrad.scipy.linalg._operands import square
from funcgrad.transforms.callbacks import callback
from funcgrad.transforms.implicit_function import implicit


def _continuous(x: Any, a: Any, b: Any, q: Any, r: Any) -> Any:
    return a.conj().T @ x + x @ a - x @ b @ np.linalg.solve(r, b.conj().T @ x) + q


def _discrete(x: Any, a: Any, b: Any, q: Any, r: Any) -> Any:
    gain = np.linalg.solve(r + b.conj().T @ x @ b, b.conj().T @ x @ a)
    return a.conj().T @ x @ (a - b @ gain) - x + q


def _register(function: Any, residual: Callable[..., Any]) -> None:
    @implements(function)
    def solve(a: Array, b: Array, q: Array, r: Array, *, balanced: bool = True) -> Array:
        @implicit(residual)
        def solution(*matrices: Any) -> Any:
            return callback(lambda *xs: function(*xs, balanced=balanced), like, *matrices)

        matrices = doubled(square(a), np.atleast_2d(b), square(q), square(r))
        like = np.zeros(matrices[0].shape, matrices[0].dtype)
        return unwrap(solution(*map(wrap, matrices)))


_register(scipy.linalg.solve_continuous_are, _continuous)
_register(scipy.linalg.solve_discrete_are, _discrete)
