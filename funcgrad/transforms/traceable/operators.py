"""Python's operators, with the methods of the user's classes followed."""

from __future__ import annotations

import fractions
import operator
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import is_weak
from funcgrad.arrays.matrices import TracedMatrix
from funcgrad.arrays.operators import is_sparse
from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY
from funcgrad.transforms.traceable import (
    arguments,
    carriers,
    containers,
    foreign,
    keys,
    libraries,
    masks,
    scalar_maths,
    tables,
)
from funcgrad.transforms.traceable.calls import callee, lookup, special
from funcgrad.transforms.traceable.columns import is_labelled
from funcgrad.transforms.traceable.journal import Journal, journal, mark_if_new
from funcgrad.transforms.traceable.shadows import ATOMS, Deferred, current, ordinary, writable
from funcgrad.transforms.traceable.shared_tables import is_written, refusal
from funcgrad.transforms.traceable.swaps import Home, home_of

Operator = Callable[[Any, Any], Any]

_NUMBERS = ATOMS - {str, bytes, type, range, type(None), type(...)}
_QUICK = _NUMBERS | {TracedArray}
_ARRAYS = _QUICK | {np.ndarray}
_MASKED = np.ma.MaskedArray, type(np.ma.masked)
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
_UFUNCS = ARITHMETIC | COMPARISONS
_MAY_RAISE = ("truediv", "floordiv", "mod", "pow", "divmod")

TEXT: dict[str, Callable[..., Any]] = {}
"""What `%` does with text, where a traced value in it cannot be shown yet."""


def _native(name: str) -> Operator:
    return divmod if name == "divmod" else getattr(operator, f"__{name}__")  # type: ignore[return-value]


def _hook(name: str, in_place: bool = False) -> Operator:
    native, may_raise = _native("i" * in_place + name), name in _MAY_RAISE
    is_equality = name in ("eq", "ne")

    def apply(a: Any, b: Any) -> Any:
        if type(a) in _QUICK and type(b) in _QUICK:
            return native(a, b)
        return _general(name, native, in_place, a, b)

    def apply_with_care(a: Any, b: Any) -> Any:
        if type(a) in _NUMBERS and type(b) in _NUMBERS:
            return native(a, b)
        if may_raise and is_weak(a) and is_weak(b):
            return scalar_maths.operate_as_python(name, _native(name), a, b)
        result = apply(a, b)
        if is_equality and type(a) is not str and (book := journal()) is not None:
            is_same = result if name == "eq" else _opposite(result)
            libraries.note_equality(is_same, (current(a, book), current(b, book)), book)
        return result

    return apply_with_care if may_raise or is_equality else apply


def _opposite(result: Any) -> Any:
    is_truth = type(result) in (bool, np.bool_, np.ndarray, TracedArray)
    return np.logical_not(result) if is_truth else False


def _general(name: str, native: Operator, in_place: bool, a: Any, b: Any) -> Any:
    if (book := journal()) is None:
        return native(a, b)
    if type(a) in _ARRAYS and type(b) in _ARRAYS:
        return _on_arrays(native, in_place, a, b, book)
    if carriers.is_subclassed(a) or carriers.is_subclassed(b):
        if (result := _by_methods(name, in_place, a, b, book)) is not NotImplemented:
            return result
        return callee(_UFUNCS[name])(a, b, **({"out": (a,)} if in_place and np.ndim(a) else {}))
    if in_place and home_of(type(a).__module__) is Home.TABLES and is_written(a, book):
        raise refusal("changes")
    given, a, b = a, current(a, book), current(b, book)
    if TracedArray in (type(a), type(b)) or masks.Masked in (type(a), type(b)):
        is_masked = any(type(x) in _MASKED and np.ma.is_masked(x) for x in (a, b))
        if is_masked and not in_place and name not in ("matmul", "divmod"):
            return callee(masks.applied)(_UFUNCS[name], a, b, has_domain=name == "pow")
    if in_place and type(a) is TracedArray and isinstance(a, np.ndarray) and is_labelled(b):
        b = callee(np.asarray)(b)
    is_own_update = in_place and type(a) is tables.Column
    if not is_own_update and (result := tables.operate(_UFUNCS[name], a, b)) is not NotImplemented:
        return tables.updated(a, result, book) if in_place and is_labelled(a) else result
    if (result := _by_methods(name, in_place, a, b, book)) is not NotImplemented:
        return result
    if type(a) is str and name == "mod":
        return TEXT[name](a, b) if book.staged else a % ordinary(b, book)
    is_left_to_b = isinstance(a, np.ndarray) and is_sparse(b)
    if in_place and (is_left_to_b or (type(given) is list and _is_added_first(name, b))):
        return _general(name, _native(name), False, given, b)
    if in_place and type(a) is TracedMatrix:
        a[...] = _general(name, _native(name), False, a, b)
        return given
    if in_place and isinstance(given, containers.KINDS) and hasattr(given, f"__i{name}__"):
        containers.method(given, getattr(given, f"__i{name}__"), book)(b)
        return given
    if in_place and book.converting and home_of(type(a).__module__) in (Home.TABLES, Home.OTHER):
        own = getattr(a, f"__i{name}__", None)
        foreign.require_repeatable(own, [], book, own is None or book.is_made_in_body(a))
    a, b = _prepared(name, a, b, book)
    if (result := _by_library_method(name, a, b)) is not NotImplemented:
        return result
    is_target = in_place and issubclass(type(given), np.ndarray)
    return _on_arrays(native, in_place, given if is_target else a, b, book)


