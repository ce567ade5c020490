"""Products of many axes or many matrices, and the array API's names for NumPy's own functions."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axis, static
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra.operands import linalg_error, require_square
from funcgrad.numpy.algebra.systems import inv, solve
from funcgrad.primitives.casts import unify
from funcgrad.primitives.contraction import contract
from funcgrad.primitives.linalg.elimination import identity_like
from funcgrad.primitives.shapes import reshape


@implements(np.tensordot, ordered=True)
def tensordot(a: Array, b: Array, axes: Any = 2) -> Array:
    pair = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    mine, theirs = (
        [normalize_axis(axis, x.ndim) for axis in (listed if np.iterable(listed) else [listed])]
        for x, listed in zip((a, b), pair, strict=True)
    )
    is_repeated = len(set(mine)) < len(mine) or len(set(theirs)) < len(theirs)
    if is_repeated or [a.shape[n] for n in mine] != [b.shape[n] for n in theirs]:
        problem = f"has a shape-mismatch for sum: axes {mine} of {a.shape}, {theirs} of {b.shape}"
        raise StructureError(explain(problem, "Pair distinct axes of equal sizes."))
    left = tuple(range(a.ndim))
    right = tuple(mine[theirs.index(n)] if n in theirs else a.ndim + n for n in range(b.ndim))
    free = tuple(label for label in left + right if label not in mine)
    return contract(*unify(a, b), labels=(left, right, free))


@implements(np.linalg.multi_dot, ordered=True)
def multi_dot(arrays: Sequence[Array]) -> Array:
    if len(arrays) < 2:
        raise ValueError(explain("calls multi_dot on one array", "Give at least two arrays."))
    if len(arrays) == 2:
        return np.dot(*arrays)
    if any(a.ndim != 2 for a in arrays[1:-1]) or not {arrays[0].ndim, arrays[-1].ndim} <= {1, 2}:
        problem = f"chains arrays of shapes {[a.shape for a in arrays]}"
        raise linalg_error(problem, "All must be two-dimensional, but for vectors at the ends.")
    sizes = [math.prod(arrays[0].shape[:-1]), *(len(a) for a in arrays[1:])]
    sizes.append(math.prod(arrays[-1].shape[1:]))
    splits = _cheapest_splits(tuple(sizes))

    def chain(start: int, stop: int) -> Array:
        if stop == start + 1:
            return arrays[start]
        return chain(start, splits[start, stop]) @ chain(splits[start, stop], stop)

    return chain(0, len(arrays))


@functools.lru_cache(maxsize=256)
def _cheapest_splits(sizes: tuple[int, ...]) -> dict[tuple[int, int], int]:
    """For each run of a chain of matrices, where its last product should be."""
    costs, splits = {(n, n + 1): 0 for n in range(len(sizes))}, {}
    for width in range(2, len(sizes)):
        for start in range(len(sizes) - width):
            stop = start + width
            costs[start, stop], splits[start, stop] = min(
                (costs[start, at] + costs[at, stop] + sizes[start] * sizes[at] * sizes[stop], at)
                for at in range(start + 1, stop)
            )
    return splits


@implements(np.linalg.matrix_power, passes=True)
def matrix_power(a: Array, n: Any) -> Array:
    require_square(a)
    n = static(n, "exponent of a matrix power")
    if not hasattr(n, "__index__"):
        problem = f"raises a matrix to the power {n!r}"
        raise TypeError(explain(problem, "The exponent must be an integer."))
    remaining, square, result = abs(operator.index(n)), inv(a) if n < 0 else a, None
    while remaining:
        if remaining % 2:
            result = square if result is None else result @ square
        if remaining := remaining // 2:
            square = square @ square
    return identity_like(a) if result is None else result


@implements(np.linalg.tensorsolve, ordered=True)
def tensorsolve(a: Array, b: Array, axes: Any = None) -> Array:
    if axes is not None:
        a = np.moveaxis(a, axes, range(-len(axes), 0))
    size = math.prod(shape := a.shape[b.ndim :])
    if a.size != size * size:
        problem = f"solves a tensor equation of shapes {a.shape} and {b.shape}"
        raise linalg_error(problem, "Make prod(a.shape[b.ndim:]) equal prod(a.shape[:b.ndim]).")
    return reshape(solve(reshape(a, (size, size)), np.ravel(b)), shape)


@implements(np.linalg.tensorinv, ordered=True)
def tensorinv(a: Array, ind: int = 2) -> Array:
    if ind <= 0:
        raise ValueError(explain(f"gives the invalid argument ind={ind}", "Make it positive."))
    first, last = a.shape[:ind], a.shape[ind:]
    return reshape(inv(reshape(a, (math.prod(first), math.prod(last)))), last + first)


@implements(np.linalg.tensordot, ordered=True)
def standard_tensordot(x1: Array, x2: Array, *, axes: Any = 2) -> Array:
    return tensordot(x1, x2, axes)


@implements(np.linalg.matmul, ordered=True)
def matmul(x1: Array, x2: Array) -> Array:
    return np.matmul(x1, x2)


@implements(np.linalg.vecdot, ordered=True)
def vecdot(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    return np.vecdot(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1))


@implements(np.linalg.outer, ordered=True)
def outer(x1: Array, x2: Array) -> Array:
    if x1.ndim != 1 or x2.ndim != 1:
        problem = f"gives np.linalg.outer arrays of shapes {x1.shape} and {x2.shape}"
        raise StructureError(explain(problem, "They must be one-dimensional; np.outer flattens."))
    return np.outer(x1, x2)


@implements(np.linalg.cross, ordered=True)
def cross(x1: Array, x2: Array, *, axis: int = -1) -> Array:
    if x1.shape[axis] != 3 or x2.shape[axis] != 3:
        problem = f"gives np.linalg.cross arrays of shapes {x1.shape} and {x2.shape}"
        raise StructureError(explain(problem, "Both must be 3-dimensional vectors along `axis`."))
    return np.cross(x1, x2, axis=axis)


@implements(np.linalg.trace, ordered=True)
def trace(x: Array, *, offset: int = 0, dtype: Any = None) -> Array:
    return np.trace(x, offset, -2, -1, dtype)


@implements(np.linalg.diagonal, view=True)
def diagonal(x: Array, *, offset: int = 0) -> Array:
    return np.diagonal(x, offset, -2, -1)


@implements(np.linalg.matrix_transpose, view=True)
def matrix_transpose(x: Array) -> Array:
    return np.matrix_transpose(x)
