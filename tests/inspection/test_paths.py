"""gradcheck names the branch or loop whose path has another derivative than the function."""

import numpy as np
import pytest

import funcgrad as fg
import funcgrad.numpy as fnp
from funcgrad.scipy.integrate import solve_ivp


def bisection(a):
    low, high = 0.0, 2.0
    for _ in range(60):
        middle = (low + high) / 2
        if middle**2 < a:  # at fault
            low = middle
        else:
            high = middle
    return low


def coarse_bisection(a):
    low, high = 0.0, a
    while high - low > 1e-9:
        middle = (low + high) / 2
        low, high = (middle, high) if middle**2 < a else (low, middle)  # at fault
    return low


def short_bisection(a):
    low, high = 0.0, a
    for _ in range(12):
        middle = (low + high) / 2
        low, high = (middle, high) if middle**8 < a else (low, middle)  # at fault
    return low


def newton(a):
    x = 1.0
    while abs(x * x - a) > 1e-12:  # at fault
        x -= (x * x - a) / (2 * x)
    return x


def compiled_newton(a):
    def is_far(x):
        return abs(x * x - a) > 1e-12  # at fault

    return fg.while_loop(is_far, lambda x: x - (x * x - a) / (2 * x), np.float64(1))


def special_case(x):
    if x == 0:  # at fault
        return 1.0 + 0 * x
    return np.expm1(x) / x


def selected_special_case(x):
    return np.where(x == 0, 1.0, np.sin(x) / x)  # at fault


def moving_jump(switch):
    def rate(t, y):
        return fnp.ones(1) * (t < switch)  # at fault

    return solve_ivp(rate, (0, 1), [0.0]).y[0, -1]


@pytest.mark.parametrize(
    ("f", "x", "order", "words"),
    [
        (bisection, 2.0, 1, "loop"),
        (coarse_bisection, 2.0, 1, "loop"),
        (short_bisection, 3.0, 1, "loop"),
        (newton, 1.0, 1, "loop"),
        (compiled_newton, 1.0, 1, "implicit"),
        (special_case, 0.0, 1, "branch"),
        (selected_special_case, 0.0, 2, "branch"),
        (moving_jump, 0.4, 1, "ODE"),
    ],
)
def test_the_choice_is_named(f, x, order, words):
    message = fg.gradcheck(f, (x,), order=order, raise_exception=False).message
    assert "at fault" in message and words in message and "another path" in message, message


def test_a_harmless_branch_is_not_blamed():
    def f(x):
        y = fg.callback(np.sin, x, fg.stop_gradient(x))
        return y if x > 0.999 else y + 0.0

    assert "another path" not in fg.gradcheck(f, (1.0,), raise_exception=False).message


@pytest.mark.parametrize(
    "f",
    [
        lambda x: sum(max(x - knot, 0.0) for knot in np.linspace(0.5003, 1.5, 200)),
        lambda x: np.where(np.abs(x - 1) < 1e-3, 0.0, x - 1),
        lambda x: sum(x * (x == n) for n in (0, 2)) + np.round(x + 1e-4, 3),
    ],
    ids=["many kinks", "dead zone", "rounding"],
)
def test_honest_choices_pass(f):
    assert fg.gradcheck(f, (1.0,))


@pytest.mark.parametrize("angle", [10.0, 100.0, 300.0])
def test_a_loop_that_wraps_an_angle_passes(angle):
    def wrapped(x):
        while x > np.pi:
            x = x - 2 * np.pi
        return x

    assert fg.gradcheck(wrapped, (angle,))
