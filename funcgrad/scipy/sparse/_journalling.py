"""What `traceable` has to be told of sparse matrices, whose methods it does not follow."""

from __future__ import annotations

import weakref
from typing import Any

from funcgrad.core.trace import open_traces
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.places import Entry, Place
from funcgrad.transforms.traceable.shadows import current

_originals: dict[int, Any] = {}
"""By the id of a matrix of ours, the one of SciPy's own class that it stands in for."""


def open_journal() -> Journal | None:
    """None outside `traceable`."""
    return next((trace.journal for trace in open_traces() if trace.journal), None)


def up_to_date(value: Any) -> Any:
    """A plain array that has been given traced values has them in its shadow."""
    return value if (book := open_journal()) is None else current(value, book)


def made(matrix: Any) -> Any:
    if (book := open_journal()) is not None:
        book.fresh.add(id(matrix))
    return matrix


def standing_in(ours: Any, original: Any) -> Any:
    _originals[id(ours)] = original
    weakref.finalize(ours, _originals.pop, id(ours))
    return ours


class _State(Place):
    """All the attributes of a matrix."""

    def get(self) -> Any:
        return dict(vars(self.owner))

    def set(self, value: Any) -> None:
        self.owner.__dict__ = value


def before_change(matrix: Any) -> bool:
    """Call it before a change in place. True if the arrays that `matrix` has must be spared."""
    if (book := open_journal()) is None:
        return False
    original = _originals.get(id(matrix), matrix)
    if book.converting and not book.is_made_in_body(original):
        raise Unconvertible("changes a sparse matrix that was made outside it")
    if original is not matrix:
        book.note(Entry(book.shadows, id(original)))
        book.shadows[id(original)] = matrix
        book.fresh.discard(id(matrix))  # It starts with the arrays of the original.
    count = len(book.entries)
    book.note(_State(matrix))
    return len(book.entries) > count


def before_rebinding(matrix: Any, name: str) -> None:
    if (book := open_journal()) is not None:
        book.note(Entry(vars(matrix), name), matrix)
