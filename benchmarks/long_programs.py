"""What the first call of a long, unrolled gradient costs, stage by stage.

    python long_programs.py [name ...] [--scale 4]

Times are the processor's, summed over threads, in milliseconds for each operation of the traced
program. They should not change with `--scale`, which lengthens every program.
"""

import argparse
import itertools
import time

import numpy

import funcgrad as fg
import funcgrad.numpy as np
from funcgrad.compiler import executable

STAGES = {
    "simplified": "passes",
    "fuse": "fusion",
    "schedule": "schedule",
    "_written": "emission",
    "assembled": "LLVM",
}


def scalar_steps(scale):
    """Runge and Kutta's steps for an epidemic, on Python's lists of scalars."""

    def f(p):
        def rates(s, i, r):
            infected, recovered = p[0] * s * i / (s + i + r), p[1] * i
            return [p[2] * r - infected, infected - recovered, recovered - p[2] * r]

        y = [0.99 + p[3], 0.01, 0.0]
        for _ in range(20 * scale):
            a = rates(*y)
            b = rates(*[v + 0.05 * k for v, k in zip(y, a, strict=True)])
            c = rates(*[v + 0.05 * k for v, k in zip(y, b, strict=True)])
            d = rates(*[v + 0.1 * k for v, k in zip(y, c, strict=True)])
            y = [
                v + (k + 2 * (m + n) + o) / 60 for v, k, m, n, o in zip(y, a, b, c, d, strict=True)
            ]
        return y[1]

    return f, numpy.array([0.9, 0.2, 0.01, 0.0])


def kalman_filter(scale):
    """Small products, a solve and a logarithm at each step."""
    rng = numpy.random.default_rng(0)
    readings, seen = rng.normal(size=(20 * scale, 2)), rng.normal(size=(2, 4))

    def f(motion):
        mean, spread, loss = np.zeros(4), np.eye(4), 0.0
        for reading in readings:
            mean, spread = motion @ mean, motion @ spread @ motion.T + 0.1 * np.eye(4)
            error, doubt = reading - seen @ mean, seen @ spread @ seen.T + np.eye(2)
            gain = np.linalg.solve(doubt, seen @ spread).T
            loss += error @ np.linalg.solve(doubt, error) + np.log(np.linalg.det(doubt))
            mean, spread = mean + gain @ error, spread - gain @ seen @ spread
        return loss

    return f, 0.8 * numpy.eye(4) + 0.05 * rng.normal(size=(4, 4))


def complex_products(scale):
    """A circuit of rotations on three qubits: many small complex products."""

    def f(angles):
        state = np.zeros((2, 2, 2), complex)
        state[0, 0, 0] = 1
        for number, (turn, phase) in enumerate(angles):
            cos, sin, shift = np.cos(turn), np.sin(turn), np.exp(1j * phase)
            gate = np.array([[cos, -sin / shift], [sin * shift, cos]])
            state = np.moveaxis(np.tensordot(gate, state, (1, number % 3)), 0, number % 2)
        return np.sum(np.abs(state) ** 2 * numpy.arange(8).reshape(2, 2, 2))

    return f, numpy.random.default_rng(0).normal(size=(30 * scale, 2))


def distinct_kernels(scale):
    """A sum of fits to data sets of different lengths, so that no two loops are the same."""
    rng, curves = numpy.random.default_rng(0), itertools.cycle([np.exp, np.tanh, np.sin, np.square])
    sets = [(next(curves), rng.random(20 + n), rng.random(20 + n)) for n in range(100 * scale)]

    def f(p):
        loss = 0.0
        for curve, x, y in sets:
            fit = p[0] * curve(p[1] * x) + p[2]
            loss += np.log(np.sum((fit / np.mean(fit) - y) ** 2))
        return loss

    return f, numpy.array([1.0, 0.5, 0.2])


PROGRAMS = [scalar_steps, kalman_filter, complex_products, distinct_kernels]


def clock_stages(spent):
    def clocked(function, stage):
        def call(*arguments):
            start = time.process_time()
            result = function(*arguments)
            spent[stage] += time.process_time() - start
            return result

        return call

    for name, stage in STAGES.items():
        setattr(executable, name, clocked(getattr(executable, name), stage))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="programs to run (default: all)")
    parser.add_argument("--scale", type=int, default=1)
    options, spent = parser.parse_args(), {}
    fg.jit(fg.grad(lambda x: np.sum(np.exp(x @ x))))(numpy.eye(9))
    clock_stages(spent)
    columns = "".join(f"{stage:>9}" for stage in ["tracing", *STAGES.values(), "all"])
    print(f"{'':17}{'operations':>10}{columns}{'seconds':>9}{'call, us':>9}")
    for program in PROGRAMS:
        if options.names and program.__name__ not in options.names:
            continue
        f, x = program(options.scale)
        spent.update(dict.fromkeys(STAGES.values(), 0.0))
        compiled, start = fg.jit(fg.grad(f)), time.process_time()
        gradient = compiled(x)
        seconds = time.process_time() - start
        parts = [seconds - sum(spent.values()), *spent.values(), seconds]
        numpy.testing.assert_allclose(gradient, fg.grad(f)(x), 1e-7, 1e-10)
        start = time.process_time()
        for _ in range(100):
            compiled(x)
        call, count = (time.process_time() - start) / 100, len(compiled.lower(x).program)
        columns = "".join(f"{1e3 * part / count:9.3f}" for part in parts)
        print(f"{program.__name__:17}{count:10}{columns}{seconds:9.2f}{1e6 * call:9.1f}")


if __name__ == "__main__":
    main()
