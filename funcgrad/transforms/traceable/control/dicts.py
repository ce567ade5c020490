"""Dicts and sets that a loop gives traced integers as keys, or tuples of those.

While the outermost loop is converted, each is a hash table made of lists, on which followed Python
works. Afterwards its keys are guarded, and it is an ordinary dict again.
"""

from __future__ import annotations

import collections
import contextlib
import gc
import math
import weakref
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np

from funcgrad.arrays.traced_array import is_unknown, unwrap
from funcgrad.core.errors import ConcretizationError
from funcgrad.core.tracer import concrete
from funcgrad.transforms.jit.paths import PathTrace, is_doubted, path_trace, restart
from funcgrad.transforms.traceable import containers, in_python, keys
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control.bodies import integer, open_bodies
from funcgrad.transforms.traceable.control.forms import Form, Kind
from funcgrad.transforms.traceable.control.lists import Gone, Listed
from funcgrad.transforms.traceable.control.tabulation import is_integer
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, new
from funcgrad.transforms.traceable.scalar_maths import LARGEST
from funcgrad.transforms.traceable.shadows import Deferred, current, mapped

Result = TypeVar("Result")

_BUCKETS = 16381
_FEW_STEPS = 50
"""A loop with fewer steps than this, or than the dict has keys, compiles sooner unrolled.
Each table that it has had before, as inside an unrolled loop, asks for as many again."""

_KEYS = "needs the keys that it has added to a dict or a set"

_wanted: ContextVar[tuple[Any, bool, int]] = ContextVar("wanted", default=(None, False, 0))
"""By id, the dicts that trials have given a traced key, each with that key's shape; whether
Python has taken a step because an attempt has failed; and the fewest steps that repay a table."""

_uses: weakref.WeakKeyDictionary[PathTrace, collections.Counter[Hashable]]
_uses = weakref.WeakKeyDictionary()


def _parts(key: Any) -> tuple[Any, ...]:
    return key if type(key) is tuple else (key,)


def _shape(key: Any) -> Any:
    """() for an integer, the length for a tuple of them, and otherwise None."""
    is_plain = lambda x: type(x) in (int, np.int64) and abs(x) <= LARGEST  # noqa: E731
    if not (parts := _parts(key)) or not all(is_plain(x) or is_integer(x) for x in parts):
        return None
    return len(key) if type(key) is tuple else ()


def _note(table: Any, key: Any, book: Journal) -> None:
    wanted, has_peeled, fewest = _wanted.get()
    if wanted is None or type(table) not in (dict, collections.defaultdict, set):
        return
    is_older = not any(id(table) in x.fresh for x in book.levels() if x.converting)
    steps = math.prod(body.most for body in open_bodies() if body.condition is None)
    if not is_older or steps < max(fewest, len(table)) or (shape := _shape(key)) is None:
        return
    # A count that the loop keeps itself is plain in the first trial, and so gives a new plain key.
    is_varied = any(map(is_integer, _parts(key))) or (has_peeled and key not in table)
    if is_varied and all(_shape(x) == shape for x in table):
        wanted[id(table)] = table, shape


keys.CHECKS.append(_note)


class _GoneKey(Gone):
    """Two of them collide, so whatever copies the table compares them, and fails."""

    is_armed = False

    def __hash__(self) -> int:
        return 0

    def __eq__(self, other: object) -> bool:
        return self.is_armed and self._fail()


