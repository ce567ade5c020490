"""Exponential and elliptic integrals, Lambert's W, and the orthogonal polynomials."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from funcgrad.arrays.registry import implements
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.ufuncs import elementwise
from funcgrad.scipy.special._derivatives import constant_in

exp1 = elementwise(special.exp1, lambda x: -np.exp(-x) / x)
expi = elementwise(special.expi, lambda x: np.exp(x) / x)


hyp0f1 = constant_in(
    elementwise(special.hyp0f1, None, lambda x, y: special.hyp0f1(x + 1, y) / x), "v"
)
hyp1f1 = constant_in(
    elementwise(
        special.hyp1f1, None, None, lambda x, y, z: x / y * special.hyp1f1(x + 1, y + 1, z)
    ),
    "a",
    "b",
)
hyp2f1 = constant_in(
    elementwise(
        special.hyp2f1,
        *[None] * 3,
        lambda x, y, z, w: x * y / z * special.hyp2f1(x + 1, y + 1, z + 1, w),
    ),
    *"abc",
)


def _elliptic_derivative(m: Array, order: int, top: float) -> Array:
    """A derivative of π/2 ₂F₁(top, 1/2; 1; m), which unlike the usual formula is exact at 0."""
    factor = special.poch(top, order) * special.poch(0.5, order) / math.factorial(order)
    return float(math.pi / 2 * factor) * special.hyp2f1(top + order, 0.5 + order, 1 + order, m)


_elliptic: Elementwise = Elementwise(
    "elliptic_derivative",
    lambda m, order, top: _elliptic_derivative(m, order, top).astype(m.dtype),
    lambda m, order, top: m,
    [lambda x, order, top: _elliptic(x, order=order + 1, top=top)],
)
ellipk = elementwise(special.ellipk, lambda x: _elliptic(x, order=1, top=0.5))
ellipe = elementwise(special.ellipe, lambda x: _elliptic(x, order=1, top=-0.5))

_lambertw = Elementwise(
    "lambertw",
    lambda z, k, tol: special.lambertw(z, k, tol),
    lambda z, k, tol: z,
    [lambda out: np.exp(-out) / (1 + out), None],
)
wrightomega = elementwise(special.wrightomega, lambda out: out / (1 + out))


@implements(special.lambertw, ordered=True)
def lambertw(z: Array, k: Array = 0, tol: float = 1e-8) -> Array:
    return _lambertw(cast(z, np.complex128), cast(k, np.int64), tol=tol)


def _lowered(n: Array, formula: Callable[[Array], Array]) -> Array:
    """`formula(n - 1)`, and 0 for the constant polynomial."""
    return np.where(n == 0, 0, formula(np.where(n == 0, 0, n - 1)))


def _polynomials(function: np.ufunc, derivative: Callable[[Array, Array], Array]) -> None:
    """`derivative(n - 1, x)` is the derivative of the polynomial of degree n."""
    primitive = elementwise(function, None, lambda x, y: _lowered(x, lambda n: derivative(n, y)))
    constant_in(primitive, "n")


_polynomials(special.eval_hermite, lambda n, x: 2 * (n + 1) * special.eval_hermite(n, x))
_polynomials(special.eval_hermitenorm, lambda n, x: (n + 1) * special.eval_hermitenorm(n, x))
_polynomials(special.eval_laguerre, lambda n, x: -special.eval_genlaguerre(n, 1, x))
_polynomials(
    special.eval_chebyt,
    lambda n, x: np.abs(n + 1) * special.eval_gegenbauer(np.abs(n + 1) - 1, 1, x),
)
_polynomials(
    special.eval_legendre,
    lambda n, x: special.eval_gegenbauer(np.where(n < -1, -n - 3, n), 1.5, x),
)
eval_genlaguerre = constant_in(
    elementwise(
        special.eval_genlaguerre,
        None,
        None,
        lambda x, y, z: _lowered(x, lambda n: -special.eval_genlaguerre(n, y + 1, z)),
    ),
    "n",
    "alpha",
)
eval_gegenbauer = constant_in(
    elementwise(
        special.eval_gegenbauer,
        None,
        None,
        lambda x, y, z: _lowered(x, lambda n: 2 * y * special.eval_gegenbauer(n, y + 1, z)),
    ),
    "n",
    "alpha",
)
