"""The stack on which compiled reverse mode keeps what a loop of unknown length has computed.

No transform ever meets these four: a program holds `control.loop_vjp`, and only the compiler
expands that. A place on the stack is an ordinary integer, so each read follows its write.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.primitive import Primitive

PLACE = Var((), np.dtype(np.int64))
Types = tuple[tuple[Shape, np.dtype[Any]], ...]


class TapeFull(MemoryError):
    """The stack has outgrown its budget, or the machine's memory."""


def _full(*_: Array, **__: Any) -> Any:
    raise TapeFull("reverse mode of a loop needs more memory than there is")


def _on_stack(name: str, infer: Any, effect: bool = False) -> Primitive:
    # They count as holding programs so that they are recorded even for constant operands.
    return Primitive(name, _full, infer, multiple=True, effect=effect, holds_programs=True)


push = _on_stack("push", lambda *_, **__: [PLACE])
"""Stores its operands after the first as one record, and gives its place. The first is the place
of the record before, which ties each step of a loop to the last.

`push(vector, start, stop, stretch=True)` stores only that part of the vector."""

pop = _on_stack("pop", lambda place, types, **_: [Var(*each) for each in types])
"""Reads the record at a place. With `stretch`, the vector is 0 outside the part that was stored."""

top = _on_stack("top", lambda: [PLACE], effect=True)

release = _on_stack("release", lambda *_: [], effect=True)
"""`release(start, end)` frees the records between two results of `top`, if none lies above."""


def types_of(values: Sequence[Array]) -> Types:
    return tuple((x.shape, x.dtype) for x in values)


def offsets(values: Sequence[Array]) -> list[int]:
    """Where each value starts in a record, and last the record's size."""
    sizes = [-(-x.size * x.dtype.itemsize // 8) * 8 for x in values]
    return [0, *np.cumsum(sizes, dtype=np.int64).tolist()]
