"""Bessel functions, plain, modified and spherical. They are differentiable in their argument."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from funcgrad.arrays.registry import implements, unsupported_option
from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast, result_type
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.ufuncs import elementwise
from funcgrad.scipy.special._derivatives import constant_in, piecewise, polynomial

_FAR = 30


def _any_order(function: np.ufunc, below: float, above: float) -> Elementwise:
    """The derivative is a weighted sum of the neighbouring orders, and so is finite at 0."""

    def derivative(x: Array, y: Array) -> Array:
        return below * function(x - 1, y) + above * function(x + 1, y)

    return constant_in(elementwise(function, None, derivative), "v")


jv = _any_order(special.jv, 0.5, -0.5)
yv = _any_order(special.yv, 0.5, -0.5)
iv = _any_order(special.iv, 0.5, 0.5)
kv = _any_order(special.kv, -0.5, -0.5)
yn = _any_order(special.yn, 0.5, -0.5)
hankel1 = _any_order(special.hankel1, 0.5, -0.5)
hankel2 = _any_order(special.hankel2, 0.5, -0.5)

j0 = elementwise(special.j0, lambda x: -special.j1(x))
j1 = elementwise(special.j1, lambda x: (special.j0(x) - special.jv(2, x)) / 2)
y0 = elementwise(special.y0, lambda x: -special.y1(x))
y1 = elementwise(special.y1, lambda x, out: special.y0(x) - out / x)
i0 = elementwise(special.i0, lambda x: special.i1(x))
i1 = elementwise(special.i1, lambda x: (special.i0(x) + special.iv(2, x)) / 2)
k0 = elementwise(special.k0, lambda x: -special.k1(x))
k1 = elementwise(special.k1, lambda x, out: -special.k0(x) - out / x)


def _far_derivative(order: int, sign: int, x: Array) -> Array:
    """The derivative of Hankel's series for exp(-x) I(x) (`sign` -1) or exp(x) K(x) (`sign` 1).

    The recurrences would find it as a small difference of terms that are `x` times as large.
    """
    term, coefficients = (math.pi**sign / 2) ** 0.5, []
    for n in range(20):
        coefficients.append(-(n + 0.5) * term)
        term *= sign * (4 * order**2 - (2 * n + 1) ** 2) / (8 * n + 8)
    return polynomial(coefficients, 1 / x) / x / np.sqrt(x)


def _scaled_i(function: np.ufunc, order: int, near: Callable[[Array], Array]) -> Elementwise:
    def far(x: Array) -> Array:
        return (1 if order else np.sign(x)) * _far_derivative(order, -1, np.abs(x))

    return elementwise(function, lambda x: piecewise(np.abs(x) > _FAR, x, (far, _FAR), (near, 1)))


def _scaled_k(function: np.ufunc, order: int, near: Callable[[Array], Array]) -> Elementwise:
    far = (lambda x: _far_derivative(order, 1, x), _FAR)
    return elementwise(function, lambda x: piecewise(x > _FAR, x, far, (near, 1)))


i0e = _scaled_i(special.i0e, 0, lambda x: special.i1e(x) - np.sign(x) * special.i0e(x))
i1e = _scaled_i(
    special.i1e, 1, lambda x: (special.i0e(x) + special.ive(2, x)) / 2 - np.sign(x) * special.i1e(x)
)
k0e = _scaled_k(special.k0e, 0, lambda x: special.k0e(x) - special.k1e(x))
k1e = _scaled_k(special.k1e, 1, lambda x: special.k1e(x) * (1 - 1 / x) - special.k0e(x))


def _ive_derivative(x: Array, y: Array, out: Array) -> Array:
    return (special.ive(x - 1, y) + special.ive(x + 1, y)) / 2 - np.sign(y) * out


def _real_only(function: np.ufunc) -> None:
    """exp(-|Re z|) is not analytic, so a complex argument has no single derivative."""
    real = IMPLEMENTATIONS[function]

    def apply(v: Any, z: Any) -> Array:
        if result_type(v, z).kind == "c":
            fix = "Write iv(v, z) * np.exp(-abs(z.real))."
            raise unsupported_option(function, "complex numbers", fix)
        return real(v, z)

    IMPLEMENTATIONS[function] = apply


ive = constant_in(elementwise(special.ive, None, _ive_derivative), "v")
_real_only(special.ive)
kve = constant_in(
    elementwise(
        special.kve,
        None,
        lambda x, y, out: out - (special.kve(x - 1, y) + special.kve(x + 1, y)) / 2,
    ),
    "v",
)


def _spherical(function: Callable[..., Array], below: int, above: int) -> None:
    def partial(x: Array, y: Array) -> Array:
        lower, higher = primitive(np.maximum(x - 1, 0), y), primitive(x + 1, y)
        return (below * x * lower + above * (x + 1) * higher) / (2 * x + 1)

    primitive: Elementwise = Elementwise(
        function.__name__,
        lambda n, z: np.asarray(function(n, z))[()],
        lambda n, z: z,
        [None, partial],
    )

    @implements(function, ordered=True)
    def composite(n: Array, z: Array, derivative: bool = False) -> Array:
        n, z = cast(n, np.int64), cast(z, np.result_type(z.dtype, np.float64))
        return partial(n, z) if derivative else primitive(n, z)


_spherical(special.spherical_jn, 1, -1)
_spherical(special.spherical_yn, 1, -1)
