"""SciPy's explicit Runge-Kutta methods, each as one table of stages, and a step of any of them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import integrate

from funcgrad.core.ir import Array, Var
from funcgrad.core.recording import record
from funcgrad.interpreters.operands import row_of
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import scatter
from funcgrad.transforms.control.staging import make_scan

EXPLICIT = ("RK23", "RK45", "DOP853")

Slope = Callable[[Array, Array], Array]
"""dy/dt, from t and y."""


class Method(NamedTuple):
    """Each row of a matrix holds weights of the stages' slopes."""

    times: np.ndarray
    stages: np.ndarray
    end: int
    """The stage that is at the step's result. Any after it serve only the interpolant."""
    errors: np.ndarray
    error_order: int
    interpolant: np.ndarray
    """Row k multiplies the product of k + 1 factors, each the fraction of the step."""
    alternates: bool
    """Every other factor is instead 1 less the fraction."""


@functools.cache
def method_named(name: str) -> Method:
    solver = getattr(integrate, name)
    end, extra_times = solver.n_stages, getattr(solver, "C_EXTRA", [])
    times = np.array([*solver.C, 1, *extra_times])
    stages = np.zeros((len(times), len(times)))
    stages[:end, : solver.A.shape[1]], stages[end, :end] = solver.A, solver.B
    order = solver.error_estimator_order
    if name != "DOP853":
        return Method(times, stages, end, solver.E[None], order, solver.P.T.copy(), False)
    stages[end + 1 :] = solver.A_EXTRA
    change, (first, last) = stages[end], np.eye(len(times))[[0, end]]
    interpolant = np.vstack([change, first - change, 2 * change - first - last, solver.D])
    return Method(times, stages, end, np.stack([solver.E5, solver.E3]), order, interpolant, True)


def stage_slopes(
    method: Method, slope: Slope, t: Array, y: Array, first: Array, step: Array, *, rolled: bool
) -> Array:
    """A row for each stage. `rolled`: as a `scan`, so that a program holds `slope` only once."""

    def add_stage(slopes: Array, number: Array, time: Array, weights: Array) -> list[Array]:
        new = slope(t + time * step, y + (weights @ slopes) * step)
        return [scatter(slopes, new, number, add=False)]

    count = len(method.times)
    slopes = scatter(zeros_like(Var((count, *y.shape), y.dtype)), first, np.int64(0), add=False)
    table = [np.arange(1, count, dtype=np.int64), method.times[1:], method.stages[1:]]
    if rolled:
        body, captured = record(add_stage, [slopes, *map(row_of, table)], "solve_ivp")
        return make_scan(body, captured, [slopes], table, count - 1)[0]
    for row in zip(*table, strict=True):
        (slopes,) = add_stage(slopes, *row)
    return slopes


def stepped(method: Method, y: Array, slopes: Array, step: Array) -> Array:
    return y + (method.stages[method.end, : method.end] @ slopes[: method.end]) * step


def interpolated(method: Method, y: Array, slopes: Array, step: Array, elapsed: Array) -> Array:
    """The solution at `elapsed` after the step's start. Its axes come before the state's."""
    fraction = (elapsed / step)[..., None]
    products = [fraction]
    for power in range(1, len(method.interpolant)):
        products.append(
            products[-1] * (1 - fraction if method.alternates and power % 2 else fraction)
        )
    return y + (np.concatenate(products, -1) @ (method.interpolant @ slopes)) * step
