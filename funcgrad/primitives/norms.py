"""Euclidean lengths, whose derivative at the origin is 0 and whose curvature there is NaN."""

from __future__ import annotations

import numpy as np

from funcgrad.core.ir import Array


def squared_magnitude(z: Array) -> Array:
    return np.square(z.real) + np.square(z.imag) if z.dtype.kind == "c" else np.square(z)


def root_of_squares(total: Array) -> Array:
    """`sqrt` of a sum of squares. Where that is 0, `hypot` lends it its kink."""
    is_zero = total == 0
    return np.where(is_zero, np.hypot(total, 0), np.sqrt(np.where(is_zero, 1, total)))[()]
