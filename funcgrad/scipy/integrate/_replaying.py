"""Solves where values are known, so that the right-hand side may branch and events can be found.

SciPy gives the values, and then chooses the steps for the derivatives, which are taken again here
on traced values.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate

from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.numpy.cell import wrap
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy.integrate._detaching import Detacher
from funcgrad.scipy.integrate._methods import (
    EXPLICIT,
    interpolated,
    method_named,
    stage_slopes,
    stepped,
)
from funcgrad.scipy.integrate._probes import System, probed
from funcgrad.scipy.integrate._problems import Problem, as_real, called, since_start
from funcgrad.scipy.integrate._stepsizes import stuck
from funcgrad.transforms.forward import push_forward

_PATIENCE = 2000
"""Explicit steps. A problem is stiff if it needs this many more than SciPy's solver made calls."""


def with_value(value: Array, finer: Array) -> Array:
    """`value`, with the derivatives of `finer`."""
    return value + (finer - stop_gradient(finer))


def _too_stiff(name: str) -> Exception:
    problem = f"differentiates a solution by {name} of a problem that is stiff"
    fix = (
        "Derivatives come from an explicit method, which would take too many steps here. Write "
        "implicit steps of your own, with funcgrad.implicit."
    )
    return UnsupportedError(explain(problem, fix))


class Path:
    """The traced solution up to `stop`, where SciPy's solver `name` arrived with so many `calls`."""

    def __init__(
        self, problem: Problem, detacher: Detacher, name: str, stop: float, calls: int
    ) -> None:
        self.start, self.detacher = problem.span[0], detacher
        self.control = problem.control._make(map(detacher.plain, problem.control))
        self.sign = -1 if self.control.stop < self.control.start else 1
        explicit = name if name in EXPLICIT else "RK45"
        self.method = method_named(explicit)

        def slope(t: Array, y: Array) -> Array:
            return problem.slope(since_start(self.start, t, 1), y)

        solver = self._probing_solver(explicit, slope, detacher.plain(problem.y0), stop)
        self.mesh = [self.control.start]
        while solver.t != stop:
            if name != explicit and len(self.mesh) > calls + _PATIENCE:
                raise _too_stiff(name)
            solver.step()
            if solver.status == "failed":
                raise stuck(solver.t)
            self.mesh.append(np.float64(solver.t))
        y, first = problem.y0, slope(self.mesh[0], problem.y0)
        self.steps: list[tuple[Array, Array, Array]] = []
        for t, step in zip(self.mesh, np.diff(self.mesh), strict=False):
            slopes = stage_slopes(self.method, slope, t, y, first, step, rolled=False)
            self.steps.append((y, slopes, step))
            y, first = stepped(self.method, y, slopes, step), slopes[self.method.end]
        if not self.steps:
            self.steps.append((y, np.stack([first] * len(self.method.times)), np.float64(1)))

    def _probing_solver(self, name: str, slope: Any, y0: Array, stop: float) -> Any:
        control, contents = self.control, self.detacher.contents
        field = functools.partial(self.detacher.run, slope)
        system = System(field, y0, control.rtol, control.atol)
        for _ in self.detacher.differentiating:
            system = probed(system, range(sys.maxsize))
        return getattr(integrate, name)(
            lambda t, state: system.field(np.float64(t), state, contents.__getitem__),
            control.start,
            system.start,
            stop,
            max_step=control.max_step,
            rtol=system.rtol,
            atol=system.atol,
            first_step=min(control.first_step, abs(stop - control.start)) or None,
        )

    def at(self, times: Array) -> Array:
        """The state at each of `times`, along a last axis."""
        flat = np.reshape(since_start(self.start, times), -1)
        known = concrete(flat, "evaluates a solution at traced times", "Use t_eval instead.")
        places = np.searchsorted(self.sign * np.array(self.mesh[1:-1]), self.sign * known)
        order = np.argsort(places, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(places[order])) + 1)
        numbers = np.unique(places) if len(places) else [0]
        rows = [
            interpolated(self.method, *self.steps[n], flat[group] - self.mesh[n])
            for n, group in zip(numbers, groups, strict=True)
        ]
        return np.concatenate(rows)[np.argsort(order)].reshape(*times.shape, rows[0].shape[1])

    def crossing(self, event: Callable[[Any, Any], Any], time: Array) -> Array:
        """`time`, at which `event` is 0, with its derivatives."""

        def gap(t: Array) -> list[Array]:
            return [called(event, t, self.at(t)).reshape(())]

        (rate,) = push_forward(gap, [time], [np.float64(1)])[1]
        rate, root = 0.0 if rate is None else stop_gradient(rate), time
        # Each of Newton's steps with a constant slope makes one more order of derivative right.
        for _ in range(len(self.detacher.differentiating) + 1):
            root = root - gap(root)[0] / rate if rate else root
        return with_value(time, root)


class DenseOutput:
    """Stands in for SciPy's `OdeSolution`."""

    def __init__(self, values: Any, path: Path) -> None:
        self._values, self._path = values, path
        self.t_min, self.t_max, self.ts = values.t_min, values.t_max, values.ts

    def __call__(self, t: Any) -> Any:
        finer = self._path.at(times := as_real(t)).T
        return wrap(with_value(self._values(self._path.detacher.plain(times)), finer))
