"""What a converted loop carries from step to step, as found by its trials."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.ir import Array, Var
from funcgrad.core.sources import user_source
from funcgrad.transforms.jit.paths import assume_not, is_doubted
from funcgrad.transforms.traceable.control import aliases, forms, templates
from funcgrad.transforms.traceable.control.bodies import Body, constant_difference
from funcgrad.transforms.traceable.control.forms import ANYTHING, Form, Kind
from funcgrad.transforms.traceable.control.variables import store
from funcgrad.transforms.traceable.control.wishes import room_for
from funcgrad.transforms.traceable.journal import FirstStepDiffers, Journal, Unconvertible
from funcgrad.transforms.traceable.places import UNSET, Contents, Place
from funcgrad.transforms.traceable.scalar_maths import LARGEST
from funcgrad.transforms.traceable.shadows import is_listed

_GROWTHS = 2
"""What so many trials have found larger is taken to grow at every step."""


class Carry:
    """A place that the loop changes. Without a place, something that it only hands out."""

    def __init__(self, place: Place | None, initial: Form, is_read: bool = True) -> None:
        self.place, self.initial = place, initial
        self.is_read = is_read
        """A step may read what the last has left."""
        self.template = Form(Kind.SAME, initial.source) if initial.source is not None else initial
        if type(place) is Contents:
            self.template = Form(Kind.ARRAY, None, Var.like(initial.value))
        self.strides: list[int | None] = [None] * len(self.template.leaves)
        """For each leaf, what a step adds to it, if it is a counter. Those need no carry."""
        self.head, self.end = initial, ANYTHING
        self.made: dict[Form, Any] = {}
        self.stale: aliases.Stale | None = None
        self.growths = 0
        """How many trials have found it larger."""

    @property
    def is_stale(self) -> bool:
        return self.stale is not None

    def _leaves(self, values: Iterator[Array], steps: Any) -> Iterator[Any]:
        pairs = templates.leaf_pairs(self.template, self.initial)
        for (like, first), stride in zip(pairs, self.strides, strict=True):
            yield (
                forms.leaf_for(like, next(values))
                if stride is None
                else first.source + stride * steps
            )

    def types(self) -> list[Var]:
        return self._moving([like.value for like in self.template.leaves])

    def _moving(self, values: Sequence[Any]) -> list[Any]:
        return [x for x, stride in zip(values, self.strides, strict=True) if stride is None]

    def flattened(self, form: Form) -> list[Array]:
        return [] if self.is_stale else self._moving(templates.flattened(self.template, form))

    def value(self, values: Iterator[Array], steps: Any) -> Any:
        """What it holds after so many steps."""
        if type(self.place) is Contents:
            return self.stale if self.is_stale else next(values)
        self.made = {}
        return forms.build(self.template, self._leaves(values, steps), self.made)

    def enter(self, body: Body, book: Journal, steps: Any) -> Any:
        """Gives its place what a step starts with."""
        value = self.value(map(body.new_input, self.types()), steps)
        is_contents = type(self.place) is Contents
        self.head = Form(Kind.ARRAY, None, value) if is_contents else forms.describe(value, book)
        if self.place is not None:
            store(self.place, value if self.is_read else UNSET, book)
        return value

    def _cut(self, end: Form) -> Form:
        """An array that has room for all the steps is assumed to need no more."""
        if self.growths < _GROWTHS or (at := _data_place(end)) is None:
            return end
        room = self.template.parts[at].value.shape[0]
        site = user_source(), room
        assume_not(end.parts[1 - at].value > room, site, f"keeps growing {self.place}")
        return _with_data(end, end.parts[at].value[:room])

    def _with_room(self, template: Form, steps: int) -> Form:
        """For an array that every step makes longer, as `np.append` does."""
        old, new = _room(self.template), _room(template)
        if not 0 < old < new:
            return template
        self.growths += 1
        if self.growths < _GROWTHS:
            return template
        if self.growths > _GROWTHS or (at := _data_place(template)) is None:
            raise Unconvertible(f"keeps growing {self.place}")
        rows, *rest = (data := template.parts[at].value).shape
        growth = (new - old) // max(math.prod(rest), 1) * steps
        is_emptied = template.item is not None and not _rises(self.head, self.end)
        room = rows + room_for(growth, rows, user_source(), is_likely=not is_emptied)
        if is_doubted((user_source(), room)):
            raise Unconvertible(f"keeps growing {self.place}")
        return _with_data(template, Var((room, *rest), data.dtype))

    def absorb(self, end: Form, steps: int) -> bool:
        """Takes note of what a step has left. Returns whether the trial has to be repeated."""
        self.end = end = self._cut(end)
        if type(self.place) is Contents:
            is_news = type(end.value) is aliases.Stale and self.stale is None
            self.stale = end.value if is_news else self.stale
            if is_news:
                self.template, self.strides = ANYTHING, []
            return is_news
        known = _opened(self.template, self.initial)
        try:
            template = templates.join(known, end, self.place or "its result", widens=True)
        except Unconvertible as mismatch:
            raise FirstStepDiffers(*mismatch.args) from None
        template = self._with_room(template, steps)
        is_new_type = template.signature != self.template.signature
        gaps = [
            constant_difference(last.source, first.source) if _counts(like, first, last) else None
            for (like, first), (_, last) in zip(
                *[templates.leaf_pairs(template, x) for x in (self.head, end)], strict=True
            )
        ]
        starts = templates.leaf_pairs(template, self.initial)
        gaps = [
            gap if self.is_read and _counts(*pair) and abs(gap or 0) * steps <= LARGEST else None
            for gap, pair in zip(gaps, starts, strict=True)
        ]
        if not is_new_type:
            gaps = [
                gap if gap == old else None for gap, old in zip(gaps, self.strides, strict=True)
            ]
        is_news = is_new_type or gaps != self.strides
        if is_news:
            self.template, self.strides = template, gaps
        return is_news


def _data_place(form: Form) -> int | None:
    """Which part holds the rows of an array or a list whose length varies."""
    return 0 if form.kind is Kind.PADDED else 1 if form.item is not None else None


def _with_data(form: Form, data: Array) -> Form:
    parts, at = list(form.parts), _data_place(form) or 0
    parts[at] = dataclasses.replace(parts[at], value=data)
    return dataclasses.replace(form, parts=tuple(parts))


def _rises(first: Form, last: Form) -> bool:
    """Whether a step surely makes a list longer."""
    if first.item is None or last.item is None:
        return False
    return (constant_difference(last.parts[0].source, first.parts[0].source) or 0) > 0


def _room(template: Form) -> int:
    return sum(x.value.size for x in template.leaves)


def _counts(like: Form, *leaves: Form) -> bool:
    is_integer = like.kind is Kind.NUMBER and like.is_weak and like.value.dtype.kind == "i"
    return is_integer and all(x.kind is Kind.NUMBER and x.value.dtype.kind == "i" for x in leaves)


def _opened(template: Form, initial: Form) -> Form:
    """A template, with the initial form for the parts that have not changed so far."""
    if template.kind is Kind.SAME and initial.kind is not Kind.ANYTHING:
        return initial if initial.source is template.source or not initial.parts else template
    if not template.parts:
        return template
    inside = dict(templates.matched(template, initial))
    parts = tuple(_opened(part, inside[part]) for part in template.parts)
    return dataclasses.replace(template, parts=parts)


class Sharing:
    """Which of the mutable objects that a loop's variables hold may be the same.

    In the body each such variable holds a copy. That is right so long as nothing is written to
    under one name and read under another. If the copy is written to, the original becomes stale.
    """

    def __init__(self, carries: Sequence[Carry], site: Hashable) -> None:
        self.carries = [x for x in carries if type(x.place) is not Contents]
        self.site = site
        self.versions: dict[int, Any] = {}
        self.spoiled: dict[int, Any] = {}
        """The originals of the copies that a step writes to."""
        self.links: list[tuple[Carry, Form, list[Any]]] = []

    def _parts(self, book: Journal) -> list[tuple[Carry, Form, Any, Any, Any]]:
        """For each mutable part: its template, and its memory in the body, first and last."""
        found = []
        for carry in self.carries:
            firsts, lasts = (
                dict(templates.matched(carry.template, x)) for x in (carry.initial, carry.end)
            )
            for like, copy in carry.made.items():
                if (memory := forms.memory_in(copy, book)) is not None and like in firsts:
                    found.append((carry, like, memory, firsts[like].memory, lasts[like].memory))
        return found

    def begin(self, book: Journal) -> None:
        """Call it once the copies are in place."""
        self.versions = {}
        for _, _, copy, _, _ in self._parts(book):
            self.versions[id(copy)] = _state(copy, book)
        for memory in self.spoiled.values():
            aliases.spoil(memory, self.site, book)

    def settle(self, written: Sequence[Any], book: Journal, may_skip: bool) -> bool:
        """`written`: the earlier arrays that the step writes to. Returns whether there is news."""
        parts = self._parts(book)
        copies = {id(copy): first for _, _, copy, first, _ in parts}
        # A list that the step has turned into an array has a new memory.
        dirty = {id(x) for _, _, x, _, _ in parts if self.versions.get(id(x)) != _state(x, book)}
        outside = {id(x) for x in written}
        groups = [_group(last, book) for *_, last in parts]
        earlier = [
            [x for x in group.values() if not forms.is_made_in(x, [book])] for group in groups
        ]
        handed_on = [not copies.keys().isdisjoint(group) for group in groups]
        self.links, is_news = [], False
        for n, (carry, like, copy, first, _) in enumerate(parts):
            reach = [x for each in earlier for x in each] if handed_on[n] else earlier[n]
            twins = [
                m for m, group in enumerate(groups) if m != n and group.keys() & groups[n].keys()
            ]
            is_dirty = id(copy) in dirty or (handed_on[n] and any(x in dirty for x in groups[n]))
            is_exposed = id(copy) in dirty and bool(reach or twins or _is_listed(groups[n]))
            if is_exposed:
                raise Unconvertible(aliases.SHARED)
            if any(id(x) in outside for x in reach):  # After one step it may hold that for good.
                raise FirstStepDiffers(aliases.SHARED)
            firsts = [x for *_, x, _ in parts if x is not None]
            if first is not None and (
                id(first) in outside or (id(copy) in dirty and sum(x is first for x in firsts) > 1)
            ):
                raise FirstStepDiffers(aliases.SHARED)
            if first is not None and (id(copy) in dirty or (dirty and handed_on[n] and is_dirty)):
                if not aliases.can_spoil(first):
                    raise FirstStepDiffers(aliases.SHARED)
                is_news |= id(first) not in self.spoiled
                self.spoiled.update({id(x): x for x in (first, *aliases.arrays_of(first, book))})
            origins = firsts if handed_on[n] else [first] * (may_skip and first is not None)
            sources = [x for x in (*reach, *origins) if id(x) not in self.spoiled]
            self.links.append((carry, like, [*sources, *(parts[m][:2] for m in twins)]))
        return is_news

    def finish(self, book: Journal) -> None:
        """Call it once the results are in place."""
        for memory in self.spoiled.values():
            for other, site in [(memory, self.site), *aliases.tied_to(memory, book)]:
                aliases.spoil(other, site, book)
        for carry, like, sources in self.links:
            found = [
                forms.memory_in(x[0].made[x[1]], book) if type(x) is tuple else x for x in sources
            ]
            aliases.tie(forms.memory_in(carry.made[like], book), found, self.site, book)


def _group(memory: Any, book: Journal) -> dict[int, Any]:
    members = [] if memory is None else [memory, *(x for x, _ in aliases.tied_to(memory, book))]
    return {id(x): x for x in members}


def _is_listed(group: dict[int, Any]) -> bool:
    """Whether a list that is held as an array has one of them. Such a list's token has no size."""
    return len(group) > 1 and any(type(x) is TracedArray and not x.size for x in group.values())


def _state(memory: Any, book: Journal) -> Any:
    """Changes with every write."""
    if type(memory) is TracedArray:
        return memory._version
    if is_listed(memory):
        return [memory.token._version, *map(id, (memory.used, *memory.buffers))]
    return [id(x.source) for x in forms.describe(memory, book, forms.DEEPEST - 1).parts]
