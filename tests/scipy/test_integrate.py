"""ODE solvers: values against SciPy's, and derivatives against those of exact solutions."""

import functools
import math

import numpy as np
import pytest
import scipy.integrate
from numpy.testing import assert_allclose, assert_array_equal

import funcgrad as fg
from funcgrad.errors import ConcretizationError, EscapedTracerError, UnsupportedError
from funcgrad.scipy.integrate import odeint, simpson, solve_ivp

TIGHT = {"rtol": 1e-8, "atol": 1e-10}
TIMES = np.array([0.0, 0.3, 0.35, 1.0, 2.0])


def predators(t, y, growth):
    prey, hunters = y
    return [growth * prey - prey * hunters, prey * hunters - hunters + np.sin(t)]


@pytest.mark.parametrize(
    ("method", "sign", "options"),
    [
        ("RK23", 1, {"max_step": 0.2, "atol": [1e-3, 1e-9]}),
        ("RK45", -1, {}),
        ("DOP853", 1, {"first_step": 2.0, "rtol": 1e-5}),
    ],
)
def test_values_are_scipys(method, sign, options):
    def solve(growth):
        times = sign * TIMES
        found = solve_ivp(
            predators, times[[0, -1]], [1, 2], method, times, args=[growth], **options
        )
        assert (found.success, found.status, found.sol) == (True, 0, None)
        return found.t, found.y

    for found in fg.jit(solve)(1.5), fg.jvp(solve, (1.5,), (1.0,))[0]:
        assert_array_equal(found[0], sign * TIMES)
        assert_allclose(found[1], solve(1.5)[1], rtol=1e-11)


def relaxed(x, method="RK45"):
    """Everything that a solution can depend on."""
    y0, rate, level, start, time = x
    span, options = (start, 3.0), {"args": (rate,), **TIGHT}
    return solve_ivp(lambda t, y, k: k * (level + t - y), span, [y0], method, [time], **options).y[
        0, 0
    ]


def relaxed_exactly(x):
    y0, rate, level, start, time = x
    return level + time - 1 / rate + (y0 - level - start + 1 / rate) * np.exp(rate * (start - time))


POINT = np.array([2.0, 1.3, 0.4, 0.2, 1.7])


@pytest.mark.parametrize("method", ["RK23", "RK45", "DOP853", "LSODA"])
def test_first_derivatives(method):
    found = fg.grad(relaxed)(POINT, method)
    assert_allclose(found, fg.grad(relaxed_exactly)(POINT), atol=2e-6)


@pytest.mark.parametrize(
    "transform",
    [
        fg.hessian,
        lambda f: fg.jit(fg.jacfwd(f)),
        lambda f: lambda x: fg.vmap(fg.grad(f))(np.stack([x, 1.1 * x])),
        lambda f: fg.hessian(fg.jit(f)),
    ],
    ids=["hessian", "jit_jacfwd", "vmap_grad", "hessian_jit"],
)
def test_transforms(transform):
    found = transform(functools.partial(relaxed, method="DOP853"))(POINT)
    assert_allclose(found, transform(relaxed_exactly)(POINT), atol=1e-4)


@pytest.mark.parametrize("compiled", [lambda f: f, fg.jit], ids=["python", "jit"])
def test_derivatives_at_an_equilibrium(compiled):
    """The solution is 0, which SciPy crosses in steps that grow tenfold."""

    def end(x):
        def slope(t, y):
            return -y + x[1] * np.cos(9 * t) + x[2] ** 2 * np.cos(20 * t)

        return solve_ivp(slope, (0, 3), x[:1], t_eval=[3], rtol=1e-5).y[0, 0]

    def response(w):
        return (math.cos(3 * w) + w * math.sin(3 * w) - math.exp(-3)) / (1 + w * w)

    slopes = compiled(fg.grad(end))(np.zeros(3))
    assert_allclose(slopes, [math.exp(-3), response(9), 0], atol=2e-5)
    bend = compiled(fg.jacfwd(fg.jacfwd(lambda a: end([0.0, 0.0, a]))))(0.0)
    assert_allclose(bend, 2 * response(20), atol=2e-5)


