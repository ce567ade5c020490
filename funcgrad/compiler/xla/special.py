"""Those of SciPy's special functions that JAX computes well over their whole range."""

from __future__ import annotations

from collections.abc import Callable

import jax.numpy as jnp
from jax import lax
from jax.scipy import special

from funcgrad.compiler.xla.table import is_real, lowers
from funcgrad.core.ir import Array
from funcgrad.core.primitive import Rule


def _unless_zero(work: Callable[[Array, Array], Array]) -> Rule:
    return lambda x, y: jnp.where((x == 0) & (y == y), 0, work(x, y))


def _logit(p: Array) -> Array:
    """Near one half, the quotient would round away most of a small result."""
    gap = 2 * p - 1
    return jnp.where(jnp.abs(gap) < 0.4, jnp.log1p(gap) - jnp.log1p(-gap), jnp.log(p / (1 - p)))


def _log_ndtr(x: Array) -> Array:
    tail = special.log_ndtr(x, series_order=8)
    return jnp.where(x > 0, jnp.log1p(-special.ndtr(-x)), tail)


_FUNCTIONS: dict[str, Rule] = {
    "erf": special.erf,
    "erfc": special.erfc,
    "erfinv": special.erfinv,
    "ndtr": special.ndtr,
    "ndtri": special.ndtri,
    "log_ndtr": _log_ndtr,
    "gammaln": lambda x: jnp.where(x == -jnp.inf, x, special.gammaln(x)),
    "psi": lambda x: jnp.where(x == 0, -1 / x, special.digamma(x)),
    "i0e": special.i0e,
    "i1e": special.i1e,
    "expit": lax.logistic,
    "log_expit": lambda x: jnp.minimum(x, 0) - jnp.log1p(jnp.exp(-jnp.abs(x))),
    "logit": _logit,
    "exp10": lambda x: jnp.power(10, x),
    "exprel": lambda x: jnp.where(x == 0, 1, jnp.where(x == jnp.inf, x, jnp.expm1(x) / x)),
    "entr": lambda x: jnp.where(x == 0, 0, jnp.where(x < 0, -jnp.inf, -x * jnp.log(x))),
    "xlogy": _unless_zero(lambda x, y: x * jnp.log(y)),
    "xlog1py": _unless_zero(lambda x, y: x * jnp.log1p(y)),
    "xdivy": lambda x, y: x / jnp.where((x == 0) & (y == 0), 1, y),
}

for _name, _rule in _FUNCTIONS.items():
    lowers(_name, is_real)(_rule)
