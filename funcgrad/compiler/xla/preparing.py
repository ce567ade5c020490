"""Leaves in a program only control flow, checks, and what is lowered or called back.

b = checkpoint(a, program={sin}); c = det(a)     ->     b = sin(a); d = lu(a); ...
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.passes.dead_code import drop_dead_code
from funcgrad.compiler.xla.table import EXPANSIONS
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array, Params, Program
from funcgrad.core.primitive import Primitive
from funcgrad.core.recording import RecordingTrace, evaluate
from funcgrad.core.trace import untraced
from funcgrad.primitives import control
from funcgrad.primitives.families import zeros_like


class _Expander(RecordingTrace):
    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        if primitive in control.INLINED:
            return evaluate(params["program"], operands)
        if primitive is control.loop_vjp:
            return evaluate(control.loop_vjp.on_static_shapes(**params), operands)
        if primitive in control.FLOW:
            params = {key: _expanded_parameter(value) for key, value in params.items()}
        elif operands and not any(x.size for x in operands) and not primitive.has_effects(params):
            return primitive.evaluate(*map(zeros_like, operands), **params)
        elif primitive.name in EXPANSIONS:
            return EXPANSIONS[primitive.name](*operands, **params)
        return super().process(primitive, operands, params)


def _expanded_parameter(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_expanded_parameter, value))
    return _expanded(value) if type(value) is Program else value


def _expanded(program: Program) -> Program:
    with untraced(), np.errstate(all="ignore"), _Expander("jit") as trace:
        return trace.finish(evaluate(program, list(map(trace.new_input, program.inputs))))[0]


def prepared(program: Program) -> Program:
    program = drop_dead_code(_expanded(program))
    _refuse_long_doubles(program)
    return program


def _refuse_long_doubles(program: Program) -> None:
    places = [
        ((*each.inputs, *each.outputs), each.source) for each in control.equations_within(program)
    ]
    for atoms, source in [*places, ((*program.inputs, *program.outputs), None)]:
        if any(x.dtype.char in "gG" for x in atoms):
            problem = "uses long doubles, which XLA does not have"
            raise UnsupportedError(explain(problem, "Use float64, or leave out `device`.", source))
