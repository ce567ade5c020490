"""Which kind of reverse mode the rules of loops and branches are to give."""

from __future__ import annotations

import contextlib
import enum
from collections.abc import Iterator
from contextvars import ContextVar


class Mode(enum.Enum):
    OPEN = enum.auto()
    """The program may be transformed again, so a nest that needs the stack becomes `loop_vjp`."""
    STATIC = enum.auto()
    """Static shapes alone, which any back end and any analysis can take."""
    TAPED = enum.auto()
    """For our compiler, which has a stack that grows."""
    FRUGAL = enum.auto()
    """The same, once that has outgrown its budget: long loops are recomputed from checkpoints."""

    @property
    def has_stack(self) -> bool:
        return self is Mode.TAPED or self is Mode.FRUGAL


mode: ContextVar[Mode] = ContextVar("mode", default=Mode.OPEN)


@contextlib.contextmanager
def in_mode(wanted: Mode) -> Iterator[None]:
    token = mode.set(wanted)
    try:
        yield
    finally:
        mode.reset(token)
