"""Memory and time of the gradient of 10,000 steps of a wave on a 512 x 512 grid.

    python benchmarks/long_simulation.py [STEPS]

Each way to write the loop runs in a process of its own, whose peak memory is printed.
"""

import multiprocessing
import resource
import sys
import time

import numpy as np

import funcgrad as fg


def advance(before, now, speed):
    around = now[2:, 1:-1] + now[:-2, 1:-1] + now[1:-1, 2:] + now[1:-1, :-2]
    push = speed[1:-1, 1:-1] ** 2 * (around - 4 * now[1:-1, 1:-1])
    before[1:-1, 1:-1] = 2 * now[1:-1, 1:-1] - before[1:-1, 1:-1] + push


def counted(speed, pulse):
    before, now = np.zeros_like(speed), np.zeros_like(speed)
    for step in range(len(pulse)):
        advance(before, now, speed)
        before[200, 200] += pulse[step]
        before, now = now, before
    return np.sum(now**2)


def until_a_time(speed, pulse):
    before, now, t = np.zeros_like(speed), np.zeros_like(speed), 0.0
    while t < len(pulse) * pulse.max():
        advance(before, now, speed)
        before[200, 200] += np.sin(t / 5)
        before, now, t = now, before, t + pulse.max()
    return np.sum(now**2)


def seconds(f, args):
    start = time.perf_counter()
    f(*args)
    return time.perf_counter() - start


def measure(model, steps):
    speed = np.random.default_rng(0).uniform(0.4, 0.5, (512, 512))
    args = speed, np.sin(np.arange(steps) / 5)
    value, gradient = fg.jit(fg.traceable(model)), fg.jit(fg.grad(fg.traceable(model)))
    h = 1e-8 * np.random.default_rng(1).normal(size=speed.shape)
    expected = (value(speed + h, args[1]) - value(speed - h, args[1])) / 2
    np.testing.assert_allclose(np.vdot(gradient(*args), h), expected, rtol=1e-4)
    forward, back = (min(seconds(f, args) for _ in range(2)) for f in (value, gradient))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{model.__name__:14}{forward:10.2f}{back:13.2f}{back / forward:7.1f}{peak:10.2f}")


if __name__ == "__main__":
    print(f"{'':14}{'value, s':>10}{'gradient, s':>13}{'ratio':>7}{'peak, GB':>10}", flush=True)
    for each in (counted, until_a_time):
        steps = int(sys.argv[1]) if sys.argv[1:] else 10_000
        child = multiprocessing.get_context("spawn").Process(target=measure, args=(each, steps))
        child.start()
        child.join()
