"""The polynomial through all the samples, in barycentric form."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.ir import Array
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy._stand_ins import TracedObject
from funcgrad.scipy.interpolate._tables import inexact, samples


def _weights(nodes: Array) -> Array:
    """Any common factor will do, and this one keeps the products in range."""
    gaps = (nodes[:, None] - nodes) * (4 / stop_gradient(np.ptp(nodes)))
    gaps = gaps + np.eye(len(nodes))
    return np.prod(np.sign(gaps), 1) * np.exp(-np.sum(np.log(np.abs(gaps)), 1))


class Barycentric(TracedObject):
    """SciPy's own code returns a sample itself at its node, and so no derivative there."""

    def __init__(self, xi: Any, yi: Any, axis: int = 0, *, wi: Any = None, **seeds: Any) -> None:
        self._x, self._y, self.axis = samples(xi, yi, axis, increasing=False)
        self._weights = _weights(self._x) if wi is None else inexact(wi)

    def __call__(self, x: Any) -> Any:
        x = inexact(x)
        gaps = x[..., None] - self._x
        is_nearest = np.argmin(np.abs(gaps), -1, keepdims=True) == np.arange(len(self._x))
        # Each term is multiplied by the least gap, which removes the only pole nearby.
        least = np.sum(np.where(is_nearest, gaps, 0), -1, keepdims=True)
        terms = self._weights * np.where(is_nearest, 1, least / np.where(is_nearest, 1, gaps))
        values = np.tensordot(terms / np.sum(terms, -1, keepdims=True), self._y, 1)
        return wrap(np.moveaxis(values, range(x.ndim), range(self.axis, self.axis + x.ndim)))
