"""Operators, attributes and calls that meet a choice, or that a table can answer."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.transforms.traceable import calls, foreign, objects
from funcgrad.transforms.traceable.columns import is_series
from funcgrad.transforms.traceable.control import branches, later_draws, tabulation
from funcgrad.transforms.traceable.control.bodies import is_in_loop
from funcgrad.transforms.traceable.control.choices import Choice
from funcgrad.transforms.traceable.control.output import readable
from funcgrad.transforms.traceable.control.tabulation import is_fixed, is_integer, tabulated
from funcgrad.transforms.traceable.journal import Journal, journal
from funcgrad.transforms.traceable.libraries import is_generator
from funcgrad.transforms.traceable.shadows import current
from funcgrad.transforms.traceable.swaps import SWAPS, Home, home_of

Operator = Callable[[Any, Any], Any]
_ON_FLOATS = "add", "sub", "mul", "truediv"
_PURE_MODULES = "math", "datetime", "_datetime"


def _is_native(value: Any) -> bool:
    """Whether what Python does with it runs none of the user's code."""
    if type(value) is not Choice:
        return is_fixed(value) and home_of(type(value).__module__) is not Home.FOLLOWED
    return value._other is None and all(map(_is_native, value._constants))


def operate(name: str, hook: Operator, a: Any, b: Any) -> Any:
    """Where one operand is a choice."""
    book: Any = journal()
    this, other = (a, b) if type(a) is Choice else (b, a)

    def with_this(value: Any) -> Any:
        return hook(value, b) if this is a else hook(a, value)

    if this._other is not None and name not in ("is", "eq", "ne", "in"):
        return with_this(this.exact())
    found = NotImplemented
    if _is_native(this) and (_is_native(other) or is_integer(other)):
        found = tabulated(hook, (a, b), book)
    elif name in _ON_FLOATS and set(map(type, this._constants)) == {int} and _is_float(other):
        found = tabulated(float, (this,), book)  # They are too large for the program's integers.
        found = found if found is NotImplemented else with_this(found)
    return branches.cases(this, with_this) if found is NotImplemented else found


def _is_float(value: Any) -> bool:
    return type(value) is TracedArray and value.dtype.kind in "fc"


def attribute(owner: Any, name: str) -> Any:
    if type(owner) is not Choice:
        if name in ("bit_generator", "state") and is_generator(owner) and (book := journal()):
            later_draws.note_use(owner)
            foreign.require_repeatable(type(owner), [], book, not book.converting)
        return objects.attribute(owner, name)
    if owner._other is not None:
        return objects.attribute(owner.exact(), name)
    first = owner._constants[0]
    is_pure = _is_native(owner) or (is_series(first) and name in first.index)
    found = tabulated(getattr, (owner, name), journal()) if is_pure else NotImplemented  # type: ignore[arg-type]
    if found is NotImplemented:
        return branches.cases(owner, lambda value: objects.attribute(value, name))
    return found


def callee(function: Any, general: Callable[[Any], Any], book: Journal) -> Any:
    """What to call for a choice of functions, for `get` of a dict, or for a pure builtin."""
    if type(function) is Choice:
        return lambda *args, **kwargs: _call_chosen(function, args, kwargs, general, book)
    if type(function) not in (BuiltinFunctionType, type) or not book.staged:
        return None
    if function in (len, isinstance, callable):
        return functools.partial(_asked, function)
    owner = getattr(function, "__self__", None)
    if type(owner) is dict and function.__name__ == "get":
        return lambda *args: _get(function, args, book)
    if function.__module__ in _PURE_MODULES and id(function) not in SWAPS and is_in_loop():
        return lambda *args, **kwargs: _call_pure(function, args, kwargs, book)
    return None


def _asked(question: Any, value: Any, /, *args: Any) -> Any:
    if type(value) is Choice:
        return branches.cases(value, lambda x: _asked(question, x, *args))
    return calls.callee(question)(readable(value) if question is len else value, *args)


def _get(method: Any, args: Any, book: Journal) -> Any:
    is_whole = current(method.__self__, book) is method.__self__
    if is_whole and 0 < len(args) < 3 and (type(args[0]) is Choice or is_in_loop()):
        key, default = (*args, None)[:2]
        if (found := tabulation.entry(method.__self__, key, book, default)) is not NotImplemented:
            return found
    return calls.callee(method)(*args)


def _tabulated_call(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    given = [function, *args, *kwargs.values()]
    if not all(_is_native(x) or is_integer(x) for x in given[1:]):
        return NotImplemented

    def call(function: Any, *values: Any) -> Any:
        return function(*values[: len(args)], **dict(zip(kwargs, values[len(args) :], strict=True)))

    return tabulated(call, given, book)


def _call_pure(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    found = _tabulated_call(function, args, kwargs, book)
    if found is NotImplemented and all(_is_native(x) or is_integer(x) for x in args):
        found = _tabulated_call(function, list(map(tabulation.assumed_small, args)), kwargs, book)
    return calls.callee(function)(*args, **kwargs) if found is NotImplemented else found


def _call_chosen(chosen: Choice, args: Any, kwargs: Any, general: Any, book: Journal) -> Any:
    owners = [x.__self__ if type(x) is BuiltinFunctionType else None for x in chosen._constants]
    is_of_constants = chosen._other is None and all(x is not None and _is_native(x) for x in owners)
    found = _tabulated_call(chosen, args, kwargs, book) if is_of_constants else NotImplemented
    if found is NotImplemented:
        return branches.cases(chosen, lambda function: general(function)(*args, **kwargs))
    return found
