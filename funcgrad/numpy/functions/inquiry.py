"""Questions about an array's shape and type, which need none of its values."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axes
from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.arrays.views import View
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer, concrete

_WEAK_ZEROS = {"i": 0, "f": 0.0, "c": 0j}


def stand_in(value: Any) -> Any:
    """`value` with each traced array replaced by plain zeros of its type that take no memory."""
    if type(value) in (list, tuple):
        return type(value)(map(stand_in, value))
    if type(value) is TracedArray and value._weak:
        return _WEAK_ZEROS[value.dtype.kind]
    if type(value) is TracedArray and not isinstance(contents(value), Tracer):
        return contents(value)
    if type(value) is TracedArray or isinstance(value, Tracer):
        zero = value.dtype.type(0)
        is_array = value.shape or isinstance(value, np.ndarray)
        return np.broadcast_to(zero, value.shape) if is_array else zero
    return value


def _asks_of_types(function: Any) -> None:
    @implements(function, raw=True)
    def ask(*args: Any, **kwargs: Any) -> Any:
        return function(*stand_in(args), **{name: stand_in(x) for name, x in kwargs.items()})


_function: Any
for _function in (
    np.shape, np.ndim, np.result_type, np.can_cast, np.common_type, np.iscomplexobj, np.isrealobj,
    np.isscalar, np.iterable, np.mintypecode,
):  # fmt: skip
    _asks_of_types(_function)


@implements(np.may_share_memory, raw=True)
def may_share_memory(a: Any, b: Any, max_work: Any = None) -> bool:
    """Of two traced arrays, only that they are views of one array. NumPy allows a needless True."""
    if type(a) is TracedArray and type(b) is TracedArray and _base(a) is _base(b):
        return True
    return np.may_share_memory(stand_in(a), stand_in(b), max_work)


def _base(array: TracedArray) -> TracedArray:
    while type(array._view) is View:
        array = array._view.parent
    return array


def _shows_values(function: Any) -> None:
    @implements(function)
    def show(a: Array, *args: Any, **kwargs: Any) -> str:
        fix = "Use funcgrad.debug_print, which prints when the program runs."
        return function(concrete(a, "formats a traced value", fix), *args, **kwargs)


for _function in (
    np.array2string, np.array_str, np.array_repr, np.format_float_positional,
    np.format_float_scientific,
):  # fmt: skip
    _shows_values(_function)


@implements(np.size)
def size(a: Array, axis: Any = None) -> int:
    return math.prod(a.shape[n] for n in normalize_axes(axis, a.ndim))


@implements(np.diag_indices_from)
def diag_indices_from(arr: Array) -> Any:
    return np.diag_indices_from(stand_in(arr))


@implements(np.tril_indices_from)
def tril_indices_from(arr: Array, k: int = 0) -> Any:
    return np.tril_indices_from(stand_in(arr), k)


@implements(np.triu_indices_from)
def triu_indices_from(arr: Array, k: int = 0) -> Any:
    return np.triu_indices_from(stand_in(arr), k)
