"""Lists that a converted loop appends to, or indexes with a traced integer: held as arrays."""

from __future__ import annotations

import dataclasses
import operator
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, new_traced_array, unwrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var
from funcgrad.core.sources import user_source
from funcgrad.core.trace import check_alive, current_trace
from funcgrad.primitives.checks import check
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.jit.paths import assume_not, is_doubted, restart
from funcgrad.transforms.traceable import containers, in_python, libraries
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control import aliases, forms, padded, templates, windows
from funcgrad.transforms.traceable.control.bodies import (
    bounds,
    guarded_size,
    integer,
    narrowed,
)
from funcgrad.transforms.traceable.control.choices import OTHER, is_choice
from funcgrad.transforms.traceable.control.forms import Form, Kind, describe
from funcgrad.transforms.traceable.control.items import JOINING, Items, sort_of
from funcgrad.transforms.traceable.control.wishes import Wish, is_local, leave_wish, room_for
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal, new
from funcgrad.transforms.traceable.places import Entry, Members
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import Deferred, current, mapped

_FEW_ITEMS = 16


class Gone:
    """What a list holds while its items are elsewhere. No hook lets code see it."""

    def __init__(self, site: Hashable) -> None:
        self.site = site

    def _fail(self, *_: Any, **__: Any) -> Any:
        raise restart(self.site, aliases.SHARED)

    __getattr__ = __float__ = __array__ = __iter__ = __repr__ = __eq__ = _fail  # type: ignore[assignment]


class _Lost(Deferred):
    """Stands for a row that has been copied into its list's array, and is written to there."""

    def __init__(self, real: list[Any], site: Hashable) -> None:
        self.real, self.site = real, site

    def _fail(self, *_: Any, **__: Any) -> Any:
        raise restart(self.site, aliases.SHARED)

    exact = length = describe = given_to = __getitem__ = __setitem__ = __iter__ = _fail
    __getattr__ = as_operand = _fail


def new_array(value: Array) -> TracedArray:
    return new_traced_array(value, current_trace.get(), ordered=True)


def _outside() -> Exception:
    return IndexError(explain("fails because a list index is out of range", "Check the index."))


