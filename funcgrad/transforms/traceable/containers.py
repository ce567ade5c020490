"""Subscripts, iteration, and the methods of lists, dicts and sets."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from funcgrad.arrays.index_keys import is_basic
from funcgrad.arrays.operators import is_sparse
from funcgrad.arrays.traced_array import TracedArray, constant_array, is_traced, unwrap
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.forwarding import replacement
from funcgrad.transforms.traceable import carriers, foreign, in_python, libraries
from funcgrad.transforms.traceable.arguments import Arguments
from funcgrad.transforms.traceable.calls import callee, followed, special
from funcgrad.transforms.traceable.columns import is_labelled
from funcgrad.transforms.traceable.journal import Journal, journal, mark_if_new, new
from funcgrad.transforms.traceable.keys import TABLES, key_for, with_numbers
from funcgrad.transforms.traceable.places import UNSET, Entry, KeyOrder, Members
from funcgrad.transforms.traceable.shadows import (
    ATOMS,
    Deferred,
    current,
    holder,
    mapped,
    ordinary,
    shadowed,
    writable,
)
from funcgrad.transforms.traceable.swaps import Home, home_of

KINDS = (list, dict, set, collections.deque, bytearray)
_READING = frozenset([
    "copy", "count", "index", "get", "items", "keys", "values", "union", "intersection",
    "difference", "symmetric_difference", "issubset", "issuperset", "isdisjoint", "decode",
    "__getitem__", "__contains__", "__len__", "__iter__", "__eq__", "__reduce_ex__", "__repr__",
])  # fmt: skip
_KEYED = frozenset(["get", "pop", "setdefault", "__getitem__", "__setitem__", "__delitem__",
                    "__contains__", "add", "discard", "remove"])  # fmt: skip
_DRAINING = frozenset(["extend", "extendleft", "__iadd__", "__init__"])
_NATIVE = frozenset([list, tuple, str, range, zip, enumerate, GeneratorType])


def _is_basic(key: Any) -> bool:
    """Whether it is made of Python's integers and slices of those, as most keys are."""
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is slice:
            if not (
                type(entry.start) in ATOMS
                and type(entry.stop) in ATOMS
                and type(entry.step) in ATOMS
            ):
                return False
        elif type(entry) not in ATOMS:
            return False
    return True


def item(owner: Any, key: Any) -> Any:
    kind = type(owner)
    if kind is tuple or (kind is TracedArray and not owner._weak and type(key) is int):
        return owner[key]
    if (book := journal()) is None:
        return owner[key]
    if (kind is np.ndarray or kind is TracedArray) and (type(key) is int or _is_basic(key)):
        if kind is TracedArray and owner._weak and type(key) is int:
            return owner.__class__()[key]  # It raises.
        return (current(owner, book) if kind is np.ndarray else owner)[key]
    if carriers.is_subclassed(owner):
        return (special(owner, "__getitem__") or callee(owner.__getitem__))(key)
    if book.shadows:
        kind, key = type(owner := holder(owner, book)), _current_key(key, book)
    if kind is TracedArray or (kind is list and type(key) is not slice):
        return owner[key]
    if kind is np.flatiter:
        owner = current(owner.base, book).flat
    elif kind is not np.ndarray and kind is not dict and not issubclass(kind, Deferred):
        home = home_of(kind.__module__)
        is_library = home is Home.LIBRARY and not isinstance(owner, np.ndarray)
        if is_library and foreign.holds_traced((key, owner), book, 2):
            kind = type(owner := replacement(owner) or libraries.stand_in(owner, book))
            home = home_of(kind.__module__)
        if home is Home.TABLES:
            return callee(owner.__getitem__)(key)
        if home is not Home.OURS and (own := special(owner, "__getitem__")) is not None:
            return own(key)
    if issubclass(kind, np.ndarray):
        if type(key) is not int and foreign.holds_traced(_bounds(key), book):
            return _traced_item(owner, key, book)
    elif issubclass(kind, dict):
        key = key_for(owner, key, book)
        if kind is not dict and hasattr(kind, "__missing__") and key not in owner:
            book.note(Entry(owner, key))
            if (missing := special(owner, "__missing__")) is not None:
                return missing(key)
            return new(owner[key]) if getattr(owner, "default_factory", 0) in KINDS else owner[key]
    result = owner[key]
    if type(result) not in ATOMS:
        mark_if_new(result, book)
    return result


