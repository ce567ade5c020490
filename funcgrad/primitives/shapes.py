"""Primitives that rearrange whole arrays: reshape, transpose, broadcast, concatenate."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.errors import StructureError, UnsupportedError, explain
from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.families import linear, repeated

_ARRAYS = (np.ndarray, np.generic, Tracer)


def _with_shape(x: Array, shape: Shape) -> Var:
    return Var(shape, x.dtype)


def _batch_broadcast(size: int, mapped: Any, x: Array, shape: Shape) -> Array:
    padding = (1,) * (len(shape) + 1 - x.ndim)
    return broadcast_to(reshape(x, (size, *padding, *x.shape[1:])), (size, *shape))


def _evaluate_broadcast(x: Array, shape: Shape) -> Array:
    if shape and not x.shape:
        return repeated(x, shape)
    added = len(shape) - x.ndim
    memory = x if type(x) is not np.ndarray or any(x.strides) else x.flat[:1]
    if type(x) is not np.ndarray or added < 0 or not x.size or not memory.flags.c_contiguous:
        return np.broadcast_to(x, shape)
    strides = [0] * added  # Written out, this takes a third of the time of np.broadcast_to.
    for have, want, stride in zip(x.shape, shape[added:], x.strides, strict=True):
        if have != want and have != 1:
            return np.broadcast_to(x, shape)
        strides.append(stride if have == want else 0)
    view = np.ndarray(shape, x.dtype, memory, 0, strides)
    view.setflags(write=False)
    return view


reshape_primitive = linear(
    "reshape",
    lambda x, shape: x.reshape(shape),
    _with_shape,
    transpose=lambda g, x, shape: [reshape(g, x.shape)],
    batch=lambda size, mapped, x, shape: reshape(x, (size, *shape)),
)
transpose_primitive = linear(
    "transpose",
    lambda x, axes: x.transpose(axes),
    lambda x, axes: Var(tuple(x.shape[axis] for axis in axes), x.dtype),
    transpose=lambda g, x, axes: [transpose(g, [axes.index(n) for n in range(len(axes))])],
    batch=lambda size, mapped, x, axes: transpose(x, [0, *(axis + 1 for axis in axes)]),
)
broadcast_primitive = linear(
    "broadcast",
    _evaluate_broadcast,
    _with_shape,
    transpose=lambda g, x, shape: [g],  # The backward pass undoes every broadcast itself.
    batch=_batch_broadcast,
)


def _infer_concatenate(*parts: Array, axis: int) -> Var:
    shape = list(parts[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    return Var(tuple(shape), parts[0].dtype)


def _transpose_concatenate(g: Array, *parts: Array, axis: int) -> list[Array]:
    edges = itertools.accumulate((part.shape[axis] for part in parts), initial=0)
    return [g[(slice(None),) * axis + (slice(*ends),)] for ends in itertools.pairwise(edges)]


concatenate_primitive = linear(
    "concatenate",
    lambda *parts, axis: np.concatenate(parts, axis),
    _infer_concatenate,
    transpose=_transpose_concatenate,
    batch=lambda size, mapped, *parts, axis: concatenate(all_mapped(size, mapped, parts), axis + 1),
)


def reshape(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else reshape_primitive(x, shape=shape)


def transpose(x: Array, axes: Sequence[int]) -> Array:
    axes = tuple(axes)
    return x if axes == tuple(range(len(axes))) else transpose_primitive(x, axes=axes)


def move_axis(x: Array, source: int, destination: int) -> Array:
    axes = list(range(x.ndim))
    axes.insert(destination % x.ndim, axes.pop(source))
    return transpose(x, axes)


def broadcast_to(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else broadcast_primitive(x, shape=shape)


def concatenate(parts: Sequence[Array], axis: int) -> Array:
    """Joins arrays of one dtype whose shapes are known to agree."""
    return parts[0] if len(parts) == 1 else concatenate_primitive(*parts, axis=axis)


def all_mapped(size: int, mapped: Sequence[bool], operands: Sequence[Array]) -> list[Array]:
    """For batching rules: gives the mapped axis to the operands that lack it."""
    return [
        x if is_mapped else broadcast_to(x, (size, *x.shape))
        for x, is_mapped in zip(operands, mapped, strict=True)
    ]


def holds_tracer(value: Any) -> bool:
    """Whether `value` is a tracer, or nested lists or tuples with one inside."""
    if isinstance(value, list | tuple):
        return any(map(holds_tracer, value))
    return isinstance(value, Tracer)


def asarray(value: Any) -> Array:
    """An array from an array, a number, or nested lists of them, traced or not."""
    if isinstance(value, _ARRAYS):
        return value
    if not holds_tracer(value):
        array = np.asarray(value)
        if array.dtype.kind == "O" and array.size:
            problem = f"uses a {type(array.flat[0]).__name__} where numbers are needed"
            raise UnsupportedError(explain(problem, "Convert it with float() or .astype(float)."))
        return array if array.ndim else array[()]
    rows = list(map(asarray, value))
    if len(shapes := {row.shape for row in rows}) > 1:
        problem = f"builds an array from items of different shapes, {sorted(shapes)}"
        raise StructureError(explain(problem, "Give the items one shape, or use np.concatenate."))
    dtype = np.result_type(*{row.dtype for row in rows})
    rows = [row if row.dtype == dtype else row.astype(dtype) for row in rows]
    return concatenate([reshape(row, (1, *row.shape)) for row in rows], 0)