class Listed(Deferred):
    """The contents of the list `real`."""

    stands_for = list

    def __init__(self, real: Any, items: Items, buffers: list[Any], count: Any, site: Any) -> None:
        self.real, self.items, self.buffers, self.used, self.site = (
            real,
            items,
            buffers,
            count,
            site,
        )
        self.token = new_array(np.zeros(0))
        """Tied to the mutable items, and so stale once one of those has been written to."""
        self.parent: Listed | None = None
        self.bounded: tuple[Any, int] = None, 0
        self.owns_rows = self.is_provisional = self.is_copy = False
        self.room = buffers[0].shape[0] if buffers else 1 << 62

    def register(self, book: Journal) -> Any:
        if id(self.real) not in book.fresh:
            book.note(Entry(book.shadows, id(self.real)))
            book.note(Members(self.real))
        self.start = list(self.real), self._state()
        self.real[:], book.shadows[id(self.real)] = [Gone(self.site)], new(self)
        self.forget = lambda: (book.shadows.pop(id(self.real)), self.real.__init__(self.start[0]))
        return self.real

    def most_used(self) -> int:
        """A bound on the count, which stays when more room is made."""
        if self.bounded[0] is not self.used or type(self.used) is int:
            self.bounded = self.used, min(bounds(self.used)[1], self.room)
        return self.bounded[1]

    def _state(self) -> list[Any]:
        return [self.used, *(x._value for x in self.buffers)]

    @property
    def is_clean(self) -> bool:
        return not self.owns_rows and all(map(operator.is_, self._state(), self.start[1]))

    def holds_numbers(self) -> bool:
        return self.items.template.kind is Kind.NUMBER and not self.items.nested

    def length(self) -> Any:
        check_alive(self.token._value)
        return self.used

    def __len__(self) -> int:
        return guarded_size(self.length())

    def __iter__(self) -> Iterator[Any]:
        number = 0
        while number < len(self):
            yield self[number]
            number += 1

    def _place(self, index: Any) -> Any:
        index = integer(index)
        low, high = bounds(index)
        place = (
            index
            if low >= 0
            else self.used + index
            if high < 0
            else index + self.used * (index < 0)
        )
        if type(place) is int and type(self.used) is int and not 0 <= place < self.used:
            raise IndexError("list index out of range")
        if bounds(place)[0] < 0 or bounds(self.used - place)[0] <= 0:
            check(asarray(unwrap((place < 0) | (place >= self.used))), error=_outside)
        return place

    def _part(self, key: slice, book: Journal) -> list[Any]:
        is_fixed = type(self.used) is int and not windows.is_moving(key)
        is_short = is_fixed and len(range(self.used)[key]) < _FEW_ITEMS
        if is_short or self.items.nested or not self.buffers:
            return new([self[n] for n in range(len(self))[key]])
        parts = [windows.read(windows.read(x, slice(self.used)), key) for x in self.buffers]
        packed = [x.packed() if type(x) is padded.Padded else (x, x.shape) for x in parts]
        buffers = [new_array(contents(data)) for data, _ in packed]
        part = Listed(new([]), self.items, buffers, packed[0][1][0], self.site)
        part.token = self.token
        return part.register(book)

    def __getitem__(self, key: Any) -> Any:
        book: Any = journal()
        check_alive(self.token._value)
        if type(key) is slice:
            return self._part(key, book)
        place = self._place(key)
        if nested := self.items.nested:
            row = Listed(
                new([]),
                Items(self.items.template, nested[1:]),
                [self.buffers[0][place]],
                nested[0],
                self.site,
            )
            row.parent, row.token = self, self.token
            return aliases.copied(row.register(book), self.site, book)
        index = asarray(unwrap(place))
        values = [
            gather(contents(x), index) if self.room else zeros_like(Var(x.shape[1:], x.dtype))
            for x in self.buffers
        ]
        made: dict[Form, Any] = {}
        value = forms.built(self.items.template, iter(values), made)
        for like, part in made.items():
            if like.kind is Kind.WHOLE and not is_choice(like):
                aliases.copied(part, self.site, book)
            if (memory := forms.memory_in(part, book)) is not None:
                aliases.tie(memory, [self.token], self.site, book)
        return value

    def _takes(self, value: Any, growth: int, book: Journal) -> bool:
        """Makes sure that it has room and the type for `value`, or wishes for that."""
        top, items = self, Items.of(value, book)
        while top.parent is not None:
            if growth or items.template.kind is not Kind.NUMBER:
                raise restart(self.site, "changes the length of a list within a list")
            top = top.parent
            items = Items(items.template, top.items.nested)
        if top.is_copy and type(current(top.real, book)) is Listed:
            raise restart(self.site, aliases.SHARED)  # The write would reach only the copy.
        wish = Wish(top.real, items, growth, top is not self)
        if is_local(top.real, book):
            if grant(wish, 1, self.site, book) and top is not self:
                raise restart(self.site, "changes the type of the items in a list of lists")
            return True
        leave_wish(book.trace, wish)  # type: ignore[arg-type]
        has_room = self.room > 0 and not (growth and is_doubted((self.site, self.room)))
        return not top.is_copy and top.items.joined(items) is top.items and has_room

    def _put(self, place: Any, value: Any, book: Journal) -> None:
        for buffer, leaf in zip(self.buffers, self.items.flattened(value, book), strict=True):
            buffer[place] = new_array(leaf)
        _tie_items(self, [value], book)

    def __setitem__(self, key: Any, value: Any) -> None:
        book: Any = journal()
        if type(key) is slice or (self.items.nested and not self.parent):
            return containers.set_item(self.spilled(book), key, value)
        try:
            can_take = self._takes(value, 0, book)
        except Unconvertible as obstacle:
            if book.converting:
                raise
            raise restart(self.site, str(obstacle)) from None
        if can_take:
            self._put(self._place(key), value, book)

    def __delitem__(self, key: Any) -> None:
        containers.set_item(self.spilled(journal()), key)  # type: ignore[arg-type]

    def _set_count(self, count: Any, book: Journal) -> None:
        check_alive(self.token._value)
        book.note(Entry(vars(self), "used"), self)
        self.used = count

    def append(self, value: Any) -> None:
        self._add(value, is_first=False)

    def insert(self, index: Any, value: Any) -> None:
        book: Any = journal()
        if type(index) is int and index == 0 and book.converting:
            return self._add(value, is_first=True)
        containers.method(self.spilled(book), self.real.insert, book)(index, value)

    def _add(self, value: Any, is_first: bool) -> None:
        book: Any = journal()
        try:
            can_take = self._takes(value, 1, book)
        except Unconvertible:
            if not is_local(self.real, book):
                raise
            real = self.spilled(book)
            return containers.method(real, real.insert, book)(0 if is_first else len(real), value)
        if can_take and (type(self.used) is not int or self.used < self.room):
            site = self.site, self.room
            assume_not(asarray(unwrap(self.used >= self.room)), site, "appends many times")
            for buffer in self.buffers if is_first else ():
                buffer[1:] = buffer[:-1].copy()
            self._put(0 if is_first else narrowed(self.used + 0, 0, self.room - 1), value, book)
        self._set_count(self.used + 1, book)

    def extend(self, values: Any) -> None:
        is_sequence = type(values) in (list, tuple) or isinstance(values, np.ndarray)
        if values is self.real or not is_sequence:
            values = new(list(containers.iterable(values)))
        callee(in_python.extend)(self.real, values)

    __iadd__ = extend

    def pop(self, index: Any = -1) -> Any:
        book: Any = journal()
        if type(index) is not int or index != -1 or self.items.nested:
            return containers.method(self.spilled(book), self.real.pop, book)(index)
        value = self[-1]
        if not is_local(self.real, book):
            leave_wish(book.trace, Wish(self.real, shrinks=True))
        self._set_count(self.used - 1, book)
        return value

    def clear(self) -> None:
        book: Any = journal()
        if self.parent is not None or self.items.nested or not book.converting:
            return containers.method(self.spilled(book), self.real.clear, book)()
        if not is_local(self.real, book):
            leave_wish(book.trace, Wish(self.real, shrinks=True))
        self._set_count(0, book)

    def index(self, value: Any, *ends: Any) -> Any:
        if ends or self.items.template.kind is not Kind.NUMBER:
            return self.exact().index(value, *ends)
        return callee(in_python.place_of)(value, self.real)

    def copy(self) -> Any:
        return self[:]

    def __getattr__(self, name: str) -> Any:
        if not hasattr(list, name):
            raise AttributeError(f"'list' object has no attribute {name!r}")
        is_read = name in ("count", "__reduce_ex__")
        return getattr(self.exact() if is_read else self.spilled(journal()), name)  # type: ignore[arg-type]

    def spilled(self, book: Journal) -> list[Any]:
        """The real list, with its items back in it."""
        if not is_local(self.real, book) or self.parent is not None:
            if book.converting:
                raise Unconvertible("changes a list in another way than by `append` and `a[i] = b`")
            raise restart(self.site, "changes a list within a list")
        items = list(self)
        book.note(Members(self.real))
        if self.items.nested:  # Each row becomes a list of its own again.
            items = [new(list(current(row, book))) for row in items]
        self.real[:] = items
        del book.shadows[id(self.real)]
        return self.real

    def exact(self) -> Any:
        book: Any = journal()
        if is_local(self.real, book) and self.parent is None:
            return self.spilled(book)
        return [x if type(held := current(x, book)) is not Listed else held.exact() for x in self]

    def as_operand(self, is_beside_array: bool) -> Any:
        return self.as_array() if is_beside_array else self.exact()

    def as_array(self) -> Any:
        """As `np.array` would give it."""
        check_alive(self.token._value)
        items, buffers = self.items, self.buffers
        if is_choice(items.template) and items.template.parts[1].leaves:  # It began as `[None]`.
            is_constant = (np.arange(self.room) < self.used) & (buffers[0] != OTHER)
            if not holds_after_all(unwrap(is_constant), "has left a constant in a list"):
                items, buffers = Items(items.template.parts[1]), buffers[1:]
        whole = items.as_array(buffers)
        return self.exact() if whole is None else windows.read(whole, slice(None, self.used))

    def given_to(self, function: Any, args: Any, kwargs: Any) -> Any:
        is_alone = len(args) == 1 and args[0] is self and kwargs.keys() <= {"axis"}
        if is_alone and function in JOINING:
            whole, axis = self.as_array(), kwargs.get("axis", 0)
            whole = whole.exact() if type(whole) is padded.Padded else whole
            if type(whole) is TracedArray and (found := JOINING[function](whole, axis)) is not None:
                return found
        args, kwargs = mapped(lambda x: x.as_array() if type(x) is Listed else x, (args, kwargs))
        return libraries.call(function, args, kwargs, journal())  # type: ignore[arg-type]

    def describe(self, book: Journal) -> Form:
        if self.parent is not None or aliases.tied_to(self.token, book):
            return Form(Kind.SAME, self.real)
        count = self.used if self.buffers else self.length()  # Stale buffers fail when used.
        parts = tuple(describe(x, book) for x in (count, *self.buffers))
        form = _form(self.items, parts, self.site)
        return dataclasses.replace(form, source=self.real, memory=self)


