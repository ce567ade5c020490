"""`stop_gradient` and the `no_grad` family."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import funcgrad as fg
from tests.compositions import PAIRS, assert_transforms_alike
from tests.errors import raises_here

X = np.array([2.0, 3.0])
each_derivative = pytest.mark.parametrize(
    "derivative", [fg.grad, fg.jacfwd, fg.jacobian, lambda f: fg.jit(fg.grad(f))]
)


@each_derivative
def test_stop_gradient_of_a_tree(derivative):
    def f(x):
        frozen = fg.stop_gradient({"x": x, "label": "kept"})
        assert frozen["label"] == "kept"
        return np.sum(x * frozen["x"])

    assert_array_equal(derivative(f)(X), X)


def test_stop_gradient_holds_at_every_order_and_frees_the_value():
    assert fg.grad(fg.grad(lambda x: x**2 * fg.stop_gradient(x)))(3.0) == 6
    assert fg.grad(lambda x: x * float(fg.stop_gradient(x)))(3.0) == 3
    assert not np.shares_memory(fg.stop_gradient(X), X)


def _in_a_block(x):
    with fg.no_grad():
        return x * x


@each_derivative
@pytest.mark.parametrize(
    "square",
    [
        _in_a_block,
        fg.no_grad(np.square),
        fg.no_grad()(np.square),
        fg.set_grad_enabled(False)(lambda x: x[::-1][::-1] ** 2),
        fg.no_grad(fg.vmap(np.square)),
        fg.no_grad(fg.jit(np.square)),
        fg.jit(fg.no_grad(np.square)),
        fg.no_grad(fg.grad(lambda x: np.sum(x**3) / 3)),
    ],
)
def test_results_are_constants(derivative, square):
    assert_array_equal(derivative(lambda x: np.sum(x * square(x)))(X), X**2)


@each_derivative
def test_write_stops_the_gradient_of_the_written_value_only(derivative):
    def f(x):
        y = x * x
        with fg.no_grad():
            y[0] = x[1]
        return np.sum(y)

    assert_array_equal(derivative(f)(X), [0, 6])


@each_derivative
def test_enable_grad_and_every_derivative_turn_it_on_again(derivative):
    assert_array_equal(fg.no_grad(derivative(lambda x: np.sum(x * x)))(X), 2 * X)
    assert_array_equal(derivative(fg.no_grad(fg.enable_grad(np.prod)))(X), X[::-1])


def test_mode_is_part_of_jits_key():
    f = fg.jit(lambda x: x + fg.is_grad_enabled())
    assert [f(X)[0], fg.no_grad(f)(X)[0], f(X)[0]] == [3, 2, 3]


def test_mode_nests_can_be_reused_and_belongs_to_its_thread():
    off = fg.no_grad()
    with off, ThreadPoolExecutor(1) as pool:
        with fg.enable_grad():
            with off:
                assert not fg.is_grad_enabled()
            assert fg.is_grad_enabled()
        assert not fg.is_grad_enabled()
        assert pool.submit(fg.is_grad_enabled).result()
    assert fg.is_grad_enabled()


@pytest.mark.parametrize("names", PAIRS, ids="-".join)
def test_each_pair_of_transforms(names):
    def switched(x):
        with fg.no_grad():
            scale = np.cos(x)
            with fg.enable_grad():
                y = np.sin(x)
        return scale * y * x

    assert_transforms_alike(names, switched, lambda x: fg.stop_gradient(np.cos(x)) * np.sin(x) * x)


def test_a_generator_would_run_outside_the_mode_and_is_refused():
    with raises_here(fg.errors.UnsupportedError, "generator"):
        fg.no_grad(lambda x: (yield x * x))


def test_a_mode_that_is_never_entered_warns():
    with pytest.warns(UserWarning, match=r"test_grad_mode.py:\d+(?s:.*)no effect alone"):
        fg.set_grad_enabled(False)
    assert fg.is_grad_enabled()
