"""Emits the steps that are not kernels: branches, the stack, routines and calls of Python."""

from __future__ import annotations

from contextlib import nullcontext
from typing import TYPE_CHECKING

from funcgrad.compiler.codegen.loops import LoopWriter
from funcgrad.compiler.llvm.builder import Function
from funcgrad.compiler.llvm.links import Link
from funcgrad.compiler.loops.carrying import carried_operands
from funcgrad.compiler.loops.steps import Unfused
from funcgrad.compiler.loops.storage import LARGE_BYTES, byte_size
from funcgrad.compiler.passes.operations import raise_if
from funcgrad.compiler.routines.table import ROUTINES
from funcgrad.compiler.runtime.callbacks import CALL, Evaluator
from funcgrad.core.ir import Equation, Var
from funcgrad.primitives import control, tapes

if TYPE_CHECKING:
    from funcgrad.compiler.codegen.blocks import Writer


def status_of(f: Function, equation: Equation, pointers: list[str]) -> str:
    """Has Python evaluate an equation."""
    function = f.linked(Link(id, (Evaluator(equation),)))
    return f.call("i64", CALL, f"ptr {function}", f"ptr {f.table(pointers)}")


class CallSite:
    """One `Unfused` being emitted. It is the `Site` that native routines are given."""

    def __init__(
        self, writer: Writer, step: Unfused, places: dict[Var, str], reserved: str | None
    ) -> None:
        """`reserved`: the place of the record, if the block's one push has had it made early."""
        self.reserved = reserved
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
        self.f.return_if_failed(status_of(self.f, self.equation, self.inputs + self.outputs))

    def emit(self) -> int:
        f, primitive, cycles = self.f, self.equation.primitive, 1
        routine = ROUTINES.get(primitive.name)
        if primitive is control.cond:
            cycles = self._branches()
        elif self.blocks:
            cycles = LoopWriter(self).emit()
        elif primitive is raise_if:
            with f.when(f.compare(f.load("i8", self.inputs[0]), "ne", 0, "i8"), rarely=True):
                inputs = list(map(self._copied, self.equation.inputs, self.inputs))
                f.leave(f"ret i64 {status_of(self.f, self.equation, inputs)}")
        elif primitive in (tapes.push, tapes.pop) and self.equation.params.get("stretch"):
            cycles = self._move_stretch()
        elif primitive in (tapes.push, tapes.pop, tapes.top, tapes.release):
            cycles = self._use_stack()
        elif routine is not None and routine.accepts(self.equation):
            routine.emit(self)
            cycles = routine.cycles(self.equation)
        else:
            self.writer.callbacks.append(primitive.name)
            self.evaluate_in_python()
        self.writer.free(self._spans)
        return cycles

    def _copied(self, value: Var, pointer: str) -> str:
        """A value whose own address went to Python could not be kept in a register."""
        if value.shape:
            return pointer
        self.f.copy(copy := self.f.slot("[16 x i8]", align=16), pointer, byte_size(value))
        return copy

    def _use_stack(self) -> int:
        f, stack, (primitive, inputs, outputs, *_) = self.f, self.writer.stack, self.equation
        if primitive is tapes.top:
            f.store("i64", f.load("i64", stack.top), self.outputs[0])
            return 1
        if primitive is tapes.release:
            start, end, top = (f.load("i64", x) for x in (*self.inputs, stack.top))
            f.store("i64", f.select(f.compare(top, "eq", end), start, top), stack.top)
            return 1
        is_push = primitive is tapes.push
        values, pointers = (inputs[1:], self.inputs[1:]) if is_push else (outputs, self.outputs)
        *starts, size = tapes.offsets(values)
        if is_push:
            f.store("i64", place := self.reserved or self.writer.reserve(size), self.outputs[0])
        record = stack.at(place if is_push else f.load("i64", self.inputs[0]))
        for value, pointer, offset in zip(values, pointers, starts, strict=True):
            ends = f.offset(record, offset), pointer
            is_large = byte_size(value) >= LARGE_BYTES  # It may live there.
            with f.when(f.compare(ends[0], "ne", pointer, "ptr")) if is_large else nullcontext():
                f.copy(*ends[:: 1 if is_push else -1], byte_size(value))  # type: ignore[call-arg]
        return 1 + size // 16

    def _move_stretch(self) -> int:
        """Its record holds the two ends, in bytes, and then what lies between them."""
        f, stack, is_push = self.f, self.writer.stack, self.equation.primitive is tapes.push
        vector = (self.equation.inputs if is_push else self.equation.outputs)[0]
        if is_push:
            start, stop = (
                f.multiply(f.load("i64", x), vector.dtype.itemsize) for x in self.inputs[1:]
            )
            size = f.let(f"and i64 {f.add(f.subtract(stop, start), 16 + 7)}, -8")
            f.store("i64", place := self.writer.reserve(size), self.outputs[0])
            f.store("i64", start, record := stack.at(place))
            f.store("i64", stop, f.offset(record, 8))
            ends = f.offset(record, 16), f.offset(self.inputs[0], start)
        else:
            record = stack.at(f.load("i64", self.inputs[0]))
            start, stop = f.load("i64", record), f.load("i64", f.offset(record, 8))
            arguments = f"ptr {self.outputs[0]}", "i8 0", f"i64 {byte_size(vector)}", "i1 false"
            f.call("void", "llvm.memset.p0.i64", *arguments)
            ends = f.offset(self.outputs[0], start), f.offset(record, 16)
        f.copy(*ends, f.subtract(stop, start))
        return 1 + byte_size(vector) // 16

    def _branches(self) -> int:
        f, index, costs = self.f, self.f.load("i64", self.inputs[0]), []
        inputs = list(self.inputs)
        for result, operand in carried_operands(self.equation).items():
            inputs[operand] = self.outputs[result]
        for number, block in enumerate(self.blocks):
            with f.when(f.compare(index, "eq", number)):
                costs.append(self.writer.block(block, inputs[1:], self.outputs))
        return max(costs)
