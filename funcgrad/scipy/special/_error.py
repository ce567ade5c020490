"""The error function, the normal distribution function, their relatives and their inverses."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.primitives.ufuncs import elementwise
from funcgrad.scipy.special._derivatives import piecewise, polynomial

ROOT_PI, ROOT_TWO, ROOT_TWO_PI = math.sqrt(math.pi), math.sqrt(2), math.sqrt(2 * math.pi)

_FAR = 8
_TAIL = [float(math.prod(range(1, 2 * n + 2, 2))) for n in range(24)]


def _tail(x: Array, sign: int) -> Array:
    """The sum over n > 0 of (2n - 1)!! (sign / 2x²)^n, which is asymptotic for large x.

    It is what remains of derivatives such as `2x erfcx(x) - 2/√π` once their leading terms cancel.
    """
    small = (sign / 2) * (1 / x) ** 2
    return small * polynomial(_TAIL, small)


def _erfcx_derivative(x: Array) -> Array:
    return piecewise(
        (np.abs(x) > _FAR) & (x.real > 0),
        x,
        (lambda x: (2 / ROOT_PI) * _tail(x, -1), _FAR),
        (lambda x: 2 * x * special.erfcx(x) - 2 / ROOT_PI, 0),
    )


def _dawsn_derivative(x: Array) -> Array:
    return piecewise(
        np.abs(x.real) > _FAR + np.abs(x.imag),
        x,
        (lambda x: -_tail(x, 1), _FAR),
        (lambda x: 1 - 2 * x * special.dawsn(x), 0),
    )


def _bell(x: Array, scale: float = 1.0) -> Array:
    """exp(-scale x²). Where it has underflowed, its derivatives are 0 too, even at infinity."""
    if x.dtype.kind != "c":
        x = np.where(np.abs(x) > 200, 200, x)
    return np.exp(-scale * (x * x))


def normal_density(x: Array) -> Array:
    return _bell(x, 0.5) / ROOT_TWO_PI


def _mills(x: Array) -> Array:
    """The normal density over its distribution function, both of which underflow on the left."""
    return piecewise(
        x.real < 0,
        x,
        (lambda x: (ROOT_TWO / ROOT_PI) / special.erfcx(x / -ROOT_TWO), 0),
        (lambda x: normal_density(x) / special.ndtr(x), 0),
    )


erf = elementwise(special.erf, lambda x: (2 / ROOT_PI) * _bell(x))
erfc = elementwise(special.erfc, lambda x: (-2 / ROOT_PI) * _bell(x))
erfi = elementwise(special.erfi, lambda x: (2 / ROOT_PI) * np.exp(x * x))
erfcx = elementwise(special.erfcx, _erfcx_derivative)
dawsn = elementwise(special.dawsn, _dawsn_derivative)
wofz = elementwise(special.wofz, lambda x: -1j * _erfcx_derivative(-1j * x))
ndtr = elementwise(special.ndtr, normal_density)
log_ndtr = elementwise(special.log_ndtr, _mills)

erfinv = elementwise(special.erfinv, lambda out: (ROOT_PI / 2) * np.exp(out * out))
erfcinv = elementwise(special.erfcinv, lambda out: (-ROOT_PI / 2) * np.exp(out * out))
ndtri = elementwise(special.ndtri, lambda out: ROOT_TWO_PI * np.exp(out * out / 2))
ndtri_exp = elementwise(special.ndtri_exp, lambda g, out: g / _mills(out))

owens_t = elementwise(
    special.owens_t,
    lambda x, y: -0.5 * normal_density(x) * special.erf(x * y / ROOT_TWO),
    lambda x, y: normal_density(x) * normal_density(x * y) / (1 + y * y),
)
