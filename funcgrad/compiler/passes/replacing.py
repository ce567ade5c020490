"""Runs a pass that has to see a whole program at once, and free of dead code."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from funcgrad.compiler.passes.dead_code import drop_dead_code
from funcgrad.compiler.passes.rewriting import rewrite
from funcgrad.core.ir import Array, Atom, Equation, Program
from funcgrad.core.programs import map_inner_programs
from funcgrad.core.recording import record
from funcgrad.core.trace import untraced
from funcgrad.primitives import control

Replacements = dict[int, Equation]
"""By the position of the equation that each replaces."""


def computed_by(
    function: Callable[..., Sequence[Array]], operands: Sequence[Atom], old: Equation
) -> Equation:
    """An equation that gives the results of `old` as `function(*operands)`."""
    with untraced():
        params = {"program": record(function, operands, "jit")[0]}
    return Equation(control.call, tuple(operands), old.outputs, params, old.source)


def replaced(program: Program, find: Callable[[Program], Replacements]) -> Program:
    """Makes the replacements that `find` gives for `program` and for each program inside it."""
    found: list[int] = []

    def visit(part: Program) -> Program:
        equations, replacements = list(part.equations), find(part)
        found.extend(replacements)
        for position, equation in enumerate(equations):
            if position in replacements:
                equations[position] = replacements[position]
            elif equation.primitive in control.FLOW:
                params = map_inner_programs(equation.params, visit)
                equations[position] = equation._replace(params=params)
        return Program(part.inputs, equations, part.outputs)

    changed = visit(program)
    return drop_dead_code(rewrite(changed)) if found else program
