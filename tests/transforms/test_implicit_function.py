import numpy as np
import pytest
import scipy.optimize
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
