"""Where a view's elements lie in the array that owns them, to reach a few without the rest."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.index_keys import entries_of
from funcgrad.arrays.indexing import Selection, select_from
from funcgrad.core.ir import Shape, Value
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.shapes import reshape


class Placement(NamedTuple):
    """Element `index` of the view is number `offset + index @ steps` of the owner, in C order."""

    owner: Shape
    shape: Shape
    offset: int
    steps: tuple[int, ...]

    @classmethod
    def of(cls, view: np.ndarray, owner: np.ndarray) -> Placement | None:
        """From NumPy's own view of a blank array in C order."""
        if view.dtype != owner.dtype or not np.may_share_memory(view, owner):
            return None
        offset = (view.ctypes.data - owner.ctypes.data) // owner.itemsize
        return cls(owner.shape, view.shape, offset, tuple(n // view.itemsize for n in view.strides))

    def owners_key(self, key: Any, most: int) -> tuple[Value, ...] | None:
        """The key that picks from the owner what `key` picks from the view.

        None if that is more than `most` elements, or depends on traced values.
        """
        entries = entries_of(key, self.shape)
        if not all(_is_plain(entry) for entry in entries):
            return None
        selection = select_from(entries, self.shape)
        if not 0 < math.prod(selection.shape) <= most:
            return None
        return np.unravel_index(reshape(self._numbers(selection), selection.shape), self.owner)

    def _numbers(self, selection: Selection) -> Value:
        index: Any
        numbers: Any = np.int64(self.offset)
        for index, size, step in zip(selection.indices, self.shape, self.steps, strict=False):
            numbers = numbers + index % size * step
        for axis in range(len(selection.indices), len(self.shape)):
            part = range(self.shape[axis])
            taken = part if selection.key is None else part[selection.key[axis]]
            index = taken if type(taken) is int else np.arange(taken.start, taken.stop, taken.step)  # type: ignore[union-attr]
            numbers = np.add.outer(numbers, index * self.steps[axis])
        return numbers


def _is_plain(entry: Any) -> bool:
    if entry is None or entry is ... or type(entry) in (int, slice):
        return True
    return hasattr(entry, "dtype") and not isinstance(entry, Tracer) and bool(entry.shape)
