"""A value that is one of some constants, and only the run will tell which: a mode, a name, None.

It is held as their tuple and a traced index. It may also be one value of another kind, as `best` is
None or a number. `tabulation` computes with it; anything else needs it exact.
"""

from __future__ import annotations

import copy
import datetime
import enum
import operator
from collections.abc import Callable
from types import BuiltinFunctionType, FunctionType, ModuleType, NoneType
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import is_unknown, unwrap
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY
from funcgrad.core.tracer import concrete
from funcgrad.transforms.traceable import containers, objects, operators
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control.forms import ANYTHING, Form, Kind, describe
from funcgrad.transforms.traceable.journal import Journal
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import Deferred
from funcgrad.transforms.traceable.swaps import Home, home_of

OTHER = -1
"""The index of the value that is no constant."""


def is_constant(value: Any) -> bool:
    """Whether it can hold no traced value, and is the same object at every step."""
    kind = type(value)
    if kind is str or kind is np.str_:
        return "\ue000" not in value
    if kind is FunctionType:
        return not (value.__closure__ or value.__defaults__ or value.__kwdefaults__)
    if kind is BuiltinFunctionType:
        return type(value.__self__) is ModuleType or is_constant(value.__self__)
    if issubclass(kind, datetime.date | datetime.timedelta):
        return home_of(kind.__module__) is not Home.FOLLOWED
    return kind in (NoneType, bytes, np.ufunc) or issubclass(kind, enum.Enum)


def key_of(constant: Any) -> tuple[Any, ...]:
    return type(constant), constant, getattr(constant, "tzinfo", None)


class Choice(Deferred):
    __slots__ = ("_constants", "_index", "_other")
    stands_for = object
    _constants: tuple[Any, ...]
    _index: Any
    _other: Any

    def __init__(self, constants: tuple[Any, ...], index: Any, other: Any = None) -> None:
        for name, value in zip(self.__slots__, (constants, index, other), strict=True):
            object.__setattr__(self, name, value)

    def exact(self) -> Any:
        """Code that computes with it has mostly made sure that it is no constant."""
        if self._other is not None and not holds_after_all(unwrap(self._index != OTHER), _USES):
            return self._other
        index = concrete(unwrap(self._index), _USES)
        return self._other if index == OTHER else self._constants[index]

    def as_operand(self, is_beside_array: bool) -> Any:
        return self.exact()

    def length(self) -> Any:
        return callee(len)(self.exact())

    def describe(self, book: Journal) -> Form:
        if type(self._constants[0]).__hash__ is None:  # The rows of a table, which are only read.
            return Form(Kind.SAME, self)
        other = ANYTHING if self._other is None else describe(self._other, book)
        return form_of(self._constants, describe(self._index, book), other, self)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        kinds = set(map(type, self._constants))
        return kinds.pop() if len(kinds) == 1 and self._other is None else self.exact().__class__

    def __getattr__(self, name: str) -> Any:
        return objects.attribute(self.exact(), name)

    def __setattr__(self, name: str, value: Any) -> None:
        objects.set_attribute(self.exact(), name, value)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.exact(), dtype)


_USES = "needs to know which of several objects it has"


def exactly(value: Any) -> Any:
    return value.exact() if type(value) is Choice else value


def exact_key(key: Any) -> Any:
    """An index with no choice in it. It is `key` itself if that has none."""
    if type(key) is slice and Choice in map(type, (key.start, key.stop, key.step)):
        return slice(*map(exactly, (key.start, key.stop, key.step)))
    if type(key) is tuple and not all(map(operator.is_, key, parts := tuple(map(exact_key, key)))):
        return parts
    return exactly(key)


def _forward(name: str, function: Callable[..., Any]) -> None:
    def method(*args: Any, **kwargs: Any) -> Any:
        return function(*map(exactly, args), **kwargs)

    setattr(Choice, f"__{name}__", method)


for _name in (*ARITHMETIC, *COMPARISONS, *UNARY):
    _forward(_name, _hook := operators.HOOKS[f"op_{_name}"])
    if _name in ARITHMETIC:
        _forward(f"r{_name}", lambda b, a, hook=_hook: hook(a, b))
for _function in (bool, int, float, complex, str, repr, format, hash, len, round, operator.index):
    _forward(_function.__name__, _function)
_forward("iter", lambda value: iter(containers.iterable(value)))
_forward("contains", lambda whole, value: operators.contains(value, whole))
_forward("getitem", containers.item)
_forward("setitem", containers.set_item)
_forward("delitem", containers.set_item)
_forward("call", lambda function, /, *args, **kwargs: callee(function)(*args, **kwargs))
_forward("copy", lambda value: callee(copy.copy)(value))
_forward("deepcopy", lambda value, memo: callee(copy.deepcopy)(value, memo))


def choice(constants: tuple[Any, ...], index: Any, other: Any = None) -> Any:
    if is_unknown(index):
        return Choice(constants, index, other)
    return other if index == OTHER else constants[index]


def form_of(constants: tuple[Any, ...], index: Form, other: Form, source: Any = None) -> Form:
    layout = Choice, tuple(map(key_of, constants))
    rebuild = lambda parts: choice(constants, *parts)  # noqa: E731
    return Form(Kind.WHOLE, source, None, False, (index, other), layout, rebuild)


def constants_of(form: Form) -> tuple[Any, ...] | None:
    """Those that a choice or a constant may be. Empty for a value that may stand beside them."""
    if is_choice(form):
        return tuple(key[1] for key in form.layout[1])
    if form.kind is Kind.SAME:
        return (form.source,) if is_constant(form.source) else None
    is_sequence = form.kind is Kind.WHOLE and form.layout == (tuple, None)
    return () if is_sequence or form.kind in (Kind.NUMBER, Kind.ARRAY) else None


def is_choice(form: Form) -> bool:
    return form.kind is Kind.WHOLE and form.layout[0] is Choice
