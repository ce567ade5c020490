"""Solves with loops that are part of the program, as `jit`, `vmap` and loop bodies need."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import fingerprint
from funcgrad.core.recording import evaluate, record
from funcgrad.interpreters.operands import row_of, split
from funcgrad.primitives.checks import check
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.logic import stop_gradient
from funcgrad.scipy._refining import Orders, Refinable
from funcgrad.scipy.integrate._methods import interpolated, method_named, stage_slopes, stepped
from funcgrad.scipy.integrate._probes import System, probed
from funcgrad.scipy.integrate._problems import Control, Problem, since_start
from funcgrad.scipy.integrate._stepsizes import accepted_step, direction, first_size
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.control.staging import make_scan, repeat_while


class _Progress(NamedTuple):
    """The latest step, and what the choice of the next one needs."""

    start: Array
    end: Array
    y_at_start: Array
    y: Array
    slopes: Array
    watched: Array
    """The state that error control sees: `y` without its derivatives, then the probes."""
    watched_slope: Array
    size: Array
    attempts: Array


def _bad_time(time: float) -> Exception:
    problem = f"asks for the solution at t = {time:g}, which is out of order or outside the span"
    return ValueError(explain(problem, "Sort the times in the direction of integration."))


def _too_many_steps(time: float, most: int) -> Exception:
    problem = f"has only reached t = {time:g} after {most} explicit steps, so it is probably stiff"
    return RuntimeError(explain(problem, "Use solve_ivp with method='LSODA', or raise mxstep."))


def solved(
    problem: Problem, name: str, times: Array, most_steps: int | None = None
) -> tuple[Array, Array]:
    """The solution, with a row for each time, and the number of steps that were tried."""
    control, start = problem.control, problem.span[0]
    marks = np.concatenate([control.start[None], stop_gradient(times), control.stop[None]])
    in_order = direction(control) * np.diff(marks) >= 0
    check(~(in_order[:-1] & in_order[1:]), marks[1:-1], error=_bad_time)
    with watching_random_draws(problem.fun, "solve_ivp"):
        field, parameters = record(
            lambda t, y: [problem.slope(since_start(start, t, 1), y)],
            [control.start, problem.y0],
            "solve_ivp",
        )
    key = fingerprint(field), name, most_steps
    maker = Refinable(functools.partial(_integrate, field, name, most_steps), key)
    ys, attempts = maker(*parameters, problem.y0, since_start(start, times), *control)
    return ys, attempts


def _integrate(
    program: Program, name: str, most_steps: int | None, orders: Orders, *operands: Array
) -> list[Array]:
    parameters, (y0, times), settings = split(operands, len(program.inputs) - 2, 2)
    method, control, size = method_named(name), Control(*settings), len(y0)
    constants = list(map(stop_gradient, parameters))

    def field(t: Array, y: Array, parameter: Callable[[int], Array]) -> Array:
        return evaluate(program, [*map(parameter, range(len(parameters))), t, y])[0]

    system = System(field, stop_gradient(y0), control.rtol, control.atol)
    for varied in orders:
        system = probed(system, {number for number, flag in enumerate(varied) if flag})
    control = control._replace(rtol=system.rtol, atol=system.atol)
    slope = functools.partial(field, parameter=parameters.__getitem__)

    def watched_slope(t: Array, state: Array) -> Array:
        return system.field(t, state, constants.__getitem__)

    def advance(*state: Array) -> _Progress:
        last = _Progress(*state)
        if most_steps:
            check(last.attempts > most_steps, last.end, np.int64(most_steps), error=_too_many_steps)
        found = accepted_step(
            method, watched_slope, control, last.end, last.watched, last.watched_slope, last.size
        )
        step, slopes = found.end - last.end, found.slopes
        y = watched = stepped(method, last.watched, slopes, step)
        if orders:  # Only the accepted step is differentiated: a rejected one may hold NaN.
            first = last.slopes[method.end]
            slopes = stage_slopes(method, slope, last.end, last.y, first, step, rolled=True)
            y = stepped(method, last.y, slopes, step)
            watched = np.concatenate([stop_gradient(y), watched[size:]])
        return _Progress(
            last.end, found.end, last.y, y, slopes,
            watched, found.slopes[method.end], found.next_size, last.attempts + found.count,
        )  # fmt: skip

    def reach(*inputs: Array) -> list[Array]:
        state, (time,) = split(inputs, len(_Progress._fields))

        def is_short(*state: Array) -> list[Array]:
            now = _Progress(*state)
            is_unstarted = (now.attempts == 0) & (now.end != control.stop)
            return [is_unstarted | (direction(control) * (time - now.end) > 0)]

        now = _Progress(*repeat_while(is_short, advance, state))
        step = np.where(now.attempts == 0, 1.0, now.end - now.start)
        return [*now, interpolated(method, now.y_at_start, now.slopes, step, time - now.start)]

    first = watched_slope(control.start, system.start)
    # An empty span takes no step, and then these slopes give the tangent at its start.
    slopes = zeros_like(Var((len(method.times), size), y0.dtype)) + slope(control.start, y0)
    begun = _Progress(
        control.start, control.start, y0, y0, slopes, system.start, first,
        first_size(method, watched_slope, control, system.start, first), np.int64(0),
    )  # fmt: skip
    body, captured = record(reach, [*begun, row_of(times)], "solve_ivp")
    *final, ys = make_scan(body, captured, begun, [times], len(times))
    return [ys, _Progress(*final).attempts]
