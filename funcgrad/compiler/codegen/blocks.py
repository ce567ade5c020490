"""Emits a block's steps in order, with the memory that they need."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from funcgrad.compiler.codegen.calls import CallSite, status_of
from funcgrad.compiler.codegen.nests import emit_nest, emit_shared_nest, vectors_end
from funcgrad.compiler.codegen.records import housed
from funcgrad.compiler.llvm.builder import Function, Operand
from funcgrad.compiler.llvm.links import Link, array_data
from funcgrad.compiler.loops.steps import Block, Nest, Takeover, Unfused
from funcgrad.compiler.loops.storage import Arena, byte_size, touched
from funcgrad.compiler.runtime.entry import data_pointer
from funcgrad.compiler.runtime.interrupts import LONG_STEP, WATCH, Countdown, watching
from funcgrad.compiler.runtime.stack import Stack
from funcgrad.compiler.runtime.threads import in_parallel
from funcgrad.core.ir import Equation, Var
from funcgrad.primitives import tapes

_REGISTER_BYTES, _STACK_BYTES = 128, 32 << 10
"""In a loop, a buffer this small goes on the stack, from where LLVM lifts it into registers."""

_INLINED_STEPS, _INLINED_CYCLES = 100, 2000
_STEPS_IN_A_BASIC_BLOCK = 32


class Writer:
    """Writes the one function that runs a whole program. Its scratch memory is `%arena`."""

    def __init__(
        self, f: Function, constants: dict[Var, np.ndarray], arrays: list[str], stack: Stack
    ) -> None:
        self.f, self.constants, self.stack = f, constants, stack
        self._arrays = {pointer: place for place, pointer in enumerate(arrays)}
        self.arena = Arena()
        self.callbacks: list[str] = []
        self.depth = self._stack = 0
        self.countdown = Countdown(f)

    def fits_registers(self, size: int) -> bool:
        return size <= _REGISTER_BYTES

    def allocate(self, size: int, spans: list[tuple[int, int]]) -> str:
        if self.depth and self.fits_registers(size) and self._stack < _STACK_BYTES:
            self._stack += size + 32
            return self.f.slot(f"[{size} x i8]", align=32)
        spans.append(self.arena.allocate(size))
        return self.f.offset("%arena", spans[-1][0])

    def block(self, block: Block, inputs: Sequence[str], outputs: Sequence[str | None]) -> int:
        """Leaves each result at its pointer in `outputs`, if it has one. Returns rough cycles."""
        f, buffers = self.f, block.buffers
        pointers = dict(zip(block.inputs, inputs, strict=True))
        results = [
            (buffers.of(var), at) for var, at in zip(block.outputs, outputs, strict=True) if at
        ]
        # A destination that is also an input is written last, when nothing reads it any more.
        is_input = set(inputs).__contains__
        results.sort(key=lambda result: is_input(result[1]))
        for buffer, destination in results:
            if buffer not in self.constants and not is_input(destination):
                pointers.setdefault(buffer, destination)
        spans: dict[Var, list[tuple[int, int]]] = {}

        def pointer(var: Var) -> str:
            if (buffer := buffers.of(var)) in self.constants:
                if not buffer.shape:
                    return f.module.constant(self.constants[buffer].tobytes())
                return f.linked(Link(array_data, (self.constants[buffer],)), buffer)
            if buffer not in pointers:
                pointers[buffer] = self.allocate(byte_size(buffer), spans.setdefault(buffer, []))
            if spans.get(buffer):  # Made anew at each use, so that no register is held for it.
                return f.offset("%arena", spans[buffer][0][0])
            place = self._arrays.get(pointers[buffer])
            return pointers[buffer] if place is None else data_pointer(f, place)

        def house(position: int, place: str) -> None:
            for buffer, start in homes[position].items():
                if buffer not in self.constants:
                    pointers.setdefault(buffer, f.offset(self.stack.at(place), start))

        calls = [n for n, step in enumerate(block.steps) if type(step) is Unfused]
        homes = {n: found for n in calls if (found := housed(block, n))}
        reserved = None
        for position in homes:
            if (equation := block.steps[position].equation).primitive is tapes.push:
                house(position, reserved := self.reserve(tapes.offsets(equation.inputs[1:])[-1]))
        cycles = 1
        for position, step in enumerate(block.steps):
            if position in homes and step.equation.primitive is tapes.pop:
                house(position, f.load("i64", pointer(step.operands[0].buffer)))
            if position % _STEPS_IN_A_BASIC_BLOCK == _STEPS_IN_A_BASIC_BLOCK - 1:
                f.begin()
            places, before = {var: pointer(var) for var in touched(step)}, cycles
            if type(step) is Nest:
                cycles += self._nest(step, places, len(block.steps) <= _INLINED_STEPS)
            elif type(step) is not Takeover:
                cycles += CallSite(self, step, places, reserved).emit()
            elif buffers.of(step.source) is not buffers.of(step.target):
                f.copy(places[step.target], places[step.source], byte_size(step.target))
                cycles += step.target.size
            if cycles - before > LONG_STEP:
                self.countdown.poll(cycles - before)
            for buffer in buffers.freed_after.get(position, ()):
                self.free(spans.pop(buffer, []))
        for buffer, destination in results:
            if pointers.get(buffer) != destination:
                f.copy(destination, pointer(buffer), byte_size(buffer))
                cycles += buffer.size
        for remaining in spans.values():
            self.free(remaining)
        return cycles

    def reserve(self, size: Operand) -> str:
        """The place of a new record on the stack."""

        def fail() -> None:
            self.f.leave(f"ret i64 {status_of(self.f, Equation(tapes.top, (), (), {}), [])}")

        return self.stack.reserve(size, fail)

    def free(self, spans: Collection[tuple[int, int]]) -> None:
        for span in spans:
            self.arena.free(span)

    def _nest(self, nest: Nest, places: dict[Var, str], is_short_block: bool) -> int:
        is_cold = not is_short_block and nest.cycles <= _INLINED_CYCLES
        places = {name: places[var] for name, var in nest.variables.items() if var in places}
        if self.depth and is_short_block:
            name, buffers = emit_nest(self.f.module, nest)
        else:
            name, origins = emit_shared_nest(self.f.module, nest, is_cold)
            buffers = [var for var, _ in origins]
            for var, origin in origins:
                if origin:
                    places[var] = self.f.offset(places[var], origin * var.dtype.itemsize)
        pointers = [places[buffer] for buffer in buffers if buffer is not WATCH]
        if WATCH in buffers:
            with watching(self.f) as watch:
                in_parallel(self.f, name, [*pointers, watch], nest.chunks)
        elif nest.chunks > 1:
            in_parallel(self.f, name, pointers, nest.chunks)
        else:
            inline = bool(self.depth) and is_short_block and nest.cycles <= _INLINED_CYCLES
            arguments = [f"ptr {pointer}" for pointer in pointers]
            arguments += [f"i64 {vectors_end(nest)}"] * is_cold
            self.f.call("void", name, *arguments, attributes="alwaysinline" * inline)
        return nest.cycles + 5