def _is_added_first(name: str, value: Any) -> bool:
    """Python asks the numeric methods of the right side before it extends or repeats a list."""
    return isinstance(value, np.ndarray) or (name == "add" and isinstance(value, np.number))


def _on_arrays(native: Operator, in_place: bool, a: Any, b: Any, book: Journal) -> Any:
    if book.shadows:
        b = _operand(b, book)
    if in_place and issubclass(type(a), np.ndarray):
        is_traced = type(b) is TracedArray or issubclass(type(b), Deferred)
        result = native(target := writable(a, is_traced, book), b)
        return a if result is target else result  # NumPy may leave it to the other operand.
    result = native(_operand(a, book) if book.shadows else a, b)
    if type(result) is not TracedArray:
        mark_if_new(result, book)
    return result


def _operand(value: Any, book: Journal) -> Any:
    """An array of objects may hold arrays that have shadows."""
    if type(value) is not np.ndarray or not value.dtype.hasobject:
        return current(value, book)
    made = np.empty_like(value)
    for index in np.ndindex(value.shape):
        made[index] = current(value[index], book)
    return made


def _prepared(name: str, a: Any, b: Any, book: Journal) -> tuple[Any, Any]:
    """Operands that are not both numbers or arrays, in forms that NumPy and we can take."""
    sides = [a, b]
    for place, (this, other) in enumerate([(a, b), (b, a)]):
        kind, is_numeric = type(this), isinstance(other, np.ndarray | np.generic)
        if issubclass(kind, Deferred):
            sides[place] = this.as_operand(is_numeric)
        elif kind is TracedArray and isinstance(other, list | tuple | str) and name == "mul":
            is_count = this.dtype.kind in "iu" and not isinstance(this, np.ndarray)
            sides[place] = operator.index(this) if is_count else this
        elif kind is list or kind is tuple:
            if is_numeric and foreign.holds_traced(this, book):
                sides[place] = libraries.call(np.array, [this], {}, book)
            elif name in COMPARISONS:
                sides[place] = ordinary(this, book)
        elif kind not in _ARRAYS and kind not in ATOMS:
            if home_of(kind.__module__) is Home.FOLLOWED:
                sides[place] = arguments.as_array(this, book)
            elif kind is fractions.Fraction and type(other) is TracedArray:
                sides[place] = float(this)
            elif kind is np.ma.MaskedArray and type(other) is TracedArray:
                sides[place] = arguments.unmasked(this)
            elif foreign.holds_traced([a, b], book, 2):
                sides[place] = libraries.stand_in(this, book)
    return sides[0], sides[1]


def _by_library_method(name: str, a: Any, b: Any) -> Any:
    """Follows SciPy's Python where an object such as a LinearOperator meets a traced array."""
    for this, method, other in ((a, f"__{name}__", b), (b, f"__r{name}__", a)):
        if type(other) is TracedArray and not isinstance(this, np.ndarray):
            found = lookup(type(this), method)
            module = found.__globals__.get("__name__") if type(found) is FunctionType else None
            if home_of(module) is Home.LIBRARY:
                return special(this, method)(other)
    return NotImplemented


