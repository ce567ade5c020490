"""Forward mode: each value carries its tangent, and nothing is kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Params, Value, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed_to, derivative_source
from funcgrad.core.trace import Trace
from funcgrad.core.tracer import KnownTracer
from funcgrad.interpreters.backward_pass import Pullback
from funcgrad.interpreters.tangents import fitted, stated_tangent
from funcgrad.interpreters.vjp import run_with_pullback, transposed


class ForwardTracer(KnownTracer):
    __slots__ = ("tangent",)
    buffers = ("value", "tangent")

    def __init__(self, trace: Trace, value: Value, tangent: Value) -> None:
        self.trace = trace
        self.value = value
        self.tangent = tangent
        self.shape = value.shape
        self.dtype = value.dtype


class ForwardTrace(Trace):
    def pair(self, value: Value, tangent: Value | None) -> Value:
        return value if tangent is None else ForwardTracer(self, value, tangent)

    def split(self, operands: Sequence[Any]) -> tuple[list[Value], list[Value | None]]:
        values, tangents = [], []
        for x in operands:
            is_own = type(x) is ForwardTracer and x.trace is self
            values.append(x.value if is_own else x)
            tangents.append(x.tangent if is_own else None)
        return values, tangents

    def process(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        values, tangents = self.split(operands)
        if all(tangent is None for tangent in tangents):
            return self.pass_on(primitive, operands, params)
        if primitive.forward is not None:
            out, tangent = primitive.forward(tangents, *values, **params)
            tangent = fitted(primitive, tangent, out)
        else:
            out = primitive(*values, **params)
            if self.tracks_sources:
                with attributed_to(derivative_source()):
                    tangent = tangent_of(primitive, tangents, out, values, params)
            else:
                tangent = tangent_of(primitive, tangents, out, values, params)
        return list(map(self.pair, out, tangent)) if primitive.multiple else self.pair(out, tangent)


def tangent_of(
    primitive: Primitive, tangents: Sequence[Any], out: Any, values: Sequence[Any], params: Params
) -> Any:
    """The tangent of `out`, the result that `primitive` has already given for `values`."""
    if not any(map(is_inexact, out if primitive.multiple else [out])):
        return fitted(primitive, None, out)
    if primitive.jvp or primitive.forward:
        return stated_tangent(primitive, tangents, out, values, params)
    tangent = (
        _from_vjp(primitive, tangents, values, params) if primitive.is_differentiable else None
    )
    return fitted(primitive, tangent, out)


def _from_vjp(primitive: Primitive, tangents: Sequence[Any], values: Any, params: Params) -> Any:
    """The transpose of the reverse rule, for a primitive that states no forward one."""
    needed = [tangent is not None for tangent in tangents]
    out, pullback = run_with_pullback(primitive, needed, values, params)
    outs = out if primitive.multiple else [out]
    inputs = [n + 1 if is_needed else 0 for n, is_needed in enumerate(needed)]
    outputs = [len(values) + 1 + n for n in range(len(outs))]
    # A tape of one step, so that broadcasts, masks and sparse cotangents are settled as ever.
    tape: list[Any] = [((), None, None), *[(x.shape, x.dtype, None) for x in (*values, *outs)]]
    step = primitive, pullback, inputs, params, None, outputs if primitive.multiple else None
    tape.append(((), None, step) if primitive.multiple else (*tape.pop()[:2], step))
    result = transposed(
        Pullback(tape, inputs, outputs), outs, list(map(is_inexact, outs)), tangents
    )
    return result if primitive.multiple else result[0]


def push_forward(
    function: Callable[..., Sequence[Value]], primals: Sequence[Value], tangents: Sequence[Any]
) -> tuple[list[Value], list[Value | None]]:
    """The results of a flat function and their tangents. None stands for zero, in and out."""
    with ForwardTrace("jvp") as trace:
        return trace.split(function(*map(trace.pair, primals, tangents)))
