"""Compares a subject's first derivatives with finite differences, and finds the worst entry.

Small inputs are moved an entry at a time. Large ones are moved along random directions, and a
direction that disagrees is halved again and again down to one entry.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.errors import NoForwardRuleError
from funcgrad.inspection.checking.directions import Direction, Verdict
from funcgrad.inspection.checking.subjects import Subject

ENTRYWISE_INPUTS = 128
ENTRYWISE_RESULTS = 64
RANDOM_DIRECTIONS = 2

TOLERANCE = 1e-5
"""Relative, on top of the estimated error. It leaves room for solvers that stop early."""

_SUSPICION = 2e-8
"""Along a random direction one wrong entry is diluted, so this much is worth following up."""

_BLATANT = 1e-3
"""A direction that is this far off fails even if no single entry can be shown to."""

KINDS = ("wrong", "non-finite", "unstable", "jump", "kink")
"""The findings, gravest first."""


class Finding(NamedTuple):
    kind: str
    subject: Subject
    mode: str | None = None
    input: int | None = None
    output: int | None = None
    claim: float = np.nan
    found: float = np.nan
    error: float = np.nan
    bend: float = 0.0
    leaf: int | None = None

    @property
    def rank(self) -> tuple[int, float]:
        # Rounded, so that when both modes show one fault, the first is always the one named.
        size = np.nan_to_num(abs(self.claim - self.found))
        return KINDS.index(self.kind), -float(f"{size:.5g}")


class Outcome(NamedTuple):
    """How one mode fared on one input leaf."""

    modes: tuple[str, ...]
    input: str
    directions: str
    difference: float
    resolution: float
    finding: Finding | None


def worst(outcomes: Sequence[Outcome]) -> Finding | None:
    findings = [outcome.finding for outcome in outcomes if outcome.finding]
    return min(findings, key=lambda finding: finding.rank, default=None)


def _halved(entries: np.ndarray, severity: Callable[[np.ndarray], Any]) -> np.ndarray:
    while len(entries) > 1:
        entries = max(np.array_split(entries, 2), key=severity)
    return entries


class Comparison:
    def __init__(self, subject: Subject, modes: Sequence[str]) -> None:
        self.subject, self.modes = subject, list(modes)
        self._generator = np.random.default_rng(0)
        self._scales = subject.inputs.scales()
        self._weights = self._result_weights()
        if "rev" in modes:
            rows = np.eye(subject.outputs.size) if self._weights is None else self._weights
            self._gradients = np.array(list(map(subject.pull, rows)))

    def _result_weights(self) -> np.ndarray | None:
        outputs = self.subject.outputs
        if outputs.size <= ENTRYWISE_RESULTS:
            return None
        typical = [np.abs(x).mean(dtype=float) if x.any() else 1 for x in outputs.arrays]
        sizes = np.repeat(np.clip(typical, 1e-15, 1e15), np.diff(outputs.edges))
        return np.array([outputs.random(self._generator) / sizes for _ in range(RANDOM_DIRECTIONS)])

    def outcomes(self, only: np.ndarray | None = None) -> Iterator[Outcome]:
        """`only` restricts the input entries. Drops "fwd" from `modes` if it has no rule."""
        inputs = self.subject.inputs
        moved = self._scales > 0 if only is None else only & (self._scales > 0)
        total = np.count_nonzero(moved)
        for leaf in range(len(inputs.arrays)):
            entries = inputs.entries(leaf)
            entries = entries[moved[entries]]
            if total <= ENTRYWISE_INPUTS or len(entries) <= 4:
                moves = [(entries[n : n + 1], self._scales) for n in range(len(entries))]
                how = f"{len(entries)} entr{'y' if len(entries) == 1 else 'ies'}"
            else:
                randoms = [inputs.random(self._generator) for _ in range(RANDOM_DIRECTIONS)]
                moves = [(entries, self._scales * random) for random in randoms]
                how = f"{len(moves)} random directions"
            if moves:
                yield from self._leaf_outcomes(leaf, moves, how)

    def _leaf_outcomes(self, leaf: int, moves: Sequence[Any], how: str) -> Iterator[Outcome]:
        rows: dict[str, list[Any]] = {mode: [] for mode in self.modes}
        for move in moves:
            direction = Direction(self.subject, *move)
            for mode in list(self.modes):
                try:
                    verdict, finding = self._examine(direction, mode)
                except NoForwardRuleError:
                    if "rev" not in self.modes or mode == "rev":
                        raise
                    self.modes.remove(mode)
                    continue
                rows[mode].append((*_relative(verdict), finding and finding._replace(leaf=leaf)))
        for mode in self.modes:
            differences, resolutions, findings = zip(*rows[mode], strict=True)
            finding = min(filter(None, findings), key=lambda each: each.rank, default=None)
            name, modes = self.subject.inputs.leaf_name(leaf), (*self.subject.modes, mode)
            yield Outcome(modes, name, how, max(differences), max(resolutions), finding)

    def _judge(self, direction: Direction, mode: str, tolerance: float) -> Verdict:
        if mode == "fwd":
            return direction.judge(self.subject.push(direction.vector), None, tolerance)
        entries = direction.entries
        claims = self._gradients[:, entries] @ direction.vector[entries]
        return direction.judge(claims, self._weights, tolerance)

    def _examine(self, direction: Direction, mode: str) -> tuple[Verdict, Finding | None]:
        is_single = len(direction.entries) == 1
        verdict = self._judge(direction, mode, TOLERANCE if is_single else _SUSPICION)
        if not np.isfinite(verdict.claims).all():
            return verdict, self._non_finite(direction, mode, verdict)
        if not any(verdict.severity):
            return verdict, None
        if is_single:
            return verdict, self._finding(direction, mode, verdict)

        def part(entries: np.ndarray) -> Direction:
            return Direction(self.subject, entries, direction.vector)

        entry = _halved(
            direction.entries, lambda half: self._judge(part(half), mode, _SUSPICION).severity
        )
        finding = self._examine(part(entry), mode)[1]
        whole = self._judge(direction, mode, _BLATANT)
        if finding is None and whole.is_wrong.any():
            n = int(whole.mismatch.argmax())
            output = n if mode == "fwd" or self._weights is None else None
            numbers = whole.claims[n], whole.found[n], whole.error[n]
            finding = Finding("wrong", self.subject, mode, None, output, *numbers)
        return verdict, finding

    def _non_finite(self, direction: Direction, mode: str, verdict: Verdict) -> Finding:
        """0 * inf spreads NaN along one side of the Jacobian, so only the other is named."""
        if mode == "fwd":
            output = int(np.isfinite(verdict.claims).argmin())
            return Finding("non-finite", self.subject, mode, None, output, verdict.claims[output])
        block = self._gradients[:, direction.entries]
        row, column = (
            np.argwhere(~np.isfinite(block))[0] if not np.isfinite(block).all() else (0, 0)
        )
        entry = int(direction.entries[column])
        return Finding("non-finite", self.subject, mode, entry, None, block[row, column])

    def _finding(self, direction: Direction, mode: str, verdict: Verdict) -> Finding:
        entry = int(direction.entries[0])
        roughness = np.where(np.isinf(verdict.error), np.inf, np.abs(verdict.bend))
        n = int((verdict.mismatch if verdict.is_wrong.any() else roughness).argmax())
        output: int | None = n
        if mode == "rev" and self._weights is not None:
            output, single = self._worst_result(direction, self._weights[n])
            output, verdict, n = (output, single, 0) if any(single.severity) else (None, verdict, n)
        kind = "non-finite" if np.isinf(verdict.error[n]) else "kink"
        kind = "wrong" if verdict.is_wrong[n] else "jump" if np.isinf(verdict.bend[n]) else kind
        unit = direction.vector[entry]
        claim, found = verdict.claims[n] / unit, verdict.found[n] / unit
        error, bend = verdict.error[n] / abs(unit), verdict.bend[n] / abs(unit)
        return Finding(kind, self.subject, mode, entry, output, claim, found, error, bend)

    def _worst_result(self, direction: Direction, weights: np.ndarray) -> tuple[int, Verdict]:
        def judge(results: np.ndarray, weights: np.ndarray) -> Verdict:
            row = np.zeros_like(weights)
            row[results] = weights[results]
            entries = direction.entries
            claim = self.subject.pull(row)[entries] @ direction.vector[entries]
            return direction.judge(np.array([claim]), row[None], TOLERANCE)

        result = _halved(np.arange(len(weights)), lambda half: judge(half, weights).severity)
        return int(result[0]), judge(result, np.ones_like(weights))


def _relative(verdict: Verdict) -> tuple[float, float]:
    """The largest difference and the largest error bound, as parts of the largest derivative."""
    size = np.maximum(np.abs(verdict.claims), np.abs(verdict.found)).max(initial=0)
    if not verdict.claims.any() and not verdict.is_wrong.any():
        return 0.0, 0.0
    return np.abs(verdict.claims - verdict.found).max() / size, verdict.error.max() / size


def flaw_in_values(subject: Subject) -> Finding | None:
    """What makes finite differences meaningless before any is taken."""
    inputs, outputs = subject.inputs.vector, subject.outputs.vector
    # An infinite input is a bound or a mask, provided that it leaves something finite to check.
    tolerates_infinity = np.isfinite(outputs).all() and np.isfinite(inputs).any()
    if (is_bad := np.isnan(inputs) if tolerates_infinity else ~np.isfinite(inputs)).any():
        entry = int(is_bad.argmax())
        return Finding("non-finite", subject, input=entry, claim=inputs[entry])
    if not np.isfinite(outputs).all():
        entry = int(np.isfinite(outputs).argmin())
        return Finding("non-finite", subject, output=entry, claim=outputs[entry])
    again = subject.value(inputs)
    # Threaded sums may differ in their last bits from one call to the next.
    differs = np.abs(again - outputs) > np.sqrt(subject.outputs.precision) * np.abs(outputs).max()
    if differs.any():
        entry = int(differs.argmax())
        return Finding("unstable", subject, None, None, entry, outputs[entry], again[entry])
    return None


def compare(
    subject: Subject, modes: Sequence[str], order: int, only: np.ndarray | None = None
) -> list[Outcome]:
    """Every combination of `modes` up to `order`, stopping after the first order that fails."""
    outcomes: list[Outcome] = []
    level = [subject]
    for remaining in reversed(range(order)):
        comparisons = []
        for each in level:
            if flaw := flaw_in_values(each):
                return [*outcomes, Outcome(each.modes, "", "", np.nan, np.nan, flaw)]
            comparisons.append(Comparison(each, modes))
            outcomes += comparisons[-1].outcomes(only)
        if worst(outcomes) or not remaining:
            break
        level = [each.subject.derivative(mode) for each in comparisons for mode in each.modes]
    return outcomes
