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
from funcgrad.core.programs import is_observable, prune, used_variables
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import Flags, either, split
from funcgrad.interpreters.programs import (
    batched,
    has_tangent,
    jvp_program,
    paired,
    remembered,
    settled_branches,
    staged,
    unpaired,
)
from funcgrad.interpreters.taping import mode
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
from funcgrad.primitives import tapes
from funcgrad.primitives.casts import cast
from funcgrad.primitives.control import cond
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.control import lanes
from funcgrad.transforms.control.residuals import restoring, values_to_save
from funcgrad.transforms.control.staging import make_cond
from funcgrad.transforms.control.steps import byte_count
from funcgrad.transforms.control.volatility import SMALL, prepared, touched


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
    if not size or any(map(is_observable, branches)):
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


def _common_form(forms: Sequence[str], is_sparse: bool) -> str:
    """`is_sparse`: a mask for all of the operand would cost more than the branch does."""
    if set(forms) <= {ZERO, DENSE} or (is_sparse and DENSE in forms):
        return DENSE if DENSE in forms else ZERO
    return APPLIED


_LONG_RECORD = 64
"""Bytes. A branch that saves more pushes it on the stack, so that the others need not match it."""


class _Branch:
    def __init__(self, branch: Program, needed: Flags) -> None:
        self.large = [n for n, x in enumerate(branch.inputs) if needed[n] and x.size > SMALL]
        self.step = step = _reversal(prepared(branch, range(0)), needed, tuple(self.large))
        inputs = step.forward.inputs
        self.kept = [Var.like(x) if n in branch.volatile else x for n, x in enumerate(inputs)]
        lost = [inputs[n] for n in branch.volatile]
        self.saved = values_to_save(step.forward, step.residuals, lost=lost, in_branch=True)
        self.pushes = mode.get().has_stack and byte_count(self.saved) > _LONG_RECORD
        self.slots = _slots([tapes.PLACE] if self.pushes else self.saved)

    def saving(self, count: int, slots: dict[Hashable, Var]) -> Program:
        """Its results, and then a value for each slot."""
        forward = prune(self.step.forward, [*self.step.forward.outputs[:count], *self.saved])

        def function(*inputs: Array) -> list[Array]:
            outs, saved = split(evaluate(forward, inputs), count)
            own = dict(
                zip(
                    self.slots,
                    tapes.push(np.int64(0), *saved) if self.pushes else saved,
                    strict=True,
                )
            )
            return [*outs, *(own[x] if x in own else zeros_like(var) for x, var in slots.items())]

        return staged(function, forward.inputs)

    def residuals(self, operands: Sequence[Array], filled: dict[Hashable, Array]) -> list[Array]:
        saved = [filled[name] for name in self.slots]
        if self.pushes:
            saved = tapes.pop(*saved, types=tapes.types_of(self.saved))
        restore = restoring(self.step.forward, [*self.kept, *self.saved], self.step.residuals)
        return evaluate(restore, [*operands, *saved])


def _reversal(branch: Program, needed: Flags, large: tuple[int, ...]) -> Reversal:
    return reversal(_with_totals(branch, large), needed, 0)


@remembered
def _with_totals(branch: Program, places: tuple[int, ...]) -> Program:
    """These inputs are results too, whose cotangents are their totals so far. See `reversal`."""
    outputs = [*branch.outputs, *(branch.inputs[n] for n in places)]
    return Program(branch.inputs, branch.equations, outputs)


def reverse(
    needed: Sequence[Any], index: Array, *operands: Array, branches: Sequence[Program]
) -> tuple[list[Array], Any]:
    count = len(branches[0].outputs)
    sides = [_Branch(branch, tuple(map(bool, needed[1:]))) for branch in branches]
    slots = {name: var for side in sides for name, var in side.slots.items()}
    outs, kept = split(make_cond(index, [x.saving(count, slots) for x in sides], operands), count)
    is_sparse = [
        SMALL < x.size > max(touched(branch, n) for branch in branches)
        for n, x in enumerate(operands)
    ]

    def pullback(cotangents: Sequence[Any], totals: Sequence[Any]) -> list[Any]:
        given, packed = pack([*cotangents, *(totals[1 + n] for n in sides[0].large)])
        by_operand = list(zip(*[side.step.programs(given).forms for side in sides], strict=True))
        forms = tuple(map(_common_form, by_operand, is_sparse))
        arguments = [*operands, *kept, *packed]

        def backward(side: _Branch) -> Program:
            def function(*inputs: Array) -> list[Array]:
                values, filled, seeds = split(inputs, len(operands), len(kept))
                residuals = side.residuals(values, dict(zip(slots, filled, strict=True)))
                return packed_as(forms, side.step.pull(residuals, unpack(given, seeds)), operands)

            return staged(function, arguments)

        found = unpack(forms, make_cond(index, list(map(backward, sides)), arguments))
        return [None, *map(functools.partial(_where_used, index), found, by_operand)]

    pullback.takes_totals = 1 + len(operands)  # type: ignore[attr-defined]
    return outs, with_active(pullback, either(*[side.step.active[:count] for side in sides]))


def _where_used(index: Array, cotangent: Any, forms: Sequence[str]) -> Any:
    """Masks the cotangent of an operand that only some branches use, since it may be NaN."""
    if set(forms) != {ZERO, DENSE}:
        return cotangent
    users = [index == number for number, form in enumerate(forms) if form == DENSE]
    return Masked(cotangent, functools.reduce(operator.or_, users), applied=True)
