"""Compiled convolutions with many channels: matrix products that read their windows in place.

The product's kernel copies a few windows at a time into the cache, which many channels repay. So
no array of all the windows is made, and a layer is a few steps for the compiler. Arrays come and
go as (batch, channels, *spatial), and lie in memory with the channels outermost.
"""

from __future__ import annotations

import math

import numpy as np

from funcgrad.compiler.loops.indices import row_major
from funcgrad.compiler.passes.operations import Axes, windowed_gemm
from funcgrad.nn import paired_rows
from funcgrad.nn.arguments import Array
from funcgrad.nn.windows import Geometry, fold, padded
from funcgrad.transforms.boundary.values import to_user, to_value

_FEWEST_OUTPUTS, _FEWEST_PAIRS = 8, 64


def is_wide(w: Array, groups: int) -> bool:
    """Whether each group of this weight has enough channels."""
    outputs, inputs = w.shape[0] // groups, w.shape[1]
    return w.dtype.char in "fd" and outputs >= _FEWEST_OUTPUTS and outputs * inputs >= _FEWEST_PAIRS


def _windows(x: Array, geometry: Geometry) -> tuple[Array, Axes, Axes]:
    """The padded input by groups, the axes within a window, and those from one to the next."""
    windows, _, groups = geometry
    x = padded(np.swapaxes(x, 0, 1), range(-len(windows), 0), windows, 0)
    x = x.reshape(groups, -1, *x.shape[1:])
    _, channel, example, *strides = row_major(x.shape)
    within, between = [(x.shape[1], channel)], [(x.shape[2], example)]
    for window, places, stride in zip(windows, geometry.places, strides, strict=True):
        within.append((window.size, window.dilation * stride))
        between.append((places, window.stride * stride))
    return x, tuple(within), tuple(between)


def _by_channels(y: Array, groups: int) -> Array:
    return np.swapaxes(y, 0, 1).reshape(groups, y.shape[1] // groups, -1)


def _output(x: Array, w: Array, geometry: Geometry) -> Array:
    if paired_rows.pays(x, len(w), geometry):
        return paired_rows.output(_output, x, w, geometry)
    source, within, between = _windows(x, geometry)
    matrices = w.reshape(geometry.groups, len(w) // geometry.groups, -1)
    y = windowed_gemm(matrices, source, rows=within, columns=between)
    return np.swapaxes(y.reshape(len(w), len(x), *geometry.places), 0, 1)


def _weight(x: Array, y: Array, geometry: Geometry) -> Array:
    if paired_rows.pays(x, y.shape[1], geometry):
        return paired_rows.weight(_weight, x, y, geometry)
    source, within, between = _windows(x, geometry)
    w = windowed_gemm(_by_channels(y, geometry.groups), source, rows=between, columns=within)
    return w.reshape(y.shape[1], *[size for size, _ in within])


def _input(w: Array, y: Array, geometry: Geometry) -> Array:
    """With no stride this is a convolution itself, by the mirrored weight. That works at each place
    of the input, and so pays only if the output has nearly as many."""
    (windows, lengths, groups), rank = geometry, w.ndim - 2
    by_groups = w.reshape(groups, -1, *w.shape[1:])
    pays = w.shape[1] >= _FEWEST_OUTPUTS and 3 * math.prod(lengths) <= 4 * math.prod(y.shape[2:])
    if pays and all(
        each.stride == 1 and max(each.before, each.after) < each.span for each in windows
    ):
        mirrored = np.swapaxes(by_groups.reshape(*by_groups.shape[:3], -1), 1, 2)[..., ::-1]
        back = tuple(
            each._replace(before=each.span - 1 - each.before, after=each.span - 1 - each.after)
            for each in windows
        )
        mirrored = mirrored.reshape(groups * w.shape[1], -1, *w.shape[2:])
        return _output(y, mirrored, Geometry(back, geometry.places, groups))
    patches = w.reshape(groups, -1, math.prod(w.shape[1:])).mT @ _by_channels(y, groups)
    patches = np.moveaxis(patches.reshape(-1, *w.shape[2:], len(y), *y.shape[2:]), 0, rank)
    x = fold(to_user([patches])[0], range(-rank, 0), windows, lengths)
    return np.swapaxes(to_value(x), 0, 1)


RESULTS = {"x": _input, "w": _weight, "y": _output}
