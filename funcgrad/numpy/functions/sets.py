"""Distinct values and set operations. NumPy picks the places; the values are read from there."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements
from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.numpy.functions.selecting import along, flat_or_along

_ADVICE = (
    "The result's shape depends on the values. Use np.sort or np.isin, which keep the shape, or "
    "leave jit and vmap out."
)


def _known(a: Array) -> np.ndarray:
    return concrete(a, "asks for the distinct values of a traced array", _ADVICE)


@implements(np.unique)
def unique(
    ar: Array,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    **how: Any,
) -> Any:
    wanted: Any = (True, return_inverse, return_counts)
    _, firsts, *more = np.unique(_known(ar), *wanted, axis=axis, **how)
    values = along(*flat_or_along(ar, axis), firsts)
    more = [firsts] * return_index + more
    return (values, *more) if more else values


@implements(np.unique_values)
def unique_values(x: Array) -> Array:
    return unique(x, equal_nan=False)


def _with_named_parts(function: Any) -> None:
    @implements(function)
    def parts(x: Array) -> Any:
        return function(_known(x))._replace(values=unique_values(x))


for _function in (np.unique_all, np.unique_counts, np.unique_inverse):
    _with_named_parts(_function)


@implements(np.union1d)
def union1d(ar1: Array, ar2: Array) -> Array:
    return unique(np.concatenate([ar1, ar2], None))


@implements(np.intersect1d)
def intersect1d(
    ar1: Array, ar2: Array, assume_unique: bool = False, return_indices: bool = False
) -> Any:
    common, *places = np.intersect1d(_known(ar1), _known(ar2), assume_unique, True)
    values = along(np.ravel(ar1), 0, places[0]).astype(common.dtype)
    return (values, *places) if return_indices else values


@implements(np.setdiff1d)
def setdiff1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    values = np.ravel(ar1) if assume_unique else unique(ar1)
    return along(values, 0, np.isin(_known(values), _known(ar2), invert=True))


@implements(np.setxor1d)
def setxor1d(ar1: Array, ar2: Array, assume_unique: bool = False) -> Array:
    return np.sort(np.concatenate([setdiff1d(ar1, ar2), setdiff1d(ar2, ar1)]))
