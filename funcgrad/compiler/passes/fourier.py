"""Fourier transforms of small arrays, as products with small matrices (Cooley and Tukey).

    fft(x[512])     ->     dft(16) @ (twiddles * (dft(32) @ x[32, 16])).T

That is more arithmetic than butterflies take, but costs less than a call of Python, which matters
in a loop. `large_fourier` takes the rest.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from funcgrad.compiler.passes.operations import gemm
from funcgrad.compiler.passes.rewriting import rewrites
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import make_complex
from funcgrad.primitives.shapes import move_axis, reshape

_MOST_ELEMENTS, _LARGEST_RADIX = 1 << 13, 64
_PASS_COST = 16
"""What a stage costs beyond its product, in units of the radix."""


@functools.cache
def _radices(length: int) -> tuple[int, ...] | None:
    """The cheapest factors of `length`, or None if it has a large prime factor."""
    plans: list[tuple[int, ...]] = [(length,)] if length <= _LARGEST_RADIX else []
    for radix in range(min(length - 1, _LARGEST_RADIX), 1, -1):
        if length % radix == 0 and (rest := _radices(length // radix)):
            plans.append((radix, *rest))
    return min(plans, key=lambda plan: sum(plan) + _PASS_COST * len(plan), default=None)


def has_small_factors(length: int) -> bool:
    return _radices(length) is not None


def _is_suitable(x: Array, *lengths: int) -> bool:
    is_small = x.size <= _MOST_ELEMENTS and all(map(has_small_factors, lengths))
    return is_small and x.dtype.char in "fdFD"


def roots(rows: int, columns: int, order: int, sign: int) -> np.ndarray:
    """`exp(sign * 2j * pi * row * column / order)`, exact at each quarter turn."""
    quarters, rest = np.divmod(4 * np.outer(range(rows), range(columns)) + order // 2, order)
    turn = np.array([1, sign * 1j, -1, -sign * 1j])[quarters % 4]
    return turn * np.exp(sign * 0.5j * np.pi * (rest - order // 2) / order)


@functools.lru_cache(maxsize=64)
def _matrix(radix: int, sign: int, scale: float, dtype: np.dtype[Any]) -> np.ndarray:
    """The transform of the real parts stacked on the imaginary ones."""
    w = scale * roots(radix, radix, radix, sign)
    return np.block([[w.real, -w.imag], [w.imag, w.real]]).astype(dtype)


@functools.lru_cache(maxsize=16)
def _twiddles(radix: int, rest: int, sign: int, dtype: np.dtype[Any]) -> list[np.ndarray]:
    w = roots(radix, rest, radix * rest, sign)[..., None]
    return [w.real.astype(dtype), w.imag.astype(dtype)]


def _along_columns(parts: Array, sign: int, scale: float) -> Array:
    """The transform of `parts[2, length, count]`. Only the first is given for a real signal."""
    _, length, count = parts.shape
    radix = (_radices(length) or ())[0]
    matrix = _matrix(radix, sign, scale, parts.dtype)[:, : len(parts) * radix]
    product = gemm(matrix, reshape(parts, (len(parts) * radix, length // radix * count)))
    if radix == length:
        return reshape(product, (2, length, count))
    x, y = np.unstack(reshape(product, (2, radix, rest := length // radix, count)))
    cosine, sine = _twiddles(radix, rest, sign, parts.dtype)
    turned = np.stack([x * cosine - y * sine, x * sine + y * cosine]).swapaxes(1, 2)
    return reshape(
        _along_columns(reshape(turned, (2, rest, radix * count)), sign, 1), (2, length, count)
    )


def scale_of(length: int, inverse: bool, norm: str) -> float:
    return length ** -(0.5 if norm == "ortho" else float(inverse == (norm == "backward")))


def whole_spectrum(z: Array, axis: int, size: int) -> Array:
    """That of a real signal of `size` points, from its first half."""
    z = move_axis(z, axis, 0)
    paired, middle = z[1 : (size + 1) // 2], z[(size + 1) // 2 :]
    whole = np.concatenate([z[:1].real, paired, middle.real, np.conjugate(paired[::-1])])
    return move_axis(whole, 0, axis)


def by_products(z: Array, axis: int, inverse: bool, norm: str) -> Array:
    z = move_axis(z, axis, 0)
    parts = np.stack([z.real, z.imag]) if z.dtype.kind == "c" else z[None]
    columns = reshape(parts, (len(parts), len(z), math.prod(z.shape[1:])))
    x, y = np.unstack(
        _along_columns(columns, 1 if inverse else -1, scale_of(len(z), inverse, norm))
    )
    return move_axis(make_complex(reshape(x, z.shape), reshape(y, z.shape)), 0, axis)


@rewrites("fft")
def _complex_transform(z: Array, axes: tuple[int, ...], inverse: bool, norm: str) -> Array:
    if not _is_suitable(z, *[z.shape[axis] for axis in axes]):
        return NotImplemented
    for axis in axes:
        z = by_products(z, axis, inverse, norm)
    return z


@rewrites("rfft")
def _real_transform(x: Array, axis: int, norm: str) -> Array:
    if not _is_suitable(x, x.shape[axis]):
        return NotImplemented
    whole = by_products(move_axis(x, axis, 0), 0, False, norm)
    return move_axis(whole[: len(whole) // 2 + 1], 0, axis)


@rewrites("irfft")
def _real_signal(z: Array, axis: int, size: int, norm: str) -> Array:
    if not _is_suitable(z, size):
        return NotImplemented
    return by_products(whole_spectrum(z, axis, size), axis, True, norm).real
