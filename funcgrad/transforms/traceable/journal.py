"""Notes what each store overwrites, so that it can be undone when the trace ends.

That makes a function with state pure. It also tells a converted loop what its step changes.
Objects made since the trace began need no notes. They are known by their ids alone: an id that was
free at some time since then cannot be that of an earlier object.
"""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterator
from typing import Any, TypeVar

from funcgrad.core.recording import RecordingTrace
from funcgrad.core.trace import Trace, current_trace, latest_trace, open_traces
from funcgrad.interpreters.batching import BatchTrace
from funcgrad.interpreters.segments import keeps_values
from funcgrad.transforms.jit.paths import allow_guards
from funcgrad.transforms.traceable.places import Contents, Place

Value = TypeVar("Value")

_RUN_ONCE = ("scan", "while_loop", "fori_loop", "cond", "switch")
"""Their bodies run once in Python, whatever the number of steps, so a write there would be lost."""


class Unconvertible(BaseException):
    """Gives up converting a loop or a branch. Its text continues "because it ...".

    No code between the cause and the conversion should catch it, so it is no `Exception`.
    """


class FirstStepDiffers(Unconvertible):
    """The rest of the loop may be convertible, once Python has run one step."""


class Journal:
    """Of one trace: a transform, or the body of a loop or a branch that is being converted."""

    def __init__(self, trace: Trace, is_body: bool = False) -> None:
        self.trace, self.is_body = trace, is_body
        outer = next((each.journal for each in open_traces() if each.journal), None)
        self.parent: Journal | None = outer
        self.entries: dict[Hashable, tuple[Place, Any]] = {}
        self.fresh: set[int] = set()
        self.shadows: dict[int, Any] = outer.shadows if outer else {}
        """By an object's id, what holds its contents since it was given a traced value."""
        self.watchers: dict[int, Any] = outer.watchers if outer else {}
        """By an object's id, what to call before it is written to."""
        self.memos: dict[Hashable, Any] = {}
        """What functions with a cache have returned, kept out of those caches."""
        self.shown: set[float] = outer.shown if outer else set()
        """The values of the traced floats that have gone into texts."""
        self.converting: bool = is_body or bool(outer and outer.converting)
        self.records = any(not keeps_values(each) for each in open_traces())
        """A program is being recorded, in which a Python loop would unroll."""
        self.staged = self.records or any(isinstance(x, BatchTrace) for x in open_traces())
        """Python may be unable to see a value."""
        self.found_equal: Any = None
        """The line that last found a traced value equal to something."""
        trace.journal = self
        if isinstance(trace, RecordingTrace) or self.records:
            allow_guards()

    def note(self, place: Place, holder: Any = None) -> None:
        """Call it before a store. `holder` is the object that the place is part of."""
        if (key := id(place.owner if holder is None else holder)) in self.watchers:
            self.watchers[key](self)
        if key not in self.fresh and place.identity not in self.entries:
            self.entries[place.identity], place.holder = (place, place.get()), holder

    def note_shown(self, value: Any) -> None:
        if not value.shape and value.dtype.kind == "f":
            self.shown.add(abs(float(value)))

    def allows(self, array: Any) -> bool:
        """Called before any write to a traced array. Another trace's is lent to this one."""
        if (owner := array._owner) is not self.trace:
            if owner is not None and (self.trace.name in _RUN_ONCE or not owner.is_open):
                return False
            self.fresh.discard(id(array))  # A shadow is made late, and may have a dead one's id.
            self.note(Contents(array))
            array._owner = self.trace
        elif id(array) in self.watchers:
            self.watchers[id(array)](self)
        return True

    def levels(self) -> Iterator[Journal]:
        level: Journal | None = self
        while level is not None:
            yield level
            level = level.parent

    def is_made_in_body(self, value: Any) -> bool:
        """Whether it was made inside the innermost body that is being converted."""
        for level in self.levels():
            if id(value) in level.fresh or level.is_body:
                return id(value) in level.fresh
        return False

    def runs_once(self) -> bool:
        return self.trace.name in _RUN_ONCE

    def close(self) -> None:
        """Undoes every store. May run again after being interrupted."""
        while self.entries:
            place, old = self.entries[identity := next(reversed(self.entries))]
            place.set(old)
            del self.entries[identity]
        if self.parent is not None:
            self.parent.fresh |= self.fresh
            self.parent.found_equal = self.found_equal or self.parent.found_equal
        self.memos.clear()


def journal() -> Journal | None:
    """That of the innermost trace. None outside a transform."""
    trace = latest_trace()
    if trace is not None and not trace.is_open:
        trace = current_trace.get()
    return None if trace is None else trace.journal or Journal(trace)


def new(value: Value) -> Value:
    """Marks an object as just made."""
    if (book := journal()) is not None:
        book.fresh.add(id(value))
    return value


def _count(value: Any) -> int:
    return sys.getrefcount(value)


def _held_by_one_variable() -> int:
    result = object()
    return _count(result)


_ALONE = _held_by_one_variable()


def mark_if_new(result: Any, book: Journal) -> None:
    """For what compiled code has returned, held in one variable of the caller: if nothing else
    holds it, it is new, or else so out of reach that it may as well be."""
    if sys.getrefcount(result) <= _ALONE:
        book.fresh.add(id(result))
        if type(result) is tuple or type(result) is list:
            for place in range(len(result) if len(result) < 16 else 0):
                if sys.getrefcount(result[place]) <= 2:
                    book.fresh.add(id(result[place]))
