"""Samples a logistic regression by Hamiltonian Monte Carlo, in a loop that Numba compiles.

    python examples/sampling_numba.py

`to_numba` hands the loop the gradient as machine code, so no step returns to Python.
"""

import argparse

import numba
import numpy as np

import funcgrad as fg
from funcgrad.interop import to_numba

TRUTH = np.array([1.0, -2.0, 0.5])
STEP, LEAPS = 0.05, 8


def energy(weights, features, labels):
    """Minus the log posterior, under a normal prior."""
    logits = features @ weights
    return np.sum(np.logaddexp(0, logits) - labels * logits) + np.sum(weights**2) / 50


@numba.njit
def chain(energy_and_gradient, position, data, draws, rng):
    kept = np.empty((draws, len(position)))
    height, gradient = energy_and_gradient(position, *data)
    for draw in range(draws):
        momentum = rng.standard_normal(len(position))
        budget = height + momentum @ momentum / 2 + rng.standard_exponential()
        trial, trial_height, trial_gradient = position, height, gradient
        for _ in range(LEAPS):
            momentum = momentum - STEP / 2 * trial_gradient
            trial = trial + STEP * momentum
            trial_height, trial_gradient = energy_and_gradient(trial, *data)
            momentum = momentum - STEP / 2 * trial_gradient
        if trial_height + momentum @ momentum / 2 < budget:
            position, height, gradient = trial, trial_height, trial_gradient
        for n, value in enumerate(position):
            kept[draw, n] = value
    return kept


def make_data(rng, count=400):
    features = rng.normal(size=(count, len(TRUTH)))
    return features, (rng.logistic(size=count) < features @ TRUTH).astype(float)


def sample(data, draws, rng):
    start = np.zeros(len(TRUTH))
    compiled = to_numba(fg.value_and_grad(energy), start, *data)
    return chain(compiled, start, data, draws + draws // 10, rng)[draws // 10 :]


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--draws", type=int, default=5000)
    rng = np.random.default_rng(0)
    draws = sample(make_data(rng), parser.parse_args(arguments).draws, rng)
    print(f"{'true':>8}{'mean':>9}{'spread':>9}")
    for row in zip(TRUTH, draws.mean(0), draws.std(0), strict=True):
        print("{:8.3f}{:9.4f}{:9.4f}".format(*row))


if __name__ == "__main__":
    main()
