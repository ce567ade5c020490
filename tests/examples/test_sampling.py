"""The samplers in examples/, against the normal approximation at the posterior's peak."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_draws_follow(draws, energy, start):
    peak, steps = minimize(energy, start, method="Nelder-Mead").x, 1e-3 * np.eye(len(start))
    curvature = [
        [
            energy(peak + a + b)
            - energy(peak + a - b)
            - energy(peak - a + b)
            + energy(peak - a - b)
            for a in steps
        ]
        for b in steps
    ]
    spread = np.sqrt(np.diag(np.linalg.inv(np.array(curvature) / 4e-6)))
    assert np.all(np.abs(draws.mean(0) - peak) < 0.5 * spread)
    assert_allclose(draws.std(0), spread, rtol=0.25)


def test_numpyro_samples_a_numpy_likelihood():
    pytest.importorskip("numpyro")
    example = runpy.run_path(str(EXAMPLES / "sampling_numpyro.py"))
    counts = np.random.default_rng(0).poisson(example["new_cases"](example["TRUTH"]))
    draws = example["sample"](counts, 600)
    assert_draws_follow(draws, lambda x: -example["log_likelihood"](x, counts), example["TRUTH"])


def test_a_numba_loop_samples_with_our_gradient():
    example, rng = runpy.run_path(str(EXAMPLES / "sampling_numba.py")), np.random.default_rng(0)
    data = example["make_data"](rng)
    draws = example["sample"](data, 3000, rng)
    assert_draws_follow(draws, lambda x: example["energy"](x, *data), example["TRUTH"])
