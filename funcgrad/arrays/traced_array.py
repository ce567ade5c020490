"""`TracedArray`, the array that users see: a mutable box around an immutable value."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from funcgrad.arrays.bytecode import is_formatting, is_probing
from funcgrad.core.constants import read_only
from funcgrad.core.dispatch import conversion_advice
from funcgrad.core.errors import TracerConversionError, UnsupportedError, explain
from funcgrad.core.ir import Shape, Value, describe, is_inexact
from funcgrad.core.methods import ArrayMethods
from funcgrad.core.refusals import Refusal
from funcgrad.core.trace import Trace, check_alive, current_trace, grad_enabled, latest_trace
from funcgrad.core.tracer import Tracer, concrete, known_contents
from funcgrad.core.trees import LEAF_TYPES
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import holds_tracer

if TYPE_CHECKING:
    from funcgrad.arrays.dynamic_slices import Terms
    from funcgrad.arrays.roots import Root
    from funcgrad.arrays.views import View

_NUMBER_ADVICE = (
    "Or keep it a NumPy value: use NumPy's functions for Python's, and store it only in arrays "
    "made with funcgrad.numpy. To log it, return it with has_aux=True or use funcgrad.debug_print."
)
_ARRAY_ADVICE = (
    "Or call funcgrad.numpy and funcgrad.scipy, which take traced values, for NumPy and SciPy. "
    "With a plain array `a`, write `a @ x` for `a.dot(x)`, and assign only to an `array(a)`."
)
_INDEX_ADVICE = " To index it, write `funcgrad.numpy.asarray(a)[i]` for `a[i]`."

refusals: ContextVar[int] = ContextVar("refusals", default=0)
"""Counts the conversions that were refused, since compiled code may replace their errors."""

_PYTHON_TYPES: dict[str, type] = {"b": bool, "i": int, "f": float, "c": complex}


class _OnlyOnArrays:
    """A method that `hasattr` does not find on a scalar. Python's own use of it still does."""

    def __init__(self, method: Callable[..., Any]) -> None:
        self.method = method

    def __get__(self, array: TracedArray | None, owner: Any = None) -> Any:
        is_scalar = array is not None and not array._value.shape and not hasattr(array, "_boxed")
        if is_scalar and is_probing(sys._getframe(1)):
            raise AttributeError(f"a scalar has no attribute {self.method.__name__!r}")
        return self.method.__get__(array, owner)


class _JudgedByInstance(type):
    @property  # type: ignore[misc]
    def __mro__(cls) -> tuple[type, ...]:  # type: ignore[override]
        # `Iterable` and `Sized` search this for methods. Finding none, they go by `__class__`.
        return (object,)


