"""Newton's steps from a solution, which carry its derivatives and show whether it is one.

The Jacobian is a constant, so each step makes one more order of derivative right. One further step
makes up for the solver's tolerance.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import linalg

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import NoForwardRuleError, UnsupportedError, explain
from funcgrad.core.ir import Array, Var
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import cast
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import all_mapped
from funcgrad.scipy._faults import Fault
from funcgrad.scipy._hosting import call_back
from funcgrad.transforms.derivatives.arguments import filled

Map = Callable[[Array], Array]

MOST_UNKNOWNS = 10_000
_FAR = 1e-2
"""A step this long, relative to the solution, is more than any tolerance explains."""
_SETTLED = 1e-5
"""After a step this short, a solver's complaint was only about rounding."""
_NOISE = 1e-7
_NEAR_BOUND = 1e-4
_MOST_EXCHANGES = 30


def jacobian(function: Map, x: Array) -> Array:
    """Of a map between vectors; in reverse if a custom rule inside allows only that."""
    if x.size > MOST_UNKNOWNS:
        problem = (
            f"differentiates a solution of {x.size} unknowns, and the limit is {MOST_UNKNOWNS}"
        )
        fix = "Wrap the call with funcgrad.implicit, which uses a sparse Jacobian."
        raise UnsupportedError(explain(problem, fix))

    def stacked(linear: Callable[[Array], list[Array]], like: Array) -> Array:
        places = np.arange(like.size)
        rows, mapped = map_leading_axis(
            lambda n: linear(cast(n == places, like.dtype)), like.size, [places], [True]
        )
        return all_mapped(like.size, mapped, rows)[0]

    try:
        return stacked(lambda unit: [_along(function, x, unit)], x).T
    except NoForwardRuleError:
        (out,), pullback = pull_back(lambda x: [function(x)], [x], [True])
        return stacked(lambda unit: filled(pullback([unit]), [x]), out)


def _along(function: Map, x: Array, direction: Array) -> Array:
    outs, tangents = push_forward(lambda x: [function(x)], [x], [direction])
    return filled(tangents, outs)[0]


def gradient(function: Map, x: Array) -> Array:
    """Of the sum of the function's results."""
    (out,), pullback = pull_back(lambda x: [function(x)], [x], [True])
    return filled(pullback([np.ones(out.shape, out.dtype)[()]], once=True), [x])[0]


def inverted(matrix: np.ndarray) -> np.ndarray | None:
    """None if it is singular to working precision, whatever the units of its rows and columns."""
    if not np.isfinite(matrix).all() or not matrix.any(0).all() or not matrix.any(1).all():
        return None
    rows, columns = np.ones(len(matrix)), np.ones(len(matrix))
    for _ in range(8):
        sizes = np.abs(matrix) * rows[:, None] * columns
        rows, columns = rows / np.sqrt(sizes.max(1)), columns / np.sqrt(sizes.max(0))
    scaled = matrix * rows[:, None] * columns
    try:
        inverse = np.linalg.inv(scaled)
    except linalg.LinAlgError:
        return None
    if np.linalg.norm(scaled, 1) * np.linalg.norm(inverse, 1) > 1e15:
        return None
    return inverse * columns[:, None] * rows


def _plan(arguments: tuple[Any, ...]) -> tuple[Any, ...]:
    """The inverse Jacobian, which bound holds each unknown (-1, 0 or 1), and a fault.

    The bounds that hold are those that hold in the linearised problem: an unknown is released if
    its residual pulls it inwards, and held if its step would cross a bound.
    """
    matrix, residual, z, lower, upper, converged, judged = arguments
    near = _NEAR_BOUND * (1 + np.abs(z))
    is_bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    sides = np.zeros(len(z), np.int64)
    if is_bounded:
        sides[(z - lower <= near) & ((residual >= 0) | (z <= lower))] = -1
        sides[(upper - z <= near) & ((residual < 0) | ((z >= upper) & (z > lower)))] = 1
    fault = Fault.FAR
    for _ in range(_MOST_EXCHANGES):
        inverse = inverted(np.where(sides[:, None] == 0, matrix, np.eye(len(z))))
        if inverse is None or not np.isfinite(residual[sides == 0]).all():
            fault = Fault.SINGULAR
            break
        step = inverse @ _held(residual, z, lower, upper, sides)
        after = sides.copy()
        if is_bounded:
            after[(sides * (residual - matrix @ step) > 0) & (lower < upper)] = 0
            slack = 1e-12 * (np.abs(z) + np.abs(step))
            after[(sides == 0) & (z - step < lower - slack)] = -1
            after[(sides == 0) & (z - step > upper + slack)] = 1
        if (after == sides).all():
            step, size = np.abs(step[:judged]), np.abs(z[:judged])
            is_near = (step <= _FAR * (1 + size)).all()
            if is_near and (converged or step.max() <= _SETTLED * size.max()):
                return inverse, sides, Fault.NONE.value
            break
        sides = after
    return np.zeros_like(matrix), sides, (fault if converged else Fault.UNCONVERGED).value


