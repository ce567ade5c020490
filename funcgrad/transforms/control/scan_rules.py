"""Forward mode, reverse mode and `vmap` of `scan`."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.primitive import with_active
from funcgrad.core.programs import prune
from funcgrad.interpreters.operands import row_of, split
from funcgrad.interpreters.programs import (
    batched,
    has_tangent,
    jvp_program,
    paired,
    settled_loop,
    staged,
    unpaired,
    with_lanes,
)
from funcgrad.interpreters.recomputation import asks_python
from funcgrad.interpreters.taping import Mode, mode
from funcgrad.interpreters.vjp_program import pack, unpack
from funcgrad.primitives.shapes import move_axis
from funcgrad.transforms.control.recomputing import reversed_as, scan_in_segments, segment_length
from funcgrad.transforms.control.staging import make_scan
from funcgrad.transforms.control.steps import BUDGET, SavedSteps, byte_count


def forward(
    tangents: Sequence[Any],
    *operands: Array,
    body: Program,
    length: int,
    reverse: bool,
    constants: int,
    carries: int,
) -> tuple[list[Array], list[Any]]:
    both, given, produced = settled_loop(
        jvp_program, body, has_tangent(tangents), constants, carries
    )
    groups = [split(each, constants, carries) for each in (operands, tangents, given)]
    fixed, state, sequences = map(paired, *groups)
    return unpaired(make_scan(both, fixed, state, sequences, length, reverse), produced)


def batch(
    size: int,
    mapped: Sequence[bool],
    *operands: Array,
    body: Program,
    length: int,
    reverse: bool,
    constants: int,
    carries: int,
) -> tuple[list[Array], Sequence[bool]]:
    def swapped(values: Sequence[Array], flags: Sequence[bool], start: int) -> list[Array]:
        """In sequences, steps come first inside the loop and examples come first outside it."""
        pairs = enumerate(zip(values, flags, strict=True))
        return [move_axis(x, 0, 1) if flag and n >= start else x for n, (x, flag) in pairs]

    body, given, produced = settled_loop(batched(size), body, tuple(mapped), constants, carries)
    inputs = swapped(with_lanes(size, operands, mapped, given), given, constants + carries)
    fixed, state, sequences = split(inputs, constants, carries)
    outs = make_scan(body, fixed, state, sequences, length, reverse)
    return swapped(outs, produced, carries), produced


def reverse(
    needed: Sequence[Any],
    *operands: Array,
    body: Program,
    length: int,
    reverse: bool,
    constants: int,
    carries: int,
) -> tuple[list[Array], Any]:
    fixed, state, sequences = split(operands, constants, carries)
    loop = SavedSteps(body, needed, constants, carries, length)
    results = loop.results
    places = {y: n for n, y in enumerate(results) if n >= carries and type(y) is Var}
    extra = [var for var in loop.saved if var not in places]
    if size := _segment_length(body, length, byte_count(state), byte_count(extra)):
        params = {"length": length, "reverse": reverse, "constants": constants, "carries": carries}
        work = functools.partial(scan_in_segments, size, {"body": body, **params})
        return reversed_as(work, operands, needed)
    places.update((var, len(results) + n) for n, var in enumerate(extra))
    advance = prune(loop.program, [*results, *extra])
    outs = make_scan(advance, fixed, state, sequences, length, reverse)
    stacks = [*sequences, *(outs[places[var]] for var in loop.saved)]
    shared = [*fixed, *loop.origins(state)]

    def pullback(cotangents: Sequence[Any], totals: Sequence[Any]) -> list[Any]:
        row_forms, stacked = pack(cotangents[carries:])
        forms, start, found = loop.start(cotangents[:carries], row_forms, totals)

        first = [*[np.int64(length - 1)] * bool(loop.counters), *start]

        def step(*inputs: Array) -> list[Array]:
            counts = len(shared), bool(loop.counters), len(start), len(stacks)
            known, number, going, kept, packed = split(inputs, *counts)
            residuals = loop.residuals(known, number[0] if number else None, kept)
            ends = loop.step_back(forms, residuals, going, unpack(row_forms, packed))
            return [*(x - 1 for x in number), *ends]

        back = staged(step, [*shared, *first, *map(row_of, stacks + stacked)])
        ends = make_scan(back, shared, first, stacks + stacked, length, not reverse)
        return unpack(forms + found, ends[len(first) - len(start) :])

    pullback.takes_totals = constants  # type: ignore[attr-defined]
    return outs[: len(results)], with_active(pullback, loop.active)


def _segment_length(body: Program, steps: int, state_bytes: int, step_bytes: int) -> int | None:
    """None if the loop is to keep all of its steps."""
    if mode.get() is Mode.FRUGAL and body.is_outermost and not body.is_segmented and steps > 1:
        return math.isqrt(steps)  # What it pushes on the stack is not known.
    # Each further level of segments costs another run.
    is_over = steps * step_bytes > BUDGET * (4 if body.is_segmented else 1)
    if not is_over or asks_python(body.equations):
        return None
    return segment_length(steps, state_bytes, step_bytes)
