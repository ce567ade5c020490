"""Calls of NumPy and SciPy: as they are on plain values, and otherwise our rule, or followed."""

from __future__ import annotations

import contextlib
import copy
import functools
import importlib
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import numpy as np

from funcgrad.arrays.registry import TRAITS
from funcgrad.arrays.traced_array import TracedArray, constant_array
from funcgrad.core.dispatch import IMPLEMENTATIONS, PROVIDERS, REFUSALS
from funcgrad.core.sources import user_source
from funcgrad.core.tracer import known_contents
from funcgrad.numpy.forwarding import (
    WHEN_CALLED,
    ForwardedUfunc,
    forwarded_function,
    replacement,
)
from funcgrad.transforms.traceable import calls, foreign
from funcgrad.transforms.traceable.journal import Journal, journal, mark_if_new
from funcgrad.transforms.traceable.shadows import (
    ATOMS,
    Deferred,
    current,
    mapped,
    ordinary,
    writable,
)
from funcgrad.transforms.traceable.swaps import CONVERTERS, Home, class_module, home_of, swaps

_WRITING_METHODS = frozenset(["fill", "sort", "put", "partition", "__setitem__", "resize"])
_EQUALITIES = (np.array_equal, np.array_equiv, np.allclose, np.isclose, np.equal)
_IMPURE = ("random", "lib._npyio", "lib.npyio", "io.", "stats._qmc", "datasets")
_DRAWS = frozenset(
    ["rvs", "random", "random_array", "rand", "tofile", "dump", "seterr", "fromfile"]
)

RESIZABLE: dict[Any, Callable[..., Any]] = {}
"""Functions that can make an array of a traced size, or else give NotImplemented."""


def module_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, type(np))
    return str(class_module(type(owner)) if is_method else getattr(function, "__module__", None))


@functools.cache
def load_rules(module: str) -> None:
    """Imports the modules of ours that stand for `module` and its parents."""
    parts = module.split(".")
    for count in range(2, min(len(parts), 3) + 1):
        if parts[count - 1].startswith("_"):
            return
        if parts[0] == "scipy" or ".".join(parts[:count]) in PROVIDERS:
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(".".join(["funcgrad", *parts[:count]]))


def _counterpart(function: Any) -> Any:
    if (ours := replacement(function)) is not None:
        return ours
    if type(function) is np.ufunc:
        return ForwardedUfunc(function)
    if type(owner := getattr(function, "__self__", None)) is np.ufunc:
        return getattr(ForwardedUfunc(owner), function.__name__)
    with contextlib.suppress(TypeError):  # A method of an object that cannot be hashed.
        if function in IMPLEMENTATIONS or function in REFUSALS:
            return _forwarded(function)
        return WHEN_CALLED.get(function)
    return None


_forwarded = functools.cache(forwarded_function)


class Arguments:
    """Those of one call, with shadows in place of arrays, and the user's array types converted."""

    def __init__(self, args: Any, kwargs: Any, book: Journal) -> None:
        self.book, self.is_traced, self.has_objects = book, False, False
        self.deferred: Deferred | None = None
        self.args = [x if type(x) in ATOMS else mapped(self._look, x) for x in args]
        self.kwargs = kwargs and mapped(self._look, kwargs)

    def _look(self, value: Any) -> Any:
        kind = type(value := current(value, self.book))
        if kind is TracedArray:
            self.is_traced = True
        elif issubclass(kind, Deferred):
            self.is_traced, self.deferred = True, value if self.deferred is None else self.deferred
        elif issubclass(kind, np.ndarray):
            if value.dtype.kind == "O" and foreign.holds_traced(value.tolist(), self.book):
                return self._look(call(np.array, [value.tolist()], {}, self.book))
        elif kind not in (list, tuple, dict, slice):
            self.has_objects = True
            if (array := as_array(value, self.book)) is not value:
                return self._look(array)
        return value


def as_array(value: Any, book: Journal) -> Any:
    """The traced array that an instance of the user's array type stands for; or else `value`."""
    if home_of(type(value).__module__) is not Home.FOLLOWED:
        return value
    convert = calls.special(value, "__array__")
    if convert is None or not foreign.holds_traced(value, book, 3):
        return value
    return array if type(array := current(convert(), book)) is TracedArray else value


