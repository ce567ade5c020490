"""Methods that move the entries of a sparse matrix, and the adding up of repeated ones."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.ir import Array, Var
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import scatter
from funcgrad.scipy.sparse._storage import (
    Ledger,
    Sparse,
    adopted,
    become,
    dense,
    numbered,
    plain,
    stored,
    to_user,
    twin,
    with_data,
)

Coordinates = Sequence[np.ndarray]


def triplets(matrix: Sparse) -> tuple[Coordinates, Array]:
    """The indices and the values of the entries, less those that are constant zeros."""
    numbering, numbers = numbered(matrix)
    numbers = numbers.tocoo()
    if not numbers.data.all():
        numbers.eliminate_zeros()
    coordinates = [index.astype(np.int64) for index in numbers.coords]
    return coordinates, numbering.values(numbers.data, matrix.dtype)


def structure(matrix: Sparse) -> Sparse:
    """SciPy's boolean matrix of the entries that may differ from 0."""
    if matrix.format in ("lil", "dok"):
        return numbered(matrix)[1].astype(bool)
    values = dense(stored(matrix))
    return twin(matrix, np.ones(values.shape, bool) if isinstance(values, Tracer) else values != 0)


def look_up(numbers: Sparse, coordinates: Coordinates) -> np.ndarray:
    """The elements of a plain matrix at these places."""
    if not len(coordinates[0]):
        return np.zeros(0, numbers.dtype)
    if numbers.ndim == 1:
        numbers = numbers.reshape((1, -1))
        coordinates = np.zeros_like(coordinates[0]), coordinates[0]
    compressed = numbers if numbers.format in ("csr", "csc") else numbers.tocsr()
    return np.asarray(compressed[tuple(coordinates)]).ravel()


def summed(values: Array, places: Coordinates, shape: tuple[int, ...]) -> Array:
    return scatter(zeros_like(Var(shape, values.dtype)), values, *places, add=True)


def assembled(pattern: Sparse, coordinates: Coordinates, values: Array) -> Sparse:
    """The matrix with the pattern of a csr or csc one, in which values at one place add up."""
    places = look_up(twin(pattern, np.arange(pattern.nnz, dtype=np.int64)), coordinates)
    return with_data(pattern, to_user(summed(values, [places], (pattern.nnz,))))


def without_repeats(matrix: Sparse, format: str | None = None) -> Sparse:
    """The matrix itself if no place has two entries. Otherwise a new one, perhaps in `format`."""
    if getattr(matrix, "has_canonical_format", True):
        return matrix
    everywhere = twin(matrix, np.ones(matrix.data.shape, bool))
    pattern = everywhere.asformat("csc" if (format or matrix.format) == "csc" else "csr")
    pattern.sum_duplicates()
    if pattern.nnz == matrix.nnz:
        return matrix
    return assembled(pattern, *triplets(matrix)).asformat(format or matrix.format)


def moved(matrix: Sparse, move: Callable[[Sparse], Any]) -> Any:
    """`move(matrix)`, for a function of SciPy's that does no arithmetic on the entries."""
    numbering, numbers = numbered(matrix)
    if (out := move(numbers)) is numbers:
        return matrix
    result = numbering.result(out, matrix.dtype)
    if sparse.issparse(out) and is_shared(stored(out), stored(numbers)):
        result.data = stored(matrix)
    return result


def is_shared(numbers: Any, originals: Any) -> bool:
    """Whether SciPy kept the array of entries as it was, so that a write shows in both."""
    if not all(type(x) is np.ndarray and x.dtype == np.int64 for x in (numbers, originals)):
        return False
    return numbers.shape == originals.shape and np.may_share_memory(numbers, originals)


def _moving(name: str, *, adds_repeats: bool, format: str | None = None) -> Callable[..., Any]:
    def method(self: Sparse, *args: Any, **kwargs: Any) -> Any:
        if adds_repeats and self.format != format:
            self = without_repeats(self, format)
        options = {key: plain(value) for key, value in kwargs.items()}
        return moved(self, lambda numbers: getattr(numbers, name)(*plain(args), **options))

    return method


def _change(matrix: Sparse, name: str, *args: Any, new: int | None = None) -> None:
    """Calls a method that works in place. Argument number `new` holds entries to write."""
    if type(stored(matrix)) is not Ledger and (merged := without_repeats(matrix)) is not matrix:
        become(matrix, merged)
    numbering, numbers = numbered(matrix)
    before = stored(numbers)
    arguments = [numbering.of(_as_entries(x)) if n == new else plain(x) for n, x in enumerate(args)]
    getattr(numbers, name)(*arguments)
    changed = numbering.result(numbers, matrix.dtype)
    if new is not None and type(stored(matrix)) is TracedArray and is_shared(numbers.data, before):
        stored(matrix)[...] = changed.data
        changed.data = stored(matrix)
    become(matrix, changed)


def _as_entries(value: Any) -> Any:
    return without_repeats(adopted(value)) if sparse.issparse(value) else dense(value)


def _rows(self: Sparse) -> Iterator[Any]:
    numbering, numbers = numbered(without_repeats(self))
    return (numbering.result(row, self.dtype) for row in numbers)


def _eliminate_zeros(self: Sparse) -> None:
    """A traced entry stays even where its value is 0, since its derivative need not be."""
    if not isinstance(values := dense(stored(self)), Tracer):
        self.data = np.array(values)
        self.eliminate_zeros()


_KEEPING_REPEATS = ("copy", "reshape", "tocoo", "transpose")
_ADDING_REPEATS = ("__getitem__", "diagonal", "getcol", "getrow", "sorted_indices")

METHODS: dict[str, Callable[..., Any]] = {
    **{name: _moving(name, adds_repeats=False) for name in _KEEPING_REPEATS},
    **{name: _moving(name, adds_repeats=True) for name in _ADDING_REPEATS},
    **{
        f"to{format}": _moving(f"to{format}", adds_repeats=True, format=format)
        for format in ("csr", "csc")
    },
    **{f"to{to}": _moving(f"to{to}", adds_repeats=True) for to in ("bsr", "dia", "dok", "lil")},
    "__iter__": _rows,
    "__setitem__": lambda self, key, value: _change(self, "__setitem__", key, value, new=1),
    "setdiag": lambda self, values, k=0: _change(self, "setdiag", values, k, new=0),
    "resize": lambda self, *shape: _change(self, "resize", *shape),
    "sort_indices": lambda self: _change(self, "sort_indices"),
    "sum_duplicates": lambda self: _change(self, "sum_duplicates"),
    "eliminate_zeros": _eliminate_zeros,
    "prune": lambda self: None,
    "check_format": lambda self, *args, **kwargs: structure(self).check_format(*args, **kwargs),
    "getnnz": lambda self, axis=None: numbered(self)[1].getnnz(axis),
}
