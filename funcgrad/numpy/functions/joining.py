"""Joining arrays and cutting them apart."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axis, static
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.functions.selecting import along, flat_or_along, rearranged
from funcgrad.numpy.functions.shaping import outline
from funcgrad.primitives import shapes
from funcgrad.primitives.casts import cast, result_type


@implements(np.concatenate, ordered=True)
def concatenate(
    arrays: Sequence[Array],
    axis: int | None = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Array:
    if axis is None:
        arrays, axis = [np.ravel(a) for a in arrays], 0
    axis = normalize_axis(axis, arrays[0].ndim)
    if len({(a.ndim, a.shape[:axis], a.shape[axis + 1 :]) for a in arrays}) > 1:
        problem = f"joins arrays of shapes {[a.shape for a in arrays]} along axis {axis}"
        raise StructureError(explain(problem, "Make all their other axes match exactly."))
    dtype = dtype or result_type(*arrays)
    for kind in {a.dtype for a in arrays}:
        np.empty(0, kind).astype(dtype, casting=casting)
    return shapes.concatenate([cast(a, dtype) for a in arrays], axis)


@implements(np.stack, ordered=True)
def stack(
    arrays: Sequence[Array],
    axis: int = 0,
    out: None = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Array:
    if len({a.shape for a in arrays}) > 1:
        problem = f"stacks arrays of shapes {[a.shape for a in arrays]}"
        raise StructureError(explain(problem, "Give them all the same shape."))
    shape = np.expand_dims(outline(arrays[0]), axis).shape
    return concatenate(
        [shapes.reshape(a, shape) for a in arrays], axis, dtype=dtype, casting=casting
    )


@implements(np.hstack, ordered=True)
def hstack(tup: Sequence[Array], **how: Any) -> Array:
    parts = list(map(np.atleast_1d, tup))
    return concatenate(parts, min(parts[0].ndim - 1, 1), **how)


@implements(np.vstack, ordered=True)
def vstack(tup: Sequence[Array], **how: Any) -> Array:
    return concatenate(list(map(np.atleast_2d, tup)), 0, **how)


@implements(np.dstack, ordered=True)
def dstack(tup: Sequence[Array]) -> Array:
    return concatenate(list(map(np.atleast_3d, tup)), 2)


@implements(np.column_stack, ordered=True)
def column_stack(tup: Sequence[Array]) -> Array:
    return concatenate([a if a.ndim > 1 else shapes.reshape(a, (a.size, 1)) for a in tup], 1)


@implements(np.append, ordered=True)
def append(arr: Array, values: Array, axis: int | None = None) -> Array:
    return concatenate([arr, values], axis)


@implements(np.block, ordered=True)
def block(arrays: Any) -> Array:
    def leaves(item: Any, depth: int) -> list[tuple[Array, int]]:
        if type(item) is tuple or (type(item) is list and not item):
            raise StructureError(explain("gives np.block a tuple or []", "Nest non-empty lists."))
        if type(item) is not list:
            return [(shapes.asarray(item), depth)]
        return [leaf for inner in item for leaf in leaves(inner, depth + 1)]

    found = leaves(arrays, 0)
    if len(depths := {depth for _, depth in found}) > 1:
        problem = f"gives np.block lists nested to different depths, {sorted(depths)}"
        raise StructureError(explain(problem, "Put every block at the same depth."))
    rank = max(*depths, *[a.ndim for a, _ in found])

    def joined(item: Any, axis: int) -> Array:
        if type(item) is list:
            return concatenate([joined(inner, axis + 1) for inner in item], axis)
        return with_rank(shapes.asarray(item), rank)

    return joined(arrays, -depths.pop())


def with_rank(a: Array, rank: int) -> Array:
    """`a` with leading axes of size 1, so that it has at least `rank`."""
    return shapes.reshape(a, (1,) * (rank - a.ndim) + a.shape)


@implements(np.array_split, view=True)
def array_split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    axis, cuts = normalize_axis(axis, ary.ndim), static(indices_or_sections, "places to split at")
    if np.ndim(cuts) == 0:
        parts = np.array_split(outline(ary), cuts, axis)
        cuts = list(itertools.accumulate(part.shape[axis] for part in parts[:-1]))
    edges = [0, *map(operator.index, cuts), None]
    return [along(ary, axis, slice(*ends)) for ends in itertools.pairwise(edges)]


@implements(np.split, view=True)
def split(ary: Array, indices_or_sections: Any, axis: int = 0) -> list[Array]:
    np.split(outline(ary), static(indices_or_sections, "places to split at"), axis)
    return array_split(ary, indices_or_sections, axis)


@implements(np.hsplit, view=True)
def hsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, int(ary.ndim > 1))


@implements(np.vsplit, view=True)
def vsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    np.vsplit(outline(ary), 1)
    return split(ary, indices_or_sections, 0)


@implements(np.dsplit, view=True)
def dsplit(ary: Array, indices_or_sections: Any) -> list[Array]:
    return split(ary, indices_or_sections, 2)


@implements(np.unstack, view=True)
def unstack(x: Array, *, axis: int = 0) -> tuple[Array, ...]:
    axis = normalize_axis(axis, x.ndim)
    return tuple(along(x, axis, n) for n in range(x.shape[axis]))


@implements(np.delete, ordered=True)
def delete(arr: Array, obj: Any, axis: int | None = None) -> Array:
    arr, axis = flat_or_along(arr, axis)
    return rearranged(arr, np.delete(np.arange(arr.shape[axis]), static(obj, "places")), axis)


@implements(np.insert, ordered=True)
def insert(arr: Array, obj: Any, values: Array, axis: int | None = None) -> Array:
    arr, axis = flat_or_along(arr, axis)
    obj, size, values = static(obj, "places"), arr.shape[axis], cast(values, arr.dtype)
    count = len(np.insert(np.empty(size, bool), obj, False)) - size
    if count == 1:
        values = with_rank(values, arr.ndim)
        values = np.moveaxis(values, 0, axis) if np.isscalar(obj) else values
        count = values.shape[axis]
    values = np.broadcast_to(values, (*arr.shape[:axis], count, *arr.shape[axis + 1 :]))
    order = np.insert(np.arange(size), obj, np.arange(size, size + count))
    return rearranged(shapes.concatenate([arr, values], axis), order, axis)
