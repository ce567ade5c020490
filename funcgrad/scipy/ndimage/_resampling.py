"""An image's values between its pixels, from B-splines of degree 0, 1 or 3."""

from __future__ import annotations

import functools
import itertools
import operator
from typing import Any

import numpy as np
from scipy import ndimage

from funcgrad.arrays.indexing import getitem
from funcgrad.arrays.registry import Operand, detached, implements, unsupported_option
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.scipy.ndimage._images import PAD_MODES, extended, for_each_axis, require_plain_options

_MARGIN = 12
"""The pixels that SciPy adds before it fits a spline, where the mode has no exact end condition."""


def _weights(t: Array, order: int) -> list[Array]:
    """Those of successive pixels, for a point that is `t` past the last pixel before it."""
    if order < 3:
        return [1 - t, t] if order else [np.ones_like(t)]
    u = 1 - t
    return [u**3 / 6, 2 / 3 - t * t * (1 - t / 2), 2 / 3 - u * u * (1 - u / 2), t**3 / 6]


def _folded(index: Array, size: int, mode: str) -> Array:
    """The pixel that the extended image repeats at `index`."""
    if mode == "grid-wrap":
        return index % size
    if mode in ("nearest", "grid-constant"):
        return np.clip(index, 0, size - 1)
    repeats_edge = PAD_MODES[mode] == "symmetric"
    period = 2 * size if repeats_edge else max(2 * size - 2, 1)
    return np.minimum(index % period, period - repeats_edge - index % period)


def _taps(x: Array, size: int, order: int, mode: str) -> list[tuple[Array, Array]]:
    """Pairs of a pixel along one axis and its weight."""
    if mode == "constant":  # So that the derivative on the last pixel is the one from inside.
        before = np.clip(np.floor(detached(x)), 0, max(size - 2, 0)) if order else np.floor(x + 0.5)
    else:
        before = np.floor(detached(x) + (0 if order else 0.5))
    first = cast(np.nan_to_num(before), np.int64) - order // 2
    return [(_folded(first + n, size, mode), w) for n, w in enumerate(_weights(x - before, order))]


def _coefficients(image: Array, mode: str) -> Array:
    """Of the cubic spline through the pixels. SciPy's filter of the identity gives the weights."""
    for axis, size in enumerate(image.shape):
        matrix = ndimage.spline_filter1d(np.eye(size), 3, axis=1, mode=mode)
        image = np.moveaxis(np.moveaxis(image, axis, -1) @ matrix, -1, axis)
    return image


@implements(ndimage.map_coordinates, ordered=True)
def map_coordinates(
    input: Array,
    coordinates: Array,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Operand = 0.0,
    prefilter: bool = True,
) -> Array:
    require_plain_options(ndimage.map_coordinates, input, output, mode)
    if order not in (0, 1, 3) or mode == "wrap":
        fix = "Use order 0, 1 or 3, and 'grid-wrap' for a periodic image."
        raise unsupported_option(ndimage.map_coordinates, f"{order=} and {mode=}", fix)
    if coordinates.ndim < 2 or len(coordinates) != input.ndim:
        problem = f"samples shape {input.shape} at coordinates of shape {coordinates.shape}"
        raise StructureError(explain(problem, "Give an array of coordinates for each axis."))
    table, points = input, cast(coordinates, np.float64)
    if order == 3 and prefilter:
        if mode in ("nearest", "grid-constant"):
            table, points = extended(table, _MARGIN, mode, cval), points + _MARGIN
        table = _coefficients(table, mode)
    if mode == "grid-constant":
        table, points = extended(table, 1, mode, cval), points + 1
    lines = list(zip(points, table.shape, strict=True))
    terms = []
    for corner in itertools.product(*[_taps(x, size, order, mode) for x, size in lines]):
        pixel, weights = zip(*corner, strict=True)
        terms.append(functools.reduce(operator.mul, weights, getitem(table, pixel)))
    total = functools.reduce(operator.add, terms)
    if mode == "constant":
        is_inside = functools.reduce(operator.and_, [(x >= 0) & (x <= n - 1) for x, n in lines])
        total = np.where(is_inside, total, cval)
    return cast(total, input.dtype)


@implements(ndimage.shift, ordered=True)
def shift(
    input: Array,
    shift: Array,
    output: Any = None,
    order: int = 3,
    mode: str = "constant",
    cval: Operand = 0.0,
    prefilter: bool = True,
) -> Array:
    moves = zip(np.indices(input.shape), for_each_axis(shift, input.ndim), strict=True)
    sources = [grid - move for grid, move in moves]
    return map_coordinates(input, sources, output, order, mode, cval, prefilter)
