"""Convolution and correlation in any number of dimensions."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy import fft, signal

from funcgrad.arrays.registry import Operand, implements, unsupported_option
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Shape
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.cotangents import is_full

_LARGEST_UNROLLED_KERNEL, _MOST_SINGLE_WEIGHTS = 32, 128
_PAD_MODES = {"wrap": "wrap", "circular": "wrap", "symm": "symmetric", "symmetric": "symmetric"}


def _corner(x: Array, starts: Any, shape: Shape) -> Array:
    return x[tuple(slice(n, n + size) for n, size in zip(starts, shape, strict=True))]


def _valid(x: Array, kernel: Array) -> Array:
    """The convolution where `kernel` lies wholly inside `x`.

    No kernel is padded with zeros, which would carry a NaN of `x` beyond the kernel's reach.
    """
    shape, weights = (
        tuple(n - m + 1 for n, m in zip(x.shape, kernel.shape, strict=True)),
        np.flip(kernel),
    )
    if kernel.size <= _LARGEST_UNROLLED_KERNEL:
        return _total(weights[at] * _corner(x, at, shape) for at in np.ndindex(kernel.shape))
    longest = int(np.argmax(kernel.shape))
    x, weights = np.moveaxis(x, longest, -1), np.moveaxis(weights, longest, -1)
    width = weights.shape[-1]
    if width == weights.size:  # All lines convolve as one, and what straddles two is dropped.
        found = np.pad(np.correlate(np.ravel(x), np.ravel(weights)), (0, width - 1))
        return np.moveaxis(found.reshape(x.shape)[..., : shape[longest]], -1, longest)
    # One product gives each row of the kernel on each line. The rows are then summed, shifted.
    windows = np.lib.stride_tricks.sliding_window_view(x, width, axis=-1)
    found = np.tensordot(weights, windows, (-1, -1))
    for size, length in zip(weights.shape[:-1], x.shape, strict=False):
        others = (slice(None),) * (x.ndim - 2)
        found = _total(found[n, *others, n : n + length - size + 1] for n in range(size))
    return np.moveaxis(found, -1, longest)


def _total(terms: Iterable[Array]) -> Array:
    return functools.reduce(operator.add, terms)


def without_zero_weights(x: Array, kernel: Array) -> Array:
    """`_valid`, where a weight of 0 takes nothing from a NaN or an infinity."""
    is_used = kernel != 0
    if is_full(is_used) or is_full(is_finite := np.isfinite(x)):
        return _valid(x, kernel)
    shape, weights = tuple(np.subtract(x.shape, kernel.shape) + 1), np.flip(kernel)
    if not isinstance(kernel, Tracer) and 0 < is_used.sum() <= _MOST_SINGLE_WEIGHTS:
        return _total(weights[*at] * _corner(x, at, shape) for at in np.argwhere(weights).tolist())
    if kernel.size <= _LARGEST_UNROLLED_KERNEL:
        pairs = ((weights[at], _corner(x, at, shape)) for at in np.ndindex(kernel.shape))
        return _total(w * np.where((w != 0) | np.isfinite(part), part, 0) for w, part in pairs)
    is_hit = _valid(cast(~is_finite, np.float32), cast(is_used, np.float32)) > 0
    return np.where(is_hit, np.nan, _valid(np.where(is_finite, x, 0), kernel))


def _fits(inner: Array, outer: Array) -> bool:
    return all(map(operator.le, inner.shape, outer.shape))


def _convolved(
    x: Array, kernel: Array, mode: str, padding: dict[str, Any], late: bool = False
) -> Array:
    """`late`: a kernel of even size has its centre after its middle, and not before."""
    if x.ndim != kernel.ndim or mode not in ("full", "same", "valid") or not x.size * kernel.size:
        problem = f"convolves arrays of shapes {x.shape} and {kernel.shape} in {mode=}"
        fix = "Give non-empty arrays of equal rank, and the mode 'full', 'same' or 'valid'."
        raise StructureError(explain(problem, fix))
    if not x.ndim:
        return x * kernel
    if mode == "same":
        widths = [(m // 2, (m - 1) // 2)[:: -1 if late else 1] for m in kernel.shape]
        return _valid(np.pad(x, widths, **padding), kernel)
    if mode == "full":
        return _valid(np.pad(x, [(m - 1, m - 1) for m in kernel.shape], **padding), kernel)
    if not _fits(kernel, x) and not _fits(x, kernel):
        problem = f"convolves arrays of shapes {x.shape} and {kernel.shape} in mode='valid'"
        raise StructureError(explain(problem, "One must be at least as large along every axis."))
    return _valid(x, kernel) if _fits(kernel, x) else _valid(kernel, x)


@implements(signal.convolve, ordered=True)
def convolve(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    if method not in ("auto", "direct", "fft"):
        raise unsupported_option(signal.convolve, f"{method=}", "Use 'auto', 'direct' or 'fft'.")
    dtype = np.result_type(in1.dtype, in2.dtype)
    return _convolved(cast(in1, dtype), cast(in2, dtype), mode, {})


@implements(signal.correlate, ordered=True)
def correlate(in1: Array, in2: Array, mode: str = "full", method: str = "auto") -> Array:
    return convolve(in1, np.conj(np.flip(in2)), mode, method)


@implements(signal.fftconvolve, signal.oaconvolve, ordered=True)
def fftconvolve(in1: Array, in2: Array, mode: str = "full", axes: Any = None) -> Array:
    if axes is not None:
        raise unsupported_option(signal.fftconvolve, "axes=", "Map the other axes with vmap.")
    if in1.ndim != in2.ndim or mode not in ("full", "same") or in2.size <= _LARGEST_UNROLLED_KERNEL:
        return convolve(in1 * 1.0, in2 * 1.0, mode)
    shape, axes = [n + m - 1 for n, m in zip(in1.shape, in2.shape, strict=True)], range(in1.ndim)
    is_complex = "c" in (in1.dtype.kind, in2.dtype.kind)
    there, back = (np.fft.fftn, np.fft.ifftn) if is_complex else (np.fft.rfftn, np.fft.irfftn)
    sizes = [fft.next_fast_len(n, real=not is_complex) for n in shape]
    full = back(there(in1, sizes, axes) * there(in2, sizes, axes), sizes, axes)
    if mode == "full":
        return _corner(full, [0] * full.ndim, tuple(shape))
    return _corner(full, [(m - 1) // 2 for m in in2.shape], in1.shape)


def _planar(x: Array, kernel: Array, mode: str, boundary: str, fill: Any, late: bool) -> Array:
    if x.ndim != 2 or boundary not in ("fill", "pad", *_PAD_MODES):
        problem = f"convolves an array of shape {x.shape} in two dimensions, with {boundary=}"
        raise StructureError(explain(problem, "Give matrices, and 'fill', 'wrap' or 'symm'."))
    dtype = np.result_type(x.dtype, kernel.dtype)
    padding = (
        {"mode": _PAD_MODES[boundary]} if boundary in _PAD_MODES else {"constant_values": fill}
    )
    return _convolved(cast(x, dtype), cast(kernel, dtype), mode, padding, late)


@implements(signal.convolve2d, ordered=True)
def convolve2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Operand = 0
) -> Array:
    return _planar(in1, in2, mode, boundary, fillvalue, late=False)


@implements(signal.correlate2d, ordered=True)
def correlate2d(
    in1: Array, in2: Array, mode: str = "full", boundary: str = "fill", fillvalue: Operand = 0
) -> Array:
    return _planar(in1, np.conj(np.flip(in2)), mode, boundary, fillvalue, late=True)
