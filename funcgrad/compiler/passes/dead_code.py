"""Drops work whose results go unused, inside loops and branches too.

_, ys, zs = scan(body, ...); return ys     ->     _, ys = scan(body without zs, ...); return ys
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import Any

from funcgrad.core.ir import Atom, Equation, Program, Var
from funcgrad.core.programs import prune, without_unread_inputs
from funcgrad.primitives import control


def drop_dead_code(program: Program, outputs: Sequence[Atom] | None = None) -> Program:
    return prune(program, outputs, _trimmed)


def _trimmed(equation: Equation, live: set[Var]) -> Equation:
    if equation.primitive not in control.FLOW:
        return equation
    wanted = {n for n, var in enumerate(equation.outputs) if var in live}
    if equation.primitive is control.cond:
        return _trim_branches(equation, sorted(wanted))
    return _trim_loop(equation, wanted)


def _at(items: Sequence[Any], places: Iterable[int]) -> tuple[Any, ...]:
    return tuple(items[place] for place in places)


def _taking(program: Program, places: Sequence[int]) -> Program:
    return Program(_at(program.inputs, places), program.equations, program.outputs)


def _trim_branches(equation: Equation, wanted: list[int]) -> Equation:
    branches = [drop_dead_code(b, _at(b.outputs, wanted)) for b in equation.params["branches"]]
    lean, read = without_unread_inputs(branches)
    inputs, outputs = tuple(compress(equation.inputs, [True, *read])), _at(equation.outputs, wanted)
    return equation._replace(inputs=inputs, outputs=outputs, params={"branches": lean})


def _trim_loop(equation: Equation, wanted: set[int]) -> Equation:
    params = dict(equation.params)
    first, count = params["constants"], params.get("carries", len(equation.outputs))
    tests = [drop_dead_code(params["test"])] if "test" in params else []
    while True:  # A carry that the body reads has to be kept up, which may read others.
        body = drop_dead_code(params["body"], _at(params["body"].outputs, sorted(wanted)))
        read = {n for n, is_read in enumerate(without_unread_inputs([body, *tests])[1]) if is_read}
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
