"""Solvers of `scipy.optimize`: derivatives against those of exact solutions, and their failures."""

import math

import numpy as np
import pytest
import scipy.optimize
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from funcgrad.scipy import optimize
from funcgrad.scipy.optimize import elementwise

BOTH = pytest.mark.parametrize("compiled", [lambda f: f, fg.jit], ids=["python", "jit"])
LINE = r"(?s)test_optimize.py:\d+ .*"

# From trust-constr in SciPy 1.16, under a later NumPy.
pytestmark = pytest.mark.filterwarnings("ignore:'where' used without 'out'")

POINT = np.array([1.5, 0.7])


def test_a_root_has_derivatives_of_every_order():
    def root(a):
        return optimize.brentq(lambda x: x**3 - a if x > 0 else -a, 0, 3, xtol=1e-14)

    assert_allclose(fg.grad(fg.grad(fg.grad(root)))(8.0), 10 / 27 * 8 ** (-8 / 3))
    assert_allclose(fg.jit(lambda x: x * root(8.0))(1.0), 2)


def test_derivatives_of_a_compiled_root():
    def root(a):
        x, report = optimize.brentq(lambda x: x**3 - a, 0, 3, full_output=True)
        return (x + report.root) * report.converged / 2

    assert_allclose(fg.grad(fg.grad(fg.grad(fg.jit(root))))(8.0), 10 / 27 * 8 ** (-8 / 3))
    assert_allclose(fg.vmap(fg.grad(root))(np.array([1.0, 8.0])), [1 / 3, 1 / 12])
    assert_allclose(fg.grad(lambda a: fg.fori_loop(0, 2, lambda _, a: root(a), a))(1.0), 1 / 9)


@BOTH
def test_a_complex_root(compiled):
    slope = compiled(fg.grad(lambda a: optimize.newton(lambda z: z * z + a, 1j).imag))(4.0)
    assert_allclose(slope, 0.25)


def test_gradcheck_passes():
    assert fg.gradcheck(lambda a: optimize.fsolve(lambda x: x**3 - a, np.ones(2)).sum(), POINT)


def test_many_separate_roots():
    a = np.linspace(1, 2, 20_000)
    found = fg.grad(lambda a: optimize.newton(lambda x: x * x - a, a).sum())(a)
    assert_allclose(found, 0.5 / np.sqrt(a))


def valley(x, p):
    return np.exp(x[0]) - p[0] * x[0] + (x[1] - p[1] * x[0]) ** 2


def valley_floor(p):
    return [np.log(p[0]), p[1] * np.log(p[0]), p[0] - p[0] * np.log(p[0])]


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "Nelder-Mead", "Powell", "SLSQP", "CG"])
def test_derivatives_are_more_exact_than_the_default_tolerance(method):
    def solve(p):
        found = optimize.minimize(valley, [1, 1], (p,), method)
        return [*found.x, found.fun]

    assert_array_equal(fg.jvp(solve, (POINT,), (POINT,))[0], solve(POINT))
    assert_allclose(fg.jacrev(solve)(POINT), fg.jacrev(valley_floor)(POINT), atol=2e-5)


@pytest.mark.parametrize(
    "transform",
    [fg.hessian, lambda f: fg.hessian(fg.jit(f)), lambda f: fg.jacrev(fg.jacrev(f))],
    ids=["hessian", "hessian_jit", "reverse_twice"],
)
def test_second_derivatives_of_a_minimum(transform):
    def solve(p):
        found = optimize.minimize(lambda x: valley(x, p), p)
        return [*found.x, found.fun]

    assert_allclose(transform(solve)(POINT), transform(valley_floor)(POINT), atol=1e-7)


@pytest.mark.parametrize("method", ["L-BFGS-B", "TNC", "trust-constr", "Nelder-Mead"])
def test_bounds(method):
    def solve(p):
        bounds = optimize.Bounds([p[1], -9], [9, 9])
        return optimize.minimize(valley, [2, 1], (p,), method, bounds=bounds, tol=1e-9).x

    assert_allclose(fg.jacrev(solve)(POINT), [[0, 1], [0, 1.4]], atol=1e-6)


def test_a_small_unknown_is_not_taken_to_be_at_its_bound():
    def solve(a):
        return optimize.least_squares(lambda x: 1e6 * (x - a), 1e-5, bounds=(0, 1)).x[0]

    assert_allclose([fg.grad(solve)(a) for a in (1e-6, -1e-6)], [1, 0], atol=1e-9)


