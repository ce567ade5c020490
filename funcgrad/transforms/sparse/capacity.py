"""How large a pattern may be, and the refusal of a larger one."""

from __future__ import annotations

import contextlib
import functools
import os
from pathlib import Path

from funcgrad.core.errors import explain

_BYTES_PER_NONZERO = 128
"""The pattern, its transpose, the products and the result together, with room to spare."""

_ASSUMED_MEMORY = 8 << 30
_MOST_FOR_INT32 = 1 << 30


@functools.cache
def most_nonzeros() -> int:
    memory = _ASSUMED_MEMORY
    with contextlib.suppress(AttributeError, OSError, ValueError):
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    with contextlib.suppress(OSError, ValueError):  # A container may have less than its host.
        memory = min(memory, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return min(memory // _BYTES_PER_NONZERO, _MOST_FOR_INT32)


def require_room(nonzeros: int) -> None:
    if nonzeros > most_nonzeros():
        problem = (
            f"asks for a sparse derivative whose pattern needs {nonzeros:,} entries or more, where "
            f"this machine's memory has room for {most_nonzeros():,}"
        )
        fix = (
            "Look for a step that couples everything: a sum or mean that is used again, a dense "
            "matrix, a solve, or an index computed from x. Make such a total an unknown of its "
            "own, or use products (funcgrad.jvp, vjp, hvp) with an iterative solver."
        )
        raise MemoryError(explain(problem, fix))
