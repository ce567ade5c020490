import numpy as np
import pytest
import scipy.optimize
import scipy.sparse.linalg
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import StructureError, UnsupportedError
from tests.compositions import PAIRS, POINT, assert_transforms_alike
from tests.errors import raises_here

MIXING = np.array([[2.0, 1.0, 0.0], [0.0, 3.0, 1.0], [0.5, 0.0, 2.0]])


def exact(p):
    return np.linalg.inv(MIXING) @ np.arcsinh(p)


solver = fg.implicit(lambda x, p: np.sinh(MIXING @ x) - p)(lambda p: fg.stop_gradient(exact(p)))


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_each_pair_of_transforms(names):
    assert_transforms_alike(names, solver, exact)


def test_a_scipy_solver_to_third_order():
    @fg.implicit(lambda x, a: x**3 - a)
    def cube_root(a):
        return scipy.optimize.brentq(lambda x: x**3 - a, 0, 10, xtol=1e-15)

    for outer in (fg.grad, fg.jacfwd):
        assert_allclose(outer(cube_root)(8.0), 1 / 12)
        assert_allclose(outer(fg.hessian(cube_root))(8.0), 10 / 27 * 8 ** (-8 / 3))


def test_the_minimum_of_a_function():
    def loss(w, strength, data):
        return np.sum((MIXING @ w - data) ** 2) + strength * w @ w

    @fg.implicit(fg.grad(loss))
    def fit(strength, data):
        return scipy.optimize.minimize(
            loss, np.zeros(3), (strength, data), jac=fg.grad(loss), tol=1e-12
        ).x

    normal = MIXING.T @ MIXING + 0.3 * np.eye(3)
    best = np.linalg.solve(normal, MIXING.T @ POINT)
    by_strength, by_data = fg.jacrev(fit, (0, 1))(0.3, POINT)
    assert_allclose(by_strength, -np.linalg.solve(normal, best), rtol=1e-6)
    assert_allclose(by_data, np.linalg.solve(normal, MIXING.T), rtol=1e-6)


def test_a_traced_iteration_whose_steps_have_no_useful_derivative():
    @fg.implicit(lambda x, a: x * x - a)
    def root(a):
        def halve(_, ends):
            middle = (ends[0] + ends[1]) / 2
            return fg.cond(middle**2 > a, lambda: (ends[0], middle), lambda: (middle, ends[1]))

        return fg.fori_loop(0, 60, halve, (0.0, 4.0))[0]

    assert_allclose(fg.jit(fg.vmap(fg.grad(root)))(POINT), 0.5 / np.sqrt(POINT))


def test_pytrees_integers_and_static_parameters():
    def residual(x, p, mode):
        assert mode == "fast"
        return [x["u"] - p["a"] * x["v"], x["v"] ** 2 - p["b"]]

    @fg.implicit(residual)
    def solve(p, mode):
        return {"u": p["a"] * np.sqrt(p["b"]), "v": np.sqrt(p["b"]), "steps": 7}

    found = fg.grad(lambda p: np.sum(solve(p, "fast")["u"]))({"a": POINT, "b": 4.0})
    assert_allclose(found["a"], 2)
    assert_allclose(found["b"], POINT.sum() / 4)


def test_a_complex_residual_need_not_be_analytic():
    def explicit(c):
        return c.real / 3 + 1j * c.imag

    solve = fg.implicit(lambda z, c: 2 * z + np.conj(z) - c)(
        lambda c: fg.stop_gradient(explicit(c))
    )
    c, t = POINT + 2j, POINT[::-1] - 1j
    assert_allclose(fg.jvp(solve, (c,), (t,))[1], explicit(t))
    assert_allclose(fg.vjp(solve, c)[1](t), fg.vjp(explicit, c)[1](t))


def test_a_residual_with_only_a_reverse_rule():
    cube = fg.custom_vjp(lambda x: x**3)
    cube.defvjp(lambda x: (x**3, x), lambda x, g: (3 * x**2 * fg.callback(np.copy, g, g),))
    root = fg.implicit(lambda x, a: cube(x) - a)(np.cbrt)
    assert_allclose(fg.grad(root)(8.0), 1 / 12)


def test_errors():
    with pytest.raises(StructureError, match="2 real equations for 3 unknowns"):
        fg.jacobian(fg.implicit(lambda x, p: (x - p)[:2])(lambda p: p))(POINT)
    with pytest.raises(np.linalg.LinAlgError):
        fg.grad(fg.implicit(lambda x, a: x * x - a)(np.sqrt))(0.0)
    with pytest.raises(UnsupportedError, match="pass it as an argument"):
        fg.grad(lambda a: fg.implicit(lambda x, b: x - a * b)(lambda b: a * b)(a))(2.0)


