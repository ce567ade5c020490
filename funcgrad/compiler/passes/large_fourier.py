"""Fourier transforms of large arrays, in terms of a routine that takes many signals at once.

    fft(z[64, 500], axis=0)  ->  many_ffts(z.real[1, 64, 500], z.imag[1, 64, 500])
    fft(z[65536])            ->  fft((twiddles * fft(z[256, 256], axis=0)).T, axis=0)

Lengths with a large prime factor go on to `prime_fourier`.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.machine import is_x86, vector_bytes
from funcgrad.compiler.passes.fourier import roots, scale_of, whole_spectrum
from funcgrad.compiler.passes.rewriting import is_constant, rewrites
from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.casts import make_complex, real_dtype
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.fourier import fft
from funcgrad.primitives.shapes import move_axis, reshape

_ODD_RADICES = (3, 5, 7, 11, 13, 17, 19)
_LONGEST = 4096
"""Two panels of this many points fit the second-level cache."""


def _evaluate(*parts: Array, length: int, scale: float, to_real: bool) -> list[Array]:
    if to_real:
        return [scale * np.fft.irfft(make_complex(*parts), length, 1, "forward")]
    z = (
        np.fft.rfft(parts[0], axis=1)
        if len(parts) == 1
        else np.fft.fft(make_complex(*parts), axis=1)
    )
    return [scale * z.real, scale * z.imag]


def _infer(*parts: Array, length: int, scale: float, to_real: bool) -> list[Var]:
    (outer, _, inner), count = parts[0].shape, length if len(parts) == 2 else length // 2 + 1
    return [Var((outer, count, inner), parts[0].dtype) for _ in range(2 - to_real)]


many_ffts = Primitive("many_ffts", _evaluate, _infer, multiple=True)
"""Along the middle of three axes: `fft` of two parts, `rfft` of one, or `irfft` if `to_real`, times
`scale`. A real length is even. The last axis fills a vector, or is 1 and the others both do."""


def lanes_of(dtype: np.dtype[Any]) -> int:
    return vector_bytes() // real_dtype(dtype).itemsize


def radices(length: int) -> list[int] | None:
    """Those of the passes, or None if `length` has a large prime factor."""
    has_many_registers, found = vector_bytes() == 64 or not is_x86(), []
    for radix in (*_ODD_RADICES, *[8] * has_many_registers, 4, 2):
        while length % radix == 0 and (radix != 8 or length != 16):
            found.append(radix)
            length //= radix
    return found if length == 1 else None


def _is_suitable(x: Array) -> bool:
    return x.dtype.char in "fdFD" and not is_constant(x)


def _fills_vectors(x: Array, axis: int, length: int) -> bool:
    is_many = x.size // x.shape[axis] >= lanes_of(x.dtype)
    return is_many and length <= _LONGEST and radices(length) is not None


def _at_once(parts: Sequence[Array], axis: int, length: int, scale: float, to_real: bool) -> Any:
    """`many_ffts` along any axis."""
    shape, lanes = parts[0].shape, lanes_of(parts[0].dtype)
    axis %= len(shape)
    before, after = shape[:axis], shape[axis + 1 :]
    outer, inner, is_long = math.prod(before), math.prod(after), length // 2 >= lanes
    if inner < lanes and not (inner == 1 and is_long):
        place = -1 if is_long else 0
        moved = [move_axis(part, axis, place) for part in parts]
        return [move_axis(x, place, axis) for x in _at_once(moved, place, length, scale, to_real)]
    flat = [reshape(part, (outer, shape[axis], inner)) for part in parts]
    found = many_ffts(*flat, length=length, scale=scale, to_real=to_real)
    return [reshape(x, (*before, x.shape[1], *after)) for x in found]


def _in_two_steps(z: Array, axis: int, inverse: bool, norm: str) -> Array:
    """A long signal as a matrix: its columns are transformed, and then its rows."""
    z = move_axis(z, axis, -1)
    *stack, length = z.shape
    rows = max(n for n in range(1, math.isqrt(length) + 1) if length % n == 0)
    how = {"axes": (-2,), "inverse": inverse, "norm": norm}
    twiddles = roots(rows, length // rows, length, 1 if inverse else -1).astype(z.dtype)
    turned = fft(reshape(z, (*stack, rows, length // rows)), **how) * twiddles
    return move_axis(reshape(fft(turned.mT, **how), z.shape), -1, axis)


@rewrites("fft")
def _complex_transform(z: Array, axes: tuple[int, ...], inverse: bool, norm: str) -> Array:
    if not _is_suitable(z) or any(radices(z.shape[axis]) is None for axis in axes):
        return NotImplemented
    for axis in axes:
        if not _fills_vectors(z, axis, length := z.shape[axis]):
            z = _in_two_steps(z, axis, inverse, norm)
            continue
        # With its parts swapped before and after, a forward transform is an inverse one.
        order, scale = -1 if inverse else 1, scale_of(length, inverse, norm)
        z = make_complex(*_at_once([z.real, z.imag][::order], axis, length, scale, False)[::order])
    return z


def unfolding_weights(half: int, sign: int) -> np.ndarray:
    """The columns `a` and `b` of `a[k] * z[k] + b[k] * conj(z[half - k])`. With a `sign` of -1 that
    is a real signal's spectrum, if `z` is that of its even points plus 1j times its odd ones.
    With 1 it leads back, to twice that."""
    turn = sign * 1j * roots(half + 1, 2, 2 * half, sign)[:, 1]
    return np.stack([1 + turn, 1 - turn], 1) / (1 if sign > 0 else 2)


def _unfolded(z: Array, sign: int, scale: float) -> Array:
    a, b = unfolding_weights(z.shape[-1] - 1, sign).T.astype(z.dtype, order="C")
    total = a * z + b * np.conjugate(z[..., ::-1])
    return make_complex(total.real * scale, total.imag * scale)


@rewrites("rfft")
def _real_transform(x: Array, axis: int, norm: str) -> Array:
    if not _is_suitable(x):
        return NotImplemented
    scale = scale_of(length := x.shape[axis], False, norm)
    if length % 2 == 0 and _fills_vectors(x, axis, length // 2):
        return make_complex(*_at_once([x], axis, length, scale, False))
    x = move_axis(x, axis, -1)
    if length % 2:
        whole = fft(make_complex(x, zeros_like(x)), axes=(-1,), inverse=False, norm=norm)
        return move_axis(whole[..., : length // 2 + 1], -1, axis)
    z = fft(make_complex(x[..., ::2], x[..., 1::2]), axes=(-1,), inverse=False, norm="backward")
    return move_axis(_unfolded(np.concatenate([z, z[..., :1]], -1), -1, scale), -1, axis)


@rewrites("irfft")
def _real_signal(z: Array, axis: int, size: int, norm: str) -> Array:
    if not _is_suitable(z):
        return NotImplemented
    if size % 2:
        return fft(whole_spectrum(z, axis, size), axes=(axis,), inverse=True, norm=norm).real
    scale = scale_of(size, True, norm)
    if _fills_vectors(z, axis, size // 2):
        return _at_once([z.real, z.imag], axis, size, scale, True)[0]
    z = move_axis(z, axis, -1)
    z = _unfolded(np.concatenate([z[..., :1].real, z[..., 1:-1], z[..., -1:].real], -1), 1, scale)
    pairs = fft(z[..., :-1], axes=(-1,), inverse=True, norm="forward")
    signal = reshape(np.stack([pairs.real, pairs.imag], -1), (*z.shape[:-1], size))
    return move_axis(signal, -1, axis)
