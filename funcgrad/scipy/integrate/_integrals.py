"""The derivatives of an integral: those of a weighted sum of the integrand, at `_nodes`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.ir import Array, Var, is_inexact
from funcgrad.core.programs import prune, without_effects
from funcgrad.core.recording import evaluate, record
from funcgrad.core.trace import untraced
from funcgrad.core.tracer import known_contents
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.segments import is_concrete
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import all_mapped
from funcgrad.scipy._detaching import Detacher, UnknownValueError
from funcgrad.scipy._hosting import REAL, UserFunction, call_back
from funcgrad.scipy.integrate._nodes import COLUMNS, NODES, Probe, table
from funcgrad.transforms.control.staging import repeat_while
from funcgrad.transforms.derivatives.arguments import filled

Integrand = Callable[[Array], Array]
_PLACES, _COUNT = Var((NODES,), REAL.dtype), Var((), np.dtype(np.int64))


class Accuracy(NamedTuple):
    value: Array
    """SciPy's integral."""
    slack: Array
    """How wrong that may be."""
    tolerance: Array
    most_intervals: int


def _speed(seed: int, value: Array) -> Array:
    """Speeds differ, so that the effects of two parameters do not cancel."""
    size = np.abs(value)
    weights = np.random.default_rng(seed).uniform(0.5, 1.5, value.shape)
    return cast(np.where((size > 1e-12) & np.isfinite(size), size, 1) * weights, value.dtype)


def _derivatives(function: Integrand, change: Array, orders: int) -> list[Array]:
    """The function of a number, and its derivatives."""
    if not orders:
        return [function(change)]
    outs, tangents = push_forward(
        lambda change: _derivatives(function, change, orders - 1), [change], [np.float64(1)]
    )
    return [*outs, filled(tangents, outs)[-1]]


def _mapped(integrand: Integrand, x: Array) -> Array:
    """A row for each place."""
    outs, mapped = map_leading_axis(lambda x: [np.ravel(integrand(x))], len(x), [x], [True])
    return all_mapped(len(x), mapped, outs)[0]


def _terms(rows: Array, changes: Array | None) -> tuple[Array, Array]:
    """The places and the weights, which move with the edges."""
    x, weights = rows[:, 1], rows[:, 4]
    if changes is not None:
        for side in (0, 1):
            change = gather(changes, cast(rows[:, 0], np.int64) + side)
            x, weights = x + rows[:, 2 + side] * change, weights + rows[:, 5 + side] * change
    return x, weights


def _python_probe(integrand: Integrand, orders: int) -> Probe:
    """For an integrand that is no single program, as when it branches on its argument."""
    detacher = Detacher("quad")

    def moved(x: Array, speed: Array, change: Array) -> Array:
        def parameter(number: int) -> Array:
            value = detacher.contents[number]
            return value + change * _speed(number, value) if is_inexact(value) else value

        place = x + change * speed if speed else x
        with detacher.substituting(parameter) as trace:
            return np.ravel(trace.substituted(integrand(place)))

    def probe(xs: np.ndarray, speeds: np.ndarray, change: np.float64) -> np.ndarray:
        found: dict[float, Any] = {}
        for x, speed in dict(zip(xs, speeds, strict=True)).items():
            try:
                found[x] = _derivatives(functools.partial(moved, x, speed), change, orders)
            except (OverflowError, ZeroDivisionError):  # SciPy's nodes need not go that far.
                found[x] = np.full((orders + 1, 1), np.nan)
        return np.array(np.broadcast_arrays(*[found[x] for x in xs]))

    return probe


def _padded_table(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The table in blocks, of which the last is filled with terms of no weight."""
    rows, fault = table(*arguments[1:])
    blocks, count = np.zeros((arguments[0] * NODES, COLUMNS)), -(-len(rows) // NODES)
    blocks[: count * NODES, 1], blocks[: len(rows)] = rows[:1, 1], rows
    return blocks.reshape(-1, NODES, COLUMNS), count, fault.value


def integral(
    integrand: Integrand,
    edges: Array,
    moves: Array | None,
    is_varied: Callable[[Array], bool],
    accuracy: Accuracy,
    orders: int,
) -> tuple[Array, Array]:
    """The flat integral between ordered `edges`, of which some move, and a fault."""
    fixed = stop_gradient(edges)
    speeds = np.zeros(edges.shape) if moves is None else _speed(2**31, fixed) * moves
    finite = np.where(np.isfinite(edges), edges, 0)
    changes = None if moves is None else finite - stop_gradient(finite)
    given, most = [fixed, speeds, *map(stop_gradient, accuracy[:3])], accuracy.most_intervals
    are_known = all(map(is_concrete, given))
    try:
        program, captured = record(lambda x: [integrand(x)], [REAL], "quad")
    except (TypeError, UnknownValueError):
        if not are_known:
            raise
        probe = _python_probe(integrand, orders)
        rows, fault = table(probe, *map(known_contents, given), orders, most)  # type: ignore[arg-type,call-arg]
        x, weights = _terms(rows, changes)
        values = [np.ravel(integrand(x[n])) for n in range(len(rows))]
        total = weights @ np.stack(values) if values else np.zeros(accuracy.value.size)
        return total, np.int64(fault)
    program = without_effects(prune(program))

    def recorded(x: Array, parameters: Sequence[Array] = captured) -> Array:
        return evaluate(program, [*parameters, x])[0]

    def probed(*arguments: Any) -> Any:
        xs, speeds, change = unwrap(arguments)

        def moved(change: Array) -> Array:
            parameters = [
                value + cast(change, value.dtype) * _speed(n, value) if varied else value
                for n, (value, varied) in enumerate(zip(constants, flags, strict=True))
            ]
            places = xs if moves is None else xs + change * speeds
            return _mapped(lambda x: recorded(x, parameters), places)

        return wrap(np.stack(_derivatives(moved, change, orders), 1))

    def summed(rows: Array) -> Array:
        x, weights = _terms(rows, changes)
        return weights @ _mapped(recorded, x)

    constants = list(map(stop_gradient, captured))
    flags = [is_varied(x) and is_inexact(x) for x in captured]
    hosted = UserFunction("quad", probed, [_PLACES, _PLACES, REAL])
    if are_known and all(map(is_concrete, captured)):
        probing, closure = hosted.recorded
        plain: list[Array] = [known_contents(x) for x in closure]
        with untraced():
            rows, fault = table(
                lambda *xs: evaluate(probing, [*plain, *xs])[0],
                *map(known_contents, given),  # type: ignore[arg-type]
                orders,  # type: ignore[call-arg]
                most,
            )
        return summed(rows) if len(rows) else np.zeros(accuracy.value.size), np.int64(fault)
    room = most + len(edges)
    like = Var((room, NODES, COLUMNS), REAL.dtype), _COUNT, _COUNT
    blocks, count, fault = call_back(
        _padded_table, like, (room, hosted, *map(wrap, given), orders, most)
    )
    result = program.outputs[0]
    start = zeros_like(Var((result.size,), np.result_type(result.dtype, np.float64)))
    _, total = repeat_while(
        lambda n, _: [n < count],
        lambda n, total: [n + 1, total + summed(gather(blocks, n))],
        [np.int64(0), start],
    )
    return total, fault
