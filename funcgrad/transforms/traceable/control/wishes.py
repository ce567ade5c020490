"""What a body needs of a list that is older than it: a type for its items, and room for more.

A body cannot change the form of such a list. It leaves a wish, and goes on as well as it can. The
loop or branch nearest to the list's own level grants it, and tries again.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable
from typing import Any

from funcgrad.transforms.jit.paths import is_doubted, path_trace
from funcgrad.transforms.traceable.control.bodies import (
    Body,
)
from funcgrad.transforms.traceable.control.items import Items
from funcgrad.transforms.traceable.journal import Journal

_SURE_ROOM, _FIRST_GUESS = 1 << 22, 1024
"""Items. Room for more than the first is not made unless a run has needed it."""

_FEW = 32
"""The first guess for a list that some steps empty."""


@dataclasses.dataclass
class Wish:
    real: list[Any]
    items: Items | None = None
    growth: int = 0
    writes_rows: bool = False
    shrinks: bool = False

    def include(self, other: Wish, growth: int) -> None:
        self.items = other.items.joined(self.items) if other.items else self.items
        self.growth = growth
        self.writes_rows |= other.writes_rows
        self.shrinks |= other.shrinks


def is_local(real: Any, book: Journal) -> bool:
    return not book.is_body or id(real) in book.fresh


def leave_wish(body: Body, wish: Wish) -> None:
    known = body.wishes.setdefault(id(wish.real), Wish(wish.real))
    known.include(wish, known.growth + wish.growth)


def room_for(growth: int, used: int, site: Hashable, is_likely: bool = True) -> int:
    """How many more items to make room for, if there may be as many as `growth`."""
    guess = _FIRST_GUESS if is_likely else _FEW
    if growth <= (_SURE_ROOM if is_likely or path_trace() is None else guess):
        return growth
    while is_doubted((site, used + guess)):
        guess *= 8
    return guess