def test_rejected_steps_leave_no_nan():
    def left(rate):
        options = {"t_eval": [1.9], "first_step": 1.9, **TIGHT}
        return solve_ivp(lambda t, y: -rate * np.sqrt(y), (0, 1.9), [1.0], **options).y[0, 0]

    with np.errstate(invalid="ignore"):
        for slope in fg.grad(left), fg.jit(fg.grad(left)):
            assert_allclose(slope(1.0), -1.9 * 0.05, rtol=1e-5)


def test_python_in_the_right_hand_side():
    def end(rates):
        first = rates[:1]

        def slope(t, y):
            out = np.zeros_like(y)
            out[0] = -first[0] * y[0] if math.floor(t) < 1 and rates[0] > 0 else -rates[1]
            return out

        return solve_ivp(slope, (0, 2), [1.0], **TIGHT).y[0, -1]

    assert_allclose(fg.grad(end)(np.array([0.5, 2])), [-math.exp(-0.5), -1], rtol=1e-5)
    with pytest.raises(ConcretizationError, match=r"test_integrate.py:\d+"):
        fg.jit(lambda k: solve_ivp(lambda t, y: k if t < 1 else 0, (0, 2), [0], t_eval=[2]).y)(1.0)


def test_a_view_that_is_first_read_late_keeps_its_slope():
    def end(x):
        view = x[:1]
        x *= 2
        return solve_ivp(lambda t, y: t * view if t > 0 else 0, (0, 1), [0]).y[0, -1]

    assert_allclose(fg.grad(end)(np.ones(2)), [1, 0])


def test_a_cache_in_the_right_hand_side_loses_no_slope():
    def end(k, onset):
        rate = functools.cache(lambda: 2 * k)
        return solve_ivp(lambda t, y: rate() if t >= onset else 0, (0, 1), [0]).y[0, -1]

    assert_allclose(fg.grad(end)(1.0, 0), 2)
    with pytest.raises(EscapedTracerError):
        fg.grad(end)(1.0, 0.5)


def test_a_gradient_in_the_right_hand_side():
    def end(stiffness):
        force = fg.grad(lambda q: -stiffness * q**2 / 2)
        return solve_ivp(lambda t, y: (y[1], force(y[0])), (0, 1), [1, 0], **TIGHT).y[0, -1]

    assert_allclose(fg.grad(end)(4.0), -math.sin(2) / 4, rtol=1e-6)


def test_complex_and_vectorized():
    def end(w):
        def slope(t, y):
            return 1j * w * y[:, :1]

        return solve_ivp(slope, (0, 1), [1 + 0j], t_eval=[1], vectorized=True, **TIGHT).y[0, 0].real

    for slope in fg.grad(end), fg.jit(fg.jacfwd(end)):
        assert_allclose(slope(2.0), -math.sin(2), rtol=1e-6)


def test_the_solvers_own_steps_under_jit():
    def solve(x):
        found = solve_ivp(lambda t, y: -x[0] * y, (x[1], 2.0), [1.0, 3.0], **TIGHT)
        _, second = found.y
        return found.y[:, -1], second[2] * np.exp(x[0] * (found.t[2] - x[1])), found.t.size

    x, end = np.array([0.5, 1.0]), math.exp(-0.5)
    for found, expected in zip(fg.jit(solve)(x), solve(x), strict=True):
        assert_allclose(found, expected, rtol=1e-11)
    last, kept = fg.jit(fg.jacfwd(lambda x: solve(x)[:2]))(x)
    assert_allclose([*last, kept], [[-end, end / 2], [-3 * end, 1.5 * end], [0, 0]], atol=1e-6)