def _overriding(function: Any, args: Any, kwargs: Any) -> Any:
    """The result of a class of the user's that takes over NumPy's functions, as for units."""
    ufunc = function if type(function) is np.ufunc else getattr(function, "__self__", None)
    is_ufunc = type(ufunc) is np.ufunc
    if not is_ufunc and not hasattr(function, "_implementation"):
        return NotImplemented
    flat = [x for each in args for x in (each if type(each) in (list, tuple) else [each])]
    for value in args if is_ufunc else flat:
        if home_of(type(value).__module__) is not Home.FOLLOWED:
            continue
        if method := calls.special(value, "__array_ufunc__" if is_ufunc else "__array_function__"):
            if not is_ufunc:
                return method(function, (type(value),), tuple(args), kwargs)
            name = "__call__" if function is ufunc else function.__name__
            return method(ufunc, name, *args, **kwargs)
    return NotImplemented


def _make_targets_writable(function: Any, given: Arguments, args: Any, kwargs: Any) -> None:
    """Redirects the arrays that the call writes to."""

    def target(value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(target, value))
        if not issubclass(type(value), np.ndarray):
            return current(value, given.book)
        found = writable(value, given.is_traced, given.book)
        given.is_traced |= type(found) is TracedArray
        return found

    places: Any = ()
    if type(function) is np.ufunc:
        places = range(function.nin, len(args))
    elif type(getattr(function, "__self__", None)) is np.ufunc:
        places = [0] * (function.__name__ == "at")
    elif getattr(function, "__name__", "") == "shuffle":
        places = [0][: len(args)]
    elif (traits := TRAITS.get(function) if function.__hash__ else None) is not None:
        names = traits.names[: len(args)]
        places = (
            [0][: len(args)] if traits.mutates else [n for n, x in enumerate(names) if x == "out"]
        )
    for place in places:
        given.args[place] = target(args[place])
    if kwargs and kwargs.get("out") is not None:
        given.kwargs = {**given.kwargs, "out": target(kwargs["out"])}


