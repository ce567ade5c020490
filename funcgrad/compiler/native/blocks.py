"""Emits a block's steps in order, with the memory that they need, and its loops and branches."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.loops.carrying import carried_operands
from funcgrad.compiler.loops.steps import Block, Call, Nest, Takeover
from funcgrad.compiler.loops.storage import Arena, Buffers, byte_size, touched
from funcgrad.compiler.native.entry import data_pointer
from funcgrad.compiler.native.interrupts import LONG_STEP, WATCH, Countdown, watching
from funcgrad.compiler.native.nests import emit_nest, from_origins
from funcgrad.compiler.native.python import bridge, evaluator
from funcgrad.compiler.native.routines import ROUTINES
from funcgrad.compiler.native.text import Function, address
from funcgrad.compiler.native.threads import in_parallel
from funcgrad.compiler.passes.operations import raise_if
from funcgrad.core.ir import Var
from funcgrad.primitives import control

_REGISTER_BYTES, _STACK_BYTES = 128, 32 << 10
"""In a loop, a buffer this small goes on the stack, from where LLVM lifts it into registers."""

_INLINED_STEPS, _INLINED_CYCLES = 100, 2000
_STEPS_IN_A_BASIC_BLOCK = 32


class Writer:
    """Writes the one function that runs a whole program. Its scratch memory is `%arena`."""

    def __init__(self, f: Function, constants: dict[Var, np.ndarray], arrays: list[str]) -> None:
        self.f, self.constants = f, constants
        self._arrays = {pointer: place for place, pointer in enumerate(arrays)}
        self.arena = Arena()
        self.callbacks: list[str] = []
        self.kept: list[Any] = []
        """Python objects whose addresses are in the code."""
        self._depth = self._stack = 0
        self.countdown = Countdown(f)

    def allocate(self, size: int, spans: list[tuple[int, int]]) -> str:
        if self._depth and size <= _REGISTER_BYTES and self._stack < _STACK_BYTES:
            self._stack += size + 32
            return self.f.slot(f"[{size} x i8]", align=32)
        spans.append(self.arena.allocate(size))
        return self.f.offset("%arena", spans[-1][0])

    def block(
        self,
        block: Block,
        inputs: Sequence[str],
        outputs: Sequence[str | None],
        buffers: Buffers | None = None,
    ) -> int:
        """Leaves each result at its pointer in `outputs`, if it has one. Returns rough cycles."""
        f, buffers = self.f, buffers or Buffers(block, set(block.inputs), self.constants)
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
                return address(self.constants[buffer].ctypes.data)
            if buffer not in pointers:
                pointers[buffer] = self.allocate(byte_size(buffer), spans.setdefault(buffer, []))
            if spans.get(buffer):  # Made anew at each use, so that no register is held for it.
                return f.offset("%arena", spans[buffer][0][0])
            place = self._arrays.get(pointers[buffer])
            return pointers[buffer] if place is None else data_pointer(f, place)

        cycles = 1
        for position, step in enumerate(block.steps):
            if position % _STEPS_IN_A_BASIC_BLOCK == _STEPS_IN_A_BASIC_BLOCK - 1:
                f.begin()
            places, before = {var: pointer(var) for var in touched(step)}, cycles
            if type(step) is Nest:
                cycles += self._nest(step, places, len(block.steps) <= _INLINED_STEPS)
            elif type(step) is not Takeover:
                cycles += _Site(self, step, places).emit()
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

    def free(self, spans: Collection[tuple[int, int]]) -> None:
        for span in spans:
            self.arena.free(span)

    def _nest(self, nest: Nest, places: dict[Var, str], is_short_block: bool) -> int:
        if not is_short_block:
            nest, origins = from_origins(nest)
            for var, origin in origins.items():
                places[var] = self.f.offset(places[var], origin * var.dtype.itemsize)
        name, buffers = emit_nest(self.f.module, nest)
        pointers = [places[buffer] for buffer in buffers if buffer is not WATCH]
        if WATCH in buffers:
            with watching(self.f) as watch:
                in_parallel(self.f, name, [*pointers, watch], nest.chunks)
        elif nest.chunks > 1:
            in_parallel(self.f, name, pointers, nest.chunks)
        else:
            inline = bool(self._depth) and is_short_block and nest.cycles <= _INLINED_CYCLES
            arguments = [f"ptr {pointer}" for pointer in pointers]
            self.f.call("void", name, *arguments, attributes="alwaysinline" * inline)
        return nest.cycles + 5


class _Site:
    """One `Call` being emitted. It is the `Site` that native routines are given."""

    def __init__(self, writer: Writer, step: Call, places: dict[Var, str]) -> None:
        self.writer, self.f = writer, writer.f
        self.equation, self.operands, self.blocks = step
        self.inputs = [
            self.f.offset(places[x.buffer], x.start * x.buffer.dtype.itemsize)
            for x in self.operands
        ]
        self.outputs = [places[var] for var in self.equation.outputs]
        self._spans: list[tuple[int, int]] = []

    def scratch(self, size: int) -> str:
        return self.writer.allocate(size, self._spans)

    def evaluate_in_python(self) -> None:
        self.writer.kept.append(function := evaluator(self.equation))
        arguments = (
            f"ptr {address(id(function))}",
            f"ptr {self.f.table(self.inputs + self.outputs)}",
        )
        self.f.return_if_failed(self.f.call("i64", bridge()["call"], *arguments))

    def emit(self) -> int:
        f, primitive, cycles = self.f, self.equation.primitive, 1
        routine = ROUTINES.get(primitive.name)
        if primitive is control.cond:
            cycles = self._branches()
        elif self.blocks:
            self._loop()
        elif primitive is raise_if:
            with f.when(f.compare(f.load("i8", self.inputs[0]), "ne", 0, "i8"), rarely=True):
                self.evaluate_in_python()
        elif routine is not None and routine.accepts(self.equation):
            routine.emit(self)
            cycles = routine.cycles(self.equation)
        else:
            self.writer.callbacks.append(primitive.name)
            self.evaluate_in_python()
        self.writer.free(self._spans)
        return cycles

    def _branches(self) -> int:
        f, index, costs = self.f, self.f.load("i64", self.inputs[0]), []
        carried, inputs = carried_operands(self.equation), list(self.inputs)
        for result, operand in carried.items():
            inputs[operand] = self.outputs[result]
        for number, block in enumerate(self.blocks):
            fixed = {var for n, var in enumerate(block.inputs, 1) if n not in carried.values()}
            with f.when(f.compare(index, "eq", number)):
                buffers = Buffers(block, fixed, self.writer.constants)
                costs.append(self.writer.block(block, inputs[1:], self.outputs, buffers))
        return max(costs)

    def _loop(self) -> None:
        f, params, body = self.f, self.equation.params, self.blocks[-1]
        first, count = params["constants"], params.get("carries", len(self.outputs))
        carried = body.inputs[first : first + count]
        buffers = Buffers(body, set(body.inputs) - set(carried), self.writer.constants)
        self.writer._depth += 1
        carries = [
            _Carry(self, home, byte_size(var), in_place=buffers.of(out) is var)
            for var, out, home in zip(carried, body.outputs, self.outputs, strict=False)
        ]

        def step(rows: list[str], stacked: list[str], extra: int = 0) -> None:
            inputs = [*self.inputs[:first], *(carry.current() for carry in carries), *rows]
            outputs = [*(carry.following() for carry in carries), *stacked]
            cycles = self.writer.block(body, inputs, outputs, buffers)
            for carry in carries:
                carry.advance()
            self.writer.countdown.poll(cycles + extra)

        if self.equation.primitive is control.scan:
            with f.loop(0, params["length"]) as number:
                row = f.subtract(params["length"] - 1, number) if params["reverse"] else number
                rows, stacked = (
                    [f.offset(p, f.multiply(row, byte_size(v))) for p, v in zip(*pair, strict=True)]
                    for pair in (
                        (self.inputs[first + count :], body.inputs[first + count :]),
                        (self.outputs[count:], body.outputs[count:]),
                    )
                )
                step(rows, stacked)
        else:
            with f.forever() as done:
                goes_on = f.slot("i8")
                inputs = [*self.inputs[:first], *(carry.current() for carry in carries)]
                cycles = self.writer.block(self.blocks[0], inputs, [goes_on])
                with f.when(f.compare(f.load("i8", goes_on), "eq", 0, "i8")):
                    f.leave(f"br label %{done}")
                step([], [], cycles)
        self.writer._depth -= 1
        for carry in carries:
            carry.finish()


class _Carry:
    """A loop's carry, which starts and ends at `home`. Unless the body updates it in place, it has
    two buffers: large ones swap roles at each step, and small ones, being registers, are copied."""

    def __init__(self, site: _Site, home: str, size: int, in_place: bool) -> None:
        self.f, self.home, self.size = site.f, home, size
        self.is_small = size <= _REGISTER_BYTES
        own = site.scratch(size) if self.is_small else home
        if self.is_small:
            self.f.copy(own, home, size)
        self.pair = [own] if in_place else [own, site.scratch(size)]
        self.swaps = not (in_place or self.is_small)
        if self.swaps:
            self.pair = [self.f.slot("ptr", pointer) for pointer in self.pair]

    def _buffer(self, which: int) -> str:
        return self.f.load("ptr", self.pair[which]) if self.swaps else self.pair[which]

    def current(self) -> str:
        return self._buffer(0)

    def following(self) -> str | None:
        return self._buffer(1) if len(self.pair) > 1 else None

    def advance(self) -> None:
        if self.swaps:
            for slot, pointer in zip(self.pair, [self._buffer(1), self._buffer(0)], strict=True):
                self.f.store("ptr", pointer, slot)
        elif len(self.pair) > 1:
            self.f.copy(*self.pair, self.size)  # type: ignore[call-arg]

    def finish(self) -> None:
        last = self.current()
        with self.f.when("true" if self.is_small else self.f.compare(last, "ne", self.home, "ptr")):
            self.f.copy(self.home, last, self.size)
