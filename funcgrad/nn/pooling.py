"""The maximum or the mean of each window over the last axes."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad import numpy as fnp
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Array, Sizes, counts, floating
from funcgrad.nn.windows import Window, batch_first, batch_last, require_room, unfold

_LONG_BATCH = 16
"""Vectors run along the examples, or with fewer than this, along the last axis."""


def max_pool(x: Array, size: Sizes, *, stride: Sizes | None = None, padding: Sizes = 0) -> Array:
    """The maximum in each window over the last `len(size)` axes. Ties share the gradient.

    Args:
        x: The input.
        size: The window's length along each of the last axes. One number means a square, on (batch,
            channels, height, width).
        stride: The step between windows, by default `size`. What does not fill a window is dropped.
        padding: How many elements to add at each end, at most half of the window. They never win.

    Examples:
        >>> nn.max_pool(np.array([[1.0, 5.0, 3.0, 2.0]]), (2,))
        array([[5., 3.]])
    """
    x = fnp.asarray(x)
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min if x.dtype != bool else False
    return _pool(np.max, x, size, stride, padding, lowest)


def avg_pool(x: Array, size: Sizes, *, stride: Sizes | None = None, padding: Sizes = 0) -> Array:
    """The mean of each window, placed as in `max_pool`. Padding counts as zeros.

    Args:
        x: The input.
        size: As for `max_pool`.
        stride: As for `max_pool`.
        padding: How many zeros to add at each end, at most half of the window.

    Examples:
        >>> nn.avg_pool(np.array([[1.0, 5.0, 3.0, 2.0]]), (2,))
        array([[3. , 2.5]])
    """
    return _pool(np.mean, floating(x), size, stride, padding, 0)


def _pool(
    reduce: Any, x: Array, size: Sizes, stride: Sizes | None, padding: Sizes, fill: float
) -> Array:
    rank = _rank(x, size)
    sizes, pads = counts(size, rank, "size"), counts(padding, rank, "padding", 0)
    strides = sizes if stride is None else counts(stride, rank, "stride")
    windows = [
        Window(n, step, 1, pad, pad) for n, step, pad in zip(sizes, strides, pads, strict=True)
    ]
    if any(2 * window.before > window.size for window in windows):
        problem = f"pools with size={size} and padding={padding}"
        raise ValueError(explain(problem, "Pad by at most half of the window."))
    require_room(x.shape[-rank:], windows)
    batch, taps = x.shape[: -rank - 1], tuple(range(rank))
    if math.prod(batch) < _LONG_BATCH:
        return reduce(unfold(x, range(-rank, 0), windows, fill), taps)
    patches = unfold(batch_last(x, rank), range(-rank - 1, -1), windows, fill)
    return batch_first(reduce(patches, taps), batch)


def _rank(x: Array, size: Sizes) -> int:
    if isinstance(size, tuple | list):
        if not 0 < len(size) <= x.ndim:
            problem = f"pools an array of shape {x.shape} with size={size}"
            raise StructureError(explain(problem, "Give one size for each of the last axes."))
        return len(size)
    if x.ndim != 4:
        # (channels, height, width) cannot be told from (batch, channels, length).
        problem = f"pools the shape {x.shape} with size={size}, which leaves open over which axes"
        fix = f"Write ({size},) for the last axis, ({size}, {size}) for the last two, and so on."
        raise StructureError(explain(problem, fix))
    return 2
