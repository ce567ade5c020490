"""Functions that change an array's shape or the order of its axes."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axes, normalize_axis, unsupported_option
from funcgrad.core.ir import Array
from funcgrad.primitives import shapes
from funcgrad.primitives.families import broadcast_shape


def outline(a: Array) -> np.ndarray:
    """An array of `a`'s shape that takes no memory, on which NumPy can check arguments for us."""
    return np.ndarray(a.shape, bool, b"\0", 0, (0,) * a.ndim)


def _require_definite(function: Any, a: Array, order: str | None) -> None:
    """The other orders depend on the layout in memory, which a traced value does not have."""
    if order not in ("C", "F", "c", "f", None) and (a.ndim > 1 or order not in ("A", "K")):
        raise unsupported_option(function, f"order={order!r}", "Say order='C' or order='F'.")


@implements(np.reshape, view=True)
def reshape(a: Array, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    _require_definite(np.reshape, a, order)
    shape = outline(a).reshape(shape).shape
    return shapes.reshape(a.T, shape[::-1]).T if order in ("F", "f") else shapes.reshape(a, shape)


@implements(np.ravel, view=True)
def ravel(a: Array, order: str = "C") -> Array:
    _require_definite(np.ravel, a, order)
    return reshape(a, a.size, order)


@implements(np.transpose, view=True)
def transpose(a: Array, axes: Any = None) -> Array:
    if axes is None:
        return shapes.transpose(a, range(a.ndim)[::-1])
    outline(a).transpose(axes)
    return shapes.transpose(a, [normalize_axis(axis, a.ndim) for axis in axes])


@implements(np.swapaxes, view=True)
def swapaxes(a: Array, axis1: int, axis2: int) -> Array:
    axes, i, j = list(range(a.ndim)), normalize_axis(axis1, a.ndim), normalize_axis(axis2, a.ndim)
    axes[i], axes[j] = j, i
    return shapes.transpose(a, axes)


@implements(np.squeeze, view=True)
def squeeze(a: Array, axis: Any = None) -> Array:
    return shapes.reshape(a, outline(a).squeeze(axis).shape)


@implements(np.expand_dims, view=True)
def expand_dims(a: Array, axis: Any) -> Array:
    return shapes.reshape(a, np.expand_dims(outline(a), axis).shape)


@implements(np.broadcast_to, view=True)
def broadcast_to(array: Array, shape: Any, subok: bool = False) -> Array:
    return shapes.broadcast_to(array, np.broadcast_to(outline(array), shape).shape)


@implements(np.broadcast_arrays, views_each=lambda **_: True)
def broadcast_arrays(*args: Array, subok: bool = False) -> Any:
    shape = broadcast_shape(*args)
    return tuple(shapes.broadcast_to(a, shape) for a in args)


@implements(np.moveaxis, view=True)
def moveaxis(a: Array, source: Any, destination: Any) -> Array:
    return shapes.transpose(a, np.moveaxis(_numbered_axes(a), source, destination).shape)


@implements(np.rollaxis, view=True)
def rollaxis(a: Array, axis: int, start: int = 0) -> Array:
    return shapes.transpose(a, np.rollaxis(_numbered_axes(a), axis, start).shape)


def _numbered_axes(a: Array) -> np.ndarray:
    """An empty array whose shape, after NumPy has moved its axes, spells out their order."""
    return np.empty(range(a.ndim), bool)  # type: ignore[call-overload]


@implements(np.matrix_transpose, view=True)
def matrix_transpose(x: Array) -> Array:
    return swapaxes(x, -1, -2)


def _at_least(function: Any) -> None:
    @implements(function, view=True, separately=True)
    def at_least(*arys: Array) -> Any:
        results = tuple(shapes.reshape(a, function(outline(a)).shape) for a in arys)
        return results[0] if len(results) == 1 else results


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _at_least(_function)


@implements(np.flip, view=True)
def flip(m: Array, axis: Any = None) -> Array:
    axes = normalize_axes(axis, m.ndim)
    return m[tuple(slice(None, None, -1 if n in axes else None) for n in range(m.ndim))]


@implements(np.flipud, view=True)
def flipud(m: Array) -> Array:
    return flip(m, 0)


@implements(np.fliplr, view=True)
def fliplr(m: Array) -> Array:
    return flip(m, 1)


@implements(np.rot90, view=True)
def rot90(m: Array, k: int = 1, axes: Any = (0, 1)) -> Array:
    np.rot90(outline(m), k, axes)
    first, second = axes
    m = flip(m, [(), second, (first, second), first][k % 4])
    return swapaxes(m, first, second) if k % 2 else m
