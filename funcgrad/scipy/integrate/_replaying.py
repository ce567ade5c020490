"""Solves where values are known, so that the right-hand side may branch and events can be found.

SciPy gives the values, and then chooses the steps for the derivatives, which are taken again here
on traced values.
"""

from __future__ import annotations

import functools
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import integrate

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.interpreters.jvp import push_forward
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy._detaching import Detacher, with_value
from funcgrad.scipy.integrate._collocation import NODES, along_cubic, collocated
from funcgrad.scipy.integrate._methods import (
    EXPLICIT,
    Method,
    interpolated,
    method_named,
    stage_slopes,
    stepped,
)
from funcgrad.scipy.integrate._probes import System, probed
from funcgrad.scipy.integrate._problems import Control, Problem, as_real, called, since_start
from funcgrad.scipy.integrate._stepsizes import stuck

_SPARE_STEPS = 50


class Path:
    """The traced solution up to `stop`, which SciPy's solver `name` reached in so many `calls`."""

    def __init__(
        self, problem: Problem, detacher: Detacher, name: str, stop: float, calls: int
    ) -> None:
        self.problem, self.detacher, self.stop = problem, detacher, stop
        self.control = Control(*map(detacher.plain, problem.control))
        self.sign = -1 if self.control.stop < self.control.start else 1
        self.mesh: list[Array] = []
        self.pieces: list[Callable[[Array], Array]] = []
        """For each step, the solution by the time since its start."""
        # Many problems that are given to an implicit solver are not stiff, and explicit steps are
        # far cheaper to differentiate.
        may_be_stiff = name not in EXPLICIT and problem.y0.dtype.kind == "f"
        explicit = name if name in EXPLICIT else "RK45"
        most = calls // 2 + _SPARE_STEPS if may_be_stiff else None
        ends = [np.float64(solver.t) for solver in itertools.islice(self._steps(explicit), most)]
        if len(ends) == most:
            self._take_implicit_steps()
        else:
            self._take_explicit_steps(method_named(explicit), ends)

    def _slope(self, t: Array, y: Array) -> Array:
        return self.problem.slope(since_start(self.problem.span[0], t, 1), y)

    def _steps(self, name: str) -> Iterator[Any]:
        """SciPy's solver of the probed system, after each of its steps."""
        control, detacher = self.control, self.detacher
        field = functools.partial(detacher.run, self._slope)
        system = System(field, detacher.plain(self.problem.y0), control.rtol, control.atol)
        for _ in detacher.differentiating:
            system = probed(system, range(sys.maxsize))
        solver = getattr(integrate, name)(
            lambda t, state: system.field(np.float64(t), state, detacher.contents.__getitem__),
            control.start,
            system.start,
            self.stop,
            max_step=control.max_step,
            rtol=system.rtol if name in EXPLICIT else system.rtol.min(),
            atol=system.atol,
            first_step=min(control.first_step, abs(self.stop - control.start)) or None,
        )
        while solver.t != self.stop:
            solver.step()
            if solver.status == "failed":
                raise stuck(solver.t)
            yield solver

    def _take_explicit_steps(self, method: Method, ends: list[Array]) -> None:
        self.mesh, y = [self.control.start, *ends], self.problem.y0
        first = self._slope(self.mesh[0], y)
        for t, end in itertools.pairwise(self.mesh):
            slopes = stage_slopes(method, self._slope, t, y, first, end - t, rolled=False)
            self.pieces.append(functools.partial(interpolated, method, y, slopes, end - t))
            y, first = stepped(method, y, slopes, end - t), slopes[method.end]
        if not ends:
            self.pieces.append(lambda elapsed: y + elapsed[:, None] * first)

    def _take_implicit_steps(self) -> None:
        self.mesh, y = [self.control.start], self.problem.y0
        plain_slope = functools.partial(self.detacher.run, self._slope)
        order = len(self.detacher.differentiating)
        for solver in self._steps("Radau"):
            t, step = self.mesh[-1], solver.t - self.mesh[-1]
            guess = solver.dense_output()(t + NODES * step)[: len(y)].T
            rises = collocated(self._slope, plain_slope, t, y, step, guess, order)
            self.pieces.append(functools.partial(along_cubic, y, rises, step))
            self.mesh.append(np.float64(solver.t))
            y = y + rises[-1]

    def at(self, times: Array) -> Array:
        """The state at each of `times`, along a last axis."""
        flat = np.reshape(since_start(self.problem.span[0], times), -1)
        known = concrete(flat, "evaluates a solution at traced times", "Use t_eval instead.")
        places = np.searchsorted(self.sign * np.array(self.mesh[1:-1]), self.sign * known)
        order = np.argsort(places, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(places[order])) + 1)
        numbers = np.unique(places) if len(places) else [0]
        rows = [
            self.pieces[n](flat[group] - self.mesh[n])
            for n, group in zip(numbers, groups, strict=True)
        ]
        return np.concatenate(rows)[np.argsort(order)].reshape(*times.shape, rows[0].shape[1])

    def crossing(self, event: Callable[[Any, Any], Any], time: Array) -> Array:
        """`time`, at which `event` is 0, with its derivatives."""

        def gap(t: Array) -> list[Array]:
            return [called(event, t, self.at(t)).reshape(())]

        (rate,) = push_forward(gap, [time], [np.float64(1)])[1]
        rate, root = np.float64(0) if rate is None else stop_gradient(rate), time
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
