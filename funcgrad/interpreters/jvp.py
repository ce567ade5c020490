"""Forward mode: each value carries its tangent, and nothing is kept."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Array, Params, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed_to, derivative_source
from funcgrad.core.trace import Trace
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import broadcast_to


class ForwardTracer(Tracer):
    __slots__ = ("tangent", "value")
    buffers = ("value", "tangent")

    def __init__(self, trace: Trace, value: Array, tangent: Array) -> None:
        self.trace = trace
        self.value = value
        self.tangent = tangent
        self.shape = value.shape
        self.dtype = value.dtype

    def known_value(self) -> Array:
        return self.value


class ForwardTrace(Trace):
    def pair(self, value: Array, tangent: Array | None) -> Array:
        return value if tangent is None else ForwardTracer(self, value, tangent)

    def split(self, operands: Sequence[Array]) -> tuple[list[Array], list[Array | None]]:
        values, tangents = [], []
        for x in operands:
            is_own = type(x) is ForwardTracer and x.trace is self
            values.append(x.value if is_own else x)
            tangents.append(x.tangent if is_own else None)
        return values, tangents

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        values, tangents = self.split(operands)
        if all(tangent is None for tangent in tangents):
            return self.pass_on(primitive, operands, params)
        if primitive.forward is not None:
            out, tangent = primitive.forward(tangents, *values, **params)
            tangent = _fitted(primitive, tangent, out)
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
        tangent = None
    elif primitive.jvp is not None:
        tangent = primitive.jvp(tangents, out, *values, **params)
    elif primitive.forward is not None:
        tangent = primitive.forward(tangents, *values, **params)[1]
    elif primitive.is_differentiable:
        from funcgrad.interpreters.transposition import jvp_from_vjp

        tangent = jvp_from_vjp(primitive, tangents, values, params)
    else:
        tangent = None
    return _fitted(primitive, tangent, out)


def _fitted(primitive: Primitive, tangent: Any, out: Any) -> Any:
    """Rules leave it to us to give a tangent its value's shape and dtype."""
    if primitive.multiple:
        return list(map(_fit, tangent or [None] * len(out), out))
    return _fit(tangent, out)


def _fit(tangent: Array | None, value: Array) -> Array | None:
    if tangent is None or not is_inexact(value):
        return None
    if tangent.dtype is not value.dtype:
        tangent = cast(tangent, value.dtype)
    return broadcast_to(tangent, value.shape)


def push_forward(
    function: Callable[..., Sequence[Array]], primals: Sequence[Array], tangents: Sequence[Any]
) -> tuple[list[Array], list[Array | None]]:
    """The results of a flat function and their tangents. None stands for zero, in and out."""
    with ForwardTrace("jvp") as trace:
        return trace.split(function(*map(trace.pair, primals, tangents)))
