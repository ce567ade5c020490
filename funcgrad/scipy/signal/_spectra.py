"""Frequency responses, analytic signals and the removal of trends."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import signal

from funcgrad.arrays.registry import Operand, implements, unsupported_option
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast


@implements(signal.freqz)
def freqz(
    b: Array,
    a: Array = np.int64(1),  # noqa: B008
    worN: Array | None = None,
    whole: bool = False,
    *,
    fs: Operand = 2 * np.pi,
    include_nyquist: bool = False,
) -> tuple[Array, Array]:
    if b.ndim > 1 or a.ndim > 1:
        raise unsupported_option(signal.freqz, "several filters", "Map them with vmap.")
    if worN is None or (not worN.shape and worN.dtype.kind in "iu"):
        count, has_end = 512 if worN is None else int(worN), include_nyquist and not whole
        frequencies = fs * np.linspace(0, 1 if whole else 0.5, count, endpoint=has_end)
    else:
        frequencies = np.atleast_1d(worN) * 1.0
    delay = np.exp(-2j * np.pi * frequencies / fs)
    above, below = (np.polyval(np.atleast_1d(z)[::-1], delay) for z in (b, a))
    return frequencies, above / below


@implements(signal.hilbert)
def hilbert(x: Array, N: int | None = None, axis: int = -1) -> Array:
    if x.dtype.kind == "c":
        raise ValueError(explain("gives hilbert a complex signal", "x must be real."))
    spectrum = np.fft.fft(np.moveaxis(x, axis, -1), N)
    bins = np.arange(size := spectrum.shape[-1])
    gains = np.where(bins == 0, 1, 1 + np.sign(size - 2 * bins))
    return np.moveaxis(np.fft.ifft(spectrum * cast(gains, spectrum.dtype)), -1, axis)


@implements(signal.detrend)
def detrend(data: Array, axis: int = -1, type: Any = "linear") -> Array:
    signal.detrend([0.0], type=type)
    rows = np.moveaxis(data * 1.0, axis, -1)
    rows = rows - np.mean(rows, -1, keepdims=True)
    if type in ("linear", "l") and (size := rows.shape[-1]) > 1:
        ramp = np.linspace(-1, 1, size)
        ramp = cast(ramp / np.linalg.norm(ramp), rows.dtype)
        rows = rows - (rows @ ramp)[..., None] * ramp
    return np.moveaxis(rows, -1, axis)
