"""Finite differences over a ladder of steps, with an estimate of their own error.

No one step suits every function: small ones drown in rounding, and large ones reach past kinks or
whole oscillations. Small steps are right to within their noise, so the estimate climbs from the
smallest, and moves to a larger step only if that is both sharper and consistent with what it has.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

SAFETY = 10
"""Noise is judged from a few samples, so error bounds are this many times what was seen."""

_NOISE_RUNGS = 4
_SHORT_PLATEAU = 1e-4
"""A function that is flat only over steps below this is taken to be rounded, and not constant."""


class Estimate(NamedTuple):
    value: np.ndarray
    error: np.ndarray


class Ladder(NamedTuple):
    """Samples along one direction. Rows are steps, ascending by one ratio; columns are results."""

    steps: np.ndarray
    ahead: np.ndarray
    """f(x + step) - f(x)"""
    behind: np.ndarray
    """f(x - step) - f(x)"""
    sizes: np.ndarray
    """The magnitudes of the values that were subtracted."""
    precision: np.ndarray
    """The machine epsilon of each column."""

    def projected(self, weights: np.ndarray) -> Ladder:
        """The ladder of weighted sums of the results, one for each row of `weights`."""
        moved = (self.ahead != 0) | (self.behind != 0)
        sizes = np.where(moved.any(axis=0), self.sizes, 0) @ np.abs(weights).T
        precision = ((weights != 0) * self.precision).max(axis=1)
        return Ladder(self.steps, self.ahead @ weights.T, self.behind @ weights.T, sizes, precision)

    def slopes(self) -> np.ndarray:
        """Central differences, extrapolated to fourth order."""
        return self._extrapolated((self.ahead - self.behind) / 2, 2)

    def bends(self) -> np.ndarray:
        """The slope on the right less that on the left, which is 0 for a smooth function."""
        return self._extrapolated(self.ahead + self.behind, 1)

    def _extrapolated(self, differences: np.ndarray, power: int) -> np.ndarray:
        quotients = differences / self.steps[:, None]
        growth = (self.steps[1] / self.steps[0]) ** power
        return (growth * quotients[:-1] - quotients[1:]) / (growth - 1)

    def rungs(self, values: np.ndarray, expects_change: np.ndarray) -> Estimate:
        """Each of `values`, which are slopes or bends, with a bound on its error."""
        steps = self.steps[:-2, None]
        noise = np.fmax.accumulate(np.abs(np.diff(values, axis=0)) * steps)
        noise[:_NOISE_RUNGS] = noise[:_NOISE_RUNGS][-1]
        is_flat = (self.ahead == self.behind)[:-2]
        # A flat result may be what is left of 1 + tiny - 1, so it has the rounding of 1 at least.
        sizes = np.maximum(self.sizes[:-2], is_flat) + np.abs(self.slopes()[:-1])
        errors = SAFETY * (noise + self.precision * sizes) / steps
        is_rounded = is_flat & (steps < _SHORT_PLATEAU) & expects_change
        is_usable = np.isfinite(values[:-1] + values[1:] + errors) & ~is_rounded
        return Estimate(np.where(is_usable, values[:-1], 0), np.where(is_usable, errors, np.inf))

    def jumps(self) -> np.ndarray:
        """Which results differ from f(x) by an amount that does not shrink with the step."""
        count = max(np.count_nonzero(self.steps < 1e-3) * 2 // 3, _NOISE_RUNGS)
        floor = np.sqrt(self.precision) * np.maximum(self.sizes[0], 1)
        found = np.zeros(len(floor), bool)
        for side in (self.ahead[:count], self.behind[:count]):
            is_steady = (np.abs(side - side[0]) < np.abs(side[0]) / 20).all(0)
            found |= is_steady & (np.abs(side[0]) > floor)
        return found


def climb(rungs: Estimate) -> Estimate:
    """The sharpest estimate that can be reached from the smallest step by consistent moves."""
    value, error = rungs.value[0], rungs.error[0]
    for new_value, new_error in zip(*rungs, strict=True):
        moves = (new_error < error) & (np.abs(new_value - value) <= new_error + error)
        value, error = np.where(moves, new_value, value), np.where(moves, new_error, error)
    return Estimate(value, error)


def best_reading(rungs: Estimate, claims: np.ndarray) -> Estimate:
    """`climb`, unless a clear rung contradicts it and bears out the claim.

    That happens when part of a result is rounded, say to float32, and small steps miss that part.
    """
    best = climb(rungs)
    is_rival = (
        (np.abs(rungs.value - best.value) > rungs.error + best.error)
        & (rungs.error < np.abs(rungs.value) / 10)
        & (np.abs(rungs.value - claims) <= rungs.error)
    )
    rival = np.where(is_rival, rungs.error, np.inf).argmin(axis=0), np.arange(len(claims))
    has_rival = is_rival.any(axis=0)
    return Estimate(*(np.where(has_rival, a[rival], b) for a, b in zip(rungs, best, strict=True)))


def ladder_steps(precision: float, top: float) -> np.ndarray:
    """From a few units in the last place up to `top`. The ratios are not powers of two, under
    which rounding errors would repeat and look like a slope."""
    bottom, ratio = (500 * precision, 3.7) if precision < 1e-10 else (4 * precision, 2.3)
    count = int(np.log(top / bottom) / np.log(ratio)) + 1
    return bottom * ratio ** np.arange(min(max(count, 6), 48))
