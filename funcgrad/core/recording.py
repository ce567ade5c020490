"""Turns a function of arrays into a program, and runs a program as a function of arrays."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Array, Atom, Equation, Params, Program, Value, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed, attributed_to, user_source
from funcgrad.core.trace import Trace, check_alive
from funcgrad.core.tracer import Tracer


class RecordedTracer(Tracer):
    __slots__ = ("var",)

    def __init__(self, trace: Trace, var: Var) -> None:
        self.trace = trace
        self.var = var
        self.shape = var.shape
        self.dtype = var.dtype


class RecordingTrace(Trace):
    """Writes down every operation on any tracer, knowing only shapes and dtypes.

    Tracers of enclosing traces become extra inputs, so that a branch's work stays in the branch.
    """

    def __init__(self, name: str, *, outlives: bool = False) -> None:
        super().__init__(name, outlives=outlives)
        self.tracks_sources = self.inlines = True
        self.equations: list[Equation] = []
        self.inputs: list[Var] = []
        self.captured: dict[int, tuple[Tracer, Var]] = {}

    def new_input(self, like: Array) -> Tracer:
        self.inputs.append(Var.like(like))
        return RecordedTracer(self, self.inputs[-1])

    def atom(self, value: Value) -> Atom:
        if not isinstance(value, Tracer):
            return value
        if value.trace is self:
            return value.var  # type: ignore[attr-defined]
        if id(value) not in self.captured:
            self.admit(value)
            self.captured[id(value)] = value, Var.like(value)
        return self.captured[id(value)][1]

    def admit(self, tracer: Tracer) -> None:
        """Called once for each tracer of another trace that the function uses."""
        check_alive(tracer)

    def process(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        params = primitive.recordable(params)
        inputs = tuple(map(self.atom, operands))
        types = primitive.infer(*inputs, **params)
        outputs = tuple(map(Var.like, types if primitive.multiple else [types]))
        self.equations.append(Equation(primitive, inputs, outputs, params, user_source()))
        results = [RecordedTracer(self, var) for var in outputs]
        return results if primitive.multiple else results[0]

    def finish(self, results: Sequence[Value]) -> tuple[Program, list[Value]]:
        """The program, and the captured tracers that it takes before its own inputs."""
        outputs = list(map(self.atom, results))
        inputs = [var for _, var in self.captured.values()] + self.inputs
        captured: list[Value] = [tracer for tracer, _ in self.captured.values()]
        return Program(inputs, self.equations, outputs), captured


def record(
    function: Callable[..., Sequence[Value]],
    likes: Sequence[Array],
    name: str,
    *,
    outlives: bool = False,
) -> tuple[Program, list[Value]]:
    """Traces `function(*arrays) -> arrays` on the types of `likes`; see `RecordingTrace.finish`."""
    with RecordingTrace(name, outlives=outlives) as trace:
        return trace.finish(function(*map(trace.new_input, likes)))


def evaluate(program: Program, arguments: Sequence[Value]) -> list[Value]:
    """Calls each equation's primitive, so that the open traces see the whole program."""
    values = dict(zip(program.inputs, arguments, strict=True))
    last_use = {
        atom: position
        for position, equation in enumerate(program.equations)
        for atom in (*equation.outputs, *equation.inputs)
        if type(atom) is Var
    }
    last_use.update((atom, -1) for atom in program.outputs if type(atom) is Var)
    with attributed_to(outer := attributed.get()):
        for position, (primitive, inputs, outputs, params, source) in enumerate(program.equations):
            attributed.set(source or outer)
            result = primitive(*[values[x] if type(x) is Var else x for x in inputs], **params)
            values.update(zip(outputs, result if primitive.multiple else [result], strict=True))
            for atom in (*inputs, *outputs):
                if type(atom) is Var and last_use[atom] == position:
                    values.pop(atom, None)
    return [values[atom] if type(atom) is Var else atom for atom in program.outputs]