def call(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    module, name = module_of(function), getattr(function, "__name__", "")
    if book.converting:
        is_pure = name not in _DRAWS and not module.partition(".")[2].startswith(_IMPURE)
        foreign.require_repeatable(function, args, book, is_pure)
    given = Arguments(args, kwargs, book)
    if given.has_objects and (result := _overriding(function, args, kwargs)) is not NotImplemented:
        return result
    _make_targets_writable(function, given, args, kwargs)
    args, kwargs = given.args, given.kwargs
    if given.deferred is not None:
        if (result := given.deferred.given_to(function, args, kwargs)) is not NotImplemented:
            return result
        args, kwargs = ordinary((args, kwargs), book)
    owner = getattr(function, "__self__", None)
    is_involved = given.is_traced or (
        (given.has_objects or owner is not None)
        and foreign.holds_traced((args, kwargs, owner), book, 3)
    )
    if is_involved or module.startswith("scipy"):
        load_rules(module)
    if is_involved:
        return _on_traced(function, args, kwargs, book)
    result = (module.startswith("scipy") and replacement(function) or function)(*args, **kwargs)
    mark_if_new(result, book)
    if type(result) is np.ndarray and result.base is not None:
        _mark_base(result, book)
    return result


def _mark_base(view: np.ndarray, book: Journal) -> None:
    """As for `np.linspace`, whose result is a view of an array that nothing else holds."""
    if id(view) in book.fresh and sys.getrefcount(view.base) <= 2:
        book.fresh.add(id(view.base))


def _on_traced(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    make = RESIZABLE.get(id(function)) if book.staged else None
    if make and (result := make(*args, **kwargs)) is not NotImplemented:
        return result
    if (ours := _counterpart(function)) is None and (
        owner := getattr(function, "__self__", None)
    ) is not None:
        if (twin := stand_in(owner, book)) is not owner:
            ours = getattr(twin, function.__name__)
        elif (kind := replacement(type(owner))) is not None and issubclass(kind, type(owner)):
            ours = MethodType(getattr(kind, function.__name__), owner)
    if ours is not None:
        args, kwargs = foreign.with_followed_callables(args, kwargs, is_library=True)
        result = ours(*args, **kwargs)
        if any(function is each for each in _EQUALITIES):
            note_equality(result, (args, kwargs), book)
        return result
    args, kwargs = foreign.plain_where_possible((args, kwargs), floats=False)
    if isinstance(function, type):
        with foreign.naming(function, (args, kwargs), book):
            return calls.construct(function, *args, **kwargs)
    bound = (function.__self__,) if type(function) is MethodType else ()
    python = function.__func__ if bound else getattr(function, "_implementation", function)
    is_hidden = foreign.holds_traced((args, kwargs, bound), book, 3)
    if is_hidden and type(python) is FunctionType and (python := calls.follow(python, book)):
        with foreign.naming(function, (args, kwargs), book, outermost=True):
            return python(*bound, *args, **kwargs)
    return foreign.as_it_is(function, book, is_pure=True)(*args, **kwargs)


def note_equality(result: Any, operands: Any, book: Journal) -> None:
    """A function that finds its argument equal to something may be about to return a memo."""
    leaves: list[Any] = []
    mapped(lambda x: leaves.append(x) or x, operands)  # type: ignore[func-returns-value]
    if any(type(x) is TracedArray and x.dtype.kind in "fc" for x in leaves):
        truth = known_contents(result._value) if type(result) is TracedArray else result
        if book.staged or (type(truth) in (bool, np.bool_, np.ndarray) and np.all(truth)):
            book.found_equal = user_source()


def stand_in(instance: Any, book: Journal) -> Any:
    """Our counterpart of an instance of a library's class; or `instance`, if there is none."""
    kind = type(instance)
    if home_of(class_module(kind)) is not Home.LIBRARY or isinstance(instance, type):
        return instance
    load_rules(class_module(kind))
    convert = next((CONVERTERS[base] for base in kind.__mro__ if base in CONVERTERS), None)
    if convert is not None:
        return convert(instance)
    ours, state = replacement(kind), getattr(instance, "__dict__", None)
    if state and (changed := ordinary(state, book)) is not state:
        instance = copy.copy(instance)
        vars(instance).update(state := changed)
    if (
        state
        and isinstance(ours, type)
        and issubclass(ours, kind)
        and not issubclass(kind, np.ndarray)
    ):
        twin = kind.__new__(ours)
        twin.__dict__ = mapped(
            lambda x: calls.followed(x) if calls.is_users_callable(x) else x, state
        )
        return twin
    return instance


def array_method(array: Any, bound: Any, book: Journal) -> Callable[..., Any]:
    """For `bound`, a method of a plain or a traced array."""
    name = bound.__name__ if type(array) is not TracedArray else ""

    def method(*args: Any, **kwargs: Any) -> Any:
        given, this = Arguments(args, kwargs, book), current(array, book)
        _make_targets_writable(method, given, args, kwargs)
        if type(array) is not TracedArray:
            if name in _WRITING_METHODS:
                this = writable(array, given.is_traced, book)
            if book.converting:
                foreign.require_repeatable(bound, (), book, name not in _DRAWS)
            if array.dtype.kind == "O" and name == "astype":
                this = Arguments([this], {}, book).args[0]
            if given.is_traced and type(this) is not TracedArray:
                this = constant_array(this)
        if given.deferred is not None and bound == array.dot:
            return call(np.dot, [this, *args], kwargs, book)
        args, kwargs = ordinary((given.args, given.kwargs), book)
        result = (bound if this is array else getattr(this, name))(*args, **kwargs)
        mark_if_new(result, book)
        return result

    return method


def _library(function: Any, book: Journal) -> Callable[..., Any]:
    return lambda *args, **kwargs: call(function, args, kwargs, book)


def _ufunc(ufunc: np.ufunc, book: Journal) -> Callable[..., Any]:
    @swaps(ufunc)
    def apply(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            if (kind := type(x := args[0])) is TracedArray:
                return x.__array_ufunc__(ufunc, "__call__", x)
            if kind in ATOMS:
                return ufunc(x)
        book = journal()
        return ufunc(*args, **kwargs) if book is None else call(ufunc, args, kwargs, book)

    return apply


calls.BY_HOME[Home.LIBRARY] = _library
calls.BY_TYPE[np.ufunc] = _ufunc
calls.BY_TYPE[ForwardedUfunc] = lambda ufunc, book: calls.callee(ufunc.__wrapped__)
calls.BY_TYPE[type(np.sum)] = _library
