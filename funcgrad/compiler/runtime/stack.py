"""The stack of `primitives.tapes` in compiled code: one block of memory, which doubles when full.

A call borrows the block that an earlier one has left, so that its pages are not faulted in again.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.llvm.links import Link, python_api

BUDGET = 1 << 29
"""Bytes. Past this a program is compiled again, to recompute from checkpoints."""

_KEPT, _FIRST = 1 << 27, 1 << 16
_HEADER = 64
"""A block starts with its size."""

_spare = np.zeros(1, np.intp)
_REALLOC, _FREE = python_api("PyMem_RawRealloc"), python_api("PyMem_RawFree")


def _spare_address() -> int:
    return _spare.ctypes.data


def _exchanged(f: Function, block: str) -> str:
    return f.let(f"atomicrmw xchg ptr {f.linked(Link(_spare_address))}, ptr {block} acq_rel")


def borrow(f: Function) -> str:
    """A variable that holds the block, or null. The caller owns it until `give_back`."""
    return f.slot("ptr", _exchanged(f, "null"))


def give_back(f: Function, holder: str) -> None:
    block = f.load("ptr", holder)
    with f.when(f.compare(block, "ne", "null", "ptr")):
        with f.when(f.compare(f.load("i64", block), "sle", _KEPT)):
            f.store("ptr", _exchanged(f, block), holder)
        f.call("void", _FREE, f"ptr {f.load('ptr', holder)}")


class Stack:
    """Its state is in variables of the one function that uses it, and so in registers."""

    def __init__(self, f: Function, holder: str, limit: int) -> None:
        self.f, self.holder, self.limit = f, holder, limit
        self.top = f.slot("i64", _HEADER)
        self._block, self._size = f.slot("ptr", "null"), f.slot("i64", 0)

    def at(self, place: Operand) -> str:
        return self.f.offset(self.f.load("ptr", self._block), place)

    def reserve(self, size: Operand, fail: Callable[[], None]) -> str:
        """The place of `size` new bytes."""
        f = self.f
        end = f.add(place := f.load("i64", self.top), size)
        with f.when(f.compare(end, "sgt", f.load("i64", self._size)), rarely=True):
            arguments = f"ptr {self.holder}", f"i64 {end}"
            block = f.call("ptr", self._grower(), *arguments)
            with f.when(f.compare(block, "eq", "null", "ptr")):
                fail()
            f.store("ptr", block, self._block)
            f.store("i64", f.smaller(f.load("i64", block), self.limit), self._size)
        f.store("i64", end, self.top)
        return place

    def _grower(self) -> str:
        """A function that makes the block as large as asked, or else gives null."""
        f = Function(self.f.module, ["ptr %holder", "i64 %needed"], "ptr")
        with f.when(f.compare("%needed", "sgt", self.limit)):
            f.leave("ret ptr null")
        old = f.load("ptr", "%holder")
        with f.when(f.compare(old, "ne", "null", "ptr")):  # noqa: SIM117
            with f.when(f.compare(f.load("i64", old), "sge", "%needed")):
                f.leave(f"ret ptr {old}")
        size = f.add(f.multiply("%needed", 2), _FIRST)
        block = f.call("ptr", _REALLOC, f"ptr {old}", f"i64 {size}")
        with f.when(f.compare(block, "ne", "null", "ptr")):
            f.store("i64", size, block)
            f.store("ptr", block, "%holder")
        f.do(f"ret ptr {block}")
        return f.module.define(f, attributes="noinline cold")
