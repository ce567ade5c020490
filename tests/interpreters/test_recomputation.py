"""A derivative that runs the user's Python again must get what the first run got."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import UnsupportedError
from tests.errors import raises_here

X = np.array([1.0, 2.0])


def looped(f):
    """`f` once, in a loop that is too long to be unrolled."""

    def step(state):
        return state[0] + 1, fg.cond(state[0] == 299, f, lambda x: x, state[1])

    return lambda x: fg.while_loop(lambda state: state[0] < 300, step, (0, x))[1]


def summed(f):
    return lambda x: f(x).sum()


RECOMPUTING = {
    "checkpoint": lambda f: fg.grad(summed(fg.checkpoint(f))),
    "compiled checkpoint": lambda f: fg.jit(fg.grad(summed(fg.checkpoint(f)))),
    "checkpoint of jit": lambda f: fg.grad(summed(fg.checkpoint(fg.jit(f)))),
    "while_loop": lambda f: fg.grad(summed(looped(f))),
    "compiled while_loop": lambda f: fg.jit(fg.grad(summed(looped(f)))),
    "parallel_map": lambda f: fg.grad(summed(fg.parallel_map(f))),
    "linearize": lambda f: lambda x: fg.linearize(fg.jit(f), x)[1](np.ones(2)),
    "tall jacobian": lambda f: lambda x: fg.jacobian(fg.jit(f))(x).sum(0),
    "wide jacobian": lambda f: fg.jacobian(summed(fg.jit(f))),
}
each_recomputing = pytest.mark.parametrize("slopes", RECOMPUTING.values(), ids=RECOMPUTING)


def scaled_by(factor):
    return lambda x: x * fg.callback(factor, 0.0, fg.stop_gradient(x))


@each_recomputing
def test_a_callback_that_answers_differently_is_an_error(slopes):
    draws = itertools.count(1.0)
    with raises_here(UnsupportedError, "same result for the same arguments"):
        slopes(scaled_by(lambda _: next(draws)))(X)


@each_recomputing
def test_a_callback_may_drift_by_rounding(slopes):
    draws = itertools.count()
    assert_allclose(slopes(scaled_by(lambda _: 3 + 1e-14 * next(draws)))(X), [3, 3])


def test_results_that_are_not_finite_repeat():
    x = np.array([np.nan, np.inf, 1.0])
    assert_allclose(RECOMPUTING["checkpoint"](scaled_by(lambda _: 3.0))(x), [3, 3, 3])


def test_a_custom_function_that_draws_is_an_error_in_a_checkpoint():
    generator = np.random.default_rng(0)

    def forward(x):
        noise = generator.random(x.shape)
        return x * noise, noise

    noisy = fg.custom_vjp(lambda x: forward(x)[0])
    noisy.defvjp(forward, lambda noise, g: (g * noise,))
    with raises_here(UnsupportedError, "draw random numbers"):
        RECOMPUTING["checkpoint"](noisy)(X)
