"""Shapes, indexing, reductions, products and Fourier transforms in JAX's operations."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from funcgrad.compiler.xla.table import LOWERINGS, is_real, lowers
from funcgrad.core.ir import Array, Equation, Shape
from funcgrad.core.primitive import Rule
from funcgrad.primitives.contraction import Labels, roles
from funcgrad.primitives.gathering import are_distinct
from funcgrad.primitives.slicing import Key, window_shape

_COMPARED_IN_PAIRS = 64
_CHEAP_TO_COPY = 512

lowers("reshape")(lambda x, shape: x.reshape(shape))
lowers("transpose")(lambda x, axes: x.transpose(axes))
lowers("broadcast")(lambda x, shape: jnp.broadcast_to(x, shape))
lowers("concatenate")(lambda *parts, axis: jnp.concatenate(parts, axis))
lowers("barrier")(lambda *values: lax.optimization_barrier(values))


def _ascending(shape: Shape, key: Key) -> tuple[list[range], list[int]]:
    """The positions that `key` takes along each axis, and the axes that it takes backwards."""
    taken = [
        range(size)[entry if type(entry) is slice else slice(entry, entry + 1)]  # type: ignore[operator]
        for entry, size in zip(key, shape, strict=True)
    ]
    backwards = [axis for axis, each in enumerate(taken) if each.step < 0]
    return [each[::-1] if each.step < 0 else each for each in taken], backwards


def _read(x: Array, taken: Sequence[range]) -> Array:
    starts, steps = [each[0] for each in taken], [each.step for each in taken]
    return lax.slice(x, starts, [each[-1] + 1 for each in taken], steps)


@lowers("slice")
def _window(x: Array, key: Key) -> Array:
    taken, backwards = _ascending(x.shape, key)
    return jnp.flip(_read(x, taken), backwards).reshape(window_shape(x.shape, key))


@lowers("update")
def _update(x: Array, new: Array, key: Key, add: bool) -> Array:
    if not new.size:
        return x
    taken, backwards = _ascending(x.shape, key)
    new = jnp.flip(new.reshape([len(each) for each in taken]), backwards)
    is_block = all(each.step == 1 or len(each) == 1 for each in taken)
    # Padding fuses with its neighbours, but touches every element.
    if is_block and 4 * new.size < x.size:
        new = _read(x, taken) + new if add else new
        return lax.dynamic_update_slice(x, new, [each[0] for each in taken])
    if 4 * new.size < x.size:
        places = x.at[tuple(slice(each[0], each[-1] + 1, each.step) for each in taken)]
        return places.set(_read(x, taken) + new if add else new)
    widths = [(r[0], size - r[-1] - 1, r.step - 1) for r, size in zip(taken, x.shape, strict=True)]
    padded = lax.pad(new, np.zeros((), x.dtype), widths)
    if add:
        return x + padded
    return jnp.where(lax.pad(jnp.ones(new.shape, bool), False, widths), padded, x)


def _from_start(x: Array, indices: Sequence[Array]) -> list[Array]:
    pairs = zip(indices, x.shape, strict=False)
    return jnp.broadcast_arrays(
        *[jnp.where(index < 0, index + size, index) for index, size in pairs]
    )


def _corner(x: Array, indices: Sequence[Array]) -> list[Array]:
    starts = [index.reshape(()) for index in indices]
    return [*starts, *[np.int64(0)] * (x.ndim - len(indices))]


@lowers("gather")
def _gather(x: Array, *given: Array) -> Array:
    """An index may be out of range, once its check has failed. XLA clamps it."""
    indices, row = _from_start(x, given), x.shape[len(given) :]
    if not x.size:
        return jnp.zeros(indices[0].shape + row, x.dtype)
    if indices[0].size > 1:
        return x.at[tuple(indices)].get(mode="clip", wrap_negative_indices=False)
    corner, sizes = _corner(x, indices), (1,) * len(indices) + row
    part = lax.dynamic_slice(x, corner, sizes, allow_negative_indices=False)
    return part.reshape(indices[0].shape + row)


def _is_overwritten(shape: Shape, indices: Sequence[Array]) -> Array:
    """Which writes are followed by another to the same place."""
    places = jnp.ravel_multi_index(tuple(indices), shape, mode="clip").reshape(-1)
    order = jnp.arange(places.size)
    if places.size <= _COMPARED_IN_PAIRS:
        is_lost = jnp.any((places[:, None] == places) & (order[:, None] < order), 1)
    else:
        is_lost = jnp.zeros(math.prod(shape), order.dtype).at[places].max(order)[places] != order
    return is_lost.reshape(indices[0].shape)


def _scatter(x: Array, new: Array, *given: Array, add: bool, distinct: bool) -> Array:
    if not new.size:
        return x
    indices = _from_start(x, given)
    if indices[0].size == 1 and add and x.size > _CHEAP_TO_COPY * new.size:
        # XLA would merge the read of the old value with an earlier write, and copy `x` to keep both
        # versions. A second index, which is out of range, keeps this a scatter, done in place.
        indices = [jnp.stack([index.reshape(()), len(x)]) for index in indices]
        new = jnp.stack([new.reshape(x.shape[len(given) :])] * 2)
    if indices[0].size == 1:
        new = _gather(x, *given) + new if add else new
        block = new.reshape((1,) * len(given) + x.shape[len(given) :])
        return lax.dynamic_update_slice(x, block, _corner(x, indices), allow_negative_indices=False)
    if not (add or distinct):  # XLA lets any one of them win, and NumPy the last.
        is_lost = _is_overwritten(x.shape[: len(given)], indices)
        indices[0] = jnp.where(is_lost, len(x), indices[0])
    places = x.at[tuple(indices)]
    write = places.set if not add else places.max if x.dtype == bool else places.add
    return write(new, mode="drop", unique_indices=distinct, wrap_negative_indices=False)


def _choose_scatter(equation: Equation) -> Rule:
    x, _, *indices = equation.inputs
    distinct = equation.params.get("distinct") or are_distinct(indices, x.shape)
    return lambda *operands, add, **_: _scatter(*operands, add=add, distinct=distinct)


LOWERINGS["scatter"] = _choose_scatter


def _accumulating(numbers: Rule, booleans: Rule, x: Array, axes: Any) -> Array:
    return booleans(x, axes) if x.dtype == bool else numbers(x, axes, x.dtype)


def _extremum(reduce: Rule, x: Array, axes: tuple[int, ...]) -> Array:
    """XLA's CPU client passes over a NaN in a large array."""
    if x.dtype.kind != "f":
        return reduce(x, axes)
    return jnp.where(jnp.any(x != x, axes), np.nan, reduce(x, axes))


