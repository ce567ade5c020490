"""Runs a function that closes over traced values on their contents, so that SciPy can call it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Array, Params, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.trace import Trace, current_trace, open_traces, untraced
from funcgrad.core.tracer import KnownTracer, Tracer
from funcgrad.interpreters.segments import is_concrete
from funcgrad.primitives.logic import stop_gradient


class UnknownValueError(BaseException):
    """A value is traced by `jit`, `vmap` or a loop, and so has no contents.

    It passes through the user's function, whose `except Exception` must not stop it.
    """


def with_value(value: Array, finer: Array) -> Array:
    """`value`, with the derivatives of `finer`."""
    return value + (finer - stop_gradient(finer))


class Storing:
    """A function that may keep what it computes, as a model's method does on its object.

    The stores that `traceable` code makes inside a solver's traces are undone. So once the solver
    has ended, a function that has made any is called again, where the solver has ended.
    """

    def __init__(self, function: Callable[..., Any], keep: Any = None) -> None:
        self.function, self.has_stored = function, False
        self._outer, self._keep = current_trace.get(), keep
        self.first: Any = None
        """`keep` of the result of the first call whose stores stay."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self.function(*args, **kwargs)
        if (trace := current_trace.get()) is self._outer:
            self.first = self._keep(result) if self._keep and self.first is None else self.first
        elif trace and trace.journal:
            self.has_stored |= bool(trace.journal.entries)
        return result


class Detacher:
    """Numbers the tracers of the traces around it as it meets them, and keeps their contents."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.outer = set(open_traces())
        self.contents: list[Array] = []
        self.differentiating: set[Trace] = set()
        self._numbers: dict[int, tuple[int, Tracer]] = {}
        self._host = next((x for x in open_traces() if type(x) is _SubstitutingTrace), None)

    @property
    def orders(self) -> int:
        """How many derivatives may be taken. Another solver's search for values takes none."""
        host = self._host
        if host is None or not host.is_plain:
            return len(self.differentiating)
        return len(self.differentiating - host.detacher.outer - {host})

    @property
    def tracers(self) -> list[Tracer]:
        return [tracer for _, tracer in self._numbers.values()]

    def marked(self, value: Array) -> Array:
        """A result that depends on tracers, where there are no `orders`."""
        assert self._host is not None
        host = self._host.detacher
        host.differentiating |= self.differentiating & host.outer
        return self._host.marked(value)

    def plain(self, value: Array) -> Array:
        if not is_concrete(value):
            raise UnknownValueError
        while isinstance(value, Tracer):
            self.differentiating.add(value.trace)
            value = value.known_value()
        return value

    def contents_of(self, value: Array) -> Array:
        """`plain`, and the value gets a number."""
        return self.contents[self.number(value)] if isinstance(value, Tracer) else value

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
        with self.substituting(parameter) as trace:
            return trace.substituted(function(t, y))

    def substituting(self, parameter: Callable[[int], Array] | None = None) -> _SubstitutingTrace:
        return _SubstitutingTrace(self, parameter)


class _SubstitutingTrace(Trace):
    def __init__(self, detacher: Detacher, parameter: Callable[[int], Array] | None) -> None:
        super().__init__(detacher.name)
        self.tracks_sources = self.inlines = False
        self.detacher, self.is_plain = detacher, parameter is None
        self.parameter = parameter or detacher.contents.__getitem__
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
        return list(map(self.marked, out)) if primitive.multiple else self.marked(out)

    def marked(self, value: Array) -> Array:
        """Should the function keep it for a later call, that is an error, not a lost derivative."""
        return KnownTracer(self, value) if is_inexact(value) else value
