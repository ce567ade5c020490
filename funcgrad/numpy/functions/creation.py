"""Making arrays. Inside a trace they are traced arrays, which take traced values."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import check
from funcgrad.arrays.matrices import TracedMatrix
from funcgrad.arrays.registry import CONSTRUCTORS, implements
from funcgrad.arrays.traced_array import (
    TracedArray,
    boxed,
    holds_traced_array,
    is_ordered,
    unwrap,
    wrap,
)
from funcgrad.arrays.views import borrow, view_of
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.trace import mind_layout
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.forwarding import constructed
from funcgrad.primitives import shapes
from funcgrad.primitives.casts import cast

CONSTRUCTORS.update([
    np.zeros, np.ones, np.empty, np.full, np.eye, np.identity, np.arange, np.linspace, np.copy,
    np.zeros_like, np.ones_like, np.empty_like, np.full_like, np.tri, np.indices,
])  # fmt: skip


@implements(np.array, raw=True)
def array(object: Any, dtype: Any = None, *, copy: Any = True, ndmin: int = 0, **how: Any) -> Any:
    if type(object) is TracedMatrix:
        object = object.A
    if not holds_traced_array([object]):
        made = np.array(object, dtype, copy=copy, ndmin=ndmin, **how)
        if isinstance(object, np.ndarray) and np.may_share_memory(made, object):
            return borrow(made) if made.shape and made.dtype.kind in "biufc" else made
        return constructed(made if made.base is None else made.copy("K"))
    is_traced_array = type(object) is TracedArray
    order = how.get("order") or "K"
    is_array = is_traced_array and isinstance(object, np.ndarray)
    copy = None if getattr(copy, "name", "") == "IF_NEEDED" else copy  # NumPy's enum, from SciPy.
    if is_array and not copy and (dtype is None or object.dtype == dtype):
        return _uncopied(object, order, ndmin)
    value = shapes.asarray(unwrap(object))
    value = value if dtype is None else cast(value, dtype)
    value = shapes.reshape(value, (1,) * (ndmin - value.ndim) + value.shape)
    ordered = order == "C" or (order == "K" and (not is_traced_array or is_ordered(object)))
    return boxed(wrap(value, ordered=ordered))


def _uncopied(a: TracedArray, order: Any, ndmin: int) -> Any:
    """`a`, or a view that NumPy turns into a copy if the layout is not the one asked for."""
    is_laid_out = a._view is None and (a.ndim < 2 or (order == "C" and is_ordered(a)))
    if a.ndim >= ndmin and (order in "KA" or is_laid_out):
        if a.ndim > 1 and order == "C":
            mind_layout()
        return a

    def look(whole: Array) -> Array:
        if isinstance(whole, Tracer):
            return shapes.reshape(whole, (1,) * (ndmin - whole.ndim) + whole.shape)
        return np.array(whole, copy=None, order=order, ndmin=ndmin)

    view = view_of(a, look(unwrap(a)), look)
    if type(view) is TracedArray:
        view._ordered = order == "C"
    return view


@implements(np.asarray, np.asanyarray, raw=True)
def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: Any = None, **_: Any) -> Any:
    return array(a, dtype, copy=copy, order=order)


@implements(np.ascontiguousarray, raw=True)
def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="C", ndmin=1)


@implements(np.asfortranarray, raw=True)
def asfortranarray(a: Any, dtype: Any = None) -> Any:
    return array(a, dtype, copy=None, order="F", ndmin=1)


@implements(np.require, raw=True)
def require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    if not holds_traced_array([a]):
        return asarray(np.require(a, dtype, requirements))
    np.require(0, None, requirements)
    initials = {name[0].upper() for name in requirements or ()}
    if initials & {"W", "O"}:
        a = array(a)
    return (
        ascontiguousarray if "C" in initials else asfortranarray if "F" in initials else asarray
    )(a, dtype)


def _not_finite() -> Exception:
    problem = "has an array that must not contain infs or NaNs, but does"
    return ValueError(explain(problem, "Find where they arise with funcgrad.find_nan."))


@implements(np.asarray_chkfinite, raw=True)
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    a = asarray(a, dtype, order)
    check(~np.isfinite(a), error=_not_finite)
    return a


@implements(np.copy, ordered=True)
def copy(a: Array, order: str = "K", subok: bool = False) -> Array:
    return a


def _filled(like: Array, value: Any, dtype: Any, shape: Any) -> Array:
    shape = np.broadcast_shapes(like.shape if shape is None else shape)
    return shapes.broadcast_to(cast(value, like.dtype if dtype is None else dtype), shape)


@implements(np.zeros_like, np.empty_like, ordered=True)
def zeros_like(
    a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    return _filled(a, 0, dtype, shape)


@implements(np.ones_like, ordered=True)
def ones_like(
    a: Array, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Array:
    return _filled(a, 1, dtype, shape)


@implements(np.full_like, ordered=True)
def full_like(
    a: Array,
    fill_value: Array,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Array:
    return np.broadcast_to(cast(fill_value, dtype or a.dtype), a.shape if shape is None else shape)


@implements(np.full, ordered=True)
def full(shape: Any, fill_value: Array, dtype: Any = None, order: str = "C") -> Array:
    return np.broadcast_to(cast(fill_value, dtype or fill_value.dtype), shape)
