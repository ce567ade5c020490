"""Which entry of an operation's result inherits which NaN or infinity from its operands.

A mark is an array with the shape of its value. It holds, for each entry that is not finite, the
number of the event that made it, and `CLEAN` elsewhere. Earlier events have smaller numbers.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import numpy as np

from funcgrad.core.ir import Array, Params, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.kinds import MOVES
from funcgrad.primitives.logic import select

CLEAN = np.inf
_MOST_PROBES = 32


def inherited(
    primitive: Primitive,
    values: Sequence[Array],
    marks: Sequence[Array | None],
    params: Params,
    outs: Sequence[Array],
) -> list[Array]:
    """For each result, the earliest event that can reach each entry."""
    if all(mark is None for mark in marks):
        return [np.full(out.shape, CLEAN) for out in outs]
    full = [
        np.broadcast_to(CLEAN, x.shape) if mark is None else mark
        for x, mark in zip(values, marks, strict=True)
    ]
    if primitive is select:
        return [np.where(values[0], *full[1:])]
    if isinstance(primitive, Elementwise):
        return [np.broadcast_to(functools.reduce(np.minimum, full), outs[0].shape)]
    if primitive in MOVES and not params.get("add"):
        operands = [mark if is_inexact(x) else x for x, mark in zip(values, full, strict=True)]
        return [primitive.evaluate(*operands, **params)]
    return _probed(primitive, values, full, params, outs)


def _probed(
    primitive: Primitive,
    values: Sequence[Array],
    marks: Sequence[Array],
    params: Params,
    outs: Sequence[Array],
) -> list[Array]:
    """Runs the operation with one event's entries left as they are and the others made finite."""
    events = np.unique(np.concatenate([mark[mark != CLEAN] for mark in map(np.asarray, marks)]))
    found = [np.full(out.shape, CLEAN) for out in outs]
    # The user's own functions are not run again on values that they were never meant to see.
    if len(events) > 1 and not primitive.holds_programs and not primitive.effect:
        for event in events[:_MOST_PROBES]:
            operands = [
                np.where((mark == event) | (mark == CLEAN), x, x.dtype.type(1))[()]
                for x, mark in zip(values, marks, strict=True)
            ]
            try:
                probe = primitive.evaluate(*operands, **params)
            except (ArithmeticError, ValueError):
                continue
            for mark, out in zip(found, probe if primitive.multiple else [probe], strict=True):
                mark[(mark == CLEAN) & ~np.isfinite(out)] = event
    return [np.where(mark == CLEAN, events[0], mark) for mark in found]