def _form(items: Items, parts: tuple[Form, ...], site: Hashable) -> Form:
    """Of a list whose count and arrays are `parts`."""

    def rebuild(parts: list[Any]) -> Any:
        count = narrowed(parts[0], 0, len(parts[1])) if parts[1:] else parts[0]
        return Listed(new([]), items, parts[1:], count, site).register(journal())  # type: ignore[arg-type]

    template = items.template
    is_flat = template.kind is Kind.NUMBER and not (items.nested or template.layout)
    layout, item = (list, (items.nested, template.signature)), template if is_flat else None
    return Form(Kind.WHOLE, None, None, False, parts, layout, rebuild, None, item)


templates.LISTS["numbers"] = lambda item, parts: _form(Items(item), parts, user_source())


def _tie_items(listed: Listed, values: Any, book: Journal) -> None:
    template = listed.items.template
    if template.kind is Kind.NUMBER and not (template.layout or listed.items.nested):
        return
    for value in values:
        if listed.items.nested or sort_of(value):
            parts = [] if issubclass(type(value), tuple) else [value]
        else:
            parts = [x.memory for x in describe(value, book).walk()]
        for memory in parts:
            if memory is not None:
                aliases.hold(listed.token, memory, listed.site, book)


def grant(wish: Wish, steps: int, site: Hashable, book: Journal) -> bool:
    """Returns whether the list had to change."""
    held = current(wish.real, book)
    is_listed = type(held) is Listed
    known = held.items if is_listed else Items.common(held, book) if held else None
    items: Any = known.joined(wish.items) if known else wish.items
    used, room = (held.most_used(), held.room) if is_listed else (len(held), -1)
    site = held.site if is_listed else site
    growth = room_for(wish.growth * steps, used, site)
    while growth and is_doubted((site, max(used + growth, room))):  # A run has needed more.
        growth = 2 * max(growth, room)
    takes_rows = wish.writes_rows and not (is_listed and held.owns_rows)
    if items is None or (is_listed and items is known and used + growth <= room and not takes_rows):
        return False
    if is_listed and takes_rows and aliases.tied_to(held.token, book):
        raise Unconvertible("writes to the rows of a list that it has appended them to")
    is_doubled = steps == 1 and used + growth > room and is_listed and type(held.used) is int
    room = max(used + growth, 2 * room if is_doubled else room)
    if is_listed:
        old = [contents(x) for x in held.buffers]
        if len(old) != len(items.types(0)):
            raise Unconvertible("changes the type of a list's items")
    else:
        old = items.stacked(held, book)
    pairs = zip(old, items.types(room), strict=True)
    buffers = [new_array(padded.widened(x.astype(like.dtype), like.shape)) for x, like in pairs]
    if is_listed:
        held.items, held.buffers, held.room = items, buffers, room if buffers else held.room
        held.owns_rows |= takes_rows
        return True
    listed, values = Listed(wish.real, items, buffers, used, site), list(held)
    if takes_rows:
        _take_rows(values, len(items.nested), site, book)
    else:
        _tie_items(listed, values, book)
    listed.owns_rows, listed.is_provisional = takes_rows, True
    listed.register(book)
    return True


def _take_rows(rows: list[Any], depth: int, site: Hashable, book: Journal) -> None:
    for row in rows if depth else ():
        if type(current(row, book)) is _Lost or not is_local(row, book):
            raise restart(site, aliases.SHARED)
        if type(current(row, book)) is list:
            _take_rows(row, depth - 1, site, book)
        if id(row) not in book.fresh:
            book.note(Entry(book.shadows, id(row)))
        book.shadows[id(row)] = _Lost(row, site)


def element(values: Any, index: Any, book: Journal) -> Any:
    """`values[index]` of a list or a tuple, for a traced index."""
    if not values:
        raise Unconvertible("indexes an empty list")
    items = Items.common(values, book)
    copy = Listed(
        values, items, list(map(new_array, items.stacked(values, book))), len(values), user_source()
    )
    copy.is_copy = True
    _tie_items(copy, values, book)
    return copy[index]


def set_element(real: list[Any], index: Any, value: Any, book: Journal) -> None:
    wish = Wish(real, Items.of(value, book))
    if is_local(real, book):
        grant(wish, 1, user_source(), book)
        current(real, book)[index] = value
    else:
        leave_wish(book.trace, wish)  # type: ignore[arg-type]
