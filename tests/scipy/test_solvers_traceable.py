"""SciPy's own solvers and objects, imported from SciPy, inside `traceable`."""

import inspect
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import differentiate, integrate, interpolate, optimize, spatial, stats
from scipy.optimize import elementwise
from scipy.sparse import linalg
from scipy.spatial.transform import Rotation

import funcgrad as fg
from funcgrad.errors import UnsupportedError

X = np.linspace(0, 2, 7)
CURVE = interpolate.PchipInterpolator(X, np.sin(X))
POLYNOMIAL = interpolate.BarycentricInterpolator(X, np.sin(X))
TURN, TREE = Rotation.from_rotvec([0.1, 0.2, 0.3]), spatial.cKDTree(np.c_[X, X * X])
MATRIX = np.diag([1.0, 2, 3])


class Bowl:
    def __init__(self, tilt):
        self.tilt = tilt

    def __call__(self, x):
        return math.exp(x) - 2 * self.tilt * x if x > -5 else -x


def landing(p):
    def ground(t, y):
        return y[0]

    ground.terminal = True
    found = integrate.solve_ivp(lambda t, y: [y[1], -p], (0, 9), [1, 0], events=ground)
    return found.t_events[0][0] if len(found.t_events[0]) else 9


PROGRAMS = {
    "objects": lambda p: CURVE(0.9 * p) + TREE.query([p, 0.2])[0] + POLYNOMIAL(p),
    "rotations": lambda p: (TURN * Rotation.from_euler("z", p)).apply([p, 1, 2])[0],
    "quad": lambda p: integrate.quad(lambda x: math.exp(-p * x) if x > 1 else p, 0, 2 * p)[0],
    "minimum": lambda p: optimize.golden(Bowl(p)),
    "elementwise": lambda p: elementwise.find_root(lambda x, a: x**3 - a, (0, 2), args=(p,)).x,
    "events": landing,
}


def differences(f):
    return (f(1.01) - f(0.99)) / 0.02


@pytest.mark.parametrize("compiled", [lambda f: f, fg.jit], ids=["python", "jit"])
@pytest.mark.parametrize("name", PROGRAMS)
def test_swapped(name, compiled):
    if name == "rotations" and not inspect.isfunction(Rotation.from_euler):
        pytest.skip("the class is compiled before SciPy 1.17")
    found = compiled(fg.grad(fg.traceable(PROGRAMS[name])))(1.0)
    assert_allclose(found, differences(PROGRAMS[name]), rtol=1e-3)


def test_scipys_own_python_reaches_the_rules():
    def location(p):
        return stats.logistic.fit(p * X**2)[0]

    assert_allclose(fg.grad(fg.traceable(location))(1.0), differences(location), rtol=1e-3)


@pytest.mark.parametrize(
    ("solve", "words"),
    [
        (lambda p: linalg.lsqr(MATRIX, [1, p - 1, 0])[0][1], "normal equations"),
        (lambda p: linalg.qmr(MATRIX, np.array([1, p - 1, 0]))[0][1], "gmres"),
        (lambda p: linalg.expm_multiply((p - 1) * MATRIX, np.ones(3))[0], "expm"),
        (lambda p: differentiate.derivative(lambda x: (p - 1) * np.sin(40 * x), 1).df, "grad"),
        (lambda p: integrate.RK45(lambda t, y: -p * y, 0, [1], 1).y[0], "solve_ivp"),
        (lambda p: optimize.fmin_cg(lambda x: Bowl(p)(x[0]), [0])[0], "minimize"),
    ],
)
def test_steps_that_would_give_a_wrong_derivative_are_not_followed(solve, words):
    with pytest.raises(UnsupportedError, match=rf"(?s)test_solvers_traceable.py:\d+ .*{words}"):
        fg.grad(fg.traceable(solve))(1.0)


@pytest.mark.parametrize("compiled", [lambda f: f, fg.jit], ids=["python", "jit"])
@pytest.mark.parametrize("starts_traced", [False, True])
@pytest.mark.parametrize(
    ("make", "table"),
    [
        (lambda y: interpolate.interp1d(X, y), "y"),
        (lambda y: interpolate.interp1d(X, y, "cubic"), "y"),
        (lambda y: interpolate.interp1d(X, y, copy=False, assume_sorted=True), None),
        (lambda y: interpolate.RegularGridInterpolator([X], y), None),
        (lambda y: interpolate.BSpline(np.arange(10) - 2.0, y, 2), None),
        (lambda y: interpolate.CubicSpline(X, y), "c"),
    ],
)
def test_a_table_that_is_written_to_later(make, table, starts_traced, compiled):
    def f(p):
        curve = make(y := np.cos(X * p) if starts_traced else np.cos(X))
        (getattr(curve, table) if table else y)[...] *= p**2
        return p * curve([0.8])[0]

    assert_allclose(compiled(fg.grad(fg.traceable(f)))(1.0), differences(f), rtol=1e-3)
