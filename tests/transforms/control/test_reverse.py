"""What reverse mode of a loop saves, recomputes and leaves alone."""

import itertools
import math
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.core.ir import inner_programs
from funcgrad.transforms.control import loop_vjp, while_checkpoints
from tests.errors import raises_here

STEPS = 50


def _equations(program, name):
    for equation in program.equations:
        if equation.primitive.name == name:
            yield equation
        for inner in inner_programs(equation.params):
            yield from _equations(inner, name)


def _scans(f, *args):
    return list(_equations(fg.make_ir(fg.grad(f))(*args), "scan"))


def _saved(f, *args):
    """The shape of each value that the forward scan stacks."""
    forward = _scans(f, *args)[0]
    return sorted(x.shape[1:] for x in forward.outputs[forward.params["carries"] :])


def test_linear_recurrence_saves_nothing():
    def f(coefficients, t):
        return np.sum(fg.scan(lambda y, c: (y * t + c, None), 0 * t, coefficients)[0] ** 2)

    assert _saved(f, np.ones(STEPS), np.ones(7)) == []


def test_cheap_work_is_recomputed_from_the_carry():
    def f(w):
        return np.sum(fg.fori_loop(0, STEPS, lambda _, y: (y * y + w) * (y - w) / (2 + y), w))

    assert _saved(f, np.ones(7)) == [(7,)]


def test_costly_results_are_saved_but_not_invariants_or_sequences():
    def f(w, xs):
        def step(h, x):
            return np.tanh(np.exp(w) @ (h * x)), None

        return np.sum(fg.scan(step, np.ones(3), xs)[0])

    args = np.ones((3, 3)), np.ones((STEPS, 3))
    assert _saved(f, *args) == [(3,), (3,)]
    for scan in _scans(f, *args):
        assert not list(_equations(scan.params["body"], "exp"))
    assert not list(_equations(_scans(f, *args)[1].params["body"], "tanh"))


def test_reading_one_element_of_a_large_carry_saves_that_element():
    def step(i, filled):
        filled[i] = filled[i - 1] ** 2
        return filled

    saved = _saved(lambda x: np.sum(fg.fori_loop(1, STEPS, step, x)), np.ones(STEPS))
    assert set(saved) == {()}


def test_reading_a_row_of_a_constant_adds_to_its_total_in_place():
    def f(table):
        return fg.fori_loop(0, STEPS, lambda i, y: y + np.sum(np.sin(table[i])), 0.0)

    body = _scans(f, np.ones((STEPS, 4)))[1].params["body"]
    whole = [x.primitive.name for x in body.equations if x.outputs[0].shape == (STEPS, 4)]
    assert whole == ["scatter"]


def test_huge_elementwise_results_are_recomputed():
    def f(x):
        step = lambda _, y: np.sum(np.exp(y[:, None] * y), axis=0)  # noqa: E731
        return np.sum(fg.fori_loop(0, 1000, step, x))

    assert _saved(f, np.ones(500)) == [(500,)]


def test_carries_with_no_part_in_the_derivative_get_no_tangent_or_cotangent():
    def f(x):
        def step(_, state):
            return state[0] * state[1], state[1] + 0.1, state[2] + state[0]

        return fg.fori_loop(0, STEPS, step, (x, 1.0, 0.0))[0]

    assert _scans(f, 1.0)[1].params["carries"] == 1
    (forward,) = _equations(fg.make_ir(lambda x: fg.jvp(f, (x,), (x,)))(1.0), "scan")
    assert forward.params["carries"] == 4 + 2


def test_program_does_not_grow_with_the_number_of_steps():
    def lines(steps):
        f = fg.hessian(lambda x: fg.fori_loop(0, steps, lambda _, y: np.sin(y) * x, x))
        return str(fg.make_ir(f)(1.0)).count("\n")

    assert lines(3) == lines(3_000_000)


def _rotation(angle, steps):
    """Turns (1, 0) by `angle`, `steps` times, and gives the sine of the whole turn."""

    def turn(state):
        n, x, y = state
        return n + 1, x * np.cos(angle) - y * np.sin(angle), x * np.sin(angle) + y * np.cos(angle)

    return fg.while_loop(lambda state: state[0] < steps, turn, (0, 1.0, 0.0))[2]


