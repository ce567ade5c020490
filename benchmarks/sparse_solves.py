"""Gradients through sparse solves, beside SciPy's forward solve alone.

    python sparse_solves.py              # everything, each in a process of its own
    python sparse_solves.py topology     # one of: topology, poisson, nonlinear, products

Every call gets new input, so that no factorisation is reused from the call before. Each gradient is
checked against central differences. Memory is that of the whole process.
"""

import resource
import runpy
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import spsolve

import funcgrad as fg

RANDOM = np.random.default_rng(0)


def timed(f, *args):
    start = time.perf_counter()
    f(*args)
    return time.perf_counter() - start


def show(label, seconds, reference=None):
    ratio = f"{seconds / reference:6.2f} times SciPy's" if reference else ""
    print(f"  {label:40}{1e3 * seconds:10.2f} ms  {ratio}")


def peak_megabytes():
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6


def check(f, gradient, x):
    direction = RANDOM.uniform(0, 1e-4, x.shape)
    assert_allclose(
        np.sum(gradient * direction), (f(x + direction) - f(x - direction)) / 2, rtol=1e-4
    )


def compare(objective, matrix, load, shape, repeats):
    uncompiled = fg.value_and_grad(fg.traceable(objective))
    compiled = fg.jit(uncompiled)
    first = timed(compiled, RANDOM.uniform(0.3, 0.7, shape))
    for x in RANDOM.uniform(0.3, 0.7, (2, *shape)):
        compiled(x)
    peak, times = peak_megabytes(), []
    for x in RANDOM.uniform(0.3, 0.7, (repeats, 3, *shape)):
        runs = (objective, x[0]), (compiled, x[1]), (uncompiled, x[2])
        times.append([timed(spsolve, matrix(x[0]), load), *(timed(*run) for run in runs)])
    solve, plain, quick, slow = np.min(times, 0)
    show("SciPy's spsolve alone", solve)
    show("the plain function", plain, solve)
    show("value and gradient, jit", quick, solve)
    show("value and gradient, jit, first call", first, solve)
    show("value and gradient, no jit", slow, solve)
    print(f"  peak memory: {peak:.0f} MB with jit, {peak_megabytes():.0f} MB with all of these")
    check(objective, compiled(x[0])[1], x[0])


def topology():
    print("Topology optimisation, 180 x 60 elements")
    beam = runpy.run_path(str(Path(__file__).parents[1] / "examples/topology.py"))["Beam"](180, 60)
    compare(beam.compliance, beam.stiffness, beam.load[beam.free], (180 * 60,), repeats=7)


def differences(side):
    """From the values in a square, with 0 beyond its edge, to their changes across each face."""
    line = sparse.diags([1.0, -1.0], [0, -1], (side + 1, side))
    return sparse.vstack(
        [sparse.kron(line, sparse.eye(side)), sparse.kron(sparse.eye(side), line)]
    ).tocsr()


def poisson(side=500):
    print(f"Poisson's equation with a varying conductivity, {side**2:,} unknowns")
    across, source = differences(side), np.ones(side**2)

    def matrix(conductivity):
        return (across.T @ sparse.diags(conductivity) @ across).tocsc()

    def mean_square(conductivity):
        return np.mean(spsolve(matrix(conductivity), source) ** 2)

    compare(mean_square, matrix, source, across.shape[:1], repeats=3)


def nonlinear(side=317):
    print(f"implicit, on a nonlinear diffusion with {side**2:,} unknowns")
    laplacian = (differences(side).T @ differences(side)).tocsc()

    def residual(u, source):
        return u @ laplacian + u**3 - source

    @fg.implicit(residual)
    def newton(source):
        u = np.cbrt(source)
        while np.abs(left := residual(u, source)).max() > 1e-11:
            u = u - spsolve(laplacian + sparse.diags(3 * u**2), left)
        return u

    def energy(source):
        return np.sum(newton(source) ** 2)

    sources = RANDOM.uniform(0.3, 0.7, (3, side**2))
    plain = min(timed(energy, x) for x in sources)
    show("SciPy's spsolve in Newton's method", plain)
    show("value and gradient", min(timed(fg.value_and_grad(energy), x) for x in sources), plain)
    check(energy, fg.grad(energy)(sources[0]), sources[0])


def products(side=500):
    A = (differences(side).T @ differences(side)).tocsr()
    print(f"Products with a matrix of {A.nnz:,} entries")
    for label, matrix, shape in (
        ("A @ x", A, ()),
        ("A.T @ x", A.T, ()),
        ("A @ X, 16 columns", A, (16,)),
    ):
        x = RANDOM.normal(size=(side**2, *shape))
        compiled = fg.jit(fg.traceable(lambda x, matrix=matrix: matrix @ x))
        assert_allclose(compiled(x), matrix @ x, atol=1e-12)
        ours, theirs = (min(timed(f, x) for _ in range(30)) for f in (compiled, matrix.dot))
        show(label, ours, theirs)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (topology, poisson, nonlinear, products)}
    for name in sys.argv[1:]:
        parts[name]()
    for name in () if sys.argv[1:] else parts:
        subprocess.run([sys.executable, __file__, name], check=True)
