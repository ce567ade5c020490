"""A pool of native threads that share out the chunks of one kernel.

Numba's own pools are either unsafe for concurrent callers or unsafe across fork. In this one the
caller claims chunks like any worker and never waits for one to wake; a second caller that finds the
pool busy works alone. Each thread starts at its own share, so that its data stays in its cache.
"""

from __future__ import annotations

import ctypes
import functools

import numba
import numpy as np

from funcgrad.compiler.llvm.builder import AS_IT_IS, Function, Module, Operand
from funcgrad.compiler.llvm.links import Link, c_api, c_library, python_api
from funcgrad.compiler.llvm.machine import is_x86, permanent
from funcgrad.compiler.loops.scheduling import MAX_CHUNKS
from funcgrad.compiler.runtime.fork import after_fork

# Cache lines of the shared state.
_BUSY, _JOB, _DONE, _CLAIMS, _WORKERS = 0, 1, 2, 3, 3 + MAX_CHUNKS
_GENERATION, _TASK, _CONTEXT, _CHUNKS = range(4)
_ASLEEP, _LOCK = range(2)
_SPINS_BETWEEN_YIELDS, _SPINS_BEFORE_SLEEP = 256, 16_384
_LONG_CALL = 4000

THREADS: int = min(numba.config.NUMBA_NUM_THREADS, MAX_CHUNKS)  # type: ignore[attr-defined]


