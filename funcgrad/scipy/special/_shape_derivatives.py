"""Derivatives of the incomplete gamma and beta functions in their shape parameters.

They have no closed form, and SciPy lacks them. But a density's derivative in its shapes, of any
order, is the density times a polynomial, so each is one smooth integral. It is taken over the
nearer tail, which keeps its relative accuracy, since over the whole range it is 0.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.primitives.families import Elementwise
from funcgrad.scipy.special._gamma import digamma_rise, hurwitz

Orders: TypeAlias = tuple[int, ...]
"""How many times to differentiate in each shape."""

_NODES = np.linspace(0, 1, 160)[:, None]
_CHUNK = 1024


def _bell_polynomial(orders: Orders, log_derivative: Callable[[Orders], Array]) -> Array:
    """A function's derivative over the function, from the derivatives of its logarithm."""
    if not any(orders):
        return 1
    axis = orders.index(max(orders))
    lower = [order - (n == axis) for n, order in enumerate(orders)]
    return sum(
        math.prod(map(math.comb, lower, taken))
        * log_derivative(tuple(order + (n == axis) for n, order in enumerate(taken)))
        * _bell_polynomial(tuple(a - b for a, b in zip(lower, taken, strict=True)), log_derivative)
        for taken in itertools.product(*[range(order + 1) for order in lower])
    )


def _log_gamma_derivative(order: int, x: Array) -> Array:
    return (-1) ** order * math.factorial(order - 1) * hurwitz(x.dtype.type(order), x)


def _gamma_factor(orders: Orders, a: Array, log_x: Array) -> Array:
    def log_derivative(taken: Orders) -> Array:
        (order,) = taken
        return log_x - special.digamma(a) if order == 1 else -_log_gamma_derivative(order, a)

    return _bell_polynomial(orders, functools.cache(log_derivative))


def _beta_factor(orders: Orders, a: Array, b: Array, log_x: Array, log_rest: Array) -> Array:
    def log_derivative(taken: Orders) -> Array:
        if sum(taken) == 1:
            return log_x + digamma_rise(a, b) if taken[0] else log_rest + digamma_rise(b, a)
        shared = _log_gamma_derivative(sum(taken), a + b)
        if all(taken):
            return shared
        return shared - _log_gamma_derivative(sum(taken), a if taken[0] else b)

    return _bell_polynomial(orders, functools.cache(log_derivative))


def gamma_density(a: Array, x: Array) -> Array:
    is_zero = (x == np.inf) | ((x == 0) & (a > 2))
    x = np.where(is_zero, 1, x)
    return np.where(is_zero, 0, np.exp(special.xlogy(a - 1, x) - x - special.gammaln(a)))


def beta_density(a: Array, b: Array, x: Array) -> Array:
    return np.exp(special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b))


def _tail_integral(
    integrand: Callable[[Array], Array], start: Array, is_left: Array, width: Array, reach: Array
) -> Array:
    """The integral up to `start`, of a function whose total is 0, by the trapezoidal rule.

    The nodes crowd double-exponentially towards `start`, near which the integrand changes over
    `width`, and thin out exponentially over the `reach` on which it finally decays.
    """
    unit = np.minimum(width, 1) / 4
    span = 3.7 + np.log(80 * np.maximum(width, reach) / unit)
    position = span * _NODES - 3.7
    distance = unit * np.exp(position - np.exp(-position))
    side = np.where(is_left, 1, -1)
    terms = integrand(start - side * distance) * distance * (1 + np.exp(-position))
    return side * span * _NODES[1] * terms.sum(0)


def _integrate_gamma(a: Array, x: Array, orders: Orders) -> Array:
    def integrand(log_x: Array) -> Array:
        density = np.exp(a * log_x - np.exp(log_x) - special.gammaln(a))
        return density * _gamma_factor(orders, a, log_x)

    is_left, width = x < np.maximum(a, 0.5), 1 / (np.abs(a - x) + np.sqrt(x))
    total = _tail_integral(integrand, np.log(x), is_left, width, np.where(is_left, 1 / a, 0))
    return np.where((a > 0) & ((x == 0) | (x == np.inf)), 0, np.where(a > 0, total, np.nan))


def _integrate_beta(a: Array, b: Array, x: Array, orders: Orders) -> Array:
    def integrand(odds: Array) -> Array:
        log_x, log_rest = special.log_expit(odds), special.log_expit(-odds)
        density = np.exp(a * log_x + b * log_rest - special.betaln(a, b))
        return density * _beta_factor(orders, a, b, log_x, log_rest)

    is_left = x < (a + 1) / (a + b + 2)
    width = 1 / (np.abs(a * (1 - x) - b * x) + np.sqrt((a + b) * x * (1 - x)))
    rate: Array = np.where(is_left, a, b)
    total = _tail_integral(integrand, special.logit(x), is_left, width, 1 / rate)
    return np.where((a > 0) & (b > 0), np.where((x == 0) | (x == 1), 0, total), np.nan)


def _evaluate(integrate: Callable[..., Array], *operands: Array, orders: Orders) -> Array:
    """In chunks, since each element needs a column of nodes."""
    spread = np.broadcast_arrays(*operands)
    flat = [x.astype(np.float64).ravel() for x in spread]
    out = np.empty(spread[0].size, operands[0].dtype)
    with np.errstate(all="ignore"):
        for start in range(0, out.size, _CHUNK):
            chunk = slice(start, start + _CHUNK)
            out[chunk] = integrate(*[x[chunk] for x in flat], orders)
    return out.reshape(spread[0].shape)[()]


gammainc_derivative: Elementwise = Elementwise(
    "gammainc_derivative",
    functools.partial(_evaluate, _integrate_gamma),
    lambda a, x, orders: a,
    [
        lambda x, y, orders: gammainc_derivative(x, y, orders=(orders[0] + 1,)),
        lambda x, y, orders: gamma_density(x, y) * _gamma_factor(orders, x, np.log(y)),
    ],
)
betainc_derivative: Elementwise = Elementwise(
    "betainc_derivative",
    functools.partial(_evaluate, _integrate_beta),
    lambda a, b, x, orders: a,
    [
        lambda x, y, z, orders: betainc_derivative(x, y, z, orders=(orders[0] + 1, orders[1])),
        lambda x, y, z, orders: betainc_derivative(x, y, z, orders=(orders[0], orders[1] + 1)),
        lambda x, y, z, orders: (
            beta_density(x, y, z) * _beta_factor(orders, x, y, np.log(z), np.log1p(-z))
        ),
    ],
)
