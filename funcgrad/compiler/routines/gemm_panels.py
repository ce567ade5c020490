"""Copies a few columns of a product's right factor into a panel, two vectors wide."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.llvm.machine import is_x86, permanent, vector_bytes
from funcgrad.compiler.llvm.vectors import lane_list, llvm_type, mangled, splat
from funcgrad.compiler.loops.expressions import I64


def panel_bytes() -> int:
    """The width of a panel. NEON has short vectors, and twice the registers to hold them."""
    return vector_bytes() * (2 if is_x86() else 4)


def group_bytes() -> int:
    """The width of the panels that a tile takes together. AVX-512 has the registers for two."""
    return panel_bytes() * (2 if vector_bytes() == 64 else 1)


def _panel_row(f: Function, k: Operand) -> str:
    return f.offset("%panel", f.multiply(k, panel_bytes()))


def column_mask(f: Function, first: int, lanes: int) -> str:
    columns = splat(f, "%columns", I64, lanes)
    return f.let(f"icmp slt {lane_list(range(first, first + lanes), 'i64')}, {columns}")


def masked_load(f: Function, dtype: Any, lanes: int, pointer: str, mask: str) -> str:
    kind = llvm_type(dtype, lanes)
    arguments = f"ptr {pointer}", "i32 1", f"<{lanes} x i1> {mask}", f"{kind} zeroinitializer"
    return f.call(kind, f"llvm.masked.load.{mangled(dtype, lanes)}.p0", *arguments)


def prefetch(f: Function, pointer: str, size: int = 1) -> None:
    """Asks for the cache lines of `size` bytes, from the last one back."""
    for place in range(size - 1, -1, -64):
        line = f.offset(pointer, place)
        f.call("void", "llvm.prefetch.p0", f"ptr {line}", "i32 0", "i32 2", "i32 1")


def _shuffled(f: Function, item: str, width: int, a: str, b: str, lanes: Sequence[int]) -> str:
    kind = f"<{width} x {item}>"
    return f.let(f"shufflevector {kind} {a}, {kind} {b}, {lane_list(lanes)}")


def load_row(f: Function, dtype: Any, lanes: int, start: str) -> str:
    """A row of a panel, or of two if the lanes need the one at `%next_panel` too."""
    item, width = llvm_type(dtype), min(lanes, panel_bytes() // dtype.itemsize)
    first = f.load(llvm_type(dtype, width), start, dtype.itemsize)
    if width == lanes:
        return first
    second = f.load(llvm_type(dtype, width), f.offset(start, "%next_panel", item), dtype.itemsize)
    return _shuffled(f, item, width, first, second, range(lanes))


def _transposed(f: Function, dtype: Any, pointers: Sequence[str]) -> list[str]:
    """From a pointer into each column, the next rows, as many as fit in 16 bytes. The pieces are
    placed so that what remains is within 16-byte lanes, which is where shuffles are cheap."""
    side, item, lanes, rows = 16 // dtype.itemsize, llvm_type(dtype), len(pointers), []
    for first in range(side):
        width = side
        parts = [f.load(llvm_type(dtype, side), p, dtype.itemsize) for p in pointers[first::side]]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_shuffled(f, item, width, a, b, range(2 * width)) for a, b in pairs]
            width *= 2
        rows += parts
    low = [n // side * side + n % side // 2 + n % 2 * lanes for n in range(lanes)]
    for _ in range(side.bit_length() - 1):
        rows = [
            _shuffled(f, item, lanes, a, b, [lane + half for lane in low])
            for a, b in zip(rows, rows[side // 2 :], strict=False)
            for half in (0, side // 2)
        ]
    return rows


def _gathered(f: Function, dtype: Any, row: str, places: Sequence[Operand]) -> str:
    value, item, kind = "poison", llvm_type(dtype), llvm_type(dtype, len(places))
    for lane, place in enumerate(places):
        one = f.load(item, f.offset(row, place, item))
        value = f.let(f"insertelement {kind} {value}, {item} {one}, i32 {lane}")
    return value


def define_pack(module: Module, dtype: Any) -> str:
    """Copies B[:depth, :columns] into a panel."""
    lanes, item = panel_bytes() // dtype.itemsize, llvm_type(dtype)
    kind, side = llvm_type(dtype, lanes), 16 // dtype.itemsize
    sizes = ["i64 %columns", "i64 %depth", "ptr %panel"]
    f = Function(module, ["ptr %b", "i64 %b_row", "i64 %b_column", *sizes])

    def fill(read_rows: Callable[[str], list[str]], *span: Operand) -> None:
        with f.loop(*span) as k:
            for n, row in enumerate(read_rows(f.offset("%b", f.multiply(k, "%b_row"), item))):
                f.store(kind, row, _panel_row(f, f.add(k, n)), vector_bytes())

    with f.when(f.compare("%b_column", "eq", 1)):
        with f.when(f.compare("%columns", "eq", lanes)):
            fill(lambda row: [f.load(kind, row, 1)], 0, "%depth")
            f.leave("ret void")
        mask = column_mask(f, 0, lanes)
        fill(lambda row: [masked_load(f, dtype, lanes, row, mask)], 0, "%depth")
        f.leave("ret void")
    last = f.subtract("%columns", 1)
    places = [f.multiply(f.smaller(lane, last), "%b_column") for lane in range(lanes)]

    is_transposed, blocks = f.compare("%b_row", "eq", 1), f.let(f"and i64 %depth, {-side}")
    edge = f.select(is_transposed, blocks, 0)
    fill(lambda row: _transposed(f, dtype, [f.offset(row, p, item) for p in places]), 0, edge, side)
    fill(lambda row: [_gathered(f, dtype, row, places)], edge, "%depth")
    f.do("ret void")
    return module.define(f)


def _are_runs(f: Function, places: Sequence[str], length: int) -> str:
    """Whether each group of `length` places counts up by one."""
    steps = [f.subtract(places[n], places[n - 1]) for n in range(len(places)) if n % length]
    tests = [f.compare(step, "eq", 1) for step in steps]
    return functools.reduce(lambda a, b: f.let(f"and i1 {a}, {b}"), tests)


@functools.cache
def pack_by_tables(dtype: np.dtype[Any]) -> int:
    """The address of a `%pack` for `tiled_product`, whose `%b` points to three pointers: to data,
    and to the offsets of rows and of columns. `B[k, j]` is `data[rows[k] + columns[j]]`."""
    lanes, item = panel_bytes() // dtype.itemsize, llvm_type(dtype)
    kind, side = llvm_type(dtype, lanes), 16 // dtype.itemsize
    sizes = ["i64 %k", "i64 %j", "i64 %columns", "i64 %depth"]
    f = Function(module := Module(), ["ptr %b", *sizes, "ptr %panel"])
    data, rows, columns = (f.load("ptr", f.offset("%b", n, "ptr")) for n in range(3))

    def entry(table: str, first: str, n: Operand) -> str:
        return f.load("i64", f.offset(table, f.add(first, n), "i64"))

    last = f.subtract("%columns", 1)
    places = [entry(columns, "%j", f.smaller(lane, last)) for lane in range(lanes)]
    with f.when(_are_runs(f, places, side)):
        with f.loop(0, "%depth") as k:
            row, target = f.offset(data, entry(rows, "%k", k), item), _panel_row(f, k)
            prefetch(f, f.offset(row, f.add(places[-1], 2 * lanes), item))
            for lane in range(0, lanes, side):
                f.copy(f.offset(target, lane, item), f.offset(row, places[lane], item), 16)
        f.leave("ret void")
    with f.loop(0, "%depth", side) as k:
        end = f.smaller(f.add(k, side), "%depth")
        starts = [
            entry(rows, "%k", f.smaller(f.add(k, n), f.subtract(end, 1))) for n in range(side)
        ]
        with f.when(is_run := _are_runs(f, starts, side)):
            row = f.offset(data, starts[0], item)
            for n, value in enumerate(
                _transposed(f, dtype, [f.offset(row, p, item) for p in places])
            ):
                f.store(kind, value, _panel_row(f, f.add(k, n)), vector_bytes())
        with f.loop(f.select(is_run, end, k), end) as each:
            value = _gathered(f, dtype, f.offset(data, entry(rows, "%k", each), item), places)
            f.store(kind, value, _panel_row(f, each), vector_bytes())
    f.do("ret void")
    module.define(f, "pack")
    return permanent(module)["pack"]