@functools.cache
def _state_address() -> int:
    """Never freed: workers may outlive the interpreter."""
    allocate = ctypes.CFUNCTYPE(*[ctypes.c_size_t] * 3)(c_library("calloc"))
    return -(-allocate(_WORKERS + THREADS + 1, 64) // 64) * 64


class _Pool:
    def __init__(self) -> None:
        lines = ctypes.c_int64 * 8 * (_WORKERS + THREADS)
        self.state = np.ctypeslib.as_array(lines.from_address(_state_address()))
        module = Module()
        self.help = self._define_help(module)
        self._define_run(module)
        self._define_worker(module)
        self.run, self.worker = map(permanent(module).__getitem__, ("run", "worker"))
        self.start()
        after_fork(self.start)

    def start(self) -> None:
        self.state[:] = 0
        pointer = ctypes.c_void_p
        new_lock = ctypes.PYFUNCTYPE(pointer)(c_api("PyThread_allocate_lock"))
        spawn = ctypes.PYFUNCTYPE(pointer, pointer, pointer)(c_api("PyThread_start_new_thread"))
        for number in range(1, THREADS):
            self.state[_WORKERS + number, _LOCK] = new_lock()
            spawn(self.worker, number)

    def _field(self, f: Function, line: Operand, word: int = 0) -> str:
        return f.offset(f.linked(Link(_state_address)), f.add(f.multiply(line, 64), 8 * word))

    def _read(self, f: Function, line: Operand, word: int = 0) -> str:
        return f.let(f"load atomic i64, ptr {self._field(f, line, word)} acquire, align 8")

    def _write(self, f: Function, value: Operand, line: Operand, word: int = 0) -> None:
        f.do(f"store atomic i64 {value}, ptr {self._field(f, line, word)} release, align 8")

    def _change(self, f: Function, how: str, value: Operand, line: Operand) -> str:
        return f.let(f"atomicrmw {how} ptr {self._field(f, line)}, i64 {value} seq_cst")

    def _wait_a_moment(self, f: Function, spins: str) -> Operand:
        f.call("void", "llvm.x86.sse2.pause") if is_x86() else None
        f.store("i64", count := f.add(f.load("i64", spins), 1), spins)
        with f.when(f.compare(f.modulo(count, _SPINS_BETWEEN_YIELDS), "eq", 0)):
            f.call("i32", "sched_yield")
        return count

    def _define_help(self, module: Module) -> str:
        """Runs every chunk that it can claim. Winning a claim makes the job safe to read."""
        f = Function(module, ["i64 %thread"])
        chunks, finished = self._read(f, _JOB, _CHUNKS), f.slot("i64", 0)
        first = f.divide(f.multiply(chunks, "%thread"), THREADS)
        with f.loop(0, chunks) as step:
            claim = f.add(chunk := f.modulo(f.add(first, step), chunks), _CLAIMS)
            is_open = f.compare(self._read(f, claim), "ne", 0)
            with f.when(is_open), f.when(f.compare(self._change(f, "xchg", 0, claim), "ne", 0)):
                task, context = (f.load("ptr", self._field(f, _JOB, n)) for n in (_TASK, _CONTEXT))
                f.call("void", task, f"ptr {context}", f"i64 {chunk}")
                f.store("i64", f.add(f.load("i64", finished), 1), finished)
        self._change(f, "add", f.load("i64", finished), _DONE)
        f.do("ret void")
        return module.define(f)

    def _define_run(self, module: Module) -> None:
        f = Function(module, ["ptr %task", "ptr %context", "i64 %chunks"])
        is_alone = "true" if THREADS == 1 else f.compare(self._change(f, "xchg", 1, _BUSY), "ne", 0)
        with f.when(is_alone):
            with f.loop(0, "%chunks") as chunk:
                f.call("void", "%task", "ptr %context", f"i64 {chunk}")
            f.leave("ret void")
        f.store("ptr", "%task", self._field(f, _JOB, _TASK))
        f.store("ptr", "%context", self._field(f, _JOB, _CONTEXT))
        self._write(f, "%chunks", _JOB, _CHUNKS)
        self._write(f, 0, _DONE)
        with f.loop(0, "%chunks") as chunk:
            self._write(f, 1, f.add(chunk, _CLAIMS))
        self._change(f, "add", 1, _JOB)
        with f.loop(1, f.smaller(THREADS, "%chunks")) as thread:
            line = f.add(thread, _WORKERS)
            with f.when(f.compare(self._read(f, line, _ASLEEP), "ne", 0)):
                self._write(f, 0, line, _ASLEEP)
                lock = f.load("ptr", self._field(f, line, _LOCK))
                f.call("void", python_api("PyThread_release_lock"), f"ptr {lock}")
        f.call("void", self.help, "i64 0")
        spins = f.slot("i64", 0)
        with f.forever() as done:
            with f.when(f.compare(self._read(f, _DONE), "eq", "%chunks")):
                f.leave(f"br label %{done}")
            self._wait_a_moment(f, spins)
        self._write(f, 0, _BUSY)
        f.do("ret void")
        module.define(f, "run")

    def _define_worker(self, module: Module) -> None:
        f = Function(module, ["i64 %thread"])
        line = f.add("%thread", _WORKERS)
        lock = f"ptr {f.load('ptr', self._field(f, line, _LOCK))}"
        f.call("i32", python_api("PyThread_acquire_lock"), lock, "i32 1")
        seen, spins = f.slot("i64", 0), f.slot("i64", 0)
        with f.forever():
            generation = self._read(f, _JOB, _GENERATION)
            with f.when(f.compare(generation, "ne", f.load("i64", seen))):
                f.store("i64", generation, seen)
                f.call("void", self.help, "i64 %thread")
                f.store("i64", 0, spins)
            with f.when(f.compare(self._wait_a_moment(f, spins), "sgt", _SPINS_BEFORE_SLEEP)):
                self._write(f, 1, line, _ASLEEP)
                f.call("i32", python_api("PyThread_acquire_lock"), lock, "i32 1")
                f.store("i64", 0, spins)
        f.do("ret void")
        module.define(f, "worker")


_pool = functools.cache(_Pool)


def _run_address() -> int:
    return _pool().run


RUN = Link(_run_address)


def new_task(module: Module, buffers: int) -> tuple[Function, list[str]]:
    """The start of a function for `in_parallel`, and the first pointers of its table."""
    f = Function(module, ["ptr %buffers", "i64 %chunk"])
    return f, [f.load("ptr", f.offset("%buffers", place, "ptr")) for place in range(buffers)]


def define_calling_task(f: Function, cycles: int) -> str:
    """Ends a task whose steps only call other functions, for so many cycles each."""
    f.do("ret void")
    return f.module.define(f, attributes=AS_IT_IS * (cycles >= _LONG_CALL))


def share(f: Function, count: int, chunks: int) -> tuple[Operand, Operand]:
    """In a task, the start and the end of this chunk's part of `count` steps."""
    start, stop = (f.multiply(edge, count) for edge in ("%chunk", f.add("%chunk", 1)))
    return f.divide(start, chunks), f.divide(stop, chunks)


def in_parallel(f: Function, task: str, pointers: list[str], chunks: int) -> None:
    """Calls `task(table of pointers, chunk)` for each chunk, and waits for them all."""
    table = f"ptr {f.table(pointers)}"
    if chunks == 1:
        f.call("void", task, table, "i64 0")
    else:
        f.call("void", RUN, f"ptr {task}", table, f"i64 {chunks}")
