"""`solve_ivp` and `odeint`: their arguments, their results, and the choice of how to solve."""

from __future__ import annotations

import contextlib
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import integrate
from scipy.integrate._ivp.ivp import MESSAGES, OdeResult

from funcgrad.arrays.registry import implements, unsupported_option
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.scipy._detaching import Detacher, Storing, UnknownValueError, with_value
from funcgrad.scipy.integrate._delegating import Delegated, Points
from funcgrad.scipy.integrate._looping import solved
from funcgrad.scipy.integrate._methods import EXPLICIT, method_named
from funcgrad.scipy.integrate._problems import Problem, as_real, as_value, called, posed
from funcgrad.scipy.integrate._ragged import Ragged
from funcgrad.scipy.integrate._replaying import DenseOutput, Path

_CONTROLS = ("rtol", "atol", "max_step", "first_step")
_ODEINT_TOLERANCE = 1.49012e-8
_ODEINT_STEPS = 1_000_000


def _detached(detacher: Detacher, function: Callable[[Array, Array], Array]) -> Any:
    """`function` for SciPy, which may reuse the array that it passes."""
    return lambda t, y: np.array(detacher.run(function, np.float64(t), np.array(y)))


def _given(function: Any, args: Any) -> Callable[[Any, Any], Any]:
    return lambda t, y: function(t, y, *args)


def _for_scipy(detacher: Detacher, function: Any, args: Any) -> Any:
    """An event or a Jacobian. An event's attributes say what it does."""
    plain = _detached(detacher, functools.partial(called, _given(function, args)))
    for name in ("terminal", "direction"):
        setattr(plain, name, getattr(function, name, 0))
    return plain


def _started(problem: Problem, detacher: Detacher) -> tuple[list[Array], Array]:
    span, y0 = list(map(detacher.plain, problem.span)), detacher.plain(problem.y0)
    # Whatever the function caches on its first call must keep its derivatives.
    detacher.plain(problem.slope(span[0], problem.y0))
    return span, y0


@implements(integrate.solve_ivp, raw=True)
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    t_eval: Any = None,
    dense_output: bool = False,
    events: Any = None,
    vectorized: bool = False,
    args: Any = None,
    **options: Any,
) -> Any:
    args = () if args is None else args
    if not np.iterable(args) or getattr(args, "ndim", 1) == 0:
        problem = "gives solve_ivp `args` that cannot be unpacked"
        raise TypeError(explain(problem, "Put a single argument in a tuple: args=(value,)."))
    args, fun = tuple(args), Storing(fun, as_value)

    def slope(t: Any, y: Any) -> Any:
        return as_value(fun(t, y[:, None], *args)).ravel() if vectorized else fun(t, y, *args)

    posing = posed(slope, t_span, y0, **{key: options[key] for key in _CONTROLS if key in options})
    times = None if t_eval is None else as_real(t_eval)
    if times is not None and times.ndim != 1:
        problem = f"gives solve_ivp a t_eval of shape {times.shape}"
        raise StructureError(explain(problem, "`t_eval` must be 1-dimensional."))
    events = [events] if callable(events) else events
    result = None
    with contextlib.suppress(UnknownValueError):
        result = _solve_known(posing, method, times, dense_output, events, args, options)
    if result is None and dense_output:
        where = "dense_output=True under jit, vmap or a loop"
        raise unsupported_option(integrate.solve_ivp, where, "There, give the times as t_eval.")
    if result is None:
        result = _solve_staged(posing, method, times, events, args, options)
    if fun.has_stored and (times is None or (times.size and not events and result.success is True)):
        posing.end_at(as_value(result.t[-1]), as_value(result.y[:, -1]), fun.first)
    return result


def _solve_staged(
    problem: Problem, method: Any, times: Array | None, events: Any, args: Any, options: Any
) -> Any:
    name, size = _name_of(method), problem.y0.shape
    result = OdeResult(sol=None, t_events=None, y_events=None, success=True, message=MESSAGES[0])
    is_looped = name in EXPLICIT and not events and options.keys() <= set(_CONTROLS)
    if is_looped:
        ys, attempts = solved(problem, name, problem.span[1][None] if times is None else times)
        calls = 2 + attempts * (len(method_named(name).times) - 1)
        result.update(nfev=wrap(calls), njev=0, nlu=0, status=0)
        if times is not None:
            return OdeResult(result, t=wrap(times), y=wrap(ys.T))
        points = {"t": problem.span[1][None], "y": ys}
    if callable(options.get("jac")):
        options = options | {"jac": _given(options["jac"], args)}
    flags = [(getattr(x, "terminal", 0) or 0, getattr(x, "direction", 0)) for x in events or []]
    watched = [(_given(x, args), *pair) for x, pair in zip(events or [], flags, strict=True)]
    delegated, may_end = Delegated(problem, method, watched, options), any(x for x, _ in flags)
    if not is_looped:
        wanted = "last" if times is None else "chosen"
        found, tallies = delegated.solve(wanted, times)
        points = found[wanted]
        result.update({key: wrap(x) for key, x in tallies.items()})
        if may_end:
            result.message = "The solver's message is not kept under jit, vmap or a loop."
        if events is not None:
            hits = [found[f"event {n}"] for n in range(len(events))]
            result.t_events = [Ragged(_items(x.copy, "t"), ()) for x in hits]
            result.y_events = [Ragged(_items(x.copy, "y"), size) for x in hits]
    if times is None:

        def steps() -> Points:
            return delegated.solve("steps")[0]["steps"]

        first = {"t": problem.span[0][None], "y": problem.y0[None]}
        t, y = (np.concatenate([first[key], points[key]]) for key in "ty")
        result.t, result.y = (
            Ragged(_items(steps, "t"), (), 0, t),
            Ragged(_items(steps, "y"), size, 1, y),
        )
    elif may_end:
        result.t = Ragged(_items(points.copy, "t"), ())
        result.y = Ragged(_items(points.copy, "y"), size, 1)
    else:
        result.t, result.y = wrap(times), wrap(points["y"].T)
    return result


