"""A register-tiled matrix product that takes any strides, compiled once for each dtype.

B is copied a panel at a time, two vectors wide, and each tile of C is summed in registers.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.llvm.machine import permanent, processor, vector_bytes
from funcgrad.compiler.llvm.vectors import llvm_type, mangled, splat
from funcgrad.compiler.routines.gemm_panels import (
    column_mask,
    define_pack,
    group_bytes,
    load_row,
    masked_load,
    panel_bytes,
    prefetch,
)

TILE_ROWS = (6, 4, 2)
_DEPTH = 256
"""A panel of B, so many rows of two vectors, stays in a near cache, and a block of A in the L2."""

_STRETCH = 32
"""Steps of a tile between its requests for memory. Made all at once, they would stall it."""

_COMPACT_BYTES = 40 << 10
"""Rows of B that lie within this much memory are as good as a panel, and are not copied."""

_ALIASING_BYTES, _PANELS_TO_REPAY = 1024, 8
_LONG_ROW_BYTES, _FAR_BYTES = 1024, 1 << 20

_MATRICES = ["ptr %a", "i64 %a_row", "i64 %a_column", "ptr %c", "i64 %c_row"]
_TILE = [*_MATRICES, "i64 %rows", "i64 %columns", "i64 %depth", "i1 %adds"]
_TILE += ["ptr %panel", "i64 %panel_row"]
_MAIN_TILE = [*_TILE, "i64 %next_panel", "ptr %ahead", "i64 %ahead_step"]


def _count(f: Function, length: Operand, piece: Operand) -> Operand:
    return f.divide(f.add(length, f.subtract(piece, 1)), piece)


@contextlib.contextmanager
def _fetching_steps(f: Function, dtype: Any, lanes: int) -> Iterator[Operand]:
    """A loop over the depth that meanwhile fetches the tile's rows of C, and its share of the next
    panels, which starts at `%ahead`."""
    item, last = llvm_type(dtype), f.subtract("%rows", 1)

    def fetch(row: Operand) -> None:
        start = f.offset("%c", f.multiply("%c_row", row), item)
        prefetch(f, start, lanes * dtype.itemsize + 1)

    are_apart = f.compare("%c_row", "sgt", _LONG_ROW_BYTES // dtype.itemsize)
    with f.loop(_count(f, "%depth", _STRETCH), f.select(are_apart, "%rows", 0)) as row:
        fetch(row)  # It has no stretch, and the processor would not foresee it.
    with f.loop(0, "%depth", _STRETCH) as first:
        stretch = f.divide(first, _STRETCH)
        fetch(f.smaller(stretch, last))
        prefetch(f, f.offset("%ahead", f.multiply("%ahead_step", stretch), item), group_bytes())
        with f.loop(first, f.smaller(f.add(first, _STRETCH), "%depth")) as k:
            yield k


def _define_tile(module: Module, dtype: Any, height: int, lanes: int, is_main: bool = False) -> str:
    """C[:rows, :columns] (+)= A[:rows, :depth] @ panel, in registers for `height` x `lanes` items.

    The main tile spans a whole group of panels, and fetches ahead. The others take the edges, which
    are all that a narrow product has, and would only be slowed by that.
    """
    item, kind = llvm_type(dtype), llvm_type(dtype, lanes)
    f = Function(module, _MAIN_TILE if is_main else _TILE)
    last = f.subtract("%rows", 1)
    # A row beyond the edge repeats the last one, and is stored to the same place.
    rows = [f.smaller(row, last) if row == height - 1 else row for row in range(height)]
    starts = [f.offset("%a", f.multiply("%a_row", row), item) for row in rows]
    totals = [f.slot(kind, "zeroinitializer", 128) for _ in rows]
    targets = [f.offset("%c", f.multiply("%c_row", row), item) for row in rows]
    for target in [] if is_main else targets:
        prefetch(f, f.offset(target, lanes - 1, item))
    with _fetching_steps(f, dtype, lanes) if is_main else f.loop(0, "%depth") as k:
        b = load_row(f, dtype, lanes, f.offset("%panel", f.multiply(k, "%panel_row"), item))
        column = f.multiply(k, "%a_column")
        for start, total in zip(starts, totals, strict=True):
            a = splat(f, f.load(item, f.offset(start, column, item)), dtype, lanes)
            operands = [f"{kind} {x}" for x in (a, b, f.load(kind, total))]
            f.store(kind, f.call(kind, f"llvm.fmuladd.{mangled(dtype, lanes)}", *operands), total)
    is_whole = f.compare("%columns", "eq", lanes)
    # The main tile is always whole. With AVX-512, a mask costs the others nothing.
    forms = [True] if is_main else [False] if vector_bytes() == 64 else [True, False]
    for whole in forms:
        with f.when("true" if whole is forms[-1] else is_whole):
            mask = "" if whole else column_mask(f, 0, lanes)
            with f.when("%adds"):
                for target, total in zip(targets, totals, strict=True):
                    old = (
                        f.load(kind, target, 1)
                        if whole
                        else masked_load(f, dtype, lanes, target, mask)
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


class _Blocks:
    """The blocks of A, copied if they are used often enough and lie badly. Rows a large power of
    two apart would evict one another from the cache, and go an odd number of cache lines apart.
    Far columns would fill it with lines that a tile reads in part, and go in the tiles' order."""

    def __init__(self, f: Function, dtype: Any, height: Operand, depth: Operand) -> None:
        self.f, self.size, self.item = f, dtype.itemsize, llvm_type(dtype)
        self.by_rows = f.compare("%a_column", "eq", 1)
        stride = f.multiply(f.select(self.by_rows, "%a_row", "%a_column"), self.size)
        lines = f.let(f"or i64 {_count(f, depth, 64 // self.size)}, 1")
        self.pitch = f.multiply(lines, 64 // self.size)
        do_alias = f.compare(f.modulo(stride, _ALIASING_BYTES), "eq", 0)
        conditions = [
            f.let(f"or i1 {self.by_rows}, {f.compare('%a_row', 'eq', 1)}"),
            f.select(self.by_rows, do_alias, f.compare(stride, "uge", _LONG_ROW_BYTES), "i1"),
            f.compare("%n", "sge", _PANELS_TO_REPAY * panel_bytes() // self.size),
        ]
        copy = f.slot("ptr", "null")
        with f.when(functools.reduce(lambda a, b: f.let(f"and i1 {a}, {b}"), conditions)):
            size = f.multiply(f.multiply(height, self.pitch), self.size)
            f.store("ptr", f.call("ptr", "malloc", f"i64 {size}"), copy)
        self.copy = f.load("ptr", copy)
        self.is_copied = f.compare(self.copy, "ne", "null", "ptr")
        self.step = f.select(self.is_copied, self.pitch, "%a_row")
        """The tile that starts at row `i` is `i` steps into the block."""
        self.strides = [
            f.select(self.by_rows, self.step, "%a_row"),
            f.select(self.is_copied, f.select(self.by_rows, 1, TILE_ROWS[0]), "%a_column"),
        ]

    def at(self, corner: str, height: Operand, depth: Operand) -> str:
        f, item, tall = self.f, self.item, TILE_ROWS[0]

        def copy(i: Operand, k: Operand, count: Operand) -> None:
            source = f.add(f.multiply(i, "%a_row"), f.multiply(k, "%a_column"))
            target = f.add(f.multiply(i, self.pitch), f.multiply(k, tall))
            size = f.multiply(count, self.size)
            f.copy(f.offset(self.copy, target, item), f.offset(corner, source, item), size)

        with f.when(self.is_copied):
            with f.loop(0, f.select(self.by_rows, height, 0)) as i:
                copy(i, 0, depth)
            whole = f.subtract(height, rest := f.modulo(height, tall))
            with f.loop(0, f.select(self.by_rows, 0, depth)) as k:
                with f.loop(0, whole, tall) as i:
                    copy(i, k, tall)
                copy(whole, k, rest)
        return f.select(self.is_copied, self.copy, corner, "ptr")

    def free(self) -> None:
        self.f.call("void", "free", f"ptr {self.copy}")


def _even_step(f: Function, length: Operand, longest: Operand) -> Operand:
    return _count(f, length, _count(f, length, longest))


def _block_height(f: Function, size: int, depth: Operand, is_given: str) -> Operand:
    """Each block repeats the packing of B, so it is as tall as the L2 cache allows, and taller
    where packing is costly. But a panel goes down C, against the grain of its memory, and a shallow
    product does little else. If C is large, a block has no more rows than the caches can follow.
    Zen's follow any number."""
    block = (512 << 10 if vector_bytes() == 64 else 192 << 10) // size
    tallest, shallow = f.divide(block, depth), f.add(f.divide(f.multiply(depth, depth), 64), 24)
    is_far = f.compare(f.multiply("%m", "%n"), "sgt", _FAR_BYTES // size)
    if not processor()[1].startswith("znver"):
        tallest = f.select(is_far, f.smaller(tallest, shallow), tallest)
    tallest = f.select(is_given, f.divide((288 << 10) // size, depth), tallest)
    tiles = _even_step(f, _count(f, "%m", TILE_ROWS[0]), f.divide(tallest, TILE_ROWS[0]))
    return f.multiply(tiles, TILE_ROWS[0])


@functools.cache
def tiled_product(dtype: np.dtype[Any]) -> int:
    """The address of `C[:m, :n] = A[:m, :k] @ B[:k, :n]`, compiled once in a process.

    `%pack` is null, unless strides cannot describe B. Then they are 0, and it copies the panels.
    """
    module, item, lanes = Module(), llvm_type(dtype), panel_bytes() // 2 // dtype.itemsize
    pack, group = define_pack(module, dtype), group_bytes() // dtype.itemsize
    main = _define_tile(module, dtype, TILE_ROWS[0], group, is_main=True)
    tiles = {(h, v): _define_tile(module, dtype, h, v * lanes) for h in TILE_ROWS for v in (1, 2)}
    sizes = ["ptr %b", "i64 %b_row", "i64 %b_column", "i64 %m", "i64 %n", "i64 %k"]
    f = Function(module, [*_MATRICES, *sizes, "ptr %pack"])
    panels = f.slot(f"[{group_bytes() * _DEPTH} x i8]", align=64)
    depth_step, is_given = _even_step(f, "%k", _DEPTH), f.compare("%pack", "ne", "null", "ptr")
    height_step = _block_height(f, dtype.itemsize, depth_step, is_given)
    span = f.multiply(f.multiply("%b_row", depth_step), dtype.itemsize)
    is_small, has_rows = f.compare(span, "ule", _COMPACT_BYTES), f.compare("%b_column", "eq", 1)
    is_compact = f.let(f"and i1 {is_small}, {has_rows}")
    blocks = _Blocks(f, dtype, height_step, depth_step)
    # The next panels are fetched along B's memory: some rows by each tile, or else a column.
    rows_each = f.multiply(_count(f, depth_step, _STRETCH), "%b_row")
    share_step = f.select(has_rows, rows_each, "%b_column")
    last_share = f.select(has_rows, _STRETCH - 1, group - 1)
    ahead_step = f.select(has_rows, "%b_row", _STRETCH)

    def at(base: str, *parts: tuple[Operand, Operand]) -> str:
        return f.offset(base, functools.reduce(f.add, [f.multiply(*part) for part in parts]), item)

    def panel(b: str, p: Operand, columns: Operand, depth: str) -> tuple[str, str, str]:
        """Whether the columns from `p` on are read in place; where; and from row to row how far."""
        in_place = f.let(f"and i1 {is_compact}, {f.compare(f.modulo(columns, lanes), 'eq', 0)}")
        start = f.select(in_place, at(b, (p, 1)), at(panels, (p, depth)), "ptr")
        return in_place, start, f.select(in_place, "%b_row", 2 * lanes)

    def each_panel(width: str) -> contextlib.AbstractContextManager[Operand]:
        return f.loop(0, width if group > 2 * lanes else group, 2 * lanes)

    def pack_group(b: str, k: Operand, j: Operand, width: str, depth: str) -> None:
        with each_panel(width) as p:
            columns = f.smaller(2 * lanes, f.subtract(width, p))
            in_place, start, _ = panel(b, p, columns, depth)
            rest = f"i64 {columns}", f"i64 {depth}", f"ptr {start}"
            with f.when(is_given):
                f.call("void", "%pack", "ptr %b", f"i64 {k}", f"i64 {f.add(j, p)}", *rest)
            with f.when(f.compare(f.let(f"or i1 {in_place}, {is_given}"), "eq", 0, "i1")):
                first = f"ptr {at(b, (p, '%b_column'))}"
                f.call("void", pack, first, "i64 %b_row", "i64 %b_column", *rest)

    def tile_for(rows: str, columns: str) -> str:
        is_wide, tile = f.compare(columns, "sgt", lanes), "null"
        for height in TILE_ROWS:
            sized = f.select(is_wide, tiles[height, 2], tiles[height, 1], "ptr")
            tile = f.select(f.compare(rows, "sle", height), sized, tile, "ptr")
        return tile

    with f.loop(0, "%m", height_step) as top, f.loop(0, "%k", depth_step) as k:
        height = f.smaller(height_step, f.subtract("%m", top))
        depth, adds = f.smaller(depth_step, f.subtract("%k", k)), f.compare(k, "ne", 0)
        block = blocks.at(at("%a", (top, "%a_row"), (k, "%a_column")), height, depth)
        # The main tile takes the last rows too, if no lower one would hold them.
        tall = f.add(height, TILE_ROWS[0] - TILE_ROWS[1] - 1)
        tall = f.subtract(tall, f.modulo(tall, TILE_ROWS[0]))
        if group == 2 * lanes:  # It is no wider than they are, and its fetching needs a stretch.
            tall = f.select(f.compare(depth, "sge", _STRETCH), tall, 0)

        def fill(tile: str, i: Operand, j: Operand, sizes: list[Any], *factor: Operand) -> None:
            a, c = at(block, (i, blocks.step)), at("%c", (f.add(top, i), "%c_row"), (j, 1))
            values = [a, *blocks.strides, c, "%c_row", *sizes, depth, adds, *factor]
            kinds = [parameter.split()[0] for parameter in _MAIN_TILE]
            f.call("void", tile, *map("{} {}".format, kinds, values))

        with f.loop(0, "%n", group) as j:
            width = f.smaller(group, f.subtract("%n", j))
            b = at("%b", (k, "%b_row"), (j, "%b_column"))
            pack_group(b, k, j, width, depth)
            in_place, start, row = panel(b, 0, group, depth)
            next_panel = f.multiply(f.select(in_place, 1, depth), 2 * lanes)
            edge = f.select(f.compare(width, "eq", group), tall, 0)
            with f.loop(0, edge, TILE_ROWS[0]) as i:
                rows = f.smaller(TILE_ROWS[0], f.subtract(height, i))
                share = f.smaller(f.divide(i, TILE_ROWS[0]), last_share)
                ahead = at(b, (group, "%b_column"), (share, share_step))
                fill(main, i, j, [rows, group], start, row, next_panel, ahead, ahead_step)
            with each_panel(width) as p:
                columns = f.smaller(2 * lanes, f.subtract(width, p))
                _, start, row = panel(b, p, columns, depth)
                with f.loop(edge, height, TILE_ROWS[0]) as i:
                    rows = f.smaller(TILE_ROWS[0], f.subtract(height, i))
                    fill(tile_for(rows, columns), i, f.add(j, p), [rows, columns], start, row)
    blocks.free()
    f.do("ret void")
    module.define(f, "product")
    return permanent(module)["product"]
