"""Merges and splits the loops of a nest, to suit the way in which it walks through memory.

for i < 9, j < 5: y[5i + j] = x[5i + j]       ->   for k < 45: y[k] = x[k]
for i < n, j < 640: y[i, j] = x[j, i]         ->   for t < 10, i < n, j < 64: ...x[64t + j, i]
"""

from __future__ import annotations

from funcgrad.compiler.loops.expressions import Node
from funcgrad.compiler.loops.indices import (
    Index,
    as_index,
    as_node,
    loop,
    size_of,
    stride_of,
    weighted_sum,
)
from funcgrad.compiler.loops.steps import Store, nodes_of, rebuilt

_TILES = sorted(range(20, 81), key=lambda size: (-(size & -size & 7 or 8), -size))
"""Lengths whose cache lines all stay in the L1 cache. Whole vectors are best, then long ones."""

_UNTILED, _LINE = 200, 8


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
    """Cuts a long inner loop that jumps from line to line, where the next row uses those lines."""
    inner = loops[-1]
    if len(loops) < 2 or size_of(inner) <= _UNTILED:
        return loops, stores
    nodes = nodes_of(stores)
    is_transposed = any(
        abs(stride_of(index, inner)) >= _LINE > abs(stride_of(index, loops[-2])) > 0
        for index in _indices(nodes, "index", "load")
    )
    has_edges = any(stride_of(index, inner) for index in _indices(nodes, "clamp", "inside"))
    length = next((size for size in _TILES if not size_of(inner) % size), None)
    if not is_transposed or has_edges or length is None:
        return loops, stores
    tile = loop(max(each.data[0] for each in loops) + 1, size_of(inner) // length)
    short = loop(inner.data[0], length)
    place = as_node(weighted_sum([(as_index(tile), length), (as_index(short), 1)]))
    return [*loops[:-2], tile, loops[-2], short], rebuilt(stores, definitions={inner: place})
