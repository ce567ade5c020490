"""Widens a system by its sensitivity to one irregular change of its start and its parameters.

Steps that follow that sensitivity to the tolerance also suit the derivative in any other direction,
since all obey the same linear equation. Widening twice does the same for second derivatives.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Container
from typing import NamedTuple

import numpy as np

from funcgrad.core.errors import NoForwardRuleError
from funcgrad.core.ir import Array, Shape
from funcgrad.interpreters.jvp import ForwardTrace
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.logic import stop_gradient

Field = Callable[[Array, Array, Callable[[int], Array]], Array]
"""dy/dt, from t, y and a function that gives each parameter by its number."""


class System(NamedTuple):
    field: Field
    start: Array
    rtol: Array
    atol: Array
    """Each tolerance has the shape of `start`."""


@functools.lru_cache(64)
def _weights(seed: int, shape: Shape) -> np.ndarray:
    """They differ, so that the effects of two parameters do not cancel."""
    return np.random.default_rng(seed).uniform(0.5, 1.5, shape)


def _change(seed: int, value: Array) -> Array:
    size = np.maximum(np.abs(stop_gradient(value)), 1)
    return (size * _weights(seed, value.shape)).astype(value.dtype)


def probed(system: System, varied: Container[int]) -> System:
    """`varied` holds the numbers of the parameters that are differentiated."""
    field, start, rtol, atol = system
    size = len(start)

    def wider(t: Array, state: Array, parameter: Callable[[int], Array]) -> Array:
        def changing(number: int) -> Array:
            value = parameter(number)
            return trace.pair(value, _change(number + 1, value) if number in varied else None)

        try:
            with ForwardTrace("solve_ivp") as trace:
                y = trace.pair(state[:size], state[size:])
                (slope,), (change,) = trace.split([field(t, y, changing)])
        except NoForwardRuleError:
            slope, change = field(t, state[:size], parameter), None
        # Where there is no derivative to follow, as for sqrt(y) at 0, the solve must still go on.
        change = zeros_like(slope) if change is None else np.where(np.isfinite(change), change, 0)
        return np.concatenate([slope, change])

    return System(
        wider,
        np.concatenate([start, _change(0, start)]),
        np.concatenate([rtol, rtol]),
        np.concatenate([atol, np.minimum(atol, rtol)]),
    )
