"""What `compare.py` does not time: calls, imports, long programs, memory and threads.

    python overheads.py [call] [imports] [unrolled] [memory] [threads]

Each measurement runs in a process of its own, several times, and the best counts.
"""

import hashlib
import json
import os
import resource
import subprocess
import sys
import time
import timeit

import numpy as np
from libraries import LIBRARIES
from workloads import WORKLOADS


def started(library):
    lib = LIBRARIES[library]()
    lib.compile(lib.grad(lambda x: lib.xp.sum(x * x)))(np.ones(3))
    return lib


def best_time(f, number):
    return min(timeit.repeat(f, number=number, repeat=15)) / number


def one_call(library):
    started(library)
    f = sys.modules[library].jit(lambda x: 2.0 * x + 1.0)
    x = LIBRARIES[library]().place(np.ones(8))
    f(x)
    return best_time((lambda: f(x).block_until_ready()) if library == "jax" else lambda: f(x), 5000)


def one_unrolled(library, operations):
    lib = started(library)

    def f(x):
        for step in range(operations // 4):
            x = x + lib.xp.sin(x) * (0.01 + 1e-6 * step) - 0.001
        return x

    start = time.perf_counter()
    answer = lib.compile(f)(np.linspace(0, 1, 8))
    return time.perf_counter() - start, float(np.sum(answer))


def one_memory(library, name):
    """Megabytes at the process's peak, and how many of them came after start-up."""
    lib, workload = started(library), next(w for w in WORKLOADS if w.__name__ == name)
    f, args = workload(lib, np.random.default_rng(0))
    f, args = lib.compile(f), lib.place(args)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    for _ in range(3):
        f(*args)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return peak / 1024, (peak - before) / 1024


def one_threaded(kind):
    lib, x = started("funcgrad"), np.random.default_rng(0).normal(size=2_000_000)
    reduce = lib.xp.sum if kind == "reducing" else lambda y: y
    f = lib.compile(lambda x: reduce(lib.xp.tanh(x) * lib.xp.exp(-x * x)))
    return best_time(lambda: f(x), 3), hashlib.sha256(f(x).tobytes()).hexdigest()


def apart(function, *args, **environment):
    command = [sys.executable, __file__, "--one", function.__name__, json.dumps(args)]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


def call():
    ours, theirs = (min(apart(one_call, name) for _ in range(3)) for name in ("funcgrad", "jax"))
    print(f"cached call: {ours * 1e6:.2f} us, JAX {theirs * 1e6:.2f} us, {ours / theirs:.2f} of it")


def imports():
    def seconds(statement):
        code = f"import time; t = time.perf_counter(); {statement}; print(time.perf_counter() - t)"
        return float(subprocess.check_output([sys.executable, "-c", code]))

    # The package loads its parts on first use, so the last two say what a script really pays.
    statements = [
        "import numpy",
        "import funcgrad",
        "from funcgrad import grad, jit; import funcgrad.numpy",
        "from funcgrad import jit; jit(abs)(1.0)",
    ]
    best = np.min([list(map(seconds, statements)) for _ in range(9)], axis=0)
    for statement, taken in zip(statements, best, strict=True):
        print(f"{statement}: {taken * 1e3:.0f} ms, {taken / best[0]:.2f} times NumPy")


def unrolled():
    for operations in (1000, 10_000):
        ours, theirs = (
            min(apart(one_unrolled, name, operations) for _ in range(2))
            for name in ("funcgrad", "jax")
        )
        assert np.isclose(ours[1], theirs[1], rtol=1e-9)
        print(f"first call, {operations:,} operations: {ours[0]:.2f} s, JAX {theirs[0]:.2f} s")


def memory():
    print(f"{'peak MB':18}{'process':>10}{'JAX':>7}{'workload':>10}{'JAX':>7}")
    for name in (workload.__name__ for workload in WORKLOADS):
        ours, theirs = (apart(one_memory, library, name) for library in ("funcgrad", "jax"))
        print(f"{name:18}{ours[0]:10.0f}{theirs[0]:7.0f}{ours[1]:10.0f}{theirs[1]:7.0f}")


def threads():
    for kind in ("elementwise", "reducing"):
        one, two = (
            min(apart(one_threaded, kind, NUMBA_NUM_THREADS=count) for _ in range(3))
            for count in "12"
        )
        bits = "the same" if one[1] == two[1] else "DIFFERENT"
        print(f"{kind}: {one[0] / two[0]:.2f} times as fast on two threads, {bits} bits")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(globals()[sys.argv[2]](*json.loads(sys.argv[3]))))
    else:
        for chosen in sys.argv[1:] or ["call", "imports", "unrolled", "memory", "threads"]:
            globals()[chosen]()