class Keyed(Deferred):
    """The contents of `real`."""

    def __init__(self, real: Any, shape: Any) -> None:
        self.real, self.shape, self.kinds = real, shape, [int] * (shape or 1)
        entries = real.items() if type(real) is not set else dict.fromkeys(real).items()
        self.table = in_python.HashTable(new(np.full(_BUCKETS, -1)), *[new([]) for _ in range(4)])
        for key, value in entries:
            in_python.put(self.table, self._key(key), value, is_stored=False)

    def _key(self, key: Any, is_stored: bool = False) -> tuple[Any, ...]:
        if _shape(key) != self.shape:
            raise Unconvertible("has a dict whose keys are of several types")
        if is_stored:
            self.kinds = [x.__class__ for x in _parts(key)]
        return tuple(map(integer, _parts(key)))

    def exact(self) -> Any:
        raise Unconvertible("uses the whole of a dict while it adds keys to it")

    def as_operand(self, is_beside_array: bool) -> Any:
        return self.exact()

    def __getattr__(self, name: str) -> Any:
        return self.exact() if hasattr(self.real, name) else getattr(self.real, name)

    def __delitem__(self, key: Any) -> None:
        self.exact()

    def length(self) -> Any:
        return callee(len)(self.table.links)

    def describe(self, book: Journal) -> Form:
        return Form(Kind.SAME, self.real)

    def holds(self, key: Any) -> Any:
        return callee(in_python.place_in)(self.table, self._key(key)) >= 0

    def get(self, key: Any, default: Any = None) -> Any:
        return callee(in_python.value_or)(self.table, self._key(key), default)

    def __getitem__(self, key: Any) -> Any:
        make = getattr(self.real, "default_factory", None)
        found = self._key(key, is_stored=make is not None)
        return callee(in_python.value_of)(self.table, found, make, self.shape == ())

    def __setitem__(self, key: Any, value: Any = None) -> None:
        callee(in_python.put)(self.table, self._key(key, is_stored=True), value)

    add = __setitem__

    @contextlib.contextmanager
    def standing_in(self, site: Hashable, book: Journal) -> Iterator[None]:
        real, gone = self.real, [_GoneKey(site) for _ in range(3)]
        before = real.copy()
        try:
            real.clear()
            real.update({x: x for x in gone})
            real.pop(*gone[: type(real) is not set])  # A table without a gap is copied unread.
            for key in gone:
                key.is_armed = True
            book.shadows[id(real)] = self
            yield
        finally:
            book.shadows.pop(id(real), None)
            real.clear()
            real.update(before)

    def spill(self, book: Journal) -> None:
        """Stores in `real` what the loop has stored here."""
        found, flags = (_guarded(x, book) for x in (self.table.keys, self.table.are_stored))
        if type(values := current(self.table.values, book)) is Listed:
            values.used = len(found)
        for place in np.flatnonzero(flags).tolist():
            key = tuple(kind(x) for kind, x in zip(self.kinds, found[place], strict=True))
            if type(self.real) is set:
                callee(self.real.add)(key if self.shape else key[0])
            else:
                containers.set_item(self.real, key if self.shape else key[0], values[place])


def _guarded(items: list[Any], book: Journal) -> Any:
    if type(held := current(items, book)) is not Listed:
        return mapped(lambda x: concrete(unwrap(x), _KEYS) if is_unknown(x) else x, items)
    count, *parts = [concrete(unwrap(x), _KEYS) for x in (held.used, *held.buffers)]
    return np.stack(parts, 1)[:count]


def _has_view(table: Any) -> bool:
    """No hook sees what is asked of one, such as `table.keys()` from before the loop."""
    kinds = [type(x).__name__ for x in gc.get_referrers(table)]
    return any(x.startswith(("dict_", "set_iterator", "mappingproxy")) for x in kinds)


def converted(
    convert: Callable[[], Result], site: Hashable, has_peeled: bool, book: Journal
) -> Result:
    """Converts a loop. If that fails, it is tried with hash tables for the dicts that need them."""
    if book.converting or (paths := path_trace()) is None or is_doubted(site := (site, _KEYS)):
        return convert()
    wanted: dict[int, Any] = {}
    uses = _uses.setdefault(paths, collections.Counter())
    token = _wanted.set((wanted, has_peeled, _FEW_STEPS * (1 + uses[site])))
    try:
        while True:
            tables = [Keyed(*x) for x in wanted.values()]
            try:
                with contextlib.ExitStack() as stack:
                    for table in tables:
                        stack.enter_context(table.standing_in(site, book))
                    result = convert()
                break
            except Unconvertible:
                if len(wanted) == len(tables) or any(_has_view(x) for x, _ in wanted.values()):
                    raise
    finally:
        _wanted.reset(token)
    uses[site] += len(tables)
    try:
        for table in tables:
            table.spill(book)
    except ConcretizationError:
        raise restart(site, _KEYS) from None
    return result
