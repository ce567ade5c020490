"""Finds the results of a loop or a branch that can live in the memory of one of its operands."""

from __future__ import annotations

from funcgrad.core.ir import Equation, Program, Var
from funcgrad.primitives import control

_WORTH_SHARING = 16


def carried_operands(equation: Equation) -> dict[int, int]:
    """From a result's position to that of the operand which it starts out as."""
    params = equation.params
    if equation.primitive in (control.scan, control.while_loop):
        count = params.get("carries", len(equation.outputs))
        return {place: params["constants"] + place for place in range(count)}
    if equation.primitive.name in ("update", "scatter"):
        return {0: 0}
    if equation.primitive is not control.cond:
        return {}
    results: dict[int, int] = {}
    for place, origins in enumerate(zip(*map(_origins, params["branches"]), strict=True)):
        is_agreed = origins[0] is not None and len(set(origins)) == 1
        if is_agreed and equation.outputs[place].size > _WORTH_SHARING:
            results.setdefault(origins[0] + 1, place)
    return {place: operand for operand, place in results.items()}


def _origins(program: Program) -> list[int | None]:
    """For each result, the input of which it is an updated version, if there is one."""
    origins: dict[Var, int | None] = {var: place for place, var in enumerate(program.inputs)}
    for equation in program.equations:
        for result, operand in carried_operands(equation).items():
            if type(source := equation.inputs[operand]) is Var:
                origins[equation.outputs[result]] = origins.get(source)
    return [origins.get(atom) if type(atom) is Var else None for atom in program.outputs]
