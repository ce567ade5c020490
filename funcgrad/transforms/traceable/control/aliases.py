"""Keeps conversion honest where it replaces a mutable object with a copy.

After `y = a if c else b`, `y` is a new array, where Python has `a` or `b` itself. That matters only
if one of them is written to and another is then read. So they are tied: a write to one makes the
others stale, and reading a stale array starts the trace again, without that conversion.
"""

from __future__ import annotations

import weakref
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, new_traced_array
from funcgrad.arrays.views import View
from funcgrad.core.ir import Array
from funcgrad.core.trace import current_trace
from funcgrad.core.tracer import Tracer
from funcgrad.transforms.jit.paths import restart
from funcgrad.transforms.traceable.journal import Journal
from funcgrad.transforms.traceable.places import Contents
from funcgrad.transforms.traceable.shadows import Shadow, is_listed, root_of, shadowed

SHARED = "changes an object that two variables may or may not share"
SCALARS = "may or may not change a number in place"
"""The site of the assumption that it is never seen whether a number is a 0-d array."""


class Stale(Tracer):
    """The contents of an array that may have been written to under another name."""

    __slots__ = ("site",)

    def __init__(self, like: Any, site: Hashable) -> None:
        self.shape, self.dtype, self.site = like.shape, like.dtype, site

    @property
    def trace(self) -> Any:  # type: ignore[override]
        raise restart(self.site, SHARED)

    def known_value(self) -> None:
        raise restart(self.site, SHARED)


def memory_of(value: Any, book: Journal) -> Any:
    """The array that owns the memory of an array. Any other object is its own."""
    if type(value) is TracedArray:
        while type(value._view) is View:
            value = value._view.parent
        shadow = getattr(book.watchers.get(id(value)), "__self__", None)
        return value if type(shadow) is not Shadow or shadow.root() is None else shadow.root()
    return root_of(value) if issubclass(type(value), np.ndarray) else value


def is_array(value: Any) -> bool:
    return type(value) is TracedArray or issubclass(type(value), np.ndarray)


def arrays_of(memory: Any, book: Journal) -> list[Any]:
    """Those that hold a list."""
    arrays = [memory.token, *memory.buffers] if is_listed(memory) else []
    return [memory_of(array, book) for array in arrays]


def can_spoil(memory: Any) -> bool:
    return is_array(memory) or is_listed(memory)


class _Ties:
    """What one object may be the same as. It is that object's watcher."""

    def __init__(self, owner: Any, book: Journal) -> None:
        self.others: dict[int, tuple[Any, Hashable]] = {}
        key, watchers = id(owner), book.watchers
        self.owner = _reference(owner, lambda _: watchers.pop(key, None))

    def __call__(self, book: Journal) -> None:
        for other, site in self.alive():
            if not can_spoil(other):
                raise restart(site, SHARED)
            spoil(other, site, book)

    def alive(self) -> list[tuple[Any, Hashable]]:
        found = [(reference(), site) for reference, site in self.others.values()]
        return [(other, site) for other, site in found if other is not None]


def _reference(value: Any, callback: Any = None) -> Any:
    return weakref.ref(value, callback) if is_array(value) else lambda: value


def tied_to(memory: Any, book: Journal) -> list[tuple[Any, Hashable]]:
    ties = book.watchers.get(id(memory))
    return ties.alive() if type(ties) is _Ties else []


def tie(made: Any, sources: Iterable[Any], site: Hashable, book: Journal) -> None:
    """Notes that `made` may be any of `sources`, each the owner of its memory."""
    for source in sources:
        for other, own in [(source, site), *tied_to(source, book)]:
            if other is not made:
                _link(made, other, own, book)


def hold(token: TracedArray, item: Any, site: Hashable, book: Journal) -> None:
    """Ties a list to one of its items, but not that to the others."""
    for other, own in [(item, site), *tied_to(item, book)]:
        if other is not token:
            _link(token, other, own, book)


def _link(first: Any, second: Any, site: Hashable, book: Journal) -> None:
    for a, b in ((first, second), (second, first)):
        if id(a) not in book.watchers:
            book.watchers[id(a)] = _Ties(a, book)
        book.watchers[id(a)].others[id(b)] = _reference(b), site


def copied(item: Any, site: Hashable, book: Journal) -> Any:
    """Notes that `item` has been made anew from a list's arrays, and so is not the one put in."""
    [*book.levels()][-1].memos[copied, id(item)] = item, site
    return item


def site_of_copy(value: Any, book: Journal) -> Hashable | None:
    return [*book.levels()][-1].memos.get((copied, id(value)), (None, None))[1]


def maybe_boxed(value: Array) -> TracedArray:
    made = new_traced_array(value, current_trace.get())
    made._maybe_boxed = True
    return made


def updated(old: TracedArray, value: Array, book: Journal) -> TracedArray:
    """The result of `+=` on what may be a 0-d array. Other names may or may not see it."""
    for other, site in [(old, SCALARS), *tied_to(old, book)]:
        spoil(other, site, book)
    return maybe_boxed(value)


def spoil(memory: Any, site: Hashable, book: Journal) -> None:
    """Makes an array stale, and no other that is tied to it."""
    if is_listed(memory):
        for array in arrays_of(memory, book):
            spoil(array, site, book)
        return
    if type(memory) is not TracedArray:
        if not memory.flags.writeable:
            return
        array = shadowed(memory, book)
        while type(array._view) is View:
            array = array._view.parent
    elif memory._owner is None or memory._owner.is_open:
        array = memory
    else:
        return
    place = Contents(array)
    if array._owner is not book.trace:
        book.entries.setdefault(place.identity, (place, place.get()))
    place.set((Stale(array, site), book.trace))
