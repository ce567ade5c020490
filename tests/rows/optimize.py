"""`scipy.optimize`."""

import numpy as np

from funcgrad.scipy import optimize
from tests.harness import Case, positive

BRACKETING = [optimize.bisect, optimize.brenth, optimize.brentq, optimize.ridder, optimize.toms748]


def kepler(x, mean):
    return x - 0.3 * np.sin(x) - mean


def bracketed(mean):
    return [solver(kepler, mean - 1, 4, args=(mean,), xtol=1e-14) for solver in BRACKETING]


def started(means):
    coupled = optimize.fsolve(
        lambda x: [kepler(x[0], x[1]), x[1] ** 3 - means[0]], [1, 1], xtol=1e-12
    )
    return coupled, optimize.newton(kepler, means, args=(means,), tol=1e-12)


CASES = [
    Case(bracketed, positive(), covers=BRACKETING, static=False, orders=1),
    Case(started, positive(2), covers=[optimize.fsolve, optimize.newton], static=False),
]
