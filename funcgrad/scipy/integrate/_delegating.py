"""Under `jit` and `vmap`, leaves to SciPy what `_looping` cannot do: implicit methods, events, and
the solver's own steps. SciPy runs in a callback, on the compiled right-hand side.

For derivatives, a second callback lets SciPy choose steps of Radau's method for the probed system,
and a loop takes those steps again on traced values.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var
from funcgrad.core.recording import evaluate, record
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.operands import row_of, split
from funcgrad.primitives.casts import make_complex
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import all_mapped
from funcgrad.scipy._detaching import with_value
from funcgrad.scipy._hosting import REAL, Flat, UserFunction, call_back, refined
from funcgrad.scipy.integrate._collocation import NODES, along_cubic, collocated
from funcgrad.scipy.integrate._methods import Slope
from funcgrad.scipy.integrate._probes import System, probed
from funcgrad.scipy.integrate._problems import Control, Problem, since_start
from funcgrad.scipy.integrate._stepsizes import direction, stuck
from funcgrad.transforms.control.staging import make_scan, repeat_while

MOST_EVENTS = 256
"""Of one function that is not terminal."""
_COUNT = Var((), np.dtype(np.int64))
_TALLIES = ("status", "nfev", "njev", "nlu")

Points = dict[str, Array]
"""Times "t", states "y" with a row for each, and the "count" of those that are not padding."""


def _padded(t: Any, y: Any, room: int, end: float, last: np.ndarray) -> Points:
    times, states, kept = np.full(room, end), np.tile(last, (room, 1)), min(len(t), room)
    if kept:
        times[:kept], states[:kept] = t[:kept], y[:kept]
    return {"t": times, "y": states, "count": len(t)}


def _values(rooms: tuple[tuple[str, int], ...], arguments: dict[str, Any]) -> Any:
    """Runs SciPy's solver. "cause" is the event that ended it, or -1."""
    events = []
    for function, terminal, sign in arguments.pop("events"):
        function.terminal, function.direction = terminal, sign
        events.append(function)
    result = integrate.solve_ivp(**arguments, events=events or None)
    t, y = np.asarray(result.t), np.asarray(result.y).T
    if not result.success:
        raise stuck(t[-1] if len(t) else arguments["t_span"][0])
    hits = list(zip(result.t_events or [], result.y_events or [], strict=True))
    end, last, cause = arguments["t_span"][1], y[-1] if len(t) else arguments["y0"], -1
    for n, (times, states) in enumerate(hits):
        if result.status == 1 and 0 < events[n].terminal <= len(times):
            end, last, cause = times[-1], states[-1], n
    found = {f"event {n}": hit for n, hit in enumerate(hits)}
    found |= {"steps": (t, y), "chosen": (t, y), "last": ([end], [last])}
    points = {name: _padded(*found[name], room, end, last) for name, room in rooms}
    return points, np.float64(end), cause, {name: result[name] for name in _TALLIES}


def _too_many_steps(time: float, room: int) -> Exception:
    problem = f"has a derivative that needs over {room} implicit steps, and reached t = {time:g}"
    return RuntimeError(explain(problem, "Split the span, loosen rtol, or leave jit and vmap out."))


