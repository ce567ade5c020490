"""Distributions of counts. Here `logpdf` is the logarithm of the probability mass."""

from __future__ import annotations

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.scipy.stats._families import family, half_line


def _is_count(n: Array) -> Array:
    return (n >= 0) & (n == np.floor(n))


def _is_probability(p: Array) -> Array:
    return (p >= 0) & (p <= 1)


def _log_choose(n: Array, k: Array) -> Array:
    return special.gammaln(n + 1) - (special.gammaln(k + 1) + special.gammaln(n - k + 1))


def _log_sequence(successes: Array, failures: Array, p: Array) -> Array:
    """The log probability of one sequence of trials."""
    return special.xlogy(successes, p) + special.xlog1py(failures, -p)


family(
    "poisson",
    bounds=half_line,
    is_valid=lambda mu: mu >= 0,
    logpdf=lambda k, mu: special.xlogy(k, mu) - special.gammaln(k + 1) - mu,
    cdf=lambda k, mu: special.gammaincc(k + 1, mu),
    sf=lambda k, mu: special.gammainc(k + 1, mu),
    mean=lambda mu: mu,
    var=lambda mu: mu,
)
family(
    "bernoulli",
    bounds=lambda p: (0, 1),
    is_valid=_is_probability,
    logpdf=lambda k, p: _log_sequence(k, 1 - k, p),
)
family(
    "binom",
    bounds=lambda n, p: (0, n),
    is_valid=lambda n, p: _is_count(n) & _is_probability(p),
    logpdf=lambda k, n, p: _log_choose(n, k) + _log_sequence(k, n - k, p),
    cdf=lambda k, n, p: special.betaincc(k + 1, np.maximum(n - k, 1), p),
    sf=lambda k, n, p: special.betainc(k + 1, np.maximum(n - k, 1), p),
    mean=lambda n, p: n * p,
    var=lambda n, p: n * p * (1 - p),
)
family(
    "nbinom",
    bounds=half_line,
    is_valid=lambda n, p: (n > 0) & (p > 0) & (p <= 1),
    logpdf=lambda k, n, p: _log_choose(n + k - 1, k) + _log_sequence(n, k, p),
    cdf=lambda k, n, p: special.betainc(n, k + 1, p),
    sf=lambda k, n, p: special.betaincc(n, k + 1, p),
)
family(
    "geom",
    bounds=lambda p: (1, np.inf),
    inside=1,
    is_valid=lambda p: (p > 0) & (p <= 1),
    logpdf=lambda k, p: np.log(p) + special.xlog1py(k - 1, -p),
)
family(
    "betabinom",
    bounds=lambda n, a, b: (0, n),
    is_valid=lambda n, a, b: _is_count(n) & (a > 0) & (b > 0),
    logpdf=lambda k, n, a, b: (
        _log_choose(n, k) + special.betaln(k + a, n - k + b) - special.betaln(a, b)
    ),
)
