"""`chunk_size`: mapped work on so many rows at a time, which bounds its memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Value
from funcgrad.core.recording import record
from funcgrad.core.trace import current_trace
from funcgrad.interpreters.operands import row_of
from funcgrad.primitives.shapes import concatenate, reshape
from funcgrad.transforms.control.staging import make_scan


def checked_chunk_size(chunk_size: Any) -> int | None:
    if chunk_size is None:
        return None
    is_integer = type(chunk_size) is int or issubclass(type(chunk_size), np.integer)
    if not is_integer or chunk_size < 1:
        fix = "Give a static integer of at least 1, or None for everything at once."
        raise (ValueError if is_integer else TypeError)(explain(f"gives {chunk_size=}", fix))
    return int(chunk_size)


def in_chunks(
    function: Callable[..., Sequence[Value]], operands: Sequence[Array], chunk_size: int | None
) -> list[Array]:
    """`function(*operands)`, for one whose results have a row for each row of its operands.

    In a program, the chunks are the steps of a loop. The last, which may be short, always runs
    after the loop, so whatever `function` keeps from its latest call can be used.
    """
    size = operands[0].shape[0]
    if chunk_size is None or size <= chunk_size:
        return list(function(*operands))
    count = (size - 1) // chunk_size
    end = count * chunk_size
    if count > 1 and (trace := current_trace.get()) is not None and trace.inlines:
        chunks = [reshape(x[:end], (count, chunk_size, *x.shape[1:])) for x in operands]
        body, captured = record(function, list(map(row_of, chunks)), "jit")
        stacked = make_scan(body, captured, [], chunks, count)
        parts = [[reshape(y, (end, *y.shape[2:])) for y in stacked]]
    else:
        starts = range(0, end, chunk_size)
        parts = [list(function(*[x[n : n + chunk_size] for x in operands])) for n in starts]
    parts.append(list(function(*[x[end:] for x in operands])))
    return [concatenate(column, 0) for column in zip(*parts, strict=True)]
