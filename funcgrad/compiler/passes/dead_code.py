"""Drops work whose results go unused, inside loops and branches too.

_, ys, zs = scan(body, ...); return ys     ->     _, ys = scan(body without zs, ...); return ys
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from funcgrad.core.ir import Atom, Equation, Program, Var
from funcgrad.core.programs import used_variables
from funcgrad.primitives import control


def drop_dead_code(program: Program, outputs: Sequence[Atom] | None = None) -> Program:
    outputs = program.outputs if outputs is None else outputs
    live = {atom for atom in outputs if type(atom) is Var}
    kept = []
    for equation in reversed(program.equations):
        if not live.isdisjoint(equation.outputs) or equation.has_effects:
            wanted = {n for n, var in enumerate(equation.outputs) if var in live}
            if equation.primitive is control.cond:
                equation = _trim_branches(equation, sorted(wanted))
            elif equation.primitive in (control.scan, control.while_loop):
                equation = _trim_loop(equation, wanted)
            kept.append(equation)
            live.update(atom for atom in equation.inputs if type(atom) is Var)
    return Program(program.inputs, kept[::-1], outputs)


def _at(items: Sequence[Any], places: Iterable[int]) -> tuple[Any, ...]:
    return tuple(items[place] for place in places)


def _read_inputs(programs: Sequence[Program]) -> set[int]:
    places = set()
    for program in programs:
        used = used_variables(program)
        places |= {n for n, var in enumerate(program.inputs) if var in used}
    return places


def _taking(program: Program, places: Sequence[int]) -> Program:
    return Program(_at(program.inputs, places), program.equations, program.outputs)


def _trim_branches(equation: Equation, wanted: list[int]) -> Equation:
    branches = [drop_dead_code(b, _at(b.outputs, wanted)) for b in equation.params["branches"]]
    read = sorted(_read_inputs(branches))
    return equation._replace(
        inputs=(equation.inputs[0], *_at(equation.inputs[1:], read)),
        outputs=_at(equation.outputs, wanted),
        params={"branches": tuple(_taking(branch, read) for branch in branches)},
    )


def _trim_loop(equation: Equation, wanted: set[int]) -> Equation:
    params = dict(equation.params)
    first, count = params["constants"], params.get("carries", len(equation.outputs))
    tests = [drop_dead_code(params["test"])] if "test" in params else []
    while True:  # A carry that the body reads has to be kept up, which may read others.
        body = drop_dead_code(params["body"], _at(params["body"].outputs, sorted(wanted)))
        read = _read_inputs([body, *tests])
        carried = {n - first for n in read if first <= n < first + count}
        if carried <= wanted:
            break
        wanted |= carried
    places = sorted(read | {first + n for n in wanted if n < count})
    params.update(body=_taking(body, places), constants=sum(n < first for n in places))
    if tests:
        params["test"] = _taking(tests[0], places)
    else:
        params["carries"] = sum(n < count for n in wanted)
    inputs, outputs = _at(equation.inputs, places), _at(equation.outputs, sorted(wanted))
    return equation._replace(inputs=inputs, outputs=outputs, params=params)
