"""Norms of vectors and matrices, and condition numbers. At the origin a norm has derivative 0."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axes, normalize_axis
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.algebra.decompositions import svdvals
from funcgrad.numpy.algebra.operands import (
    doubled,
    linalg_error,
    require_square,
    result_dtype,
    rounded,
)
from funcgrad.primitives.casts import cast, real_dtype, to_inexact
from funcgrad.primitives.linalg.elimination import factored, identity_like, lu_solve
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.norms import root_of_squares, squared_magnitude
from funcgrad.primitives.reductions import Axes, kept_shape
from funcgrad.primitives.shapes import asarray, reshape


def _shaped(result: Array, x: Array, axes: Axes, keepdims: Any) -> Array:
    rest = tuple(size for axis, size in enumerate(x.shape) if axis not in axes)
    return reshape(result, kept_shape(x.shape, axes) if keepdims else rest)


def _sum_of_squares(x: Array, axes: Axes, keepdims: Any = False) -> Array:
    return np.sum(squared_magnitude(to_inexact(x)), axes, keepdims=keepdims)


def _length(x: Array, axes: Axes) -> Array:
    total = _sum_of_squares(x, axes)
    known = stop_gradient(total)
    return (
        root_of_squares(total) if isinstance(known, Tracer) or not known.all() else np.sqrt(total)
    )


def _power_norm(x: Array, order: Any, axes: Axes) -> Array:
    order = cast(order, real_dtype(x.dtype))
    total = np.sum(np.abs(x) ** order, axes)
    # The root has an infinite derivative at the origin. There the kink of the 2-norm stands in.
    is_zero = (total == 0) & (order > 0)
    return np.where(is_zero, _length(x, axes), np.where(is_zero, 1, total) ** (1 / order))


def _vector_norm(x: Array, order: Any, axes: Axes) -> Array:
    if isinstance(order, str):
        raise ValueError(explain(f"gives the invalid norm order {order!r} for vectors", _ORDERS))
    if isinstance(order, Tracer):
        ends = (_extreme(np.abs(x), axes, sign) for sign in (1, -1 if x.size else 1))
        extreme, is_end = np.where(np.greater(order, 0), *ends), np.isinf(order)
        return np.where(is_end, extreme, _power_norm(x, np.where(is_end, 2, order), axes))[()]
    if order is None or order == 2:
        return _length(x, axes)
    if order == 0:
        return np.sum(cast(x != 0, real_dtype(x.dtype)), axes)
    if order == 1:
        return np.sum(np.abs(x), axes)
    if abs(order) == np.inf:
        return _extreme(np.abs(x), axes, order)
    return _power_norm(x, order, axes)


def _extreme(x: Array, axes: Any, order: float) -> Array:
    if order < 0:
        return np.min(x, axes)
    return np.max(x, axes) if x.size else np.max(x, axes, initial=0)


_ORDERS = (
    "Vectors take any number. Matrices take 'fro', 'nuc', and 1, 2 or np.inf with either sign."
)


def _matrix_norm(x: Array, order: Any, rows: int, columns: int) -> Array:
    if order in (None, "fro", "f"):
        return _length(x, (rows, columns))
    x = np.moveaxis(x, (rows, columns), (-2, -1))
    if order in ("nuc", 2, -2):
        s = np.abs(svdvals(x))  # A singular value has a kink at 0, which `abs` gives derivative 0.
        return np.sum(s, -1) if order == "nuc" else _extreme(s, -1, order)
    if order in (1, -1, np.inf, -np.inf):
        return _extreme(np.sum(np.abs(x), -2 if abs(order) == 1 else -1), -1, order)
    raise ValueError(explain(f"gives the invalid norm order {order!r} for matrices", _ORDERS))


def _given_axes(x: Array, axis: Any) -> Axes:
    if axis is None:
        return tuple(range(x.ndim))
    listed = axis if isinstance(axis, tuple) else (operator.index(axis),)
    return tuple(normalize_axis(each, x.ndim) for each in listed)


def _is_two(order: Any) -> bool:
    return not isinstance(order, Tracer) and order == 2


def squared_norm(x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Array | None:
    axes = _given_axes(x := asarray(x), axis)
    is_euclidean = ord is None or (_is_two(ord) if len(axes) == 1 else ord in ("fro", "f"))
    return _sum_of_squares(x, axes, keepdims) if is_euclidean else None


@implements(np.linalg.norm, ordered=True, squared=squared_norm)
def norm(x: Array, ord: Any = None, axis: Any = None, keepdims: Any = False) -> Array:
    x, axes = to_inexact(x), _given_axes(x, axis)
    if len(axes) == 1 or (axis is None and ord is None):
        return _shaped(_vector_norm(x, ord, axes), x, axes, keepdims)
    if len(axes) != 2 or axes[0] == axes[1]:
        problem = f"takes a norm over an improper number of dimensions, the axes {axes}"
        raise ValueError(explain(problem, "Give one axis for vectors, or two for matrices."))
    return _shaped(_matrix_norm(x, ord, *axes), x, axes, keepdims)


def _squared_vector_norm(
    x: Any, *, axis: Any = None, keepdims: Any = False, ord: Any = 2
) -> Array | None:
    axes = normalize_axes(axis, (x := asarray(x)).ndim)
    return _sum_of_squares(x, axes, keepdims) if _is_two(ord) else None


@implements(np.linalg.vector_norm, ordered=True, squared=_squared_vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: Any = False, ord: Any = 2) -> Array:
    axes = normalize_axes(axis, x.ndim)
    return _shaped(_vector_norm(to_inexact(x), ord, axes), x, axes, keepdims)


def _squared_matrix_norm(x: Any, *, keepdims: Any = False, ord: Any = "fro") -> Array | None:
    return squared_norm(x, ord, (-2, -1), keepdims)


@implements(np.linalg.matrix_norm, ordered=True, squared=_squared_matrix_norm)
def matrix_norm(x: Array, *, keepdims: Any = False, ord: Any = "fro") -> Array:
    return norm(x, ord, (-2, -1), keepdims)


def _condition_by_inverse(a: Array, order: Any) -> Array:
    require_square(a)
    packed, pivots, is_singular = factored(a)
    identity = identity_like(a)
    inverse = lu_solve(a, identity, packed, pivots, transposed=False)
    inverse = np.where(np.expand_dims(is_singular, (-2, -1)), identity, inverse)
    return np.where(
        is_singular, np.inf, matrix_norm(a, ord=order) * matrix_norm(inverse, ord=order)
    )


@implements(np.linalg.cond, ordered=True)
def cond(x: Array, p: Any = None) -> Array:
    if 0 in x.shape[-2:]:
        raise linalg_error("calls cond, which is not defined on empty arrays", "Check the size.")
    with np.errstate(all="ignore"):
        if p in (None, 2, -2):
            s = svdvals(x)
            ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
        else:
            ratio = rounded(_condition_by_inverse(doubled(x)[0], p), result_dtype(x))
    return np.where(np.isnan(ratio) & ~np.any(np.isnan(x), (-2, -1)), np.inf, ratio)
