"""The gamma and beta functions, their logarithms and their derivatives."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import special

from funcgrad.arrays.registry import Operand, implements, unsupported_option
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast, result_type
from funcgrad.primitives.checks import check
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.ufuncs import elementwise
from funcgrad.scipy.special._derivatives import constant_in, piecewise, polynomial

hurwitz: Elementwise = constant_in(
    Elementwise("zeta", special.zeta, lambda x, y: x, [None, lambda x, y: -x * hurwitz(x + 1, y)]),
    "x",
)


def _trigamma(x: Array) -> Array:
    if x.dtype.kind == "c":
        problem = "differentiates digamma at a complex number, where SciPy has no polygamma"
        raise UnsupportedError(explain(problem, "Supply the rule with funcgrad.custom_jvp."))
    return hurwitz(x.dtype.type(2), x)


# Stirling's series: digamma(x) = log(x) - 1/2x - (this polynomial in 1/x²).
_STIRLING = [0, 1 / 12, -1 / 120, 1 / 252, -1 / 240, 1 / 132, -691 / 32760]


def digamma_rise(x: Array, step: Array) -> Array:
    """digamma(x + step) - digamma(x), without the cancellation that a large `x` would bring."""

    def far(x: Array) -> Array:
        rest = polynomial(_STIRLING, (1 / x) ** 2) - polynomial(_STIRLING, (1 / (x + gap)) ** 2)
        return np.log1p(gap / x) + gap / x / (2 * (x + gap)) + rest

    def near(x: Array) -> Array:
        return special.digamma(x + np.where(is_far, 0, step)) - special.digamma(x)

    is_far = (x > 30) & (x + step > 30)
    gap = np.where(is_far, step, 0)
    return piecewise(is_far, x, (far, 30), (near, 1))


def _reflected_rgamma_derivative(x: Array) -> Array:
    """Finite at the poles of gamma, where `-digamma(x) * rgamma(x)` is infinity times 0."""
    wave = np.cos(math.pi * x) - special.digamma(1 - x) * np.sin(math.pi * x) / math.pi
    return special.gamma(1 - x) * wave


def _rgamma_derivative(x: Array) -> Array:
    direct = (lambda x: -special.digamma(x) * special.rgamma(x), 1)
    return piecewise(x.real < 0.5, x, (_reflected_rgamma_derivative, 0), direct)


gamma = elementwise(special.gamma, lambda x, out: out * special.digamma(x))
gammaln = elementwise(special.gammaln, lambda x: special.digamma(x))
loggamma = elementwise(special.loggamma, lambda x: special.digamma(x))
rgamma = elementwise(special.rgamma, _rgamma_derivative)
gammasgn = elementwise(special.gammasgn)
digamma = elementwise(special.digamma, _trigamma)

betaln = elementwise(
    special.betaln, lambda x, y: -digamma_rise(x, y), lambda x, y: -digamma_rise(y, x)
)
beta = elementwise(
    special.beta,
    lambda x, y, out: -out * digamma_rise(x, y),
    lambda x, y, out: -out * digamma_rise(y, x),
)
poch = elementwise(
    special.poch,
    lambda x, y, out: out * digamma_rise(x, y),
    lambda x, y, out: out * special.digamma(x + y),
)


def _binom_derivative(n: Array, k: Array, out: Array, in_k: bool) -> Array:
    """Where n - k is a negative integer the coefficient is 0, and only 1/gamma has a derivative."""
    rest = n - k + 1
    is_root = (rest <= 0) & (rest == np.floor(rest)) & (n > -1)
    safe = np.where(is_root, 1, rest)
    if in_k:
        derivative = out * (special.digamma(safe) - special.digamma(k + 1))
    else:
        derivative = out * digamma_rise(safe, k)
    n, k, rest = (np.where(is_root, x, 0) for x in (n, k, rest))
    through_root = _reflected_rgamma_derivative(rest)
    if in_k:
        through_root = -through_root - special.digamma(k + 1) * special.rgamma(rest)
    else:
        through_root = through_root + special.digamma(n + 1) * special.rgamma(rest)
    return np.where(is_root, special.poch(k + 1, n - k) * through_root, derivative)


binom = elementwise(
    special.binom,
    lambda x, y, out: _binom_derivative(x, y, out, False),
    lambda x, y, out: _binom_derivative(x, y, out, True),
)


@implements(special.zeta, ordered=True)
def zeta(x: Operand, q: Operand = None, out: None = None) -> Array:
    if q is None:
        raise unsupported_option(special.zeta, "no `q`", "Only zeta(x, q) has a derivative, in q.")
    dtype = np.result_type(result_type(x, q, 1.0), np.float32)
    if dtype.kind == "c":
        raise unsupported_option(special.zeta, "complex numbers", "Use real ones.")
    return hurwitz(cast(x, dtype), cast(q, dtype))


@implements(special.polygamma, ordered=True)
def polygamma(n: Array, x: Array) -> Array:
    is_first = n == 0
    order = np.where(is_first, 1, n)
    higher = (-1.0) ** (order + 1) * special.gamma(order + 1.0) * zeta(order + 1, x)
    return np.where(is_first, special.digamma(x), higher)


def _outside_domain(a: float, bound: float) -> Exception:
    problem = (
        f"calls multigammaln with a = {a}, but the condition a > (d - 1) / 2 = {bound} is not met"
    )
    return ValueError(explain(problem, "Keep `a` above that bound."))


@implements(special.multigammaln, ordered=True)
def multigammaln(a: Array, d: Any) -> Array:
    if isinstance(d, Tracer) or np.ndim(d) or np.floor(d) != d:
        problem = f"calls multigammaln with the dimension d = {d}"
        raise ValueError(explain(problem, "Make `d` a constant, positive integer."))
    check(a <= (d - 1) / 2, a, np.float64((d - 1) / 2), error=_outside_domain)
    total = sum(special.gammaln(a - n / 2) for n in range(int(d)))
    return total + float(d * (d - 1)) * math.log(math.pi) / 4


@implements(special.factorial, ordered=True)
def factorial(n: Array, exact: bool = False, extend: str = "zero") -> Array:
    if exact:
        raise unsupported_option(special.factorial, "exact=True")
    n = cast(n, np.result_type(n.dtype, np.float64))
    if extend == "complex":
        return special.gamma(n + 1)
    return np.where(n < 0, 0, special.gamma(np.where(n < 0, 0, n) + 1))


@implements(special.comb, ordered=True)
def comb(N: Array, k: Array, *, exact: bool = False, repetition: bool = False) -> Array:
    if exact:
        raise unsupported_option(special.comb, "exact=True")
    if repetition:
        return np.where((k == 0) & (N == 0), 1, special.binom(N + k - 1, k))
    return np.where((k <= N) & (N >= 0) & (k >= 0), special.binom(N, k), 0)
