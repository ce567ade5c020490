"""An initial value problem, from the user's arguments to checked, immutable values."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.boundary.values import private, read_only
from funcgrad.transforms.callbacks import callback
from funcgrad.transforms.control.branches import cond

SMALLEST_RTOL = 100 * np.finfo(float).eps


class Control(NamedTuple):
    """What decides the steps, and so has no derivative."""

    start: Array
    stop: Array
    rtol: Array
    atol: Array
    max_step: Array
    first_step: Array
    """0 leaves it to the solver."""


class Problem(NamedTuple):
    fun: Callable[[Any, Any], Any]
    y0: Array
    span: tuple[Array, Array]
    control: Control

    def slope(self, t: Array, y: Array) -> Array:
        slope = called(self.fun, t, y)
        if slope.shape not in [(), (1,), y.shape]:
            problem = f"has a right-hand side of shape {slope.shape} for a state of shape {y.shape}"
            raise StructureError(explain(problem, "Return one number for each entry of y0."))
        if slope.dtype.kind == "c" and y.dtype.kind != "c":
            problem = "has a complex right-hand side for a real state"
            raise StructureError(explain(problem, "Make y0 complex."))
        return np.broadcast_to(cast(slope, y.dtype), y.shape)

    def end_at(self, t: Array, y: Array, first: Array | None) -> None:
        """For a function that stores: leaves it as this point does. It gives a warning if that
        changes the slope at the start from the `first`, since each call has begun in one state."""
        start = self.span[0], self.y0
        before = self.slope(*start) if first is None else first.ravel()
        _, after, _ = (self.slope(*point) for point in ((t, y), start, (t, y)))
        before, after = stop_gradient(before), stop_gradient(after)
        differs = np.max(np.abs(after - before)) > 1e-6 * np.max(np.abs(before)) + 1e-12
        problem = (
            "solves an ODE whose right-hand side depends on what its earlier calls have stored. "
            "Here those stores are undone after each call, so the solution is not SciPy's"
        )
        fix = "Make that memory part of the state y, or change it between two calls of the solver."
        warn = functools.partial(warnings.warn, explain(problem, fix), RuntimeWarning)
        cond(wrap(differs), lambda: callback(warn, None), lambda: None)


def as_value(given: Any) -> Array:
    return asarray(unwrap(given))


def as_real(given: Any) -> Array:
    return cast(as_value(given), np.float64)


def called(function: Callable[[Any, Any], Any], t: Array, y: Array) -> Array:
    """The user's function of time and state, on immutable values."""
    return as_value(function(read_only(t), private(y)))


def since_start(start: Array, time: Array, sign: int = -1) -> Array:
    """`time`, on a clock that moves with `start`. Only its derivative changes."""
    return time + sign * (start - stop_gradient(start)) if isinstance(start, Tracer) else time


def _bad_option() -> Exception:
    fix = "atol must be at least 0, max_step above 0, and first_step above 0 and within the span."
    return ValueError(explain("gives the solver an option that is out of range", fix))


def posed(
    fun: Callable[[Any, Any], Any],
    t_span: Any,
    y0: Any,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
    max_step: Any = np.inf,
    first_step: Any = None,
) -> Problem:
    y0 = as_value(y0)
    if y0.ndim != 1 or any(np.shape(x) not in [(), y0.shape] for x in (rtol, atol)):
        problem = f"gives the solver a y0 of shape {y0.shape}"
        fix = "y0 must be 1-dimensional, and each tolerance a number or an array of its shape."
        raise StructureError(explain(problem, fix))
    start, stop = map(as_real, t_span)
    given = start, stop, rtol, atol, max_step, 0 if first_step is None else first_step
    control = Control(*[stop_gradient(as_real(x)) for x in given])
    check((control.atol < 0) | (control.max_step <= 0), error=_bad_option)
    if first_step is not None:
        length = np.abs(control.stop - control.start)
        check((control.first_step <= 0) | (control.first_step > length), error=_bad_option)
    control = control._replace(
        rtol=np.broadcast_to(np.maximum(control.rtol, SMALLEST_RTOL), y0.shape),
        atol=np.broadcast_to(control.atol, y0.shape),
    )
    return Problem(
        fun, cast(y0, complex if y0.dtype.kind == "c" else float), (start, stop), control
    )
