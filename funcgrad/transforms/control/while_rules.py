"""Forward mode and `vmap` of `while`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import is_observable
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import Flags, merge, omit, pick, split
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
from funcgrad.primitives.control import while_loop
from funcgrad.primitives.shapes import all_mapped
from funcgrad.transforms.control import lanes
from funcgrad.transforms.control.staging import make_while


def forward(
    tangents: Sequence[Any], *operands: Array, test: Program, body: Program, constants: int
) -> tuple[list[Array], list[Any]]:
    carries = len(body.outputs)
    both, given, produced = settled_loop(
        jvp_program, body, has_tangent(tangents), constants, carries
    )
    inputs = paired(test.inputs, list(map(Var.like, test.inputs)), given)
    fixed, state = map(paired, *[split(each, constants) for each in (operands, tangents, given)])
    outs = make_while(Program(inputs, test.equations, test.outputs), both, fixed, state)
    return unpaired(outs, produced)


def batch(
    size: int,
    mapped: Sequence[bool],
    *operands: Array,
    test: Program,
    body: Program,
    constants: int,
) -> tuple[list[Array], Sequence[bool]]:
    carries, transform = len(body.outputs), batched(size)
    step, given, produced = settled_loop(transform, body, tuple(mapped), constants, carries)
    goes_on, (lanes_differ,) = transform(test, given, (False,))
    params = {"test": test, "body": body, "constants": constants}
    if lanes_differ and (not size or is_observable(test) or is_observable(body)):
        return lanes.lane_by_lane(while_loop, size, mapped, operands, **params)
    fixed, state = split(with_lanes(size, operands, mapped, given), constants)
    if lanes_differ:
        return _until_all_end(size, goes_on, step, fixed, state, given), [True] * carries
    return make_while(goes_on, step, fixed, state), produced


def _until_all_end(
    size: int, test: Program, body: Program, fixed: list[Array], state: list[Array], given: Flags
) -> list[Array]:
    """Each lane keeps the carries with which it ended. A carry that is the same in all live
    lanes, such as a counter, also runs unmapped, so that what it indexes need not be gathered."""
    mapped = given[len(fixed) :]
    (first,) = evaluate(test, fixed + state)
    start = [first, *all_mapped(size, mapped, state), *omit(state, mapped)]

    def step(*inputs: Array) -> list[Array]:
        constants, (live,), kept, common = split(inputs, len(fixed), 1, len(state))
        current = [*constants, *merge(mapped, pick(kept, mapped), common)]
        safe = lanes.with_stand_ins(live, current, given)
        new = evaluate(body, safe)
        (goes_on,) = evaluate(test, safe[: len(fixed)] + new)
        updated = [lanes.by_lane(live, x, old) for x, old in zip(new, kept, strict=True)]
        return [live & goes_on, *updated, *omit(new, mapped)]

    is_any_live = staged(lambda *inputs: [lanes.any_lane(inputs[len(fixed)])], fixed + start)
    return make_while(is_any_live, staged(step, fixed + start), fixed, start)[1 : 1 + len(state)]
