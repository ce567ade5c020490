"""Reverse mode of `while` for our compiler: each step pushes what it saves on a growing stack."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Program, Var, inner_programs
from funcgrad.core.primitive import with_active
from funcgrad.core.programs import prune
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import either, split
from funcgrad.interpreters.programs import staged
from funcgrad.interpreters.taping import Mode, mode
from funcgrad.interpreters.vjp_program import DENSE, unpack
from funcgrad.primitives import tapes
from funcgrad.primitives.control import loop_vjp
from funcgrad.primitives.cotangents import Masked
from funcgrad.transforms.control import while_checkpoints
from funcgrad.transforms.control.recomputing import reversed_as, while_in_segments
from funcgrad.transforms.control.staging import make_while
from funcgrad.transforms.control.steps import SavedSteps, byte_count
from funcgrad.transforms.control.stretches import stretches

_LONG_RECORD = 1 << 15
_ZERO = np.int64(0)


def pushes(program: Program) -> bool:
    return any(
        each.primitive in (tapes.push, loop_vjp) or any(map(pushes, inner_programs(each.params)))
        for each in program.equations
    )


def reverse(
    needed: Sequence[Any], *operands: Array, test: Program, body: Program, constants: int
) -> tuple[list[Array], Any]:
    params = {"test": test, "body": body, "constants": constants}
    if not mode.get().has_stack:
        return while_checkpoints.reverse(needed, *operands, **params)  # type: ignore[arg-type]
    fixed, state = split(list(operands), constants)
    loop = SavedSteps(body, needed, constants, len(state))
    if mode.get() is Mode.FRUGAL and not body.is_segmented:
        is_coarse = byte_count(loop.saved) >= max(_LONG_RECORD, byte_count(state) // 4)
        if body.is_outermost or is_coarse:
            return reversed_as(functools.partial(while_in_segments, params), operands, needed)
    partly_read = stretches(loop.program, loop.results)
    cut = {n: partly_read[var] for n, var in enumerate(loop.saved) if var in partly_read}
    limits = [x for stretch in cut.values() for x in stretch[:2] if x is not None]
    advance = prune(loop.program, [*loop.results, *loop.saved, *limits])
    # Records that lie side by side need not point to the one before.
    fields = [tapes.PLACE if n in cut else var for n, var in enumerate(loop.saved)]
    fields += [tapes.PLACE] * bool(cut or pushes(advance))

    def step(*inputs: Array) -> list[Array]:
        *arguments, count, last = inputs
        results, saved, found = split(evaluate(advance, arguments), len(state), len(loop.saved))
        for n, stretch in cut.items():
            ends = stretch.ends(dict(zip(limits, found, strict=True)), saved[n].size)
            (saved[n],) = tapes.push(saved[n], *ends, stretch=True)
        return [*results, count + 1, *tapes.push(last, *[*saved, last][: len(fields)])]

    start = [*state, _ZERO, _ZERO]
    test = Program([*test.inputs, Var.like(_ZERO), Var.like(_ZERO)], test.equations, test.outputs)
    *outs, count, last = make_while(test, staged(step, [*fixed, *start]), fixed, start)
    shared = [*fixed, *loop.origins(state)]

    def pullback(cotangents: Sequence[Any], totals: Sequence[Any]) -> list[Any]:
        forms, start, _ = loop.start(cotangents, totals=totals)

        def step_back(*inputs: Array) -> list[Array]:
            known, (left, place), going = split(inputs, len(shared), 2)
            saved = tapes.pop(place, types=tapes.types_of(fields))
            is_linked = len(fields) > len(loop.saved)
            before = saved.pop() if is_linked else place - tapes.offsets(fields)[-1]
            for n in cut:
                types = tapes.types_of([loop.saved[n]])
                (saved[n],) = tapes.pop(saved[n], types=types, stretch=True)
            residuals = loop.residuals(known, left - 1, saved)
            return [left - 1, before, *loop.step_back(forms, residuals, going)]

        likes = [*shared, count, last, *start]
        is_left = staged(lambda *inputs: [inputs[len(shared)] > 0], likes)
        ends = make_while(is_left, staged(step_back, likes), shared, likes[len(shared) :])
        return masked_if_idle(unpack(forms, ends[2:]), forms[:constants], totals, count)

    pullback.takes_totals = constants  # type: ignore[attr-defined]
    # With no step taken a result is its initial carry, whatever the body would have made of it.
    return outs, with_active(pullback, either(loop.active, needed[constants:]))


def masked_if_idle(found: list[Any], forms: Any, totals: Sequence[Any], count: Array) -> list[Any]:
    """A loop that took no step has not used its constants, whose own derivatives may be NaN."""
    for n, form in enumerate(forms):
        if form == DENSE and totals[n] is None:
            found[n] = Masked(found[n], count > 0, applied=True)
    return found
