"""A program is compiled in parts, on several threads."""

import atexit
import threading

import numpy as np
import pytest

import funcgrad as fg
from funcgrad.compiler.llvm import parts
from funcgrad.core.sharing import shared_map
from tests.compiler.stages import draws
from tests.harness import assert_same
from tests.robustness.children import output_of


def of_every_kind(x, i):
    """Kernels that are called, shared among threads or inlined; routines, a check and a branch."""
    rows = fg.scan(lambda h, row: (np.tanh(h + row), np.exp(-h[i])), x[0], x)[1]
    spectrum = np.abs(np.fft.rfft2(x @ x.T / 100)).sum(0)
    return rows, spectrum, fg.cond(i > 1, np.log, np.sqrt, x).max(1)


def test_the_bits_do_not_depend_on_the_parts(monkeypatch):
    monkeypatch.setattr(parts, "_LINES_FOR_A_PART", 1)
    (x,), results = draws((128, 70)), []
    for threads in (1, 3, 64):
        monkeypatch.setenv("NUMBA_NUM_THREADS", str(threads))
        compiled = fg.jit(of_every_kind)
        results.append(compiled(x, 3))
        count = compiled.lower(x, 3).llvm.count("@links =")
        assert count == threads if threads < 10 else count > 10
        with pytest.raises(IndexError):
            compiled(x, 70)
    assert_same(results[0], of_every_kind(x, 3))
    np.testing.assert_equal(results[1:], [results[0]] * 2)


def test_an_error_on_any_thread_reaches_the_caller_and_stops_the_rest():
    both, seen, before = threading.Barrier(2, timeout=60), [], threading.active_count()

    def work(item):
        seen.append(item)
        if item < 2:
            both.wait()
        if threading.current_thread() is not threading.main_thread():
            raise KeyError(item)

    with pytest.raises(KeyError):
        shared_map(work, range(10**7), 2)
    assert len(seen) < 10**7 and threading.active_count() <= before


def test_the_caller_works_alone_if_no_thread_starts(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    (x,) = draws((128, 70))
    assert_same(fg.jit(of_every_kind)(x, 0), of_every_kind(x, 0))


def compile_at_exit():
    fg.jit(np.sin)(1.0)
    x = np.ones((99, 99))
    atexit.register(lambda: print(fg.jit(lambda x: np.exp(x @ x - 99).sum())(x)))


def test_compiling_works_at_exit():
    assert output_of(compile_at_exit) == ["9801.0"]
