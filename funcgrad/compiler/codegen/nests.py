"""Emits a loop nest as a function of its buffers. Equal nests become one function."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.compiler.codegen.values import Values
from funcgrad.compiler.llvm.builder import Function, Module, Operand
from funcgrad.compiler.llvm.vectors import literal, llvm_type, resized
from funcgrad.compiler.loops.expressions import F32, F64, Node, convert, in_order, value_of
from funcgrad.compiler.loops.formulas import add, identity
from funcgrad.compiler.loops.indices import (
    Index,
    as_index,
    as_node,
    load,
    shifted,
    size_of,
    start_of,
    terms,
)
from funcgrad.compiler.loops.steps import Nest, Store, chunk_counter, rebuilt, register_loops
from funcgrad.compiler.loops.supports import support
from funcgrad.compiler.runtime.interrupts import LONG_KERNEL, WATCH, Countdown
from funcgrad.compiler.runtime.threads import new_task, share
from funcgrad.core.ir import Var

_MOST_SEGMENTS = 7
_INLINED_CALLS = 16
_VECTORS_TO_SKIP = 3
_CYCLES_TO_HIDE_A_POLL = 1000
_LONG_FLOAT32_SUM = 256
"""Additions in one lane. A longer float32 sum is kept in float64, to be as accurate as NumPy's."""


class Segment(NamedTuple):
    """A stretch of the innermost loop, with the stores simplified for it."""

    span: range
    stores: list[Store]


def _nodes(stores: Sequence[Store]) -> list[Node]:
    return in_order(x for store in stores for x in (*store.place.args, store.value))


