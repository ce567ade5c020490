"""The incomplete gamma and beta functions, their inverses, and the distributions made of them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.primitives.ufuncs import elementwise
from funcgrad.scipy.special._derivatives import piecewise, same_as
from funcgrad.scipy.special._gamma import digamma_rise
from funcgrad.scipy.special._shape_derivatives import (
    beta_density,
    betainc_derivative,
    gamma_density,
    gammainc_derivative,
)


def _gamma_rules(function: np.ufunc, inverse: np.ufunc, sign: int) -> None:
    def in_shape(a: Array, x: Array) -> Array:
        return gammainc_derivative(a, x, orders=(1,))

    elementwise(
        function, lambda x, y: sign * in_shape(x, y), lambda x, y: sign * gamma_density(x, y)
    )
    elementwise(
        inverse,
        lambda x, out: _shift(in_shape(x, out), gamma_density(x, out)),
        lambda x, out: sign / gamma_density(x, out),
    )


def _beta_rules(function: np.ufunc, inverse: np.ufunc, sign: int) -> None:
    def in_shape(*orders: int) -> Callable[..., Array]:
        return lambda x, y, z: sign * betainc_derivative(x, y, z, orders=orders)

    def inverse_in_shape(*orders: int) -> Callable[..., Array]:
        return lambda x, y, out: _shift(
            betainc_derivative(x, y, out, orders=orders), beta_density(x, y, out)
        )

    elementwise(
        function, in_shape(1, 0), in_shape(0, 1), lambda x, y, z: sign * beta_density(x, y, z)
    )
    elementwise(
        inverse,
        inverse_in_shape(1, 0),
        inverse_in_shape(0, 1),
        lambda x, y, out: sign / beta_density(x, y, out),
    )


def _shift(gain: Array, density: Array) -> Array:
    """How a quantile moves as the mass below it gains. At an end of the range it stays put."""
    return -gain / np.where((gain == 0) & (density == 0), 1, density)


_gamma_rules(special.gammainc, special.gammaincinv, 1)
_gamma_rules(special.gammaincc, special.gammainccinv, -1)
_beta_rules(special.betainc, special.betaincinv, 1)
_beta_rules(special.betaincc, special.betainccinv, -1)


def student_log_density(df: Array, t: Array) -> Array:
    is_normal = df == np.inf
    df = np.where(is_normal, 1, df)
    peak = np.log(special.poch(df / 2, 0.5)) - np.log(math.pi * df) / 2
    heavy = peak - (df + 1) / 2 * np.log1p(t * t / df)
    if isinstance(is_normal, np.ndarray | np.generic) and not is_normal.any():
        return heavy
    return np.where(is_normal, -(t * t + math.log(2 * math.pi)) / 2, heavy)


def _student_gain(df: Array, t: Array) -> Array:
    """The derivative in `df` of Student's distribution function, an incomplete beta function."""

    def near(t: Array) -> Array:
        growth = (digamma_rise(df / 2, half) - 1 / df) / 2
        cubic = (1 / df - growth * (df + 1)) / (6 * df)
        return np.exp(student_log_density(df, 0 * t)) * t * (growth + cubic * t * t)

    def far(t: Array) -> Array:
        # Of x and 1 - x, only the smaller is accurate, so the symmetry of betainc picks that one.
        is_central = t * t < df
        small = np.where(is_central, t * t, df) / (df + t * t)
        tails = np.where(
            is_central,
            -betainc_derivative(half, df / 2, small, orders=(0, 1)),
            betainc_derivative(df / 2, half, small, orders=(1, 0)),
        )
        return -np.sign(t) * tails / 4 - t / (2 * df) * np.exp(student_log_density(df, t))

    half = df.dtype.type(0.5)
    # The beta function's argument is t², whose derivative is 0 where the function's is infinite.
    return piecewise(t * t < 1e-8 * np.minimum(df, 1), t, (near, 0), (far, 1))


stdtr = elementwise(
    special.stdtr, lambda x, y: _student_gain(x, y), lambda x, y: np.exp(student_log_density(x, y))
)
stdtrit = elementwise(
    special.stdtrit,
    lambda x, out: _shift(_student_gain(x, out), np.exp(student_log_density(x, out))),
    lambda x, out: np.exp(-student_log_density(x, out)),
)

same_as(special.chdtr, lambda df, x: special.gammainc(df / 2, x / 2))
same_as(special.chdtrc, lambda df, x: special.gammaincc(df / 2, x / 2))
same_as(special.chdtri, lambda df, p: 2 * special.gammainccinv(df / 2, p))
