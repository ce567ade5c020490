"""Elements of constant arrays. Most have a pattern, which saves storing and loading them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from funcgrad.compiler.loops.expressions import Node, constant, convert
from funcgrad.compiler.loops.indices import Point, as_node, load, offset, row_major, weighted_sum
from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Array, Var

Reader = Callable[[Point], Node]


def without_repeats(array: Array) -> np.ndarray:
    """The smallest array that broadcasts to the same bits."""
    array = unbroadcast(np.asarray(array))
    for axis in range(array.ndim):
        first = array[(slice(None),) * axis + (slice(1),)]
        second = array[(slice(None),) * axis + (slice(1, 2),)]
        if array.shape[axis] > 1 and _same(first, second) and _same(first, array):
            array = first
    return array


def _same(a: np.ndarray, b: np.ndarray) -> bool:
    if a.itemsize > 8:
        return a.shape == b.shape and a.tobytes() == b.tobytes()
    return bool((a.view(f"u{a.itemsize}") == b.view(f"u{b.itemsize}")).all())


class Literals:
    """The constants of one compiled function."""

    def __init__(self) -> None:
        self.arrays: dict[Var, np.ndarray] = {}
        """The constants that are in memory, each in C order."""
        self._stored: dict[int, tuple[Array, Var]] = {}
        self._readers: dict[int, tuple[Array, Reader]] = {}

    def stored(self, array: Array) -> Var:
        if id(array) not in self._stored:
            self._stored[id(array)] = array, (var := Var.like(array))
            self.arrays[var] = np.require(array, requirements=["C", "A"])
        return self._stored[id(array)][1]

    def element(self, array: Array, point: Point) -> Node:
        if all(type(index) is int for index in point):
            return constant(array[point] if point else array, array.dtype)
        if id(array) not in self._readers:
            self._readers[id(array)] = array, self._reader(without_repeats(array))
        return self._readers[id(array)][1](point)

    def _reader(self, array: np.ndarray) -> Reader:
        axes = [axis for axis, size in enumerate(array.shape) if size > 1]
        core = array.squeeze()
        read = self._core_reader(core)

        def reader(point: Point) -> Node:
            kept = tuple(point[axis] for axis in axes)
            is_fixed = all(type(index) is int for index in kept)
            return constant(core[kept], core.dtype) if is_fixed else read(kept)  # type: ignore[index]

        return reader

    def _core_reader(self, array: np.ndarray) -> Reader:
        if array.ndim == 1 and array.dtype.kind == "i" and np.abs(array[[0, -1]]).max() < 2**31:
            start, step = int(array[0]), int(array[1]) - int(array[0])
            if np.array_equal(array, start + step * np.arange(len(array))):  # An arange.
                return lambda at: convert(
                    as_node(weighted_sum([(at[0], step)], start)), array.dtype
                )
        if array.ndim == 2 and min(array.shape) > 4 and _same(array[1:, 1:], array[:-1, :-1]):
            # Constant along its diagonals, as identities and triangular masks are.
            diagonals = self.stored(np.concatenate([array[:0:-1, 0], array[0]]))
            corner = len(array) - 1
            return lambda at: load(diagonals, weighted_sum([(at[0], -1), (at[1], 1)], corner))
        return lambda at: load(self.stored(array), offset(at, row_major(array.shape)))
