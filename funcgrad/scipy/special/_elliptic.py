"""The incomplete elliptic integrals, of (1 - m sin^2)^(1/2) and of its inverse, up to an angle."""

from __future__ import annotations

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.primitives.ufuncs import elementwise
from funcgrad.scipy.special._derivatives import piecewise

_SMALL, _TERMS = 0.05, 16


def _root(angle: Array, m: Array) -> Array:
    return np.sqrt(1 - m * np.sin(angle) ** 2)


def _series(power: float, angle: Array, m: Array) -> Array:
    """The derivative in `m` near 0, where the closed forms are 0 / 0."""
    sine, area, coefficient, total = np.sin(angle), angle, 1.0, 0 * m
    edge, scale = sine * np.cos(angle), 1 + 0 * m
    for n in range(1, _TERMS):
        area, coefficient = ((2 * n - 1) * area - edge) / (2 * n), coefficient * (n - 1 - power) / n
        total, edge, scale = total + n * coefficient * area * scale, edge * sine * sine, scale * m
    return total


def _first_in_m(angle: Array, m: Array) -> Array:
    end = m * np.sin(angle) * np.cos(angle) / _root(angle, m)
    return ((special.ellipeinc(angle, m) - end) / (1 - m) - special.ellipkinc(angle, m)) / (2 * m)


def _second_in_m(angle: Array, m: Array) -> Array:
    return (special.ellipeinc(angle, m) - special.ellipkinc(angle, m)) / (2 * m)


def _in_m(power: float, angle: Array, m: Array) -> Array:
    closed = _second_in_m if power > 0 else _first_in_m
    near, far = (lambda m: _series(power, angle, m), 0), (lambda m: closed(angle, m), 0.5)
    return piecewise(np.abs(m) < _SMALL, m, near, far)


elementwise(special.ellipkinc, lambda x, y: 1 / _root(x, y), lambda x, y: _in_m(-0.5, x, y))
elementwise(special.ellipeinc, lambda x, y: _root(x, y), lambda x, y: _in_m(0.5, x, y))
