"""Under `vmap`, an example that sits out a branch or a step cannot raise, hang, print or leak."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from tests.errors import raises_here

each_mode = pytest.mark.parametrize("mode", [lambda f: f, fg.jit], ids=["eager", "jit"])


@each_mode
def test_idle_lane_does_not_index_out_of_range(mode):
    def total_from(table, start):
        def step(state):
            return state[0] + 1, state[1] + table[state[0]]

        return fg.while_loop(lambda state: state[0] < 4, step, (start, 0.0))[1]

    f, table = mode(fg.vmap(total_from, in_axes=(None, 0))), fg.numpy.arange(1.0, 5.0)
    by_rows = mode(fg.vmap(total_from))
    assert_array_equal(by_rows(np.stack([table] * 3), np.array([0, 3, 99])), [10, 4, 0])
    with raises_here(IndexError):
        by_rows(np.stack([table] * 3), np.array([0, -9, 99]))
    gradient = fg.grad(lambda t: np.sum(f(t, np.array([0, 3, 99]))))(table)
    assert_array_equal(gradient, [1, 1, 1, 2])


@each_mode
def test_idle_lane_does_not_hang(mode):
    def count_down(n):
        return fg.while_loop(lambda s: s[0] != 0, lambda s: (s[0] - 1, s[1] + 2), (n, 0))[1]

    f = mode(fg.vmap(lambda n: fg.cond(n >= 0, count_down, lambda n: n, n)))
    assert_array_equal(f(np.array([-1, 3, 0])), [-1, 6, 0])
    assert_array_equal(f(np.array([-1, -2, -3])), [-1, -2, -3])


@each_mode
def test_idle_lane_leaks_no_nan_into_a_shared_parameter(mode):
    def one(w, x):
        return fg.cond(x[0] > 0, lambda: np.sum(w @ np.sqrt(x)), lambda: np.sum(w))

    xs = np.array([[-1.0, -1.0], [4.0, 9.0]])
    g = mode(fg.grad(lambda w: np.sum(fg.vmap(one, in_axes=(None, 0))(w, xs))))
    assert_allclose(g(np.eye(2)), [[3.0, 4.0], [3.0, 4.0]])


@each_mode
def test_lane_that_has_ended_leaks_no_nan(mode):
    def one(scale, x):
        return fg.while_loop(lambda y: y > 0, lambda y: scale * np.log(y), x)

    xs = np.array([-1.0, 0.5, 2.0])
    g = mode(fg.grad(lambda s: np.sum(fg.vmap(one, in_axes=(None, 0))(s, xs))))
    # The lanes end at -1, s log(1/2) and s log(s log 2).
    assert_allclose(g(1.0), np.log(0.5) + np.log(np.log(2.0)) + 1)


def test_no_examples():
    def f(x):
        return fg.cond(x > 0, np.sin, np.cos, fg.while_loop(lambda y: y < 1, np.exp, x))

    assert fg.vmap(f)(np.zeros(0)).shape == fg.vmap(fg.grad(f))(np.zeros(0)).shape == (0,)


@each_mode
def test_only_live_lanes_print(mode, capsys):
    def step(n):
        fg.debug_print("step {}", n)
        return n - 1

    def f(n):
        fg.cond(n > 1, lambda: fg.debug_print("large {}", n), lambda: None)
        return fg.while_loop(lambda m: m > 0, step, n)

    mode(fg.vmap(f))(np.array([0, 2, 1]))
    assert sorted(capsys.readouterr().out.splitlines()) == ["large 2", "step 1", "step 1", "step 2"]
