"""Elementwise arithmetic and reductions on sparse matrices, with SciPy's kinds of result."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from funcgrad.arrays.matrices import as_matrix
from funcgrad.arrays.registry import normalize_axes, unsupported_option
from funcgrad.arrays.traced_array import TracedArray, wrap
from funcgrad.core.dispatch import implementation
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import broadcast_to, reshape
from funcgrad.scipy.sparse._products import matmul, rmatmul
from funcgrad.scipy.sparse._rearranging import (
    Coordinates,
    look_up,
    structure,
    summed,
    triplets,
    without_repeats,
)
from funcgrad.scipy.sparse._storage import (
    Sparse,
    adopted,
    become,
    dense,
    is_traced,
    numbered,
    plain,
    scipy_class,
    stored,
    to_user,
    with_data,
)

_ZERO_AT_ZERO = """arcsin arcsinh arctan arctanh ceil deg2rad expm1 floor log1p rad2deg rint sign
    sin sinh sqrt tan tanh trunc"""


def _is_scalar(value: Any) -> bool:
    return not sparse.issparse(value) and np.ndim(value) == 0


def mapped(matrix: Sparse, function: Callable[[Any], Any], *, is_linear: bool = False) -> Sparse:
    """Applies a function that keeps 0 at 0 to the entries, which it gets as the user's array.

    Entries at one place are added up first, unless `is_linear`.
    """
    if matrix.format in ("lil", "dok"):
        return mapped(matrix.tocsr(), function).asformat(matrix.format)
    matrix = matrix if is_linear else without_repeats(matrix)
    return with_data(matrix, to_user(dense(function(stored(matrix)))))


def _dense_result(matrix: Sparse, values: Array) -> Any:
    return as_matrix(values) if isinstance(matrix, sparse.spmatrix) else wrap(values, ordered=True)


def _whole(matrix: Sparse) -> Array:
    coordinates, values = triplets(matrix)
    return summed(values, coordinates, matrix.shape)


def _toarray(self: Sparse, order: Any = None, out: Any = None) -> Any:
    if out is None:
        return wrap(_whole(self), ordered=order == "C" or (not order and self.format != "csc"))
    out[...] = wrap(_whole(self))
    return out


def _sampled(operand: Any, coordinates: Coordinates) -> Array:
    """The elements at these places of what a sparse or dense operand broadcasts to."""
    operand = operand if sparse.issparse(operand) else dense(operand)
    own = zip(coordinates[len(coordinates) - operand.ndim :], operand.shape, strict=True)
    places = [index.astype(np.int64) * (size > 1) for index, size in own]
    if not sparse.issparse(operand):
        return gather(operand, *places) if places else operand
    numbering, numbers = numbered(without_repeats(operand, "csr"))
    return numbering.values(look_up(numbers, places), operand.dtype)


def _combined(pattern: Sparse, function: Callable[..., Array], *operands: Any) -> Sparse:
    """The matrix that has `function(*operands)` at the places of `pattern`."""
    held = pattern if pattern.format in ("csr", "csc", "coo") else pattern.tocsr()
    coordinates = held.tocoo().coords
    values = function(*[_sampled(operand, coordinates) for operand in operands])
    return with_data(held, to_user(values)).asformat(pattern.format)


def _require_same_shape(self: Sparse, other: Any) -> None:
    if self.shape != other.shape:
        problem = f"combines sparse matrices of inconsistent shapes, {self.shape} and {other.shape}"
        raise StructureError(explain(problem, "Give them one shape, with `shape=` if need be."))


def _on_union(function: Callable[[Any, Any], Any], *, reflected: bool = False) -> Any:
    """Addition and its kin, whose result has an entry wherever either operand has."""

    def apply(own: Any, other: Any) -> Any:
        return function(other, own) if reflected else function(own, other)

    def method(self: Sparse, other: Any) -> Any:
        if sparse.issparse(other):
            _require_same_shape(self, other := adopted(other))
            sides = structure(self), structure(other)
            pattern = sides[1] + sides[0] if reflected else sides[0] + sides[1]
            return _combined(pattern, apply, self, other)
        if not _is_scalar(other):
            return _dense_result(self, apply(_whole(self), broadcast_to(dense(other), self.shape)))
        if is_traced(other) or apply(0, plain(other)) != 0:
            problem = f"uses {function.__name__} with a scalar, which would fill a sparse matrix"
            fix = "Apply it to `.data` or `.toarray()`, or use a multiple of the identity."
            raise NotImplementedError(explain(problem, fix))
        return mapped(self, lambda data: apply(data, other))

    return method


def compared(test: Callable[[Any, Any], Any], self: Sparse, other: Any) -> Sparse | None:
    """For a strict comparison. None unless it is false wherever nothing is stored."""
    if sparse.issparse(other) and other.shape == self.shape:
        outcome = _combined(structure(self) + structure(other), test, self, adopted(other))
    elif _is_scalar(other) and not is_traced(other) and not test(0, plain(other)):
        outcome = mapped(self, lambda data: test(data, other))
    else:
        return None
    known = plain(
        outcome if outcome.format == "csc" else outcome.tocsr(), "compares sparse matrices"
    )
    known.eliminate_zeros()
    return adopted(known)


def _multiply(self: Sparse, other: Any) -> Any:
    if _is_scalar(other):
        return mapped(self, lambda data: data * other, is_linear=True)
    if sparse.issparse(other):
        other = adopted(other)
        pattern = structure(self).multiply(structure(other))
    else:
        pattern = structure(without_repeats(self)).multiply(np.ones(dense(other).shape, bool))
    if not sparse.issparse(pattern):
        return wrap(_whole(self) * dense(other))
    return _combined(pattern, operator.mul, self, other)


def _times(reflected: bool) -> Callable[[Sparse, Any], Any]:
    def method(self: Sparse, other: Any) -> Any:
        leader = other if reflected and sparse.issparse(other) else self
        if isinstance(leader, sparse.sparray) or _is_scalar(other):
            return _multiply(adopted(leader), self if leader is other else other)
        return rmatmul(self, other) if reflected else matmul(self, other)

    return method


def _divide(self: Sparse, other: Any) -> Any:
    if sparse.issparse(other):
        _require_same_shape(self, other)
        return _dense_result(self, _whole(self) / _whole(adopted(other)))
    if not _is_scalar(other):
        return _multiply(self, wrap(1 / dense(other)))
    widened = self.astype(np.float64) if np.can_cast(self.dtype, np.float64) else self
    return _multiply(widened, 1 / other)


def _scale_in_place(invert: bool) -> Callable[[Sparse, Any], Any]:
    def method(self: Sparse, other: Any) -> Any:
        if not _is_scalar(other):
            return NotImplemented
        factor = 1 / other if invert else other
        if type(data := stored(self)) is TracedArray:
            data *= factor
        else:
            scaled = _multiply(self, factor)
            become(self, scaled.astype(self.dtype, casting="same_kind"))
        return self

    return method


def _power(self: Sparse, n: Any, dtype: Any = None) -> Sparse:
    if not _is_scalar(n) or (not is_traced(n) and not n):
        problem = "raises a sparse matrix to a power that is 0 or not a scalar"
        raise NotImplementedError(explain(problem, "Use `.toarray() ** n`."))
    source = self.tocsr() if self.format == "dia" else self  # Its padding is no entry.
    return mapped(source, lambda data: data.astype(dtype or data.dtype) ** n).asformat(self.format)


def _astype(self: Sparse, dtype: Any, casting: str = "unsafe", copy: bool = True) -> Sparse:
    if self.dtype == dtype:
        return self.copy() if copy else self
    return mapped(self, lambda data: data.astype(dtype, casting=casting))


def _kept_axis(matrix: Sparse, axis: Any) -> int | None:
    kept = [n for n in range(matrix.ndim) if n not in normalize_axes(axis, matrix.ndim)]
    if len(kept) > 1:
        raise unsupported_option(scipy_class(matrix), "a reduction that leaves several axes")
    return kept[0] if kept else None


def _as_line(matrix: Sparse, values: Array, kept: int) -> Array:
    if isinstance(matrix, sparse.sparray):
        return values
    return reshape(values, (1, len(values)) if kept else (len(values), 1))


def _sum(self: Sparse, axis: Any = None, dtype: Any = None, out: None = None) -> Any:
    if out is not None:
        raise unsupported_option(scipy_class(self).sum, "out=")
    coordinates, values = triplets(self)
    values = cast(values, dtype or np.zeros(0, self.dtype).sum().dtype)
    if (kept := _kept_axis(self, axis)) is None:
        return wrap(np.sum(values))
    totals = summed(values, [coordinates[kept]], (self.shape[kept],))
    return _dense_result(self, _as_line(self, totals, kept))


def _mean(self: Sparse, axis: Any = None, dtype: Any = None, out: None = None) -> Any:
    count = math.prod(self.shape[n] for n in normalize_axes(axis, self.ndim))
    return _sum(_multiply(self, 1 / count), axis, dtype, out)


def _extreme(ufunc: np.ufunc, reduce: Any, start: float) -> Callable[..., Any]:
    def method(self: Sparse, axis: Any = None, out: None = None) -> Any:
        coordinates, values = triplets(without_repeats(self, "csr"))
        if (kept := _kept_axis(self, axis)) is None:
            is_full = len(values) == math.prod(self.shape)
            return wrap(reduce(values) if is_full else reduce(values, initial=0))
        counts = np.bincount(coordinates[kept], minlength=self.shape[kept])
        initial = np.where(counts == self.shape[1 - kept], start, 0).astype(values.dtype)
        best = implementation(np.ufunc.at)(ufunc, initial, coordinates[kept], values)
        pattern = scipy_class(self, "coo")(_as_line(self, counts > 0, kept))
        return with_data(pattern, to_user(gather(best, np.flatnonzero(counts))))

    return method


def _on_entries(function: Callable[..., Any], is_linear: bool = False) -> Callable[..., Sparse]:
    return lambda self, copy=True: mapped(self, function, is_linear=is_linear)


METHODS: dict[str, Callable[..., Any]] = {
    **{name: _on_entries(getattr(np, name)) for name in _ZERO_AT_ZERO.split()},
    "__abs__": _on_entries(np.abs),
    "__neg__": _on_entries(np.negative, is_linear=True),
    "__round__": lambda self, ndigits=0: mapped(self, lambda data: np.round(data, ndigits)),
    "conjugate": _on_entries(np.conjugate, is_linear=True),
    "real": _on_entries(np.real, is_linear=True),
    "imag": _on_entries(np.imag, is_linear=True),
    "astype": _astype,
    "power": _power,
    "toarray": _toarray,
    "todense": lambda self, *args, **kwargs: _dense_result(
        self, dense(_toarray(self, *args, **kwargs))
    ),
    "__add__": _on_union(np.add),
    "__radd__": _on_union(np.add, reflected=True),
    "__sub__": _on_union(np.subtract),
    "__rsub__": _on_union(np.subtract, reflected=True),
    "__iadd__": lambda self, other: NotImplemented,
    "__isub__": lambda self, other: NotImplemented,
    "maximum": _on_union(np.maximum),
    "minimum": _on_union(np.minimum),
    "multiply": _multiply,
    "__mul__": _times(reflected=False),
    "__rmul__": _times(reflected=True),
    "__truediv__": _divide,
    "__imul__": _scale_in_place(invert=False),
    "__itruediv__": _scale_in_place(invert=True),
    "__matmul__": matmul,
    "__rmatmul__": rmatmul,
    "dot": lambda self, other: _multiply(self, other) if _is_scalar(other) else matmul(self, other),
    "sum": _sum,
    "mean": _mean,
    "max": _extreme(np.maximum, np.max, -np.inf),
    "min": _extreme(np.minimum, np.min, np.inf),
}
