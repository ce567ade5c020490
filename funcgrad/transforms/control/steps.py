"""What a loop saves at each step for its backward pass, and how that gets the rest back."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import used_variables
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import split
from funcgrad.interpreters.vjp_program import LoopReversal
from funcgrad.transforms.control.residuals import restoring, values_to_save
from funcgrad.transforms.control.volatility import prepared

BUDGET = 1 << 29
"""Bytes. A loop that would save more is recomputed from checkpoints."""


def byte_count(values: Sequence[Array]) -> int:
    return sum(x.size * x.dtype.itemsize for x in values)


class SavedSteps(LoopReversal):
    def __init__(
        self, body: Program, needed: Sequence[Any], constants: int, carries: int, steps: int = 1
    ) -> None:
        super().__init__(
            prepared(body, range(constants, constants + carries)), needed, constants, carries
        )
        self.program = program = self.step.forward
        self.results = program.outputs[: len(body.outputs)]
        fixed, state, rows = split(program.inputs, constants, carries)
        self.counters = _counters(program, state)
        """By its place among the carries, what each step adds to a counter. None is saved."""
        invariant = [x for n, x in enumerate(fixed) if n not in body.volatile]
        counted = [state[n] for n in self.counters]
        self.saved = values_to_save(
            program,
            self.step.residuals,
            lost=[x for x in (*fixed, *state) if x not in {*invariant, *counted}],
            invariant=invariant,
            stored=self.results[carries:],
            steps=steps,
        )
        kept = [x if x in invariant else Var.like(x) for x in fixed]
        restore = restoring(program, [*kept, *counted, *rows, *self.saved], self.step.residuals)
        unread = {*counted} - used_variables(restore)
        self.counters = {n: x for n, x in self.counters.items() if state[n] not in unread}
        inputs = [x for x in restore.inputs if x not in unread]
        self._restore = Program(inputs, restore.equations, restore.outputs)

    def origins(self, state: Sequence[Array]) -> list[Array]:
        """The first values of the counters."""
        return [state[n] for n in self.counters]

    def residuals(self, shared: Sequence[Array], number: Array, kept: Sequence[Array]) -> Any:
        """Of the step of this number, from the constants and the origins, and from that step's
        rows and saved values."""
        fixed, origins = split(shared, self.constants)
        pairs = zip(origins, self.counters.values(), strict=True)
        counted = [origin + stride * number.astype(origin.dtype) for origin, stride in pairs]
        return evaluate(self._restore, [*fixed, *counted, *kept])


def _counters(program: Program, state: Sequence[Var]) -> dict[int, Array]:
    sums = {each.outputs[0]: each.inputs for each in program.equations if each[0].name == "add"}
    found = {}
    for place, (var, result) in enumerate(zip(state, program.outputs, strict=False)):
        if var.dtype.kind == "i" and not var.shape and type(result) is Var and result in sums:
            first, stride = sums[result]
            if first is var and type(stride) is not Var:
                found[place] = stride
    return found
