"""Runs a function and writes down every operation, with every value."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from funcgrad.core.errors import TracerConversionError, UnsupportedError
from funcgrad.core.ir import Array, Atom, Equation, Params, Program, Var, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.recording import evaluate
from funcgrad.core.sources import Source
from funcgrad.inspection.naming import label_primitive
from funcgrad.inspection.stepping import step_through
from funcgrad.interpreters.linearize import LinearizeTrace
from funcgrad.primitives.checks import check_primitive
from funcgrad.primitives.control import FLOW, call
from funcgrad.primitives.logic import stop_gradient

Result = TypeVar("Result")

_UNROLLED_EQUATIONS = 20_000
"""Loops that would take a recording past this size are kept whole."""


def following_all_if_possible(run: Callable[[bool], Result]) -> Result:
    """`run(True)` also follows comparisons, integers and stopped gradients. `grad` lets a function
    turn those into plain values; for one that does, `run(False)` follows only what `grad` does."""
    try:
        return run(True)
    except (TracerConversionError, UnsupportedError):
        pass
    return run(False)


def is_transparent(primitive: Primitive) -> bool:
    """Whether its program alone gives both its value and its derivative."""
    return primitive is call or primitive.name == "checkpoint"


class Recorder(LinearizeTrace):
    def __init__(self, name: str, follows_all: bool, unrolls: bool) -> None:
        super().__init__(name, outlives=True)
        self.tracks_sources = self.inlines = True
        self.follows_all = follows_all
        self.unrolls = unrolls
        self.labels: list[tuple[str, Atom]] = []

    def label_constant(self, label: str, value: Any) -> None:
        if (array := np.array(value)).dtype.kind in "biufc":
            self.labels.append((label, array))

    def follows(self, primitive: Primitive, result: Array) -> bool:
        return self.follows_all or super().follows(primitive, result)

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        if primitive is check_primitive and not self.unrolls:
            # Graphs need it to know which comparisons to leave out.
            self.equations.append(Equation(primitive, tuple(map(self.atom, operands)), (), params))
        if primitive.holds_programs and any(map(self.owns, operands)):
            if primitive is label_primitive:
                self.labels.append((params["label"], operands[0].var))
                return list(operands)
            if is_transparent(primitive):
                return evaluate(params["program"], operands)
            if primitive in FLOW and self._has_room(params):
                return step_through(primitive, operands, params, lambda p, xs, _: evaluate(p, xs))
        return super().process(primitive, operands, params)

    def _has_room(self, params: Params) -> bool:
        size = params.get("length", 1) * len(params.get("body", ()))
        return self.unrolls and len(self.equations) + size < _UNROLLED_EQUATIONS


class Recording(NamedTuple):
    program: Program
    values: dict[Var, Array]
    labels: list[tuple[str, Atom]]


def recording_of(
    function: Callable[..., Sequence[Array]],
    inputs: Sequence[Array],
    name: str,
    *,
    unrolls: bool = False,
) -> Recording:
    """Records a flat function. With `unrolls`, loops and branches leave only their operations."""

    def run(follows_all: bool) -> Recording:
        with Recorder(name, follows_all, unrolls) as trace, np.errstate(all="ignore"):
            watched = list(map(trace.watch, inputs))
            given = [x if follows_all or is_inexact(x) else x.value for x in watched]
            program = trace.finish(function(*given))
        return Recording(program, trace.values, trace.labels)

    return following_all_if_possible(run)


def replay(
    program: Program,
    arguments: Sequence[Array],
    bypassed: Collection[Source | None] = (),
    chosen: Mapping[Var, Array] | None = None,
) -> dict[Var, Array]:
    """Every value of the program. `stop_gradient` does nothing at the `bypassed` lines, and the
    `chosen` values stay as they are."""
    values = dict(zip(program.inputs, arguments, strict=True))
    for primitive, inputs, outputs, params, source in program.equations:
        operands = [values[x] if type(x) is Var else x for x in inputs]
        is_bypassed = primitive is stop_gradient and source in bypassed
        result = operands[0] if is_bypassed else primitive(*operands, **params)
        values.update(zip(outputs, result if primitive.multiple else [result], strict=True))
        values.update((x, chosen[x]) for x in outputs if chosen and x in chosen)
    return values
