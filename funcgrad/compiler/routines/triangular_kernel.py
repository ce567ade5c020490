"""Forward substitution on a panel of right-hand sides two vectors wide, and Cholesky by panels.

At these sizes that runs at the speed of a matrix product, which BLAS's `trsm` does not. It also
leaves BLAS's threads asleep, where they would spin and compete with those of the kernels around.
"""

from __future__ import annotations

import functools
from typing import NamedTuple

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.llvm.links import Link
from funcgrad.compiler.llvm.machine import permanent, vector_bytes
from funcgrad.compiler.llvm.vectors import llvm_type, mangled, splat

LARGEST = 768
"""Rows. Each panel reads the whole triangle, which therefore has to stay in cache."""

_HEIGHT = 5
_REAL = np.dtype(np.float64)


def width() -> int:
    return 2 * vector_bytes() // _REAL.itemsize


class _Rows(NamedTuple):
    """Emits arithmetic on the rows of a panel, each of which is one wide vector."""

    f: Function
    panel: str

    @property
    def kind(self) -> str:
        return llvm_type(_REAL, width())

    def pointer(self, row: Operand, lane: Operand = 0) -> str:
        return self.f.offset(self.panel, self.f.add(self.f.multiply(row, width()), lane), "double")

    def load(self, row: Operand) -> str:
        return self.f.load(self.kind, self.pointer(row), vector_bytes())

    def store(self, value: str, row: Operand) -> None:
        self.f.store(self.kind, value, self.pointer(row), vector_bytes())

    def spread(self, pointer: str) -> str:
        return splat(self.f, self.f.load("double", pointer), _REAL, width())

    def less_multiple(self, total: str, pointer: str, row: str) -> str:
        """`total - *pointer * row`"""
        factor = self.f.let(f"fneg {self.kind} {self.spread(pointer)}")
        operands = [f"{self.kind} {x}" for x in (factor, row, total)]
        return self.f.call(self.kind, f"llvm.fmuladd.{mangled(_REAL, width())}", *operands)

    def divided(self, row: str, pointer: str) -> str:
        return self.f.let(f"fdiv {self.kind} {row}, {self.spread(pointer)}")


def _new_panel(f: Function) -> str:
    return f.slot(f"[{LARGEST * width()} x double]", align=64)


def _define_move(module: Module, packing: bool) -> str:
    """Copies `x[:rows, :columns]` into a panel, whose other lanes become zero, or back out."""
    sizes = ["i64 %down", "i64 %along", "i64 %rows", "i64 %columns"]
    f = Function(module, ["ptr %panel", "ptr %x", *sizes])
    rows = _Rows(f, "%panel")

    def move(kind: str, row: Operand, lane: Operand) -> None:
        place = f.add(f.multiply(row, "%down"), f.multiply(lane, "%along"))
        ends = [f.offset("%x", place, "double"), rows.pointer(row, lane)]
        source, target = ends if packing else ends[::-1]
        f.store(kind, f.load(kind, source, 8), target, 8)

    with f.when(f.compare("%columns", "eq", width())):
        with f.when(f.compare("%along", "eq", 1)):
            with f.loop(0, "%rows") as row:
                move(rows.kind, row, 0)
            f.leave("ret void")
        with f.loop(0, "%rows") as row:
            for lane in range(width()):
                move("double", row, lane)
        f.leave("ret void")
    with f.loop(0, "%rows") as row:
        if packing:
            rows.store("zeroinitializer", row)
        with f.loop(0, "%columns") as each:
            move("double", row, each)
    f.do("ret void")
    return module.define(f)


