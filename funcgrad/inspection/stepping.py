"""Runs loops and branches one operation at a time, so that the open trace sees inside them."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

from funcgrad.core.ir import Array, Params, Program
from funcgrad.core.primitive import Primitive
from funcgrad.core.tracer import concrete
from funcgrad.primitives.control import cond, scan
from funcgrad.transforms.control.running import step_through_scan


class Step(NamedTuple):
    number: int
    """In the user's loop, counted from 0."""
    replaces: bool = False
    """Whether the enclosing step belongs to the same loop of the user's."""


Run = Callable[[Program, Sequence[Array], Step | None], list[Array]]
"""`run(program, operands, step)`, where `step` is None for a branch."""


def step_through(
    primitive: Primitive, operands: Sequence[Array], params: Params, run: Run
) -> list[Array]:
    if primitive is cond:
        return run(params["branches"][_plain(operands[0])], operands[1:], None)
    if primitive is scan:
        return step_through_scan(operands, params, lambda body, xs, n: run(body, xs, Step(n)))
    return _while(list(operands), run, **params)


def _plain(value: Array) -> Array:
    return concrete(value, "steps through a loop")


def _while(
    operands: list[Array], run: Run, test: Program, body: Program, constants: int
) -> list[Array]:
    fixed, state = operands[:constants], operands[constants:]
    for turn in itertools.count():
        step = _users_step(test, state, turn)
        if not _plain(run(test, [*fixed, *state], step)[0]):
            break
        state = run(body, [*fixed, *state], step)
    return state


def _users_step(test: Program, state: Sequence[Array], turn: int) -> Step | None:
    """Reverse mode undoes a `while` in loops of its own (see `while_reverse`). The outer one's
    first carry counts down the steps left, and the inner one's counts up the steps redone."""
    last = test.equations[-1] if test.equations else None
    if last is None or last.source is None or not last.source.derivative:
        return Step(turn)
    if state[0].shape or state[0].dtype.kind != "i":
        return None
    counter = int(_plain(state[0]))
    return Step(counter - 1) if last.primitive.name == "greater" else Step(counter, replaces=True)
