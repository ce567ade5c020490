"""Transposes a rule that its author promises is linear, and holds them to the promise.

Reverse mode at zero is the transpose of a linear map, and a wrong number for any other.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.errors import UnsupportedError
from funcgrad.core.ir import Array, Params, Program, Var, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import fingerprint, prune, used_variables
from funcgrad.core.recording import evaluate, record
from funcgrad.core.trace import untraced
from funcgrad.core.tracer import Tracer
from funcgrad.interpreters.backward_pass import Pullback
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import ReverseTrace
from funcgrad.primitives import control
from funcgrad.primitives.checks import check
from funcgrad.primitives.families import zeros_like

Flags = Sequence[Any]
"""Which values of a list depend on the linear inputs."""

_STEPPED = ("remainder", "fmod", "nextafter")
"""Their derivative is constant, and yet they are not linear."""

_CUSTOM = ("custom", "opaque")
"""Whoever applies a custom function to tangents vouches that it is linear."""

_KEPT_VERDICTS = 4096
_verdicts: dict[Hashable, list[int]] = {}


class NotLinearError(UnsupportedError):
    """Its message completes the sentence "The rule ..."."""


def _offsets(
    primitive: Primitive, flags: Flags, operands: Sequence[Array], params: Params
) -> list[int]:
    """Raises unless the operation is affine in the flagged operands; gives those that it adds."""
    likes = list(map(Var.like, operands))
    key = primitive, tuple(map(bool, flags)), fingerprint(likes), fingerprint(params)
    if (offsets := _verdicts.get(key)) is None:
        if (offsets := _examine(primitive, flags, likes, params)) is None:
            raise NotLinearError(f"applies `{primitive.name}` to them, which is not linear")
        if len(_verdicts) >= _KEPT_VERDICTS:
            _verdicts.clear()
        _verdicts[key] = offsets
    return offsets


def _examine(
    primitive: Primitive, flags: Flags, likes: list[Var], params: Params
) -> list[int] | None:
    """An operation is affine in some operands if its derivative in them does not read them."""
    if primitive.effect or not primitive.is_differentiable or primitive.name in _STEPPED:
        return None
    out_tangents: list[Any] = []

    def results(*operands: Array) -> list[Array]:
        out = primitive(*operands, **params)
        return out if primitive.multiple else [out]

    def derivative(*arrays: Array) -> list[Array]:
        operands, given = arrays[: len(likes)], arrays[len(likes) :]
        tangents = [t if flag else None for t, flag in zip(given, flags, strict=True)]
        out_tangents.extend(push_forward(results, operands, tangents)[1])
        return [out_tangent for out_tangent in out_tangents if out_tangent is not None]

    with untraced():
        program = prune(record(derivative, likes * 2, "a custom rule")[0])
    used = used_variables(program)
    is_read = [var in used for var in program.inputs[: len(likes)]]
    if any(out_tangent is None for out_tangent in out_tangents) or any(
        itertools.compress(is_read, flags)
    ):
        return None
    return [n for n, like in enumerate(likes) if is_inexact(like) and not (flags[n] or is_read[n])]


def _through_program(program: Program, flags: Flags) -> list[bool]:
    linear = set(itertools.compress(program.inputs, flags))

    def flagged(atoms: Sequence[Any]) -> list[bool]:
        return [type(atom) is Var and atom in linear for atom in atoms]

    for primitive, inputs, outputs, params, _ in program.equations:
        if outputs and any(given := flagged(inputs)):
            if not primitive.holds_programs:
                _offsets(primitive, given, inputs, params)
                linear.update(outputs)
            else:
                linear.update(itertools.compress(outputs, _through(primitive, given, params)))
    return flagged(program.outputs)


def _through(primitive: Primitive, flags: Flags, params: Params) -> Flags:
    """Raises if a loop or a branch is not linear inside, and gives the flags of its results."""
    if primitive is control.barrier:
        return flags
    if primitive is control.cond:
        sides = [_through_program(branch, flags[1:]) for branch in params["branches"]]
        return list(map(any, zip(*sides, strict=True)))
    if primitive in (control.scan, control.while_loop):
        start, body = params["constants"], params["body"]
        carries = slice(start, start + params.get("carries", len(body.outputs)))
        flags = list(map(bool, flags))
        while True:
            outs = _through_program(body, flags)
            grown = [old or new for old, new in zip(flags[carries], outs, strict=False)]
            if grown == flags[carries]:
                break
            flags[carries] = grown
        if "test" in params:
            _through_program(params["test"], flags)
        return grown + outs[len(grown) :]
    if primitive in control.INLINED and primitive.name not in _CUSTOM:
        return _through_program(params["program"], flags)
    return itertools.repeat(True)  # type: ignore[return-value]


def _may_be_nonzero(value: Array) -> bool:
    return isinstance(value, Tracer) or bool(value.any())


class _TransposingTrace(ReverseTrace):
    may_have_offset = False

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.is_plain = False  # So that every operation comes to `process`.

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        values, nodes = self.split(operands)
        if not any(nodes) or primitive.name == "debug_print":
            return super().process(primitive, operands, params)
        if primitive.name in _CUSTOM:
            # A linear function's forward rule calls the function itself, which would never end.
            if not params["rule"].has_reverse:
                return params["rule"].body(operands)
        elif primitive in control.INLINED:
            return evaluate(params["program"], operands)
        elif primitive.holds_programs:
            _through(primitive, nodes, params)
            self.may_have_offset = True
        elif any(_may_be_nonzero(values[n]) for n in _offsets(primitive, nodes, values, params)):
            self.may_have_offset = True
        with np.errstate(all="ignore"):  # The work at zero may well be 0 times infinity.
            return super().process(primitive, operands, params)


@dataclasses.dataclass(frozen=True)
class _Offset:
    blame: Callable[[str], Exception]

    def __call__(self) -> Exception:
        return self.blame("gives a result that is not zero where they are, so it is not linear")


def transpose_of(
    linear: Callable[[list[Any]], Sequence[Any]],
    likes: Sequence[Array],
    wanted: Sequence[Any],
    blame: Callable[[str], Exception],
) -> Pullback:
    """The transpose of a map between lists in which None is zero. `blame(reason)` is its error."""
    with _TransposingTrace("a custom rule") as trace:
        pairs = zip(likes, wanted, strict=True)
        inputs = [trace.watch(zeros_like(like)) if used else None for like, used in pairs]
        try:
            at_zero, nodes = trace.split(linear(inputs))
        except NotLinearError as error:
            raise blame(str(error)) from error
    for value, node in zip(at_zero, nodes, strict=True):
        if value is not None and (trace.may_have_offset or not node):
            check(np.abs(value) > 0, error=_Offset(blame))
    return trace.pullback(trace.split(inputs)[1], nodes)
