"""Where the entries of a sparse matrix lie. A pattern is a static parameter of an equation."""

from __future__ import annotations

import copy
import functools
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

from funcgrad.core.errors import StructureError, explain

_SAMPLES = 64

_arrays: weakref.WeakValueDictionary[Hashable, np.ndarray] = weakref.WeakValueDictionary()
_patterns: weakref.WeakValueDictionary[Hashable, Pattern] = weakref.WeakValueDictionary()


def same_bits(a: np.ndarray, b: np.ndarray) -> bool:
    """For vectors. Unlike `==`, it finds a NaN equal to itself."""
    if a is b or a.shape != b.shape or a.dtype != b.dtype:
        return a is b
    words = f"u{min(a.itemsize, 8)}"
    return bool((np.ascontiguousarray(a).view(words) == np.ascontiguousarray(b).view(words)).all())


def interned(vector: np.ndarray) -> np.ndarray:
    """A read-only copy, shared with the earlier copies of equal vectors that are still in use.

    A loop that multiplies by one matrix a thousand times then holds that matrix once.
    """
    key = vector.dtype, len(vector), vector[:: len(vector) // _SAMPLES + 1].tobytes()
    known = _arrays.get(key)
    if known is None or not same_bits(known, vector):
        known = np.array(vector)
        known.setflags(write=False)
        _arrays[key] = known
    return known


class Pattern:
    """Compressed rows, as in SciPy's csr format. Columns may be out of order, and may repeat.

    Make one with `pattern_of`.
    """

    def __init__(self, shape: tuple[int, int], indptr: np.ndarray, indices: np.ndarray) -> None:
        is_ordered = indptr[0] == 0 and indptr[-1] == len(indices) and np.all(np.diff(indptr) >= 0)
        if not is_ordered or indices.min(initial=0) < 0 or indices.max(initial=-1) >= shape[1]:
            problem = "uses a sparse matrix whose `indices` or `indptr` do not fit its shape"
            raise StructureError(explain(problem, "Its check_format() method says what is wrong."))
        self.shape, self.indptr, self.indices = shape, indptr, indices

    @functools.cached_property
    def rows(self) -> np.ndarray:
        return np.repeat(np.arange(self.shape[0], dtype=np.int64), np.diff(self.indptr))

    @functools.cached_property
    def columns(self) -> np.ndarray:
        return self.indices.astype(np.int64, copy=False)

    def coordinates(self, transposed: bool) -> tuple[np.ndarray, np.ndarray]:
        """The row and the column of each entry, in the matrix or in its transpose."""
        return (self.columns, self.rows) if transposed else (self.rows, self.columns)

    @functools.cached_property
    def _blanks(self) -> tuple[Any, Any]:
        from scipy.sparse import csr_array

        zeros = np.broadcast_to(0.0, self.indices.shape)
        blank = csr_array((zeros, self.indices, self.indptr), self.shape)
        return blank, blank.T

    def matrix(self, entries: np.ndarray, transposed: bool = False) -> Any:
        """SciPy's matrix with these entries, or its transpose. It shares their memory."""
        matrix = copy.copy(self._blanks[transposed])  # The constructor would check them again.
        matrix.data = entries
        return matrix

    def __hash__(self) -> int:
        return hash((self.shape, len(self.indices)))

    def __eq__(self, other: object) -> bool:
        if type(other) is not Pattern or self.shape != other.shape:
            return False
        return same_bits(self.indptr, other.indptr) and same_bits(self.indices, other.indices)

    def __repr__(self) -> str:
        return f"<{self.shape[0]}x{self.shape[1]}, {len(self.indices)} entries>"

    def __reduce__(self) -> tuple[Any, ...]:
        return pattern_of, (self.shape, self.indptr, self.indices)


def pattern_of(shape: tuple[int, int], indptr: np.ndarray, indices: np.ndarray) -> Pattern:
    dtype = np.int32 if max(*shape, len(indices)) < 2**31 else np.int64
    indptr, indices = (interned(x.astype(dtype, copy=False)) for x in (indptr, indices))
    shape = int(shape[0]), int(shape[1])
    key = shape, id(indptr), id(indices)  # The pattern keeps both alive, so their ids stay theirs.
    if (pattern := _patterns.get(key)) is None:
        pattern = _patterns[key] = Pattern(shape, indptr, indices)
    return pattern


def sorted_pattern(
    shape: tuple[int, int], rows: np.ndarray, columns: np.ndarray
) -> tuple[Pattern, np.ndarray]:
    """The pattern of entries in any order, and the order in which it wants them."""
    order = np.argsort(rows, kind="stable")
    indptr = np.concatenate([[0], np.cumsum(np.bincount(rows, minlength=shape[0]))])
    return pattern_of(shape, indptr, columns[order]), order
