"""Ctrl-C stops compiled work that would take very long, and the function works afterwards."""

import gc
import itertools
import signal
import sys
import threading
import time

import llvmlite.binding as llvm
import numpy
import pytest

import funcgrad as fg
import funcgrad.numpy as np
from tests.robustness.children import started

_FOREVER = 10**15
_ON_WINDOWS = sys.platform == "win32"
"""There Ctrl-C cannot be sent to one process. The console raises it in a thread, as we do."""


def _spin(x, steps):
    return fg.fori_loop(0, steps, lambda _, y: np.cos(y), x)


def _nested(x, steps):
    return fg.fori_loop(0, steps, lambda _, y: _spin(y, 3), x)


def _stuck_inside(x, steps):
    return fg.fori_loop(0, 3, lambda _, y: fg.cond(steps > 0, _spin, lambda y, _: y, y, steps), x)


def _scanned(x, steps):
    def long():
        return fg.scan(lambda y, _: (np.cos(y), None), x, length=_FOREVER)[0]

    return fg.cond(steps == _FOREVER, long, lambda: x)


def _threaded_steps(x, steps):
    return _spin(np.tile(x, 10_000), steps).sum()


def _products(x, steps):
    return fg.fori_loop(0, steps, lambda _, a: np.tanh(a @ a), np.outer(x, x))


def _solves(x, steps):
    matrix = np.outer(x, x) + np.eye(len(x))
    return fg.fori_loop(0, steps, lambda _, a: np.linalg.inv(a), matrix)


def _all_pairs(x):
    return np.sin(x[:, None] * x).sum()


def _one_kernel(f):
    def work(x, steps):
        many = np.tile(x, 5000)
        return fg.cond(steps == _FOREVER, lambda: f(many).sum(), lambda: f(x).sum())

    return work


WORK = {
    "loop": _spin,
    "nested loops": _nested,
    "inner loop in a branch": _stuck_inside,
    "scan": _scanned,
    "loop of threaded kernels": _threaded_steps,
    "loop of matrix products": _products,
    "loop of factorisations": _solves,
    "one threaded kernel": _one_kernel(_all_pairs),
    "kernel with totals along both axes": _one_kernel(fg.grad(_all_pairs)),
}


def be_interrupted():
    # A shell starts background jobs, and so perhaps these tests, with Ctrl-C ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x = numpy.linspace(0, 1, 100)
    for name, f in WORK.items():
        compiled = fg.jit(f)
        before = compiled(x, 2)
        with pytest.raises(KeyboardInterrupt):
            print("started", name)
            if _ON_WINDOWS:
                threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
            compiled(x, _FOREVER)
        numpy.testing.assert_array_equal(compiled(x, 2), before)
        print("stopped", name)


def test_ctrl_c():
    with started(be_interrupted) as child:
        for name in WORK:
            assert child.stdout.readline() == f"started {name}\n"
            if not _ON_WINDOWS:
                time.sleep(0.1)
                child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == f"stopped {name}\n"
        assert child.wait() == 0


def be_interrupted_in_llvmlite():
    signal.signal(signal.SIGINT, signal.default_int_handler)
    x = numpy.linspace(0, 1, 50)
    fg.jit(np.cos)(x)
    gc.freeze()

    def compile_with_ctrl_c(line):
        """Whether llvmlite ran so many lines."""
        lines = itertools.count()

        def on_line(frame, event, _):
            if next(lines) == line:
                signal.raise_signal(signal.SIGINT)
            return on_line

        compiled = fg.jit(lambda x: x * line + 1)
        sys.settrace(lambda at, *_: on_line if "llvmlite" in at.f_code.co_filename else None)
        try:
            numpy.testing.assert_allclose(compiled(x), x * line + 1)
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(None)
        return False

    gc.disable()  # In a finaliser, Python would print the interrupt and go on.
    line = 0
    while compile_with_ctrl_c(line := line + 23):
        gc.collect()
        other = threading.Thread(target=llvm.get_process_triple, daemon=True)
        other.start()
        other.join(60)
        assert not other.is_alive(), "the lock is still held"
    assert line > 500


def test_ctrl_c_while_compiling():
    with started(be_interrupted_in_llvmlite) as child:
        assert child.wait() == 0
