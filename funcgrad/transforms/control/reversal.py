"""What reverse mode of `scan`, `while` and `cond` share: a body's two halves, and its cotangents.

Masks cross into and out of a body as boolean operands, so `where` means what it does unrolled.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.recording import evaluate
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.backward import unmasked
from funcgrad.transforms.control.bodies import remembered
from funcgrad.transforms.control.operands import Flags, either, pick, split
from funcgrad.transforms.halves import (
    APPLIED,
    DENSE,
    ZERO,
    Forms,
    Halves,
    form_of,
    pack,
    reverse_halves,
    unpack,
)


class Reversal:
    """Reverse mode of one program, for cotangents of any forms."""

    def __init__(self, program: Program, needed: Flags) -> None:
        self._program, self._needed = program, needed
        general = reverse_halves(program, needed)
        self._halves = {tuple(DENSE if active else ZERO for active in general.active): general}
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

    def halves(self, forms: Forms) -> Halves:
        if forms not in self._halves:
            self._halves[forms] = reverse_halves(self._program, self._needed, forms)
        return self._halves[forms]

    def pull(self, residuals: Sequence[Array], cotangents: Sequence[Any]) -> list[Any]:
        """The cotangent of each input, given the value of each of `self.residuals`."""
        forms, packed = pack(cotangents)
        halves, values = self.halves(forms), dict(zip(self._variables, residuals, strict=True))
        read = [values[n] for n in halves.residuals]
        return unpack(halves.forms, evaluate(halves.backward, [*read, *packed]))


@remembered
def reversal(program: Program, needed: Flags, totals: int) -> Reversal:
    """The needed ones among the first `totals` inputs become extra results.

    The cotangent of such a result is a loop's running total for that input. The step adds to it,
    so one that reads a row of a large constant does not make a whole cotangent of that size.
    """
    outputs = [*program.outputs, *pick(program.inputs[:totals], needed)]
    return Reversal(Program(program.inputs, program.equations, outputs), needed)


def widest(*forms: str) -> str:
    """The form in which cotangents of all these forms can be held."""
    return DENSE if DENSE in forms else ZERO if set(forms) <= {ZERO} else APPLIED


def packed_as(forms: Forms, cotangents: Sequence[Any], likes: Sequence[Array]) -> list[Array]:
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

    def start(self, final: Sequence[Any], rows: Forms = ()) -> tuple[Forms, list[Array], Forms]:
        """The forms that the state keeps at every step and its first operands, given the final
        carries' cotangents; and the forms in which those of the sequences' rows come out."""
        state = [None] * self.constants + list(final)
        forms = tuple(widest(form_of(cotangent)) for cotangent in state)
        while True:
            found = self.step.halves(tuple(self._of_results(forms, rows))).forms
            if (wider := tuple(map(widest, forms, found))) == forms:
                return forms, packed_as(forms, state, self.likes), found[len(forms) :]
            forms = wider

    def step_back(
        self, forms: Forms, residuals: Sequence[Array], state: Sequence[Array], rows: Any = ()
    ) -> list[Array]:
        """The next state, and then the packed cotangents of the sequences' rows."""
        found = self.step.pull(residuals, self._of_results(unpack(forms, state), rows))
        return [*packed_as(forms, found, self.likes), *pack(found[len(forms) :])[1]]
