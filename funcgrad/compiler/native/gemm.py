"""Matrix products: large ones by SciPy's BLAS, the rest by a register-tiled kernel of our own.

Our kernel takes any strides, so transposes and attention heads cost no copy; it has no call
overhead to speak of in a stack of small products; and it runs on the same threads as the kernels
around it, with which BLAS's spinning threads would compete.
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np
from numba.extending import get_cython_function_address

from funcgrad.compiler.loops.expressions import I64
from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES, MAX_CHUNKS
from funcgrad.compiler.native.machine import MachineCode, vector_bytes
from funcgrad.compiler.native.routines import ROUTINES, Routine, Site
from funcgrad.compiler.native.text import Function, Module, Operand
from funcgrad.compiler.native.threads import THREADS, in_parallel
from funcgrad.compiler.native.values import lane_list, llvm_type, mangled, splat
from funcgrad.core.ir import Equation

_BLAS_PRODUCTS = 1 << 29
_TILE_ROWS = (6, 4, 2)
_DEPTH, _BLOCK_BYTES = 256, 192 << 10
"""A panel of B, `_DEPTH` rows of two vectors, stays in the L1 cache, and a block of A in the L2."""

_MATRICES = ["ptr %a", "i64 %a_row", "i64 %a_column", "ptr %c", "i64 %c_row"]


def _column_mask(f: Function, first: int, lanes: int) -> str:
    columns = splat(f, "%columns", I64, lanes)
    return f.let(f"icmp slt {lane_list(range(first, first + lanes), 'i64')}, {columns}")


def _masked_load(f: Function, dtype: Any, lanes: int, pointer: str, mask: str) -> str:
    kind = llvm_type(dtype, lanes)
    arguments = f"ptr {pointer}", "i32 1", f"<{lanes} x i1> {mask}", f"{kind} zeroinitializer"
    return f.call(kind, f"llvm.masked.load.{mangled(dtype, lanes)}.p0", *arguments)


def _define_tile(module: Module, dtype: Any, height: int, vectors: int) -> str:
    """C[:rows, :columns] (+)= A[:rows, :depth] @ panel, in `height` x `vectors` registers."""
    lanes, item = vector_bytes() // dtype.itemsize * vectors, llvm_type(dtype)
    kind = llvm_type(dtype, lanes)
    sizes = ["i64 %rows", "i64 %columns", "i64 %depth", "i1 %adds", "ptr %panel"]
    f = Function(module, _MATRICES + sizes)
    last = f.subtract("%rows", 1)
    # A row beyond the edge repeats the last one, and is stored to the same place.
    rows = [f.smaller(row, last) if row == height - 1 else row for row in range(height)]
    starts = [f.offset("%a", f.multiply("%a_row", row), item) for row in rows]
    totals = [f.slot(kind, "zeroinitializer", 128) for _ in rows]
    with f.loop(0, "%depth") as k:
        b = f.load(kind, f.offset("%panel", f.multiply(k, 2 * vector_bytes())), vector_bytes())
        column = f.multiply(k, "%a_column")
        for start, total in zip(starts, totals, strict=True):
            a = splat(f, f.load(item, f.offset(start, column, item)), dtype, lanes)
            operands = [f"{kind} {x}" for x in (a, b, f.load(kind, total))]
            f.store(kind, f.call(kind, f"llvm.fmuladd.{mangled(dtype, lanes)}", *operands), total)
    targets = [f.offset("%c", f.multiply("%c_row", row), item) for row in rows]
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


def _define_pack(module: Module, dtype: Any) -> str:
    """Copies B[:depth, :columns] into a contiguous panel two vectors wide."""
    lanes, item = 2 * vector_bytes() // dtype.itemsize, llvm_type(dtype)
    kind = llvm_type(dtype, lanes)
    sizes = ["i64 %columns", "i64 %depth", "ptr %panel"]
    f = Function(module, ["ptr %b", "i64 %b_row", "i64 %b_column", *sizes])

    def fill(read_row: Any) -> None:
        with f.loop(0, "%depth") as k:
            row = read_row(f.offset("%b", f.multiply(k, "%b_row"), item))
            f.store(
                kind, row, f.offset("%panel", f.multiply(k, 2 * vector_bytes())), vector_bytes()
            )
        f.leave("ret void")

    with f.when(f.compare("%b_column", "eq", 1)):
        with f.when(f.compare("%columns", "eq", lanes)):
            fill(lambda row: f.load(kind, row, 1))
        mask = _column_mask(f, 0, lanes)
        fill(lambda row: _masked_load(f, dtype, lanes, row, mask))
    last = f.subtract("%columns", 1)
    places = [f.multiply(f.smaller(lane, last), "%b_column") for lane in range(lanes)]

    def gather(row: str) -> str:
        value = "poison"
        for lane, place in enumerate(places):
            one = f.load(item, f.offset(row, place, item))
            value = f.let(f"insertelement {kind} {value}, {item} {one}, i32 {lane}")
        return value

    fill(gather)
    f.do("ret void")
    return module.define(f)


@functools.cache
def _product(dtype: np.dtype[Any]) -> int:
    """The address of `C[:m, :n] = A[:m, :k] @ B[:k, :n]`, compiled once in a process."""
    module, item, lanes = Module(), llvm_type(dtype), vector_bytes() // dtype.itemsize
    pack = _define_pack(module, dtype)
    tiles = {(h, v): _define_tile(module, dtype, h, v) for h in _TILE_ROWS for v in (1, 2)}
    sizes = ["ptr %b", "i64 %b_row", "i64 %b_column", "i64 %m", "i64 %n", "i64 %k"]
    f = Function(module, _MATRICES + sizes)
    panel = f.slot(f"[{2 * vector_bytes() * _DEPTH} x i8]", align=64)
    depth_step = f.add(f.divide(f.subtract("%k", 1), f.divide(f.add("%k", _DEPTH - 1), _DEPTH)), 1)
    height_step = f.multiply(f.divide(_BLOCK_BYTES // dtype.itemsize // 6, depth_step), 6)

    def at(base: str, *parts: tuple[Operand, Operand]) -> str:
        return f.offset(base, functools.reduce(f.add, [f.multiply(*part) for part in parts]), item)

    with f.loop(0, "%m", height_step) as top, f.loop(0, "%k", depth_step) as k:
        bottom = f.smaller(f.add(top, height_step), "%m")
        depth = f.smaller(depth_step, f.subtract("%k", k))
        with f.loop(0, "%n", 2 * lanes) as j:
            columns = f.smaller(2 * lanes, f.subtract("%n", j))
            b = at("%b", (k, "%b_row"), (j, "%b_column"))
            shape = f"i64 {columns}", f"i64 {depth}"
            f.call("void", pack, f"ptr {b}", "i64 %b_row", "i64 %b_column", *shape, f"ptr {panel}")
            is_wide = f.compare(columns, "sgt", lanes)
            with f.loop(top, bottom, _TILE_ROWS[0]) as i:
                rows, tile = f.smaller(_TILE_ROWS[0], f.subtract(bottom, i)), "null"
                for height in _TILE_ROWS:
                    sized = f.let(
                        f"select i1 {is_wide}, ptr {tiles[height, 2]}, ptr {tiles[height, 1]}"
                    )
                    tile = f.let(
                        f"select i1 {f.compare(rows, 'sle', height)}, ptr {sized}, ptr {tile}"
                    )
                a, c = at("%a", (i, "%a_row"), (k, "%a_column")), at("%c", (i, "%c_row"), (j, 1))
                matrices = f"ptr {a}", "i64 %a_row", "i64 %a_column", f"ptr {c}", "i64 %c_row"
                adds = f"i1 {f.compare(k, 'ne', 0)}"
                f.call("void", tile, *matrices, f"i64 {rows}", *shape, adds, f"ptr {panel}")
    f.do("ret void")
    module.define(f, "product")
    code = MachineCode(module.text())
    location = code.address("product")
    code.keep_forever()
    return location


def _cycles(equation: Equation) -> int:
    a, out = equation.inputs[0], equation.outputs[0]
    return out.size * a.shape[-1] * a.dtype.itemsize // (2 * vector_bytes())


def _pieces(length: int, unit: int, count: int) -> tuple[int, int]:
    """A length for each of at most `count` pieces that is a multiple of `unit`, and how many."""
    piece = -(-length // (count * unit)) * unit
    return piece, -(-length // piece)


def _emit_own(site: Site) -> None:
    """Every element is summed in the same order however the work is cut, so threads change no bit."""
    a, b = (operand.strides for operand in site.operands)
    out, k = site.equation.outputs[0], site.equation.inputs[0].shape[-1]
    *stack, m, n = out.shape
    item, panel = llvm_type(out.dtype), 2 * vector_bytes() // out.dtype.itemsize
    wanted = max(1, min(_cycles(site.equation) // CHUNK_CYCLES, MAX_CHUNKS, 2 * THREADS))
    wanted -= wanted % 2 * (wanted > 1)
    cuts = -(-wanted // math.prod(stack))
    # Cutting the rows repeats the packing of B, so they are cut only when there are many.
    by_rows = m >= 96 * cuts or n < panel * cuts
    height, down = _pieces(m, _TILE_ROWS[0], cuts if by_rows else 1)
    width, across = _pieces(n, panel, 1 if by_rows else cuts)
    tasks = math.prod(stack) * down * across
    chunks = min(tasks, wanted)
    f = Function(site.f.module, ["ptr %buffers", "i64 %chunk"])
    pointers = [f.load("ptr", f.offset("%buffers", 8 * place)) for place in range(3)]
    span = [f.divide(f.multiply(edge, tasks), chunks) for edge in ("%chunk", f.add("%chunk", 1))]
    steps = [(across, 0, b[-1] * width, width), (down, a[-2] * height, 0, n * height)]
    for axis in reversed(range(len(stack))):
        steps.append((stack[axis], a[axis], b[axis], math.prod(out.shape[axis + 1 :])))
    with f.loop(*span) as task:
        places = []
        for count, *strides in steps:
            places.append(f.modulo(task, count))
            task = f.divide(task, count)
            pairs = zip(pointers, strides, strict=True)
            pointers = [f.offset(p, f.multiply(places[-1], stride), item) for p, stride in pairs]
        rows = f.smaller(height, f.subtract(m, f.multiply(places[1], height)))
        columns = f.smaller(width, f.subtract(n, f.multiply(places[0], width)))
        values = pointers[0], *a[-2:], pointers[2], n, pointers[1], *b[-2:], rows, columns, k
        kinds = "ptr i64 i64 ptr i64 ptr i64 i64 i64 i64 i64".split()
        f.call("void", _product(out.dtype), *map("{} {}".format, kinds, values))
    f.do("ret void")
    in_parallel(site.f, f.module.define(f), site.inputs + site.outputs, chunks)


def _blas_layout(strides: tuple[int, ...], shape: tuple[int, ...]) -> tuple[str, int] | None:
    """The flag and leading dimension with which column-major BLAS sees a matrix's transpose."""
    if strides[1] == 1 and shape[1] <= strides[0] < 2**31:
        return "N", strides[0]
    return ("T", strides[1]) if strides[0] == 1 and shape[0] <= strides[1] < 2**31 else None


