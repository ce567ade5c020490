"""Turns the data embedded in a loop into inputs, so that other data can reuse its machine code."""

from __future__ import annotations

from collections.abc import Hashable

from funcgrad.core.ir import Atom, Equation, Program, Value, Var, inner_programs, is_inexact
from funcgrad.core.programs import fingerprint
from funcgrad.interpreters.operands import ClosedProgram, share_captures
from funcgrad.primitives.arithmetic import power
from funcgrad.primitives.control import FLOW, cond


def without_constants(program: Program) -> ClosedProgram:
    """Lifts arrays and floating-point numbers, from inner loops and branches too.

    Numbers count because an optimiser's parameters often reach a body as plain scalars.
    """
    lifted: dict[Hashable, tuple[Value, Var]] = {}

    def lift(atom: Atom) -> Atom:
        if type(atom) is Var or not (any(atom.strides) if atom.shape else is_inexact(atom)):
            return atom
        key = id(atom) if atom.shape else fingerprint(atom)
        return lifted.setdefault(key, (atom, Var.like(atom)))[1]

    def rewritten(equation: Equation) -> Equation:
        if equation.primitive in FLOW:
            equation = _with_inner_constants(equation)
        elif equation.primitive is power and _is_whole_or_half(equation.inputs[1]):
            return equation._replace(inputs=(lift(equation.inputs[0]), equation.inputs[1]))
        return equation._replace(inputs=tuple(map(lift, equation.inputs)))

    equations, outputs = list(map(rewritten, program.equations)), list(map(lift, program.outputs))
    inputs = [*(var for _, var in lifted.values()), *program.inputs]
    return Program(inputs, equations, outputs), [value for value, _ in lifted.values()]


def _is_whole_or_half(exponent: Atom) -> bool:
    """The compiler has quicker forms of these powers, if it can see the exponent."""
    is_real_number = type(exponent) is not Var and not exponent.shape and exponent.dtype.kind == "f"
    return is_real_number and (2 * float(exponent)).is_integer()


def _with_inner_constants(equation: Equation) -> Equation:
    primitive, inputs, _, params, _ = equation
    programs, values = share_captures(list(map(without_constants, inner_programs(params))))
    if primitive is cond:
        inputs = (inputs[0], *values, *inputs[1:])
        return equation._replace(inputs=inputs, params={"branches": tuple(programs)})
    names = [name for name, value in params.items() if type(value) is Program]
    changes = dict(zip(names, programs, strict=True), constants=params["constants"] + len(values))
    return equation._replace(inputs=(*values, *inputs), params=params | changes)