def _bounds(key: Any) -> Any:
    entries = key if type(key) is tuple else (key,)
    return [(x.start, x.stop, x.step) if type(x) is slice else x for x in entries]


def _current_key(key: Any, book: Journal) -> Any:
    return key if type(key) in ATOMS else mapped(lambda x: current(x, book), key)


def _traced_item(array: np.ndarray, key: Any, book: Journal) -> Any:
    if array.dtype.kind not in "biufc" or not is_traced(_bounds(key)):
        return array[foreign.plain_where_possible(key)]
    entries = key if type(key) is tuple else (key,)
    is_element = len(entries) == array.ndim and all(
        isinstance(x, int | np.integer | np.ndarray) and not np.ndim(x) for x in entries
    )
    is_view = not is_element and is_basic(unwrap(key)) and array.flags.writeable
    traced: Any = shadowed(array, book) if is_view else constant_array(array)
    return traced[key]


def set_item(owner: Any, key: Any, value: Any = UNSET) -> None:
    """Without a value, deletes it."""
    name, given = ("__delitem__", ()) if value is UNSET else ("__setitem__", (value,))
    native: Any = operator.setitem if given else operator.delitem
    if (book := journal()) is None:
        return native(owner, key, *given)
    kind = type(owner)
    if kind is TracedArray and type(value) is TracedArray and _is_basic(key):
        return native(owner, key, value)
    if kind is not np.ndarray and kind is not TracedArray:
        if issubclass(type(held := holder(owner, book)), Deferred):
            return native(held, key, *given)
        if held is not owner and is_labelled(held):
            return set_item(held, key, value)
        if home_of(kind.__module__) is Home.FOLLOWED and (own := special(owner, name)) is not None:
            return own(key, *given)
        if isinstance(owner, KINDS) and not hasattr(kind, "tocsr"):  # A dok matrix is a dict.
            return method(owner, getattr(owner, name), book)(key, *given)
        if kind is np.flatiter:
            is_involved = foreign.holds_traced((key, value), book)
            return native(writable(owner.base, is_involved, book).flat, key, *given)
        if not isinstance(owner, np.ndarray):
            return _set_in_other(held, key, given, book)
    if kind is not TracedArray and owner.dtype.kind == "O":
        owner, key = writable(owner, False, book), foreign.plain_where_possible(key)
        is_element = type(np.broadcast_to(False, owner.shape)[key]) is np.bool_
        if not is_element and foreign.holds_traced(given, book):
            given = (carriers.of_objects(value, book),)
        return native(owner, key, *given)
    is_involved = type(value) is TracedArray
    if not (is_involved or type(value) in ATOMS) or not _is_basic(key):
        found = Arguments([key, *given], {}, book)
        (key, *given), is_involved = found.args, found.is_traced  # type: ignore[assignment]
        is_involved = is_involved or foreign.holds_traced(_bounds(key), book)
        if found.deferred is not None:
            key, given = ordinary((key, given), book)
    if kind is not TracedArray:
        is_tracer = type(value) is TracedArray and isinstance(value._value, Tracer)
        is_constant = is_involved and not is_tracer and not is_traced(_bounds(key), *given)
        if is_constant and not book.converting:
            (key, given), is_involved = foreign.plain_where_possible((key, given)), False
        owner = writable(owner, is_involved, book)
    native(owner, key, *given)


def _set_in_other(owner: Any, key: Any, given: Any, book: Journal) -> None:
    """In an object of a library, such as a sparse matrix."""
    needs_twin = is_sparse(owner) or foreign.holds_traced(given, book)  # Ours can undo a write.
    if needs_twin and (twin := libraries.stand_in(owner, book)) is not owner:
        book.note(Entry(book.shadows, id(owner)))
        book.memos[id(owner)] = owner  # So that its id stays its own.
        book.shadows[id(owner)] = owner = twin
    bound = getattr(owner, "__setitem__" if given else "__delitem__", None)
    if bound is None:
        return (operator.setitem if given else operator.delitem)(owner, key, *given)
    if home_of(type(owner).__module__) is Home.TABLES:
        return callee(bound)(key, *given)
    is_new = not book.converting or book.is_made_in_body(owner)
    foreign.as_it_is(bound, book, is_pure=is_new)(key, *given)


