"""Discrete Fourier transforms. `norm` is NumPy's: "backward", "ortho" or "forward"."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.casts import real_dtype
from funcgrad.primitives.families import linear

OPPOSITE_NORM = {"backward": "forward", "ortho": "ortho", "forward": "backward"}
"""The `norm` with which a transform in the other direction has the same scale."""


def _evaluate_fft(x: Array, axes: tuple[int, ...], inverse: bool, norm: Any) -> Array:
    if len(axes) == 1:
        return (np.fft.ifft if inverse else np.fft.fft)(x, None, axes[0], norm)
    return (np.fft.ifftn if inverse else np.fft.fftn)(x, None, axes, norm)


def _transform(name: str, evaluate: Any, infer: Any, transpose: Any) -> Primitive:
    """Axes are counted from the end, so that `vmap` leaves them as they are."""
    primitive: Primitive = linear(
        name,
        evaluate,
        infer,
        transpose=transpose,
        batch=lambda count, mapped, x, **params: primitive(x, **params),
        moves=False,
    )
    return primitive


fft: Primitive = _transform(
    "fft", _evaluate_fft, lambda x, **_: Var.like(x), lambda g, x, **how: [fft(g, **how)]
)
"""Complex to complex. Its matrix is symmetric, so it is its own transpose."""


def _resized(x: Array, axis: int, size: int, dtype: np.dtype[Any]) -> Var:
    shape = list(x.shape)
    shape[axis] = size
    return Var(tuple(shape), dtype)


def _multiplicity(size: int, axis: int, dtype: np.dtype[Any]) -> np.ndarray:
    """How many frequencies of a real signal's whole spectrum each kept one stands for."""
    counts = np.full(size // 2 + 1, 2, real_dtype(dtype))
    counts[0], counts[-1] = 1, 1 + (size % 2 and size > 1)
    return counts.reshape(-1, *[1] * (-1 - axis))


def _transpose_rfft(g: Array, x: Array, axis: int, norm: str) -> list[Array]:
    size = x.shape[axis]
    halved = np.conjugate(g) / _multiplicity(size, axis, g.dtype)
    return [irfft(halved, axis=axis, size=size, norm=OPPOSITE_NORM[norm])]


def _transpose_irfft(g: Array, x: Array, axis: int, size: int, norm: str) -> list[Array]:
    spectrum = rfft(g, axis=axis, norm=OPPOSITE_NORM[norm])
    return [np.conjugate(spectrum) * _multiplicity(size, axis, g.dtype)]


rfft: Primitive = _transform(
    "rfft",
    lambda x, axis, norm: np.fft.rfft(x, None, axis, norm),
    lambda x, axis, norm: _resized(x, axis, x.shape[axis] // 2 + 1, np.result_type(x.dtype, 1j)),
    _transpose_rfft,
)
irfft: Primitive = _transform(
    "irfft",
    lambda x, axis, size, norm: np.fft.irfft(x, size, axis, norm),
    lambda x, axis, size, norm: _resized(x, axis, size, real_dtype(x.dtype)),
    _transpose_irfft,
)
"""A real signal of `size` points from its `size // 2 + 1` frequencies."""


def _evaluate_cosine(x: Array, axis: int, sine: bool, kind: int) -> Array:
    from scipy.fft import dct, dst

    return (dst if sine else dct)(x, kind, axis=axis, norm="ortho", orthogonalize=True)


cosine_transform: Primitive = _transform(
    "cosine_transform",
    _evaluate_cosine,
    lambda x, **_: Var.like(x),
    lambda g, x, kind, **how: [cosine_transform(g, **how, kind={2: 3, 3: 2}.get(kind, kind))],
)
"""The orthogonal cosine or `sine` transform of type `kind`, from 1 to 4."""
