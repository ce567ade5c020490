"""Decides which arrays an inner loop or branch may not count on having in its backward pass.

An array that the outer loop changes would have to be saved at every entry of the inner one. Where
that reads little of it, the array is volatile: the elements that are read are saved instead.
"""

from __future__ import annotations

from collections.abc import Iterable

from funcgrad.core.ir import Equation, Program, Var
from funcgrad.core.programs import map_inner_programs
from funcgrad.interpreters.programs import remembered
from funcgrad.primitives.control import FLOW, cond, scan
from funcgrad.transforms.control.sinking import sunk

SMALL = 8
"""Elements. So few are as cheap to copy as to pick from."""

_STEPS_OF_A_WHILE = 4


@remembered
def touched(program: Program, place: int) -> int:
    """Roughly how many elements of one input a run reads, or of the arrays written over it."""
    versions, count = {program.inputs[place]}, 0
    for equation in program.equations:
        for number, operand in enumerate(equation.inputs):
            if type(operand) is not Var or operand not in versions:
                continue
            if equation.primitive in FLOW:
                count += _touched_by(equation, number)
            elif number == 0 and equation.primitive.overwrites:
                versions.add(equation.outputs[0])
            elif number == 0 and equation.primitive.name in ("gather", "slice"):
                count += equation.outputs[0].size
            else:
                count += operand.size
    return count


def _touched_by(equation: Equation, number: int) -> int:
    params = equation.params
    if equation.primitive is cond:
        return max(touched(branch, number - 1) for branch in params["branches"]) if number else 1
    if equation.primitive is scan and number >= params["constants"] + params["carries"]:
        return equation.inputs[number].size
    return params.get("length", _STEPS_OF_A_WHILE) * touched(params["body"], number)


def with_marks(program: Program, lost: Iterable[Var]) -> Program:
    """`program`, whose `lost` inputs will not be there for its backward pass, with what follows
    from that noted on the programs inside it."""
    varying, equations = set(lost), []
    for equation in program.equations:
        numbers = [n for n, x in enumerate(equation.inputs) if type(x) is Var and x in varying]
        if numbers:
            varying.update(equation.outputs)
        if equation.primitive in FLOW:
            shift = equation.primitive is cond
            last = equation.params.get("constants", len(equation.inputs))
            places = frozenset(
                n - shift
                for n in numbers
                if n < last and max(_touched_by(equation, n), SMALL) < equation.inputs[n].size
            )
            if places:
                params = map_inner_programs(equation.params, lambda x, at=places: _marked(x, at))  # type: ignore[misc]
                equation = equation._replace(params=params)
        equations.append(equation)
    return Program(program.inputs, equations, program.outputs)


@remembered
def _marked(program: Program, places: frozenset[int]) -> Program:
    copy = Program(program.inputs, program.equations, program.outputs)
    copy.volatile = places
    return copy


@remembered
def prepared(program: Program, carried: range) -> Program:
    """The body of a loop or a branch, ready to be reversed. `carried`: where its carries are."""
    lost = [program.inputs[n] for n in (*carried, *program.volatile)]
    if any(each.primitive in FLOW for each in program.equations):
        return with_marks(sunk(program), lost)
    return Program(program.inputs, program.equations, program.outputs)
