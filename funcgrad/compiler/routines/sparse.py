"""The product of a sparse matrix and dense columns, adding in the order that SciPy does.

Threads share out the rows. The transposed product adds into the rows that each entry names, so one
thread does all of a matrix.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES, MAX_CHUNKS
from funcgrad.compiler.passes.rewriting import rewrites
from funcgrad.compiler.routines.table import ROUTINES, Routine, Site
from funcgrad.compiler.runtime.threads import in_parallel, new_task, share
from funcgrad.core.ir import Array, Equation, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.casts import make_complex
from funcgrad.primitives.sparse.patterns import Pattern, pattern_of
from funcgrad.primitives.sparse.products import entry_by_entry, sparse_product

_BLOCK_BYTES = 128
"""So many of the columns are worked on at once, in registers."""


def _evaluate(
    entries: Array, x: Array, indptr: Array, indices: Array, shape: tuple[int, int], **how: bool
) -> Array:
    return sparse_product(entries, x, pattern=pattern_of(shape, indptr, indices), **how)


compressed_product = Primitive(
    "compressed_product",
    _evaluate,
    lambda entries, x, *_, shape, transposed: Var(
        (*x.shape[:-2], shape[transposed], x.shape[-1]), x.dtype
    ),
)
"""`sparse_product` of real floats, with the arrays of the pattern as constant operands."""


@rewrites("sparse_product")
def _with_pattern_in_memory(entries: Array, x: Array, pattern: Pattern, transposed: bool) -> Array:
    if x.dtype.char in "FD":
        product = functools.partial(sparse_product, pattern=pattern, transposed=transposed)
        (a, b), (c, d) = (entries.real, entries.imag), (x.real, x.imag)
        return make_complex(product(a, c) - product(b, d), product(a, d) + product(b, c))
    if x.dtype.char not in "fd" or not entries.size:
        return entry_by_entry(entries, x, pattern, transposed)
    arrays = pattern.indptr, pattern.indices
    return compressed_product(entries, x, *arrays, shape=pattern.shape, transposed=transposed)


class _Kernel:
    """Emits the work on one matrix of the stack. `Pattern` has vouched for every index."""

    def __init__(
        self, f: Function, equation: Equation, pointers: Sequence[str], matrix: Operand
    ) -> None:
        (entries, x, indptr, _), (out,) = equation.inputs, equation.outputs
        self.f, self.width, self.itemsize = f, x.shape[-1], x.dtype.itemsize
        self.number = "double" if x.dtype == np.float64 else "float"
        self.index = f"i{8 * indptr.dtype.itemsize}"
        self.indptr, self.indices = pointers[2:4]
        self.out_size = math.prod(out.shape[-2:])
        sizes = entries.shape[-1], math.prod(x.shape[-2:]), self.out_size
        self.entries, self.x, self.out = (
            f.offset(pointer, f.multiply(matrix, size), self.number)
            for pointer, size in zip([*pointers[:2], pointers[4]], sizes, strict=True)
        )

    def _read_index(self, array: str, place: Operand) -> str:
        value = self.f.load(self.index, self.f.offset(array, place, self.index))
        return value if self.index == "i64" else self.f.let(f"zext i32 {value} to i64")

    def _at(self, array: str, row: Operand, column: Operand) -> str:
        return self.f.offset(
            array, self.f.add(self.f.multiply(row, self.width), column), self.number
        )

    def _block(self, row: Operand, column: Operand, lanes: int, transposed: bool) -> None:
        f, kind = self.f, f"<{lanes} x {self.number}>"
        ends = [self._read_index(self.indptr, f.add(row, step)) for step in (0, 1)]
        held = f.load(kind, self._at(self.x, row, column), self.itemsize) if transposed else None
        total = f.slot(kind, "zeroinitializer", _BLOCK_BYTES)
        with f.loop(*ends) as place:
            other = self._read_index(self.indices, place)
            entry = f.load(f"<1 x {self.number}>", f.offset(self.entries, place, self.number))
            one, mask = f"<1 x {self.number}>", f"<{lanes} x i32> zeroinitializer"
            spread = f.let(f"shufflevector {one} {entry}, {one} poison, {mask}")
            factor = held or f.load(kind, self._at(self.x, other, column), self.itemsize)
            target = self._at(self.out, other, column) if transposed else total
            term = f.let(f"fmul {kind} {spread}, {factor}")
            added = f.let(f"fadd {kind} {f.load(kind, target, self.itemsize)}, {term}")
            f.store(kind, added, target, self.itemsize)
        if not transposed:
            f.store(kind, f.load(kind, total), self._at(self.out, row, column), self.itemsize)

    def rows(self, start: Operand, stop: Operand, transposed: bool) -> None:
        f, lanes = self.f, _BLOCK_BYTES // self.itemsize
        whole = self.width - self.width % lanes
        if transposed:
            arguments = (
                f"ptr {self.out}",
                "i8 0",
                f"i64 {self.out_size * self.itemsize}",
                "i1 false",
            )
            f.call("void", "llvm.memset.p0.i64", *arguments)
        with f.loop(start, stop) as row:
            if whole:
                with f.loop(0, whole, lanes) as column:
                    self._block(row, column, lanes, transposed)
            # In powers of two, since LLVM may widen a load of any other length past the array.
            for size in _powers_of_two(self.width - whole):
                self._block(row, whole, size, transposed)
                whole += size


def _powers_of_two(count: int) -> list[int]:
    return [1 << bit for bit in reversed(range(count.bit_length())) if count >> bit & 1]


def _cycles(equation: Equation) -> int:
    entries, x = equation.inputs[:2]
    return entries.size * (1 + x.shape[-1] // 2) + equation.outputs[0].size


def _emit(site: Site) -> None:
    equation, module = site.equation, site.f.module
    rows, transposed = equation.params["shape"][0], equation.params["transposed"]
    matrices = math.prod(equation.inputs[0].shape[:-1])
    shares_rows = matrices == 1 and not transposed
    chunks = min(_cycles(equation) // CHUNK_CYCLES, rows if shares_rows else matrices, MAX_CHUNKS)
    chunks = max(chunks, 1)
    f, pointers = new_task(module, 5)
    if shares_rows:
        _Kernel(f, equation, pointers, 0).rows(*share(f, rows, chunks), transposed)
    else:
        with f.loop(*share(f, matrices, chunks)) as matrix:
            _Kernel(f, equation, pointers, matrix).rows(0, rows, transposed)
    f.do("ret void")
    in_parallel(site.f, module.define(f), [*site.inputs, *site.outputs], chunks)


ROUTINES["compressed_product"] = Routine(_emit, cycles=_cycles)
