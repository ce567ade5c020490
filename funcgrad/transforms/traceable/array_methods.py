"""The methods of plain arrays, of their subclasses, and of traced arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, constant_array
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY
from funcgrad.transforms.traceable import carriers, foreign, libraries
from funcgrad.transforms.traceable.arguments import Arguments, asks_for_objects
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.journal import Journal, mark_if_new, new
from funcgrad.transforms.traceable.shadows import ATOMS, current, ordinary, writable

_WRITING = frozenset(["fill", "sort", "put", "partition", "__setitem__", "resize"])
_ON_NUMBERS = frozenset(["astype", "dot", "std", "var", "round", "clip"])
"""For these an array of objects, if they are traced numbers, becomes a traced array."""
_CONVERSIONS = {"__array__": np.asarray, "__float__": float, "__complex__": complex, "__int__": int}
_PLAIN = ATOMS - {type} | {TracedArray}
_OPERATORS = {
    f"__{form}{name}__": (ufunc, form)
    for name, ufunc in (ARITHMETIC | COMPARISONS | UNARY).items()
    for form in ("", "r", "i")
}


def of_traced(bound: Any, book: Journal) -> Callable[..., Any]:
    if bound.__name__ in _CONVERSIONS:
        return functools.partial(callee(_CONVERSIONS[bound.__name__]), bound.__self__)

    def method(*args: Any, **kwargs: Any) -> Any:
        if _PLAIN.issuperset(map(type, (*args, *kwargs.values()))) and str not in map(type, args):
            return bound(*args, **kwargs)
        return _call(bound.__self__, bound, book, *args, **kwargs)

    return method


def of_plain(array: np.ndarray, bound: Any, book: Journal) -> Callable[..., Any]:
    """For `bound`, one of ndarray's own methods. A subclass gets to the special ones by `super`."""
    name = bound.__name__
    if name in ("__array_finalize__", "setflags"):  # They do not look at the contents.
        return bound
    if name == "__array_ufunc__":
        return lambda ufunc, how, *args, **kwargs: callee(getattr(ufunc, how))(*args, **kwargs)
    if name == "__array_function__":
        return lambda public, _, args, kwargs: libraries.undispatched(public, args, kwargs, book)
    if name in _OPERATORS and carriers.is_subclassed(array):
        return functools.partial(_operate, *_OPERATORS[name], array)
    return functools.partial(_call, array, bound, book)


def _operate(ufunc: np.ufunc, form: str, array: Any, *others: Any) -> Any:
    if any(getattr(type(x), "__array_ufunc__", 0) is None for x in others):
        return NotImplemented
    others = others[:1] if ufunc is np.power and others[1:] == (None,) else others
    operands = (*others, array) if form == "r" else (array, *others)
    return callee(ufunc)(*operands, **({"out": (array,)} if form == "i" else {}))


def _call(array: Any, bound: Any, book: Journal, /, *args: Any, **kwargs: Any) -> Any:
    name, given, this = bound.__name__, Arguments(args, kwargs, book), current(array, book)
    if name.strip("_") == "view" and any(map(_is_subclass, (*args, *kwargs.values()))):
        plain = carriers.carrier(array, book) if type(array) is TracedArray else array
        return new(np.ndarray.view(plain, *args, **kwargs))
    if name in _ON_NUMBERS and this.dtype.kind == "O":
        [this] = Arguments([this], {}, book).args
    if name == "astype" and type(this) is TracedArray and asks_for_objects((this, *args), kwargs):
        return carriers.of_objects(this, book)
    given.redirect_writes(_call, args, kwargs)
    if type(array) is not TracedArray:
        if name in _WRITING:
            this = writable(array, given.is_traced, book)
        if book.converting:
            foreign.require_repeatable(bound, (), book, name not in libraries.UNREPEATABLE)
        if given.is_traced and type(this) is not TracedArray and this.dtype.kind != "O":
            this = constant_array(this)
    if given.deferred is not None and name == "dot":
        return libraries.call(np.dot, [this, *args], kwargs, book)
    method = bound if this is array else getattr(this, name)
    result = method(*ordinary(given.args, book), **ordinary(given.kwargs, book))
    if carriers.is_subclassed(array) and name not in _WRITING:
        return carriers.in_their_class(result, bound, args, kwargs, book)
    mark_if_new(result, book)
    return result


def _is_subclass(option: Any) -> bool:
    return isinstance(option, type) and np.ndarray in option.__mro__[1:]
