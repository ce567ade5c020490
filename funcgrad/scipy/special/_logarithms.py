"""The logistic function, entropies, and other relatives of `exp` and `log`."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.primitives.elementary import LN10
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.ufuncs import elementwise
from funcgrad.scipy.special._derivatives import piecewise, polynomial, same_as

# 1 - out would lose the right tail.
expit = elementwise(special.expit, lambda x, out: out * special.expit(-x))
log_expit = elementwise(special.log_expit, lambda x: special.expit(-x))
logit = elementwise(special.logit, lambda g, x: g / (x * (1 - x)))


def _evaluate_xdivy(x: Array, y: Array) -> Array:
    return x / np.where((x == 0) & (y == 0), 1, y)[()]


xdivy: Elementwise = Elementwise(
    "xdivy",
    _evaluate_xdivy,
    lambda x, y: x,
    [lambda g, y: g / y, lambda y, out: -xdivy(out, y)],
)
"""`x / y`, and 0 at 0 / 0, as are all its derivatives in `y`."""

xlogy = elementwise(special.xlogy, lambda y: np.log(y), lambda x, y: xdivy(x, y))
xlog1py = elementwise(special.xlog1py, lambda y: np.log1p(y), lambda x, y: xdivy(x, 1 + y))
entr = elementwise(special.entr, lambda x: -1 - np.log(x))
rel_entr = elementwise(special.rel_entr, lambda x, y: np.log(x / y) + 1, lambda x, y: -xdivy(x, y))
kl_div = elementwise(special.kl_div, lambda x, y: np.log(x / y), lambda x, y: 1 - xdivy(x, y))

_EXPREL_DERIVATIVE = [(n + 1) / math.factorial(n + 2) for n in range(22)]


def _exprel_derivative(x: Array) -> Array:
    return piecewise(
        np.abs(x) < 1,
        x,
        (lambda x: polynomial(_EXPREL_DERIVATIVE, x), 0),
        (lambda x: (np.exp(x) * (1 - 1 / x) + 1 / x) / x, 1),
    )


def _power_transform_derivative(logarithm: Array, exponent: Array) -> Array:
    """The derivative in `exponent` of Box and Cox's `logarithm * exprel(exponent * logarithm)`."""
    at_zero = np.isinf(logarithm) & (exponent * np.sign(logarithm) < 0)
    logarithm, exponent_there = np.where(at_zero, 0, logarithm), np.where(at_zero, exponent, 1)
    derivative = logarithm * logarithm * _exprel_derivative(exponent * logarithm)
    return np.where(at_zero, exponent_there**-2, derivative)


exprel = elementwise(special.exprel, _exprel_derivative)
exp10 = elementwise(special.exp10, lambda out: LN10 * out)
cosm1 = elementwise(special.cosm1, lambda x: -np.sin(x))
boxcox = elementwise(
    special.boxcox,
    lambda x, y: x ** (y - 1),
    lambda x, y: _power_transform_derivative(np.log(x), y),
)
boxcox1p = elementwise(
    special.boxcox1p,
    lambda x, y: (1 + x) ** (y - 1),
    lambda x, y: _power_transform_derivative(np.log1p(x), y),
)
inv_boxcox = elementwise(
    special.inv_boxcox,
    lambda y, out: out ** (1 - y),
    lambda y, out: -(out ** (1 - y)) * _power_transform_derivative(np.log(out), y),
)
inv_boxcox1p = elementwise(
    special.inv_boxcox1p,
    lambda y, out: (1 + out) ** (1 - y),
    lambda y, out: -((1 + out) ** (1 - y)) * _power_transform_derivative(np.log1p(out), y),
)

huber = elementwise(
    special.huber, lambda x, y: np.maximum(np.abs(y) - x, 0), lambda x, y: np.clip(y, -x, x)
)
pseudo_huber = elementwise(
    special.pseudo_huber,
    lambda x, y: y**4 / (length := np.hypot(x, y)) / (length + x) ** 2,
    lambda x, y: x * (y / np.hypot(x, y)),
)


same_as(special.expm1, np.expm1)
same_as(special.log1p, np.log1p)
same_as(special.exp2, np.exp2)
same_as(special.cbrt, np.cbrt)
same_as(special.round, np.rint)
