"""Threads and processes that share transformed functions get the answers that one would alone."""

import hashlib
import multiprocessing
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numba
import numpy
import pytest

import funcgrad as fg
import funcgrad.numpy as np
from funcgrad.compiler.executable import Executable
from funcgrad.compiler.runtime import threads
from tests.robustness.children import output_of

_THREADS, _LARGE = 8, 200_000


def energy(x):
    return np.sum(np.sin(x) ** 2)


slope = fg.jit(fg.grad(energy))


def has_right_slope(size):
    x = numpy.linspace(0, 3, size)
    return numpy.allclose(slope(x), numpy.sin(2 * x), 0, 1e-14)


def _together(work):
    """`work(number)` in each thread, all at once."""
    barrier = threading.Barrier(_THREADS)
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(lambda number: (barrier.wait(), work(number))[1], range(_THREADS)))


def test_threads_compile_and_call_shared_functions():
    compiled = fg.jit(energy)
    shared = [fg.jit(fg.grad(energy)), fg.grad(compiled), fg.jacfwd(compiled), fg.grad(energy)]

    def work(number):
        for turn in range(12):
            x = numpy.linspace(0, number + turn, 5 + (number + turn) % 3)
            found = shared[(number // 2 + turn) % len(shared)](x)
            numpy.testing.assert_allclose(found, numpy.sin(2 * x), atol=1e-14)

    _together(work)


def test_threads_share_a_threaded_kernel_and_its_scratch():
    f = fg.jit(
        lambda x: (np.cumsum(np.sin(x))[-1], energy(x), x[:40_000].reshape(200, -1) @ x[:200])
    )
    inputs = [numpy.linspace(0, number + 1, _LARGE) for number in range(_THREADS)]
    alone = list(map(f, inputs))
    numpy.testing.assert_allclose([row[1] for row in alone], list(map(energy, inputs)))
    together = _together(lambda number: [f(inputs[number]) for _ in range(10)])
    numpy.testing.assert_equal(together, [[row] * 10 for row in alone])


def test_each_thread_gets_its_own_error():
    lookup = fg.jit(lambda x, index: x[index])

    def work(number):
        for _ in range(20):
            with pytest.raises(IndexError, match=f"index {10 + number} "):
                lookup(numpy.arange(10.0), 10 + number)
            assert lookup(numpy.arange(10.0), number) == number

    _together(work)


def test_threads_compile_at_the_same_time_as_numba():
    """Both use llvmlite."""

    def work(number):
        compiler = numba.njit if number < 2 else fg.jit
        return compiler(lambda x: x * number)(2.0)

    assert _together(work) == [2.0 * number for number in range(_THREADS)]


def _in_processes(method, sizes):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return all(pool.map_async(has_right_slope, sizes).get(100))


def _fork_here(size):
    if not (child := os.fork()):
        try:
            os._exit(not has_right_slope(size))
        finally:
            os._exit(2)
    return os.waitpid(child, 0)[1] == 0


def _fork_from_threads():
    """Half fork, while the others compile and keep the pool of threads busy."""

    def work(number):
        sizes = [_LARGE + 1 + number % 4, _LARGE]
        return all(map(_fork_here if number % 2 else has_right_slope, sizes))

    return all(_together(work))


def _fork_during_compilation():
    """The child needs the very function that a thread, which it lacks, was compiling."""
    inside, build = threading.Event(), Executable.__init__

    def slow(*arguments):
        Executable.__init__ = build
        inside.set()
        time.sleep(0.3)
        build(*arguments)

    Executable.__init__ = slow
    threading.Thread(target=has_right_slope, args=(4,)).start()
    inside.wait()
    return _fork_here(4)


def use_fork():
    print("before any thread", _in_processes("fork", [_LARGE]))
    has_right_slope(_LARGE)
    print("after threads", _in_processes("fork", [_LARGE, _LARGE + 1]))
    print("from threads", _fork_from_threads())
    print("during compilation", _fork_during_compilation())


def spawn_and_exit():
    has_right_slope(_LARGE)
    print("spawned", _in_processes("spawn", [_LARGE]))
    # The interpreter then exits while this thread, and the pool, are in compiled code.
    spin = fg.jit(lambda x, steps: fg.fori_loop(0, steps, lambda _, y: np.cos(y), x))
    spin(x := numpy.ones(_LARGE), 1)
    threading.Thread(target=spin, args=(x, 10**15), daemon=True).start()
    print("beside a daemon", has_right_slope(_LARGE))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")
def test_fork():
    assert output_of(use_fork, NUMBA_NUM_THREADS="3") == [
        "before any thread True",
        "after threads True",
        "from threads True",
        "during compilation True",
    ]


def test_spawn_and_exit():
    lines = output_of(spawn_and_exit, NUMBA_NUM_THREADS="3")
    assert lines == ["spawned True", "beside a daemon True"]


def _thread_count():
    if sys.platform == "linux":
        return len(os.listdir("/proc/self/task"))
    # Elsewhere, count the workers that have run and then gone to sleep.
    if not threads._pool.cache_info().currsize:
        return 0
    asleep = threads._pool().state[threads._WORKERS :, threads._ASLEEP]
    deadline = time.monotonic() + 60
    while not asleep[1:].all() and time.monotonic() < deadline:
        time.sleep(0.05)
    return asleep.sum()


def count_threads_and_hash():
    def f(x, a):
        narrow = x.astype(np.float32)
        return energy(x), narrow.sum(), np.exp(a).sum(0), np.tanh(a).sum(1), a @ a.T

    slope(numpy.ones(3))
    before, rng = _thread_count(), numpy.random.default_rng(0)
    results = fg.jit(f)(rng.normal(size=_LARGE + 3), rng.normal(size=(301, 403)))
    print(_thread_count() - before + 1)
    print(hashlib.sha256(b"".join(x.tobytes() for x in results)).hexdigest())


def test_thread_count_follows_numba_and_changes_no_bit():
    (one, alone), (three, shared) = (
        output_of(count_threads_and_hash, NUMBA_NUM_THREADS=count, OPENBLAS_NUM_THREADS="1")
        for count in "13"
    )
    assert (one, three) == ("1", "3")
    assert alone == shared
