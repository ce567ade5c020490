"""Reverse mode of `while` on static shapes, for XLA and for bodies that call the user's Python.

The forward pass only counts its steps. The backward pass recomputes each step's carries from a
stack of checkpoints, placed by Griewank's binomial schedule: with s slots, no step of a loop of
up to C(s + t, t) steps is recomputed more than t times (with 32 slots, 5 times for 435,897
steps). It is itself made of `while` and `cond` on static shapes, so it can be transformed again.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.primitive import with_active
from funcgrad.core.programs import prune, without_effects
from funcgrad.core.recording import evaluate, record
from funcgrad.interpreters.operands import either, share_captures, split
from funcgrad.interpreters.programs import staged
from funcgrad.interpreters.recomputation import asks_python, require_repeated
from funcgrad.interpreters.vjp_program import DENSE, LoopReversal, unpack
from funcgrad.primitives.casts import cast
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather, scatter
from funcgrad.transforms.control.staging import make_cond, make_while, repeat_while

SLOTS, SLOTS_IF_LARGE, LARGE = 32, 16, 1 << 20
"""How many checkpoints the stack holds: fewer once the carries take more than `LARGE` bytes."""

_ZERO, _ONE = np.int64(0), np.int64(1)


def reverse(
    needed: Sequence[Any], *operands: Array, test: Program, body: Program, constants: int
) -> tuple[list[Array], Any]:
    fixed, state = split(list(operands), constants)
    loop = LoopReversal(body, needed, constants, len(state))
    # A custom rule's forward half stands in for its function, so both passes must use it.
    advance = prune(loop.step.forward, loop.step.forward.outputs[: len(state)])
    counting = staged(lambda *xs: [*evaluate(advance, xs[:-1]), xs[-1] + 1], [*operands, _ZERO])
    test = Program([*test.inputs, Var.like(_ZERO)], test.equations, test.outputs)
    *outs, count = make_while(test, counting, fixed, [*state, _ZERO])

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        forms, start, _ = loop.start(cotangents)
        again = without_effects(advance)
        restore = without_effects(prune(loop.step.forward, loop.step.residuals))
        if asks_python(again.equations):
            _, *repeats = repeat_while(
                lambda taken, *_: [taken < count],
                lambda taken, *at: [taken + 1, *evaluate(again, [*fixed, *at])],
                [_ZERO, *state],
            )
            require_repeated(outs, repeats)

        def backward(*inputs: Array) -> list[Array]:
            (steps,), shared, first, totals = split(list(inputs), 1, constants, len(state))
            return _walk_back(
                lambda at: evaluate(again, [*shared, *at]),
                lambda at, g: loop.step_back(forms, evaluate(restore, [*shared, *at]), g),
                steps,
                first,
                totals,
            )

        arguments = [count, *operands, *start]
        found = unpack(forms, evaluate(staged(backward, arguments), arguments))
        # A loop that took no step has not used its constants, whose own derivatives may be NaN.
        for n, form in enumerate(forms[:constants]):
            if form == DENSE:
                found[n] = Masked(found[n], count > 0, applied=True)
        return found

    # With no step taken a result is its initial carry, whatever the body would have made of it.
    active = either(loop.active, list(map(bool, needed[constants:])))
    return outs, with_active(pullback, active)


def _walk_back(
    advance: Callable[[Sequence[Array]], list[Array]],
    step_back: Callable[[Sequence[Array], Sequence[Array]], list[Array]],
    count: Array,
    first: list[Array],
    cotangents: list[Array],
) -> list[Array]:
    """Applies `step_back` at the carries before each of `count` steps, from last to first."""
    is_large = sum(x.size * x.dtype.itemsize for x in first) > LARGE
    slots = SLOTS_IF_LARGE if is_large else SLOTS
    # A checkpoint is the number of steps taken, and then the carries.
    stacks = [
        scatter(zeros_like(Var((slots + 1, *x.shape), x.dtype)), x, _ZERO, add=False)
        for x in (_ZERO, *first)
    ]

    def turn(left: Array, top: Array, *rest: Array) -> list[Array]:
        """Pushes a checkpoint unless the top one is at the last step left; undoes that step."""
        stacks, cotangents = split(rest, 1 + len(first))
        point = [gather(stack, top) for stack in stacks]
        stride = _stride(left - point[0], slots - top)
        target, top = point[0] + stride, top + cast(stride > 0, np.int64)
        point = repeat_while(
            lambda taken, *_: [taken < target], lambda taken, *at: [taken + 1, *advance(at)], point
        )
        stacks = [scatter(stack, x, top, add=False) for stack, x in zip(stacks, point, strict=True)]
        arrived = cast(target == left - 1, np.int64)
        branches, captured = share_captures(
            [
                record(function, cotangents, "while_loop")
                for function in (lambda *g: g, lambda *g: step_back(point[1:], g))
            ]
        )
        cotangents = make_cond(arrived, branches, [*captured, *cotangents])
        return [left - arrived, top - arrived, *stacks, *cotangents]

    final = repeat_while(lambda left, *_: [left > 0], turn, [count, _ZERO, *stacks, *cotangents])
    return final[2 + len(stacks) :]


def _stride(steps: Array, slots: Array) -> Array:
    """How far past a checkpoint to put the next, to undo `steps` steps with `slots` slots."""

    def one_more_repeat(repeats: Array, _: Array, fewer: Array, reach: Array) -> list[Array]:
        return [repeats + 1, fewer, reach, reach * (slots + repeats + 1) // (repeats + 1)]

    # The last three are C(slots + t, t) for t = repeats - 2, repeats - 1 and repeats.
    _, fewest, fewer, reach = repeat_while(
        lambda *state: [state[-1] < steps], one_more_repeat, [_ZERO, _ZERO, _ZERO, _ONE]
    )
    return np.minimum(np.maximum(np.maximum(fewest, steps - (reach - fewer)), 1), steps - 1)