def _emit(site: Site) -> None:
    f, (a, b), out = site.f, site.equation.inputs, site.equation.outputs[0]
    is_large = out.ndim == 2 and out.size * a.shape[-1] >= _BLAS_PRODUCTS
    left = is_large and _blas_layout(site.operands[0].strides, a.shape)
    right = is_large and _blas_layout(site.operands[1].strides, b.shape)
    if not left or not right or max(*a.shape, *b.shape) >= 2**31:
        return _emit_own(site)
    item = llvm_type(out.dtype)
    (m, k), n = a.shape, b.shape[1]
    flags = [f.slot("i8", ord(flag)) for flag in (right[0], left[0])]
    sizes = [f.slot("i32", size) for size in (n, m, k, right[1], left[1], n)]
    one, zero = f.slot(item, "1.0"), f.slot(item, "0.0")
    arguments = [*flags, *sizes[:3], one, site.inputs[1], sizes[3], site.inputs[0], sizes[4]]
    arguments += [zero, site.outputs[0], sizes[5]]
    name = "sgemm" if out.dtype.itemsize == 4 else "dgemm"
    routine = get_cython_function_address("scipy.linalg.cython_blas", name)
    f.call("void", routine, *[f"ptr {argument}" for argument in arguments])


ROUTINES["gemm"] = Routine(_emit, cycles=_cycles)
