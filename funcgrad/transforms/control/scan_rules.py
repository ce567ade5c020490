"""Forward mode, reverse mode and `vmap` of `scan`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.primitive import with_active
from funcgrad.core.programs import prune
from funcgrad.core.recording import evaluate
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
from funcgrad.interpreters.vjp_program import LoopReversal, pack, unpack
from funcgrad.primitives.shapes import move_axis
from funcgrad.transforms.control.residuals import restoring, values_to_save
from funcgrad.transforms.control.staging import make_scan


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
    loop = LoopReversal(body, needed, constants, carries)
    program, read = loop.step.forward, loop.step.residuals
    invariant, lost, rows = split(program.inputs, constants, carries)
    results = program.outputs[: len(body.outputs)]
    saved = values_to_save(
        program, read, lost=lost, invariant=invariant, stored=results[carries:], steps=length
    )
    places = {y: n for n, y in enumerate(results) if n >= carries and type(y) is Var}
    extra = [var for var in saved if var not in places]
    places.update((var, len(results) + n) for n, var in enumerate(extra))
    outs = make_scan(prune(program, [*results, *extra]), fixed, state, sequences, length, reverse)
    stacks = [*sequences, *(outs[places[var]] for var in saved)]
    restore = restoring(program, [*invariant, *rows, *saved], read)

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        row_forms, stacked = pack(cotangents[carries:])
        forms, start, found = loop.start(cotangents[:carries], row_forms)

        def step(*inputs: Array) -> list[Array]:
            shared, totals, kept, packed = split(inputs, constants, len(start), len(stacks))
            residuals = evaluate(restore, shared + kept)
            return loop.step_back(forms, residuals, totals, unpack(row_forms, packed))

        back = staged(step, [*fixed, *start, *map(row_of, stacks + stacked)])
        return unpack(
            forms + found, make_scan(back, fixed, start, stacks + stacked, length, not reverse)
        )

    return outs[: len(results)], with_active(pullback, loop.active)