def _define_sweep(module: Module) -> str:
    """Solves in place for the first `size` rows of a panel, `_HEIGHT` of them at a time."""
    sizes = ["i64 %a_row", "i64 %a_column", "i64 %size", "i1 %unit"]
    f = Function(module, ["ptr %panel", "ptr %a", *sizes])
    rows, one = _Rows(f, "%panel"), f.slot("double", "1.0")

    def entry(start: str, column: Operand) -> str:
        return f.offset(start, f.multiply(column, "%a_column"), "double")

    with f.loop(0, "%size", _HEIGHT) as top:
        # A row beyond the edge repeats the last one, and is never stored.
        numbers = [f.smaller(f.add(top, n), f.subtract("%size", 1)) for n in range(_HEIGHT)]
        starts = [f.offset("%a", f.multiply(number, "%a_row"), "double") for number in numbers]
        totals = [f.slot(rows.kind, rows.load(number), 128) for number in numbers]
        with f.loop(0, top) as j:
            known, place = rows.load(j), f.multiply(j, "%a_column")
            for start, total in zip(starts, totals, strict=True):
                factor = f.offset(start, place, "double")
                f.store(
                    rows.kind, rows.less_multiple(f.load(rows.kind, total), factor, known), total
                )
        solved: list[str] = []
        for n, (number, start, total) in enumerate(zip(numbers, starts, totals, strict=True)):
            with f.when(f.compare(f.add(top, n), "sge", "%size")):
                f.leave("ret void")
            row = f.load(rows.kind, total)
            for earlier, known in zip(numbers, solved, strict=False):
                row = rows.less_multiple(row, entry(start, earlier), known)
            divisor = f.select("%unit", one, entry(start, number), "ptr")
            solved.append(rows.divided(row, divisor))
            rows.store(solved[-1], number)
    f.do("ret void")
    return module.define(f)


def _call(f: Function, name: str, panel: str, matrix: str, *sizes: Operand, unit: str = "") -> None:
    arguments = [f"ptr {panel}", f"ptr {matrix}", *(f"i64 {size}" for size in sizes)]
    f.call("void", name, *arguments, *[f"i1 {unit}"] * bool(unit))


def _define_substitute(module: Module, pack: str, sweep: str, unpack: str) -> None:
    sizes = [f"i64 %{name}" for name in ("a_row", "a_column", "down", "along", "size", "columns")]
    f = Function(module, ["ptr %a", "ptr %b", "ptr %x", *sizes, "i1 %unit"])
    panel, layout = _new_panel(f), ("%down", "%along", "%size", "%columns")
    _call(f, pack, panel, "%b", *layout)
    _call(f, sweep, panel, "%a", "%a_row", "%a_column", "%size", unit="%unit")
    _call(f, unpack, panel, "%x", *layout)
    f.do("ret void")
    module.define(f, "substitute")


def _factor_corner(rows: _Rows, first: Operand, count: Operand) -> None:
    """Finishes the square block on the diagonal, or returns true if a pivot is not positive."""
    f = rows.f
    with f.loop(0, count) as lane:
        total = f.slot(rows.kind, rows.load(number := f.add(first, lane)), 128)
        with f.loop(0, number) as j:
            row = rows.less_multiple(f.load(rows.kind, total), rows.pointer(j, lane), rows.load(j))
            f.store(rows.kind, row, total)
        rows.store(row := f.load(rows.kind, total), number)
        pivot = f.load("double", place := rows.pointer(number, lane))
        with f.when(f.let(f"fcmp ole double {pivot}, 0.0"), rarely=True):
            f.leave("ret i1 true")
        f.store("double", root := f.call("double", "llvm.sqrt.f64", f"double {pivot}"), place)
        rows.store(rows.divided(row, place), number)
        f.store("double", root, place)


def _define_cholesky(module: Module, pack: str, sweep: str, unpack: str) -> None:
    """Each lane is a row of the factor, found by substitution with the rows above it. What this
    leaves above the diagonal means nothing."""
    f = Function(module, ["ptr %a", "ptr %factor", "i64 %size"], "i1")
    panel = _new_panel(f)
    with f.loop(0, "%size", width()) as first:
        count, start = f.smaller(width(), f.subtract("%size", first)), f.multiply(first, "%size")
        layout = 1, "%size", f.add(first, count), count
        _call(f, pack, panel, f.offset("%a", start, "double"), *layout)
        _call(f, sweep, panel, "%factor", "%size", 1, first, unit="false")
        _factor_corner(_Rows(f, panel), first, count)
        _call(f, unpack, panel, f.offset("%factor", start, "double"), *layout)
    f.do("ret i1 false")
    module.define(f, "cholesky")


@functools.cache
def _addresses() -> dict[str, int]:
    module = Module()
    parts = _define_move(module, True), _define_sweep(module), _define_move(module, False)
    _define_substitute(module, *parts)
    _define_cholesky(module, *parts)
    return permanent(module)


def _address(name: str) -> int:
    return _addresses()[name]


SUBSTITUTE, CHOLESKY = Link(_address, ("substitute",)), Link(_address, ("cholesky",))
