"""Stops a nest whose trials keep failing, since each level multiplies those of the next."""

from __future__ import annotations

import contextlib
import dataclasses
import weakref
from collections.abc import Iterator

from funcgrad.core.errors import ConcretizationError, explain
from funcgrad.transforms.jit.paths import Restart, path_trace
from funcgrad.transforms.traceable.journal import Journal, Unconvertible

MOST_WASTED = 1000
"""Bodies, traced in vain inside other bodies. So many take a few seconds."""


@dataclasses.dataclass
class _Effort:
    traced: int = 0
    wasted: int = 0


_efforts: weakref.WeakKeyDictionary[Journal, _Effort] = weakref.WeakKeyDictionary()


def _effort(book: Journal) -> _Effort:
    return _efforts.setdefault([*book.levels()][-1], _Effort())


def count_body(book: Journal) -> None:
    _effort(book).traced += 1


@contextlib.contextmanager
def attempt(book: Journal, harmless: type[Unconvertible]) -> Iterator[None]:
    """Around the conversion of a loop. Past the limit, `jit` runs the function uncompiled."""
    effort = _effort(book)
    traced, wasted = effort.traced, effort.wasted
    try:
        yield
    except harmless:
        raise
    except Unconvertible as obstacle:
        if book.converting:
            effort.wasted = wasted + effort.traced - traced
        if effort.wasted > MOST_WASTED and path_trace() is not None:
            problem = f"cannot be compiled inside the loops around it, because it {obstacle}"
            fix = "Keep the types and shapes of what it changes the same at every step."
            raise Restart(ConcretizationError(explain(problem, fix))) from None
        raise