def test_own_times_and_dense_output():
    def solve(x):
        return solve_ivp(lambda t, y: -x[0] * y, (0, x[1]), [1.0], dense_output=True, **TIGHT)

    x, end = np.array([0.5, 2.0]), math.exp(-1)
    assert_allclose(fg.grad(lambda x: solve(x).y[0, -1])(x), [-2 * end, -0.5 * end], rtol=1e-6)
    assert_array_equal(fg.grad(lambda x: solve(x).t[-1])(x), [0, 1])
    times = np.array([1.5, 0.2, 1.0])
    found = fg.jacrev(lambda x: solve(x).sol(times)[0] + solve(x).sol(0.0))(x)
    assert_allclose(found[:, 0], -times * np.exp(-0.5 * times), rtol=1e-6)


@pytest.mark.parametrize("compiled", [lambda f: f, fg.jit], ids=["python", "jit"])
def test_events(compiled):
    def landing(x):
        def ground(t, y, gravity):
            return y[0] - x[2]

        ground.terminal = True
        events = [ground, lambda t, y, gravity: 1.0]
        found = solve_ivp(lambda t, y, g: [y[1], -g], (0, 9), [x[0], 0], events=events, args=[x[1]])
        end = found.t[-1] * found.status + found.t_events[1].size
        return [found.t_events[0][0], found.y_events[0][0, 1], end, found.y[1, -1]]

    def exact(x):
        time = np.sqrt(2 * (x[0] - x[2]) / x[1])
        return [time, -x[1] * time] * 2

    x = np.array([10, 9.8, 1])
    for transform in fg.jacrev, lambda f: fg.jacfwd(fg.jacfwd(f)):
        assert_allclose(compiled(transform(landing))(x), transform(exact)(x), rtol=1e-8)


def test_repeated_events_of_a_complex_state_under_vmap():
    def third(w):
        def axis(t, y):
            return y[0].imag

        axis.terminal, times = 3, [0.1, 2.0, 9.0]
        found = solve_ivp(
            lambda t, y: -1j * w * y, (0, 9), [1j], "BDF", times, events=axis, rtol=1e-6
        )
        return found.t_events[0][-1] + found.y[0, -1].real

    w = np.array([2.0, 3.0])
    found = fg.vmap(fg.grad(third))(w)
    assert_allclose(found, -2.5 * np.pi / w**2 + 2 * np.cos(2 * w), rtol=1e-4)


@pytest.mark.parametrize("compiled", [lambda f: f, fg.jit], ids=["python", "jit"])
def test_odeint(compiled):
    times = np.array([0, 0, 0.5, 0.5, 2])

    def solve(x):
        return odeint(lambda y, t, rate: -rate * y + 0 * t, x[0], times, (x[1],))[:, 0]

    decayed = np.exp(-0.7 * times)
    found = compiled(fg.jacfwd(solve))(np.array([2, 0.7]))
    assert_allclose(found.T, [decayed, -2 * times * decayed], atol=1e-6)


def test_stiff_problems():
    def end(x, method):
        def slope(t, y):
            return [-1e7 * (y[0] - x[0] * y[1]), -x[1] * y[1] if y[1] > 0 else 0]

        return solve_ivp(slope, (0, 1), [x[0], 1], method, [0.6], rtol=1e-4).y[0, 0]

    def slow_part(x):
        return x[0] * np.exp(-0.6 * x[1])

    x = np.array([2, 0.5])
    assert_allclose(fg.grad(end)(x, "BDF"), fg.grad(slow_part)(x), rtol=1e-4)
    assert_allclose(fg.hvp(end)(x, x, "Radau"), fg.hvp(slow_part)(x, x), rtol=1e-4)


@pytest.mark.parametrize("method", ["Radau", "BDF", "LSODA"])
def test_stiff_values_under_jit_are_scipys(method):
    def solve(k):
        def jacobian(t, y, k):
            return [[-k, k], [0, -2 * y[1]]]

        def slope(t, y, k):
            return [-k * (y[0] - y[1]), -(y[1] ** 2)]

        return solve_ivp(slope, (0, 2), [0, 1], method, TIMES, args=(k,), jac=jacobian).y

    assert_allclose(fg.jit(solve)(1e6), solve(1e6), rtol=1e-9)