class TracedArray(ArrayMethods, metaclass=_JudgedByInstance):
    """Behaves as an ndarray does. `operators` and `dispatch` supply most of its methods."""

    __slots__ = ("__weakref__", "_boxed", "_counts", "_maybe_boxed", "_ordered", "_owner", "_root",
                 "_squared", "_terms", "_transposed", "_value", "_version", "_view", "_weak",
                 "_writes")  # fmt: skip
    _value: Value
    _view: View | None
    """The way to this array from the one whose memory it shares."""
    _owner: Trace | None
    """The one trace that may write to it; None for a read-only argument."""
    _weak: bool
    """It stands for a Python number, and so takes the dtype of what it meets."""
    _ordered: bool
    """NumPy would surely hold it in C order."""
    _transposed: bool
    """Set only for an argument that was given with its axes in another order than C's."""
    _version: int
    """How often its contents have changed."""
    _writes: list[int]
    """Set once it has or is a view: a count of writes that the whole family shares."""
    _boxed: bool
    """Set only for a 0-d array, which unlike a scalar is changed in place by `+=`."""
    _maybe_boxed: bool
    """Set only for a scalar that stands for a 0-d array on some path of `traceable` code."""
    _counts: bool
    """Set only for what would be Python's bool, which counts as an int among Python's numbers."""
    _squared: Callable[[], Value] | None
    """For a norm: makes its square without taking the root."""
    _root: Root | None
    """How it follows from a square root that may be 0."""
    _terms: Terms
    """Set only for some integer scalars: how they follow from earlier ones."""

    __array_priority__ = 100.0
    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]

    @property
    def shape(self) -> Shape:
        return self._value.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._value.dtype

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        # So that `isinstance(x, np.ndarray)` and `np.isscalar(x)` branch as they do untraced.
        if self._value.shape or getattr(self, "_boxed", False):
            return np.ndarray
        dtype = self._value.dtype
        is_python = self._weak or hasattr(self, "_counts")
        return _PYTHON_TYPES.get(dtype.kind, dtype.type) if is_python else dtype.type

    if not TYPE_CHECKING:
        __len__ = _OnlyOnArrays(ArrayMethods.__len__)
        __iter__ = _OnlyOnArrays(ArrayMethods.__iter__)

    def __bool__(self) -> bool:
        return bool(known(self, "branches on a traced value"))

    def __index__(self) -> int:
        if hasattr(self, "_counts"):
            return int(bool(self))
        if self.dtype.kind not in "iu":
            raise TypeError(explain(f"uses a traced {describe(self)} as an integer", "Use int()."))
        fix = (
            "For a count or a size, use funcgrad.fori_loop or make the value static "
            "(static_argnums for jit). To index a table, write np.take(table, i, axis=0)."
        )
        return operator.index(known(self, "uses a traced value as a size or a Python index", fix))

    def __int__(self) -> int:
        fix = "Use x.astype(int) for a traced integer, or make the value static."
        return int(known(self, "converts a traced value to int", fix))

    def __float__(self) -> float:
        # Only a string's `%` asks for a float, and that merely shows the value.
        if (
            is_formatting(sys._getframe(1))
            and (value := known_contents(contents(self))) is not None
        ):
            return float(_shown(self, value))
        return float(constant(self, "a Python float", _NUMBER_ADVICE))

    def __complex__(self) -> complex:
        return complex(constant(self, "a Python complex", _NUMBER_ADVICE))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        fix = _ARRAY_ADVICE + _INDEX_ADVICE * (self.dtype.kind in "iu")
        array = np.asarray(constant(self, "a plain NumPy array", fix))
        return np.array(read_only(array), dtype, copy=copy)

    def __repr__(self) -> str:
        value = known_contents(contents(self))
        if value is None:
            return f"TracedArray<{describe(self)}>"
        return f"TracedArray({_shown(self, value)})"

    def __str__(self) -> str:
        return format(self, "")

    def __format__(self, spec: str) -> str:
        value = known_contents(contents(self))
        return repr(self) if value is None else format(_shown(self, value), spec)

    def __reduce__(self) -> Any:
        return np.array, (self.__array__(),)


LEAF_TYPES.add(TracedArray)


def _shown(traced: TracedArray, value: Any) -> Any:
    """Tells `traceable` of a number that goes into a text, in case it is read back."""
    trace = current_trace.get()
    if trace is not None and trace.journal is not None and isinstance(contents(traced), Tracer):
        trace.journal.note_shown(value)
    return value


def contents(traced: TracedArray) -> Value:
    """The immutable value that the traced array holds now."""
    return traced._value if traced._view is None else traced._view.read(traced)


def known(traced: TracedArray, problem: str, *fix: str) -> Any:
    check_alive(value := contents(traced))
    return concrete(value, problem, *fix)


def is_unknown(value: Any) -> bool:
    """Whether it is a traced array whose contents only the run will tell."""
    return type(value) is TracedArray and known_contents(contents(value)) is None


def constant(traced: TracedArray, target: str, fix: str) -> Value:
    """The contents, provided that taking them loses no derivative."""
    if not isinstance(value := contents(traced), Tracer):
        return value
    check_alive(value)
    refusals.set(refusals.get() + 1)
    loss = "its derivative" if is_inexact(value) else "its dependence on the arguments"
    problem = f"turns a traced {describe(value)} into {target}, which would drop {loss}"
    raise _noted(TracerConversionError(explain(problem, conversion_advice(fix))))


