"""Expands each `loop_vjp` into a forward sweep that fills the stack, and a backward one.

    y = while(x); g = loop_vjp(x, h)     ->     y, r = while and push(x); g = while and pop(r, h)

Where the loop itself is in the same program, it becomes the forward sweep, and so runs once.
"""

from __future__ import annotations

from collections.abc import Sequence

from funcgrad.core.ir import Atom, Equation, Program, Var, inner_programs
from funcgrad.core.programs import map_inner_programs, without_effects
from funcgrad.primitives import tapes
from funcgrad.primitives.control import call, loop_vjp


def has_loop_vjp(program: Program) -> bool:
    return any(
        each.primitive is loop_vjp or any(map(has_loop_vjp, inner_programs(each.params)))
        for each in program.equations
    )


def expand_loop_vjps(program: Program, is_frugal: bool) -> Program:
    if not has_loop_vjp(program):
        return program

    def inner(part: Program) -> Program:
        return expand_loop_vjps(part, is_frugal)

    steps: list[list[Equation]] = []
    originals: dict[int, list[int]] = {}
    for equation in program.equations:
        if equation.primitive is not loop_vjp:
            if first := next(inner_programs(equation.params), None):
                originals.setdefault(id(first), []).append(len(steps))
                equation = equation._replace(params=map_inner_programs(equation.params, inner))
            steps.append([equation])
            continue
        nest = equation.params["nest"]
        forward, backward = map(inner, loop_vjp.sweeps(is_frugal, **equation.params))
        inputs, packed = equation.inputs[: len(nest.inputs)], equation.inputs[len(nest.inputs) :]
        places = originals.get(id(next(inner_programs(nest.equations[0].params))), [])
        place = next((n for n in places if _is_same(program.equations[n], nest, inputs)), None)
        made = list(map(Var.like, forward.outputs))
        if place is None:
            forward, place = without_effects(forward), len(steps)
            steps.append([])
        else:
            places.remove(place)
            made[: len(nest.outputs)] = program.equations[place].outputs
        start, end = Var.like(tapes.PLACE), Var.like(tapes.PLACE)
        sweep = Equation(call, inputs, tuple(made), {"program": forward}, equation.source)
        steps[place] = [_plain(tapes.top, (), [start]), sweep, _plain(tapes.top, (), [end])]
        operands = (*inputs, *made[len(nest.outputs) :], *packed)
        back = equation._replace(primitive=call, inputs=operands, params={"program": backward})
        steps.append([back, _plain(tapes.release, (start, end), [])])
    return Program(program.inputs, [each for step in steps for each in step], program.outputs)


def _plain(primitive: tapes.Primitive, inputs: tuple[Atom, ...], outputs: list[Var]) -> Equation:
    return Equation(primitive, inputs, tuple(outputs), {})


def _is_same(equation: Equation, nest: Program, inputs: Sequence[Atom]) -> bool:
    (loop,) = nest.equations
    is_alike = equation.primitive is loop.primitive and equation.params == loop.params
    return is_alike and all(x is y for x, y in zip(equation.inputs, inputs, strict=True))
