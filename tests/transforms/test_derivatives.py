"""The derivative transforms' interfaces: pytrees, argnums, has_aux, dtypes and control flow."""

from collections import namedtuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
import funcgrad.numpy as fnp

X = np.array([0.5, -1.5, 2.0])
JACOBIANS = [fg.jacfwd, fg.jacrev, fg.jacobian]
each_jacobian = pytest.mark.parametrize("jacobian", JACOBIANS)
each_derivative = pytest.mark.parametrize("derivative", [fg.grad, *JACOBIANS])
Pair = namedtuple("Pair", "scale shift")


@each_derivative
def test_derivative_has_the_structure_of_its_input(derivative):
    def f(p):
        return np.sum(p["layer"].scale * X + p["layer"].shift) + p["extra"][0] ** 2

    found = derivative(f)({"layer": Pair(X, 1.0), "extra": [3, None], "unused": np.ones((2, 2))})
    assert list(found) == ["layer", "extra", "unused"]
    assert type(found["layer"]) is Pair and found["extra"] == [6.0, None]
    assert_array_equal(found["layer"].scale, X)
    assert found["layer"].shift == 3
    assert_array_equal(found["unused"], np.zeros((2, 2)), strict=True)


@each_derivative
def test_argnums(derivative):
    def f(a, b, label, *, function):
        assert label == "untraced"
        return function(a) * b**2

    args, kwargs = (2.0, 3.0, "untraced"), {"function": np.square}
    assert derivative(f, 1)(*args, **kwargs) == derivative(f, -2)(*args, **kwargs) == 24
    assert derivative(f, (1, 0))(*args, **kwargs) == (24, 36)
    assert derivative(f, [0])(*args, **kwargs) == (36,)


@each_derivative
def test_same_array_as_two_arguments(derivative):
    first, second = derivative(lambda a, b: np.sum(a * b**2), (0, 1))(X, X)
    assert_allclose([first, second], [X**2, 2 * X**2])


@each_derivative
def test_input_with_no_leaves_and_result_that_is_constant(derivative):
    assert derivative(lambda p: 1.0)({}) == {}
    assert_array_equal(derivative(lambda x: 1.0)(X), np.zeros(3))
    assert_array_equal(derivative(np.argmax)(X), np.zeros(3))
    assert derivative(np.sum)(np.zeros((0, 2))).shape == (0, 2)


def _with_aux(x):
    return np.sum(x**3), {"twice": 2 * x, "label": "kept", "count": 3}


@pytest.mark.parametrize(
    "aux_of",
    [
        *[
            lambda x, transform=transform: transform(_with_aux, has_aux=True)(x)[1]
            for transform in (fg.grad, *JACOBIANS, fg.hessian)
        ],
        lambda x: fg.value_and_grad(_with_aux, has_aux=True)(x)[0][1],
        lambda x: fg.jvp(_with_aux, (x,), (x,), has_aux=True)[2],
        lambda x: fg.vjp(_with_aux, x, has_aux=True)[2],
        lambda x: fg.linearize(_with_aux, x, has_aux=True)[2],
    ],
)
def test_aux_is_plain_outside_and_differentiable_from_outside(aux_of):
    aux = aux_of(X)
    assert type(aux["twice"]) is np.ndarray and (aux["label"], aux["count"]) == ("kept", 3)
    assert_array_equal(aux["twice"], 2 * X)
    assert_array_equal(fg.grad(lambda x: np.sum(aux_of(x)["twice"]))(X), [2, 2, 2])


@each_jacobian
def test_jacobian_of_trees_is_a_tree_of_trees(jacobian):
    found = jacobian(lambda a, b: {"outer": a[:, None] * b, "sum": np.sum(a)}, (0, 1))(X, X[:2])
    assert_allclose(found["outer"][0], np.einsum("ik,j->ijk", np.eye(3), X[:2]))
    assert_allclose(found["outer"][1], np.einsum("i,jk->ijk", X, np.eye(2)))
    assert_array_equal(found["sum"][0], np.ones(3))
    assert_array_equal(found["sum"][1], np.zeros(2))


def test_hessian_of_a_tree_and_of_a_vector_function():
    found = fg.hessian(lambda p: p["a"] ** 2 * np.sum(p["b"] ** 3))({"a": 2.0, "b": X})
    assert_allclose(found["a"]["a"], 2 * np.sum(X**3))
    assert_allclose([found["a"]["b"], found["b"]["a"]], [12 * X**2] * 2)
    assert_allclose(found["b"]["b"], np.diag(24 * X))
    assert_allclose(fg.hessian(lambda x: x[:2] * x[2])(X)[1], [[0, 0, 0], [0, 0, 1], [0, 1, 0]])
    assert_allclose(fg.hessian(lambda a, b: a * b**2, (0, 1))(2.0, 3.0), [[0, 6], [6, 4]])


def test_hvp_has_the_signature_of_scipys_hessp():
    product = fg.hvp(lambda x, power: np.sum(x**power))
    assert_allclose(product(X, np.array([1, 0, 2], np.int8), 3), 6 * X * [1, 0, 2])


