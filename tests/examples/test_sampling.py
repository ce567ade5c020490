"""The samplers in examples/, against their posteriors summed over a grid."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

EXAMPLES = Path(__file__).parents[2] / "examples"


def assert_draws_follow(draws, log_density, axes):
    points = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))
    masses = softmax([log_density(point) for point in points])
    mean = masses @ points
    spread = np.sqrt(masses @ (points - mean) ** 2)
    assert np.all(np.abs(draws.mean(0) - mean) < 0.2 * spread)
    assert_allclose(draws.std(0), spread, rtol=0.15)


def test_numpyro_samples_a_numpy_likelihood():
    pytest.importorskip("numpyro")
    example = runpy.run_path(str(EXAMPLES / "sampling_numpyro.py"))["main"].__globals__
    example["DAYS"] = 4  # Fewer days compile sooner.
    counts = np.random.default_rng(0).poisson(example["new_cases"](example["TRUTH"]))

    def log_density(logs):
        return (
            example["log_likelihood"](np.exp(logs), counts) - np.sum((logs - np.log(0.5)) ** 2) / 2
        )

    axes = np.linspace(-2, 2, 50), np.linspace(-5, 4, 50)
    assert_draws_follow(np.log(example["sample"](counts, 2000)), log_density, axes)


def test_a_numba_loop_samples_with_our_gradient():
    example, rng = runpy.run_path(str(EXAMPLES / "sampling_numba.py")), np.random.default_rng(0)
    data = example["make_data"](rng)
    axes = [np.linspace(x - 1.3, x + 1.3, 15) for x in example["TRUTH"]]
    draws = example["sample"](data, 3000, rng)
    assert_draws_follow(draws, lambda x: -example["energy"](x, *data), axes)
