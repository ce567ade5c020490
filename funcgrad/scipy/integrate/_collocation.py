"""A traced step of Radau IIA with three stages, for the derivatives of stiff problems."""

from __future__ import annotations

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.scipy.integrate._methods import Slope

NODES = np.array([(4 - 6**0.5) / 10, (4 + 6**0.5) / 10, 1])
_POWERS = np.arange(1, 4)
_TO_COEFFICIENTS = np.linalg.inv(NODES[:, None] ** _POWERS)
"""From the rises at the nodes to the cubic, with no constant term, that passes through them."""
_WEIGHTS = np.linalg.inv((_POWERS * NODES[:, None] ** (_POWERS - 1)) @ _TO_COEFFICIENTS)
"""From that cubic's slopes at the nodes to its rises."""


def _jacobian(slope: Slope, t: Array, y: Array) -> Array:
    def column(change: Array) -> list[Array]:
        (found,) = push_forward(lambda y: [slope(t, y)], [y], [change])[1]
        return [0 * change if found is None else found]

    (columns,), _ = map_leading_axis(column, len(y), [np.eye(len(y))], [True])
    return np.nan_to_num(np.broadcast_to(columns, y.shape * 2).T, posinf=0, neginf=0)


def collocated(
    slope: Slope, plain_slope: Slope, t: Array, y: Array, step: Array, guess: Array, order: int
) -> Array:
    """The state's rise to each node, given a plain `guess` of the states there.

    Newton's matrix is a constant, so each iteration makes one more order of derivative right.
    """
    times = t + NODES * step
    jacobians = np.stack([_jacobian(plain_slope, *at) for at in zip(times, guess, strict=True)])
    coupling = np.einsum("ij,jkl->ikjl", step * _WEIGHTS, jacobians).reshape(guess.size, -1)
    inverse, states = np.linalg.inv(np.eye(guess.size) - coupling), guess
    for _ in range(order + 1):
        slopes = np.stack([slope(time, states[n]) for n, time in enumerate(times)])
        excess = states - y - (step * _WEIGHTS) @ slopes
        states = states - (inverse @ excess.reshape(-1)).reshape(guess.shape)
    return states - y


def along_cubic(y: Array, rises: Array, step: Array, elapsed: Array) -> Array:
    fraction = elapsed / step
    powers = np.stack([fraction, fraction * fraction, fraction * fraction * fraction], -1)
    return y + (powers @ _TO_COEFFICIENTS) @ rises
