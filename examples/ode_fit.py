"""Fits the rates and the initial state of a predator-prey model to noisy counts.

    python examples/ode_fit.py

The solver chooses its own step sizes, so the number of steps depends on the parameters: a
`while_loop` reaches each observation, inside a `scan` over them. `jit(value_and_grad(...))` of that
is all that SciPy's optimiser needs, and `hessian` gives the standard errors.
"""

import argparse

from scipy.optimize import minimize

import funcgrad as fg
import funcgrad.numpy as np

NAMES = ["growth", "predation", "conversion", "death", "first prey", "first predators"]
TRUTH = np.array([1.1, 0.4, 0.1, 0.4, 10.0, 5.0])
GUESS = np.array([1.0, 0.3, 0.15, 0.5, 8.0, 4.0])
TIMES = np.linspace(0.5, 15.0, 30)
TOLERANCE = 1e-8


def slope(y, rates):
    """The equations of Lotka and Volterra."""
    prey, predators = y
    growth, predation, conversion, death = rates
    return y * np.array([growth - predation * predators, conversion * prey - death])


def trial_step(y, h, rates):
    """Bogacki and Shampine's step of third order, and an estimate of its error."""
    k1 = slope(y, rates)
    k2 = slope(y + h / 2 * k1, rates)
    k3 = slope(y + 3 * h / 4 * k2, rates)
    new = y + h * (2 * k1 + 3 * k2 + 4 * k3) / 9
    error = h * (-5 * k1 + 6 * k2 + 8 * k3 - 9 * slope(new, rates)) / 72
    return new, np.max(np.abs(error) / (1 + np.abs(y))) / TOLERANCE


def solve(parameters):
    """The two populations at each of `TIMES`."""
    rates, start = parameters[:4], parameters[4:]

    def reach(state, end):
        def attempt(state):
            t, y, h = state
            step = np.minimum(h, end - t)
            new, error = trial_step(y, step, rates)
            # The size of a step is the solver's choice, and no part of the model.
            h = fg.stop_gradient(h * np.clip(0.9 * (error + 1e-12) ** (-1 / 3), 0.2, 2.0))
            return fg.cond(error <= 1, lambda: (t + step, new, h), lambda: (t, y, h))

        state = fg.while_loop(lambda state: (state[0] < end) & (state[2] > 1e-9), attempt, state)
        return state, state[1]

    return fg.scan(reach, (0.0, start, 0.01), TIMES)[1]


def misfit(log_parameters, counts):
    """In logarithms, which keep the parameters positive and suit noise that is a percentage."""
    return np.sum(np.log(solve(np.exp(log_parameters)) / counts) ** 2) / 2


def fit(counts):
    """The parameters that explain `counts` best, and their standard errors."""
    objective = fg.jit(fg.value_and_grad(misfit))
    best = minimize(objective, np.log(GUESS), (counts,), method="L-BFGS-B", jac=True, tol=1e-12)
    variance = 2 * best.fun / (counts.size - best.x.size)
    covariance = variance * np.linalg.inv(fg.jit(fg.hessian(misfit))(best.x, counts))
    return np.exp(best.x), np.exp(best.x) * np.sqrt(np.diag(covariance))


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--noise", type=float, default=0.05, help="relative error of each count")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    noise = options.noise * np.random.default_rng(options.seed).normal(size=(len(TIMES), 2))
    found, errors = fit(solve(TRUTH) * np.exp(noise))
    print(f"{'':16}{'true':>8}{'fitted':>10}{'error':>9}")
    for row in zip(NAMES, TRUTH, found, errors, strict=True):
        print("{:16}{:8.3f}{:10.4f}{:9.4f}".format(*row))


if __name__ == "__main__":
    main()
