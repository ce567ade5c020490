"""Runs a function that closes over traced values on their contents, so that SciPy can call it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Array, Params, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.trace import Trace, untraced
from funcgrad.core.tracer import KnownTracer, Tracer
from funcgrad.interpreters.segments import is_concrete, open_traces
from funcgrad.primitives.logic import stop_gradient


class UnknownValueError(Exception):
    """A value is traced by `jit`, `vmap` or a loop, and so has no contents."""


def with_value(value: Array, finer: Array) -> Array:
    """`value`, with the derivatives of `finer`."""
    return value + (finer - stop_gradient(finer))


class Detacher:
    """Numbers the tracers of the traces around it as it meets them, and keeps their contents."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.outer = set(open_traces())
        self.contents: list[Array] = []
        self.differentiating: set[Trace] = set()
        self._numbers: dict[int, tuple[int, Tracer]] = {}

    def plain(self, value: Array) -> Array:
        if not is_concrete(value):
            raise UnknownValueError
        while isinstance(value, Tracer):
            self.differentiating.add(value.trace)
            value = value.known_value()
        return value

    def number(self, tracer: Tracer) -> int:
        if id(tracer) not in self._numbers:
            self.contents.append(self.plain(tracer))
            self._numbers[id(tracer)] = len(self._numbers), tracer
        return self._numbers[id(tracer)][0]

    def run(
        self,
        function: Callable[[Array, Array], Array],
        t: Array,
        y: Array,
        parameter: Callable[[int], Array] | None = None,
    ) -> Array:
        """`function(t, y)`, in which `parameter(n)` stands in for tracer number n."""
        with _SubstitutingTrace(self, parameter or self.contents.__getitem__) as trace:
            return trace.substituted(function(t, y))


class _SubstitutingTrace(Trace):
    def __init__(self, detacher: Detacher, parameter: Callable[[int], Array]) -> None:
        super().__init__(detacher.name)
        self.tracks_sources = self.inlines = False
        self.detacher, self.parameter = detacher, parameter
        self.stand_ins: dict[int, Array] = {}

    def substituted(self, value: Array) -> Array:
        if not isinstance(value, Tracer):
            return value
        if value.trace not in self.detacher.outer:
            return value.known_value() if value.trace is self else value
        if (number := self.detacher.number(value)) not in self.stand_ins:
            self.stand_ins[number] = self.parameter(number)
        return self.stand_ins[number]

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        values = list(map(self.substituted, operands))
        params = primitive.recordable(params)  # A tracer's contents are not ours to overwrite.
        if any(isinstance(value, Tracer) for value in values):
            return self.pass_on(primitive, values, params)
        with untraced():
            out = primitive(*values, **params)
        if not primitive.is_differentiable or not any(isinstance(x, Tracer) for x in operands):
            return out
        return list(map(self._marked, out)) if primitive.multiple else self._marked(out)

    def _marked(self, value: Array) -> Array:
        """Should the function keep it for a later call, that is an error, not a lost derivative."""
        return KnownTracer(self, value) if is_inexact(value) else value