def _segments(counter: Node, span: range, stores: list[Store], budget: int) -> list[Segment]:
    """Cuts the loop where a padded or joined array begins or ends, so that no part tests for it."""
    cuts = set()
    for x in _nodes(stores):
        if x.op in ("inside", "clamp") and x.args == (counter,):
            index, size = x.data
            start, weight = start_of(index), terms(index)[0][1]
            for edge in (0, size):  # The first step at which the index has crossed this edge.
                cuts.add(
                    -((start - edge) // weight) if weight > 0 else (start - edge) // -weight + 1
                )
    edges = sorted({span.start, span.stop} | {cut for cut in cuts if cut in span})
    if not 2 < len(edges) <= budget + 1:
        return [Segment(span, stores)]
    found = []
    for start, stop in itertools.pairwise(edges):
        simpler = rebuilt(stores, ranges={counter: (start, stop - 1)})
        found += _segments(counter, range(start, stop), simpler, max(budget - len(edges), 0) + 2)
    return found


@functools.cache
def _parameter(number: int, dtype: np.dtype[Any]) -> Var:
    return Var((), dtype)


def emit_shared_nest(
    module: Module, nest: Nest, is_cold: bool
) -> tuple[str, list[tuple[Var, int]]]:
    """Like `emit_nest`, for unrolled code, in which most nests are like an earlier one but for
    their buffers and where they start in them. Gives each buffer with that start."""
    if (key := (is_cold, id(nest.stores))) not in module.named:
        module.named[key] = _emit_from_origins(module, nest, is_cold)
    return module.named[key]


def _emit_from_origins(
    module: Module, nest: Nest, is_cold: bool
) -> tuple[str, list[tuple[Var, int]]]:
    parameters: dict[Var, tuple[Var, int]] = {}

    def moved(buffer: Var, place: Index) -> tuple[Var, Index]:
        if buffer not in parameters:
            parameters[buffer] = _parameter(len(parameters), buffer.dtype), start_of(place)
        parameter, origin = parameters[buffer]
        return parameter, shifted(place, -origin)

    stores = rebuilt(nest.stores, memory=lambda _, buffer, at: load(*moved(buffer, at)))
    reads = tuple(parameter for parameter, _ in parameters.values())
    for number, store in enumerate(stores):
        target, place = moved(store.target, as_index(store.place))
        stores[number] = Store(target, as_node(place), *store[2:])
    nest = nest._replace(stores=stores, reads=reads)
    if (key := (is_cold, *stores, nest.loops, *nest[2:-1])) not in module.named:
        module.named[key] = emit_nest(module, nest, is_cold)[0]
    buffers = [(buffer, origin) for buffer, (_, origin) in parameters.items()]
    return module.named[key], buffers + [(WATCH, 0)] * (nest.cycles > LONG_KERNEL)


def vectors_end(nest: Nest) -> int:
    """Where the whole vectors of the innermost loop end."""
    return size_of(nest.loops[-1]) // nest.width * nest.width if nest.loops else 0


def emit_nest(module: Module, nest: Nest, is_cold: bool = False) -> tuple[str, list[Var]]:
    """The function's name and its buffers. In chunks, it takes a table of them and the chunk.

    `is_cold`: it runs too briefly to repay fetching, or compiling, more code than it must have.
    It then also takes its `vectors_end`, so that arrays of different lengths can share it.
    """
    buffers = list(dict.fromkeys([*nest.reads, *(store.target for store in nest.stores)]))
    buffers += [WATCH] * (nest.cycles > LONG_KERNEL)
    if nest.chunks > 1 or WATCH in buffers:
        (f, pointers), is_cold = new_task(module, len(buffers)), False
    else:
        f = Function(module, [f"ptr %b{n}" for n in range(len(buffers))] + ["i64 %end"] * is_cold)
        pointers = [f"%b{n}" for n in range(len(buffers))]
    _NestWriter(f, nest, dict(zip(buffers, pointers, strict=True))).write(is_cold)
    f.do("ret void")
    return module.define(f, attributes="optsize" * is_cold), buffers


class _NestWriter:
    def __init__(self, f: Function, nest: Nest, pointers: dict[Var, str]) -> None:
        self.f, self.nest, self.pointers = f, nest, pointers
        self.totals: dict[int, tuple[str, Any]] = {}
        """For the stores whose total is in a register: its slot and dtype."""
        self.countdown = Countdown(f, 0) if WATCH in pointers else None

    def write(self, is_cold: bool) -> None:
        loops, stores = self.nest.loops, self.nest.stores
        calls = sum(x.op == "call" for x in _nodes(stores))
        inlines = calls <= _INLINED_CALLS and bool(loops) and not is_cold
        values = Values(self.f, self.pointers.__getitem__, inlines)
        values.names[chunk_counter(self.nest.chunks)] = "%chunk"
        if not loops:
            return self._body(values, stores)
        self.segments = _segments(loops[-1], range(size_of(loops[-1])), stores, _MOST_SEGMENTS)
        self.nodes = _nodes([store for segment in self.segments for store in segment.stores])
        self.takes_end = is_cold and len(loops) == len(self.segments) == 1
        self._level(values, 0)

    def _level(self, values: Values, depth: int) -> None:
        loops, stores = self.nest.loops, self.nest.stores
        unopened = sum(each.loops for each in loops[depth:])
        values.emit(x for x in self.nodes if not x.loops & unopened)
        here = [n for n, s in enumerate(stores) if register_loops(loops, s) == len(loops) - depth]
        for number in here:
            count = 0 if stores[number].running else math.prod(map(size_of, loops[depth:]))
            self._open_total(number, count)
        if depth == len(loops) - 1:
            self._innermost(values)
        else:
            with self.f.loop(
                *self._share(size_of(loops[depth]), depth == self.nest.divided)
            ) as index:
                self._poll(depth)
                self._level(values.inside(loops[depth], index), depth + 1)
        for number in here:
            if not stores[number].running:
                self._close_total(values, number)

    def _poll(self, depth: int) -> None:
        """In a long kernel, at the innermost loop whose steps are long enough."""
        sizes = list(map(size_of, self.nest.loops))
        step = self.nest.cycles // math.prod(sizes[: depth + 1])
        is_deepest = depth == len(sizes) - 2 or step // sizes[depth + 1] < _CYCLES_TO_HIDE_A_POLL
        if self.countdown and is_deepest and (step >= _CYCLES_TO_HIDE_A_POLL or not depth):
            self.countdown.poll_in_kernel(step + 1, self.pointers[WATCH])

    def _share(self, count: int, is_divided: bool) -> tuple[Operand, Operand]:
        """This chunk's part of `count` steps."""
        chunks = self.nest.chunks
        return share(self.f, count, chunks) if is_divided and chunks > 1 else (0, count)

    def _innermost(self, values: Values) -> None:
        f, counter, width = self.f, self.nest.loops[-1], self.nest.width
        is_divided = self.nest.divided == len(self.nest.loops) - 1
        for span, stores in self.segments:
            whole, rest = divmod(len(span), width)
            end = "%end" if self.takes_end and whole > 1 else None
            if whole:
                start, stop = (
                    f.add(f.multiply(edge, width), span.start)
                    for edge in self._share(whole, is_divided)
                )
                stop = end or stop
                if whole >= _VECTORS_TO_SKIP and (needed := support(stores, counter)):
                    low, high = map(values.get, needed)
                    skipped = f.multiply(
                        f.divide(f.larger(f.subtract(low, start), 0), width), width
                    )
                    start, stop = f.add(start, skipped), f.smaller(stop, high)
                with f.loop(start, stop, width) as first:
                    self._body(values.inside(counter, first, width, width), stores)
            if rest:
                tail = values.inside(
                    counter, end or span.stop - rest, 1 << (rest - 1).bit_length(), rest
                )
                is_mine = is_divided and self.nest.chunks > 1
                with f.when(f.compare("%chunk", "eq", self.nest.chunks - 1) if is_mine else "true"):
                    self._body(tail, stores)

    def _body(self, values: Values, stores: Sequence[Store]) -> None:
        for number, store in enumerate(stores):
            if store.running:
                self._add_to_total(values, number, store)
                slot, dtype = self.totals[number]
                self._store(values, store, values.given(self.f.load(llvm_type(dtype), slot), dtype))
            elif number in self.totals:
                self._add_to_total(values, number, store)
            else:
                self._store(values, store, store.value)

    def _store(self, values: Values, store: Store, value: Node) -> None:
        place = as_index(store.place)
        values.emit([value, *[atom for atom in store.place.args if atom is not values.vector]])
        if store.combine and not store.fresh:
            # Not a `load` node, which would be shared with an earlier read of the same place.
            value = store.combine(
                values.given(values.read(store.target, place), value.dtype), value
            )
        values.write(store.target, place, value)

    def _open_total(self, number: int, count: int) -> None:
        store, width = self.nest.stores[number], self.nest.width
        dtype = store.target.dtype
        assert store.combine is not None
        if (
            store.combine is add
            and dtype == F32
            and count > _LONG_FLOAT32_SUM * width * self.nest.chunks
        ):
            dtype = F64
        start = literal(value_of(identity(store.combine, dtype)), dtype, width)
        self.totals[number] = self.f.slot(llvm_type(dtype, width), start, 256), dtype

    def _add_to_total(self, values: Values, number: int, store: Store) -> None:
        f, width, (slot, dtype) = self.f, self.nest.width, self.totals[number]
        assert store.combine is not None
        lanes = [*range(values.active), *[values.width] * (width - values.active)]
        new = values.get(convert(store.value, dtype), values.width)
        new = resized(f, new, dtype, values.width, lanes, value_of(identity(store.combine, dtype)))
        kind = llvm_type(dtype, width)
        f.store(kind, self._combined(store, f.load(kind, slot), new, dtype, width), slot)

    def _combined(self, store: Store, a: str, b: str, dtype: Any, width: int) -> str:
        scope = Values(self.f, self.pointers.__getitem__).inside(
            self.nest.loops[-1], 0, width, width
        )
        assert store.combine is not None
        return scope.get(store.combine(scope.given(a, dtype), scope.given(b, dtype)))

    def _close_total(self, values: Values, number: int) -> None:
        f, width, (slot, dtype) = self.f, self.nest.width, self.totals.pop(number)
        store, total = self.nest.stores[number], f.load(llvm_type(dtype, width), slot)
        while width > 1:
            halves = range(width // 2), range(width // 2, width)
            low, high = (resized(f, total, dtype, width, half) for half in halves)
            width //= 2
            total = self._combined(store, low, high, dtype, width)
        self._store(values, store, convert(values.given(total, dtype), store.target.dtype))
