"""Continuous distributions of one variable, each in its standard form."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.scipy.special._incomplete import student_log_density
from funcgrad.scipy.stats._families import family, half_line

LOG_ROOT_TWO_PI, ROOT_TWO = math.log(2 * math.pi) / 2, math.sqrt(2)

family(
    "norm",
    logpdf=lambda x: -0.5 * (x * x) - LOG_ROOT_TWO_PI,
    cdf=special.ndtr,
    logcdf=special.log_ndtr,
    ppf=special.ndtri,
    symmetric=True,
    mean=lambda: 0.0,
    var=lambda: 1.0,
    entropy=lambda: LOG_ROOT_TWO_PI + 0.5,
)
family(
    "t",
    logpdf=lambda x, df: student_log_density(df, x),
    cdf=lambda x, df: special.stdtr(df, x),
    ppf=lambda q, df: special.stdtrit(df, q),
    symmetric=True,
)


def _laplace_cdf(x: Array) -> Array:
    # Not abs(x), whose derivative at 0 is 0.
    half_tail = np.exp(np.where(x > 0, -x, x)) / 2
    return np.where(x > 0, 1 - half_tail, half_tail)


family(
    "laplace",
    logpdf=lambda x: -np.abs(x) - math.log(2),
    cdf=_laplace_cdf,
    ppf=lambda q: np.where(q > 0.5, -np.log(2 * (1 - q)), np.log(2 * q)),
    symmetric=True,
    mean=lambda: 0.0,
    var=lambda: 2.0,
    entropy=lambda: 1 + math.log(2),
)
family(
    "logistic",
    logpdf=lambda x: special.log_expit(x) + special.log_expit(-x),
    cdf=special.expit,
    logcdf=special.log_expit,
    ppf=special.logit,
    symmetric=True,
)
family(
    "cauchy",
    logpdf=lambda x: -2 * np.log(np.hypot(1, x)) - math.log(math.pi),
    cdf=lambda x: np.arctan2(1, -x) / math.pi,
    ppf=lambda q: np.where(q > 0.5, 1, -1) / np.tan(math.pi * np.where(q > 0.5, 1 - q, q)),
    symmetric=True,
)
family(
    "gumbel_r",
    logpdf=lambda x: -x - np.exp(-x),
    cdf=lambda x: np.exp(-np.exp(-x)),
    logcdf=lambda x: -np.exp(-x),
    sf=lambda x: -np.expm1(-np.exp(-x)),
    ppf=lambda q: -np.log(-np.log(q)),
)
family(
    "skewnorm",
    is_valid=np.isfinite,
    logpdf=lambda x, a: -0.5 * (x * x) - LOG_ROOT_TWO_PI + math.log(2) + special.log_ndtr(a * x),
)
family(
    "uniform",
    bounds=lambda: (0, 1),
    logpdf=lambda x: 0 * x,
    cdf=lambda x: x,
    sf=lambda x: 1 - x,
    ppf=lambda q: q,
)
family(
    "expon",
    bounds=half_line,
    logpdf=lambda x: -x,
    cdf=lambda x: -np.expm1(-x),
    sf=lambda x: np.exp(-x),
    logsf=lambda x: -x,
    ppf=lambda q: -np.log1p(-q),
    isf=lambda q: -np.log(q),
    mean=lambda: 1.0,
    var=lambda: 1.0,
    entropy=lambda: 1.0,
)
family(
    "halfnorm",
    bounds=half_line,
    logpdf=lambda x: math.log(2) - LOG_ROOT_TWO_PI - 0.5 * (x * x),
    cdf=lambda x: special.erf(x / ROOT_TWO),
    sf=lambda x: special.erfc(x / ROOT_TWO),
)
family(
    "halfcauchy",
    bounds=half_line,
    logpdf=lambda x: math.log(2 / math.pi) - np.log1p(x * x),
)
family(
    "lognorm",
    bounds=half_line,
    vanishes=lambda x, s: x == 0,
    logpdf=lambda x, s: -0.5 * (np.log(x) / s) ** 2 - np.log(s * x) - LOG_ROOT_TWO_PI,
    cdf=lambda x, s: special.ndtr(np.log(x) / s),
    logcdf=lambda x, s: special.log_ndtr(np.log(x) / s),
    sf=lambda x, s: special.ndtr(-np.log(x) / s),
    logsf=lambda x, s: special.log_ndtr(-np.log(x) / s),
    ppf=lambda q, s: np.exp(s * special.ndtri(q)),
    isf=lambda q, s: np.exp(-s * special.ndtri(q)),
    mean=lambda s: np.exp(s * s / 2),
    var=lambda s: np.exp(s * s) * np.expm1(s * s),
    entropy=lambda s: LOG_ROOT_TWO_PI + 0.5 + np.log(s),
)


def _gamma_logpdf(x: Array, a: Array) -> Array:
    return special.xlogy(a - 1, x) - x - special.gammaln(a)


family(
    "gamma",
    bounds=half_line,
    vanishes=lambda x, a: (x == 0) & (a > 1),
    logpdf=_gamma_logpdf,
    cdf=lambda x, a: special.gammainc(a, x),
    sf=lambda x, a: special.gammaincc(a, x),
    ppf=lambda q, a: special.gammaincinv(a, q),
    isf=lambda q, a: special.gammainccinv(a, q),
    mean=lambda a: a,
    var=lambda a: a,
    entropy=lambda a: a + special.gammaln(a) + (1 - a) * special.digamma(a),
)
family(
    "chi2",
    bounds=half_line,
    vanishes=lambda x, df: (x == 0) & (df > 2),
    logpdf=lambda x, df: _gamma_logpdf(x / 2, df / 2) - math.log(2),
    cdf=lambda x, df: special.chdtr(df, x),
    sf=lambda x, df: special.chdtrc(df, x),
    ppf=lambda q, df: 2 * special.gammaincinv(df / 2, q),
)
family(
    "invgamma",
    bounds=half_line,
    vanishes=lambda x, a: x == 0,
    logpdf=lambda x, a: -(a + 1) * np.log(x) - 1 / x - special.gammaln(a),
)
family(
    "weibull_min",
    bounds=half_line,
    vanishes=lambda x, c: (x == 0) & (c > 1),
    logpdf=lambda x, c: np.log(c) + special.xlogy(c - 1, x) - x**c,
    cdf=lambda x, c: -np.expm1(-(x**c)),
    sf=lambda x, c: np.exp(-(x**c)),
    logsf=lambda x, c: -(x**c),
    ppf=lambda q, c: (-np.log1p(-q)) ** (1 / c),
)
family(
    "rayleigh",
    bounds=half_line,
    vanishes=lambda x: (x == 0) | (x == np.inf),
    logpdf=lambda x: np.log(x) - 0.5 * (x * x),
    cdf=lambda x: -np.expm1(-0.5 * (x * x)),
    sf=lambda x: np.exp(-0.5 * (x * x)),
    logsf=lambda x: -0.5 * (x * x),
    ppf=lambda q: np.sqrt(-2 * np.log1p(-q)),
)
family(
    "pareto",
    bounds=lambda b: (1, np.inf),
    inside=2,
    logpdf=lambda x, b: np.log(b) - (b + 1) * np.log(x),
    cdf=lambda x, b: -np.expm1(-b * np.log(x)),
    sf=lambda x, b: x**-b,
    ppf=lambda q, b: (1 - q) ** (-1 / b),
)
family(
    "vonmises",
    is_valid=lambda kappa: kappa >= 0,
    logpdf=lambda x, kappa: kappa * special.cosm1(x) - np.log(2 * math.pi * special.i0e(kappa)),
)


def _log_normal_mass(a: Array, b: Array) -> Array:
    """Of the interval from `a` to `b`, which is mirrored into the left tail for accuracy."""
    ends = np.where(a > 0, -b, a), np.where(a > 0, -a, b)
    low, high = (special.log_ndtr(np.where(np.isinf(end), 0, end)) for end in ends)
    high = np.where(np.isinf(ends[1]), 0, high)
    return high + np.log(-np.expm1(np.where(np.isinf(ends[0]), -np.inf, low - high)))


family(
    "truncnorm",
    bounds=lambda a, b: (a, b),
    is_valid=lambda a, b: a < b,
    logpdf=lambda x, a, b: -0.5 * (x * x) - LOG_ROOT_TWO_PI - _log_normal_mass(a, b),
)
family(
    "beta",
    bounds=lambda a, b: (0, 1),
    vanishes=lambda x, a, b: ((x == 0) & (a > 1)) | ((x == 1) & (b > 1)),
    logpdf=lambda x, a, b: (
        special.xlogy(a - 1, x) + special.xlog1py(b - 1, -x) - special.betaln(a, b)
    ),
    cdf=lambda x, a, b: special.betainc(a, b, x),
    sf=lambda x, a, b: special.betaincc(a, b, x),
    ppf=lambda q, a, b: special.betaincinv(a, b, q),
    isf=lambda q, a, b: special.betainccinv(a, b, q),
    mean=lambda a, b: a / (a + b),
    var=lambda a, b: a * b / ((a + b) ** 2 * (a + b + 1)),
)
