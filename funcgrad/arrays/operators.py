"""Gives `TracedArray` its operators, NumPy's dispatch hooks, and the methods that touch memory."""

from __future__ import annotations

import importlib
import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from funcgrad.arrays import matrices
from funcgrad.arrays.dispatch import (
    apply_ufunc,
    call_function,
    call_ufunc,
    check,
    remember_square,
    store,
)
from funcgrad.arrays.dynamic_slices import remember_terms
from funcgrad.arrays.roots import follow_root, pass_root
from funcgrad.arrays.subscripts import read_item, write_item
from funcgrad.arrays.traced_array import (
    TracedArray,
    boxed,
    contents,
    is_ordered,
    keeps_c_order,
    known,
    new_traced_array,
    wrap,
)
from funcgrad.arrays.weak_types import are_python_numbers, as_in_python, python_bool
from funcgrad.core.dispatch import implementation
from funcgrad.core.errors import explain
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY
from funcgrad.core.primitive import PRIMITIVES, Primitive
from funcgrad.core.trace import Trace, grad_enabled, latest_trace
from funcgrad.core.tracer import Tracer
from funcgrad.primitives import arithmetic, elementary  # noqa: F401
from funcgrad.primitives.casts import cast
from funcgrad.primitives.contraction import MATRIX_LABELS, contract

Binary = Callable[[TracedArray, Any], Any]

_DOUBLE, _SINGLE = np.dtype(np.float64), np.dtype(np.float32)
SAME_TYPE_UNARY: dict[np.ufunc, Primitive] = {
    ufunc: PRIMITIVES[ufunc.__name__]
    for ufunc in (
        np.negative,
        np.square,
        np.sqrt,
        np.exp,
        np.log,
        np.log1p,
        np.sin,
        np.cos,
        np.tan,
        np.arctan,
        np.expm1,
        np.tanh,
    )
}
_NDARRAY, _is_grad_enabled = np.ndarray, grad_enabled.get  # Quicker to reach from here.


def _operate(ufunc: np.ufunc, *operands: Any) -> Any:
    if any(getattr(x, "__array_ufunc__", True) is None for x in operands):
        return NotImplemented
    if ufunc in (np.equal, np.not_equal) and isinstance(operands[1], str | None):
        return np.full(operands[0].shape, ufunc is np.not_equal)[()]
    if is_sparse(operands[-1]):  # By name, since that layer lies above this one.
        return importlib.import_module("funcgrad.scipy.sparse._classes").reflected(ufunc, *operands)
    if not matrices.MATRICES.isdisjoint(map(type, operands)):
        return matrices.operate(ufunc, *operands)
    if weak := are_python_numbers(operands):
        operands = tuple(as_in_python(ufunc, operands))
    result, ordered = apply_ufunc(ufunc, operands), is_ordered(operands)
    if ufunc.nout > 1:
        return tuple(wrap(part, weak, ordered) for part in result)
    if weak and result.dtype == bool:
        return python_bool(result)
    array = wrap(result, weak, ordered)
    if not result.shape and result.dtype.kind in "iu":
        remember_terms(array, ufunc, operands)
    return follow_root(ufunc, operands, array)


def _quick_binary(ufunc: np.ufunc, reflected: bool, otherwise: Binary) -> Binary:
    """Most operations are on floats of one dtype, which need no promotion."""
    primitive, is_test = PRIMITIVES.get(ufunc.__name__), ufunc in COMPARISONS.values()
    saves_nothing = is_test or ufunc in (np.add, np.subtract)

    def quick(self: TracedArray, other: Any) -> Any:
        x = self._value if self._view is None else self._view.read(self)
        dtype, kind, trace = x.dtype, type(other), latest_trace()
        if (dtype is not _DOUBLE and dtype is not _SINGLE) or trace is None or not trace.is_open:
            return otherwise(self, other)
        ordered = self._ordered or len(x.shape) < 2
        if kind is TracedArray:
            y = other._value if other._view is None else other._view.read(other)
            if y.dtype is not dtype:
                return otherwise(self, other)
            weak = self._weak and other._weak
            ordered = ordered and (other._ordered or len(y.shape) < 2)
        elif kind is float or kind is int or kind is dtype.type:
            y, weak = dtype.type(other), self._weak and kind is not dtype.type
        elif kind is _NDARRAY and other.dtype is dtype and other.shape:
            y = other if saves_nothing and trace.is_plain else trace.constants.snapshot(other)
            weak, ordered = False, ordered and other.flags.c_contiguous
        else:
            return otherwise(self, other)
        if type(x) is _NDARRAY and type(y) in (_NDARRAY, dtype.type):
            return otherwise(self, other)
        if reflected:
            x, y = y, x
        if primitive is not None:
            result = trace.process_two(primitive, x, y)
        else:
            result, weak, ordered = _matrix_product(trace, x, y), False, True
        if is_test or not _is_grad_enabled():
            return python_bool(result) if is_test and weak else wrap(result, weak, ordered)
        array = TracedArray()  # `new_traced_array`, whose call would be a tenth of all the work.
        array._value, array._owner = result, trace
        array._weak, array._ordered = weak, ordered
        array._view = array._root = array._squared = None
        array._version = 0
        if self._root or (kind is TracedArray and other._root):
            follow_root(ufunc, (other, self) if reflected else (self, other), array)
        return array

    return quick


