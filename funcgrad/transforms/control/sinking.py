"""Before reverse mode: copies into a branch the cheap work whose derivative only it needs.

    d = x[i] - x[j]; if d < 1: use(d)     ->     d = x[i] - x[j]; if d < 1: use(x[i] - x[j])

The backward pass then adds to the cotangent of `x` only where the branch was taken.
"""

from __future__ import annotations

import collections

from funcgrad.core.ir import Equation, Program, Var, is_inexact
from funcgrad.core.programs import prune, used_variables
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.programs import staged
from funcgrad.primitives.control import cond
from funcgrad.transforms.control.residuals import is_cheap

_MOST_ELEMENTS, _FARTHEST = 16, 200


def sunk(program: Program) -> Program:
    equations = list(program.equations)
    for position in reversed(range(len(equations))):
        if equations[position].primitive is cond:
            for number in range(len(equations[position].params["branches"])):
                if moved := _movable(program, equations, position, number):
                    equations[position] = _with_copies(equations[position], moved)
    return prune(Program(program.inputs, equations, program.outputs))


def _movable(
    program: Program, equations: list[Equation], position: int, number: int
) -> list[Equation]:
    choice = equations[position]
    uses = collections.Counter(x for x in program.outputs if type(x) is Var)
    for each in equations:
        if any(map(is_inexact, each.outputs)):  # A comparison passes no derivative on.
            uses.update(x for x in each.inputs if type(x) is Var)
    readers = [
        [var in used_variables(branch) for var in branch.inputs]
        for branch in choice.params["branches"]
    ]
    own = collections.Counter(
        x
        for x, *is_read in zip(choice.inputs[1:], *readers, strict=True)
        if type(x) is Var and is_read[number] and sum(is_read) == 1
    )
    moved: list[Equation] = []
    overwritten: set[Var] = set()
    for each in reversed(equations[max(position - _FARTHEST, 0) : position]):
        operands = [x for x in each.inputs if type(x) is Var]
        if each.primitive.overwrites or each.primitive.multiple:
            overwritten.update(x for x in operands if x.size > _MOST_ELEMENTS)
        elif own[out := each.outputs[0]] == uses[out] > 0 and overwritten.isdisjoint(operands):
            is_light = is_cheap(each) or each.primitive.name in ("sqrt", "sum", "contract")
            if is_inexact(out) and out.size <= _MOST_ELEMENTS and is_light:
                moved.append(each)
                own.update(operands)
    is_worth_it = any(each.primitive.name == "gather" for each in moved)
    return moved[::-1] if is_worth_it else []


def _with_copies(choice: Equation, moved: list[Equation]) -> Equation:
    made = {each.outputs[0] for each in moved}
    read = [x for each in moved for x in each.inputs if type(x) is Var]
    kept = [x for x in choice.inputs[1:] if type(x) is Var]
    operands = [x for x in dict.fromkeys([*kept, *read]) if x not in made]
    before = Program(operands, moved, choice.inputs[1:])
    branches = tuple(
        staged(lambda *xs, branch=branch: evaluate(branch, evaluate(before, xs)), operands)
        for branch in choice.params["branches"]
    )
    return choice._replace(inputs=(choice.inputs[0], *operands), params={"branches": branches})
