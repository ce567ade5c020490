"""Functions of diffraction and line shapes: Airy's, Fresnel's, Si and Ci, and Voigt's profile."""

from __future__ import annotations

import math

import numpy as np
from scipy import special

from funcgrad.core.ir import Array
from funcgrad.primitives.families import Elementwise, Partial
from funcgrad.scipy.special._derivatives import same_as


def _several(ufunc: np.ufunc, **derivatives: Partial) -> None:
    """A primitive for each result of a ufunc, in order."""

    def part(number: int, name: str) -> Elementwise:
        return Elementwise(
            name, lambda x: ufunc(x)[number], lambda dtype: dtype, [derivatives[name]]
        )

    parts = [part(number, name) for number, name in enumerate(derivatives)]
    same_as(ufunc, lambda x: tuple(primitive(x) for primitive in parts))


_several(
    special.airy,
    airy_ai=lambda x: special.airy(x)[1],
    airy_ai_derivative=lambda x: x * special.airy(x)[0],
    airy_bi=lambda x: special.airy(x)[3],
    airy_bi_derivative=lambda x: x * special.airy(x)[2],
)
_several(
    special.fresnel,
    fresnel_sine=lambda x: np.sin(math.pi / 2 * x * x),
    fresnel_cosine=lambda x: np.cos(math.pi / 2 * x * x),
)
_several(
    special.sici,
    sine_integral=lambda x: np.sinc(x / math.pi),
    cosine_integral=lambda x: np.cos(x) / x,
)


def _voigt_profile(x: Array, sigma: Array, gamma: Array) -> Array:
    is_lorentzian = sigma == 0
    width = np.where(is_lorentzian, 1, sigma) * math.sqrt(2)
    blurred = special.wofz((x + 1j * gamma) / width).real / (width * math.sqrt(math.pi))
    is_far = np.isinf(x) | (gamma == np.inf)
    x, gamma = np.where(is_lorentzian, x, 1), np.where(is_lorentzian, gamma, 1)
    square = x * x + gamma * gamma
    # The term in sigma is 0 where it is used, and gives the second derivative there.
    sharp = gamma / (math.pi * square) * (1 + (sigma / square) ** 2 * (3 * x * x - gamma * gamma))
    sharp = np.where(square == 0, np.inf, sharp)
    return np.where(is_far, 0, np.where(is_lorentzian, sharp, blurred))


same_as(special.voigt_profile, _voigt_profile)
