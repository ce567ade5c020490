"""Chooses steps as SciPy's explicit solvers do (Hairer, Nørsett and Wanner, II.4), in a program."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var
from funcgrad.primitives.checks import check
from funcgrad.primitives.families import zeros_like
from funcgrad.scipy.integrate._methods import Method, Slope, stage_slopes, stepped
from funcgrad.scipy.integrate._problems import Control
from funcgrad.transforms.control.staging import repeat_while

_SAFETY, _MOST_SHRINKING, _MOST_GROWTH = 0.9, 0.2, 10.0
_EPSILON, _TINY = np.finfo(float).eps, np.finfo(float).tiny


class Attempt(NamedTuple):
    is_accepted: Array
    count: Array
    end: Array
    slopes: Array
    next_size: Array


def _mean_square(x: Array) -> Array:
    squares = x.real**2 + x.imag**2 if x.dtype.kind == "c" else x * x
    return np.mean(squares, -1)


def direction(control: Control) -> Array:
    return np.where(control.stop < control.start, -1.0, 1.0)[()]


def first_size(method: Method, slope: Slope, control: Control, y: Array, first: Array) -> Array:
    """From the sizes of the state, its slope and, by a step of Euler's, its curvature."""
    scale, length = control.atol + np.abs(y) * control.rtol, np.abs(control.stop - control.start)
    state, rate = np.sqrt(_mean_square(y / scale)), np.sqrt(_mean_square(first / scale))
    trial = np.where((state < 1e-5) | (rate < 1e-5), 1e-6, 0.01 * state / np.maximum(rate, 1e-5))
    trial = np.minimum(trial, length)
    step = trial * direction(control)
    change = slope(control.start + step, y + step * first) - first
    bend = np.sqrt(_mean_square(change / scale)) / np.maximum(trial, _TINY)
    largest = np.where(bend > rate, bend, rate)
    accurate = (0.01 / np.maximum(largest, 1e-15)) ** (1 / (method.error_order + 1))
    size = np.where(largest <= 1e-15, np.maximum(1e-6, trial * 1e-3), accurate)
    return np.where(control.first_step > 0, control.first_step, np.minimum(100 * trial, size))[()]


def _error(method: Method, control: Control, y: Array, slopes: Array, step: Array) -> Array:
    """As a fraction of what is allowed."""
    scale = np.maximum(np.abs(y), np.abs(stepped(method, y, slopes, step)))
    estimates = method.errors @ slopes[: method.end + 1]
    squares = _mean_square(estimates / (control.atol + scale * control.rtol))
    if len(squares) == 1:
        return np.abs(step) * np.sqrt(squares[0])
    return np.abs(step) * squares[0] / np.sqrt(np.maximum(squares[0] + 0.01 * squares[1], _TINY))


def stuck(t: float) -> Exception:
    problem = f"cannot integrate past t = {t:g}: the step needed is below the spacing of numbers"
    return RuntimeError(explain(problem, "Look for a singularity, NaN or overflow at that time."))


def accepted_step(
    method: Method, slope: Slope, control: Control, t: Array, y: Array, first: Array, size: Array
) -> Attempt:
    """Tries a step of `size`, and then shorter ones until the error is small enough."""
    least, sign = np.maximum(10 * _EPSILON * np.abs(t), _TINY), direction(control)

    def attempt(_: Array, count: Array, __: Array, ___: Array, size: Array) -> list[Array]:
        end = np.where(sign * (t + sign * size - control.stop) > 0, control.stop, t + sign * size)
        slopes = stage_slopes(method, slope, t, y, first, end - t, rolled=True)
        error = _error(method, control, y, slopes, end - t)
        factor = _SAFETY * np.maximum(error, _TINY) ** (-1 / (method.error_order + 1))
        factor = np.minimum(factor, np.where(count > 0, 1.0, _MOST_GROWTH))
        factor = np.where(factor > _MOST_SHRINKING, factor, _MOST_SHRINKING)  # Also for NaN.
        return [error < 1, count + 1, end, slopes, np.abs(end - t) * factor]

    blank = zeros_like(Var((len(method.times), *y.shape), y.dtype))
    size = np.maximum(np.minimum(size, control.max_step), least)
    last = Attempt(
        *repeat_while(
            lambda is_accepted, *rest: [~is_accepted & (rest[-1] >= least)],
            attempt,
            [np.False_, np.int64(0), t, blank, size],
        )
    )
    check(~last.is_accepted, t, error=stuck)
    return last