def _is_followed(kind: type, name: str) -> bool:
    method = lookup(kind, name) if kind not in _ARRAYS and kind not in ATOMS else None
    method = method.fget if type(method) is property else method
    if type(method) is FunctionType:
        return home_of(method.__globals__.get("__name__")) is Home.FOLLOWED
    return method is not None and home_of(type(method).__module__) is Home.FOLLOWED


def _by_methods(name: str, in_place: bool, a: Any, b: Any, book: Journal) -> Any:
    """Python's protocol for a binary operator, where one side's method is the user's."""
    backward = f"__{_MIRRORED.get(name) or 'r' + name}__"
    tries = [(a, f"__i{name}__", b)] * in_place + [(a, f"__{name}__", b)]
    if type(a) is not type(b) or name in _MIRRORED:
        is_heir = type(a) is not type(b) and issubclass(type(b), type(a))
        overrides = name in _MIRRORED or lookup(type(b), backward) is not lookup(type(a), backward)
        tries.insert(in_place if is_heir and overrides else len(tries), (b, backward, a))
    is_numpy = isinstance(a, np.ndarray | np.generic) and not _is_followed(type(a), f"__{name}__")
    if is_numpy and home_of(type(b).__module__) is Home.FOLLOWED and not carriers.is_subclassed(b):
        if special(b, "__array_ufunc__") is not None:
            return callee(_UFUNCS[name])(a, b, **({"out": (a,)} if in_place and np.ndim(a) else {}))
        is_array = hasattr(type(b), "__array__") or isinstance(a, np.ndarray)
        defers = getattr(b, "__array_ufunc__", 0) is None or getattr(b, "__array_priority__", 0) > 0
        if is_array and not defers:
            return NotImplemented
    if not any(_is_followed(type(this), method) for this, method, _ in tries):
        return NotImplemented
    for this, method, other in tries:
        if type(this) in _ARRAYS or (found := lookup(type(this), method)) is None:
            continue
        if (bound := special(this, method)) is None:
            bound = callee(found.__get__(this, type(this)) if hasattr(found, "__get__") else found)
        if (result := bound(other)) is not NotImplemented:
            return result
    return NotImplemented


def _unary(name: str) -> Callable[[Any], Any]:
    native = getattr(operator, name)

    def apply(a: Any) -> Any:
        if type(a) in _QUICK or (book := journal()) is None:
            return native(a)
        if _is_followed(type(a), f"__{name}__"):
            return special(a, f"__{name}__")()
        if carriers.is_subclassed(a):
            return callee(UNARY[name])(a)
        result = native(current(a, book))
        mark_if_new(result, book)
        return result

    return apply


def contains(value: Any, container: Any) -> Any:
    if (book := journal()) is None:
        return value in container
    if _is_followed(type(container), "__contains__"):
        return bool(special(container, "__contains__")(value))
    if isinstance(container, dict | set | frozenset | type({}.keys())):
        return keys.key_for(container, value, book) in container
    if isinstance(container, np.ndarray):
        return bool(np.any(HOOKS["op_eq"](container, value)))
    if type(container) in (list, tuple) and _is_followed(type(value), "__eq__"):
        return any(x is value or HOOKS["op_eq"](x, value) for x in container)
    if type(container) is TracedArray:
        return value in container.__class__()  # It raises.
    if not hasattr(type(container), "__contains__"):
        container = containers.iterable(container)
    value, container = ordinary((value, container), book)
    found = value in container
    libraries.note_equality(found, value, book)
    return found


def _is(value: Any, truth: Any) -> Any:
    """Python's bool may be traced, and an array may be handed around as its shadow."""
    if issubclass(type(value), Deferred) and value.stands_for is object:
        return _is(value.exact(), truth)
    if type(value) is not TracedArray and type(truth) is not TracedArray:
        return value is truth
    if value.__class__ is truth.__class__ is bool:
        return value == truth
    book = journal()
    return value is truth or (book is not None and current(value, book) is current(truth, book))


HOOKS: dict[str, Callable[..., Any]] = {
    **{f"op_{name}": _hook(name) for name in (*ARITHMETIC, *COMPARISONS)},
    **{f"op_i{name}": _hook(name, in_place=True) for name in ARITHMETIC if name != "divmod"},
    **{f"op_{name}": _unary(name) for name in UNARY},
    "op_in": contains,
    "op_not_in": lambda value, container: not contains(value, container),
    "op_is": _is,
    "op_is_not": lambda value, truth: _is(value, truth) ^ True,
}
