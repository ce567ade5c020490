"""A recording that can still answer Python's `if`, and the test for whether a value is known."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Atom, Params, Program, Value, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import without_effects
from funcgrad.core.recording import RecordedTracer, RecordingTrace, evaluate
from funcgrad.core.trace import Trace, open_traces, untraced
from funcgrad.core.tracer import Tracer, known_contents


def keeps_values(trace: Trace) -> bool:
    return not isinstance(trace, RecordingTrace) or (
        type(trace) is SegmentTrace and trace.runs_on_known_values
    )


def is_concrete(value: Any) -> bool:
    """Whether work on `value` would be done on its present contents, and not put in a program."""
    if not isinstance(value, Tracer):
        return True
    valued = list(itertools.takewhile(keeps_values, open_traces()))
    while isinstance(value, Tracer):
        if value.trace not in valued or (value := value.known_value()) is None:
            return False
    return True


class SegmentTracer(RecordedTracer):
    __slots__ = ()
    trace: SegmentTrace

    def known_value(self) -> Value | None:
        return self.trace.value_of(self.var)


class SegmentTrace(RecordingTrace):
    """Records a stretch of work that will run on the values that it captures, and on no others.

    So where those are known, a value that Python asks for can be computed then and there.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.runs_on_known_values = all(map(keeps_values, open_traces()))
        self.tracks_sources = self.parent is not None and self.parent.tracks_sources
        # Outside `jit`, a jitted function inside the segment stays one compiled call.
        self.inlines = self.parent is not None and self.parent.inlines
        self._values: dict[Var, Value | None] = {}
        self._evaluated = 0

    def process(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        if primitive.name == "opaque":  # Only running its body tells the types of its results.
            values: list[Any] = [self.value_of(self.atom(x)) for x in operands]
            with untraced():
                primitive(*values, **params)
        out = super().process(primitive, operands, params)
        results = [SegmentTracer(self, x.var) for x in (out if primitive.multiple else [out])]
        return results if primitive.multiple else results[0]

    def value_of(self, atom: Atom) -> Value | None:
        if type(atom) is not Var:
            return atom
        if self.is_open and self.runs_on_known_values and atom not in self._values:
            self._catch_up()
        return self._values.get(atom)

    def _catch_up(self) -> None:
        known: dict[Var, Any] = self._values
        known |= {var: known_contents(x) for x, var in self.captured.values() if var not in known}
        for equation in self.equations[self._evaluated :]:
            inputs = list({atom: None for atom in equation.inputs if type(atom) is Var})
            outs: Sequence[Any] = [None] * len(equation.outputs)
            if all(known[var] is not None for var in inputs):
                step = without_effects(Program(inputs, [equation], equation.outputs))
                with untraced():
                    outs = evaluate(step, [known[var] for var in inputs])
            known.update(zip(equation.outputs, outs, strict=True))
            self._evaluated += 1

    def finish(self, results: Sequence[Value]) -> tuple[Program, list[Value]]:
        self._values, self.runs_on_known_values = {}, False
        return super().finish(results)
