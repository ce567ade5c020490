"""Sliding windows, as shifted slices or as one skewed reshape, with no table of indices."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axis, unsupported_option
from funcgrad.core.ir import Array
from funcgrad.numpy.functions.selecting import along
from funcgrad.numpy.functions.shaping import outline
from funcgrad.primitives.shapes import move_axis

_MOST_SLICES = 16
_ORIGINAL = np.lib.stride_tricks.sliding_window_view


@implements(_ORIGINAL, view=True)
def sliding_window_view(
    x: Array, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Array:
    if writeable:
        raise unsupported_option(_ORIGINAL, "writeable=True", "Write to the array itself.")
    _ORIGINAL(outline(x), window_shape, axis)
    axes = range(x.ndim) if axis is None else np.atleast_1d(axis).tolist()
    axes = [normalize_axis(n, x.ndim) for n in axes]
    for n, size in zip(axes, np.atleast_1d(window_shape).tolist(), strict=True):
        x = _windows(x, n, size)
    return x


def _windows(x: Array, axis: int, size: int) -> Array:
    count = x.shape[axis] - size + 1
    if 0 < size <= _MOST_SLICES:
        return np.stack([along(x, axis, slice(n, n + count)) for n in range(size)], -1)
    if count < size:
        return np.swapaxes(_windows(x, axis, count), axis, -1)
    # Rows that are one longer than the copies they are cut from each start one element later.
    line = move_axis(x, axis, -1)
    *batch, length = line.shape
    copies = np.broadcast_to(line[..., None, :], (*batch, size + 1, length))
    flat = copies.reshape(*batch, (size + 1) * length)[..., : size * (length + 1)]
    return move_axis(flat.reshape(*batch, size, length + 1)[..., :count], -1, axis)
