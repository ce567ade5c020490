"""Forward mode, reverse mode and `vmap` of `cond`."""

from __future__ import annotations

import functools
import itertools
import operator
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.primitive import with_active
from funcgrad.core.programs import prune, used_variables
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import Flags, either, split
from funcgrad.interpreters.programs import (
    batched,
    has_tangent,
    jvp_program,
    paired,
    settled_branches,
    staged,
    unpaired,
)
from funcgrad.interpreters.vjp_program import (
    APPLIED,
    DENSE,
    ZERO,
    Reversal,
    pack,
    packed_as,
    reversal,
    unpack,
)
from funcgrad.primitives.casts import cast
from funcgrad.primitives.control import cond
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.control import lanes
from funcgrad.transforms.control.residuals import restoring, values_to_save
from funcgrad.transforms.control.staging import make_cond


def forward(
    tangents: Sequence[Any], index: Array, *operands: Array, branches: Sequence[Program]
) -> tuple[list[Array], list[Any]]:
    given = has_tangent(tangents[1:])
    programs, produced = settled_branches(jvp_program, branches, given)
    return unpaired(make_cond(index, programs, paired(operands, tangents[1:], given)), produced)


def batch(
    size: int, mapped: Sequence[bool], index: Array, *operands: Array, branches: Sequence[Program]
) -> tuple[list[Array], Sequence[bool]]:
    given = tuple(mapped[1:])
    if not mapped[0]:
        programs, produced = settled_branches(batched(size), branches, given)
        return make_cond(index, programs, operands), produced
    if not size or lanes.is_observable({"branches": branches}):
        return lanes.lane_by_lane(cond, size, mapped, [index, *operands], branches=branches)
    outs: list[Array] = []
    for number, branch in enumerate(branches):
        live = index == number
        new = _in_lanes(live, branch, operands, given)
        outs = list(map(functools.partial(lanes.by_lane, live), new, outs)) if number else new
    return outs, [True] * len(outs)


def _in_lanes(live: Array, branch: Program, operands: Sequence[Array], mapped: Flags) -> list[Any]:
    """Results that are right in the live lanes. With none live, the branch does not run."""
    program, _ = batched(live.shape[0])(branch, mapped, (True,) * len(branch.outputs))
    read = used_variables(program)
    copied = [flag and var in read for flag, var in zip(mapped, program.inputs, strict=True)]
    arguments = [live, *operands]
    skipped = staged(lambda *_: list(map(zeros_like, program.outputs)), arguments)
    taken = staged(
        lambda flags, *xs: evaluate(program, lanes.with_stand_ins(flags, xs, copied)), arguments
    )
    return make_cond(cast(lanes.any_lane(live), np.int64), [skipped, taken], arguments)


def _slots(saved: Sequence[Var]) -> dict[Hashable, Var]:
    """A name for each saved value. Branches share the results that have the same name."""
    slots: dict[Hashable, Var] = {}
    for var in saved:
        names = ((var.shape, var.dtype, n) for n in itertools.count())
        slots[next(name for name in names if name not in slots)] = var
    return slots


def _common_form(forms: Sequence[str]) -> str:
    if set(forms) <= {ZERO, DENSE}:
        return DENSE if DENSE in forms else ZERO
    return APPLIED


def reverse(
    needed: Sequence[Any], index: Array, *operands: Array, branches: Sequence[Program]
) -> tuple[list[Array], Any]:
    count = len(branches[0].outputs)
    steps = [reversal(branch, tuple(map(bool, needed[1:])), 0) for branch in branches]
    saved = [_slots(values_to_save(step.forward, step.residuals)) for step in steps]
    slots = {name: var for own in saved for name, var in own.items()}

    def saving(step: Reversal, own: dict[Hashable, Var]) -> Program:
        extra = [own.get(name) or zeros_like(var) for name, var in slots.items()]
        return prune(step.forward, [*step.forward.outputs[:count], *extra])

    outs, kept = split(make_cond(index, list(map(saving, steps, saved)), operands), count)

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        given, packed = pack(cotangents)
        by_operand = list(zip(*[step.programs(given).forms for step in steps], strict=True))
        forms, arguments = tuple(map(_common_form, by_operand)), [*operands, *kept, *packed]

        def backward(step: Reversal, own: dict[Hashable, Var]) -> Program:
            available = [own.get(name) or Var.like(var) for name, var in slots.items()]
            restore = restoring(step.forward, [*step.forward.inputs, *available], step.residuals)

            def function(*inputs: Array) -> list[Array]:
                values, seeds = split(inputs, len(restore.inputs))
                found = step.pull(evaluate(restore, values), unpack(given, seeds))
                return packed_as(forms, found, operands)

            return staged(function, arguments)

        found = unpack(forms, make_cond(index, list(map(backward, steps, saved)), arguments))
        return [None, *map(functools.partial(_where_used, index), found, by_operand)]

    return outs, with_active(pullback, either(*[step.active for step in steps]))


def _where_used(index: Array, cotangent: Any, forms: Sequence[str]) -> Any:
    """Masks the cotangent of an operand that only some branches use, since it may be NaN."""
    if set(forms) != {ZERO, DENSE}:
        return cotangent
    users = [index == number for number, form in enumerate(forms) if form == DENSE]
    return Masked(cotangent, functools.reduce(operator.or_, users), applied=True)
