"""Workloads for `grad(f)(x)` with no `jit`, where the cost of recording an operation shows.

python compare.py funcgrad-eager autograd --suite eager.py
python compare.py funcgrad-eager torch --suite eager.py
"""

import numpy as np
from workloads import lse, mlp, rosenbrock


def pendulum(lib, rng):
    """A Python loop of 200 steps on scalars, with a branch on their values."""

    def f(state):
        angle, speed, drag = state[0], state[1], state[2]
        for _ in range(200):
            friction = drag * speed if speed > 0 else 0.5 * drag * speed
            speed = speed - 0.01 * (lib.xp.sin(angle) + friction)
            angle = angle + 0.01 * speed
        return angle**2

    return lib.grad(f), (np.array([1.0, 0.2, 0.1]),)


def logistic(lib, rng):
    """Logistic regression on 200 rows of 10: a handful of small operations."""
    xp = lib.xp

    def f(w, x, signs):
        return xp.mean(xp.log(1.0 + xp.exp(-signs * (x @ w)))) + 0.01 * xp.sum(w * w)

    signs = np.sign(rng.normal(size=200))
    return lib.grad(f), (rng.normal(size=10), rng.normal(size=(200, 10)), signs)


def recurrent(lib, rng):
    """A Python loop of 100 steps on vectors of 32."""
    xp = lib.xp

    def f(w, inputs):
        hidden = inputs[0]
        for step in range(1, 100):
            hidden = xp.tanh(w @ hidden + inputs[step])
        return xp.sum(hidden**2)

    return lib.grad(f), (rng.normal(size=(32, 32)) / 6, rng.normal(size=(100, 32)))


WORKLOADS = [rosenbrock, pendulum, logistic, recurrent, lse, mlp]
