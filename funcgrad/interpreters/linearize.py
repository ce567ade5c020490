"""A trace that both runs a function and writes it down, keeping every value."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeGuard

from funcgrad.core.ir import Atom, Equation, Params, Program, Value, Var, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed_to, user_source
from funcgrad.core.trace import Trace
from funcgrad.core.tracer import KnownTracer, Tracer
from funcgrad.interpreters.jvp import push_forward, tangent_of
from funcgrad.interpreters.recomputation import asks_python, quiet, require_repeated


class LinearizeTracer(KnownTracer):
    __slots__ = ("var",)

    def __init__(self, trace: LinearizeTrace, value: Value) -> None:
        super().__init__(trace, value)
        self.var = Var.like(value)
        trace.values[self.var] = value


class LinearizeTrace(Trace):
    """Python's `if` and `while` work, and the program holds for the path that they took.

    Results with no derivative (comparisons, `floor`) are constants of that path, as under `grad`.
    """

    def __init__(self, name: str, *, outlives: bool = False) -> None:
        super().__init__(name, outlives=outlives)
        self.values: dict[Var, Value] = {}
        self.equations: list[Equation] = []
        self.inputs: list[Var] = []
        self.captured: dict[int, Var] = {}

    def watch(self, value: Value) -> LinearizeTracer:
        tracer = LinearizeTracer(self, value)
        self.inputs.append(tracer.var)
        return tracer

    def owns(self, value: Value) -> TypeGuard[LinearizeTracer]:
        return type(value) is LinearizeTracer and value.trace is self

    def value_of(self, value: Value) -> Value:
        return value.value if self.owns(value) else value

    def atom(self, value: Value) -> Atom:
        if self.owns(value):
            return value.var
        if not isinstance(value, Tracer):
            return value
        if id(value) not in self.captured:
            self.captured[id(value)] = LinearizeTracer(self, value).var
        return self.captured[id(value)]

    def follows(self, primitive: Primitive, result: Value) -> bool:
        """Whether later work on `result` is written down too."""
        return primitive.is_differentiable and is_inexact(result)

    def process(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        if not any(map(self.owns, operands)):
            return self.pass_on(primitive, operands, params)
        params = primitive.recordable(params)
        out = primitive(*map(self.value_of, operands), **params)
        tracers = [LinearizeTracer(self, x) for x in (out if primitive.multiple else [out])]
        inputs, outputs = tuple(map(self.atom, operands)), tuple(x.var for x in tracers)
        results = [x if self.follows(primitive, x) else x.value for x in tracers]
        if any(map(self.owns, results)):
            self.equations.append(Equation(primitive, inputs, outputs, params, user_source()))
        return results if primitive.multiple else results[0]

    def finish(self, results: Sequence[Value]) -> Program:
        """The program, whose inputs are the captured tracers and then the watched values.

        Its checks and prints have run already, so it leaves them out.
        """
        outputs = list(map(self.atom, results))
        equations = list(map(quiet, self.equations))
        return Program([*self.captured.values(), *self.inputs], equations, outputs)


def replay_tangents(
    program: Program, values: dict[Var, Value], tangents: Sequence[Any]
) -> list[Value | None]:
    """Forward mode for the last inputs of `program`, from the values that it has already had."""
    known = dict(zip(program.inputs[len(program.inputs) - len(tangents) :], tangents, strict=True))

    def lookup(table: dict[Var, Any], atom: Atom, otherwise: Any) -> Any:
        return table.get(atom) if type(atom) is Var else otherwise

    for equation in program.equations:
        primitive, inputs, outputs, params, source = equation
        given = [lookup(known, atom, None) for atom in inputs]
        if any(tangent is not None for tangent in given):
            outs = [values[var] for var in outputs]
            operands = [lookup(values, atom, atom) for atom in inputs]
            out = outs if primitive.multiple else outs[0]
            with attributed_to(source and source._replace(derivative=True)):
                if equation.has_effects and asks_python([equation]):
                    run = functools.partial(primitive, **params)
                    repeats, found = push_forward(run, operands, given)
                    require_repeated(outs, repeats)
                else:
                    found = tangent_of(primitive, given, out, operands, params)
            known.update(zip(outputs, found if primitive.multiple else [found], strict=True))
    return [lookup(known, atom, None) for atom in program.outputs]
