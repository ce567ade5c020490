"""numpy.random's functions of a traced location and scale. Imported once numpy.random has been.

Each makes NumPy's standard draw and then shifts and scales it, so it takes the same random numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import random

from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.numpy.indexing import getitem
from funcgrad.numpy.registry import TRAITS, implements, refuses
from funcgrad.primitives.checks import check
from funcgrad.primitives.shapes import asarray


def _negative_scale() -> Exception:
    return ValueError(explain("draws with scale < 0", "Keep the scale non-negative."))


def _shifted(draw: Any, loc: Any, scale: Any, size: Any, signed: bool = False) -> Array:
    loc, scale = asarray(loc), asarray(scale)
    shape = np.broadcast_shapes(loc.shape, scale.shape) if size is None else size
    if not signed:
        check(scale < 0, error=_negative_scale)
    return np.broadcast_to(loc, shape) + np.broadcast_to(scale, shape) * draw(size=shape)


def _location_and_scale(function: Any) -> None:
    @implements(function)
    def draw(loc: Any = 0.0, scale: Any = 1.0, size: Any = None) -> Array:
        return _shifted(function, loc, scale, size)


for _function in (random.normal, random.laplace, random.logistic, random.gumbel):
    _location_and_scale(_function)


@implements(random.lognormal)
def lognormal(mean: Any = 0.0, sigma: Any = 1.0, size: Any = None) -> Array:
    return np.exp(_shifted(random.normal, mean, sigma, size))


@implements(random.exponential)
def exponential(scale: Any = 1.0, size: Any = None) -> Array:
    return _shifted(random.exponential, 0.0, scale, size)


@implements(random.uniform)
def uniform(low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Array:
    return _shifted(random.uniform, low, asarray(high) - asarray(low), size, signed=True)


@implements(random.permutation, ordered=True)
def permutation(x: Array) -> Array:
    return getitem(x, random.permutation(len(x)))


@implements(random.shuffle, mutates=True)
def shuffle(x: Array) -> Array:
    return permutation(x)


refuses(
    *[f for name in random.mtrand.__all__ if (f := getattr(random, name)) not in TRAITS],  # type: ignore[attr-defined]
    advice="Draw plain numbers and compute with them, as in x[np.random.choice(len(x))] or "
    "mean + cholesky @ np.random.randn(n), or use funcgrad.random.",
)
