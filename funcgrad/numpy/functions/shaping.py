"""Functions that change an array's shape or the order of its axes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.registry import implements, normalize_axis, unsupported_option
from funcgrad.primitives import shapes
from funcgrad.primitives.casts import cast, result_type


def outline(a: Array) -> np.ndarray:
    """An array of `a`'s shape that takes no memory, on which NumPy can check arguments for us."""
    return np.ndarray(a.shape, bool, b"\0", 0, (0,) * a.ndim)


@implements(np.reshape, view=True)
def reshape(a: Array, shape: Any, order: str = "C", *, copy: bool | None = None) -> Array:
    if order not in ("C", "F") and a.ndim > 1:
        raise unsupported_option(np.reshape, f"order={order!r}", "Say order='C' or order='F'.")
    shape = outline(a).reshape(shape).shape
    return shapes.reshape(a.T, shape[::-1]).T if order == "F" else shapes.reshape(a, shape)


@implements(np.ravel, view=True)
def ravel(a: Array, order: str = "C") -> Array:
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


@implements(np.concatenate, ordered=True)
def concatenate(
    arrays: Sequence[Array],
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    if axis is None:
        arrays, axis = [ravel(a) for a in arrays], 0
    axis = normalize_axis(axis, arrays[0].ndim)
    if len({(a.ndim, a.shape[:axis], a.shape[axis + 1 :]) for a in arrays}) > 1:
        problem = f"joins arrays of shapes {[a.shape for a in arrays]} along axis {axis}"
        raise StructureError(explain(problem, "Make all their other axes match exactly."))
    dtype = dtype or result_type(*arrays)
    return shapes.concatenate([cast(a, dtype) for a in arrays], axis)


@implements(np.stack, ordered=True)
def stack(
    arrays: Sequence[Array],
    axis: int = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: str = "same_kind",
) -> Array:
    if len({a.shape for a in arrays}) > 1:
        problem = f"stacks arrays of shapes {[a.shape for a in arrays]}"
        raise StructureError(explain(problem, "Give them all the same shape."))
    shape = np.expand_dims(outline(arrays[0]), axis).shape
    return concatenate([shapes.reshape(a, shape) for a in arrays], axis, dtype=dtype)