def _held(residual: Array, z: Array, lower: Array, upper: Array, sides: Array) -> Array:
    return np.where(sides == 0, residual, z - np.where(sides < 0, lower, upper))


def _bounces(first: Array, second: Array, x: Array) -> Array:
    """Near a smooth solution the steps shrink fast. Across a kink they go to and fro."""
    first, second = (np.abs(stop_gradient(step)) / (1 + np.abs(x)) for step in (first, second))
    return np.maximum(_NOISE, 0.9 * first), second


def _is_flat(step: Map, z: Array, inverse: Array, judged: int | None) -> Array:
    """Whether the Hessian at the refined `z` is far from the one that was inverted.

    That shows a valley of minima, beside which the Hessian is only nearly singular.
    """
    worst = inverse @ np.random.default_rng(0).uniform(0.5, 1.5, z.shape)
    try:
        change = stop_gradient(_along(step, z, worst)) - worst
    except NoForwardRuleError:
        return np.False_
    sizes = [np.max(np.abs(x[:judged]) / (1 + np.abs(z[:judged]))) for x in (change, worst)]
    return sizes[0] > 0.1 * sizes[1] + _NOISE * np.max(np.abs(worst))


def coupled_steps(
    residual: Map,
    z: Array,
    converged: Array,
    orders: int,
    bounds: tuple[Array, Array] | None = None,
    *,
    judged: int | None = None,
    is_minimum: bool = False,
) -> tuple[Array, Array]:
    """The vector `z` with its derivatives, and a fault.

    Each residual is 0, or else it pushes its unknown against a bound: it is positive at a lower
    bound. Only the first `judged` unknowns must be near the solution already.
    """
    lower, upper = bounds or (np.full(z.shape, -np.inf), np.full(z.shape, np.inf))
    matrix, first, start = jacobian(residual, z), residual(z), z
    integer = np.dtype(np.int64)
    inverse, sides, fault = call_back(
        _plan,
        (Var.like(matrix), Var(z.shape, integer), Var((), integer)),
        (*map(wrap, (matrix, first, z, lower, upper, converged)), judged),
    )

    def step_from(z: Array, excess: Array) -> Array:
        excess = excess if bounds is None else _held(excess, z, lower, upper, sides)
        return inverse @ np.where(fault == 0, excess, 0)

    steps = []
    for n in range(orders + 1):
        steps.append(step_from(z, residual(z) if n else first))
        z = z - steps[-1]
    if is_minimum:
        is_flat = _is_flat(lambda z: step_from(z, residual(z)), stop_gradient(z), inverse, judged)
        fault = np.where((fault == 0) & is_flat, Fault.SINGULAR.value, fault)
        allowed, second = _bounces(steps[0][:judged], steps[1][:judged], start[:judged])
        fault = np.where(second.max() > allowed.max(), Fault.KINK.value, fault)
    return z, fault


def separate_steps(
    residual: Map, x: Array, converged: Array, orders: int, *, is_minimum: bool = False
) -> tuple[Array, Array]:
    """The same for an array in which each element has an equation, and a fault, of its own."""
    weights = np.random.default_rng(0).uniform(0.5, 1.5, x.shape).astype(x.dtype)[()]
    rate, weighted = (
        stop_gradient(_along(residual, x, direction)) for direction in (weights * 0 + 1, weights)
    )
    first, start = residual(x), x
    size, length = np.abs(x), np.abs(stop_gradient(first) / rate)
    rounding = np.sqrt(np.finfo(x.dtype).eps)
    fault: Array = np.int64(0)
    for failed, reason in [
        (length > _FAR * (1 + size), Fault.FAR),
        (np.abs(weighted - weights * rate) > 1e4 * rounding * np.abs(rate), Fault.COUPLED),
        (~np.isfinite(length) | ~np.isfinite(rate), Fault.SINGULAR),
        (~converged & ~(length <= _SETTLED * size), Fault.UNCONVERGED),
    ]:
        fault = np.where(failed, reason.value, fault)
    steps, rate = [], np.where(fault == 0, rate, 1)
    for n in range(orders + 1):
        steps.append(np.where(fault == 0, residual(x) if n else first, 0) / rate)
        x = x - steps[-1]
    if is_minimum:
        allowed, second = _bounces(steps[0], steps[1], start)
        fault = np.where(second > np.maximum(allowed, rounding), Fault.KINK.value, fault)
    return x, fault
