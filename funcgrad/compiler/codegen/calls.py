"""Emits the steps that are not kernels: loops, branches, native routines and calls of Python."""

from __future__ import annotations

from typing import TYPE_CHECKING

from funcgrad.compiler.llvm.links import Link
from funcgrad.compiler.loops.carrying import carried_operands
from funcgrad.compiler.loops.steps import Unfused
from funcgrad.compiler.loops.storage import byte_size
from funcgrad.compiler.passes.operations import raise_if
from funcgrad.compiler.routines.table import ROUTINES
from funcgrad.compiler.runtime.callbacks import CALL, Evaluator
from funcgrad.core.ir import Equation, Var
from funcgrad.primitives import control, tapes

if TYPE_CHECKING:
    from funcgrad.compiler.codegen.blocks import Writer


class CallSite:
    """One `Unfused` being emitted. It is the `Site` that native routines are given."""

    def __init__(self, writer: Writer, step: Unfused, places: dict[Var, str]) -> None:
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
        function = self.f.linked(Link(id, (Evaluator(self.equation),)))
        table = self.f.table(self.inputs + self.outputs)
        self.f.return_if_failed(self.f.call("i64", CALL, f"ptr {function}", f"ptr {table}"))

    def emit(self) -> int:
        f, primitive, cycles = self.f, self.equation.primitive, 1
        routine = ROUTINES.get(primitive.name)
        if primitive is control.cond:
            cycles = self._branches()
        elif self.blocks:
            self._loop()
        elif primitive is raise_if:
            with f.when(f.compare(f.load("i8", self.inputs[0]), "ne", 0, "i8"), rarely=True):
                self.inputs = list(map(self._copied, self.equation.inputs, self.inputs))
                self.evaluate_in_python()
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
            f.store("i64", place := stack.reserve(size, self._fail), self.outputs[0])
        record = stack.at(place if is_push else f.load("i64", self.inputs[0]))
        for value, pointer, start in zip(values, pointers, starts, strict=True):
            ends = f.offset(record, start), pointer
            f.copy(*ends[:: 1 if is_push else -1], byte_size(value))  # type: ignore[call-arg]
        return 1 + size // 16

    def _fail(self) -> None:
        function = self.f.linked(Link(id, (Evaluator(Equation(tapes.top, (), (), {})),)))
        self.f.leave(f"ret i64 {self.f.call('i64', CALL, f'ptr {function}', 'ptr null')}")

    def _branches(self) -> int:
        f, index, costs = self.f, self.f.load("i64", self.inputs[0]), []
        inputs = list(self.inputs)
        for result, operand in carried_operands(self.equation).items():
            inputs[operand] = self.outputs[result]
        for number, block in enumerate(self.blocks):
            with f.when(f.compare(index, "eq", number)):
                costs.append(self.writer.block(block, inputs[1:], self.outputs))
        return max(costs)

    def _loop(self) -> None:
        f, params, body = self.f, self.equation.params, self.blocks[-1]
        first, count = params["constants"], params.get("carries", len(self.outputs))
        carried = body.inputs[first : first + count]
        self.writer.depth += 1
        carries = [
            _Carry(self, home, byte_size(var), in_place=body.buffers.of(out) is var)
            for var, out, home in zip(carried, body.outputs, self.outputs, strict=False)
        ]

        def step(rows: list[str], stacked: list[str], extra: int = 0) -> None:
            inputs = [*self.inputs[:first], *(carry.current() for carry in carries), *rows]
            outputs = [*(carry.following() for carry in carries), *stacked]
            cycles = self.writer.block(body, inputs, outputs)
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
        self.writer.depth -= 1
        for carry in carries:
            carry.finish()


class _Carry:
    """A loop's carry, which starts and ends at `home`. Unless the body updates it in place, it has
    two buffers: large ones swap roles at each step, and small ones, being registers, are copied."""

    def __init__(self, site: CallSite, home: str, size: int, in_place: bool) -> None:
        self.f, self.home, self.size = site.f, home, size
        self.is_small = site.writer.fits_registers(size)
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
