"""Plans memory: which variables share a buffer, and after which step each buffer is free.

    b = update(a, ...); c = sin(b)     ->     b lives in a's buffer, which is free after `sin`

Offsets come from the `Arena` during emission, since a routine only then says what it needs.
"""

from __future__ import annotations

import bisect
from collections.abc import Collection, Iterator
from typing import Any

from funcgrad.compiler.loops.carrying import carried_operands
from funcgrad.compiler.loops.indices import as_index
from funcgrad.compiler.loops.steps import Block, Nest, Takeover, Unfused, nodes_of
from funcgrad.core.ir import Var
from funcgrad.primitives import control

ALIGNMENT = 64

LARGE_BYTES = 1 << 12
"""From this size, it pays to spare an array a copy or a second buffer."""

_SMALLEST_LODGER, _WORTH_LODGING = 1 << 18, 16 << 20
"""A result is less well aligned than the arena, which matters only within the caches."""


def byte_size(var: Var) -> int:
    return var.size * var.dtype.itemsize


def touched(step: Any) -> Iterator[Var]:
    if type(step) is Nest:
        yield from map(step.variables.__getitem__, step.reads)
        yield from (step.variables[store.target] for store in step.stores)
    elif type(step) is Takeover:
        yield from step
    else:
        yield from (operand.buffer for operand in step.operands)
        yield from step.equation.outputs


def plan_memory(
    block: Block,
    constants: Collection[Var],
    overwritten: Collection[int] = (),
    is_loop: bool = False,
) -> None:
    """Gives `block`, and those inside it, their `buffers`. It may overwrite those of its inputs."""
    read_only = {var for place, var in enumerate(block.inputs) if place not in overwritten}
    block.buffers = Buffers(
        block, read_only, constants, _recycled(block, overwritten) if is_loop else {}
    )
    for step in block.steps:
        if type(step) is Unfused and step.blocks:
            is_branch = step.equation.primitive is control.cond
            carried = {place - is_branch for place in carried_operands(step.equation).values()}
            for inner in step.blocks:
                is_test = not is_branch and inner is not step.blocks[-1]
                plan_memory(inner, constants, () if is_test else carried, not is_branch)


def _recycled(block: Block, carried: Collection[int]) -> dict[int, list[tuple[Var, Var]]]:
    """By the position of a nest, the carries that it replaces element by element, as a running
    total is. Each comes with its result."""
    found: dict[int, list[tuple[Var, Var]]] = {}
    pairs = zip([block.inputs[n] for n in sorted(carried)], block.outputs, strict=False)
    nests = [(n, x) for n, x in enumerate(block.steps) if type(x) is Nest]
    for old, new in pairs:
        if byte_size(old) < LARGE_BYTES:
            continue
        writes = [(n, x, s) for n, x in nests for s in x.stores if x.variables[s.target] is new]
        if len(writes) != 1 or writes[0][2].combine or not writes[0][2].fresh:
            continue
        position, nest, store = writes[0]
        loads = [x for x in nodes_of(nest.stores) if x.op == "load"]
        reads = [x for x in loads if block.root(nest.variables[x.data[0]]) is old]
        places = [(nest.variables[x.data[0]], x.data[1]) for x in reads]
        later = nodes_of(nest.stores[nest.stores.index(store) + 1 :])
        if places == [(old, as_index(store.place))] and reads[0] not in later:
            found.setdefault(position, []).append((old, new))
    return found


class Buffers:
    """Names each variable's buffer after the first variable that lives in it."""

    def __init__(
        self,
        block: Block,
        read_only: Collection[Var],
        constants: Collection[Var],
        recycled: dict[int, list[tuple[Var, Var]]],
    ) -> None:
        self._block = block
        self._taken_over: dict[Var, Var] = {}
        self._hosts: dict[Var, Var] = {}
        last_use = {
            block.root(var): n for n, step in enumerate(block.steps) for var in touched(step)
        }
        last_use.update((block.root(var), len(block.steps)) for var in block.outputs)
        for position, step in enumerate(block.steps):
            for old, new in recycled.get(position, ()):
                if last_use[old] == position:
                    self._taken_over[new] = old
            if type(step) is Takeover:
                source = block.root(step.source)
                is_ours = source not in read_only and source not in constants
                if is_ours and last_use[source] == position:
                    self._taken_over[step.target] = self.of(source)
        ends: dict[Var, int] = {}
        for var, position in last_use.items():
            ends[self.of(var)] = max(position, ends.get(self.of(var), -1))
        self.freed_after: dict[int, list[Var]] = {}
        for buffer, position in ends.items():
            self.freed_after.setdefault(position, []).append(buffer)

    def of(self, var: Var) -> Var:
        root = self._block.root(var)
        buffer = self._taken_over.get(root, root)
        return self._hosts.get(buffer, buffer)

    def lodge_in_results(self, constants: Collection[Var]) -> None:
        """Large results are mostly written last, as a training step's are. Until then they hold
        temporaries, one at a time."""
        block = self._block
        lives: dict[Var, list[int]] = {}
        for position, step in enumerate(block.steps):
            for buffer in map(self.of, touched(step)):
                if byte_size(buffer) >= _SMALLEST_LODGER and buffer not in constants:
                    lives.setdefault(buffer, [position, position])[1] = position
        for buffer in block.inputs:
            lives.pop(buffer, None)
        results = [x for x in dict.fromkeys(map(self.of, block.outputs)) if x in lives]
        if sum(map(byte_size, results)) < _WORTH_LODGING:
            return
        taken = {x: [[lives.pop(x)[0], len(block.steps)]] for x in sorted(results, key=byte_size)}
        for buffer in sorted(lives, key=byte_size, reverse=True):
            first, last = lives[buffer]
            for host, spans in taken.items():
                is_roomy = byte_size(host) >= byte_size(buffer)
                if is_roomy and all(last < start or end < first for start, end in spans):
                    self._hosts[buffer] = host
                    spans.append(lives[buffer])
                    break


class Arena:
    """Offsets into a call's scratch memory. The smallest gap that fits is used first."""

    def __init__(self) -> None:
        self.size = 0
        self._gaps: list[tuple[int, int]] = []

    def allocate(self, size: int) -> tuple[int, int]:
        """The start and end of a free range."""
        # The odd line keeps arrays of a power-of-two size from landing in the same cache sets.
        size = -(-size // ALIGNMENT) * ALIGNMENT + ALIGNMENT * (size >= 4096) or ALIGNMENT
        fitting = [gap for gap in self._gaps if gap[1] - gap[0] >= size]
        if fitting:
            start, end = gap = min(fitting, key=lambda gap: gap[1] - gap[0])
            self._gaps.remove(gap)
            if end > start + size:
                bisect.insort(self._gaps, (start + size, end))
        else:
            is_open_ended = self._gaps and self._gaps[-1][1] == self.size
            start = self._gaps.pop()[0] if is_open_ended else self.size
            self.size = start + size
        return start, start + size

    def free(self, span: tuple[int, int]) -> None:
        start, end = span
        place = bisect.bisect(self._gaps, span)
        if place < len(self._gaps) and self._gaps[place][0] == end:
            end = self._gaps.pop(place)[1]
        if place and self._gaps[place - 1][1] == start:
            place -= 1
            start = self._gaps.pop(place)[0]
        self._gaps.insert(place, (start, end))
