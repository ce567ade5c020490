"""Finds the operation behind a finding, by checking each alone at the values that it had."""

from __future__ import annotations

import collections
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Equation, Var, is_inexact
from funcgrad.core.programs import prune
from funcgrad.core.sources import Source
from funcgrad.inspection.checking.comparison import Finding, compare, worst
from funcgrad.inspection.checking.paths import Path
from funcgrad.inspection.checking.subjects import Subject, real_subject
from funcgrad.inspection.recorder import recording_of, replay
from funcgrad.inspection.text import Location, location, operation_name, rule_location
from funcgrad.primitives.logic import stop_gradient

_MOST_CHECKS = 300


class Culprit(NamedTuple):
    op: str
    source: Location | None
    rule: Location | None = None
    """Where the user wrote its derivative."""
    local: Finding | None = None
    """What its own check found; None for a stopped gradient or a comparison that flips."""
    choices: int = 0
    """For a choice whose path has another derivative than the function: how often it was made."""


def _culprit(equation: Equation, local: Finding | None = None) -> Culprit:
    name = operation_name(equation.primitive, equation.params)
    return Culprit(name, location(equation.source), rule_location(equation.params), local)


class _Search:
    def __init__(self, subject: Subject, finding: Finding) -> None:
        self.subject, self.finding = subject, finding
        self.modes = [*finding.subject.modes, finding.mode or "rev"]
        arrays = subject.inputs.arrays
        self.whole, self.values, _ = recording_of(
            subject.function, arrays, "gradcheck", unrolls=True
        )
        results = self.whole.outputs
        if finding.subject is subject and finding.output is not None:
            results = (results[subject.outputs.leaf_of(finding.output)],)
        self.program = prune(self.whole, results)
        self.moved = np.zeros(subject.inputs.size, bool)
        self.moved[finding.input if finding.input is not None else slice(None)] = True

    def _nearby(self, power: float) -> list[dict[Var, Array]]:
        """The values a step of `precision ** power` to either side."""
        inputs = self.subject.inputs
        move = self.moved * inputs.scales() * inputs.precision**power
        return [replay(self.whole, inputs.split(inputs.vector + side * move)) for side in (1, -1)]

    def _check(self, subject: Subject, only: np.ndarray) -> Finding | None:
        return worst(compare(subject, sorted(set(self.modes)), len(self.modes), only))

    def _suspects(self) -> Iterator[tuple[Equation, dict[int, Array]]]:
        """Equations, with the entries of their operands that the faulty input moves. The user's
        rules come first, and each line has its turn before any has a second."""
        nearby, turns, queue = self._nearby(0.25), collections.Counter[Any](), []
        for equation in self.program.equations:
            moving = {
                n: np.logical_or(*(side[x] != self.values[x] for side in nearby))
                for n, x in enumerate(equation.inputs)
                if type(x) is Var and is_inexact(x)
            }
            moving = {n: mask for n, mask in moving.items() if mask.any()}
            # These two give their value another derivative on purpose.
            if moving and equation.primitive.name not in ("stop_gradient", "solution"):
                turns[site := (equation.primitive, equation.source)] += 1
                is_ours = not equation.primitive.holds_programs and not rule_location(
                    equation.params
                )
                queue.append((turns[site] * (10 if is_ours else 1), equation, moving))
        queue.sort(key=lambda item: item[0])
        return (item[1:] for item in queue[:_MOST_CHECKS])

    def _check_alone(self, equation: Equation, moving: dict[int, Array]) -> Finding | None:
        primitive, inputs, _, params, _ = equation
        operands = [self.values[x] if type(x) is Var else x for x in inputs]

        def alone(*varied: Array) -> tuple[list[Array], list[str]]:
            given = dict(zip(moving, varied, strict=True))
            out = primitive(*[given.get(n, x) for n, x in enumerate(operands)], **params)
            outs = list(out) if primitive.multiple else [out]
            return outs, [f"result{n}" if len(outs) > 1 else "result" for n in range(len(outs))]

        names = [f"operand{n}" if len(inputs) > 1 else "operand" for n in moving]
        subject = real_subject(alone, [operands[n] for n in moving], names)
        masks = [
            mask for n, mask in moving.items() for _ in range(1 + (operands[n].dtype.kind == "c"))
        ]
        return (
            self._check(subject, subject.inputs.join(masks) != 0) if subject.outputs.size else None
        )

    def faulty_operation(self) -> Culprit | None:
        kinds = ("wrong",) if self.finding.kind == "wrong" else ("kink", "jump")
        for equation, moving in self._suspects():
            local = self._check_alone(equation, moving)
            if local and local.kind in kinds:
                return _culprit(equation, local)
        return None

    def stopped_gradient(self) -> Culprit | None:
        """Many stops are harmless, like that on the maximum in a softmax. One is at fault if the
        check passes without any, and fails with that one alone."""
        stops = {e.source: e for e in self.program.equations if e.primitive is stop_gradient}

        def fails(bypassed: Collection[Source | None]) -> bool:
            def function(*arrays: Array) -> tuple[list[Array], list[str]]:
                values = replay(self.program, arrays, bypassed)
                outs = [values[x] if type(x) is Var else x for x in self.program.outputs]
                return outs, ["result{}"] * len(outs)

            return self._check(Subject(function, self.subject.inputs), self.moved) is not None

        if not stops or fails(stops):
            return None
        return next(
            (_culprit(e) for line, e in stops.items() if fails(stops.keys() - {line})), None
        )

    def flipping_choice(self) -> Culprit | None:
        """A comparison that differs on the two sides, for `where`, `cond` or Python's `if`."""
        ahead, behind = self._nearby(0.7)
        for equation in self.whole.equations:
            if any(not is_inexact(x) and (ahead[x] != behind[x]).any() for x in equation.outputs):
                return _culprit(equation)
        return None


def _choice(finding: Finding) -> Culprit | None:
    path = Path(finding.subject)
    if (equation := path.choice_behind(finding)) is None:
        return None
    return _culprit(equation)._replace(choices=path.counts[equation.source])


def blame(subject: Subject, finding: Finding) -> Culprit | None:
    """The operation of `subject` that accounts for a wrong derivative, a kink or a jump."""
    try:
        search = _Search(subject, finding)
        if finding.kind != "wrong":
            return search.faulty_operation() or search.flipping_choice()
        return search.faulty_operation() or search.stopped_gradient() or _choice(finding)
    except (ArithmeticError, ValueError, LookupError, TypeError):
        return None  # The function fails a step away, and the finding matters more than its cause.
