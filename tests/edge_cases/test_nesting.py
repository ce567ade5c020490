"""Nesting, threads and long chains: faults that users of other libraries have met."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose

import funcgrad as fg


def test_nesting_perturbation_confusion():
    """An inner derivative treats a captured outer variable as constant in every mode pair."""
    for outer in (fg.grad, fg.jacfwd):
        for inner in (fg.grad, fg.jacfwd):

            def f(a, inner=inner):
                return a * inner(lambda b: a * b**3)(a)  # a * 3 a**3

            assert_allclose(outer(f)(2.0), 96.0)


def test_nesting_leaked_tracer():
    """Using a traced value after its jit has finished raises an error that says so."""
    stash = []

    def f(v):
        stash.append(v + 1)
        return v * 2

    fg.jit(f)(np.ones(2))
    with pytest.raises(Exception, match=r"(?i)leak|escape"):
        fg.jit(lambda v: v * stash[0])(np.ones(2))


def test_long_chain_no_recursion_error():
    """A chain of operations longer than Python's recursion limit works with and without jit."""

    def f(t):
        for _ in range(1200):
            t = t * 1.001
        return t

    for run in (fg.grad(f), fg.jit(fg.grad(f))):
        assert_allclose(run(2.0), 1.001**1200)


def test_threads_trace_independently():
    """Two threads that are inside nested traces at the same time each get their own answer."""
    both_inside = threading.Barrier(2, timeout=60)

    def job(k):
        def outer(a):
            def inner(b):
                both_inside.wait()
                return k * a * b**2

            return fg.grad(inner)(a)  # 2 k a**2

        return float(fg.grad(outer)(3.0))

    with ThreadPoolExecutor(2) as pool:
        assert_allclose(list(pool.map(job, (1.0, 5.0))), [12.0, 60.0])
