"""Functions that overwrite their first argument. Each composite returns its new contents."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.indexing import getitem, setitem, stored_as
from funcgrad.arrays.registry import Operand, implements
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.functions.selecting import flat_or_along, in_range, key_along_axis
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import reshape


@implements(np.copyto, mutates=True)
def copyto(dst: Array, src: Operand, casting: Any = "same_kind", where: Any = True) -> Array:
    probe = np.zeros(1, src.dtype) if hasattr(src, "dtype") else src
    np.copyto(np.zeros(1, dst.dtype), probe, casting)
    new = setitem(dst, ..., src)
    return new if where is True else np.where(np.broadcast_to(where, dst.shape), new, dst)


def _cycled(values: Array, count: int, dtype: np.dtype[Any]) -> Array:
    return np.resize(stored_as(values, dtype), count)


@implements(np.put, mutates=True)
def put(a: Array, ind: Array, v: Array, mode: str = "raise", consume: bool = False) -> Array:
    if not v.size:
        return a
    places = np.ravel(in_range(ind, a.size, mode))
    key = np.unravel_index(places + a.size * (places < 0), a.shape) if a.ndim > 1 else places
    return setitem(a, key, _cycled(v, ind.size, a.dtype), consume=consume)


def _mask_for(a: Array, mask: Array) -> Array:
    if mask.size != a.size:
        problem = f"gives a mask of shape {mask.shape} for an array of shape {a.shape}"
        raise StructureError(explain(problem, "Give the mask and the data the same size."))
    return reshape(cast(mask, bool), a.shape)


@implements(np.putmask, mutates=True)
def putmask(a: Array, mask: Array, values: Array) -> Array:
    if not values.size:
        return a
    return np.where(_mask_for(a, mask), reshape(_cycled(values, a.size, a.dtype), a.shape), a)


@implements(np.place, mutates=True)
def place(arr: Array, mask: Array, vals: Array) -> Array:
    if not vals.size:
        raise ValueError(explain("gives np.place no values", "Give it at least one."))
    mask = _mask_for(arr, mask)
    turn = reshape((np.cumsum(mask) - 1) % vals.size, arr.shape)
    return np.where(mask, getitem(np.ravel(stored_as(vals, arr.dtype)), turn), arr)


@implements(np.put_along_axis, mutates=True)
def put_along_axis(
    arr: Array, indices: Array, values: Array, axis: int | None, consume: bool = False
) -> Array:
    line, axis = flat_or_along(arr, axis)
    key = key_along_axis(line.shape, indices, axis)
    return reshape(setitem(line, key, values, consume=consume and line is arr), arr.shape)


@implements(np.fill_diagonal, mutates=True)
def fill_diagonal(a: Array, val: Array, wrap: bool = False) -> Array:
    if a.ndim < 2 or (a.ndim > 2 and len(set(a.shape)) > 1):
        problem = f"fills the diagonal of an array of shape {a.shape}"
        raise StructureError(explain(problem, "Give it a matrix, or axes of equal length."))
    step = sum(a.shape[-1] ** n for n in range(a.ndim))
    key = slice(0, a.shape[1] ** 2 if a.ndim == 2 and not wrap else None, step)
    new = _cycled(val, len(range(a.size)[key]), a.dtype)
    return reshape(setitem(np.ravel(a), key, new), a.shape) if val.size else a