def test_stiff_problems_under_jit():
    def end(x):
        def slope(t, y):
            return [-1e7 * (y[0] - x[0] * y[1]), -x[1] * y[1]]

        return solve_ivp(slope, (x[2], 1), [x[0], 1], "BDF", [0.3, x[3]], rtol=1e-4).y[0, 1]

    def slow_part(x):
        return x[0] * np.exp((x[2] - x[3]) * x[1])

    x = np.array([2, 0.5, 0.1, 0.7])
    assert_allclose(fg.jit(fg.grad(end))(x), fg.grad(slow_part)(x), rtol=1e-3)
    assert_allclose(fg.jit(fg.hvp(end))(x, x), fg.hvp(slow_part)(x, x), atol=1e-2)
    with pytest.raises(RuntimeError, match="probably stiff"):
        fg.jit(lambda k: odeint(lambda y, t: k * (1 - y), 0, [0, 1]))(1e9)


def test_an_empty_span():
    def solve(y0):
        return odeint(lambda y, t: -y, y0, [1.0, 1.0])[-1, 0]

    assert fg.grad(solve)(2.0) == 1 == fg.jit(fg.jacfwd(solve))(2.0)


def test_constant_problems_are_scipys_under_jit():
    def scaled(x):
        return x * solve_ivp(lambda t, y: -y if t < 1 else y, (0, 2), [1], "BDF").y[0, -1]

    assert fg.jit(scaled)(2.0) == scaled(2.0)


def test_failures():
    def blown(y0, times):
        return solve_ivp(lambda t, y: y * y, (0, 2), [y0], t_eval=times, rtol=1e-6)

    def reached(y0):
        found = blown(y0, [0.5, 1.5])
        assert not found.success
        return found.y[0, -1]

    assert_allclose(fg.grad(reached)(1.0), 4, rtol=1e-4)
    compiled = fg.jit(lambda *xs: blown(*xs).y)
    with pytest.raises(RuntimeError, match=r"test_integrate.py:\d+ cannot integrate past t = 1"):
        compiled(1.0, np.array([0.5, 1.5]))
    for times in [0.2, 0.1], [0.1, 3.0]:
        with pytest.raises(ValueError, match="out of order or outside the span"):
            compiled(0.1, np.array(times))


def test_refusals_under_jit():
    def solve(x, **options):
        return solve_ivp(lambda t, y: y, (0, 1), [x], **options)

    with pytest.raises(UnsupportedError, match=r"test_integrate.py:\d+ .*dense_output"):
        fg.jit(lambda x: solve(x, dense_output=True).y)(1.0)
    with pytest.raises(ConcretizationError, match=r"(?s)test_integrate.py:\d+ .*t_eval"):
        fg.jit(lambda x: solve(x).y.sum())(1.0)
    with pytest.raises(IndexError, match=r"test_integrate.py:\d+ .*number 0 .* has 0"):
        fg.jit(lambda x: solve(x, events=lambda t, y: y[0]).t_events[0][0])(1.0)


def test_bad_input():
    for slope, y0, options, words in [
        (lambda t, y: [y[0]] * 3, [1, 1], {}, "right-hand side of shape"),
        (lambda t, y: 1j * y, [1], {}, "Make y0 complex"),
        (lambda t, y: y, [[1]], {}, "1-dimensional"),
        (lambda t, y: y, [1], {"max_step": 0}, "out of range"),
        (lambda t, y, k: y, [1], {"args": 2.0}, "cannot be unpacked"),
    ]:
        with pytest.raises((TypeError, ValueError), match=words):
            fg.grad(lambda t: solve_ivp(slope, (0, t), y0, **options).y.sum())(1.0)  # noqa: B023


@pytest.mark.parametrize("x", [[0, 1, 1, 2, 3], [0, 0, 1, 2], [0, 1, 2, 2], [0, 1, 1, 3], [4]])
def test_simpson_where_samples_coincide(x):
    y = np.arange(1.0, len(x) + 1) ** 2
    assert_allclose(fg.jvp(lambda y: simpson(y, x), (y,), (y,)), scipy.integrate.simpson(y, x))
