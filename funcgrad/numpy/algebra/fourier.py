"""numpy.fft. Every transform is one of three kinds over some axes, so all share their arguments."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.registry import Operand, implements, normalize_axis, static
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.primitives import fourier
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import broadcast_to

Sizes = list[tuple[int, int | None]]
"""Each axis, counted from the end, and the number of points asked for along it."""

Transform = Callable[[Array, Sizes, str], Array]


def listed_sizes(a: Array, sizes: Any, axes: Any) -> Sizes:
    sizes = static(sizes, "length of a Fourier transform")
    sizes, axes = (x if x is None or np.iterable(x) else [x] for x in (sizes, axes))
    if axes is None:
        axes = range(-(a.ndim if sizes is None else len(sizes)), 0)
    if sizes is not None and len(sizes) != len(axes):
        problem = f"gives {len(sizes)} lengths for a Fourier transform over {len(axes)} axes"
        raise ValueError(explain(problem, "Shape and axes must have the same length."))
    axes = [normalize_axis(axis, a.ndim) - a.ndim for axis in axes]
    return [
        (axis, None if size is None else a.shape[axis] if size == -1 else operator.index(size))
        for axis, size in zip(axes, [None] * len(axes) if sizes is None else sizes, strict=True)
    ]


def one_size(a: Array, size: Any, axis: int) -> Sizes:
    size = static(size, "length of a Fourier transform")
    return [(normalize_axis(axis, a.ndim) - a.ndim, size if size is None else operator.index(size))]


def checked_norm(norm: str | None) -> str:
    if norm is not None and norm not in fourier.OPPOSITE_NORM:
        problem = f"gives the invalid norm value {norm!r}"
        raise ValueError(explain(problem, "It should be 'backward', 'ortho' or 'forward'."))
    return norm or "backward"


def _require_points(size: int) -> None:
    if size < 1:
        problem = f"gives an invalid number of FFT data points ({size})"
        raise ValueError(explain(problem, "A transform needs at least one."))


def resized(a: Array, axis: int, size: int | None) -> Array:
    """`a` cropped, or padded with zeros, along an axis counted from the end."""
    size = a.shape[axis] if size is None else size
    _require_points(size)
    if size <= a.shape[axis]:
        return a if size == a.shape[axis] else a[(slice(None),) * (a.ndim + axis) + (slice(size),)]
    shape = list(a.shape)
    shape[axis] = size - shape[axis]
    return np.concatenate([a, broadcast_to(a.dtype.type(0), tuple(shape))], axis)


def _complex_dtype(a: Array) -> np.dtype[Any]:
    return np.result_type(a.dtype, 1j)


def forward(a: Array, sizes: Sizes, norm: str, inverse: bool = False) -> Array:
    if len(dict(sizes)) < len(sizes):  # An axis that is named twice is transformed twice.
        return forward(forward(a, sizes[-1:], norm, inverse), sizes[:-1], norm, inverse)
    if not sizes:
        return a
    for axis, size in sizes:
        a = resized(a, axis, size)
    return fourier.fft(cast(a, _complex_dtype(a)), axes=(*dict(sizes),), inverse=inverse, norm=norm)


def backward(a: Array, sizes: Sizes, norm: str) -> Array:
    return forward(a, sizes, norm, inverse=True)


def from_real(a: Array, sizes: Sizes, norm: str) -> Array:
    if a.dtype.kind == "c":
        problem = "gives complex input to a Fourier transform of real input"
        raise TypeError(explain(problem, "Use fft, or pass the real part."))
    axis, size = sizes[-1]
    a = cast(resized(a, axis, size), _complex_dtype(a).char.lower())
    return forward(fourier.rfft(a, axis=axis, norm=norm), sizes[:-1], norm)


def to_real(a: Array, sizes: Sizes, norm: str) -> Array:
    axis, size = sizes[-1]
    size = 2 * (a.shape[axis] - 1) if size is None else size
    _require_points(size)
    a = resized(backward(cast(a, _complex_dtype(a)), sizes[:-1], norm), axis, size // 2 + 1)
    return fourier.irfft(a, axis=axis, size=size, norm=norm)


def from_hermitian(a: Array, sizes: Sizes, norm: str) -> Array:
    return to_real(np.conjugate(a), sizes, fourier.OPPOSITE_NORM[norm])


def to_hermitian(a: Array, sizes: Sizes, norm: str) -> Array:
    return np.conjugate(from_real(a, sizes, fourier.OPPOSITE_NORM[norm]))


TRANSFORMS: dict[str, Transform] = {
    "fft": forward,
    "ifft": backward,
    "rfft": from_real,
    "irfft": to_real,
    "hfft": from_hermitian,
    "ihfft": to_hermitian,
}


def _register(name: str, transform: Transform) -> None:
    @implements(getattr(np.fft, name))
    def along_one(
        a: Array, n: Any = None, axis: int = -1, norm: str | None = None, out: None = None
    ) -> Array:
        return transform(a, one_size(a, n, axis), checked_norm(norm))

    if not hasattr(np.fft, name + "n"):
        return

    @implements(getattr(np.fft, name + "2"))
    def along_two(
        a: Array, s: Any = None, axes: Any = (-2, -1), norm: str | None = None, out: None = None
    ) -> Array:
        return transform(a, listed_sizes(a, s, axes), checked_norm(norm))

    @implements(getattr(np.fft, name + "n"))
    def along_all(
        a: Array, s: Any = None, axes: Any = None, norm: str | None = None, out: None = None
    ) -> Array:
        return transform(a, listed_sizes(a, s, axes), checked_norm(norm))


for _name, _transform in TRANSFORMS.items():
    _register(_name, _transform)


def _shifted(x: Array, axes: Any, sign: int) -> Array:
    axes = list(range(x.ndim)) if axes is None else list(axes) if np.iterable(axes) else [axes]
    return np.roll(x, [sign * (x.shape[axis] // 2) for axis in axes], axes) if axes else x


@implements(np.fft.fftshift)
def fftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(x, axes, 1)


@implements(np.fft.ifftshift)
def ifftshift(x: Array, axes: Any = None) -> Array:
    return _shifted(x, axes, -1)


@implements(np.fft.fftfreq)
def fftfreq(n: int, d: Operand = 1.0, device: Any = None) -> Array:
    return np.fft.fftfreq(static(n, "number of frequencies")) / d


@implements(np.fft.rfftfreq)
def rfftfreq(n: int, d: Operand = 1.0, device: Any = None) -> Array:
    return np.fft.rfftfreq(static(n, "number of frequencies")) / d
