"""Fourier transforms whose length has a large prime factor, in terms of others (Bluestein).

    fft(z[1009])  ->  chirp * ifft(fft(pad(chirp * z)[2048]) * spectrum)[:1009]

Since `2jk = j² + k² - (k - j)²`, a transform is a convolution, which may be padded to any length.
"""

from __future__ import annotations

import numpy as np

from funcgrad.compiler.passes.fourier import by_products, has_small_factors, scale_of
from funcgrad.compiler.passes.large_fourier import radices
from funcgrad.compiler.passes.rewriting import is_constant, rewrites
from funcgrad.core.ir import Array, Var
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.fourier import fft
from funcgrad.primitives.shapes import concatenate


def _padded_length(least: int) -> int:
    """A power of two, times a small odd factor."""
    return min(odd << (-(-least // odd) - 1).bit_length() for odd in (1, 3, 5, 9, 15))


def _as_convolution(z: Array, axis: int, inverse: bool, norm: str) -> Array:
    length, after = z.shape[axis], (1,) * (z.ndim - axis - 1)
    padded, places = _padded_length(2 * length - 1), np.arange(length)
    chirp = np.exp((1j if inverse else -1j) * np.pi * (places * places % (2 * length)) / length)
    kernel = np.zeros(padded, complex)
    kernel[places] = kernel[-places] = chirp.conj()
    spectrum = np.fft.fft(kernel) * ((scale := scale_of(length, inverse, norm)) / padded)
    chirp, spectrum = (x.astype(z.dtype).reshape(-1, *after) for x in (chirp, spectrum))
    gap = zeros_like(Var((*z.shape[:axis], padded - length, *z.shape[axis + 1 :]), z.dtype))
    wide = fft(concatenate([z * chirp, gap], axis), axes=(axis,), inverse=False, norm="backward")
    wide = fft(wide * spectrum, axes=(axis,), inverse=True, norm="forward")
    rest = wide[(slice(None),) * axis + (slice(1, length),)] * chirp[1:]
    # Summed apart, so that a real signal's first term is real, and has an angle of 0 or pi.
    return concatenate([np.sum(z, axis, keepdims=True) * scale, rest], axis)


@rewrites("fft")
def _complex_transform(z: Array, axes: tuple[int, ...], inverse: bool, norm: str) -> Array:
    if z.dtype.char not in "FD" or is_constant(z):
        return NotImplemented
    for axis in axes:
        if radices(length := z.shape[axis]) is not None:
            z = fft(z, axes=(axis,), inverse=inverse, norm=norm)
        elif has_small_factors(length):
            z = by_products(z, axis, inverse, norm)
        else:
            z = _as_convolution(z, axis % z.ndim, inverse, norm)
    return z
