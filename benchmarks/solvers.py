"""The cost of a gradient through each kind of solver, in runs of SciPy's own solve."""

import sys
import time

import numpy as np
from scipy import integrate, interpolate, optimize
from scipy.optimize import elementwise

import funcgrad as fg

TIMES = np.linspace(0, 4, 2000)
MEANS = np.linspace(0.1, 3, 10_000)
GRID = np.linspace(0, 1, 64)
PLACES = np.random.default_rng(0).uniform(size=(20_000, 2))


def fit(readings):
    return optimize.curve_fit(lambda t, a, b, c: a * np.exp(-b * t) + c, TIMES, readings)[0][1]


def minimum(targets):
    def energy(x):
        return np.sum(np.cosh(x - targets)) + np.sum(np.diff(x) ** 2)

    return np.sum(optimize.minimize(energy, np.zeros(len(targets)), method="L-BFGS-B").x ** 2)


def roots(p):
    found = elementwise.find_root(lambda x, m: x - p[0] * np.sin(x) - m, (0, 4), args=(MEANS,))
    return np.sum(found.x)


def integral(p):
    return integrate.quad(lambda x: x ** p[0] / (np.exp(x / p[1]) + 1), 0, np.inf)[0]


def stiff(k):
    def reactions(t, y):
        first, second, third = k[0] * y[0], k[1] * y[1] ** 2, k[2] * y[1] * y[2]
        return [third - first, first - second - third, second]

    options = {"t_eval": [1e3], "rtol": 1e-6, "atol": 1e-10}
    return integrate.solve_ivp(reactions, (0, 1e3), [1, 0, 0], "BDF", **options).y[0, 0]


def table(values):
    return np.sum(interpolate.RegularGridInterpolator((GRID, GRID), values)(PLACES) ** 2)


CASES = {
    fit: 3 * np.exp(-0.7 * TIMES) + np.sin(50 * TIMES) / 20,
    minimum: np.sin(np.arange(100.0)),
    roots: np.array([0.3]),
    integral: np.array([2.0, 1.5]),
    stiff: np.array([0.04, 3e7, 1e4]),
    table: np.outer(GRID, np.cos(GRID)),
}


def seconds(function, x):
    function(x)
    times = []
    while len(times) < 3 or (len(times) < 50 and sum(times) < 0.3):
        start = time.process_time()
        function(x)
        times.append(time.process_time() - start)
    return min(times)


def compare(function, x):
    gradient = fg.grad(fg.traceable(function))
    compiled, step = fg.jit(gradient), 1e-2 * x * np.linspace(0.5, 1.5, len(x))
    expected = (function(x + step) - function(x - step)) / 2
    for each in gradient, compiled:
        np.testing.assert_allclose(np.sum(each(x) * step), expected, rtol=2e-2, atol=1e-9)
    plain = seconds(function, x)
    ratios = [seconds(each, x) / plain for each in (gradient, compiled)]
    return f"{plain * 1e3:10.2f}{ratios[0]:8.1f}{ratios[1]:11.1f}"


if __name__ == "__main__":
    print(f"{'':10}{'SciPy, ms':>10}{'grad':>8}{'jit(grad)':>11}")
    for function, x in CASES.items():
        if function.__name__ in (sys.argv[1:] or [function.__name__]):
            with np.errstate(over="ignore"):
                print(f"{function.__name__:10}{compare(function, x)}", flush=True)