def _matrix_product(trace: Trace, x: Any, y: Any) -> Any:
    labels = MATRIX_LABELS.get((len(x.shape), len(y.shape)))
    if labels and x.shape[-1] == y.shape[0]:
        return trace.process(contract, (x, y), {"labels": labels})
    return implementation(np.matmul)(x, y)


def _binary(ufunc: np.ufunc, reflected: bool) -> Binary:
    def method(self: TracedArray, other: Any) -> Any:
        return _operate(ufunc, other, self) if reflected else _operate(ufunc, self, other)

    return _quick_binary(ufunc, reflected, method) if ufunc in _QUICK_UFUNCS else method


def _power(self: TracedArray, other: Any) -> Any:
    if type(other) is int and other == 2 and not self._squared:
        return unary_result(np.square, self, self._weak)
    is_number = type(other) in (int, float) and other not in (1, 2) and not self._weak
    if not is_number or (result := _quick_power(self, other)) is None:
        return _operate(np.power, self, other)
    return follow_root(np.power, (self, other), result) if other == 0.5 else result


def unary_result(ufunc: np.ufunc, self: TracedArray, weak: bool) -> Any:
    x = self._value if self._view is None else self._view.read(self)
    if x.dtype is _DOUBLE or x.dtype is _SINGLE:
        primitive, trace = SAME_TYPE_UNARY[ufunc], latest_trace()
        if isinstance(x, Tracer) and trace and trace.is_open and _is_grad_enabled():
            result = new_traced_array(trace.process_one(primitive, x), trace, weak, self._ordered)
        else:
            result = wrap(primitive(x), weak, self._ordered)
        return follow_root(ufunc, (self,), result) if self._root or ufunc is np.sqrt else result
    is_power = ufunc is np.square and not self.ndim  # NumPy squares only arrays with np.square.
    return _operate(np.power, self, 2) if is_power else _operate(ufunc, self)


_QUICK_UFUNCS = (np.add, np.subtract, np.multiply, np.divide, np.matmul, *COMPARISONS.values())
_QUICK = {
    (ufunc, reflected): _quick_binary(ufunc, reflected, lambda self, other: None)
    for ufunc in (*_QUICK_UFUNCS, np.maximum, np.minimum)
    for reflected in (False, True)
}


_quick_power = _quick_binary(np.power, False, lambda self, other: None)


def _in_place(name: str, ufunc: np.ufunc) -> Callable[[TracedArray, Any], Any]:
    def method(self: TracedArray, other: Any) -> Any:
        is_argument = self._owner is None and self._view is None
        if not self._value.shape and (is_argument or not hasattr(self, "_boxed")):
            return getattr(self, f"__{name}__")(other)
        if not self._root:
            return store(self, apply_ufunc(ufunc, (self, other)))
        result = follow_root(ufunc, (self, other), wrap(apply_ufunc(ufunc, (self, other))))
        pass_root(result, store(self, contents(result)))
        return self

    return method


def _unary(ufunc: np.ufunc) -> Callable[[TracedArray], Any]:
    return lambda self: _operate(ufunc, self)


def _absolute(self: TracedArray) -> Any:
    remember_square(magnitude := _operate(np.absolute, self), self)
    return magnitude


def _array_ufunc(
    self: TracedArray, ufunc: np.ufunc, method: str, *inputs: Any, **kwargs: Any
) -> Any:
    if method == "__call__" and not kwargs:
        if len(inputs) == 1 and ufunc in SAME_TYPE_UNARY and ufunc is not np.square:
            if self._value.dtype is _DOUBLE or self._value.dtype is _SINGLE:
                return unary_result(ufunc, self, False)
        elif len(inputs) == 2 and not self._weak:
            reflected = inputs[0] is not self
            quick = _QUICK.get((ufunc, reflected))
            if quick is not None and (result := quick(self, inputs[not reflected])) is not None:
                return result
    return call_ufunc(ufunc, method, inputs, kwargs)


