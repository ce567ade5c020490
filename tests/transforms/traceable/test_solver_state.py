"""What a solver's function stores on its object is, afterwards, that of the solution."""

import numpy as np
import pytest
from scipy import integrate, optimize

import funcgrad as fg

TIGHT = {"rtol": 1e-10, "atol": 1e-12}


class Model:
    """Each of its problems ends at `level` = log(rate)."""

    def __init__(self, rate):
        self.rate = rate

    def residual(self, level):
        self.flow = self.rate * np.sum(level)
        return np.exp(level) - self.rate

    def loss(self, level):
        return np.sum(self.residual(level) ** 2)

    def slope(self, time, level):
        self.residual(level)
        return np.log(self.rate) + 0 * level


SOLVERS = {
    "brentq": lambda m: optimize.brentq(m.residual, -1, 3),
    "fsolve": lambda m: optimize.fsolve(m.residual, 1.0),
    "root": lambda m: optimize.root(m.residual, [1.0]),
    "root_scalar": lambda m: optimize.root_scalar(m.residual, bracket=(-1, 3)),
    "least_squares": lambda m: optimize.least_squares(m.residual, [1.0]),
    "curve_fit": lambda m: optimize.curve_fit(lambda t, a: m.residual(a) * t, np.ones(2), [0, 0]),
    "minimize": lambda m: optimize.minimize(m.loss, [1.0]),
    "solve_ivp": lambda m: integrate.solve_ivp(m.slope, (0, 1), [0.0], **TIGHT),
    "stiff": lambda m: integrate.solve_ivp(m.slope, (0, 1), [0.0], "BDF", [0.5, 1], **TIGHT),
    "odeint": lambda m: integrate.odeint(m.slope, [0.0], [0, 1], tfirst=True),
}


@pytest.mark.filterwarnings("ignore::scipy.optimize.OptimizeWarning")
@pytest.mark.parametrize("transform", [lambda f: f, fg.jit], ids=["grad", "jit"])
@pytest.mark.parametrize("solve", SOLVERS.values(), ids=list(SOLVERS))
def test_state_is_that_of_the_solution(solve, transform):
    def flow(rate):
        solve(model := Model(rate))
        return model.flow

    found = transform(fg.value_and_grad(fg.traceable(flow)))(2.0)
    np.testing.assert_allclose(found, [2 * np.log(2), 1 + np.log(2)], rtol=1e-4)


def test_a_problem_with_no_traced_value():
    def flow(x):
        optimize.brentq((model := Model(2.0)).residual, -1, 3)
        return x * model.flow

    assert fg.grad(fg.traceable(flow))(1.0) == pytest.approx(2 * np.log(2))


class Controller:
    def __init__(self, gain):
        self.gain, self.integral, self.time = gain, 0.0, 0.0

    def __call__(self, time, y):
        self.integral += (1 - y[0]) * (time - self.time)
        self.time = time
        return self.gain * self.integral - y


class Latch(Controller):
    def __call__(self, time, y):
        self.integral = max(self.integral, np.sin(time))
        return self.gain * self.integral - y


@pytest.mark.parametrize("transform", [fg.grad, fg.jit])
@pytest.mark.parametrize("kind", [Controller, Latch])
def test_a_right_hand_side_with_a_memory_gives_a_warning(kind, transform):
    def end(gain):
        return integrate.solve_ivp(kind(gain), (0, 2), [0.0]).y[0, -1]

    with pytest.warns(RuntimeWarning, match=r"(?s)test_solver_state.py:\d+ .*earlier calls"):
        transform(fg.traceable(end))(1.0)
