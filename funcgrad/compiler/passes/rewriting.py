"""Runs a program through rewrite rules, folding constants and merging common subexpressions.

    b = sin(a); c = sin(a); d = add(2, 3)     ->     b = sin(a); c is b; d is 5

A rule is `rule(*operands, **params)`, written like a composite. It returns its replacement for the
results, or NotImplemented. What it calls is rewritten in turn.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Equation, Params, Program, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import fingerprint, map_inner_programs
from funcgrad.core.recording import RecordedTracer, RecordingTrace, evaluate
from funcgrad.core.trace import untraced
from funcgrad.primitives import control

Rewrite = Callable[..., Any]
GeneralRewrite = Callable[[Primitive, Sequence[Array], Params], Any]

_RULES: dict[str, list[Rewrite]] = {}
GENERAL_RULES: list[GeneralRewrite] = []
"""Tried first, in order, on every equation. `pipeline` lists them."""
_COMPARED_BY_VALUE = 256


def rewrites(*names: str) -> Callable[[Rewrite], Rewrite]:
    """Registers a rule for the primitives of these names."""

    def register(rule: Rewrite) -> Rewrite:
        for name in names:
            _RULES.setdefault(name, []).append(rule)
        return rule

    return register


def made_by(x: Array, name: str) -> tuple[list[Array], Params] | None:
    """The operands and parameters of the equation behind `x`, if its primitive has this name."""
    if type(x) is not RecordedTracer:
        return None
    equation = x.trace.producers.get(x.var)  # type: ignore[attr-defined]
    if equation is None or equation.primitive.name != name:
        return None
    inputs = equation.inputs
    return [RecordedTracer(x.trace, y) if type(y) is Var else y for y in inputs], equation.params


def is_constant(x: Array) -> bool:
    return type(x) is not RecordedTracer


class _Rewriter(RecordingTrace):
    def __init__(self) -> None:
        super().__init__("jit")
        self.producers: dict[Var, Equation] = {}
        self._results: dict[Hashable, Any] = {}

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        if primitive in control.INLINED:
            return evaluate(params["program"], operands)
        params = primitive.recordable(params)
        if primitive.holds_programs or (primitive.effect and primitive.name != "check"):
            return self._rewritten(primitive, operands, params)
        key = primitive, *map(_identity, operands), fingerprint(params) if params else None
        try:
            known = self._results.get(key)
        except TypeError:  # Parameters that cannot be hashed, as a callback's may be.
            return self._rewritten(primitive, operands, params)
        if known is None:
            # The operands are kept, so that the id of a large constant is not used again.
            known = self._results[key] = self._rewritten(primitive, operands, params), operands
        return known[0]

    def _rewritten(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        for general in GENERAL_RULES:
            if (result := general(primitive, operands, params)) is not NotImplemented:
                return result
        for rule in _RULES.get(primitive.name, ()):
            if (result := rule(*operands, **params)) is not NotImplemented:
                return result
        if primitive in control.FLOW:
            params = map_inner_programs(params, rewrite)
        result = super().process(primitive, operands, params)
        self.producers.update(dict.fromkeys(self.equations[-1].outputs, self.equations[-1]))
        return result


def _identity(x: Any) -> Hashable:
    if type(x) is RecordedTracer:
        return x.var
    is_small = x.size <= _COMPARED_BY_VALUE or not any(x.strides)
    return fingerprint(x) if is_small else id(x)


def rewrite(program: Program) -> Program:
    with untraced(), np.errstate(all="ignore"), _Rewriter() as trace:
        return trace.finish(evaluate(program, list(map(trace.new_input, program.inputs))))[0]