class Items:
    """What rewritten code assigns items to, in place of their owner."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        self.owner = owner

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self.owner, key, value)

    def __delitem__(self, key: Any) -> None:
        set_item(self.owner, key)


def note_order(table: Any, book: Journal, owner: Any = None) -> None:
    book.note(KeyOrder(table), owner)


def method(owner: Any, bound: Any, book: Journal) -> Callable[..., Any]:
    """For `bound`, a method in C of a list, a dict, a set or a deque."""
    name = bound.__name__

    def call(*args: Any, **kwargs: Any) -> Any:
        is_extended = name in ("extend", "__iadd__") and type(owner) is list
        if is_extended and _is_deferred(args, owner, book):
            callee(in_python.extend)(owner, *args)
            return owner if name == "__iadd__" else None
        if issubclass(type(held := current(owner, book)), Deferred):
            return getattr(held, name)(*args, **kwargs)
        if book.converting:
            foreign.require_repeatable(bound, args, book)
        if name in _KEYED and args and isinstance(owner, dict | set):
            args = (key_for(owner, args[0], book), *args[1:])
        elif name in _DRAINING and not isinstance(owner, dict):
            args = tuple(map(iterable, args[:1])) + args[1:]
        elif name == "__setitem__" and type(args[0]) is slice:
            args = args[0], iterable(args[1])
        elif name == "sort":
            kwargs["key"] = sort_key(owner, kwargs.get("key"))
        if name not in _READING:
            _note_change(owner, name, args, book)
            if isinstance(owner, dict) and name not in _KEYED and id(owner) not in book.fresh:
                return _changing_many(owner, lambda: bound(*args, **kwargs), book)
        result = bound(*args, **kwargs)
        if name in _READING:
            mark_if_new(result, book)
        return result

    return call


def _is_deferred(args: Any, owner: list[Any], book: Journal) -> bool:
    """Whether a list is extended by items whose number only the run will tell."""
    return any(x is not owner and issubclass(type(current(x, book)), Deferred) for x in args)


def sort_key(items: Any, key: Any) -> Any:
    """A `key=` that is followed, as are the comparisons of what it gives."""
    if key is None and ATOMS.issuperset(map(type, items)):
        return None
    measure = followed(key) if key else lambda value: value
    return lambda value: _Ordered(measure(value))


class _Ordered:
    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __lt__(self, other: _Ordered) -> Any:
        return callee(operator.lt)(self.value, other.value)


def _note_change(owner: Any, name: str, args: Any, book: Journal) -> None:
    if not isinstance(owner, dict):
        return book.note(Members(owner))
    if name not in ("__setitem__", "setdefault", "update", "__ior__"):
        note_order(owner, book)
    if name in _KEYED and args:
        book.note(Entry(owner, args[0]))


def _changing_many(table: dict[Any, Any], change: Callable[[], Any], book: Journal) -> Any:
    before = dict.copy(table)
    if id(table) in book.watchers:
        book.watchers[id(table)](book)
    try:
        return change()
    finally:
        for key in before.keys() | dict.keys(table):
            if (place := Entry(table, key)).get() is not (old := before.get(key, UNSET)):
                book.entries.setdefault(place.identity, (place, old))


def iterable(value: Any) -> Any:
    """Something with the same items, whose iteration is followed."""
    kind = type(value)
    if (book := journal()) is None or kind is TracedArray:
        return value
    if book.converting:
        foreign.require_repeatable(iter, [value], book)
    if kind in _NATIVE:
        return current(value, book)
    if (own := special(value, "__iter__")) is not None:
        steps = own()
        return steps if (step := special(steps, "__next__")) is None else _stepped(step)
    if isinstance(value, TABLES):
        held = current(value, book)
        return with_numbers(held.exact() if issubclass(type(held), Deferred) else value)
    if isinstance(value, np.ndarray) and value.shape:
        return _rows(value)  # They may be given traced values while the loop runs.
    if kind is np.flatiter and not value.index:
        return new(item(value.base, index) for index in np.ndindex(value.base.shape))
    if kind is np.broadcast and not value.index:
        arrays = callee(np.broadcast_arrays)(*[each.base for each in value.iters])
        return new(zip(*[iterable(current(x, book).flat) for x in arrays], strict=True))
    if not hasattr(kind, "__iter__") and (get := special(value, "__getitem__")) is not None:
        return _stepped(map(get, itertools.count()).__next__, (IndexError, StopIteration))
    return value


def _rows(array: np.ndarray) -> Any:
    return new(item(array, row) for row in range(len(array)))


def _stepped(step: Callable[[], Any], ends: Any = StopIteration) -> Iterator[Any]:
    def items() -> Iterator[Any]:
        while True:
            try:
                value = step()
            except ends:
                return
            yield value

    return new(items())