def test_a_scalar_minimum_at_a_bound():
    def solve(p):
        found = optimize.minimize_scalar(lambda x: p[0] * x, bounds=(p[1], 3))
        return found.x + found.fun

    assert_allclose(fg.grad(solve)(POINT), [0.7, 2.5])


@BOTH
@pytest.mark.filterwarnings("ignore:delta_grad")
@pytest.mark.parametrize("method", ["SLSQP", "trust-constr"])
def test_constraints(method, compiled):
    """The point of a disc, in a plane, that lies furthest along a direction."""

    def solve(p):
        constraints = [
            {"type": "ineq", "fun": lambda x, r: r**2 - x[0] ** 2 - x[1] ** 2, "args": (p[0],)},
            optimize.LinearConstraint([[1, 0, 1]], p[1], p[1]),
            optimize.NonlinearConstraint(lambda x: x[:2] ** 3, -50, 50),
        ]
        options = {"constraints": constraints, "bounds": [(-9, 9)] * 3, "tol": 1e-9}
        return optimize.minimize(lambda x: -x[0] - p[1] * x[1], [1, 0, 0], (), method, **options).x

    def exact(p):
        x = p[0] / np.hypot(1, p[1])
        return np.stack([x, p[1] * x, p[1] - x])

    assert_allclose(compiled(fg.jacrev(solve))(POINT), fg.jacrev(exact)(POINT), atol=1e-6)


TIMES = np.linspace(0, 1, 6)
READINGS = np.array([0.1, 0.5, 0.7, 1.4, 1.5, 2.2])


@BOTH
@pytest.mark.parametrize("correlated", [False, True])
def test_a_fitted_line_and_its_covariance(correlated, compiled):
    def errors(sigma):
        return np.diag(sigma**2) + (0.01 if correlated else 0)

    def fit(t, y, sigma):
        given = errors(sigma) if correlated else sigma
        found, covariance = optimize.curve_fit(lambda t, a, b: a + b * t, t, y, sigma=given)
        return found[1] + covariance[0, 1]

    def exact(t, y, sigma):
        design, weights = np.stack([0 * t + 1, t], 1), np.linalg.inv(errors(sigma))
        inverse = np.linalg.inv(design.T @ weights @ design)
        found = inverse @ design.T @ weights @ y
        misses = y - design @ found
        return found[1] + inverse[0, 1] * (misses @ weights @ misses) / 4

    point = TIMES, READINGS, 0.2 + TIMES / 5
    expected = fg.grad(exact, (0, 1, 2))(*point)
    assert_allclose(compiled(fg.grad(fit, (0, 1, 2)))(*point), expected, atol=1e-9)


def test_missing_readings_are_omitted():
    def mean(y):
        return optimize.curve_fit(lambda t, a: a + 0 * t, TIMES, y, nan_policy="omit")[0][0]

    found = fg.grad(mean)(np.where(TIMES == 0, np.nan, READINGS))
    assert_allclose(found, [0, *[0.2] * 5])


@pytest.mark.parametrize("loss", ["soft_l1", "huber", "cauchy", "arctan"])
def test_robust_losses(loss):
    def centre(y, scale):
        options = {"loss": loss, "f_scale": scale, "xtol": 1e-15, "ftol": None, "gtol": 1e-15}
        found = optimize.least_squares(lambda x: x - y, 1.0, lambda x: np.ones((6, 1)), **options)
        return found.x[0] + found.cost

    ahead, behind = (centre(READINGS + h * TIMES, 0.9 + h) for h in (1e-3, -1e-3))
    _, found = fg.jvp(centre, (READINGS, 0.9), (TIMES, 1.0))
    assert_allclose(found, (ahead - behind) / 2e-3, rtol=1e-4)


def test_a_solver_inside_another():
    def solve(a):
        def cube_root(b):
            return optimize.brentq(lambda x: x**3 - a * b, 0, 9)

        return optimize.minimize_scalar(lambda b: (cube_root(b) - 2) ** 2, bounds=(1, 9)).x

    for slope in fg.grad(solve), fg.jit(fg.grad(solve)):
        assert_allclose(slope(2.0), -2, rtol=1e-6)