def _items(find: Callable[[], Points], key: str) -> Callable[[], tuple[Array, Array]]:
    return lambda: operator.itemgetter(key, "count")(find())


def _name_of(method: Any) -> str:
    return getattr(method, "__name__", method)


def _solve_known(
    problem: Problem,
    method: Any,
    times: Array | None,
    dense_output: bool,
    events: Any,
    args: Any,
    options: dict[str, Any],
) -> Any:
    detacher = Detacher("solve_ivp")
    span, y0 = _started(problem, detacher)
    settings = options | {
        key: detacher.plain(as_real(value))
        for key, value in options.items()
        if key in _CONTROLS and value is not None
    }
    if callable(jacobian := options.get("jac")):
        settings["jac"] = _for_scipy(detacher, jacobian, args)
    result = integrate.solve_ivp(
        _detached(detacher, problem.slope),
        span,
        y0,
        method,
        None if times is None else detacher.plain(times),
        dense_output,
        events and [_for_scipy(detacher, event, args) for event in events],
        **settings,
    )
    if not detacher.differentiating:
        return result
    if not detacher.orders and not dense_output and events is None:
        result.y = wrap(detacher.marked(np.asarray(result.y)))
        return result
    found = [t for ts in result.t_events or [] for t in ts]
    reached = [span[0], *result.t, *found, *(result.sol.ts if dense_output else [])]
    stop = max(reached, key=lambda t: abs(t - span[0]))
    path = Path(problem, detacher, _name_of(method), stop, result.nfev)
    marks = list(zip(span, problem.span, strict=True))
    for n, event in enumerate(events or []):
        if len(known := result.t_events[n]):
            roots = [path.crossing(_given(event, args), t) for t in known]
            result.y_events[n] = wrap(with_value(result.y_events[n], path.at(np.stack(roots))))
            result.t_events[n] = wrap(np.stack(roots))
            marks += [(t, root) for t, root in zip(known, roots, strict=True) if t == stop]
    if len(result.t):
        times = _step_times(result.t, marks) if times is None else times[: len(result.t)]
        result.t, result.y = wrap(times), wrap(with_value(result.y, path.at(times).T))
    if dense_output:
        result.sol = DenseOutput(result.sol, path)
    return result


def _step_times(known: np.ndarray, marks: list[tuple[Array, Array]]) -> Array:
    """SciPy's steps, spread evenly over any change of the times at which they start and end."""
    (first, start), last = marks[0], known[-1]
    end = next((traced for t, traced in marks[::-1] if t == last), last)
    return with_value(known, start + (end - start) * ((known - first) / (last - first or 1)))


@implements(integrate.odeint, raw=True)
def odeint(
    func: Any, y0: Any, t: Any, args: Any = (), *more: Any, tfirst: bool = False, **options: Any
) -> Any:
    if more:
        raise unsupported_option(integrate.odeint, "options by position", "Pass them by name.")
    if not isinstance(args, tuple):
        problem = "gives odeint `args` that are not in a tuple"
        raise TypeError(explain(problem, "Put a single argument in a tuple: args=(value,)."))

    func = Storing(func, as_value)

    def time_first(function: Any) -> Any:
        return lambda t, y: function(*((t, y) if tfirst else (y, t)), *args)

    times, largest = as_real(t), options.get("hmax") or np.inf
    rtol, atol = (options.get(key) for key in ("rtol", "atol"))
    rtol, atol = (_ODEINT_TOLERANCE if x is None else x for x in (rtol, atol))
    y0 = np.atleast_1d(as_value(y0))
    posing = posed(time_first(func), (times[0], times[-1]), y0, rtol, atol, largest)
    with contextlib.suppress(UnknownValueError):
        detacher = Detacher("odeint")
        span, y0 = _started(posing, detacher)
        settings = options | {"full_output": True, "tfirst": True}
        if options.get("Dfun") is not None:
            settings["Dfun"] = _for_scipy(detacher, time_first(options["Dfun"]), ())
        slope = _detached(detacher, posing.slope)
        ys, report = integrate.odeint(slope, y0, detacher.plain(times), **settings)
        if detacher.differentiating and not detacher.orders:
            ys = wrap(detacher.marked(ys))
        elif detacher.differentiating:
            path = Path(posing, detacher, "odeint", span[1], report["nfe"].max(initial=0))
            ys = wrap(with_value(ys, path.at(times)))
        if func.has_stored:
            posing.end_at(times[-1], as_value(ys[-1]), func.first)
        return (ys, report) if options.get("full_output") else ys
    if others := options.keys() - {"rtol", "atol", "hmax", "mxstep"}:
        raise unsupported_option(integrate.odeint, f"{min(others)}= under jit, vmap or a loop")
    most_steps = max(_ODEINT_STEPS, options.get("mxstep", 0) * len(times))
    ys = solved(posing, "RK45", times, most_steps)[0]
    if func.has_stored:
        posing.end_at(times[-1], ys[-1], func.first)
    return wrap(ys)
