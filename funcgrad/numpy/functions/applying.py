"""Functions that call the user's function in Python, on traced arrays, so it may do anything.

They run in any trace, since that function may read traced values though its arguments are plain.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axis
from funcgrad.arrays.traced_array import holds_traced_array, unwrap, wrap
from funcgrad.core.errors import ConcretizationError, StructureError, explain
from funcgrad.core.tracer import concrete
from funcgrad.numpy.functions.creation import array, asarray
from funcgrad.primitives.logic import stop_gradient


def as_array(value: Any) -> Any:
    """`np.asanyarray`, which leaves plain values plain."""
    return asarray(value) if holds_traced_array([value]) else np.asanyarray(value)


def gathered(results: Sequence[Any], shape: tuple[int, ...], dtype: Any = None) -> Any:
    """One array of a result for each place in `shape`. As in NumPy, the first sets the dtype."""
    dtype = np.dtype(dtype or as_array(results[0]).dtype)
    joined = array(list(results), dtype.char if dtype.kind in "SU" else dtype)
    return array(joined.reshape(shape + joined.shape[1:]))


@implements(np.apply_along_axis, raw=True)
def apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    arr = as_array(arr)
    axis = normalize_axis(axis, arr.ndim)
    lines = np.moveaxis(arr, axis, -1)
    outer = lines.shape[:-1]
    if 0 in outer:
        problem = f"applies a function along axis {axis} of the empty shape {arr.shape}"
        raise ValueError(explain(problem, "Check the array's size first."))
    found = gathered([func1d(lines[place], *args, **kwargs) for place in np.ndindex(outer)], outer)
    added = found.ndim - len(outer)
    return np.moveaxis(found, range(len(outer), found.ndim), range(axis, axis + added))


@implements(np.apply_over_axes, raw=True)
def apply_over_axes(func: Any, a: Any, axes: Any) -> Any:
    a = as_array(a)
    for axis in np.atleast_1d(axes).tolist():
        axis = normalize_axis(axis, a.ndim)
        found = as_array(func(a, axis))
        if found.ndim not in (a.ndim, a.ndim - 1):
            problem = f"has a function that makes shape {found.shape} from {a.shape}"
            raise StructureError(explain(problem, "Make it keep or remove just that axis."))
        a = found if found.ndim == a.ndim else np.expand_dims(found, axis)
    return a


@implements(np.piecewise, raw=True)
def piecewise(x: Any, condlist: Any, funclist: Any, *args: Any, **kwargs: Any) -> Any:
    x, conditions = as_array(x), as_array(condlist).astype(bool)
    if conditions.ndim == 0 or (conditions.ndim == 1 and x.ndim):
        conditions = conditions[None]
    pieces = list(conditions)
    if len(funclist) == len(pieces) + 1:
        pieces.append(~np.any(conditions, 0))
    if len(funclist) != len(pieces):
        problem = f"gives np.piecewise {len(pieces)} conditions and {len(funclist)} functions"
        raise StructureError(explain(problem, "Give one for each condition, and at most one more."))
    result = array(np.zeros(x.shape, x.dtype), ndmin=1)
    line = x.reshape(result.shape)
    for piece, function in zip(pieces, funclist, strict=True):
        piece = piece.reshape(result.shape) if not x.shape else piece
        if callable(function):
            _fill(result, line, piece, function, args, kwargs)
        else:
            result[piece] = function
    return result if x.shape else result[0]


def _fill(
    result: Any, x: Any, piece: Any, function: Callable[..., Any], args: Any, kwargs: Any
) -> None:
    try:
        mask = concrete(unwrap(piece), "")
    except ConcretizationError:
        # Elements outside the piece are replaced by one inside, where the function is safe.
        spare = wrap(stop_gradient(unwrap(np.ravel(asarray(x))[np.argmax(piece)])))
        inside = np.where(piece, x, spare)
        result[...] = np.where(piece, function(inside, *args, **kwargs), result)
        return
    if mask.any():
        result[mask] = function(x[mask], *args, **kwargs)


@implements(np.fromfunction, raw=True)
def fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*array(np.indices(shape, dtype)), **kwargs)


@implements(np.fromiter, raw=True)
def fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(itertools.islice(iter, None if count < 0 else count))
    if not holds_traced_array(items):
        return array(np.fromiter(items, dtype, count))
    np.fromiter([0] * len(items), bool, count)
    return array(items, np.dtype(dtype).base)


@implements(np.polynomial.chebyshev.chebinterpolate, raw=True)
def chebinterpolate(func: Any, deg: int, args: Any = ()) -> Any:
    return np.polynomial.chebyshev.chebinterpolate(lambda x: as_array(func(x, *args)), deg)