def test_gradient_of_200_000_steps():
    slope = fg.jit(fg.grad(_rotation))
    for steps in (0, 1, 2, 33, 34, 562, 200_000):
        assert_allclose(slope(1e-5, steps), steps * np.cos(1e-5 * steps), rtol=1e-8)


def test_second_derivative_of_a_long_while_loop():
    for outer in (fg.grad, fg.jacfwd):
        found = fg.jit(outer(fg.grad(_rotation)))(1e-3, 700)
        assert_allclose(found, -(700**2) * np.sin(0.7), rtol=1e-8)


@pytest.mark.parametrize("slots", [1, 2, 5])
def test_schedule_keeps_to_its_slots_and_to_the_binomial_bound(slots):
    def advances(steps, free):
        assert free >= (steps > 1)
        if steps == 1:
            return 0
        stride = int(while_checkpoints._stride(np.int64(steps), np.int64(free)))
        return stride + advances(steps - stride, free - 1) + advances(stride, free)

    for steps in (2, 3, 7, 21, 22, 30):
        repeats = next(t for t in itertools.count() if math.comb(slots + t, t) >= steps)
        assert advances(steps, slots) == repeats * steps - math.comb(slots + repeats, slots + 1)


def test_memory_of_reverse_while_on_static_shapes_does_not_grow(monkeypatch):
    monkeypatch.setattr(loop_vjp, "_is_uneven", lambda *_: False)
    f = fg.jit(fg.grad(lambda x, n: np.sum(fg.fori_loop(0, n, lambda _, y: np.sin(y), x))))
    x = np.ones(1000)
    f(x, 1)
    tracemalloc.start()
    f(x, 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 45 * x.nbytes
    sizes = [y.size for each in f.lower(x, 1).program.equations for y in each.outputs]
    assert max(sizes) == (while_checkpoints.SLOTS + 1) * x.size


@pytest.mark.parametrize("bound", [lambda x: 3, lambda x: x.astype(int)], ids=["scan", "while"])
def test_prints_run_once_and_checks_only_going_forward(bound, capsys):
    def f(x, table):
        def step(i, y):
            fg.debug_print("step {}", i)
            return fg.cond(y > 0, lambda: fg.debug_print("yes") or np.sin(y) * table[i], lambda: y)

        return fg.fori_loop(0, bound(x), step, x)

    for transform in (fg.grad, lambda f: fg.grad(fg.grad(f))):
        g = fg.jit(transform(f))
        g(3.0, np.ones(3))
        assert capsys.readouterr().out == "".join(f"step {i}\nyes\n" for i in range(3))
    assert len(list(_equations(g.lower(3.0, np.ones(3)).program, "check"))) == 1


def test_invariant_index_is_checked_only_if_a_step_runs():
    f = fg.jit(lambda x, i, n: fg.fori_loop(0, n, lambda _, y: y + x[i], 0.0))
    assert f(np.ones(2), 10**9, 0) == 0
    with raises_here(IndexError):
        f(np.ones(2), 10**9, 1)
    with raises_here(IndexError):
        fg.jit(lambda x, i: fg.fori_loop(0, 2, lambda _, y: y + x[i], 0.0))(np.ones(2), 10**9)


def test_carry_that_the_body_overwrites_keeps_its_derivative_if_no_step_runs():
    def f(x, steps):
        last, latest = fg.fori_loop(0, steps, lambda _, s: (s[1], 1.0), (x[0], x[1] ** 2))
        return 10 * last + latest

    x, counts, expected = np.array([1.0, 3.0]), np.arange(3), [[10, 6], [0, 60], [0, 0]]
    for derivative in (fg.grad, fg.jacfwd):
        slopes = fg.jit(derivative(f))
        assert_allclose([slopes(x, steps) for steps in counts], expected)
        assert_allclose(fg.vmap(derivative(f), (None, 0))(x, counts), expected)
    summed = fg.grad(lambda x: np.sum(fg.vmap(f, (None, 0))(x, counts)))
    assert_allclose(fg.jit(summed)(x), [10, 66])
    assert_allclose(fg.jit(fg.jacrev(fg.grad(f)))(x, 0), [[0, 0], [0, 2]])
