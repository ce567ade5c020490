"""The matrix exponential, by scaling and squaring a Padé approximant (Higham, 2005)."""

from __future__ import annotations

from math import factorial
from typing import Any

import numpy as np
import scipy.linalg

from funcgrad.arrays.registry import implements
from funcgrad.core.ir import Array, Var
from funcgrad.core.recording import record
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.algebra.operands import doubled, require_square, rounded
from funcgrad.primitives.linalg.elimination import divide
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy.linalg._operands import lapack_dtype
from funcgrad.transforms.control.staging import make_while

_DEGREE = 13
_COEFFICIENTS = [
    factorial(2 * _DEGREE - n) / (factorial(n) * factorial(_DEGREE - n)) for n in range(_DEGREE + 1)
]
_REACH = 4.0
"""Within this norm the approximant, and its derivative too, are exact in double precision."""


def _pade(a: Array) -> Array:
    second = a @ a
    fourth = second @ second
    sixth, identity = second @ fourth, np.eye(a.shape[-1])

    def in_even_powers(c: list[float]) -> Array:
        high = sixth @ (c[6] * sixth + c[5] * fourth + c[4] * second)
        return high + c[3] * sixth + c[2] * fourth + c[1] * second + c[0] * identity

    even, odd = in_even_powers(_COEFFICIENTS[::2]), a @ in_even_powers(_COEFFICIENTS[1::2])
    return divide(even - odd, even + odd)


def _halvings(a: Array) -> Array:
    """How often to halve each matrix. The error depends on the norms of its powers, which for a
    nearly triangular one grow far more slowly than the powers of its norm."""
    sizes = np.abs(a)
    largest = np.max(sizes, (-2, -1), keepdims=True)
    usable = (largest > 0) & np.isfinite(largest)
    largest = np.where(usable, largest, 1)
    sizes, sums, roots = np.where(usable, sizes, 0) / largest, np.ones_like(a.real[..., :1, :]), []
    for power in range(1, 7):
        sums = sums @ sizes
        if power in (4, 6):
            roots.append(np.max(sums, -1, keepdims=True) ** (1 / power))
    return np.ceil(np.log2(np.maximum(largest * np.maximum(*roots) / _REACH, 1)))


def _squared_once(x: Array, remaining: Array) -> list[Array]:
    # A matrix that is done is zeroed before the product, which could otherwise overflow.
    active = x if x.ndim == 2 else np.where(remaining > 0, x, 0)
    return [x @ x if x.ndim == 2 else np.where(remaining > 0, active @ active, x), remaining - 1]


def _goes_on(x: Array, remaining: Array) -> list[Array]:
    return [np.any(remaining > 0)]


def _squared(*state: Array) -> Array:
    if isinstance(state[1], Tracer):
        types: Any = list(map(Var.like, state))
        test, body = (record(step, types, "expm")[0] for step in (_goes_on, _squared_once))
        return make_while(test, body, [], list(state))[0]
    while _goes_on(*state)[0]:
        state = tuple(_squared_once(*state))
    return state[0]


@implements(scipy.linalg.expm)
def expm(A: Array) -> Array:
    A = np.atleast_2d(A) if A.size == 1 else A
    require_square(A)
    (a,) = doubled(A)
    if a.shape[-1] < 2 or not a.size:
        return rounded(np.exp(a), lapack_dtype(A))
    halvings = _halvings(stop_gradient(a))
    return rounded(_squared(_pade(a * np.exp2(-halvings)), halvings), lapack_dtype(A))
