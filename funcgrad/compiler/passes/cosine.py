"""Orthogonal cosine and sine transforms: short ones as a product, long ones as an FFT (Makhoul).

dct(x[8])     ->  x @ matrix[8, 8]
dct(x[1000])  ->  the two parts of turns * rfft(even points, then odd ones backwards)
"""

from __future__ import annotations

import math

import numpy as np

from funcgrad.compiler.passes.rewriting import is_constant, rewrites
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import make_complex
from funcgrad.primitives.fourier import cosine_transform
from funcgrad.primitives.shapes import move_axis

_LONGEST_PRODUCT, _MANY = 128, 32
"""Types 1 and 4 need an FFT of twice the length, so for many signals a longer product pays."""


def _turns(places: np.ndarray, like: Array) -> np.ndarray:
    """`exp(-1j * pi * places / 2n)`, in the precision of a signal of length n."""
    return np.exp(-0.5j * np.pi * places / like.shape[-1]).astype(np.result_type(like.dtype, 1j))


def _ends_scaled(x: Array, ends: list[int], scale: float) -> Array:
    weights = np.ones(x.shape[-1], x.dtype)
    weights[ends] = scale
    return x * weights


def _first(x: Array, sine: bool) -> Array:
    """The spectrum of an odd or an even extension."""
    if sine:
        zero = np.zeros((*x.shape[:-1], 1), x.dtype)
        odd = np.concatenate([zero, -x, zero, x[..., ::-1]], -1)
        return np.fft.rfft(odd, norm="ortho").imag[..., 1:-1]
    x = _ends_scaled(x, [0, -1], math.sqrt(2))
    even = np.concatenate([x, x[..., -2:0:-1]], -1)
    return _ends_scaled(np.fft.rfft(even, norm="ortho").real, [0, -1], math.sqrt(0.5))


def _second(x: Array) -> Array:
    length = x.shape[-1]
    z = np.fft.rfft(np.concatenate([x[..., ::2], x[..., 1::2][..., ::-1]], -1), norm="ortho")
    z = z * (math.sqrt(2) * _turns(np.arange(z.shape[-1]), x))
    whole = np.concatenate([z.real, -z.imag[..., (length - 1) // 2 : 0 : -1]], -1)
    return _ends_scaled(whole, [0], math.sqrt(0.5))


def _third(x: Array) -> Array:
    """The steps of `_second`, undone."""
    length, count = x.shape[-1], x.shape[-1] // 2 + 1
    x = _ends_scaled(x, [0], math.sqrt(2))
    mirrored = np.concatenate([np.zeros_like(x[..., :1]), x[..., :-count:-1]], -1)
    z = make_complex(x[..., :count], -mirrored) * (math.sqrt(0.5) * _turns(-np.arange(count), x))
    v = np.fft.irfft(z, length, norm="ortho")
    half = (length + 1) // 2
    pairs = np.stack([v[..., :half], v[..., : -half - 1 : -1]], -1)
    return pairs.reshape(*x.shape[:-1], -1)[..., :length]


def _fourth(x: Array) -> Array:
    places = np.arange(length := x.shape[-1])
    z = np.fft.fft(x * _turns(places, x), 2 * length, norm="ortho")[..., :length]
    return (z * (2 * _turns(places + 0.5, x))).real


def _signs(like: Array) -> np.ndarray:
    return np.resize(np.array([1, -1], like.dtype), like.shape[-1])


def _along_rows(x: Array, sine: bool, kind: int) -> Array:
    length = x.shape[-1]
    is_doubled = kind in (1, 4) and x.size >= _MANY * length
    if length <= _LONGEST_PRODUCT * (3 if is_doubled else 1):
        return x @ cosine_transform(np.eye(length), axis=1, sine=sine, kind=kind).astype(x.dtype)
    if kind == 1:
        return _first(x, sine)
    cosine = {2: _second, 3: _third, 4: _fourth}[kind]
    if not sine:
        return cosine(x)
    return cosine(x * _signs(x))[..., ::-1] if kind == 2 else cosine(x[..., ::-1]) * _signs(x)


@rewrites("cosine_transform")
def _transform(x: Array, axis: int, sine: bool, kind: int) -> Array:
    if x.dtype.char not in "fdFD" or is_constant(x):
        return NotImplemented
    x = move_axis(x, axis, -1)
    parts = [_along_rows(y, sine, kind) for y in ((x.real, x.imag) if x.dtype.kind == "c" else [x])]
    return move_axis(make_complex(*parts) if parts[1:] else parts[0], -1, axis)
