"""Fourier transforms of many signals, a vector's width of them at a time.

Each group is copied into a panel that stays in the cache, transformed there, and copied out. No
two signals ever mix, so a NaN stays in its own, and threads change no bit.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.llvm.links import Link, array_data
from funcgrad.compiler.llvm.machine import vector_bytes
from funcgrad.compiler.llvm.vectors import literal, llvm_type
from funcgrad.compiler.loops.scheduling import CHUNK_CYCLES, MAX_CHUNKS
from funcgrad.compiler.passes.fourier import roots
from funcgrad.compiler.passes.large_fourier import lanes_of, radices, unfolding_weights
from funcgrad.compiler.routines.fft_kernel import define_copy, define_pass, define_unfolding
from funcgrad.compiler.routines.table import ROUTINES, Routine, Site
from funcgrad.compiler.runtime.threads import (
    THREADS,
    define_calling_task,
    in_parallel,
    new_task,
    share,
)
from funcgrad.core.ir import Equation


class _Panels:
    """Two panels, of which the first holds the latest result."""

    def __init__(self, f: Function, dtype: np.dtype[Any], pair: list[str]) -> None:
        self.f, self.dtype, self.pair = f, dtype, pair

    def point(self, number: int, part: int = 0, which: int = 0) -> str:
        return self.f.offset(self.pair[which], (2 * number + part) * vector_bytes())

    def _run(self, function: str, target: str, table: np.ndarray, *sizes: int) -> None:
        parts = np.stack([table.real, table.imag], -1).astype(self.dtype)
        numbers = self.f.linked(Link(array_data, (parts,)), (self.dtype, parts.tobytes()))
        pointers = [f"ptr {pointer}" for pointer in (self.pair[0], target, numbers)]
        self.f.call("void", function, *pointers, *[f"i64 {size}" for size in sizes])
        self.pair.reverse()

    def transform(self, length: int) -> None:
        count = 1
        for radix in radices(length) or ():
            rest = length // count // radix
            function = define_pass(self.f.module, self.dtype, radix, rest == 1)
            twiddles = roots(rest, radix, rest * radix, -1)[:, 1:]
            self._run(function, self.pair[1], twiddles, rest, count)
            count *= radix

    def to_spectrum(self, half: int) -> None:
        """From the transform of a real signal's pairs of points."""
        self.f.copy(self.point(half), self.point(0), 2 * vector_bytes())
        weights = unfolding_weights(half, -1)
        self._run(define_unfolding(self.f.module, self.dtype), self.pair[1], weights, 0, half, 1)

    def from_spectrum(self, half: int) -> None:
        """The result is backward, so that a forward transform of it is an inverse one."""
        for end in (0, half):
            self.f.store(f"<{vector_bytes()} x i8>", "zeroinitializer", self.point(end, 1))
        weights, target = unfolding_weights(half, 1), self.point(half, which=1)
        self._run(define_unfolding(self.f.module, self.dtype), target, weights, 1, half, -1)


def _cycles(equation: Equation) -> int:
    x = equation.inputs[0]
    return 4 * x.size * x.shape[1].bit_length() // lanes_of(x.dtype)


def _emit(site: Site) -> None:
    named, (_, inputs, _, params, _) = site.f.module.named, site.equation
    key = "fft", len(inputs), inputs[0].shape, inputs[0].dtype, *params.values()
    if key not in named:
        named[key] = _define_task(site)
    task, chunks, work_bytes = named[key]
    in_parallel(site.f, task, [*site.inputs, *site.outputs, site.scratch(work_bytes)], chunks)


def _define_task(site: Site) -> tuple[str, int, int]:
    equation, (outer, _, inner) = site.equation, site.equation.inputs[0].shape
    dtype, length = equation.inputs[0].dtype, equation.params["length"]
    reads, writes, lanes, by_rows = len(site.inputs), len(site.outputs), lanes_of(dtype), inner == 1
    points = length if reads == writes else length // 2
    groups = -(-(outer if by_rows else inner) // lanes)
    tasks = groups * (1 if by_rows else outer)
    chunks = max(1, min(_cycles(equation) // CHUNK_CYCLES, tasks, 2 * THREADS, MAX_CHUNKS))
    panel_bytes = 2 * (points + 3) * vector_bytes()  # Off a power of 2, for the cache's sake.
    f, (*arrays, work) = new_task(site.f.module, reads + writes + 1)
    work = f.offset(work, f.multiply("%chunk", 2 * panel_bytes))

    def copy(parts: list[str], count: int, layer: Operand, first: Operand, outward: bool) -> None:
        start = f.add(f.multiply(layer, count * inner), f.multiply(first, count if by_rows else 1))
        sizes = [f"i64 {n}" for n in (count, count if by_rows else inner, len(parts))]
        scale = f"{llvm_type(dtype)} {literal(dtype.type(equation.params['scale']), dtype)}"
        for n, part in enumerate(parts):
            pointers = f"ptr {f.offset(part, start, llvm_type(dtype))}", f"ptr {panels.point(0, n)}"
            f.call("void", define_copy(f.module, dtype, by_rows, outward), *pointers, *sizes, scale)

    with f.loop(*share(f, tasks, chunks)) as task:
        panels, layer = (
            _Panels(f, dtype, [work, f.offset(work, panel_bytes)]),
            f.divide(task, groups),
        )
        # The last group may overlap the one before, and then writes the same numbers again.
        last = (outer if by_rows else inner) - lanes
        first = f.smaller(f.multiply(f.modulo(task, groups), lanes), last)
        copy(arrays[:reads], equation.inputs[0].shape[1], layer, first, outward=False)
        if writes == 1:
            panels.from_spectrum(points)
        panels.transform(points)
        if reads == 1:
            panels.to_spectrum(points)
        copy(arrays[reads:], equation.outputs[0].shape[1], layer, first, outward=True)
    return define_calling_task(f, _cycles(equation) // tasks), chunks, 2 * panel_bytes * chunks


ROUTINES["many_ffts"] = Routine(_emit, cycles=_cycles)
