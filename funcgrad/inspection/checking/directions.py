"""Judges the claimed derivatives of a subject along one direction."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from funcgrad.inspection.checking.differences import Ladder, best_reading, climb, ladder_steps
from funcgrad.inspection.checking.subjects import Subject

_LONGEST_STEP = 0.25
"""Of an entry's own magnitude, so that it keeps its sign."""

_SMALL = 0.1
"""An entry below this may also be moved further than that, if nothing else shows its effect."""


class Verdict(NamedTuple):
    """An entry for each result, or for each weighted sum of results."""

    claims: np.ndarray
    found: np.ndarray
    error: np.ndarray
    """Infinite where the function is not finite close by."""
    bend: np.ndarray
    """The difference between the one-sided slopes at a kink, infinite at a jump, and else 0."""
    is_wrong: np.ndarray

    @property
    def mismatch(self) -> np.ndarray:
        return np.where(self.is_wrong, np.abs(self.claims - self.found), 0)

    @property
    def severity(self) -> tuple[float, float]:
        """Sorts wrong derivatives above kinks, and those above agreement."""
        roughness = np.where(np.isinf(self.error), np.inf, np.abs(self.bend))
        return self.mismatch.max(initial=0), roughness.max(initial=0)


class Direction:
    """Moves `entries` of the input at once, each by a multiple of its place in `moves`."""

    def __init__(self, subject: Subject, entries: np.ndarray, moves: np.ndarray) -> None:
        self.subject, self.entries = subject, entries
        self.vector = np.zeros(subject.inputs.size)
        self.vector[entries] = moves[entries]
        self._scale = np.abs(self.vector).max()
        finest = subject.inputs.precision[entries].max()
        self._precision = np.maximum(subject.outputs.precision, finest)
        self._samples: dict[float, tuple[np.ndarray, np.ndarray]] = {}

    def _ladder(self, steps: np.ndarray, weights: np.ndarray | None) -> Ladder:
        point, base = self.subject.inputs.vector, self.subject.outputs.vector
        for step in steps:
            if step not in self._samples:
                move = step * self.vector
                ahead, behind = self.subject.value(point + move), self.subject.value(point - move)
                self._samples[step] = ahead, behind
        ahead, behind = map(np.array, zip(*map(self._samples.__getitem__, steps), strict=True))
        sizes = np.maximum(np.maximum(np.abs(ahead), np.abs(behind)), np.abs(base))
        ladder = Ladder(steps, ahead - base, behind - base, sizes, self._precision)
        return ladder if weights is None else ladder.projected(weights)

    def judge(self, claims: np.ndarray, weights: np.ndarray | None, tolerance: float) -> Verdict:
        """`claims` are for each result, or for each row of `weights`; `tolerance` is relative."""
        precision = self._precision.max()
        if precision < 1e-10:
            # Agreement to many digits is no accident, and takes only six evaluations.
            verdict = self._glance(claims, weights, tolerance)
            if verdict is not None:
                return verdict
        verdict = self._study(claims, weights, tolerance, ladder_steps(precision, _LONGEST_STEP))
        is_blunt = (claims != 0) & (verdict.error > 1e-4 * np.abs(claims))
        if self._scale < _SMALL and (is_blunt.any() or not claims.any()):
            # A small input need not mean a function that varies on a small scale.
            steps = ladder_steps(precision, _LONGEST_STEP / max(self._scale, 1e-30))
            # Kinks that only such steps reach are not at the point.
            verdict = self._study(claims, weights, tolerance, steps)._replace(bend=verdict.bend)
        return verdict

    def _glance(
        self, claims: np.ndarray, weights: np.ndarray | None, tolerance: float
    ) -> Verdict | None:
        ladder = self._ladder(2.1e-5 * 3.7 ** np.arange(3), weights)
        slopes, bends = ladder.slopes(), ladder.bends()
        allowed = tolerance * np.abs(claims)
        if not ((np.abs(slopes - claims) <= allowed) & (np.abs(bends) <= allowed)).all():
            return None
        if not claims.any() and self._scale < _SMALL:
            return None  # Results that do not move at all may merely be rounded.
        none = np.zeros(len(claims))
        return Verdict(claims, slopes[1], np.abs(slopes[1] - slopes[0]), none, none != 0)

    def _study(
        self, claims: np.ndarray, weights: np.ndarray | None, tolerance: float, steps: np.ndarray
    ) -> Verdict:
        ladder = self._ladder(steps, weights)
        found, error = best_reading(ladder.rungs(ladder.slopes(), claims != 0), claims)
        allowed = np.maximum(tolerance, np.sqrt(ladder.precision))
        allowed = allowed * np.maximum(np.abs(claims), np.abs(found))
        bend, bend_error = climb(ladder.rungs(ladder.bends(), claims != 0))
        bend = np.where(np.abs(bend) > bend_error + allowed, bend, 0)
        bend = np.where(ladder.jumps(), np.inf, bend)
        # At a kink, any slope between the two sides is a fair choice.
        is_wrong = np.abs(claims - found) > error + allowed + np.abs(bend)
        return Verdict(claims, found, error, bend, is_wrong)
