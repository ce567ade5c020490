"""Each transform works on plain NumPy when it is the first thing that a process does.

Rules and passes reach the composites by dispatch, so this fails if nothing has registered them.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest

import funcgrad as fg
from tests.robustness.children import output_of

X = np.array([[0.5, -1.0, 2.0], [3.0, 1.0, -2.0]])


def peak(x):
    return np.where(x > 0, x, 0.0) @ x + np.argmax(x)


def by_grad():
    np.testing.assert_allclose(fg.grad(peak)(X[0]), 2 * np.maximum(X[0], 0))


def by_vmap():
    np.testing.assert_allclose(fg.vmap(peak)(X), list(map(peak, X)))


def by_jit():
    np.testing.assert_allclose(fg.jit(peak)(X[0]), peak(X[0]))


def by_scan():
    total, _ = fg.scan(lambda total, x: (total + peak(x), None), 0.0, np.tile(X, (300, 1)))
    np.testing.assert_allclose(total, 300 * sum(map(peak, X)))


def by_a_worker():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        np.testing.assert_allclose(fg.parallel_map(peak, executor=pool)(X), list(map(peak, X)))


@pytest.mark.parametrize("first", [by_grad, by_vmap, by_jit, by_scan, by_a_worker])
def test_it_can_come_first(first):
    assert output_of(first) == []
