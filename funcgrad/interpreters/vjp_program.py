"""Splits reverse mode of a program into a forward program and a backward one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Program, Value, Var
from funcgrad.core.programs import prune
from funcgrad.core.recording import RecordingTrace, evaluate, record
from funcgrad.core.trace import untraced
from funcgrad.interpreters.operands import Flags, either, pick, split
from funcgrad.interpreters.programs import remembered
from funcgrad.interpreters.taping import Mode, mode
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.logic import unmasked
from funcgrad.primitives.shapes import broadcast_to

ZERO, DENSE, MASKED, APPLIED = "zero", "dense", "masked", "applied"
Forms = tuple[str, ...]
"""The form of each cotangent in a list. A masked one crosses into a program as two operands; it
is `APPLIED` if its value is already 0 where the mask is false."""


def form_of(cotangent: Any) -> str:
    if type(cotangent) is Masked:
        return APPLIED if cotangent.applied else MASKED
    return ZERO if cotangent is None else DENSE


def pack(cotangents: Sequence[Any]) -> tuple[Forms, list[Value]]:
    operands = []
    for g in cotangents:
        if type(g) is Masked:
            operands += [g.value, broadcast_to(g.mask, g.value.shape)]
        elif g is not None:
            operands.append(g)
    return tuple(map(form_of, cotangents)), operands


def unpack(forms: Forms, operands: Sequence[Value]) -> list[Any]:
    rest = iter(operands)

    def take(form: str) -> Any:
        return next(rest) if form == DENSE else Masked(next(rest), next(rest), form == APPLIED)

    return [None if form == ZERO else take(form) for form in forms]


def packed_types(forms: Forms, likes: Sequence[Array]) -> list[Var]:
    return [
        Var(like.shape, dtype)
        for form, like in zip(forms, likes, strict=True)
        for dtype in [like.dtype, np.dtype(bool)][: {ZERO: 0, DENSE: 1}.get(form, 2)]
    ]


class VjpPrograms(NamedTuple):
    forward: Program
    """From the inputs to the results, then the residuals that are not inputs."""
    backward: Program
    """From the residuals, then the packed cotangents of the results, to those of the inputs."""
    residuals: list[int]
    """A number for each residual that does not depend on `forms`. Inputs are 0, 1, and so on."""
    active: list[bool]
    """Which results depend on the needed inputs."""
    forms: Forms
    """Of the inputs' cotangents."""


def vjp_programs(
    program: Program, needed: Sequence[Any], forms: Forms | None = None, as_dense: bool = False
) -> VjpPrograms:
    """With no `forms` every active result has a dense cotangent. With `as_dense` it is given one
    of these forms, and makes that dense, so that it needs the same residuals."""
    found: list[Forms] = []
    with untraced(), RecordingTrace("vjp", outlives=True) as trace:
        inputs = list(map(trace.new_input, program.inputs))
        outs, pullback = pull_back(lambda *xs: evaluate(program, xs), inputs, needed)
        dense = tuple(DENSE if active else ZERO for active in pullback.active)
        given = forms or dense

        def backward(*operands: Value) -> list[Value]:
            cotangents = unpack(given, operands)
            if as_dense:
                cotangents = unpack(dense, packed_as(dense, cotangents, outs))
            packed = pack(pullback(cotangents, keep_masks=True))
            found.append(packed[0])
            return packed[1]

        pulled, residuals = record(backward, packed_types(given, outs), "vjp")
        defined = [*trace.inputs, *(var for each in trace.equations for var in each.outputs)]
        numbers = {var: number for number, var in enumerate(defined)}
        places = [numbers[trace.atom(residual)] for residual in residuals]
        made = [x for x, place in zip(residuals, places, strict=True) if place >= len(inputs)]
        forward, _ = trace.finish([*outs, *made])
    return VjpPrograms(prune(forward), prune(pulled), places, pullback.active, found[0])


