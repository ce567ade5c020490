"""Runs a custom function's Python so that it sees only the values that its equation was given.

A rule may run long after its call, when the tracers that it closes over are gone, or in the middle
of the transform that differentiates them. So each tracer that it captures must be an operand of
the equation too, and is exchanged here for that operand's present value.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from funcgrad.core.errors import (
    EscapedTracerError,
    TracerConversionError,
    UnsupportedError,
    explain,
)
from funcgrad.core.ir import Array, Params, describe
from funcgrad.core.primitive import Primitive
from funcgrad.core.recording import RecordingTrace
from funcgrad.core.sources import attributed_to
from funcgrad.core.trace import Trace, current_trace, open_traces, untraced
from funcgrad.core.tracer import KnownTracer, Tracer


class CapturedValueError(UnsupportedError):
    """A custom function or its rule closes over a traced value that it may not use."""

    tracer: Tracer | None = None


def captured_error(name: str, value: Array) -> CapturedValueError:
    problem = (
        f"uses a traced {describe(value)} that {name} or its rule captures from an enclosing "
        "function, where the rule cannot give its derivative"
    )
    fix = "To differentiate it, pass it as an argument; otherwise apply stop_gradient beforehand."
    error = CapturedValueError(explain(problem, fix))
    error.tracer = value if isinstance(value, Tracer) else None
    return error


class IsolatingTrace(Trace):
    """Marks what derives from the operands, so that any other tracer stands out."""

    def __init__(self, name: str, replacements: Mapping[int, Array]) -> None:
        super().__init__(name)
        self.replacements = replacements

    def lift(self, value: Any) -> Any:
        return KnownTracer(self, value) if isinstance(value, Tracer) else value

    def lower(self, value: Any) -> Any:
        if not isinstance(value, Tracer):
            return value
        if value.trace is self:
            return value.value  # type: ignore[attr-defined]
        if id(value) not in self.replacements:
            raise captured_error(self.name, value)
        return self.replacements[id(value)]

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        values = list(map(self.lower, operands))
        token = current_trace.set(self.parent)
        try:
            out = primitive(*values, **params)
        finally:
            current_trace.reset(token)
        return list(map(self.lift, out)) if primitive.multiple else self.lift(out)


def is_within_reach(tracer: Tracer) -> bool:
    """Whether an operation here could take `tracer` as an operand."""
    for trace in open_traces():
        if trace is tracer.trace:
            return True
        if type(trace) is IsolatingTrace:
            return id(tracer) in trace.replacements
    return False


def isolated(
    function: Callable[..., Sequence[Any]],
    values: Sequence[Any],
    name: str,
    replacements: Mapping[int, Array],
) -> list[Any]:
    """`function(*values)`, on plain arrays and outside every trace where that is possible."""
    has_capture = False
    with attributed_to(None):
        if not replacements and _is_plain(values):
            try:
                with untraced():
                    results = list(function(*values))
                if _is_plain(results):
                    return results
            except EscapedTracerError:
                has_capture = True  # A second run, inside a trace, finds out which tracer it is.
        try:
            with IsolatingTrace(name, replacements) as trace:
                return list(map(trace.lower, function(*map(trace.lift, values))))
        except TracerConversionError as error:
            if has_capture:
                error.add_note(f"{name} captures that value: pass it as an argument.")
            raise


def _is_plain(values: Sequence[Any]) -> bool:
    """Inside a recording, even a print of constants has to wait until the program runs."""
    has_tracer = any(isinstance(value, Tracer) for value in values)
    return not has_tracer and not any(isinstance(x, RecordingTrace) for x in open_traces())
