"""Two rows of a three-row convolution from four products, in place of six (Winograd).

The four are groups of an ordinary convolution whose window has one row. Larger forms save more,
but in them a NaN or a rounding error leaves its window, and a receptive field loses its edge.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from funcgrad.nn.arguments import Array
from funcgrad.nn.windows import Geometry, Window, padded

Convolution: TypeAlias = Callable[[Array, Array, Geometry], Array]

_FEWEST_CHANNELS, _FEWEST_PLACES, _FEWEST_ROWS = 64, 256, 4
"""The channels repay the sums of the input and the output, and the places those of the weight."""

_ONE_ROW = Window(1, 1, 1, 0, 0)


def pays(x: Array, outputs: int, geometry: Geometry) -> bool:
    (first, *others), places = geometry.windows, geometry.places
    return (
        x.dtype == np.float32
        and (first.size, first.stride, first.dilation) == (3, 1, 1)
        and bool(others)  # Or the rows would be single elements, and not vectors.
        and min(x.shape[1], outputs) >= _FEWEST_CHANNELS * geometry.groups
        and len(x) * math.prod(places) >= _FEWEST_PLACES
        and places[0] >= _FEWEST_ROWS
    )


def _as_groups(parts: list[Array]) -> Array:
    stack = np.stack([np.swapaxes(x, 0, 1) for x in parts])
    return np.swapaxes(stack.reshape(-1, *stack.shape[2:]), 0, 1)


def _input_sums(x: Array, geometry: Geometry) -> tuple[Array, Geometry]:
    (first, *others), rows = geometry.windows, geometry.places[0]
    x = padded(x, range(2, x.ndim), [first._replace(after=first.after + rows % 2), *others], 0)
    a, b, c, d = (x[:, :, start : start + rows : 2] for start in range(4))
    windows = _ONE_ROW, *[each._replace(before=0, after=0) for each in others]
    sums = _as_groups([a - c, b + c, c - b, b - d])
    return sums, Geometry(windows, sums.shape[2:], 4 * geometry.groups)


def output(direct: Convolution, x: Array, w: Array, geometry: Geometry) -> Array:
    (sums, inner), (a, b, c) = _input_sums(x, geometry), np.split(w, 3, 2)
    weights = np.stack([a, (a + c + b) * 0.5, (a + c - b) * 0.5, c])
    products = np.swapaxes(direct(sums, weights.reshape(-1, *a.shape[1:]), inner), 0, 1)
    a, b, c, d = products.reshape(4, -1, *products.shape[1:])
    y = np.stack([a + b + c, b - c - d], 3)
    y = np.swapaxes(y.reshape(*y.shape[:2], -1, *y.shape[4:]), 0, 1)
    return y[:, :, : geometry.places[0]]


def weight(direct: Convolution, x: Array, y: Array, geometry: Geometry) -> Array:
    """The transpose of `output` in the weight."""
    sums, inner = _input_sums(x, geometry)
    y = padded(y, [2], [_ONE_ROW._replace(after=y.shape[2] % 2)], 0)
    even, odd = y[:, :, ::2], y[:, :, 1::2]
    products = direct(sums, _as_groups([even, even + odd, even - odd, -odd]), inner)
    a, b, c, d = products.reshape(4, -1, *products.shape[1:])
    return np.concatenate([a + (mean := (b + c) * 0.5), (b - c) * 0.5, mean + d], 2)
