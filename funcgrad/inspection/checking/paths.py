"""Compares a function with the path that it took, whose derivative is the one that is computed.

A path is the function's record with every choice fixed: each comparison, index and rounding. Where
the two part in proportion to the step, the path has another derivative than the function.
"""

from __future__ import annotations

import collections
import itertools

import numpy as np

from funcgrad.core.ir import Equation, Var, is_inexact
from funcgrad.inspection.checking.comparison import Finding
from funcgrad.inspection.checking.subjects import Subject
from funcgrad.inspection.recorder import recording_of, replay
from funcgrad.primitives.logic import stop_gradient

_STEPS = (1e-8, 1e-6, 1e-4, 1e-2, 0.05)
_LONG_STEPS = (0.05, 0.3)
_FRACTIONS = (1, -1, 0.5, -0.5, 0.25, -0.25)
_MOST_ENTRIES = 16


def _is_choice(equation: Equation) -> bool:
    is_smooth = equation.primitive.is_differentiable and any(map(is_inexact, equation.outputs))
    return not is_smooth and equation.primitive is not stop_gradient


class Path:
    def __init__(self, subject: Subject) -> None:
        self.subject, self.scales = subject, subject.inputs.scales()
        self.program, values, _ = recording_of(
            subject.function, subject.inputs.arrays, "gradcheck", unrolls=True
        )
        self.choices = list(filter(_is_choice, self.program.equations))
        self.chosen = {x: values[x] for equation in self.choices for x in equation.outputs}
        self.counts = collections.Counter(equation.source for equation in self.choices)

    def apart(self, move: np.ndarray) -> np.ndarray:
        """The function's results less the path's, a `move` away, or 0 where that is rounding."""
        inputs, outputs = self.subject.inputs, self.subject.outputs
        values = replay(self.program, inputs.split(inputs.vector + move), chosen=self.chosen)
        on_path = outputs.join([values[x] if type(x) is Var else x for x in self.program.outputs])
        gap = self.subject.value(inputs.vector + move) - on_path
        return np.where(np.abs(gap) > 100 * outputs.precision * np.abs(on_path), gap, 0)

    def first_changed(self, move: np.ndarray) -> Equation | None:
        inputs = self.subject.inputs
        values = replay(self.program, inputs.split(inputs.vector + move))
        for equation in self.choices:
            if any(np.any(values[x] != self.chosen[x]) for x in equation.outputs):
                return equation
        return None

    def choice_behind(self, finding: Finding) -> Equation | None:
        """A choice that changes a step away, if leaving the path accounts for what was found."""
        direction = self.scales if finding.input is None else self.along(finding.input)
        is_entry = finding.input is not None and finding.output is not None
        least = abs(finding.claim - finding.found) * direction.max() / 4 if is_entry else 0
        for step, side in itertools.product(_STEPS if self.choices else (), (1, -1)):
            gap = self.apart(move := side * step * direction)[finding.output if is_entry else ...]
            if np.any(np.abs(gap) > least * step) and (equation := self.first_changed(move)):
                return equation
        equation = self.first_changed(_LONG_STEPS[-1] * direction)
        is_apart = self.may_mislead(equation) and self.apart(_LONG_STEPS[-1] * direction).any()
        return equation if is_apart else None

    def along(self, entry: int) -> np.ndarray:
        return np.where(np.arange(len(self.scales)) == entry, self.scales, 0)

    def may_mislead(self, choice: Equation | None) -> bool:
        """A lone inequality makes an honest dead zone, and a rounding an honest staircase."""
        if choice is None or choice.outputs[0].dtype != bool:
            return False
        is_repeated = self.counts[choice.source] > 1 and choice.outputs[0].size == 1
        return is_repeated or choice.primitive.name in ("equal", "not_equal")


def staircase(subject: Subject, mode: str) -> Finding | None:
    """A derivative that short steps bear out, though long ones agree on another."""
    try:
        path = Path(subject)
        if any(map(path.may_mislead, path.choices)):
            entries = np.flatnonzero(path.scales)[:_MOST_ENTRIES].tolist()
            for entry, step in itertools.product(entries, _LONG_STEPS):
                if finding := _missed_slope(path, entry, step, mode):
                    return finding
    except (ArithmeticError, ValueError, LookupError, TypeError):
        pass  # The function fails a long step away.
    return None


def _missed_slope(path: Path, entry: int, longest: float, mode: str) -> Finding | None:
    subject, direction, slopes = path.subject, path.along(entry), []
    for step in np.multiply(longest, _FRACTIONS):
        slopes.append(path.apart(step * direction) / (step * path.scales[entry]))
        if len(slopes) == 2 and not np.any(slopes[0] * slopes[1] > 0):
            return None
    missed = np.median(slopes, 0)
    spread = np.sort(np.abs(slopes - missed), 0)[-2]  # One short step may fall on a single stair.
    if not (is_steady := spread < np.abs(missed) / 3).any():
        return None
    output = int(np.where(is_steady, np.abs(missed), 0).argmax())
    # What a solver has found is a constant on the path, which then parts with no choice changed.
    short = _STEPS[1] * direction
    at_once = path.apart(short)[output] / short[entry]
    if abs(at_once - missed[output]) < abs(missed[output]) / 2 and not path.first_changed(short):
        return None
    claim = subject.pull(np.eye(1, len(missed), output)[0])[entry]
    is_large = abs(missed[output]) > abs(claim) / 100
    found, leaf = claim + missed[output], subject.inputs.leaf_of(entry)
    # A loop that wraps an angle is honest. Unlike a search, it has teeth as large as its result.
    steps = np.multiply(longest * path.scales[entry], _FRACTIONS)
    teeth = np.ptp([0, *(np.array(slopes)[:, output] - missed[output]) * steps])
    size = abs(subject.value(subject.inputs.vector)[output])
    is_sawtooth = abs(found) < abs(claim) / 3 and teeth > size / 10
    if is_sawtooth or not (is_large and path.may_mislead(path.first_changed(longest * direction))):
        return None
    return Finding("wrong", subject, mode, entry, output, claim, found, spread[output], leaf=leaf)
