"""Traces in different threads are independent, and a transformed function may be shared."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg
from funcgrad.errors import EscapedTracerError
from tests.transforms.callers import CALLERS

X = np.array([0.5, 1.5])


def test_every_transform_is_open_at_once():
    everyone = threading.Barrier(len(CALLERS), timeout=120)

    def f(x):
        return np.sum(np.sin(x) * x)

    def waits(x):
        y = np.sin(x)
        everyone.wait()
        return np.sum(y * x)

    with ThreadPoolExecutor(len(CALLERS)) as pool:
        found = list(pool.map(lambda call: call(waits, X), CALLERS.values()))
    for result, call in zip(found, CALLERS.values(), strict=True):
        assert_allclose(result, call(f, X))


def test_eight_threads_call_and_compile_shared_functions():
    cube = fg.jit(lambda x: np.sum(x**3))
    slopes = fg.grad(lambda x: cube(x) + np.sum(fg.fori_loop(0, 500, lambda _, y: y + x, x)))
    pullback = fg.vjp(np.exp, X)[1]

    def job(n):
        x = np.full(1 + n % 2, float(n))
        assert_allclose(slopes(x), 3 * x**2 + 501)
        assert_allclose(pullback(n * X)[0], n * X * np.exp(X))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(job, range(32)))


def test_traced_value_handed_to_another_thread():
    with ThreadPoolExecutor(1) as pool, pytest.raises(EscapedTracerError, match="another thread"):
        fg.grad(lambda x: pool.submit(np.sin, x).result())(1.0)
