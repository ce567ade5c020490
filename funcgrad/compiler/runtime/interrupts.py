"""Lets Ctrl-C stop compiled code, which asks Python for signals after every so much work.

Only the calling thread can ask. In a long kernel it leaves the answer in a `WATCH`, for the rest.
"""

from __future__ import annotations

import contextlib
import ctypes
from collections.abc import Iterator

from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.llvm.links import python_api
from funcgrad.compiler.loops.expressions import I64
from funcgrad.compiler.runtime.callbacks import POLL
from funcgrad.core.ir import Var

_CYCLES_BETWEEN_POLLS = 50_000_000

LONG_STEP, LONG_KERNEL = 1_000_000, 500_000_000
"""Cycles. The first counts towards a poll even outside a loop, and the second polls as it runs."""

WATCH = Var((2,), I64)
"""A long kernel's extra buffer: the status with which it was stopped, and the calling thread."""


def _this_thread(f: Function) -> str:
    kind = f"i{8 * ctypes.sizeof(ctypes.c_ulong)}"
    number = f.call(kind, python_api("PyThread_get_thread_ident"))
    return number if kind == "i64" else f.let(f"zext {kind} {number} to i64")


class Countdown:
    def __init__(self, f: Function, first: int = _CYCLES_BETWEEN_POLLS) -> None:
        self.f, self._left = f, f.slot("i64", first)

    @contextlib.contextmanager
    def _when_due(self, cycles: Operand) -> Iterator[None]:
        f = self.f
        f.store("i64", left := f.subtract(f.load("i64", self._left), cycles), self._left)
        with f.when(f.compare(left, "sle", 0), rarely=True):
            f.store("i64", _CYCLES_BETWEEN_POLLS, self._left)
            yield

    def poll(self, cycles: Operand) -> None:
        """Counts `cycles` of work. The function returns the status if a signal's handler raises."""
        with self._when_due(cycles):
            self.f.return_if_failed(self.f.call("i64", POLL))

    def poll_in_kernel(self, cycles: int, watch: str) -> None:
        f = self.f
        with f.when(f.compare(f.let(f"load atomic i64, ptr {watch} monotonic, align 8"), "ne", 0)):
            f.leave("ret void")
        with self._when_due(cycles):
            caller = f.load("i64", f.offset(watch, 8))
            with f.when(f.compare(_this_thread(f), "eq", caller)):
                status = f.call("i64", POLL)
                f.do(f"store atomic i64 {status}, ptr {watch} monotonic, align 8")


@contextlib.contextmanager
def watching(f: Function) -> Iterator[str]:
    """Gives a `WATCH` for the kernel that is called inside."""
    watch = f.slot("[2 x i64]", "zeroinitializer")
    f.store("i64", _this_thread(f), f.offset(watch, 8))
    yield watch
    f.return_if_failed(f.load("i64", watch))
