"""A trace in which each NaN and infinity carries a mark that says what made it."""

from __future__ import annotations

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Params, Program, inner_programs, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.recording import evaluate
from funcgrad.core.sources import Source, user_source
from funcgrad.core.trace import Trace
from funcgrad.core.tracer import KnownTracer, Tracer
from funcgrad.inspection.nans.spreading import CLEAN, inherited
from funcgrad.inspection.stepping import Step, step_through
from funcgrad.inspection.text import index_of, is_finite, operation_name
from funcgrad.primitives.control import FLOW, INLINED, loop_vjp
from funcgrad.primitives.families import Elementwise


@dataclasses.dataclass
class Event:
    """The making of one entry, or several, that is not finite."""

    op: str
    source: Source | None
    inputs: Sequence[Array]
    value: Array
    index: tuple[int, ...]
    steps: tuple[int, ...] = ()
    is_elementwise: bool = False
    detail: str = ""
    """An input's name, or what NumPy complained of in work on constants."""
    sequel: Event | None = None
    """The operation that first turned this infinity into NaN."""


class MarkedTracer(KnownTracer):
    __slots__ = ("mark",)

    def __init__(self, trace: Trace, value: Array, mark: Array | None) -> None:
        super().__init__(trace, value)
        self.mark = mark


def _first(where: Array) -> tuple[int, ...]:
    return index_of(int(np.argmax(where)), np.shape(where))


class NanTrace(Trace):
    def __init__(self, follows_all: bool) -> None:
        super().__init__("find_nan")
        self.tracks_sources = self.inlines = True
        self.follows_all = follows_all
        self.events: list[Event] = []
        self.operations: dict[tuple[Any, int], set[str]] = {}
        """What each place in the code computes, to say whose derivative went wrong."""
        self._steps: tuple[int, ...] = ()
        self._complaints: dict[bool, tuple[str, Source | None, tuple[int, ...]]] = {}
        self._is_evaluating = False
        self._inner_source: Source | None = None
        """Where NumPy complained in the latest operation, which may run code of the user's."""

    def hear(self, complaint: str, _: int) -> None:
        """NumPy's error callback, which is all that we see of work on plain arrays."""
        if self._is_evaluating:
            self._inner_source = self._inner_source or user_source()
        else:
            is_nan = complaint.startswith("invalid")
            self._complaints[is_nan] = complaint, user_source(), self._steps

    def _mark(self, event: Event, where: Array, others: Array = CLEAN) -> Array:
        self.events.append(event)
        return np.where(where, len(self.events) - 1, others)

    def watch(self, value: Array, name: str) -> Array:
        if is_finite(value):
            return self._lift(value, None)
        bad = ~np.isfinite(value)
        event = Event("input", None, (), value, _first(bad), detail=name)
        return self._lift(value, self._mark(event, bad))

    def _lift(self, value: Array, mark: Array | None) -> Array:
        return MarkedTracer(self, value, mark) if self.follows_all or is_inexact(value) else value

    def split(self, x: Array) -> tuple[Array, Array | None]:
        """The value and its mark. A constant that is not finite is an event of its own."""
        if type(x) is MarkedTracer:
            return x.value, x.mark
        if isinstance(x, Tracer) or is_finite(x):
            return x, None
        bad = ~np.isfinite(x)
        index = _first(np.isnan(x) if np.isnan(x).any() else bad)
        here = "", user_source(), self._steps
        complaint, source, steps = self._complaints.get(bool(np.isnan(x[index])), here)
        return x, self._mark(Event("constant", source, (), x, index, steps, detail=complaint), bad)

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        is_followed = any(type(x) is MarkedTracer for x in operands)
        if self._is_evaluating or not (is_followed or (self.follows_all and primitive in FLOW)):
            return self.pass_on(primitive, operands, params)
        if primitive is loop_vjp:
            return evaluate(loop_vjp.on_static_shapes(**params), operands)
        if primitive in FLOW or primitive in INLINED:
            return self._look_inside(primitive, operands, params)
        params = primitive.recordable(params)
        values = [x.value if type(x) is MarkedTracer else x for x in operands]
        outs = self._evaluate(primitive, values, params)
        self._note(primitive, params, user_source())
        if not self.follows_all and not primitive.is_differentiable:
            return outs if primitive.multiple else outs[0]
        marks: Sequence[Array | None] = [None] * len(outs)
        if not all(map(is_finite, outs)):
            marks = self._marks(primitive, operands, params, outs)
        results = list(map(self._lift, outs, marks))
        return results if primitive.multiple else results[0]

    def _note(self, primitive: Primitive, params: Params, source: Source | None) -> None:
        if primitive in FLOW:
            for program in inner_programs(params):
                for each in program.equations:
                    self._note(each.primitive, each.params, each.source)
        elif source is not None and not source.derivative:
            self.operations.setdefault(source[:2], set()).add(operation_name(primitive, params))

    def _evaluate(self, primitive: Primitive, values: Sequence[Array], params: Params) -> Any:
        self._is_evaluating, self._inner_source = True, None
        try:
            out = self.pass_on(primitive, values, params)
        finally:
            self._is_evaluating = False
        return list(out) if primitive.multiple else [out]

    def _look_inside(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        if primitive in INLINED:
            return evaluate(params["program"], operands)
        is_clean = all(
            x.mark is None if type(x) is MarkedTracer else is_finite(x) for x in operands
        )
        if is_clean and not primitive.has_effects(params):
            # Stepping is slow, and most loops make nothing worth following.
            values = [x.value if type(x) is MarkedTracer else x for x in operands]
            if all(map(is_finite, outs := self._evaluate(primitive, values, params))):
                self._note(primitive, params, None)
                return [self._lift(out, None) for out in outs]
        followed = [x if isinstance(x, Tracer) else self._lift(*self.split(x)) for x in operands]
        return step_through(primitive, followed, params, self._run_step)

    def _run_step(self, body: Program, operands: Sequence[Array], step: Step | None) -> list[Array]:
        outer = self._steps
        if step is not None:
            self._steps = (*(outer[:-1] if step.replaces else outer), step.number)
        try:
            return evaluate(body, operands)
        finally:
            self._steps = outer

    def _marks(
        self, primitive: Primitive, operands: Sequence[Array], params: Params, outs: Sequence[Array]
    ) -> list[Array | None]:
        values, given = zip(*map(self.split, operands), strict=True)
        with np.errstate(all="ignore"):
            older = inherited(primitive, values, given, params, outs)

        def event(out: Array, where: Array) -> Event:
            name, source = operation_name(primitive, params), user_source()
            is_elementwise = isinstance(primitive, Elementwise)
            if source and self._inner_source:
                source = self._inner_source._replace(derivative=source.derivative)
            return Event(name, source, values, out, _first(where), self._steps, is_elementwise)

        marks: list[Array | None] = []
        had_nan = any(
            m is not None and np.isnan(x).any() for x, m in zip(values, given, strict=True)
        )
        for out, old in zip(outs, older, strict=True):
            if is_finite(out):
                marks.append(None)
                continue
            bad = ~np.isfinite(out)
            mark = np.where(bad, old, CLEAN)
            if not had_nan and (turned := np.isnan(out) & (mark != CLEAN)).any():
                for number in np.unique(mark[turned]):
                    cause = self.events[int(number)]
                    cause.sequel = cause.sequel or event(out, turned & (mark == number))
            if (new := bad & (mark == CLEAN)).any():
                mark = self._mark(event(out, new), new, mark)
            marks.append(mark)
        return marks