def _mesh(room: int, size: int, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The time at which each step ends, and the first `size` states at its nodes."""
    slope, y0, end, (start, _, rtol, atol, max_step, first_step) = arguments
    times, guesses, count = np.full(room + 1, start), np.zeros((room, len(NODES), size)), 0
    first_step = min(first_step, abs(end - start)) or None
    solver = integrate.Radau(
        slope, start, y0, end, max_step, rtol.min(), atol, first_step=first_step
    )
    while solver.t != end:
        if count == room:
            raise _too_many_steps(solver.t, room)
        solver.step()
        if solver.status == "failed":
            raise stuck(solver.t)
        nodes = times[count] + NODES * (solver.t - times[count])
        times[count + 1], guesses[count] = solver.t, solver.dense_output()(nodes)[:size].T
        count += 1
    return times, guesses, count


def _cubics(
    slope: Slope, y0: Array, control: Control, end: Array, times: Array, data: Any, orders: int
) -> Callable[[Array, Array], Array]:
    """From places among `times`, and times near those, to the states there."""
    program, captured = record(lambda t, y: [slope(t, y)], [REAL, y0], "solve_ivp")
    constants = list(map(stop_gradient, captured))

    def field(t: Array, y: Array, parameter: Any = constants.__getitem__) -> Array:
        return evaluate(program, [*map(parameter, range(len(captured))), t, y])[0]

    system = System(field, stop_gradient(y0), control.rtol, control.atol)
    for _ in range(orders):
        system = probed(system, {n for n, x in enumerate(captured) if data["is_varied"](x)})
    watched = UserFunction(
        "solve_ivp",
        lambda t, y: wrap(system.field(unwrap(t), unwrap(y), constants.__getitem__)),
        [REAL, system.start],
    )
    size = len(y0)
    room = int(np.clip(2**19 // size, 2000, 20_000))
    settings = tuple(map(wrap, control._replace(rtol=system.rtol, atol=system.atol)))
    mesh, guesses, count = call_back(
        functools.partial(_mesh, room, size),
        (Var((room + 1,), REAL.dtype), Var((room, len(NODES), size), REAL.dtype), _COUNT),
        (watched, wrap(system.start), wrap(end), settings),
    )
    sign = direction(control)

    def advance(taken: Array, y: Array, rises: Array) -> list[Array]:
        t, y = gather(mesh, taken), y + rises[-1]
        step, guess = gather(mesh, taken + 1) - t, gather(guesses, taken)
        return [taken + 1, y, collocated(slope, field, t, y, step, guess, orders)]

    def reach(*inputs: Array) -> list[Array]:
        state, (time,) = split(inputs, 3)

        def is_short(taken: Array, *_: Array) -> list[Array]:
            return [(taken < count) & ((taken == 0) | (sign * (time - gather(mesh, taken)) > 0))]

        return repeat_while(is_short, advance, state) * 2

    order = np.argsort(sign * times)
    begun = [np.int64(0), y0, np.zeros((len(NODES), size))]
    body, closure = record(reach, [*begun, row_of(times)], "solve_ivp")
    found = make_scan(body, closure, begun, [gather(times, order)], len(times))[3:]
    taken, starts, rises = (gather(x, np.argsort(order)) for x in found)
    begins = gather(mesh, np.maximum(taken - 1, 0))
    steps = np.where(taken == 0, 1, gather(mesh, taken) - begins)
    # An empty span takes no step, and then the first slope gives the tangent at its start.
    rises = np.where(count == 0, NODES[:, None] * slope(control.start, y0), rises)

    def at(place: Array, time: Array) -> Array:
        y, rise, step, begin = (gather(x, place) for x in (starts, rises, steps, begins))
        return along_cubic(y, rise, step, time - begin)

    return at


def _each(function: Callable[..., Array], *rows: Array) -> Array:
    size = len(rows[0])
    outs, mapped = map_leading_axis(lambda *xs: [function(*xs)], size, rows, [True] * len(rows))
    return all_mapped(size, mapped, outs)[0]


def _crossing(gap: Callable[[Array], Array], time: Array, is_real: Array, orders: int) -> Array:
    """`time`, at which `gap` is 0, with its derivatives, by Newton's steps with a constant rate."""
    (rate,) = push_forward(lambda t: [gap(t)], [time], [np.float64(1)])[1]
    rate, root = np.float64(0) if rate is None else stop_gradient(rate), time
    is_real = is_real & (rate != 0)
    for _ in range(orders + 1):
        root = root - np.where(is_real, gap(root), 0) / np.where(is_real, rate, 1)
    return with_value(time, root)


def _rule(orders: int, functions: Sequence[Flat], values: Any) -> Any:
    found, control, y0 = values["found"], values["control"], values["y0"]
    if not orders:
        return found
    (start, stop), end, is_complex = values["span"], values["end"], y0.dtype.kind == "c"

    def real(y: Array) -> Array:
        return np.concatenate([y.real, y.imag], -1) if is_complex else y

    def given(y: Array) -> Array:
        return make_complex(*np.split(y, 2, -1)) if is_complex else y

    def slope(t: Array, y: Array) -> Array:
        return real(functions[0](since_start(start, t, 1), given(y))[0])

    if is_complex:
        control = control._replace(rtol=np.tile(control.rtol, 2), atol=np.tile(control.atol, 2))
    known = {name: points["t"] for name, points in found.items()}
    edges = np.cumsum([0, *map(len, known.values())])
    places = {name: np.arange(*edges[n : n + 2]) for n, name in enumerate(known)}
    at = _cubics(slope, real(y0), control, end, np.concatenate([*known.values()]), values, orders)

    def state(place: Array, time: Array) -> Array:
        return given(at(place, since_start(start, time)))

    times, last = {}, with_value(end, stop)
    for n, event in enumerate(functions[1:]):

        def crossing(place: Array, time: Array, is_real: Array, event: Flat = event) -> Array:
            return _crossing(
                lambda t: event(t, state(place, t))[0].reshape(()), time, is_real, orders
            )

        name = f"event {n}"
        is_real = np.arange(len(known[name])) < found[name]["count"]
        times[name] = _each(crossing, places[name], known[name], is_real)
        last = np.where(values["cause"] == n, times[name][-1], last)
    length = np.where(end == control.start, 1, end - control.start)
    for name in found.keys() - times.keys():
        fractions = (known[name] - control.start) / length if name == "steps" else np.ones(1)
        moved = values["chosen"] if name == "chosen" else start + (last - start) * fractions
        times[name] = with_value(known[name], moved)
    return {
        name: points
        | {"t": times[name], "y": with_value(points["y"], _each(state, places[name], times[name]))}
        for name, points in found.items()
    }


class Delegated:
    """Records the user's functions at once, so that a solve may follow later."""

    def __init__(
        self, problem: Problem, method: Any, events: Sequence[Any], options: dict[str, Any]
    ) -> None:
        """`events` are the functions, of time and state, with their `terminal` and `direction`."""

        def hosted(function: Any) -> UserFunction:
            function = UserFunction("solve_ivp", function, [REAL, problem.y0])
            function.recorded  # noqa: B018
            return function

        self.problem = problem
        self.functions = [hosted(lambda t, y: wrap(problem.slope(unwrap(t), unwrap(y))))]
        self.functions += [hosted(function) for function, _, _ in events]
        self.rooms = {f"event {n}": int(x[1]) or MOST_EVENTS for n, x in enumerate(events)}
        self.arguments = options | {
            "fun": self.functions[0],
            "t_span": tuple(map(wrap, problem.span)),
            "y0": wrap(problem.y0),
            "method": method,
            "events": [(f, *x[1:]) for f, x in zip(self.functions[1:], events, strict=True)],
        }
        if callable(options.get("jac")):
            self.arguments["jac"] = hosted(options["jac"])

    def solve(self, wanted: str, times: Array | None = None) -> tuple[dict[str, Points], Any]:
        """The points at each event and those `wanted`, and SciPy's tallies.

        Wanted are the "last" point, all "steps", or those at the "chosen" `times`.
        """
        y0, most = self.problem.y0, int(np.clip(2**18 // self.problem.y0.size, 256, 4096))
        room = len(times) if times is not None else 1 if wanted == "last" else most
        rooms = self.rooms | {wanted: room}
        likes = {
            name: {"t": Var((n,), REAL.dtype), "y": Var((n, len(y0)), y0.dtype), "count": _COUNT}
            for name, n in rooms.items()
        }
        found, end, cause, tallies = call_back(
            functools.partial(_values, tuple(rooms.items())),
            (likes, REAL, _COUNT, dict.fromkeys(_TALLIES, _COUNT)),
            self.arguments | {"t_eval": wrap(times)},
        )
        values = {
            "found": found, "end": end, "cause": cause, "chosen": times,
            "y0": y0, "span": self.problem.span, "control": self.problem.control,
        }  # fmt: skip
        return refined(_rule, self.functions, values), tallies