def _noted(error: TracerConversionError) -> TracerConversionError:
    if (trace := current_trace.get()) is not None:
        trace.note_refusal(Refusal(error))
    return error


def new_traced_array(
    value: Value, owner: Trace | None, weak: bool = False, ordered: bool = False
) -> TracedArray:
    traced = TracedArray()
    traced._value = value
    traced._view = traced._root = traced._squared = None
    traced._owner = owner
    traced._weak = weak
    traced._ordered = ordered
    traced._version = 0
    return traced


def wrap(value: Any, weak: bool = False, ordered: bool = False) -> Any:
    """The user's form of an operation's result. A constant scalar needs no traced array."""
    if isinstance(value, Tracer):
        if not grad_enabled.get():
            value = stop_gradient(value)
        elif (trace := latest_trace()) is not None and trace.is_open:
            return new_traced_array(value, trace, weak, ordered)
    trace = current_trace.get()
    if not isinstance(value, Tracer):
        if type(value) is not np.ndarray or value.dtype.kind not in "biufc":
            return value.item() if weak else value
        if not value.shape:
            return value.item() if weak else value[()]
        if trace is None:
            return value if value.flags.writeable and value.base is None else value.copy()
    return new_traced_array(value, trace, weak, ordered)


def constant_array(array: np.ndarray) -> TracedArray:
    """Today's contents of a plain array, in a form that takes traced keys and operands."""
    return boxed(new_traced_array(snapshot(array), current_trace.get(), ordered=is_ordered(array)))


def boxed(result: Any) -> Any:
    """A new scalar as a 0-d array, which can be written to."""
    if type(result) is TracedArray:
        if not result.shape:
            result._boxed = True
    elif isinstance(result, np.number | np.bool_) and current_trace.get() is not None:
        return boxed(new_traced_array(result, current_trace.get()))
    return result


def snapshot(array: np.ndarray) -> Value:
    """A plain array as an immutable value."""
    if type(array) is not np.ndarray:
        if isinstance(array, np.ma.MaskedArray | np.matrix) or hasattr(array, "unit"):
            problem = f"uses a {type(array).__name__}, whose meaning tracing would lose"
            fix = "Convert it: np.asarray(m) for a matrix, m.filled(0) and np.where for a mask."
            raise UnsupportedError(explain(problem, fix))
        array = np.asarray(array)
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if not array.shape:
        return unwrap(array[()])
    if array.dtype.kind == "O":
        return unwrap(array.tolist())
    trace = current_trace.get()
    return read_only(array) if trace is None else trace.constants.snapshot(array)


def unwrap(value: Any) -> Any:
    """An argument with contents for its traced arrays, and snapshots for its plain ones."""
    kind = type(value)
    if kind is TracedArray:
        return value._value if value._view is None else value._view.read(value)
    if kind is int or kind is float or value is None:
        return value
    if isinstance(value, np.ndarray):
        return snapshot(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(unwrap, value))
    if kind is slice:
        return slice(unwrap(value.start), unwrap(value.stop), unwrap(value.step))
    if hasattr(kind, "__array__") and not isinstance(value, np.generic | Tracer):
        return snapshot(np.asarray(value))
    return value


def holds_traced_array(values: Any) -> bool:
    """Whether there is a traced array among `values`, or in lists and tuples nested there."""
    for value in values:
        if type(value) is TracedArray or (
            isinstance(value, list | tuple) and holds_traced_array(value)
        ):
            return True
    return False


def is_traced(*values: Any) -> bool:
    """Whether any of the user's values holds more than a constant."""
    return holds_traced_array(values) and holds_tracer(unwrap(values))


def is_ordered(value: Any) -> bool:
    if type(value) is TracedArray:
        return value._ordered or (len(value._value.shape) < 2)
    if isinstance(value, list | tuple):
        return all(map(is_ordered, value))
    return not isinstance(value, np.ndarray) or value.ndim < 2 or value.flags.c_contiguous


def keeps_c_order(order: Any, source: Any) -> bool:
    """Whether what NumPy makes from `source` with this `order=` is surely in C order."""
    return order in ("C", "c") or (order not in ("F", "f") and is_ordered(source))
