"""Transformed functions and models survive cloudpickle, before and after they have been called."""

from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad import nn

X = np.array([0.5, 1.0, 2.0])


def copied(value):
    return cloudpickle.loads(cloudpickle.dumps(value))


def cubes():
    exponent = 3
    return lambda x: np.sum(x**exponent)


def with_forward_rule():
    f = fg.custom_jvp(lambda x: np.sum(x))
    f.defjvp(lambda p, t: (f(*p), np.sum(3 * p[0] ** 2 * t[0])))
    return f


def with_reverse_rule():
    f = fg.custom_vjp(lambda x: np.sum(x))
    f.defvjp(lambda x: (f(x), x), lambda x, g: (3 * x**2 * g,))
    return f


@fg.jit
def decorated(x):
    return np.sum(x**3)


# Each is a function, and how to get the slope of x**3 from it.
CASES = {
    "grad": (lambda: fg.grad(cubes()), lambda f: f(X)),
    "value_and_grad": (lambda: fg.value_and_grad(cubes()), lambda f: f(X)[1]),
    "jacobian": (lambda: fg.jacobian(cubes()), lambda f: f(X)),
    "hessian": (lambda: fg.hessian(cubes()), lambda f: f(X) @ X / 2),
    "vjp": (lambda: fg.vjp(cubes(), X)[1], lambda f: f(1.0)[0]),
    "jit": (lambda: fg.jit(fg.grad(cubes())), lambda f: f(X)),
    "decorated": (lambda: decorated, lambda f: fg.grad(f)(X)),
    "vmap": (lambda: fg.vmap(fg.grad(cubes())), lambda f: f(X)),
    "custom_jvp": (with_forward_rule, lambda f: fg.grad(f)(X)),
    "custom_vjp": (with_reverse_rule, lambda f: fg.grad(f)(X)),
    "checkpoint": (lambda: fg.checkpoint(cubes()), lambda f: fg.grad(f)(X)),
    "sparse_jacobian": (lambda: fg.sparse_jacobian(cubes()), lambda f: f(X).toarray()[0]),
    "sparse_hessian": (lambda: fg.sparse_hessian(cubes()), lambda f: f(X) @ X / 2),
    "parallel_map": (lambda: fg.parallel_map(fg.grad(cubes())), lambda f: f(X)),
}


@pytest.mark.parametrize("name", CASES)
def test_transformed_functions(name):
    make, slope = CASES[name]
    fresh = copied(make())
    assert_allclose(slope(fresh), 3 * X**2)
    assert_allclose(slope(copied(fresh)), 3 * X**2)


def test_a_copy_of_a_parallel_map_leaves_its_executor_behind():
    with ThreadPoolExecutor(1) as executor:
        copy = copied(fg.parallel_map(fg.grad(cubes()), executor=executor))
    assert_allclose(copy(X), 3 * X**2)


def test_models():
    class Scaled(nn.Module):
        inner: nn.MLP

        def __init__(self, key):
            self.inner = nn.MLP([3, 4, 1], key=key, activation=lambda x: x**2, dtype=np.float64)

        def __call__(self, x):
            return 2 * self.inner(x)[0]

    model = Scaled(fg.random.key(0))
    slope = fg.jit(fg.grad(lambda model: model(X)))
    first, second = model.inner.layers
    hidden = (first.weight @ X + first.bias) ** 2
    for _ in range(2):
        assert_allclose(model(X), 2 * (second.weight @ hidden + second.bias)[0])
        assert_allclose(slope(model).inner.layers[1].weight, [2 * hidden])
        model, slope = copied((model, slope))