class Reversal:
    """Reverse mode of one program, for cotangents of any forms."""

    def __init__(self, program: Program, needed: Flags) -> None:
        self._program, self._needed = program, needed
        general = vjp_programs(program, needed)
        self._by_forms = {tuple(DENSE if active else ZERO for active in general.active): general}
        self.active = tuple(general.active)
        """Which results depend on the needed inputs."""
        self.forward = general.forward
        """Its first results are those of `program`."""
        inputs, made = self.forward.inputs, iter(self.forward.outputs[len(program.outputs) :])
        self._variables: dict[int, Var] = {
            n: inputs[n] if n < len(inputs) else next(made) for n in general.residuals
        }
        self.residuals = list(self._variables.values())
        """The variables of `forward` that some backward pass may read."""

    def programs(self, forms: Forms) -> VjpPrograms:
        if forms not in self._by_forms:
            made = vjp_programs(self._program, self._needed, forms)
            # Rarely a mask needs more than was saved, such as whether an inner loop took a step.
            if not self._variables.keys() >= set(made.residuals):
                made = vjp_programs(self._program, self._needed, forms, as_dense=True)
            self._by_forms[forms] = made
        return self._by_forms[forms]

    def pull(
        self, residuals: Sequence[Value], cotangents: Sequence[Any], run: Any = evaluate
    ) -> list[Any]:
        """The cotangent of each input, given the value of each of `self.residuals`."""
        forms, packed = pack(cotangents)
        programs, values = self.programs(forms), dict(zip(self._variables, residuals, strict=True))
        read = [values[n] for n in programs.residuals]
        return unpack(programs.forms, run(programs.backward, [*read, *packed]))


def reversal(program: Program, needed: Flags, totals: int) -> Reversal:
    """The needed ones among the first `totals` inputs become extra results.

    The cotangent of such a result is a loop's running total for that input. The step adds to it,
    so one that reads a row of a large constant does not make a whole cotangent of that size.
    """
    return _reversal(program, needed, totals, mode.get())


@remembered
def _reversal(program: Program, needed: Flags, totals: int, way: Mode) -> Reversal:
    outputs = [*program.outputs, *pick(program.inputs[:totals], needed)]
    return Reversal(Program(program.inputs, program.equations, outputs), needed)


def widest(*forms: str) -> str:
    """The form in which cotangents of all these forms can be held."""
    return DENSE if DENSE in forms else ZERO if set(forms) <= {ZERO} else APPLIED


def packed_as(forms: Forms, cotangents: Sequence[Any], likes: Sequence[Array]) -> list[Value]:
    """Like `pack`, but first brings each cotangent to the form given."""

    def converted(form: str, cotangent: Any, like: Array) -> Any:
        if form == ZERO:
            return None
        value = zeros_like(like) if cotangent is None else unmasked(cotangent)
        mask = cotangent.mask if type(cotangent) is Masked else np.bool_(cotangent is not None)
        return value if form == DENSE else Masked(value, mask, applied=True)

    return pack(list(map(converted, forms, cotangents, likes)))[1]


class LoopReversal:
    """Reverse mode of a loop's body. Going back, the state is a cotangent for each constant
    (its running total) and for each carry; those that stay zero take no room."""

    def __init__(self, body: Program, needed: Sequence[Any], constants: int, carries: int) -> None:
        self.constants, self.carries = constants, carries
        self.likes = body.inputs[: constants + carries]
        self.fixed, state, rows = split(tuple(map(bool, needed)), constants, carries)
        while True:
            self.step: Reversal = reversal(body, self.fixed + state + rows, constants)
            if (wider := either(state, self.step.active[:carries])) == state:
                break
            state = wider
        self.active = list(self.step.active[: len(body.outputs)])

    def _of_results(self, state: Sequence[Any], rows: Sequence[Any]) -> list[Any]:
        totals, carried = split(state, self.constants)
        return [*carried, *rows, *pick(totals, self.fixed)]

    def start(
        self, final: Sequence[Any], rows: Forms = (), totals: Sequence[Any] | None = None
    ) -> tuple[Forms, list[Value], Forms]:
        """The forms that the state keeps at every step and its first operands, given the final
        carries' cotangents; and the forms in which those of the sequences' rows come out."""
        state = [*([None] * self.constants if totals is None else totals), *final]
        forms = tuple(widest(form_of(cotangent)) for cotangent in state)
        while True:
            found = self.step.programs(tuple(self._of_results(forms, rows))).forms
            if (wider := tuple(map(widest, forms, found))) == forms:
                return forms, packed_as(forms, state, self.likes), found[len(forms) :]
            forms = wider

    def step_back(
        self, forms: Forms, residuals: Sequence[Value], state: Sequence[Value], rows: Any = ()
    ) -> list[Value]:
        """The next state, and then the packed cotangents of the sequences' rows."""
        found = self.step.pull(residuals, self._of_results(unpack(forms, state), rows))
        return [*packed_as(forms, found, self.likes), *pack(found[len(forms) :])[1]]
