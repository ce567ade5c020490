"""Batching: the values of all examples are one array, whose first axis runs over the examples."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Params, Value
from funcgrad.core.primitive import Primitive
from funcgrad.core.trace import Trace
from funcgrad.core.tracer import Tracer


class BatchTracer(Tracer):
    __slots__ = ("value",)
    buffers = ("value",)

    def __init__(self, trace: Trace, value: Value) -> None:
        self.trace = trace
        self.value = value
        self.shape = value.shape[1:]
        self.dtype = value.dtype


class BatchTrace(Trace):
    size: int

    def lift(self, value: Value, is_mapped: bool) -> Value:
        return BatchTracer(self, value) if is_mapped else value

    def split(self, operands: Sequence[Any]) -> tuple[list[Value], list[bool]]:
        mapped = [type(x) is BatchTracer and x.trace is self for x in operands]
        return [x.value if own else x for x, own in zip(operands, mapped, strict=True)], mapped

    def process(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        values, mapped = self.split(operands)
        if not any(mapped):
            return self.pass_on(primitive, operands, params)
        assert primitive.batch is not None, f"{primitive} has no batching rule"
        out = primitive.batch(self.size, mapped, *values, **params)
        return list(map(self.lift, *out)) if primitive.multiple else BatchTracer(self, out)


def map_leading_axis(
    function: Callable[..., Sequence[Value]],
    size: int,
    operands: Sequence[Value],
    mapped: Sequence[bool],
) -> tuple[list[Value], list[bool]]:
    """Maps a flat function over the first axis of some operands; says which results have it."""
    with BatchTrace("vmap") as trace:
        trace.size = size
        return trace.split(function(*map(trace.lift, operands, mapped)))
