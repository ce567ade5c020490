"""Traced numbers as the keys of dicts and the members of sets."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, ItemsView, Iterable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.core.sources import user_source
from funcgrad.transforms.traceable import foreign
from funcgrad.transforms.traceable.journal import Journal, journal
from funcgrad.transforms.traceable.shadows import ATOMS, mapped, ordinary

TABLES: tuple[Any, ...] = (dict, set, frozenset, type({}.keys()), type({}.items()))
CHECKS: list[Callable[[Any, Any, Journal], None]] = []
"""What conversion does about a table and a key."""

_NUMBERS = (int, float, complex, np.generic)


class Identity:
    """Stands for a traced number in a key. Equal numbers may have different derivatives, so a dict
    that serves as a cache must not take one for the other."""

    alive: weakref.WeakValueDictionary[int, Identity] = weakref.WeakValueDictionary()

    def __init__(self, number: TracedArray) -> None:
        self.number, self.value = number, contents(number)
        self.alive[id(self)] = self

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Identity and other.value is self.value


def _hashable(part: Any) -> Any:
    if type(part) is not TracedArray or isinstance(part, np.ndarray):
        return part
    if part.dtype.kind in "fc":
        return Identity(part)
    return bool(part) if part.dtype.kind == "b" else operator.index(part)


def _has_identity(key: Any) -> bool:
    return type(key) is Identity or (isinstance(key, tuple) and any(map(_has_identity, key)))


def _original(key: Any) -> Any:
    return key.number if type(key) is Identity else key


def key_for(table: Any, key: Any, book: Journal) -> Any:
    """What to look up in a dict or a set for a key that may hold traced numbers."""
    for check in CHECKS if book.staged else ():
        check(table, key, book)
    if book.staged:
        key = foreign.TEXT["realised"](ordinary(key, book) if type(key) not in ATOMS else key, book)
    if type(key) in ATOMS or not isinstance(key, (tuple, *_NUMBERS)):
        return key
    found = mapped(_hashable, key)
    if not _has_identity(found) or found in table:
        return found
    is_set = isinstance(table, set | frozenset)
    for other in table:
        if is_set or not _has_identity(other):
            known = mapped(_original, other)
            if isinstance(known, tuple if isinstance(key, tuple) else _NUMBERS) and key == known:
                book.found_equal = user_source()
                return other
    return found


def as_key(value: Any) -> Any:
    """For a key that is written in a dict's display."""
    if type(value) in ATOMS or (book := journal()) is None:
        return value
    return key_for((), value, book)


def members(items: Iterable[Any], book: Journal) -> set[Any]:
    made: set[Any] = set()
    for item in items:
        made.add(key_for(made, item, book))
    return made


def with_numbers(table: Iterable[Any]) -> Iterable[Any]:
    """The keys, items or members of `table`, as the program gave them."""
    if not Identity.alive or not any(map(_has_identity, table)):
        return table
    if isinstance(table, ItemsView):
        return [(mapped(_original, name), value) for name, value in table]
    return [mapped(_original, each) for each in table]
