"""How a sparse matrix holds traced entries.

It is an instance of our subclass of SciPy's class, with SciPy's own index arrays, whose `data` is a
traced array. To move entries about, SciPy's code runs on a twin in which each entry is replaced by
a number that says where it came from. The numbers in the result then pick the traced values.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np
from scipy import sparse

from funcgrad.arrays.matrices import TracedMatrix, as_array, as_matrix
from funcgrad.arrays.traced_array import TracedArray, contents, unwrap, wrap
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.primitives.casts import cast
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import asarray, concatenate, reshape
from funcgrad.scipy.sparse._journalling import made, up_to_date

Sparse: TypeAlias = Any
"""A sparse matrix or array, of SciPy's class or of ours."""

OURS: dict[type, type] = {}
"""From each of SciPy's classes to our subclass."""

_INCREMENTAL = {"lil": "data", "dok": "_dict"}
"""The formats that hold their entries one by one, and the attribute in which they do."""

_PLACE_BITS = 32


def scipy_class(matrix: Sparse, format: str | None = None) -> Any:
    kind = "array" if isinstance(matrix, sparse.sparray) else "matrix"
    return getattr(sparse, f"{format or matrix.format}_{kind}")


def recast(matrix: Sparse, cls: Any, **changes: Any) -> Sparse:
    """An object of another class of the same format, which shares the arrays of `matrix`."""
    new = made(cls.__new__(cls))
    vars(new).update(vars(matrix), **changes)
    return new


def adopted(result: Any) -> Any:
    """A result of SciPy's in a class whose operators and methods will accept traced values."""
    return recast(result, OURS[type(result)]) if type(result) in OURS else result


def with_data(matrix: Sparse, data: Any) -> Sparse:
    """A matrix with a copy of the pattern of `matrix`, and the user's array `data`."""
    copied = {name: x.copy() for name, x in vars(matrix).items() if name in ("indices", "indptr")}
    if matrix.format == "coo":
        copied["coords"] = tuple(index.copy() for index in matrix.coords)
    return recast(matrix, OURS[scipy_class(matrix)], **copied, data=data)


def twin(matrix: Sparse, data: np.ndarray) -> Sparse:
    """The same in SciPy's own class, for SciPy's code to work on."""
    return recast(with_data(matrix, data), scipy_class(matrix))


def to_user(values: Array) -> Any:
    """Entries as a matrix's `data`, which is traced only if it has to be."""
    return wrap(values, ordered=True) if isinstance(values, Tracer) else np.array(values)


def stored(matrix: Sparse) -> Any:
    """Its `data`, or what a lil or dok matrix has in place of that."""
    return up_to_date(vars(matrix)[_INCREMENTAL.get(matrix.format, "data")])


def is_held(matrix: Sparse) -> bool:
    """Whether the entries are in a form that SciPy's own code cannot read."""
    return type(stored(matrix)) in (TracedArray, Ledger)


def is_traced(value: Any) -> bool:
    """Whether an argument, perhaps a nested list, holds more than constants."""
    kind = type(value)
    if kind is TracedArray:
        return isinstance(contents(value), Tracer)
    if kind is list or kind is tuple:
        return any(map(is_traced, value))
    if kind is np.ndarray:
        return value.dtype.kind == "O" and is_traced(value.tolist())
    return kind is TracedMatrix or (sparse.issparse(value) and is_held(value))


def plain(value: Any, problem: str = "needs the pattern of a sparse matrix") -> Any:
    """An argument that SciPy can read: the values of traced arrays, without derivatives."""
    kind = type(value)
    if kind is TracedArray:
        fix = "Only the entries of a sparse matrix can be unknown. Its pattern must be constant."
        known = concrete(contents(value), problem, fix)
        return np.array(known) if known.shape else known.item() if value._weak else known
    if kind is list or kind is tuple:
        return kind([plain(item, problem) for item in value])
    if kind is slice:
        return slice(*plain([value.start, value.stop, value.step], problem))
    if sparse.issparse(value) and is_held(value):
        source = value.tocsr() if value.format in _INCREMENTAL else value
        return twin(source, np.array(plain(stored(source), problem))).asformat(value.format)
    return value


def dense(value: Any) -> Array:
    """The immutable contents of a dense argument."""
    return asarray(unwrap(as_array(value)))


