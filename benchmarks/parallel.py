"""`parallel_map` on one worker and on two, each with one thread, beside `jit(vmap(f))`.

    python parallel.py

The function integrates a chain of pendulums, and the gradient is in the parameters that all the
examples share. Each answer is checked against that of `jit(vmap(f))`, on one thread.
"""

import os

os.environ.update(NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")

import contextlib
import logging
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_allclose

import funcgrad as fg

EXAMPLES, PENDULUMS, ROUNDS, STEPS = 2048, 32, 40, 100


def final_energy(stiffness, angles):
    def step(_, state):
        angle, speed = state
        pull = np.roll(angle, 1) - 2 * angle + np.roll(angle, -1)
        speed = speed + 1e-3 * (stiffness * pull - np.sin(angle))
        return angle + 1e-3 * speed, speed

    steps = fg.checkpoint(lambda state: fg.fori_loop(0, STEPS, step, state))
    angle, speed = fg.fori_loop(0, ROUNDS, lambda _, state: steps(state), (angles, 0 * angles))
    return np.sum(speed**2 / 2 - np.cos(angle))


def measure(mapped, args):
    """The best time and the answer, for the values and for the gradient of their mean."""
    found = []
    for f in (fg.jit(mapped), fg.jit(fg.grad(lambda *args: mapped(*args).mean()))):
        times = []
        for _ in range(4):
            start = time.perf_counter()
            answer = f(*args)
            times.append(time.perf_counter() - start)
        found.append((min(times), answer))
    return found


def processes(count):
    return ProcessPoolExecutor(count, multiprocessing.get_context("spawn"))


@contextlib.contextmanager
def dask(count):
    from distributed import Client

    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with Client(n_workers=count, threads_per_worker=1, **options) as client:
        yield client


def main():
    rng = np.random.default_rng(0)
    args = rng.uniform(1, 2, PENDULUMS), rng.normal(0, 0.3, (EXAMPLES, PENDULUMS))
    reference = measure(fg.vmap(final_energy, (None, 0)), args)
    print(f"{'seconds':22}{'jit(vmap)':>10}{'1 worker':>10}{'2 workers':>11}{'ratio':>7}")
    executors = {"processes": processes, "Dask": dask, "threads": ThreadPoolExecutor}
    for name, start in executors.items():
        runs = []
        for count in (1, 2):
            with start(count) as executor:
                mapped = fg.parallel_map(final_energy, (None, 0), executor=executor)
                runs.append(measure(mapped, args))
        for what, alone, one, two in zip(("values", "gradient"), reference, *runs, strict=True):
            assert_allclose([one[1], two[1]], [alone[1]] * 2, rtol=1e-8, atol=1e-12)
            times = f"{alone[0]:10.3f}{one[0]:10.3f}{two[0]:11.3f}"
            print(f"{name + ', ' + what:22}{times}{one[0] / two[0]:7.2f}")
    print("Goal: a ratio of at least 1.6 for processes.")


if __name__ == "__main__":
    main()