@pytest.mark.parametrize("derivative", [fg.grad, fg.jacfwd])
def test_a_singular_jacobian_names_the_residual(derivative):
    def parabola(x, p):
        return x * x - p

    with raises_here(np.linalg.LinAlgError, "Jacobian of parabola is singular"):
        derivative(fg.implicit(parabola)(np.sqrt))(0.0)


def contraction(steps, scale=1.0):
    """Each step halves the distance to the root, `scale * a`."""

    @fg.implicit(lambda x, a: x - scale * a)
    def relax(a):
        return scale * a * (1 - 0.5**steps)

    return relax


@pytest.mark.parametrize("scale", [1.0, 1e-9, 1e9])
@pytest.mark.parametrize("derivative", [fg.grad, fg.jacfwd, lambda f: fg.jit(fg.grad(f))])
def test_a_solver_that_stopped_early_has_no_derivative(derivative, scale):
    with raises_here(RuntimeError, "relax, which did not converge"):
        derivative(contraction(6, scale))(2.0)
    assert_allclose(derivative(contraction(16, scale))(2.0), scale)


def test_convergence_to_a_root_at_zero():
    assert_allclose(fg.grad(fg.implicit(lambda x, a: np.sin(x) - a)(lambda a: a + 1e-5))(0.0), 1)


def test_an_unused_solution_need_not_have_converged():
    assert fg.grad(lambda a: np.where(a > 5, contraction(1)(a), 3 * a))(2.0) == 3


def second_difference(x):
    return np.diff(x, 2, prepend=0, append=0)


@fg.implicit(lambda x, a: x**3 + x - second_difference(x) - a)
def chain(a):
    def newton(a):
        x = np.zeros_like(a)
        for _ in range(9):
            matrix = scipy.sparse.diags([3 * x**2 + 3, -1.0, -1.0], [0, 1, -1], format="csc")
            x -= scipy.sparse.linalg.spsolve(matrix, x**3 + x - second_difference(x) - a)
        return x

    return fg.callback(newton, a, a)


@pytest.mark.parametrize("compiled", [fg.jit, lambda f: f])
def test_a_sparse_system_to_second_order(compiled):
    a, t = np.random.default_rng(0).uniform(-1, 1, (2, 600))

    def loss(a):
        return np.sum(np.sin(chain(a)))

    slope = (loss(a + 1e-5 * t) - loss(a - 1e-5 * t)) / 2e-5
    gradients = compiled(fg.vmap(fg.grad(loss)))(np.stack([a, a + 1e-5 * t, a - 1e-5 * t]))
    assert_allclose([gradients[0] @ t, fg.jvp(loss, (a,), (t,))[1]], slope, rtol=1e-6)
    bend = compiled(lambda a: fg.jvp(fg.grad(loss), (a,), (t,))[1])(a)
    assert_allclose(bend, (gradients[1] - gradients[2]) / 2e-5, atol=1e-8)


def test_a_hundred_thousand_unknowns_with_a_dense_row():
    def residual(x, a):
        return np.concatenate([np.diff(x) - a[1:], [np.mean(x) - a[0]]])

    @fg.implicit(residual)
    def heights(a):
        return np.cumsum(a) - np.mean(np.cumsum(a)) + a[0]

    size = 100_000
    gradient = fg.grad(lambda a: heights(a)[-1])(np.ones(size))
    assert_allclose(gradient, np.r_[1, np.arange(1, size) / size], atol=1e-9)


def test_a_sparse_residual_with_only_a_reverse_rule():
    shift = fg.custom_vjp(lambda x: np.roll(x, 1))
    shift.defvjp(lambda x: (np.roll(x, 1), None), lambda _, g: (np.roll(g, -1),))
    opaque = fg.custom_vjp(lambda x: 3 * x)
    opaque.defvjp(lambda x: (3 * x, None), lambda _, g: (3 * np.where(g > 0, g, g),))
    matrix = 3 * np.eye(600) + np.roll(np.eye(600), 1, 0)
    solve = fg.implicit(lambda x, a: opaque(x) + shift(x) - a)(lambda a: np.linalg.solve(matrix, a))
    assert_allclose(
        fg.grad(lambda a: solve(a)[5])(np.ones(600)), np.linalg.inv(matrix)[5], atol=1e-14
    )


def test_a_singular_sparse_jacobian():
    with raises_here(np.linalg.LinAlgError, "is singular"):
        fg.grad(lambda a: fg.implicit(lambda x, a: x * x - a)(np.sqrt)(a)[1])(np.arange(600.0))
