"""What a block assigns and how it is left: the two things that its converted form hands on."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from funcgrad.transforms.traceable.control.forms import ANYTHING, Form, describe
from funcgrad.transforms.traceable.hooks import cells
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.places import (
    UNSET,
    Cell,
    Contents,
    Element,
    Entry,
    KeyOrder,
    Members,
    Memory,
    Place,
)
from funcgrad.transforms.traceable.syntax.outlining import (
    BREAK,
    CONTINUE,
    NEXT,
    PAST_ELSE,
    RETURN,
)


class Exit(NamedTuple):
    """How a block was left. None stands for one that simply came to its end."""

    ways: frozenset[int]
    """Those that are possible."""
    way: Any
    """The one that was taken, which is traced if there are several."""
    value: Any = UNSET
    """What was returned."""

    def within(self, ways: Iterable[int]) -> Exit:
        """This exit, where it is known to be by one of these ways."""
        left = self.ways.intersection(ways)
        value = self.value if RETURN in left else UNSET
        return Exit(left, self.way if len(left) > 1 else min(left), value)

    def is_by(self, *ways: int) -> Any:
        if self.ways.issubset(ways) or self.ways.isdisjoint(ways):
            return self.ways.issubset(ways)
        first, *others = sorted(self.ways.intersection(ways))
        result = self.way == first
        for way in others:
            result = result | (self.way == way)
        return result

    def forms(self, book: Journal) -> list[Form]:
        value = ANYTHING if self.value is UNSET else describe(self.value, book)
        return [describe(self.way, book), value]


ENDED = Exit(frozenset([NEXT]), NEXT)


def leave(way: int, value: Any = UNSET) -> Exit:
    return Exit(frozenset([way]), way, value)


class Lent(Cell):
    """A variable of a loop's body, which the loops and branches of a generator come to change."""

    def __init__(self, cell: Cell, home: Journal | None) -> None:
        super().__init__(cell.owner, cell.key)
        self.home = home
        """Where the loop stands. There its own function's blocks note it."""

    def note(self, book: Journal | None) -> None:
        if book is not None and book is not self.home:
            book.entries.setdefault(self.identity, (self, self.get()))


class Variables:
    """The local variables that a statement assigns, and which of them are read afterwards."""

    def __init__(self, names: Any = None, *blocks: Any) -> None:
        names = names or ((),) * 7
        assigned, captured, unsure, at_error, after, at_continue, at_break, *needed = names
        found = {x.key: x for block in blocks if block for x in cells(block) if x.key in assigned}
        self.cells = {cell.identity: cell for cell in found.values()}
        for cell in self.cells.values():
            cell.is_local = True
        self.captured, self.unsure = frozenset(captured), frozenset(unsure)
        self.needed: frozenset[str] = frozenset(*needed)
        """For a loop: those whose values a step may take over from the last."""
        self.live = {
            NEXT: after, PAST_ELSE: after, CONTINUE: at_continue, BREAK: at_break, RETURN: at_error,
        }  # fmt: skip

    def is_read(self, place: Place, ways: Iterable[int]) -> bool:
        """Whether it is surely worth keeping, after a block that is left by one of these ways."""
        return place.identity not in self.cells or any(place.key in self.live[x] for x in ways)

    def is_captured(self, place: Place) -> bool:
        return place.identity in self.cells and place.key in self.captured

    def may_be_unbound(self, place: Place) -> bool:
        return place.identity in self.cells and place.key in self.unsure

    def always_live(self) -> Variables:
        """For a loop's test, which is handed on as a result but leaves no block."""
        other = copy.copy(self)
        other.live = dict.fromkeys(self.live, (*self.live[NEXT], *self.live[BREAK], *self.needed))
        return other

    def note(self, book: Journal) -> None:
        for identity, cell in self.cells.items():
            book.entries.setdefault(identity, (cell, cell.get()))


def changes(book: Journal, resized: list[tuple[Any, list[Any]]]) -> Iterator[Place]:
    """The places that a body has changed. Lists of a new length go to `resized`, with their old
    items."""
    for place, old in list(book.entries.values()):
        kind, now = type(place), place.get()
        if kind is Members:
            if len(now) != len(old) and type(place.owner) is list:
                resized.append((place.owner, old))
                continue
            if len(now) != len(old) or isinstance(place.owner, set | bytearray):
                if now != old:
                    raise Unconvertible(f"changes what {place} holds")
                continue
            pairs = enumerate(zip(old, now, strict=True))
            yield from (Element(place.owner, n) for n, (a, b) in pairs if a is not b)
        elif kind is Memory:
            raise Unconvertible("writes to an array that does not hold numbers")
        elif kind is Contents:
            if now[0] is not old[0]:
                yield place
        elif kind is Entry and place.owner is book.shadows:
            raise Unconvertible("changes a list or a library's object in a way that needs values")
        elif kind is KeyOrder:
            kept = set(now).intersection(old)
            if [x for x in now if x in kept] != [x for x in old if x in kept]:
                raise Unconvertible("changes the order of a dict's keys")
        elif now is not old:
            yield place


def store(place: Place, value: Any, book: Journal) -> None:
    """Puts a converted statement's result in its place, for the trace around it."""
    if type(place) is Contents:
        if place.owner._owner is not book.trace:
            book.entries.setdefault(place.identity, (place, place.get()))
        place.set((value, book.trace))
        if (spoil := getattr(book.watchers.get(id(place.owner)), "__self__", None)) is not None:
            spoil.poison(book)
        return
    if type(place) is Lent:
        place.note(book)
    elif not place.is_local and not {id(place.owner), id(place.holder)} & book.fresh:
        noted = Members(place.owner) if type(place) is Element else place
        book.entries.setdefault(noted.identity, (noted, noted.get()))
    place.set(value)
