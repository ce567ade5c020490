"""Distances between points. As for any norm, the derivative is 0 where two coincide."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import spatial
from scipy.spatial import distance

from funcgrad.arrays.registry import implements, unsupported_option
from funcgrad.core.dispatch import implementation
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.logic import with_derivative


def _cosine(u: Array, v: Array) -> Array:
    u, v = (x / np.linalg.norm(x, axis=-1, keepdims=True) for x in (u, v))
    gap = 1 - np.sum(u * v, -1)
    return with_derivative(np.clip(gap, 0, 2), gap)  # Only rounding takes it outside.


def _minkowski(u: Array, v: Array, p: float = 2) -> Array:
    return np.linalg.norm(u - v, p, axis=-1)


def _centred(x: Array) -> Array:
    return x - np.mean(x, -1, keepdims=True)


_METRICS: dict[str, Callable[..., Array]] = {
    "euclidean": lambda u, v: np.linalg.norm(u - v, axis=-1),
    "sqeuclidean": lambda u, v: np.sum((u - v) ** 2, -1),
    "cityblock": lambda u, v: np.sum(np.abs(u - v), -1),
    "chebyshev": lambda u, v: np.max(np.abs(u - v), -1),
    "minkowski": _minkowski,
    "cosine": _cosine,
    "correlation": lambda u, v: _cosine(_centred(u), _centred(v)),
}


def _measured(function: Any, u: Array, v: Array, metric: Any, options: dict[str, Any]) -> Array:
    if metric not in _METRICS:
        raise unsupported_option(function, f"{metric=}", f"Use one of {', '.join(_METRICS)}.")
    if others := options.keys() - ({"p"} if metric == "minkowski" else set()):
        raise unsupported_option(function, f"{min(others)}=")
    return _METRICS[metric](u, v, **options)


def _points(*arrays: Array) -> list[Array]:
    if any(x.ndim != 2 or x.shape[1] != arrays[0].shape[1] for x in arrays):
        problem = f"measures distances in arrays of shapes {[x.shape for x in arrays]}"
        raise StructureError(explain(problem, "Give matrices of one width, with a point a row."))
    return [cast(x, np.float64) for x in arrays]


def _smooth_square(function: Callable[..., Array], arrays: int) -> Callable[..., Array | None]:
    """Kernels square a distance, which must then have a second derivative at 0."""

    def squared(*args: Any, metric: Any = "euclidean", **options: Any) -> Array | None:
        metric = args[arrays] if len(args) > arrays else metric
        if options or metric != "euclidean":
            return None
        return implementation(function)(*args[:arrays], "sqeuclidean")

    return squared


@implements(distance.cdist, ordered=True, squared=_smooth_square(distance.cdist, 2))
def cdist(XA: Array, XB: Array, metric: Any = "euclidean", **options: Any) -> Array:
    first, second = _points(XA, XB)
    return _measured(distance.cdist, first[:, None], second, metric, options)


@implements(distance.pdist, squared=_smooth_square(distance.pdist, 1))
def pdist(X: Array, metric: Any = "euclidean", **options: Any) -> Array:
    (points,) = _points(X)
    rows, columns = np.triu_indices(len(points), 1)
    return _measured(distance.pdist, points[rows], points[columns], metric, options)


def distance_matrix(x: Array, y: Array, p: float = 2, threshold: int = 0) -> Array:
    return cdist(x, y, "minkowski", p=p)


if hasattr(spatial, "distance_matrix"):  # SciPy 1.20 is to remove it.
    implements(spatial.distance_matrix, ordered=True)(distance_matrix)


def _not_distances() -> Exception:
    problem = "gives squareform a matrix that is not symmetric with zeros on its diagonal"
    return ValueError(explain(problem, "Pass checks=False to read its upper triangle anyway."))


@implements(distance.squareform, ordered=True)
def squareform(X: Array, force: str = "no", checks: bool = True) -> Array:
    size = math.isqrt(2 * X.size) + 1
    if X.ndim == 1 and size * (size - 1) == 2 * X.size and force.lower() != "tovector":
        return np.pad(X, (1, 0))[distance.squareform(np.arange(1, X.size + 1))]
    if X.ndim != 2 or X.shape[0] != X.shape[1] or force.lower() == "tomatrix":
        problem = f"gives squareform an array of shape {X.shape}, with {force=}"
        raise StructureError(explain(problem, "Give a square matrix, or n (n - 1) / 2 distances."))
    if checks:
        check((X != X.T) | (np.diagonal(X) != 0), error=_not_distances)
    return X[np.triu_indices(len(X), 1)]


def _register_pair(name: str) -> None:
    function = getattr(distance, name)

    @implements(function)
    def between(u: Array, v: Array, **options: Any) -> Array:
        if u.ndim != 1 or v.ndim != 1:
            problem = f"gives {name} arrays of shapes {u.shape} and {v.shape}"
            raise StructureError(explain(problem, "Give two vectors, or use cdist."))
        return _measured(function, u, v, name, options)


for _name in _METRICS:
    _register_pair(_name)