def _changed_by_cast(value: Any, dtype: np.dtype[Any]) -> Exception:
    problem = f"casts {value} to {dtype} with casting='same_value', which would change it"
    return ValueError(explain(problem, "Round or clip the values first, or use a wider dtype."))


def _astype(
    self: TracedArray,
    dtype: Any,
    order: Any = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Any:
    value = contents(self)
    np.empty(0, value.dtype).astype(dtype, order, casting)
    if value.dtype == dtype and not copy and not self._weak:
        if isinstance(self, np.ndarray):
            return implementation(np.asarray)(self, order=order)
        return self
    with np.errstate(all="ignore" if casting == "same_value" else None):
        result = cast(value, dtype)
        if casting == "same_value":
            is_kept = (result == value) & (cast(result, value.dtype) == value)
            is_nan = (result != result) & (value != value)
            check(~(is_kept | is_nan), value, error=partial(_changed_by_cast, dtype=result.dtype))
    return _like(self, wrap(result, ordered=keeps_c_order(order, self)))


def _copy(self: TracedArray, order: Any = "C") -> Any:
    return _like(self, wrap(contents(self), self._weak, keeps_c_order(order, self)))


def _like(original: TracedArray, copy: Any) -> Any:
    """The copy of a 0-d array is a 0-d array too."""
    return boxed(copy) if hasattr(original, "_boxed") else copy


def _item(self: TracedArray, *index: Any) -> Any:
    if not index and self.size != 1:
        raise ValueError("can only convert an array of size 1 to a Python scalar")
    value = np.ravel(self)[index[0] if index else 0] if len(index) < 2 else self[index]  # type: ignore[index]
    if type(value) is not TracedArray:
        return value.item()
    dtype = np.result_type(value.dtype.type(0).item())
    return wrap(cast(contents(value), dtype), weak=dtype.kind != "b")


def _tolist(self: TracedArray) -> Any:
    if not isinstance(value := contents(self), Tracer):
        return value.tolist()
    return [row.tolist() for row in self] if self.shape else _item(self)


def _round(self: TracedArray, digits: int | None = None) -> Any:
    return (
        round(known(self, "rounds a traced value to an int"))
        if digits is None
        else np.round(self, digits)
    )  # type: ignore[call-overload]


def _assign(self: TracedArray, new: Any) -> None:
    write_item(self, ..., new)


_METHODS: dict[str, Any] = {
    "__array_ufunc__": _array_ufunc,
    "__array_function__": lambda self, function, _, args, kwargs: call_function(
        function, args, kwargs
    ),
    "__getitem__": read_item,
    "__setitem__": write_item,
    "__contains__": lambda self, item: bool(np.any(self == item)),
    "__copy__": lambda self: _copy(self, "K"),
    "__deepcopy__": lambda self, memo: _copy(self, "K"),
    "__round__": _round,
    "__floor__": lambda self: math.floor(known(self, "takes math.floor of a traced value")),
    "__ceil__": lambda self: math.ceil(known(self, "takes math.ceil of a traced value")),
    "astype": _astype,
    "copy": _copy,
    "item": _item,
    "tolist": _tolist,
    "fill": _assign,
    "put": lambda self, *args, **kwargs: np.put(self, *args, **kwargs),
    "sort": lambda self, *args, **kwargs: _assign(self, np.sort(self, *args, **kwargs)),
    "partition": lambda self, *args, **kwargs: _assign(self, np.partition(self, *args, **kwargs)),
    "real": property(np.real, lambda self, new: _assign(self.real, new)),
    "imag": property(np.imag, lambda self, new: _assign(self.imag, new)),
    **{f"__{name}__": _unary(ufunc) for name, ufunc in UNARY.items()},
    "__abs__": _absolute,
    **{f"__{name}__": _binary(ufunc, False) for name, ufunc in (ARITHMETIC | COMPARISONS).items()},
    "__pow__": _power,
    "__neg__": lambda self: unary_result(np.negative, self, self._weak),
    **{f"__r{name}__": _binary(ufunc, True) for name, ufunc in ARITHMETIC.items()},
    **{f"__i{name}__": _in_place(name, f) for name, f in ARITHMETIC.items() if name != "divmod"},
}
for _name, _method in _METHODS.items():
    setattr(TracedArray, _name, _method)


def is_sparse(value: Any) -> bool:
    module = sys.modules.get("scipy.sparse")
    return module is not None and module.issparse(value)
