"""What a loop or a branch does about the lists that its trial has wished to change."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Hashable, Sequence
from typing import Any

from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.traceable.control.bodies import Body
from funcgrad.transforms.traceable.control.items import Items
from funcgrad.transforms.traceable.control.lists import Listed, grant, new_array
from funcgrad.transforms.traceable.control.wishes import Wish, is_local, leave_wish
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.places import Members
from funcgrad.transforms.traceable.shadows import current

MOST_TRIALS = 8


def _merged(bodies: Sequence[Body]) -> dict[int, Wish]:
    """The wishes of the sides of a branch, or of one loop's body."""
    found: dict[int, Wish] = {}
    for key, wish in [pair for body in bodies for pair in body.wishes.items()]:
        known = found.setdefault(key, dataclasses.replace(wish))
        known.include(wish, max(known.growth, wish.growth))
    return found


def are_granted(bodies: Sequence[Body], steps: int, site: Hashable, book: Journal) -> bool:
    """Grants the wishes that can be granted here. Returns whether all of those already were."""
    local = [wish for wish in _merged(bodies).values() if is_local(wish.real, book)]
    return not any([grant(wish, steps, site, book) for wish in local])  # noqa: C419


def hand_up(bodies: Sequence[Body], steps: int, book: Journal) -> None:
    """Passes the other wishes on. The trial around will be repeated if that changes a list, so
    until then one that is not held as an array just gets an item of the right type."""
    for wish in _merged(bodies).values():
        if not is_local(wish.real, book):
            leave_wish(book.trace, dataclasses.replace(wish, growth=wish.growth * steps))  # type: ignore[arg-type]
            if wish.growth and wish.items and type(current(wish.real, book)) is list:
                blanks = [new_array(zeros_like(x)) for x in wish.items.types(1)]
                book.note(Members(wish.real))
                wish.real.append(Listed([], wish.items, blanks, 1, None)[0])


def note_growth(body: Body, real: list[Any], old: list[Any], book: Journal) -> None:
    """For a list whose length a body has changed."""
    added = real[len(old) :]
    if not all(map(operator.is_, old, real)):
        added, rest = real[: len(added)], real[len(added) :]
        if not added or not all(map(operator.is_, old, rest)):
            raise Unconvertible("inserts into a list, or removes from it")
    leave_wish(body, Wish(real, Items.common(added, book) if added else None, len(added)))
