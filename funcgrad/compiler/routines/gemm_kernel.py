"""A register-tiled matrix product that takes any strides, compiled once for each dtype.

B is copied a panel at a time, two vectors wide, and each tile of C is summed in registers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.llvm.machine import is_x86, permanent, vector_bytes
from funcgrad.compiler.llvm.vectors import lane_list, llvm_type, mangled, splat
from funcgrad.compiler.loops.expressions import I64

TILE_ROWS = (6, 4, 2)
_DEPTH, _BLOCK_BYTES = 256, 192 << 10
"""A panel of B, `_DEPTH` rows of two vectors, stays in the L1 cache, and a block of A in the L2."""

_COMPACT_BYTES = 40 << 10
"""Rows of B that lie within this much memory are as good as a panel, and are not copied."""

_ALIASING_BYTES, _PANELS_TO_REPAY = 2048, 8

_MATRICES = ["ptr %a", "i64 %a_row", "i64 %a_column", "ptr %c", "i64 %c_row"]


def panel_bytes() -> int:
    """The width of a panel. NEON has short vectors, and twice the registers to hold them."""
    return vector_bytes() * (2 if is_x86() else 4)


def _column_mask(f: Function, first: int, lanes: int) -> str:
    columns = splat(f, "%columns", I64, lanes)
    return f.let(f"icmp slt {lane_list(range(first, first + lanes), 'i64')}, {columns}")


def _masked_load(f: Function, dtype: Any, lanes: int, pointer: str, mask: str) -> str:
    kind = llvm_type(dtype, lanes)
    arguments = f"ptr {pointer}", "i32 1", f"<{lanes} x i1> {mask}", f"{kind} zeroinitializer"
    return f.call(kind, f"llvm.masked.load.{mangled(dtype, lanes)}.p0", *arguments)


def _prefetch(f: Function, pointer: str) -> None:
    f.call("void", "llvm.prefetch.p0", f"ptr {pointer}", "i32 0", "i32 2", "i32 1")


def _define_tile(module: Module, dtype: Any, height: int, vectors: int) -> str:
    """C[:rows, :columns] (+)= A[:rows, :depth] @ panel, in `height` x `vectors` registers."""
    lanes, item = panel_bytes() // 2 // dtype.itemsize * vectors, llvm_type(dtype)
    kind = llvm_type(dtype, lanes)
    sizes = ["i64 %rows", "i64 %columns", "i64 %depth", "i1 %adds", "ptr %panel", "i64 %panel_row"]
    f = Function(module, _MATRICES + sizes)
    last = f.subtract("%rows", 1)
    # A row beyond the edge repeats the last one, and is stored to the same place.
    rows = [f.smaller(row, last) if row == height - 1 else row for row in range(height)]
    starts = [f.offset("%a", f.multiply("%a_row", row), item) for row in rows]
    totals = [f.slot(kind, "zeroinitializer", 128) for _ in rows]
    targets = [f.offset("%c", f.multiply("%c_row", row), item) for row in rows]
    for target in targets:
        _prefetch(f, f.offset(target, lanes - 1, item))
    with f.loop(0, "%depth") as k:
        b = f.load(kind, f.offset("%panel", f.multiply(k, "%panel_row"), item), dtype.itemsize)
        column = f.multiply(k, "%a_column")
        for start, total in zip(starts, totals, strict=True):
            a = splat(f, f.load(item, f.offset(start, column, item)), dtype, lanes)
            operands = [f"{kind} {x}" for x in (a, b, f.load(kind, total))]
            f.store(kind, f.call(kind, f"llvm.fmuladd.{mangled(dtype, lanes)}", *operands), total)
    is_whole = f.compare("%columns", "eq", lanes)
    for whole in (True, False):
        with f.when(is_whole if whole else "true"):
            mask = "" if whole else _column_mask(f, 0, lanes)
            with f.when("%adds"):
                for target, total in zip(targets, totals, strict=True):
                    old = (
                        f.load(kind, target, 1)
                        if whole
                        else _masked_load(f, dtype, lanes, target, mask)
                    )
                    f.store(kind, f.let(f"fadd {kind} {old}, {f.load(kind, total)}"), total)
            for target, total in zip(targets, totals, strict=True):
                if whole:
                    f.store(kind, f.load(kind, total), target, 1)
                else:
                    arguments = f"{kind} {f.load(kind, total)}", f"ptr {target}", "i32 1"
                    name = f"llvm.masked.store.{mangled(dtype, lanes)}.p0"
                    f.call("void", name, *arguments, f"<{lanes} x i1> {mask}")
            f.leave("ret void")
    f.do("ret void")
    return module.define(f)


def _shuffled(f: Function, item: str, width: int, a: str, b: str, lanes: Sequence[int]) -> str:
    kind = f"<{width} x {item}>"
    return f.let(f"shufflevector {kind} {a}, {kind} {b}, {lane_list(lanes)}")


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


def _define_pack(module: Module, dtype: Any) -> str:
    """Copies B[:depth, :columns] into a contiguous panel."""
    lanes, item = panel_bytes() // dtype.itemsize, llvm_type(dtype)
    kind, side = llvm_type(dtype, lanes), 16 // dtype.itemsize
    sizes = ["i64 %columns", "i64 %depth", "ptr %panel"]
    f = Function(module, ["ptr %b", "i64 %b_row", "i64 %b_column", *sizes])

    def fill(read_rows: Callable[[str], list[str]], *span: Operand) -> None:
        with f.loop(*span) as k:
            for n, row in enumerate(read_rows(f.offset("%b", f.multiply(k, "%b_row"), item))):
                f.store(kind, row, f.offset("%panel", f.add(k, n), kind), vector_bytes())

    def whole(row: str) -> list[str]:
        # The next panel's part of this row arrives while the tiles are busy with this one.
        _prefetch(f, f.offset(row, 2 * panel_bytes() - 1))
        return [f.load(kind, row, 1)]

    with f.when(f.compare("%b_column", "eq", 1)):
        with f.when(f.compare("%columns", "eq", lanes)):
            fill(whole, 0, "%depth")
            f.leave("ret void")
        mask = _column_mask(f, 0, lanes)
        fill(lambda row: [_masked_load(f, dtype, lanes, row, mask)], 0, "%depth")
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
            row, target = f.offset(data, entry(rows, "%k", k), item), f.offset("%panel", k, kind)
            _prefetch(f, f.offset(row, f.add(places[-1], 2 * lanes), item))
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
                f.store(kind, value, f.offset("%panel", f.add(k, n), kind), vector_bytes())
        with f.loop(f.select(is_run, end, k), end) as each:
            value = _gathered(f, dtype, f.offset(data, entry(rows, "%k", each), item), places)
            f.store(kind, value, f.offset("%panel", each, kind), vector_bytes())
    f.do("ret void")
    module.define(f, "pack")
    return permanent(module)["pack"]


class _Blocks:
    """The blocks of A. Lines a large power of two apart would evict one another from the cache, so
    where a block is used often enough, they are copied to an odd number of cache lines apart."""

    def __init__(self, f: Function, dtype: Any, height: Operand, depth: Operand) -> None:
        self.f, self.size = f, dtype.itemsize
        self.by_rows = f.compare("%a_column", "eq", 1)
        self.stride = f.multiply(f.select(self.by_rows, "%a_row", "%a_column"), self.size)
        lines, length = self._oriented(height, depth)
        pitch = f.let(f"or i64 {f.divide(f.add(f.multiply(length, self.size), 63), 64)}, 1")
        self.pitch = f.multiply(pitch, 64)
        conditions = [
            f.let(f"or i1 {self.by_rows}, {f.compare('%a_row', 'eq', 1)}"),
            f.compare(f.modulo(self.stride, _ALIASING_BYTES), "eq", 0),
            f.compare("%n", "sge", _PANELS_TO_REPAY * panel_bytes() // self.size),
        ]
        copy = f.slot("ptr", "null")
        with f.when(functools.reduce(lambda a, b: f.let(f"and i1 {a}, {b}"), conditions)):
            f.store("ptr", f.call("ptr", "malloc", f"i64 {f.multiply(lines, self.pitch)}"), copy)
        self.copy = f.load("ptr", copy)
        self.is_copied = f.compare(self.copy, "ne", "null", "ptr")
        self.strides = [
            f.select(self.is_copied, copied, original)
            for copied, original in zip(
                self._oriented(f.divide(self.pitch, self.size), 1),
                ("%a_row", "%a_column"),
                strict=True,
            )
        ]

    def _oriented(self, a: Operand, b: Operand) -> tuple[str, str]:
        return self.f.select(self.by_rows, a, b), self.f.select(self.by_rows, b, a)

    def at(self, corner: str, height: Operand, depth: Operand) -> str:
        f, (lines, length) = self.f, self._oriented(height, depth)
        with f.when(self.is_copied), f.loop(0, lines) as line:
            target = f.offset(self.copy, f.multiply(line, self.pitch))
            f.copy(
                target,
                f.offset(corner, f.multiply(line, self.stride)),
                f.multiply(length, self.size),
            )
        return f.select(self.is_copied, self.copy, corner, "ptr")

    def free(self) -> None:
        self.f.call("void", "free", f"ptr {self.copy}")


@functools.cache
def tiled_product(dtype: np.dtype[Any]) -> int:
    """The address of `C[:m, :n] = A[:m, :k] @ B[:k, :n]`, compiled once in a process.

    `%pack` is null, unless strides cannot describe B. Then they are 0, and it copies the panels.
    """
    module, item, lanes = Module(), llvm_type(dtype), panel_bytes() // 2 // dtype.itemsize
    pack = _define_pack(module, dtype)
    tiles = {(h, v): _define_tile(module, dtype, h, v) for h in TILE_ROWS for v in (1, 2)}
    sizes = ["ptr %b", "i64 %b_row", "i64 %b_column", "i64 %m", "i64 %n", "i64 %k"]
    f = Function(module, [*_MATRICES, *sizes, "ptr %pack"])
    panel = f.slot(f"[{panel_bytes() * _DEPTH} x i8]", align=64)
    depth_step = f.add(f.divide(f.subtract("%k", 1), f.divide(f.add("%k", _DEPTH - 1), _DEPTH)), 1)
    is_given, block_size = f.compare("%pack", "ne", "null", "ptr"), _BLOCK_BYTES // dtype.itemsize
    # Each block repeats the packing, so where that is costly they are taller.
    height_step = f.divide(f.select(is_given, block_size // 4, block_size // 6), depth_step)
    height_step = f.multiply(height_step, 6)
    span = f.multiply(f.multiply("%b_row", depth_step), dtype.itemsize)
    is_small, has_rows = f.compare(span, "ule", _COMPACT_BYTES), f.compare("%b_column", "eq", 1)
    is_compact = f.let(f"and i1 {is_small}, {has_rows}")
    blocks = _Blocks(f, dtype, f.smaller(height_step, "%m"), depth_step)

    def at(base: str, *parts: tuple[Operand, Operand]) -> str:
        return f.offset(base, functools.reduce(f.add, [f.multiply(*part) for part in parts]), item)

    with f.loop(0, "%m", height_step) as top, f.loop(0, "%k", depth_step) as k:
        bottom = f.smaller(f.add(top, height_step), "%m")
        depth = f.smaller(depth_step, f.subtract("%k", k))
        corner = at("%a", (top, "%a_row"), (k, "%a_column"))
        block = blocks.at(corner, f.subtract(bottom, top), depth)
        with f.loop(0, "%n", 2 * lanes) as j:
            columns = f.smaller(2 * lanes, f.subtract("%n", j))
            b = at("%b", (k, "%b_row"), (j, "%b_column"))
            shape = f"i64 {columns}", f"i64 {depth}"
            is_whole = f.compare(f.modulo(columns, lanes), "eq", 0)
            in_place = f.let(f"and i1 {is_compact}, {is_whole}")
            with f.when(is_given):
                f.call("void", "%pack", "ptr %b", f"i64 {k}", f"i64 {j}", *shape, f"ptr {panel}")
            with f.when(f.compare(f.let(f"or i1 {in_place}, {is_given}"), "eq", 0, "i1")):
                strides = "i64 %b_row", "i64 %b_column"
                f.call("void", pack, f"ptr {b}", *strides, *shape, f"ptr {panel}")
            source = (
                f"ptr {f.select(in_place, b, panel, 'ptr')}",
                f"i64 {f.select(in_place, '%b_row', 2 * lanes)}",
            )
            is_wide = f.compare(columns, "sgt", lanes)
            with f.loop(top, bottom, TILE_ROWS[0]) as i:
                rows, tile = f.smaller(TILE_ROWS[0], f.subtract(bottom, i)), "null"
                for height in TILE_ROWS:
                    sized = f.select(is_wide, tiles[height, 2], tiles[height, 1], "ptr")
                    tile = f.select(f.compare(rows, "sle", height), sized, tile, "ptr")
                a = at(block, (f.subtract(i, top), blocks.strides[0]))
                c = at("%c", (i, "%c_row"), (j, 1))
                matrices = (
                    f"ptr {a}",
                    *map("i64 {}".format, blocks.strides),
                    f"ptr {c}",
                    "i64 %c_row",
                )
                adds = f"i1 {f.compare(k, 'ne', 0)}"
                f.call("void", tile, *matrices, f"i64 {rows}", *shape, adds, *source)
    blocks.free()
    f.do("ret void")
    module.define(f, "product")
    return permanent(module)["product"]
