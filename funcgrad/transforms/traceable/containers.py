"""Subscripts, iteration, and the methods of lists, dicts and sets."""

from __future__ import annotations

import collections
import itertools
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from funcgrad.arrays.index_keys import is_basic
from funcgrad.arrays.operators import is_sparse
from funcgrad.arrays.traced_array import TracedArray, constant_array, contents, is_traced, unwrap
from funcgrad.core.sources import user_source
from funcgrad.numpy.forwarding import replacement
from funcgrad.transforms.traceable import foreign, libraries
from funcgrad.transforms.traceable.calls import followed, special
from funcgrad.transforms.traceable.journal import Journal, journal, mark_if_new, new
from funcgrad.transforms.traceable.places import UNSET, Entry, KeyOrder, Members
from funcgrad.transforms.traceable.shadows import (
    ATOMS,
    Deferred,
    current,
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
_NATIVE = frozenset([list, tuple, str, range, dict, set, zip, enumerate, type(x for x in ())])


class _Identity:
    """Stands for a traced number in a key. Equal numbers may have different derivatives."""

    def __init__(self, number: TracedArray) -> None:
        self.value = contents(number)

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is _Identity and other.value is self.value


def key_for(table: Any, key: Any, book: Journal) -> Any:
    """What to look up in a dict or a set for a key that may hold traced numbers."""

    def change(part: Any) -> Any:
        if type(part) is not TracedArray or isinstance(part, np.ndarray):
            return part
        if part.dtype.kind in "fc":
            return _Identity(part)
        return bool(part) if part.dtype.kind == "b" else operator.index(part)

    if book.staged:
        key = foreign.TEXT["realised"](key, book)
    if type(key) in ATOMS or not isinstance(key, tuple | np.generic | float | int | complex):
        return key
    found = mapped(change, key)
    if not _has_identity(found) or found in table:
        return found
    for other in table:
        is_alike = isinstance(other, tuple if isinstance(key, tuple) else int | float | np.number)
        if is_alike and not _has_identity(other) and key == other:
            book.found_equal = user_source()
            return other
    return found


def _has_identity(key: Any) -> bool:
    return type(key) is _Identity or (isinstance(key, tuple) and any(map(_has_identity, key)))


def item(owner: Any, key: Any) -> Any:
    kind = type(owner)
    if kind is tuple or (book := journal()) is None:
        return owner[key]
    if book.shadows:
        kind, key = type(owner := current(owner, book)), _current_key(key, book)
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
    is_element = len(entries) == array.ndim and all(np.ndim(x) == 0 for x in _bounds(key))
    is_view = not is_element and is_basic(unwrap(key)) and array.flags.writeable
    return (shadowed(array, book) if is_view else constant_array(array))[key]


def set_item(owner: Any, key: Any, value: Any = UNSET) -> None:
    """Without a value, deletes it."""
    name, given = ("__delitem__", ()) if value is UNSET else ("__setitem__", (value,))
    native: Any = operator.setitem if given else operator.delitem
    if (book := journal()) is None:
        return native(owner, key, *given)
    kind = type(owner)
    if kind is not np.ndarray and kind is not TracedArray:
        if issubclass(type(held := current(owner, book)), Deferred):
            return native(held, key, *given)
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
        return native(writable(owner, False, book), foreign.plain_where_possible(key), *given)
    is_involved = type(value) is TracedArray
    if not (is_involved or type(value) in ATOMS) or type(key) is not int:
        found = libraries.Arguments([key, *given], {}, book)
        (key, *given), is_involved = found.args, found.is_traced  # type: ignore[assignment]
        is_involved = is_involved or foreign.holds_traced(_bounds(key), book)
        if found.deferred is not None:
            key, given = ordinary((key, given), book)
    if kind is not TracedArray:
        if is_involved and not is_traced(_bounds(key), *given) and not book.converting:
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


def note_order(table: Any, book: Journal, holder: Any = None) -> None:
    book.note(KeyOrder(table), holder)


def method(owner: Any, bound: Any, book: Journal) -> Callable[..., Any]:
    """For `bound`, a method in C of a list, a dict, a set or a deque."""
    name = bound.__name__

    def call(*args: Any, **kwargs: Any) -> Any:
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
        elif name == "sort" and kwargs.get("key") is not None:
            kwargs["key"] = followed(kwargs["key"])
        if name not in _READING:
            _note_change(owner, name, args, book)
            if isinstance(owner, dict) and name not in _KEYED and id(owner) not in book.fresh:
                return _changing_many(owner, lambda: bound(*args, **kwargs), book)
        result = bound(*args, **kwargs)
        if name in _READING:
            mark_if_new(result, book)
        return result

    return call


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
    if isinstance(value, np.ndarray) and value.shape:
        return _rows(value)  # They may be given traced values while the loop runs.
    if kind is np.flatiter and not value.index:
        return new(item(value.base, index) for index in np.ndindex(value.base.shape))
    if not hasattr(kind, "__iter__") and (get := special(value, "__getitem__")) is not None:
        return _stepped(map(get, itertools.count()).__next__, IndexError)
    return value


def _rows(array: np.ndarray) -> Any:
    return new(item(array, row) for row in range(len(array)))


def _stepped(step: Callable[[], Any], *ends: type[Exception]) -> Iterator[Any]:
    def items() -> Iterator[Any]:
        while True:
            try:
                value = step()
            except (StopIteration, *ends):
                return
            yield value

    return new(items())
