"""Turns kernels into loop nests: chooses the vector loop, the layouts, and the work for threads.

for i < 512, k < 64: y[k] += x[k, i]     ->     for k: for i, 16 lanes at a time: total += x[k, i]
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any

from funcgrad.compiler.loops.expressions import Node, cycles
from funcgrad.compiler.loops.formulas import identity
from funcgrad.compiler.loops.indices import (
    Index,
    as_index,
    as_node,
    load,
    loop,
    loops_of,
    offset,
    row_major,
    size_of,
    stride_of,
    terms,
    weighted_sum,
)
from funcgrad.compiler.loops.reshaping import collapsed, jammed, tiled
from funcgrad.compiler.loops.steps import (
    Block,
    Kernel,
    Nest,
    Store,
    Unfused,
    chunk_counter,
    nodes_of,
    rebuilt,
    register_loops,
)
from funcgrad.compiler.loops.storage import byte_size
from funcgrad.compiler.loops.survey import traffic
from funcgrad.core.ir import Shape, Var

CHUNK_CYCLES = 5_000
"""The least work that is worth handing to another thread."""

MAX_CHUNKS = 64
_REUSE_TO_PACK = 6
_PARTIAL_BYTES = 16 << 20


def schedule(block: Block, vector_bytes: int) -> None:
    """Replaces the kernels of `block`, and of the blocks inside it, with nests."""
    _Schedules(vector_bytes).apply(block)


def _size(loops: Sequence[Node]) -> int:
    return math.prod(map(size_of, loops))


def _is_indirect(place: Index, counter: Node) -> bool:
    return any(atom.op == "wrap" and atom.loops & counter.loops for atom, _ in terms(place))


def _step(place: Index, counter: Node) -> int:
    """How far an access moves along a loop, away from the edges at which it is clamped."""
    inner = [w * _step(atom.data[0], counter) for atom, w in terms(place) if atom.op == "clamp"]
    return stride_of(place, counter) + sum(inner)


def _is_packable(place: Index, loops: Sequence[Node]) -> bool:
    reuse = _size([each for each in loops if not each.loops & loops_of(place)])
    return reuse >= _REUSE_TO_PACK and all(atom.op == "loop" for atom, _ in terms(place))


def _is_worth_packing(place: Index, loops: Sequence[Node]) -> bool:
    return abs(stride_of(place, loops[-1])) > 1 and _is_packable(place, loops)


class _Schedules:
    """A long program repeats itself, so kernels that differ only in their variables share nests."""

    def __init__(self, vector_bytes: int) -> None:
        self.vector_bytes = vector_bytes
        self.layouts: dict[Var, list[int]] = {}
        self._stand_ins: dict[Hashable, Var] = {}
        self._known: dict[tuple[Any, ...], tuple[list[Nest], _Scheduler]] = {}

    def apply(self, block: Block) -> None:
        steps: list[Any] = []
        for step in block.steps:
            for inner in step.blocks if type(step) is Unfused else ():
                self.apply(inner)
            steps += self._nests(step, block.row_major) if type(step) is Kernel else [step]
        block.steps = steps

    def _nests(self, kernel: Kernel, in_c_order: set[Var]) -> list[Nest]:
        names: dict[Var, Var] = {}

        def stand_in(var: Var) -> Var:
            if var not in names:
                key = len(names), var.shape, var.dtype
                names[var] = self._stand_ins.setdefault(key, Var.like(var))
            return names[var]

        def read(op: str, var: Var, place: Any) -> Node:
            if op == "reference":
                place = offset(place, self.layouts.get(var) or row_major(var.shape))
            return load(stand_in(var), place)

        # Offsets in C order serve for now for the targets whose layout is still open.
        stores = [
            Store(stand_in(x.target), as_node(offset(x.place, row_major(x.target.shape))), *x[2:])
            for x in kernel.stores
        ]
        stores = rebuilt(stores, definitions=kernel.definitions, memory=read)
        fixed = frozenset(names[x.target] for x in kernel.stores if x.target in in_c_order)
        if (key := (kernel.loops, kernel.ordered, fixed, *stores)) not in self._known:
            scheduler = _Scheduler(fixed, self.vector_bytes)
            self._known[key] = scheduler.nests(kernel, stores), scheduler
        nests, scheduler = self._known[key]
        variables = {name: var for var, name in names.items()}
        variables |= {var: Var.like(var) for var in scheduler.temporaries}
        self.layouts |= {variables[name]: layout for name, layout in scheduler.layouts.items()}
        return [nest._replace(variables=variables) for nest in nests]


class _Scheduler:
    """For one kernel. The targets that are `fixed` must be in C order."""

    def __init__(self, fixed: frozenset[Var], vector_bytes: int) -> None:
        self.fixed, self.vector_bytes = fixed, vector_bytes
        self.layouts: dict[Var, list[int]] = {}
        self.temporaries: list[Var] = []

    def _temporary(self, shape: Shape, like: Var) -> Var:
        self.temporaries.append(Var(shape, like.dtype))
        return self.temporaries[-1]

    def nests(self, kernel: Kernel, stores: list[Store]) -> list[Nest]:
        if not kernel.loops:
            return [self._nest((), stores)]
        nodes = nodes_of(stores)
        free = [each for each in kernel.loops if each not in kernel.ordered]
        vector = free[0] if free else None
        if len(free) > 1:
            vector = min(free[::-1], key=lambda each: self._cost(each, kernel, stores, nodes))
        if vector and kernel.ordered and abs(_step(as_index(stores[0].place), vector)) > 1:
            vector = None  # Its lanes would jump about in memory.
        if stores[0].running:
            vector = None
        loops = sorted(kernel.loops, key=lambda each: (each is vector, each in kernel.ordered))
        stores = [
            self._laid_out(old, new, loops) for old, new in zip(kernel.stores, stores, strict=True)
        ]
        before: list[Nest] = []
        if vector and any(x.op == "load" and _is_worth_packing(x.data[1], loops) for x in nodes):
            stores = self._packed(stores, loops, before)
        if not kernel.ordered:
            loops, stores = jammed(*tiled(*collapsed(loops, stores)))
        divisible = [n for n, each in enumerate(loops) if each not in kernel.ordered]
        return before + self._with_totals(self._nest(loops, stores, vector is not None, divisible))

    def _lanes(self, nodes: Sequence[Node]) -> int:
        sizes = [x.dtype.itemsize for x in nodes if x.loops and x.op not in _INDEX_OPERATIONS]
        return self.vector_bytes // max(4, *sizes) if sizes else self.vector_bytes // 8

    def _cost(self, counter: Node, kernel: Kernel, stores: list[Store], nodes: list[Node]) -> float:
        """Estimated cycles for each element, with `counter` as the vector loop."""
        lanes = self._lanes(nodes)

        def access(buffer: Var, place: Index) -> float:
            step = abs(_step(place, counter))
            if _is_indirect(place, counter):
                return 3 * lanes
            return 1 if step <= 1 else max(lanes, 4) * (traffic(buffer) if step > 4 else 1)

        per_vector, per_row = 1.0, 4.0
        for x in nodes:
            if not x.loops & counter.loops:
                per_row += cycles(x) * bool(x.loops)
            elif x.op == "load":
                per_vector += 1.2 if _is_packable(x.data[1], kernel.loops) else access(*x.data)
            elif x.op in ("inside", "clamp"):
                per_row += 2
            elif x.op not in _INDEX_OPERATIONS:
                per_vector += cycles(x)
        for store in stores:
            if not store.place.loops & counter.loops:
                per_row += 8
            else:
                is_fixed = store.target in self.fixed
                cost = access(store.target, as_index(store.place)) if is_fixed else 1
                per_vector += cost * (2 if store.combine else 1)
        return (per_vector * math.ceil(size_of(counter) / lanes) + per_row) / size_of(counter)

    def _laid_out(self, original: Store, store: Store, loops: list[Node]) -> Store:
        """Lays the target out in the order in which it is written, unrolled axes outermost."""
        target, point = store.target, original.place
        if target in self.fixed:
            return store
        ranks = [loops.index(terms(index)[0][0]) if terms(index) else -1 for index in point]
        order = sorted(range(target.ndim), key=ranks.__getitem__)
        strides = row_major(tuple(target.shape[axis] for axis in order))
        self.layouts[target] = [strides[order.index(axis)] for axis in range(target.ndim)]
        return store._replace(place=as_node(offset(point, self.layouts[target])))

    def _packed(self, stores: list[Store], loops: list[Node], before: list[Nest]) -> list[Store]:
        """Copies what would be read with a stride, many times over, into the order of the loops."""
        copies: dict[tuple[Node, ...], list[Store]] = {}

        def packed(_: str, buffer: Var, place: Index) -> Node:
            if not _is_worth_packing(place, loops):
                return load(buffer, place)
            own = tuple(each for each in loops if stride_of(place, each))
            copy = self._temporary(tuple(map(size_of, own)), buffer)
            there = offset(tuple(map(as_index, own)), row_major(copy.shape))
            copies.setdefault(own, []).append(Store(copy, as_node(there), load(buffer, place)))
            return load(copy, there)

        stores = rebuilt(stores, memory=packed)
        before += [self._nest(own, each) for own, each in copies.items()]
        return stores

    def _nest(
        self,
        loops: Sequence[Node],
        stores: list[Store],
        vector: bool = True,
        divisible: Sequence[int] = (0,),
    ) -> Nest:
        nodes = nodes_of(stores)
        reads = tuple(dict.fromkeys(x.data[0] for x in nodes if x.op == "load"))
        if not loops:
            return Nest((), stores, cycles=sum(map(cycles, nodes)), reads=reads)
        inner = [x for x in nodes if x.loops & loops[-1].loops and x.op not in _INDEX_OPERATIONS]
        body = sum(traffic(x.data[0]) if x.op == "load" else cycles(x) for x in inner)
        body += sum(traffic(store.target) for store in stores)
        lanes = self._lanes(inner) if vector else 1
        width = lanes * _vectors_at_once(loops, stores, inner, lanes) if vector else 1
        work = int(_size(loops) / lanes * body / 2)
        chunks, divided = _division(loops, stores, width, work, divisible)
        return Nest(tuple(loops), stores, width, chunks, divided, work, reads)

    def _with_totals(self, nest: Nest) -> list[Nest]:
        """Gives each chunk its own totals, to be combined in a fixed order afterwards, and starts
        off the totals that are kept in memory."""
        before, after, stores = {}, {}, []
        partials: dict[Var, Var] = {}
        for store in nest.stores:
            if store.combine and store.fresh and not store.running:
                target, start = store.target, identity(store.combine, store.target.dtype)
                if nest.chunks > 1 and _sums_along(store, nest.loops[nest.divided]):
                    row = -(-target.size // 16) * 16  # No two threads share a cache line.
                    partial = partials.get(target) or self._temporary((nest.chunks, row), target)
                    partials[target] = partial
                    parts = [
                        (as_index(store.place), 1),
                        (as_index(chunk_counter(nest.chunks)), row),
                    ]
                    store = store._replace(target=partial, place=as_node(weighted_sum(parts)))
                    after[target] = partial, store.combine
                outer = nest.loops[: len(nest.loops) - register_loops(nest.loops, store)]
                if any(not each.loops & store.place.loops for each in outer):
                    before[store.target] = start
                    store = store._replace(fresh=False)
            stores.append(store)
        return [
            *[self._filled(target, start) for target, start in before.items()],
            nest._replace(stores=stores),
            *[each for target, how in after.items() for each in self._combined(target, *how)],
        ]

    def _filled(self, target: Var, value: Node) -> Nest:
        counter = loop(0, target.size)
        return self._nest([counter], [Store(target, as_node(as_index(counter)), value)])

    def _combined(self, target: Var, partial: Var, combine: Any) -> list[Nest]:
        chunk, item = loop(0, partial.shape[0]), loop(1, target.size)
        place = as_index(item) if target.size > 1 else 0
        value = load(partial, offset((as_index(chunk), place), row_major(partial.shape)))
        loops = [chunk, item] if target.size > 1 else [chunk]
        store = Store(target, as_node(place), value, combine)
        return self._with_totals(self._nest(loops, [store], target.size > 1, divisible=()))


_INDEX_OPERATIONS = ("loop", "index", "clamp", "inside")


def _sums_along(store: Store, counter: Node) -> bool:
    return store.combine is not None and not store.place.loops & counter.loops


def _vectors_at_once(
    loops: Sequence[Node], stores: list[Store], inner: list[Node], lanes: int
) -> int:
    """Several hide the latency of a short body or a total, but lengthen the code and the tail."""
    depths = [depth for store in stores if (depth := register_loops(loops, store))]
    if len(inner) > 60 or len(depths) > 4 or any(x.op in ("extern", "wrap") for x in inner):
        return 1
    count = 4 if len(inner) < 8 and len(depths) == 1 else 2
    steps = _size(loops[len(loops) - min(depths) :]) if depths else math.inf
    while count > 1 and (count * lanes >= 2 * size_of(loops[-1]) or steps < 4 * count * lanes):
        count //= 2
    return count


def _division(
    loops: Sequence[Node], stores: list[Store], width: int, work: int, divisible: Sequence[int]
) -> tuple[int, int]:
    """The number of chunks, a power of two, and the loop to cut. Best is one along which nothing is
    summed, since the chunks then need no totals of their own."""
    wanted = work // CHUNK_CYCLES
    wanted = min(wanted, 2 * math.isqrt(wanted // 2), MAX_CHUNKS)
    options = [(1.0, 1, 0)]
    for level in divisible:
        # A short stretch of an inner loop would be too little to stream from memory.
        stretch = width * (32 if level else 4) if level == len(loops) - 1 else 1
        count, merit = min(wanted, size_of(loops[level]) // stretch), 0.9**level
        for store in stores:
            if _sums_along(store, loops[level]):
                room = _size(loops) // (8 * store.target.size) if store.fresh and not level else 1
                room = min(room, max(2, _PARTIAL_BYTES // byte_size(store.target)))
                count, merit = min(count, room), merit * (0.4 if store.target.size > 512 else 1)
        if count > 1:
            count = 1 << count.bit_length() - 1
            options.append((1 + count * merit, count, level))
    return max(options)[1:]
