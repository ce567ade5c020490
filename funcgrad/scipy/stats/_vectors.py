"""Distributions of vectors: the multivariate normal and the Dirichlet."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import linalg, special, stats

import funcgrad.scipy.linalg  # noqa: F401
from funcgrad.arrays.registry import implements
from funcgrad.core.dispatch import implementation
from funcgrad.core.errors import StructureError, UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy.stats._proxies import method

_SINGULAR = 1e6 * np.finfo(float).eps
"""Below this fraction of the largest eigenvalue, SciPy takes an eigenvalue to be 0."""


def _singular() -> Exception:
    problem = "gives multivariate_normal a singular covariance, which traced values do not support"
    return UnsupportedError(explain(problem, "Add a small multiple of the identity to it."))


def _normal_parameters(mean: Any, cov: Any, allow_singular: bool) -> tuple[Array, Array]:
    """The mean, and the lower Cholesky factor or, if that is diagonal, just its diagonal."""
    cov = cov.covariance if isinstance(cov, stats.Covariance) else cov
    cov = cast(1 if cov is None else cov, np.float64)
    mean = np.zeros(len(cov) if cov.ndim > 1 else 1) if mean is None else cast(mean, np.float64)
    size = mean.size
    if size == 1 and cov.size == 1:
        mean, cov = mean.reshape(1), cov.reshape(1)
    if mean.ndim != 1 or cov.shape not in [(), (size,), (size, size)]:
        problem = f"gives multivariate_normal a mean of shape {mean.shape} and cov of {cov.shape}"
        raise StructureError(explain(problem, "Use shapes (n,) and (n, n), and vmap for batches."))
    if allow_singular:
        spectrum = stop_gradient(cov)
        spectrum = np.linalg.eigvalsh(spectrum) if cov.ndim == 2 else spectrum
        check(np.min(spectrum) <= _SINGULAR * np.max(spectrum), error=_singular)
    if cov.ndim == 2:
        return mean, np.linalg.cholesky(cov)
    check(cov <= 0, error=_not_definite)
    return mean, np.broadcast_to(np.sqrt(cov), mean.shape)


def _not_definite() -> Exception:
    problem = "gives multivariate_normal a covariance that is not positive definite"
    return np.linalg.LinAlgError(explain(problem, "Keep every variance above 0."))


def _log_normaliser(factor: Array) -> Array:
    diagonal = np.diagonal(factor) if factor.ndim == 2 else factor
    return np.sum(np.log(diagonal)) + len(factor) * math.log(2 * math.pi) / 2


@implements(method("multivariate_normal", "logpdf"), ordered=True)
def normal_logpdf(x: Array, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Array:
    mean, factor = _normal_parameters(mean, cov, allow_singular)
    deviation = (x[:, None] if x.ndim == 1 and len(mean) == 1 else x) - mean
    if factor.ndim == 2:
        columns = deviation.reshape(-1, len(mean)).T
        white = implementation(linalg.solve_triangular)(factor, columns, lower=True)
        distance = np.sum(white * white, 0).reshape(deviation.shape[:-1])
    else:
        distance = np.sum((deviation / factor) ** 2, -1)
    return np.squeeze(-distance / 2 - _log_normaliser(factor))


@implements(method("multivariate_normal", "pdf"), ordered=True)
def normal_pdf(x: Array, mean: Any = None, cov: Any = 1, allow_singular: bool = False) -> Array:
    return np.exp(normal_logpdf(x, mean, cov, allow_singular))


@implements(method("multivariate_normal", "entropy"))
def normal_entropy(mean: Any = None, cov: Any = 1) -> Array:
    mean, factor = _normal_parameters(mean, cov, False)
    return _log_normaliser(factor) + len(mean) / 2


def _bad_concentration(alpha: float) -> Exception:
    problem = f"gives dirichlet the parameter {alpha}"
    return ValueError(explain(problem, "All parameters must be greater than 0."))


def _off_simplex(entry: float, total: float) -> Exception:
    problem = f"gives dirichlet a point with an entry {entry} and a sum of {total}"
    fix = "Entries must lie in [0, 1], be above 0 where alpha < 1, and sum to 1 along axis 0."
    return ValueError(explain(problem, fix))


@implements(method("dirichlet", "logpdf"), ordered=True)
def dirichlet_logpdf(x: Array, alpha: Array) -> Array:
    if alpha.ndim != 1 or x.ndim not in (1, 2) or len(alpha) - len(x) not in (0, 1):
        problem = f"gives dirichlet points of shape {x.shape} and alpha of shape {alpha.shape}"
        fix = "alpha is a vector, and axis 0 of the points has as many entries or one fewer."
        raise StructureError(explain(problem, fix))
    if len(x) < len(alpha):
        x = np.concatenate([x, 1 - np.sum(x, 0, keepdims=True)])
    check(alpha <= 0, alpha, error=_bad_concentration)
    powers, total = (alpha[:, None] if x.ndim == 2 else alpha) - 1, np.sum(x, 0)
    is_off = (x < 0) | (x > 1) | ((x == 0) & (powers < 0)) | (np.abs(total - 1) > 1e-9)
    check(is_off, x, total, error=_off_simplex)
    log_beta = np.sum(special.gammaln(alpha)) - special.gammaln(np.sum(alpha))
    return np.squeeze(np.sum(special.xlogy(powers, x), 0) - log_beta)


@implements(method("dirichlet", "pdf"), ordered=True)
def dirichlet_pdf(x: Array, alpha: Array) -> Array:
    return np.exp(dirichlet_logpdf(x, alpha))