class Numbering:
    """Gives every element of some arrays a number, and finds the elements again. 0 is a zero."""

    def __init__(self) -> None:
        self.parts: list[Array] = [np.zeros(1, bool)]

    def of(self, value: Any) -> Any:
        """A sparse matrix, an array or a nested list of them, with numbers for its entries."""
        if value is None:
            return None
        if type(value) is np.ndarray and value.dtype.kind == "O":
            value = value.tolist()
        if type(value) in (list, tuple):
            return [self.of(item) for item in value]
        if not sparse.issparse(value):
            return self._numbers(dense(value))
        if value.format in _INCREMENTAL:
            return self.of(adopted(value).tocsr()).asformat(value.format)
        return twin(value, self._numbers(dense(stored(value))))

    def _numbers(self, values: Array) -> Any:
        first = len(self.parts) << _PLACE_BITS
        self.parts.append(reshape(values, (values.size,)))
        numbers = np.arange(first, first + values.size, dtype=np.int64).reshape(values.shape)
        return (numbers if isinstance(values, Tracer) else numbers * (values != 0))[()]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.result_type(*{part.dtype for part in self.parts})

    def values(self, numbers: Any, dtype: Any) -> Array:
        numbers = np.asarray(numbers, np.int64)
        owners, places = numbers >> _PLACE_BITS, numbers & ((1 << _PLACE_BITS) - 1)
        if not numbers.any():
            return np.zeros(numbers.shape, dtype)[()]
        if (first := owners.min()) == owners.max():
            source = cast(self.parts[first], dtype)
        else:
            used, which = np.unique(owners, return_inverse=True)
            source, starts = _joined([self.parts[n] for n in used], dtype)
            places = places + starts[which]
        if places.size == source.size and np.array_equal(places.ravel(), np.arange(source.size)):
            return reshape(source, places.shape) if places.shape else source[0]
        return gather(source, places[()])

    def result(self, numbers: Any, dtype: Any) -> Any:
        """What SciPy made of the numbers, with the entries in their places."""
        if not sparse.issparse(numbers):
            values = self.values(numbers, dtype)
            return as_matrix(values) if type(numbers) is np.matrix else wrap(values, ordered=True)
        cls = OURS[scipy_class(numbers)]
        if numbers.format not in _INCREMENTAL:
            return recast(numbers, cls, data=to_user(self.values(numbers.data, dtype)))
        ledger = {_INCREMENTAL[numbers.format]: Ledger(self, numbers)}
        return recast(numbers, cls, **ledger, dtype=np.dtype(dtype))


def _joined(parts: Sequence[Array], dtype: Any) -> tuple[Array, np.ndarray]:
    """The parts in one vector, with the constants first and merged, and where each starts."""
    order = sorted(range(len(parts)), key=lambda n: isinstance(parts[n], Tracer))
    starts = np.empty(len(parts), np.int64)
    starts[order] = [0, *itertools.accumulate(parts[n].size for n in order[:-1])]
    constants = [cast(part, dtype) for part in parts if not isinstance(part, Tracer)]
    traced = [cast(part, dtype) for part in parts if isinstance(part, Tracer)]
    return concatenate([np.concatenate(constants), *traced] if constants else traced, 0), starts


class Ledger:
    """Takes the place of the entries of a lil or dok matrix, so that a write costs only its size.

    The twin stays, and each write numbers one more array.
    """

    def __init__(self, numbering: Numbering, numbers: Sparse) -> None:
        self.numbering, self.numbers = numbering, numbers

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        problem = "reads the lists or the dict inside a lil or dok matrix that has traced entries"
        raise UnsupportedError(explain(problem, "Index the matrix, or convert it with .tocsr()."))

    __getitem__ = __setitem__ = __iter__ = __len__ = __array__ = items = values = _refuse


def numbered(matrix: Sparse) -> tuple[Numbering, Sparse]:
    if type(ledger := stored(matrix)) is Ledger:
        return ledger.numbering, ledger.numbers
    numbering = Numbering()
    if matrix.format in _INCREMENTAL:
        source = recast(matrix, scipy_class(matrix)).tocsr()
        return numbering, numbering.of(source).asformat(matrix.format)
    return numbering, numbering.of(matrix)


def become(matrix: Sparse, new: Sparse) -> None:
    matrix.__dict__.update(vars(new))
