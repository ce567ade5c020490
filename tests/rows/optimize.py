"""`scipy.optimize`. `tests/scipy/test_optimize.py` holds the solvers to exact solutions."""

import numpy as np

from funcgrad.scipy import optimize
from funcgrad.scipy.optimize import elementwise
from tests.harness import Case, floats, positive

BRACKETING = [optimize.bisect, optimize.brenth, optimize.brentq, optimize.ridder, optimize.toms748]
MIXING = [
    optimize.anderson, optimize.broyden1, optimize.broyden2, optimize.diagbroyden,
    optimize.excitingmixing, optimize.linearmixing, optimize.newton_krylov,
]  # fmt: skip
SCALAR = [optimize.minimize_scalar, optimize.fminbound, optimize.brent, optimize.golden]
TIMES = np.linspace(0, 1, 5)
MATRIX = np.vander(TIMES, 3)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}
ROUGH = {"orders": 1, "static": False, "slack": 1e4}
"""Comparing values finds a minimum to only half the digits, which spoils finite differences."""


def kepler(x, mean):
    return x - 0.3 * np.sin(x) - mean


def bracketed(mean):
    return [solver(kepler, mean - 1, 4, args=(mean,), xtol=1e-14) for solver in BRACKETING]


def started(means):
    coupled = optimize.fsolve(
        lambda x: [kepler(x[0], x[1]), x[1] ** 3 - means[0]], [1, 1], xtol=1e-12
    )
    return coupled, optimize.newton(kepler, means, args=(means,), tol=1e-12)


def general(means):
    return [
        optimize.root(kepler, [1, 1], (means,), tol=1e-12).x,
        optimize.root_scalar(kepler, (means[0],), bracket=(0, 4), xtol=1e-14).root,
        optimize.fixed_point(lambda x: x - kepler(x, means), [1, 1], xtol=1e-12),
    ]


def mixed(mean):
    options = {"f_tol": 1e-13, "line_search": None}
    return [
        solver(lambda x: -kepler(x, mean), [1.0], **options, **{"alpha": 1} if n < 6 else {})
        for n, solver in enumerate(MIXING)
    ]


def bowl(x, a):
    return np.sum(np.exp(x) - a * x) + x[0] * x[1] / 4


def bowl_and_gradient(x, a):
    return bowl(x, a), np.exp(x) - a + x[::-1] / 4


def minimum(a, top):
    bounds = [(None, -top), (-5, 5)]
    found = optimize.minimize(bowl_and_gradient, [-3, 0], (a,), jac=True, bounds=bounds, tol=1e-15)
    return found.x, found.fun


def legacy_minima(a):
    return [
        optimize.fmin(bowl, [0.0, 0.0], (a,), xtol=1e-9, disp=False),
        optimize.fmin_l_bfgs_b(bowl_and_gradient, [0.0, 0.0], args=(a,), factr=1, pgtol=1e-12)[:2],
    ]


def scalar_minima(a):
    def f(x):
        return np.exp(x) - a * x

    return [
        optimize.minimize_scalar(f).fun,
        optimize.fminbound(f, -2, 2, xtol=1e-10, full_output=True)[1],
        optimize.brent(f, full_output=True)[1],
        optimize.golden(f, full_output=True)[1],
    ]


def decay(t, height, rate):
    return height * np.exp(-rate * t)


def decay_jacobian(t, height, rate):
    return np.stack([decay(t, 1, rate), -t * decay(t, height, rate)], 1)


def curve(noise):
    y = decay(TIMES, 2, 1) + noise
    return optimize.curve_fit(decay, TIMES, y, jac=decay_jacobian, **TIGHT)


def residual_fits(noise):
    def misses(p):
        return decay(TIMES, *p) - decay(TIMES, 2, 1) - noise

    def derivatives(p):
        return decay_jacobian(TIMES, *p)

    found = optimize.least_squares(misses, [1, 1], derivatives, **TIGHT)
    return (
        found.x,
        found.cost,
        found.jac,
        optimize.leastsq(misses, [1, 1], (), derivatives, **TIGHT)[0],
    )


def linear_fits(change, b):
    found = optimize.lsq_linear(MATRIX + change, b, (-0.5, 0.5), "bvls")
    return optimize.nnls(MATRIX + change, b), found.x, found.cost


def each_root(means):
    bracket = elementwise.bracket_root(kepler, means, args=(means,)).bracket
    return elementwise.find_root(kepler, bracket, args=(means,)).x


def each_minimum(a):
    def f(x, a):
        return np.exp(x) - a * x

    bracket = elementwise.bracket_minimum(f, 0.0, args=(a,)).bracket
    return elementwise.find_minimum(f, bracket, args=(a,)).f_x


NOISE = floats(5, low=-0.05, high=0.05)

CASES = [
    Case(bracketed, positive(), covers=BRACKETING, orders=1, slack=10),
    Case(started, positive(2), covers=[optimize.fsolve, optimize.newton], slack=10),
    Case(
        general,
        positive(2),
        covers=[optimize.root, optimize.root_scalar, optimize.fixed_point],
        orders=1,
        slack=10,
    ),
    Case(mixed, positive(), covers=MIXING, orders=1, static=False),
    Case(minimum, positive(2), positive(), covers=[optimize.minimize], slack=1e3),
    Case(legacy_minima, positive(2), covers=[optimize.fmin, optimize.fmin_l_bfgs_b], **ROUGH),
    Case(scalar_minima, positive(), covers=SCALAR, orders=1),
    Case(curve, NOISE, covers=[optimize.curve_fit], slack=1e3),
    Case(
        residual_fits, NOISE, covers=[optimize.least_squares, optimize.leastsq], orders=1, slack=1e3
    ),
    Case(
        linear_fits,
        floats(5, 3, low=-0.1, high=0.1),
        floats(5),
        covers=[optimize.nnls, optimize.lsq_linear],
        orders=1,
    ),
    Case(each_root, positive(3), covers=[elementwise.find_root, elementwise.bracket_root]),
    Case(each_minimum, positive(3), covers=[elementwise.find_minimum, elementwise.bracket_minimum]),
]