@BOTH
@pytest.mark.filterwarnings("ignore:Covariance")
@pytest.mark.parametrize(
    ("solve", "words"),
    [
        (lambda a: optimize.root(lambda y: y * y + a, 1.0).x[0], "did not converge"),
        (lambda a: optimize.fsolve(lambda y, a: 0 * y * a, 1.0, args=a)[0], "singular"),
        (
            lambda a: optimize.curve_fit(lambda t, b, c: b * c * t, TIMES, a * READINGS)[0][0],
            "singular",
        ),
        (lambda a: optimize.bisect(lambda x: x + 9 * np.sign(x - a), 0, 3), "jump"),
        (
            lambda a: optimize.minimize(valley, [3, 1], ([a, a],), options={"maxiter": 1}).fun,
            "did not converge",
        ),
        (lambda a: optimize.brent(lambda x: (x - 1.001) ** 2 + abs(x - a) / 200), "kink"),
    ],
)
def test_a_solution_with_no_derivative_is_refused(solve, words, compiled):
    with pytest.raises(RuntimeError, match=LINE + words):
        compiled(fg.grad(solve))(1.0)


def test_a_report_of_the_steps_has_no_derivative():
    def spread(p):
        return optimize.minimize(valley, [1, 1], (p,)).hess_inv[0, 0]

    with pytest.raises(RuntimeError, match=LINE + "report"):
        fg.grad(spread)(POINT)
    assert np.isnan(fg.jacfwd(spread)(POINT)).all()
    with pytest.raises(AttributeError, match=LINE + "hess_inv"):
        fg.jit(spread)(POINT)


@BOTH
def test_a_failure_that_the_program_handles(compiled):
    def roots(a, shift):
        found = elementwise.find_root(lambda x, a: x * x - a - shift, (0, 3), args=(a,))
        return np.where(found.success, found.x, 0), found.x

    a = np.array([4.0, -1.0])
    found = compiled(fg.grad(lambda *xs: roots(*xs)[0].sum(), (0, 1)))(a, 0.0)
    assert_allclose([*found[0], found[1]], [0.25, 0, 0.25])
    for transform in fg.grad, fg.jacfwd:
        with pytest.raises(RuntimeError, match=LINE + "did not converge"):
            compiled(transform(lambda a: roots(a, 0.0)[1].sum()))(a)


def test_a_compiled_failure_warns_as_scipy_does():
    with pytest.warns(RuntimeWarning, match=LINE + "did not converge"):
        fg.jit(lambda a: optimize.fsolve(lambda y: y * y + a, 1.0))(1.0)


@BOTH
@pytest.mark.parametrize(
    "solve",
    [
        lambda f: optimize.differential_evolution(f, [(0, 3)], rng=0, maxiter=3).x,
        lambda f: optimize.brute(f, [(0, 3)]),
        lambda f: optimize.fmin_powell(f, [0.0], disp=False),
    ],
)
def test_solvers_with_no_rule_take_only_constant_problems(solve, compiled):
    with pytest.raises(UnsupportedError, match=LINE + "minimize"):
        compiled(fg.grad(lambda a: solve(lambda x: (x[0] - a) ** 2)[0]))(1.0)
    found = compiled(fg.grad(lambda a: a * solve(lambda x: (x[0] - 2) ** 2)[0]))(1.0)
    assert_allclose(found, 2, rtol=1e-4)


@BOTH
def test_a_constant_problem_is_scipys_own(compiled):
    def solve(module):
        calls = []
        found = module.minimize(lambda x: calls.append(x[0]) or math.cosh(x[0] - 1), [0])
        return found, calls

    def scaled(a):
        (found, calls), (expected, same_calls) = solve(optimize), solve(scipy.optimize)
        assert calls == same_calls and repr(found) == repr(expected)
        return a * found.x[0]

    assert_allclose(compiled(fg.grad(scaled))(1.0), 1, rtol=1e-4)


def test_too_many_coupled_unknowns_are_refused():
    def solve(a):
        f = lambda x: (np.sum((x - a) ** 2), 2 * (x - a))  # noqa: E731
        return optimize.minimize(f, np.zeros(10_001), jac=True, method="L-BFGS-B").x[0]

    with pytest.raises(UnsupportedError, match=LINE + "funcgrad.implicit"):
        fg.grad(solve)(1.0)
