"""Emits `scan` and `while`: their counting, their polls for Ctrl-C, and their carries' buffers."""

from __future__ import annotations

from typing import TYPE_CHECKING

from funcgrad.compiler.llvm.builder import Operand
from funcgrad.compiler.loops.expressions import I64
from funcgrad.compiler.loops.steps import Block, Nest, nodes_of
from funcgrad.compiler.loops.storage import byte_size
from funcgrad.compiler.runtime.interrupts import LONG_STEP
from funcgrad.core.ir import Atom, Program, Var
from funcgrad.primitives import control

if TYPE_CHECKING:
    from funcgrad.compiler.codegen.calls import CallSite

_COUNTING = {"less": "add", "greater": "subtract"}


class LoopWriter:
    def __init__(self, site: CallSite) -> None:
        self.site, self.f, self.writer = site, site.f, site.writer
        self.params, self.body = site.equation.params, site.blocks[-1]
        self.first = self.params["constants"]
        self.count = self.params.get("carries", len(site.outputs))

    def emit(self) -> int:
        """Gives the cycles that it has not itself counted towards a poll."""
        self.writer.depth += 1
        self.f.module.walks_arrays |= _walks_arrays(self.body)
        is_scan = self.site.equation.primitive is control.scan
        steps = self.params["length"] if is_scan else self._steps_of_while()
        self.carries = _Carries(self.site, self.body, self.first, self.count)
        cycles = self._until_false() if steps is None else self._counted(steps)
        self.writer.depth -= 1
        self.carries.finish()
        return cycles

    def _steps_of_while(self) -> Operand | None:
        """Their number, if the test only compares a counter with a constant."""
        test, body = self.params["test"], self.params["body"]
        if len(test.equations) != 1 or test.equations[0].outputs[0] is not test.outputs[0]:
            return None
        name, ends = test.equations[0].primitive.name, test.equations[0].inputs
        if name not in _COUNTING or any(x.dtype != I64 for x in ends):
            return None
        counter, limit = (_place(test, x) for x in ends)
        is_fixed = limit is None or limit < self.first
        if counter is None or counter < self.first or not is_fixed:
            return None
        if not _steps_by_one(body, counter, body.outputs[counter - self.first], _COUNTING[name]):
            return None
        f, inputs = self.f, self.site.inputs
        start = f.load("i64", inputs[counter])
        stop = int(ends[1]) if limit is None else f.load("i64", inputs[limit])  # type: ignore[arg-type]
        low, high = (start, stop) if name == "less" else (stop, start)
        return f.call("i64", "llvm.ssub.sat.i64", f"i64 {high}", f"i64 {low}")

    def _counted(self, steps: Operand) -> int:
        """Polls between stretches of steps, so that LLVM can unroll and vectorise those."""
        f, length = self.f, self.f.slot("i64")
        with f.loop(0, steps, stretch := f.load("i64", length)) as start:
            taken = f.smaller(stretch, f.subtract(steps, start))
            with f.loop(start, f.add(start, taken)) as number:
                cycles = self._step(number)
            is_brief = isinstance(steps, int) and steps * cycles <= LONG_STEP
            if not is_brief:
                self.writer.countdown.poll(f.multiply(taken, cycles))
        f.settle("i64", max(LONG_STEP // cycles, 1), length)
        return int(steps) * cycles if is_brief else 1

    def _until_false(self) -> int:
        f = self.f
        with f.forever() as done:
            goes_on = f.slot("i8")
            inputs = [*self.site.inputs[: self.first], *self.carries.current()]
            cycles = self.writer.block(self.site.blocks[0], inputs, [goes_on])
            with f.when(f.compare(f.load("i8", goes_on), "eq", 0, "i8")):
                f.leave(f"br label %{done}")
            self.writer.countdown.poll(cycles + self._step(0))
        return 1

    def _step(self, number: Operand) -> int:
        f, site, body, after = self.f, self.site, self.body, self.first + self.count
        is_reversed = self.params.get("reverse")
        row = f.subtract(self.params["length"] - 1, number) if is_reversed else number

        def rows(pointers: list[str], likes: tuple[Var, ...]) -> list[str]:
            pairs = zip(pointers, likes, strict=True)
            return [f.offset(pointer, f.multiply(row, byte_size(x))) for pointer, x in pairs]

        read = rows(site.inputs[after:], body.inputs[after:])
        written = rows(site.outputs[self.count :], body.outputs[self.count :])
        inputs = [*site.inputs[: self.first], *self.carries.current(), *read]
        cycles = self.writer.block(body, inputs, [*self.carries.following(), *written])
        self.carries.advance()
        return cycles


def _walks_arrays(body: Block) -> bool:
    """Whether a step works on scalars alone, and reads or writes them at computed places."""
    nests = [step for step in body.steps if type(step) is Nest]
    nodes = (x for nest in nests for x in nodes_of(nest.stores))
    return not any(x.loops for x in nests) and any(x.op in ("promised", "wrap") for x in nodes)


def _place(program: Program, atom: Atom) -> int | None:
    return program.inputs.index(atom) if type(atom) is Var else None


def _steps_by_one(body: Program, place: int, result: Atom, name: str) -> bool:
    made = next((each for each in body.equations if any(x is result for x in each.outputs)), None)
    if made is None or made.primitive.name != name:
        return False
    counter, stride = made.inputs
    return counter is body.inputs[place] and type(stride) is not Var and bool(stride == 1)


class _Carries:
    """Each starts and ends at its home. One that the body does not update in place has a spare
    buffer. Small ones, being registers, are copied back from it. Large ones trade pointers with it,
    and with one another where a result is in another carry's memory, as after `a, b = b, a`."""

    def __init__(self, site: CallSite, body: Block, first: int, count: int) -> None:
        self.f, self.homes = site.f, site.outputs[:count]
        carried = body.inputs[first : first + count]
        self.sizes = list(map(byte_size, carried))
        is_small = list(map(site.writer.fits_registers, self.sizes))
        places = {var: n for n, var in enumerate(carried)}
        sources = [places.get(body.buffers.of(out)) for out in body.outputs[:count]]
        self.heirs = {n: n for n, source in enumerate(sources) if source == n}
        """By a carry, the one whose result is in its memory."""
        for n, source in enumerate(sources):
            if source is not None and not is_small[n]:
                self.heirs.setdefault(source, n)
        shared = {n for pair in self.heirs.items() if pair[0] != pair[1] for n in pair}
        self.buffers = [
            site.scratch(size) if is_small[n] or n in shared else self.homes[n]
            for n, size in enumerate(self.sizes)
        ]
        for buffer, home, size in zip(self.buffers, self.homes, self.sizes, strict=True):
            if buffer != home:
                self.f.copy(buffer, home, size)
        provided = set(self.heirs.values())
        self.spares = {n: site.scratch(x) for n, x in enumerate(self.sizes) if n not in provided}
        self.moving = [n for n in range(count) if not is_small[n] and self.heirs.get(n) != n]
        """Their entries in `buffers` and `spares` are variables that hold the pointers."""
        for n in self.moving:
            self.buffers[n] = self.f.slot("ptr", self.buffers[n])
            if n in self.spares:
                self.spares[n] = self.f.slot("ptr", self.spares[n])

    def _pointer(self, n: int, entry: str) -> str:
        return self.f.load("ptr", entry) if n in self.moving else entry

    def current(self) -> list[str]:
        return [self._pointer(n, entry) for n, entry in enumerate(self.buffers)]

    def following(self) -> list[str | None]:
        spares = map(self.spares.get, range(len(self.buffers)))
        return [entry and self._pointer(n, entry) for n, entry in enumerate(spares)]

    def advance(self) -> None:
        f, old, new = self.f, self.current(), self.following()
        for n in self.moving:
            if n in self.heirs:
                f.store("ptr", old[n], self.buffers[self.heirs[n]])
        for n, spare in self.spares.items():
            if n not in self.moving:
                f.copy(self.buffers[n], spare, self.sizes[n])
                continue
            last = n
            while last in self.heirs:
                last = self.heirs[last]
            f.store("ptr", str(new[n]), self.buffers[n])
            f.store("ptr", old[last], spare)

    def finish(self) -> None:
        f = self.f
        for n, (last, home) in enumerate(zip(self.current(), self.homes, strict=True)):
            if last != home:
                with f.when(f.compare(last, "ne", home, "ptr") if n in self.moving else "true"):
                    f.copy(home, last, self.sizes[n])
