"""The arguments of a call of NumPy or SciPy, in the forms that our rules take."""

from __future__ import annotations

import collections
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.registry import TRAITS
from funcgrad.arrays.traced_array import TracedArray
from funcgrad.transforms.traceable import calls, carriers, foreign
from funcgrad.transforms.traceable.journal import Journal
from funcgrad.transforms.traceable.shadows import (
    ATOMS,
    Deferred,
    current,
    mapped,
    ordinary,
    writable,
)
from funcgrad.transforms.traceable.swaps import Home, home_of

_NUMBERS = ATOMS - {type, str} | {TracedArray}
_DTYPES = (float, complex, int, bool, np.float64, np.float32, np.complex128, np.int64)


def simple(values: Any, book: Journal, kinds: set[type]) -> list[Any] | None:
    """`values` with their shadows, if they are only numbers, arrays of numbers and flat lists of
    numbers, as in most calls. Their types are added to `kinds`."""
    found = []
    for value in values:
        if (kind := type(value)) is np.ndarray:
            if value.dtype.hasobject:
                return None
            kind = type(value := current(value, book))
        elif kind is tuple or kind is list:
            if not _NUMBERS.issuperset(map(type, value)) or id(value) in book.shadows:
                return None
            kinds.update(map(type, value))
        elif kind not in _NUMBERS and not (kind is type and value in _DTYPES):
            return None
        kinds.add(kind)
        found.append(value)
    return found


def are_options(kwargs: dict[str, Any]) -> bool:
    """Whether there is no array among them, and they ask for no array of objects."""
    dtype = kwargs.get("dtype")
    return ATOMS.issuperset(map(type, kwargs.values())) and (dtype is None or dtype in _DTYPES)


def written_places(function: Any, count: int) -> Sequence[int]:
    """Which of `count` positional arguments the function writes to."""
    if type(function) is np.ufunc:
        return range(function.nin, count)
    name, first = getattr(function, "__name__", ""), range(min(count, 1))
    if type(getattr(function, "__self__", None)) is np.ufunc:
        return first if name == "at" else ()
    if name == "shuffle":
        return first
    if function.__hash__ is None or (traits := TRAITS.get(function)) is None:
        return ()
    return (
        first if traits.mutates else [n for n, x in enumerate(traits.names[:count]) if x == "out"]
    )


def asks_for_objects(args: Any, kwargs: Any) -> bool:
    """For `np.array` and `astype`."""
    dtype = args[1] if len(args) > 1 else kwargs.get("dtype")
    return dtype is not None and np.dtype(dtype).kind == "O"


class Arguments:
    """Those of one call, with shadows in place of arrays, and the user's array types converted."""

    def __init__(self, args: Any, kwargs: Any, book: Journal) -> None:
        self.book, self.is_traced, self.has_objects, self.has_subclass = book, False, False, False
        self.deferred: Deferred | None = None
        self.args = [x if type(x) in ATOMS else mapped(self._look, x) for x in args]
        self.kwargs = kwargs and mapped(self._look, kwargs)
        if self.is_traced and np.ma.MaskedArray in map(type, self.args):
            self.args = list(map(unmasked, self.args))

    def _look(self, value: Any) -> Any:
        if type(value) is TracedArray:
            self.is_traced = True
            return value
        if carriers.is_subclassed(value):
            self.has_subclass = self.has_objects = True
        kind = type(value := current(value, self.book))
        if kind is TracedArray:
            self.is_traced = True
        elif issubclass(kind, Deferred):
            self.is_traced, self.deferred = True, value if self.deferred is None else self.deferred
        elif issubclass(kind, np.ndarray):
            if value.dtype.kind == "O" and holds_traced_numbers(value, self.book):
                return self._look(calls.callee(np.array)(value.tolist()))
        elif kind is np.flatiter and (base := current(value.base, self.book)) is not value.base:
            return self._look(base.flatten())
        elif kind not in (list, tuple, dict, slice):
            self.has_objects = True
            if (array := as_array(value, self.book)) is not value:
                return mapped(self._look, array)
        return value

    def redirect_writes(self, function: Any, args: Any, kwargs: Any) -> None:
        """`args` and `kwargs` are as the program gave them."""
        for place in written_places(function, len(args)):
            self.args[place] = self._target(args[place])
        for name in ("out", "output") if kwargs else ():
            if kwargs.get(name) is not None:
                self.kwargs = {**self.kwargs, name: self._target(kwargs[name])}

    def _target(self, value: Any) -> Any:
        if type(value) is tuple:
            return tuple(map(self._target, value))
        if not issubclass(type(value), np.ndarray):
            return current(value, self.book)
        found = writable(value, self.is_traced, self.book)
        self.is_traced |= type(found) is TracedArray
        return found


def holds_traced_numbers(objects: np.ndarray, book: Journal) -> bool:
    """Whether an array of objects is in truth one of numbers, of which some are traced."""
    elements = ordinary(list(objects.flat), book)
    is_numeric = all(isinstance(x, numbers.Number | np.bool_) for x in elements)
    return is_numeric and TracedArray in map(type, elements)


def as_array(value: Any, book: Journal) -> Any:
    """The traced array or the list that NumPy would take an object for; or else `value`."""
    if type(value) is collections.deque:
        return list(value) if foreign.holds_traced(list(value), book) else value
    if type(value).__module__ == "numba.core.types.scalars":  # It serves as a dtype.
        return np.dtype(str(value))
    home = home_of(type(value).__module__)
    if home is Home.TABLES and hasattr(value, "iloc") and np.any(value.dtypes == np.dtype("O")):
        return objects if holds_traced_numbers(objects := value.to_numpy(), book) else value
    if home is not Home.FOLLOWED:
        return value
    if (convert := calls.special(value, "__array__")) is not None:
        if foreign.holds_traced(value, book, 3):
            return array if type(array := current(convert(), book)) is TracedArray else value
    elif isinstance(value, Sequence) and not hasattr(value, "_make"):
        inside = list(value) if isinstance(value, list | tuple) else value
        if foreign.holds_traced(inside, book, 2):
            return calls.callee(list)(value)
    return value


def unmasked(value: Any) -> Any:
    """A masked array with nothing masked is as good as its data."""
    return value.data if type(value) is np.ma.MaskedArray and not np.ma.is_masked(value) else value
