"""Reductions over axes, running totals and sorting. Each works in its operand's dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.primitive import Primitive, Rule
from funcgrad.primitives.casts import cast
from funcgrad.primitives.cotangents import ENTRYWISE, Masked
from funcgrad.primitives.families import PARTIALS, linear, repeated
from funcgrad.primitives.recurrence import cumprod
from funcgrad.primitives.shapes import broadcast_to, concatenate, reshape, transpose

Axes = tuple[int, ...]
INDEX = np.dtype(np.int64)
_LONGEST_TREE = 8


def kept_shape(shape: Shape, axes: Axes) -> Shape:
    """The shape of a reduction with `keepdims`."""
    return tuple([1 if axis in axes else size for axis, size in enumerate(shape)])


def _spread(reduced: Array, shape: Shape, axes: Axes) -> Array:
    """A reduction's result, shaped so that it broadcasts against the operand."""
    return reshape(reduced, kept_shape(shape, axes)) if reduced.shape else reduced


def _infer(x: Array, axes: Axes) -> Var:
    return Var(tuple(size for axis, size in enumerate(x.shape) if axis not in axes), x.dtype)


def _reduced_mask(mask: Array, pullback: Any, axes: Axes) -> list[Array]:
    sizes = iter(mask.shape)
    rank = mask.ndim + len(axes)
    return [reshape(mask, tuple(1 if axis in axes else next(sizes) for axis in range(rank)))]


def _shifted(axes: Axes) -> Axes:
    return tuple(axis + 1 for axis in axes)


def _transpose_sum(g: Array, x: Array, axes: Axes) -> list[Array]:
    if isinstance(g, np.generic) and x.shape:
        return [repeated(g, x.shape)]
    return [broadcast_to(_spread(g, x.shape, axes), x.shape)]


SPREAD = len(PARTIALS)
"""The partial of a sum over all axes, which reads the operand's shape."""
PARTIALS.append(
    lambda g, shape: repeated(g, shape) if isinstance(g, np.generic) else broadcast_to(g, shape)
)

reduce_sum: Primitive = linear(
    "sum",
    lambda x, axes: np.add.reduce(x, axes, x.dtype),
    _infer,
    transpose=_transpose_sum,
    batch=lambda size, mapped, x, axes: reduce_sum(x, axes=_shifted(axes)),
)
"""On booleans it is `any`, as `reduce_prod` is `all`."""


def _reduction(name: str, ufunc: np.ufunc, **rules: Any) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        lambda x, axes: ufunc.reduce(x, axes, x.dtype),
        _infer,
        batch=lambda size, mapped, x, axes: primitive(x, axes=_shifted(axes)),
        mask=_reduced_mask,
        **rules,
    )
    return primitive


def _winners(x: Array, out: Array, axes: Axes) -> tuple[Array, Array | None]:
    """Where `x` attains its extremum, and how often: 0 beside a NaN, and None if always once."""
    places = x == _spread(out, x.shape, axes)
    is_plain = type(places) is np.ndarray and np.count_nonzero(places) == out.size
    if is_plain and not (out.shape and np.count_nonzero(out != out)):
        return places, None
    return places, reduce_sum(cast(places, x.dtype), axes=axes)


def _extremum_jvp(tangents: Sequence[Array], out: Array, x: Array, axes: Axes) -> Array:
    places, count = _winners(x, out, axes)
    total = reduce_sum(np.where(places, tangents[0], 0), axes=axes)
    return total if count is None else total / count


def _extremum_vjp(g: Array, needed: Any, out: Array, x: Array, axes: Axes) -> list[Masked]:
    places, count = _winners(x, out, axes)
    if count is not None:
        places = places | _spread(count == 0, x.shape, axes)
        g = g / np.where(count == 0, np.nan, count)[()]
    return [Masked(broadcast_to(_spread(g, x.shape, axes), x.shape), places, reach=ENTRYWISE)]


def _prod_jvp(tangents: Sequence[Array], out: Array, x: Array, axes: Axes) -> Array:
    """The product rule. It never divides, so zeros are exact at any order."""
    order = [*axes, *(axis for axis in range(x.ndim) if axis not in axes)]
    shape = (math.prod(x.shape[axis] for axis in axes), *out.shape)
    x, t = (reshape(transpose(value, order), shape) for value in (x, tangents[0]))
    if len(x) > _LONGEST_TREE:  # Pairs from far apart could overflow where no running product does.
        one = np.ones((1, *out.shape), x.dtype)
        before, after = (cumprod(concatenate([one, y], 0), axis=0) for y in (x[:-1], x[:0:-1]))
        return reduce_sum(t * (before * after[::-1]), axes=(0,))
    while len(x) > 1:
        half = len(x) // 2
        low, high, odd = slice(half), slice(half, 2 * half), slice(2 * half, None)
        t = concatenate([t[low] * x[high] + x[low] * t[high], t[odd]], 0)
        x = concatenate([x[low] * x[high], x[odd]], 0)
    return t[0] if len(x) else None


reduce_max = _reduction("max", np.maximum, jvp=_extremum_jvp, vjp=_extremum_vjp)
reduce_min = _reduction("min", np.minimum, jvp=_extremum_jvp, vjp=_extremum_vjp)
reduce_prod = _reduction("prod", np.multiply, jvp=_prod_jvp)


def sum_to_shape(x: Array, shape: Shape) -> Array:
    """Undoes a broadcast from `shape`."""
    added = x.ndim - len(shape)
    axes = tuple([n for n, size in enumerate(x.shape) if n < added or shape[n - added] != size])
    if type(x) is np.ndarray and len(axes) == 1 and _has_short_rows(x):
        names = list(range(x.ndim))
        return np.einsum(x, names, [n for n in names if n not in axes]).reshape(shape)
    return reshape(reduce_sum(x, axes=axes) if axes else x, shape)


def _has_short_rows(x: np.ndarray) -> bool:
    """Then `add.reduce` starts a loop for each row, and takes four times as long as `einsum`."""
    return 1 < x.shape[-1] <= 16 and x.size >= 2048 and x.dtype.char in "fd" and x.ndim < 32


def _along_axis(name: str, evaluate: Rule, infer: Rule, **rules: Any) -> Primitive:
    primitive: Primitive = Primitive(
        name, evaluate, infer, batch=lambda size, _, x, axis: primitive(x, axis=axis + 1), **rules
    )
    return primitive


def _infer_position(x: Array, axis: int) -> Var:
    return Var(x.shape[:axis] + x.shape[axis + 1 :], INDEX)


def _same_type(x: Array, axis: int) -> Var:
    return Var.like(x)


argmax = _along_axis("argmax", lambda x, axis: x.argmax(axis).astype(INDEX), _infer_position)
argmin = _along_axis("argmin", lambda x, axis: x.argmin(axis).astype(INDEX), _infer_position)
argsort = _along_axis(
    "argsort",
    lambda x, axis: x.argsort(axis, kind="stable").astype(INDEX, copy=False),
    lambda x, axis: Var(x.shape, INDEX),
)


def _transpose_cumsum(g: Array, x: Array, axis: int) -> list[Array]:
    """The rows are reversed too, so that memory is read in one direction and is foreseen."""
    backwards = (slice(None, None, -1),) * (axis + 1)
    return [cumsum(g[backwards], axis=axis)[backwards]]


cumsum: Primitive = linear(
    "cumsum",
    lambda x, axis: np.add.accumulate(x, axis, x.dtype),
    _same_type,
    transpose=_transpose_cumsum,
    batch=lambda size, mapped, x, axis: cumsum(x, axis=axis + 1),
)
