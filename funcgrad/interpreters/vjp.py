"""Reverse mode, going forward: each operation runs, and leaves its pullback on a tape."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Params, Value
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import derivative_source
from funcgrad.core.trace import Trace
from funcgrad.core.tracer import KnownTracer
from funcgrad.interpreters.backward_pass import Pullback, Tape
from funcgrad.interpreters.large_arrays import SHARED_SIZE, on_threads
from funcgrad.interpreters.tangents import stated_tangent
from funcgrad.interpreters.ties import Sequels
from funcgrad.primitives.contraction import contract, product_with_pullback
from funcgrad.primitives.cotangents import moved_mask
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.reductions import SPREAD, reduce_sum
from funcgrad.primitives.slicing import WindowPullback, window

_new, _DOUBLE = object.__new__, np.float64
_ADDS, _SETS = {"add": True}, {"add": False}
_CALLS = 4096
"""A few calls of NumPy take as long to start as to go through so many elements."""


class ReverseTracer(KnownTracer):
    __slots__ = ("node",)
    node: int


class ReverseTrace(Trace):
    """A node is a position on the tape. Position 0 stands for a value that needs no cotangent."""

    def __init__(self, name: str, *, outlives: bool = False) -> None:
        super().__init__(name, outlives=outlives)
        self.tape: Tape = [((), None, None)]
        self.sequels: Sequels | None = None
        """Set once a decomposition may have had equal values."""
        self.is_plain = self.parent is None
        """Values are plain arrays, and no step needs to be written down for `sequels`."""
        self._mask_cost: float = 0
        """Of the masks of indexing and writes, in elements. NaN if a step must not be repeated."""

    def watch(self, value: Value) -> ReverseTracer:
        return self._result(value, None)

    def split(self, operands: Sequence[Any]) -> tuple[list[Value], list[int]]:
        values, nodes = [], []
        for x in operands:
            if type(x) is ReverseTracer and x.trace is self:
                values.append(x.value)
                nodes.append(x.node)
            else:
                values.append(x)
                nodes.append(0)
        return values, nodes

    # Most operations of an uncompiled gradient come to these two, so they are written out.

    def process_one(self, primitive: Any, x: Any) -> Any:
        is_ours = type(x) is ReverseTracer and x.trace is self
        if not (is_ours and self.is_plain and primitive.is_simple):
            return self.process(primitive, (x,), {})
        value, result = x.value, _new(ReverseTracer)
        is_large = value.size >= SHARED_SIZE
        result.value = out = (
            on_threads(primitive.evaluate, value) if is_large else primitive.evaluate(value)
        )
        result.shape = shape = x.shape
        result.dtype = dtype = out.dtype
        result.trace, result.node = self, len(self.tape)
        pick, _, partial = primitive.partials[0]
        self.tape.append((shape, dtype, partial, x.node, pick((value, out, None))))
        return result

    def process_two(self, primitive: Any, x: Any, y: Any) -> Any:
        if not (self.is_plain and primitive.is_simple):
            return self.process(primitive, (x, y), {})
        first = second = 0
        if type(x) is ReverseTracer and x.trace is self:
            first, x = x.node, x.value
        if type(y) is ReverseTracer and y.trace is self:
            second, y = y.node, y.value
        elif not first:
            return self.pass_on(primitive, (x, y), {})
        if type(x) is type(y) is _DOUBLE or x.size < SHARED_SIZE > y.size:
            out = primitive.evaluate(x, y)
        else:
            out = on_threads(primitive.evaluate, x, y)
        if not primitive.partials:
            return out
        result, values, tape = _new(ReverseTracer), (x, y, out, None), self.tape
        result.shape = shape = out.shape
        result.dtype = dtype = out.dtype
        result.trace, result.value, result.node = self, out, len(tape)
        one, other = primitive.partials
        if not (first and one):
            edges = (other[2], second, other[0](values)) if second and other else (None,)
            tape.append((shape, dtype) + edges)
        elif second and other:
            saved, also = one[0](values), other[0](values)
            tape.append((shape, dtype, one[2], first, saved, other[2], second, also))
        else:
            tape.append((shape, dtype, one[2], first, one[0](values)))
        return result

    def process(self, primitive: Primitive, operands: Sequence[Any], params: Params) -> Any:
        if len(operands) == 1 and type(x := operands[0]) is ReverseTracer and x.trace is self:
            if self.is_plain:
                if primitive is window:
                    if self.tape[x.node][2] is not None:
                        self._mask_cost += _CALLS + x.value.size
                    out = window.evaluate(x.value, key := params["key"])
                    pullback: Any = tuple.__new__(WindowPullback, (key, x.shape))
                    return self._result(out, (window, pullback, (x.node,), _SETS, None, None))
                if primitive is reduce_sum and len(params["axes"]) == len(x.shape) > 0:
                    return self._result(np.add.reduce(x.value, None), SPREAD, x.node, x.shape)
                if primitive.is_simple and not params:
                    return self.process_one(primitive, x)
            values, nodes = [x.value], [x.node]
        elif primitive.is_simple and self.is_plain and len(operands) == 2 and not params:
            return self.process_two(primitive, *operands)
        else:
            values, nodes = self.split(operands)
            if not any(nodes):
                return self.pass_on(primitive, operands, params)
            if primitive is contract and self.is_plain:
                out, pullback = product_with_pullback(nodes, values[0], values[1], params["labels"])
                return self._result(out, (contract, pullback, tuple(nodes), params, None, None))
        if primitive.mask is None:
            self._mask_cost += math.nan if primitive.is_differentiable else 0
        elif (primitive is gather or primitive.overwrites) and self.tape[nodes[0]][2] is not None:
            self._mask_cost += _CALLS + values[0].size
        sequel = None
        if self.sequels is not None and primitive.is_differentiable:
            sequel = self.sequels.continued_by(primitive, nodes)
            nodes = self.sequels.routed(nodes, sequel)
            if sequel is not None and primitive.overwrites:
                params = {**params, "consume": False}
        if primitive.reverse is not None:
            out, pullback = primitive.reverse(nodes, *values, **params)
        elif primitive.is_differentiable:
            out, pullback = run_with_pullback(primitive, nodes, values, params)
        else:
            return primitive(*values, **params)
        source = derivative_source() if self.tracks_sources else None
        tape = self.tape
        if not primitive.multiple:
            if out.dtype.kind not in "fc":
                return out
            if sequel is not None and self.sequels is not None:
                self.sequels.write(sequel, primitive, values, nodes, params, len(tape))
            if primitive.mask is moved_mask:  # Only this is read, and a tape need not hold more.
                params = _ADDS if params.get("add") else _SETS
            return self._result(out, (primitive, pullback, tuple(nodes), params, source, None))
        active = getattr(pullback, "active", None) or [True] * len(out)
        results = [
            self.watch(x) if is_active and x.dtype.kind in "fc" else x
            for x, is_active in zip(out, active, strict=True)
        ]
        outputs = self.split(results)[1]
        if primitive.ties is not None and primitive.ties.may_occur(out):
            pullback = self._through_ties(primitive, nodes, out, values, params, outputs)
        tape.append(((), None, (primitive, pullback, nodes, params, source, outputs)))
        return results

    def _result(self, out: Value, *step: Any) -> ReverseTracer:
        result = _new(ReverseTracer)
        result.shape = shape = out.shape
        result.dtype = dtype = out.dtype
        result.trace, result.value, result.node = self, out, len(self.tape)
        self.tape.append((shape, dtype) + step)
        return result

    def _through_ties(
        self, primitive: Any, needed: Any, out: Any, values: Any, params: Params, nodes: list[int]
    ) -> Callable[..., Any]:
        self.sequels, self.is_plain = self.sequels or Sequels(self.tape), False
        sequel = self.sequels.begin(primitive.ties, out, nodes)

        def pullback(cotangents: Sequence[Any]) -> Any:
            own, extra = cotangents[: len(out)], cotangents[len(out) :]
            if all(cotangent is None for cotangent in own):
                return ()
            splitting = sequel.splitting(extra, pull_back)
            return primitive.vjp(own, needed, out, *values, **params, splitting=splitting)

        return pullback

    def pullback(self, inputs: Sequence[int], outputs: Sequence[int]) -> Pullback:
        """Takes the tape away, so that a tracer that has escaped does not keep it alive."""
        if self.sequels is not None:
            outputs = self.sequels.routed(outputs)
        tape, self.tape, self.sequels = self.tape, [], None
        may_repeat = self.is_plain and self._mask_cost > 2 * _CALLS
        if may_repeat:  # To do without masks costs a look at each result.
            may_repeat = self._mask_cost > sum([_CALLS + math.prod(tape[n][0]) for n in inputs])
        return Pullback(tape, inputs, outputs, may_repeat)


def run_with_pullback(
    primitive: Primitive, needed: Sequence[Any], values: Sequence[Value], params: Params
) -> tuple[Any, Callable[..., Any]]:
    """Like the `reverse` rule, from whichever rule the primitive states."""
    if primitive.reverse is not None:
        return primitive.reverse(needed, *values, **params)
    out, vjp = primitive(*values, **params), primitive.vjp
    if vjp is not None:
        return out, lambda g: vjp(g, needed, out, *values, **params)

    def linear(tangents: list[Any]) -> list[Any]:
        tangent = stated_tangent(primitive, tangents, out, values, params)
        return tangent if primitive.multiple else [tangent]

    return out, lambda g: transposed(linear, values, needed, g if primitive.multiple else [g])


def transposed(
    linear: Callable[[list[Any]], Sequence[Any]],
    likes: Sequence[Array],
    wanted: Sequence[Any],
    cotangents: Sequence[Any],
) -> list[Any]:
    """Applies the transpose of `linear`, a map between lists in which None is zero.

    For a linear map, that is its reverse mode at any point, such as zero.
    """
    present: list[bool] = []

    def function(*inputs: Value) -> list[Value]:
        outs = linear([x if used else None for x, used in zip(inputs, wanted, strict=True)])
        present.extend(out is not None for out in outs)
        return [out for out in outs if out is not None]

    _, pullback = pull_back(function, list(map(zeros_like, likes)), wanted)
    return pullback([g for g, used in zip(cotangents, present, strict=True) if used], once=True)


def pull_back(
    function: Callable[..., Sequence[Value]], primals: Sequence[Value], needed: Sequence[Any]
) -> tuple[list[Value], Pullback]:
    """The results of a flat function, and the map from their cotangents to the needed inputs'."""
    with ReverseTrace("vjp") as trace:
        inputs = [
            trace.watch(x) if wanted else x for x, wanted in zip(primals, needed, strict=True)
        ]
        outs, nodes = trace.split(function(*inputs))
    return outs, trace.pullback(trace.split(inputs)[1], nodes)