@pytest.mark.parametrize("transform", [fg.grad, *JACOBIANS, fg.hessian])
def test_python_control_flow_works_and_the_function_runs_once(transform):
    calls = []

    def f(x):
        calls.append(f"{x[0]:.1f}")
        y = x[x > 0]
        while np.sum(y) < 5:
            y = 2 * y
        return np.sum(y**2) if x[0] > 0 else 0.0

    slopes = 8 * X * (X > 0)
    assert_allclose(transform(f)(X), np.diag(slopes / X) if transform is fg.hessian else slopes)
    assert calls == ["0.5"]


def test_pullback_and_push_can_be_reused_and_transformed():
    calls = []

    def f(x, k):
        calls.append(1)
        return {"y": np.sin(x) * k, "n": np.argmax(x)}

    (out, pullback), (same, push) = fg.vjp(f, X, 2.0), fg.linearize(f, X, 2.0)
    assert out["n"] == same["n"] == 2
    for v in np.eye(3):
        dx, dk = pullback({"y": v, "n": 0})
        assert_allclose([*dx, dk], [*(2 * np.cos(X) * v), np.sin(X) @ v])
        assert_allclose(push(v, 1.0)["y"], 2 * np.cos(X) * v + np.sin(X))
    for linear in (lambda v: pullback({"y": v, "n": 0})[0], lambda v: push(v, 0.0)["y"]):
        for matrix in (fg.jit(fg.vmap(linear))(np.eye(3)), fg.jacrev(linear)(X)):
            assert_allclose(matrix, np.diag(2 * np.cos(X)))
    assert len(calls) == 2


@each_derivative
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_derivative_has_the_dtype_of_its_input(derivative, dtype):
    found = derivative(lambda x: np.sum(x * np.arange(3.0)) + np.sum(x.astype("f4")))(dtype(X))
    assert_array_equal(found, dtype([1, 2, 3]), strict=True)


def test_python_numbers_stay_weak_and_integers_become_floats():
    single = np.float32(X)
    value, slope = fg.value_and_grad(lambda k: np.sum(k * single))(2)
    assert (type(value), type(slope)) == (np.float32, np.float64)
    assert fg.value_and_grad(lambda k: np.sum(np.sin(k) * single))(2.0)[0].dtype == np.float64
    assert fg.grad(lambda k: k**2)(10**30) == 2e30
    assert fg.jit(fg.grad(lambda k: 1 / k))(2) == -0.25
    assert [x.dtype for x in fg.jvp(np.sin, (single,), (X,))] == [np.float32] * 2


def test_complex_derivatives():
    z = np.array([1 + 2j, -0.5j])
    assert_allclose(fg.grad(lambda z: np.sum(np.abs(z) ** 2))(z), 2 * z.conj())
    assert_allclose(fg.grad(lambda z: np.sum(z**3), holomorphic=True)(z), 3 * z**2)
    for jacobian in JACOBIANS:
        assert_allclose(jacobian(np.sin, holomorphic=True)(z), np.diag(np.cos(z)))
    for jacobian in (fg.jacfwd, fg.jacobian):
        assert_allclose(jacobian(lambda x: np.sum(np.exp(1j * x)))(X), 1j * np.exp(1j * X))
    for jacobian in (fg.jacrev, fg.jacobian):
        assert_allclose(jacobian(lambda z: z.imag)(z), -1j * np.eye(2))


@each_derivative
def test_differentiated_argument_is_a_private_copy(derivative):
    def f(x, log):
        x[0] = x[1] * x[2]
        log[0] += 1
        return np.sum(x)

    x, log = X.copy(), np.zeros(1)
    assert_allclose(derivative(f)(x, log), [0, 1 + X[2], 1 + X[1]])
    assert_array_equal(x, X)
    assert log == 1


@pytest.mark.parametrize("transform", [*JACOBIANS, fg.hessian])
@pytest.mark.parametrize("size", [1, 3])
def test_prints_of_a_jitted_function_are_not_repeated(transform, size, capsys):
    transform(fg.jit(lambda x: fg.debug_print("ran") or fnp.sin(x[:size])))(X)
    assert capsys.readouterr().out == "ran\n"


def test_transformed_function_keeps_its_name_and_works_as_a_method():
    class Spring:
        stiffness = 3.0

        def energy(self, x):
            """Stored in the spring."""
            return self.stiffness * x**2 / 2

        force = fg.jit(fg.grad(energy, 1))

    assert Spring().force(2.0) == 6
    assert (Spring.force.__name__, Spring.force.__doc__) == ("energy", "Stored in the spring.")


@pytest.mark.parametrize("wrap", [lambda f: f, fg.jit])
@pytest.mark.parametrize("rows", [1, 3])
def test_value_and_jacobian(wrap, rows):
    calls, matrix, x = [], np.arange(2.0 * rows).reshape(rows, 2), np.array([1.0, 2.0])

    def f(x):
        calls.append(None)
        return matrix @ x**2, x[0]

    (value, aux), derivatives = wrap(fg.value_and_jacobian(f, has_aux=True))(x)
    assert (value.tolist(), aux, len(calls)) == ((matrix @ x**2).tolist(), 1, 1)
    np.testing.assert_array_equal(derivatives, 2 * matrix * x)


@pytest.mark.parametrize("wrap", [lambda f: f, fg.jit])
def test_grad_of_a_result_with_one_element(wrap):
    value, gradient = wrap(fg.value_and_grad(lambda x: x[None] @ x[:, None]))(np.array([1.0, 2.0]))
    assert (value.tolist(), gradient.tolist()) == ([[5]], [2, 4])
