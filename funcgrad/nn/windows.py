"""Sliding windows, made of slices and stacks so that they compile to vector loops.

Axes are windowed one at a time, so a k x k window takes 2k slices and not k * k. Each function
takes `axes` counted from the end, and keeps the positions within a window in new leading axes.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from funcgrad import numpy as fnp
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Array, Shape


class Window(NamedTuple):
    """How a window moves along one axis, which is padded by `before` and `after`."""

    size: int
    stride: int
    dilation: int
    before: int
    after: int

    @property
    def span(self) -> int:
        return self.dilation * (self.size - 1) + 1

    def places(self, length: int) -> int:
        """How many times it fits along an axis of this length before padding."""
        return (self.before + length + self.after - self.span) // self.stride + 1

    def tap(self, position: int, places: int) -> slice:
        """What one position of the window meets on its way along the padded axis."""
        start = position * self.dilation
        return slice(start, start + (places - 1) * self.stride + 1, self.stride)

    @property
    def tiles(self) -> bool:
        """Whether successive windows neither overlap nor leave gaps."""
        return self.dilation == 1 and self.stride == self.size


class Geometry(NamedTuple):
    windows: tuple[Window, ...]
    lengths: Shape
    """Of the spatial axes of `x`."""
    groups: int

    @property
    def places(self) -> Shape:
        """The lengths of the spatial axes of `y`."""
        return tuple(map(Window.places, self.windows, self.lengths))


def require_room(lengths: Shape, windows: Sequence[Window]) -> None:
    if any(window.places(length) < 1 for window, length in zip(windows, lengths, strict=True)):
        spans = tuple(window.span for window in windows)
        problem = f"slides a window that spans {spans} over an input of only {lengths}"
        raise StructureError(explain(problem, "Pad the input, or use a smaller window."))


def batch_last(x: Array, rank: int) -> Array:
    """(..., channels, *spatial) as (channels, *spatial, batch).

    Whatever the stride, a window then moves over long contiguous runs.
    """
    return np.moveaxis(x.reshape(math.prod(x.shape[: -rank - 1]), *x.shape[-rank - 1 :]), 0, -1)


def batch_first(y: Array, batch: Shape) -> Array:
    """Undoes `batch_last`, given the shape of the leading axes."""
    return np.moveaxis(y, -1, 0).reshape(batch + y.shape[:-1])


def unfold(x: Array, axes: Sequence[int], windows: Sequence[Window], fill: float = 0) -> Array:
    """`out[*positions, ..., *places, ...]`: what each position of a window meets at each place."""
    places = [window.places(x.shape[axis]) for axis, window in zip(axes, windows, strict=True)]
    x = padded(x, axes, windows, fill)
    for axis, window, number in reversed(list(zip(axes, windows, places, strict=True))):
        if window.tiles:
            x = x[_at(axis, slice(number * window.size))]
            x = x.reshape(*x.shape[:axis], number, window.size, *x.shape[axis:][1:])
            x = np.moveaxis(x, axis, 0)
        else:
            x = np.stack([x[_at(axis, window.tap(n, number))] for n in range(window.size)])
    return x


def fold(x: Array, axes: Sequence[int], windows: Sequence[Window], lengths: Shape) -> Array:
    """The transpose of `unfold` on axes of these `lengths`: overlapping windows add up."""
    for axis, window, length in zip(axes, windows, lengths, strict=True):
        shape = list(x.shape[1:])
        places, shape[axis] = shape[axis], window.before + length + window.after
        if window.tiles and shape[axis] == places * window.size:
            total = np.moveaxis(x, 0, axis).reshape(shape)
        else:
            total = fnp.zeros(shape, x.dtype)
            for position in range(window.size):
                total[_at(axis, window.tap(position, places))] += x[position]  # type: ignore[index]
        x = total[_at(axis, slice(window.before, window.before + length))]
    return x


def padded(x: Array, axes: Sequence[int], windows: Sequence[Window], fill: float) -> Array:
    widths = [(0, 0)] * x.ndim
    for axis, window in zip(axes, windows, strict=True):
        widths[axis] = window.before, window.after
    return np.pad(x, widths, constant_values=fill) if np.any(widths) else x


def _at(axis: int, part: slice) -> tuple[object, ...]:
    return ..., part, *[slice(None)] * (-axis - 1)