def _running(numbers: Rule, booleans: Rule, x: Array, axis: int) -> Array:
    return booleans(x.astype(np.int8), axis) if x.dtype == bool else numbers(x, axis)


lowers("sum")(functools.partial(_accumulating, jnp.sum, jnp.any))
lowers("prod")(functools.partial(_accumulating, jnp.prod, jnp.all))
lowers("max", is_real)(functools.partial(_extremum, jnp.max))
lowers("min", is_real)(functools.partial(_extremum, jnp.min))
lowers("argmax", is_real)(jnp.argmax)
lowers("argmin", is_real)(jnp.argmin)
lowers("argsort", is_real)(lambda x, axis: jnp.argsort(x, axis, stable=True))
lowers("cumsum")(functools.partial(_running, lax.cumsum, lax.cummax))
lowers("cumprod")(functools.partial(_running, lax.cumprod, lax.cummin))


@lowers("recurrence")
def _recurrence(a: Array, b: Array, axis: int) -> Array:
    def joined(early: Any, late: Any) -> tuple[Array, Array]:
        return late[0] * early[0], late[0] * early[1] + late[1]

    return lax.associative_scan(joined, (a, b), axis=axis)[1]


@lowers("contract")
def _contract(a: Array, b: Array, labels: Labels) -> Array:
    left, right, out = labels
    free = [name for name in out if (name in left) != (name in right)]
    if free and free[-1] in left:  # XLA puts the second operand's axes last.
        a, b, left, right = b, a, right, left
    batch, _, inner, _ = roles((left, right, out))
    axes: Any = [[[own.index(n) for n in part] for own in (left, right)] for part in (inner, batch)]
    if a.dtype.kind == "b" or a.dtype == np.float16:
        a, b = a.astype(np.float32), b.astype(np.float32)
    order = [*batch, *(name for name in left + right if name in free)]
    return lax.dot_general(a, b, axes).transpose([order.index(name) for name in out])


@lowers("convolution")
def _convolution(a: Array, b: Array, result: str, geometry: Any) -> Array:
    """JAX's transposes of a convolution are convolutions too."""
    windows, lengths, groups = geometry
    convolve = functools.partial(
        lax.conv_general_dilated,
        window_strides=[each.stride for each in windows],
        padding=[(each.before, each.after) for each in windows],
        rhs_dilation=[each.dilation for each in windows],
        feature_group_count=groups,
    )
    if result == "y":
        return convolve(a, b)
    if result == "x":
        like = jax.ShapeDtypeStruct((len(b), a.shape[1] * groups, *lengths), a.dtype)
        return jax.linear_transpose(lambda x: convolve(x, a), like)(b)[0]
    shape = b.shape[1], a.shape[1] // groups, *(each.size for each in windows)
    return jax.linear_transpose(lambda w: convolve(a, w), jax.ShapeDtypeStruct(shape, a.dtype))(b)[
        0
    ]


@lowers("fft")
def _fft(x: Array, axes: tuple[int, ...], inverse: bool, norm: str) -> Array:
    for first in range(0, len(axes), 3):  # XLA takes up to three axes at a time.
        x = (jnp.fft.ifftn if inverse else jnp.fft.fftn)(x, None, axes[first : first + 3], norm)
    return x


lowers("rfft")(lambda x, axis, norm: jnp.fft.rfft(x, None, axis, norm))
lowers("irfft")(lambda x, axis, size, norm: jnp.fft.irfft(x, size, axis, norm))
