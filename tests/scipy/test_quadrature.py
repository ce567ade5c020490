"""Integrals of functions: derivatives against those of closed forms."""

import math

import numpy as np
import pytest
import scipy.integrate
import scipy.special
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from funcgrad.scipy import integrate, optimize
from funcgrad.scipy.integrate import dblquad, quad

BOTH = pytest.mark.parametrize("compiled", [lambda f: f, fg.jit], ids=["python", "jit"])
LINE = r"(?s)test_quadrature.py:\d+ .*"
PI, INF = np.pi, np.inf

SMOOTH = {
    "flat at the point": (lambda p: quad(lambda x: np.sin((p - 1.5) * x) * np.sin(40 * x), 0, PI),
                          lambda p: 40 * np.sin((p - 1.5) * PI) / ((p - 1.5) ** 2 - 1600)),
    "reversed": (lambda p: quad(np.cos, p * p, -p), lambda p: -np.sin(p) - np.sin(p * p)),
    "empty": (lambda p: quad(np.exp, 1.5, p), lambda p: np.exp(p) - np.exp(1.5)),
    "whole line": (lambda p: quad(lambda x: 1 / (p + x * x), -INF, INF), lambda p: PI / np.sqrt(p)),
    "overflow": (lambda p: quad(lambda x: x**3 / (np.exp(x / p) - 1), 0, INF),
                 lambda p: (PI * p) ** 4 / 15),
    "singular": (lambda p: quad(lambda x: x ** (p - 2), 0, 1), lambda p: 1 / (p - 1)),
    "singular edge": (lambda p: quad(lambda x: x / np.sqrt(p * p - x * x), 0, p), lambda p: p),
    "jump at a point": (lambda p: quad(lambda x: np.where(x < p, x, 5), 0, 4, points=[p, 1]),
                        lambda p: p * p / 2 + 5 * (4 - p)),
    "fixed jump": (lambda p: quad(lambda x: np.where(x < 1, p, x), 0, p),
                   lambda p: p + (p * p - 1) / 2),
    "complex": (lambda p: [quad(lambda x: np.exp(1j * p * x), 0, 1, complex_func=True)[0].imag],
                lambda p: (1 - np.cos(p)) / p),
    "cos": (lambda p: quad(lambda x: np.exp(-x), 0, INF, weight="cos", wvar=p),
            lambda p: 1 / (1 + p * p)),
    "alg": (lambda p: quad(lambda x: 1, 0, p, weight="alg", wvar=(-0.5, p)),
            lambda p: p ** (p + 0.5) * scipy.special.beta(0.5, p + 1)),
    "cauchy": (lambda p: quad(lambda x: x * x, 0, 2, weight="cauchy", wvar=p),
               lambda p: 2 + 2 * p + p * p * np.log((2 - p) / p)),
}  # fmt: skip


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("name", SMOOTH)
def test_two_derivatives(name):
    solve, exact = SMOOTH[name]
    assert fg.jvp(lambda p: solve(p)[0], (1.5,), (1.0,))[0] == solve(1.5)[0]
    for transform in fg.grad, fg.hessian:
        expected = transform(exact)(1.5)
        assert_allclose(transform(lambda p: solve(p)[0])(1.5), expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("name", ["singular edge", "jump at a point"])
def test_compiled(name):
    solve, exact = SMOOTH[name]
    found = fg.hessian(fg.jit(lambda p: solve(p)[0]))(1.5)
    assert_allclose(found, fg.hessian(exact)(1.5), rtol=1e-6, atol=1e-7)


def test_python_in_the_integrand():
    def area(p):
        def integrand(x):
            return p[0] * math.exp(-x) if x > 1 else np.sin(p[1] * x)

        return quad(integrand, 0, INF)[0] + quad(lambda x: p[0] if x < 1 else x, 0, p[1])[0]

    def exact(p):
        return p[0] / math.e + (1 - np.cos(p[1])) / p[1] + p[0] + (p[1] ** 2 - 1) / 2

    point = np.array([0.5, 2.0])
    assert_allclose(fg.grad(area)(point), fg.grad(exact)(point), rtol=1e-6)


@BOTH
def test_a_moving_kink_has_one_derivative(compiled):
    def payoff(strike):
        return quad(lambda x: np.maximum(x - strike, 0), 0, 2)[0]

    assert_allclose(compiled(fg.grad(payoff))(0.7), -1.3, rtol=1e-6)
    assert_allclose(compiled(fg.jacfwd(payoff))(0.7), -1.3, rtol=1e-6)
    with pytest.raises(RuntimeError, match=LINE + "jump"):
        compiled(fg.hessian(payoff))(0.7)


@BOTH
@pytest.mark.filterwarnings("ignore::scipy.integrate.IntegrationWarning")
@pytest.mark.parametrize(
    ("solve", "words"),
    [
        (lambda p: quad(lambda x: np.where(x < p, 1.0, 0), 0, 1), "jump"),
        (lambda p: quad(lambda x: np.floor(x / p), 0, 1.3), "jump"),
        (lambda p: quad(lambda x: np.abs(x - p) ** -0.5, 0, 1.3), "did not converge"),
        (lambda p: quad(lambda x: p / x, 1, INF), "did not converge"),
        (lambda p: quad(lambda x: np.sin(90 * p * x), 0, 3, limit=1), "did not converge"),
    ],
)
def test_an_integral_with_no_derivative_is_refused(solve, words, compiled):
    with pytest.raises(RuntimeError, match=LINE + words):
        compiled(fg.grad(lambda p: solve(p)[0]))(0.5)


def test_a_moving_jump_in_python_is_refused():
    with pytest.raises(RuntimeError, match=LINE + "points"):
        fg.grad(lambda p: quad(lambda x: 1 if x < p else 0, 0, 1)[0])(0.3)


def test_a_narrow_peak_that_scipy_finds():
    def area(p):
        return quad(lambda x: p * np.exp(-1e6 * x * x), -1, 1, epsabs=0, limit=99)[0]

    assert_allclose(fg.grad(area)(2.0), math.sqrt(PI) / 1000, rtol=1e-6)


@BOTH
def test_a_disc(compiled):
    def mass(r):
        def top(x):
            return np.sqrt(r * r - x * x)

        return dblquad(lambda y, x: x * x + y * y, -r, r, lambda x: -top(x), top)[0]

    assert_allclose(compiled(fg.grad(mass))(2.0), 2 * PI * 8, rtol=1e-6)


def test_an_integral_inside_a_solver():
    def median(rate):
        return optimize.brentq(
            lambda m: quad(lambda x: np.exp(-rate * x), 0, m)[0] - 0.5 / rate, 0, 9
        )

    for slope in fg.grad(median), fg.jit(fg.grad(median)):
        assert_allclose(slope(2.0), -math.log(2) / 4, rtol=1e-6)


@BOTH
def test_constant_problems_are_scipys_own(compiled):
    def scaled(a):
        for name, args in [
            ("quad", (math.erf, 0, 1)),
            ("dblquad", (math.hypot, 1, 2, 0, math.exp)),
        ]:
            assert getattr(integrate, name)(*args) == getattr(scipy.integrate, name)(*args)
        return a * integrate.tanhsinh(np.cos, 0, 1).integral

    assert_allclose(compiled(fg.grad(scaled))(1.0), math.sin(1))
    with pytest.raises(UnsupportedError, match=LINE + "Use quad"):
        compiled(fg.grad(lambda a: integrate.tanhsinh(lambda x: a * x, 0, 1).integral))(1.0)
