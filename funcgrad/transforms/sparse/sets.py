"""Sets of inputs, each known by a number, so that an array of sets is just an array of integers.

Operations that only move elements can then run on the numbers, at NumPy's speed. Set 0 is empty
and set `j + 1` is input `j` alone. A large set is never copied into another: it is listed there by
its number, so `x - x.mean()` takes two entries a row, and only the final pattern is spelt out.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csgraph, csr_array, vstack

from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Shape
from funcgrad.transforms.sparse.capacity import require_room

ID = np.dtype(np.int32)

LARGE = 64
"""A set with more entries than this is listed by its number in the sets that contain it."""

_FEW = 32
_SAMPLES = 9
_ENTRIES_AT_ONCE = 1 << 24


def _boolean_matrix(rows: np.ndarray, columns: np.ndarray, shape: Shape) -> csr_array:
    return coo_array((np.ones(len(rows), bool), (rows, columns)), shape=shape).tocsr()


class Sets:
    """A table that only grows, laid out as the rows of a CSR matrix."""

    def __init__(self, inputs: int) -> None:
        require_room(inputs)
        self.inputs = inputs
        self.count = inputs + 1
        self.spelt_out_from = math.inf
        """Sets from this number on are always copied, so that a loop's sets can stop changing."""
        self._starts = np.concatenate([[0], np.arange(inputs + 1)]).astype(ID)
        self._entries = np.arange(1, inputs + 1, dtype=ID)

    def merge(self, arrays: Sequence[np.ndarray], shape: Shape) -> np.ndarray:
        """The elementwise union, broadcast to `shape`. Where it equals the first, it is that."""
        merged = functools.reduce(self._merge_two, [unbroadcast(np.asarray(x)) for x in arrays])
        return merged if merged.shape == shape else np.broadcast_to(merged, shape)

    def _merge_two(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        merged = np.where(a == 0, b, a)
        differ = (merged != b) & (b != 0)
        if differ.any():
            merged[differ] = self._unite_pairs(
                merged[differ], np.broadcast_to(b, merged.shape)[differ]
            )
        return merged

    def _unite_pairs(self, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """`unite` for groups of two. Their rows are merged, which is quicker than sorting them."""
        if 2 * len(a) <= _FEW:
            return self._unite_few([*range(len(a))] * 2, a.tolist() + b.tolist(), len(a))
        left, right = self._rows(a), self._rows(b)
        unions = left + right
        lengths = np.diff(unions.indptr)
        ids = np.where(lengths == np.diff(right.indptr), b, ID.type(0))
        return self._numbered(unions, np.where(lengths == np.diff(left.indptr), a, ids))

    def includes(self, a: np.ndarray, b: np.ndarray) -> bool:
        """Whether each set of `a` is sure to contain its counterpart in `b`."""
        return bool((self.merge([a, b], a.shape) == a).all())

    def reduce(self, ids: np.ndarray, axes: Sequence[int]) -> np.ndarray:
        """The unions over `axes`, which are kept with length 1."""
        axes = [axis % ids.ndim for axis in axes]
        shape = tuple(1 if axis in axes else size for axis, size in enumerate(ids.shape))
        if not ids.size:
            return np.zeros(shape, ID)
        ids = unbroadcast(ids)
        kept = tuple(1 if axis in axes else size for axis, size in enumerate(ids.shape))
        count = math.prod(kept)
        groups = np.broadcast_to(np.arange(count, dtype=ID).reshape(kept), ids.shape)
        return np.broadcast_to(self.unite(groups.ravel(), ids.ravel(), count).reshape(kept), shape)

    def unite(self, groups: np.ndarray, members: np.ndarray, count: int) -> np.ndarray:
        """For each of `count` groups the union of its members: one of them, if it can be."""
        if len(members) <= _FEW:
            return self._unite_few(groups.tolist(), members.tolist(), count)
        starts, entries = self._listed(members)
        sizes = np.diff(starts)
        unions = _boolean_matrix(np.repeat(groups, sizes), entries, (count, self.count))
        ids = np.zeros(count, ID)
        # Backwards, so that the first member that is the whole union is written last.
        whole = np.flatnonzero(sizes == np.diff(unions.indptr)[groups])[::-1]
        ids[groups[whole]] = members[whole]
        return self._numbered(unions, ids)

    def _unite_few(self, groups: list[int], members: list[int], count: int) -> np.ndarray:
        """`unite` for the steps of a loop, where making SciPy's matrices would take longest."""
        by_group: dict[int, dict[int, Any]] = {}
        for group, member in zip(groups, members, strict=True):
            entries = self._entries[self._starts[member] : self._starts[member + 1]]
            by_number = len(entries) > LARGE and member < self.spelt_out_from
            by_group.setdefault(group, {})[member] = [member] if by_number else entries.tolist()
        ids = np.zeros(count, ID)
        for group, parts in by_group.items():
            union = sorted(set().union(*parts.values()))
            whole = [member for member, part in parts.items() if len(part) == len(union)]
            ids[group] = (whole or self._append(np.array([len(union)]), np.array(union)))[0]
        return ids

    def _numbered(self, unions: csr_array, ids: np.ndarray) -> np.ndarray:
        """Fills the zeros in `ids` with new numbers for those rows of `unions`."""
        lengths = np.diff(unions.indptr)
        is_new = (ids == 0) & (lengths > 0)
        entries = unions.indices if is_new.all() else unions.indices[np.repeat(is_new, lengths)]
        ids[is_new] = self._append(lengths[is_new], entries)
        return ids

    def _sizes(self, ids: np.ndarray) -> np.ndarray:
        return self._starts[1:].take(ids) - self._starts.take(ids)

    def _listed(self, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Where each set starts in a list of them all, and that list, with large sets by number."""
        sizes = self._sizes(ids)
        by_number = np.flatnonzero((sizes > LARGE) & (ids < self.spelt_out_from))
        sizes[by_number] = 1
        require_room(int(self._starts[self.count]) + int(sizes.sum(dtype=np.int64)))
        starts = np.zeros(len(ids) + 1, ID)
        np.cumsum(sizes, out=starts[1:])
        places = np.repeat(self._starts.take(ids) - starts[:-1], sizes)
        places += np.arange(len(places), dtype=ID)
        entries = self._entries.take(places)
        entries[starts[by_number]] = ids[by_number]
        return starts, entries

    def _rows(self, ids: np.ndarray) -> csr_array:
        starts, entries = self._listed(ids)
        return csr_array((np.ones(len(entries), bool), entries, starts), (len(ids), self.count))

    def _append(self, lengths: np.ndarray, entries: np.ndarray) -> np.ndarray:
        first, used = self.count, int(self._starts[self.count])
        require_room(used + len(entries))
        self._starts = _extended(self._starts, first + 1, used + np.cumsum(lengths))
        self._entries = _extended(self._entries, used, entries)
        self.count += len(lengths)
        return np.arange(first, self.count, dtype=ID)

    def pattern(self, ids: np.ndarray) -> csr_array:
        """A boolean matrix with a sorted row for each of `ids`, and a column for each input."""
        used = int(self._starts[self.count])
        arrays = np.ones(used, bool), self._entries[:used], self._starts[: self.count + 1]
        table, first = csr_array(arrays, shape=(self.count, self.count)), self.inputs + 1
        sizes = self._sizes(ids)
        is_large = sizes > LARGE
        require_room(int(sizes.sum(dtype=np.int64)))
        rows = table[ids]
        if rows.indices.max(initial=0) >= first:
            self._refuse_early(table, ids[is_large | (np.diff(rows[:, first:].indptr) > 0)])
            return self._spelt_out(table[first:], rows)
        return csr_array((rows.data, rows.indices - 1, rows.indptr), shape=(len(ids), self.inputs))

    def _refuse_early(self, table: csr_array, ids: np.ndarray) -> None:
        """Half of the rows have at least the median size, which a few of them estimate."""
        if len(ids) * self.inputs > _ENTRIES_AT_ONCE:
            sample = ids[np.linspace(0, len(ids) - 1, _SAMPLES).astype(int)]
            graph = table.astype(float)
            reached = [csgraph.breadth_first_order(graph, x, True, False) for x in sample]
            sizes = [np.count_nonzero(found <= self.inputs) for found in reached]
            require_room(int(np.median(sizes)) * (len(ids) // 2))

    def _spelt_out(self, definitions: csr_array, rows: csr_array) -> csr_array:
        """Replaces the numbers of sets by their entries, until only inputs are left."""
        first, sizes = self.inputs + 1, np.diff(definitions.indptr).astype(np.int64)
        found, pending = rows[:, 1:first], []
        seen = frontier = rows[:, first:]
        while frontier.nnz:
            reached = _bounded_product(frontier, definitions, sizes)
            pending.append(reached[:, 1:first].tocoo())
            frontier = reached[:, first:] > seen
            seen = seen + frontier
            if not frontier.nnz or sum(part.nnz for part in pending) > found.nnz:
                places = np.concatenate([part.coords for part in pending], axis=1)
                found, pending = found + _boolean_matrix(*places, shape=found.shape), []  # type: ignore[misc]
                require_room(found.nnz)
        found.sort_indices()
        return found


def _bounded_product(left: csr_array, right: csr_array, sizes: np.ndarray) -> csr_array:
    """`left @ right` a few rows at a time, so that too large a result is refused and not made."""
    blocks = (np.cumsum(left @ sizes) // _ENTRIES_AT_ONCE).astype(np.int64)
    edges = [0, *(np.flatnonzero(np.diff(blocks)) + 1), left.shape[0]]
    parts = []
    for start, stop in zip(edges, edges[1:], strict=False):
        parts.append(left[start:stop] @ right)
        require_room(sum(part.nnz for part in parts))
    return vstack(parts, format="csr")


def _extended(array: np.ndarray, used: int, more: np.ndarray) -> np.ndarray:
    """`array` with `more` after its first `used` items. Its length doubles when it is full."""
    if used + len(more) > len(array):
        larger = np.empty(2 * (used + len(more)), ID)
        larger[:used] = array[:used]
        array = larger
    array[used : used + len(more)] = more
    return array
