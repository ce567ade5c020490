"""Merges and splits the loops of a nest, to suit the way in which it walks through memory.

for i < 9, j < 5: y[5i + j] = x[5i + j]    ->   for k < 45: y[k] = x[k]
for i < n, j < 512: y[i, j] = x[j, i]      ->   for t < 32, i < n, j < 16: ...x[16t + j, i]
for i < 50, j < n: y[j] += x[i, j]         ->   for i < 25, j < n: y[j] += x[2i, j] + x[2i + 1, j]
"""

from __future__ import annotations

import functools

from funcgrad.compiler.loops.expressions import Node
from funcgrad.compiler.loops.indices import (
    Index,
    as_index,
    as_node,
    loop,
    shifted,
    size_of,
    stride_of,
    weighted_sum,
)
from funcgrad.compiler.loops.steps import Store, nodes_of, rebuilt

_TILE_WIDTH, _TILE_HEIGHTS, _LINE = 16, range(160, 48, -1), 8
_ALIASING_BYTES = 512
"""Addresses that are multiples of this apart share a few of the cache's sets, and evict one
another. Other strides gain nothing from tiles."""

_ROWS_AT_ONCE, _SHORT_BODY = (4, 3, 5, 2), 20


def _indices(nodes: list[Node], *ops: str) -> list[Index]:
    return [x.data if x.op == "index" else x.data[x.op == "load"] for x in nodes if x.op in ops]


def collapsed(loops: list[Node], stores: list[Store]) -> tuple[list[Node], list[Store]]:
    """Merges neighbouring loops along which every access is contiguous."""
    for level in range(len(loops) - 1, 0, -1):
        outer, inner = loops[level - 1], loops[level]
        indices = _indices(nodes_of(stores), "index", "load", "clamp", "inside")
        if all(stride_of(i, outer) == stride_of(i, inner) * size_of(inner) for i in indices):
            merged = loop(inner.data[0], size_of(outer) * size_of(inner))
            stores = rebuilt(stores, definitions={outer: as_node(0), inner: merged})
            loops = [*loops[: level - 1], merged, *loops[level + 1 :]]
    return loops, stores


def tiled(loops: list[Node], stores: list[Store]) -> tuple[list[Node], list[Store]]:
    """Cuts an inner loop that jumps from line to line, where the next row uses those lines."""
    inner = loops[-1]
    if len(loops) < 2 or size_of(inner) % _TILE_WIDTH or size_of(inner) < 4 * _TILE_WIDTH:
        return loops, stores
    nodes = nodes_of(stores)
    accesses = [x.data for x in nodes if x.op == "load"]
    is_transposed = any(
        (stride := stride_of(place, inner) * buffer.dtype.itemsize)
        and not stride % _ALIASING_BYTES
        and 0 < abs(stride_of(place, loops[-2])) < _LINE
        for buffer, place in accesses + [(s.target, as_index(s.place)) for s in stores]
    )
    has_edges = any(stride_of(index, inner) for index in _indices(nodes, "clamp", "inside"))
    if not is_transposed or has_edges:
        return loops, stores
    tiles: list[Node] = []
    insides, places = [], {}
    for counter, lengths in ((loops[-2], _TILE_HEIGHTS), (inner, [_TILE_WIDTH])):
        size = size_of(counter)
        length = next((each for each in lengths if not size % each), size)
        insides.append(loop(counter.data[0], length))
        if length < size:
            tiles.append(loop(max(each.data[0] for each in loops + tiles) + 1, size // length))
            parts = [(as_index(tiles[-1]), length), (as_index(insides[-1]), 1)]
            places[counter] = as_node(weighted_sum(parts))
    return [*loops[:-2], *tiles, *insides], rebuilt(stores, definitions=places)


def jammed(loops: list[Node], stores: list[Store]) -> tuple[list[Node], list[Store]]:
    """Takes several rows at once where rows or columns are summed. A column's total then goes to
    memory less often, and the rows' totals share their loads and hide each other's latency.
    Only the work that differs from row to row is copied, so only that has to be short."""
    if len(loops) < 2:
        return loops, stores
    *rest, outer, inner = loops
    if sum(bool(x.loops & outer.loops) for x in nodes_of(stores)) > _SHORT_BODY:
        return loops, stores
    count = next((n for n in _ROWS_AT_ONCE if not size_of(outer) % n), None)
    both = outer.loops | inner.loops
    has_total = any(s.combine and (s.place.loops & both).bit_count() == 1 for s in stores)
    if count is None or size_of(outer) < 4 * count or not has_total:
        return loops, stores
    group = loop(outer.data[0], size_of(outer) // count)
    rows = [as_node(shifted(as_index(group), row, count)) for row in range(count)]
    joined: list[Store] = []
    for copies in zip(*[rebuilt(stores, definitions={outer: row}) for row in rows], strict=True):
        if (first := copies[0]).combine and first.place is copies[1].place:
            values = [each.value for each in copies]
            joined.append(first._replace(value=functools.reduce(first.combine, values)))
        else:
            joined += copies
    return [*rest, group, inner], joined
