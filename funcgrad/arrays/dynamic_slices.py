"""Slices such as `x[i : i + 2]`, whose place is traced but whose length is not.

Arithmetic on traced integers remembers each result as a sum of multiples of earlier ones. Where
the two bounds of a slice differ only in the constant, that difference is the length.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, is_unknown, unwrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Value
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import in_range

Terms: TypeAlias = dict[Tracer | None, int]
"""The multiple of each traced integer, and under None the constant."""

_MOST_TERMS = 8


def _cut_short(start: int, stop: int, size: int) -> Exception:
    problem = f"takes the slice {start}:{stop}, which does not lie inside an axis of size {size}"
    fix = "A slice at a traced place cannot be cut short. Pad the array, or np.clip the start."
    return IndexError(explain(problem, fix))


class Span:
    """`start:stop:step`, where `stop - start` is `extent`."""

    def __init__(self, start: Value, stop: Value, extent: int, step: int) -> None:
        self.start, self.stop = cast(start, np.int64), cast(stop, np.int64)
        self.extent, self.step = extent, step

    def __len__(self) -> int:
        return len(range(0, self.extent, self.step))

    def places(self, size: int, later_axes: int) -> Value:
        start, stop = self.start, self.stop
        inside = ((start >= 0) & (stop <= size)) | ((start >= -size) & (stop < 0))
        has_overflowed = stop - start != self.extent
        check(~inside | has_overflowed, start, stop, np.int64(size), error=_cut_short)
        # The compiler knows this form, and reads such a window a vector at a time.
        steps = np.arange(0, self.extent, self.step).reshape(-1, *[1] * later_axes)
        return in_range(start + size * (start < 0)) + steps


def terms_of(x: Any) -> Terms | None:
    if (terms := getattr(x, "_terms", None)) is not None:
        return terms
    if isinstance(value := unwrap(x), Tracer):
        return {value: 1} if value.dtype.kind in "iu" and not value.shape else None
    return {None: int(value)} if isinstance(value, int | np.integer) else None


def _added(left: Terms, right: Terms, multiple: int) -> Terms:
    sums = {key: left.get(key, 0) + multiple * right.get(key, 0) for key in left | right}
    return {key: total for key, total in sums.items() if total}


def _is_constant(terms: Terms) -> bool:
    return all(key is None for key in terms)


def remember_terms(result: Any, ufunc: np.ufunc, operands: Sequence[Any]) -> None:
    """Notes how `result`, an integer scalar, follows from the operands."""
    if type(result) is not TracedArray or ufunc not in (np.add, np.subtract, np.multiply):
        return
    left, right = map(terms_of, operands)
    if left is None or right is None or len(left) + len(right) > _MOST_TERMS:
        return
    if ufunc is not np.multiply:
        result._terms = _added(left, right, 1 if ufunc is np.add else -1)
    elif _is_constant(left) or _is_constant(right):
        factor, other = (left, right) if _is_constant(left) else (right, left)
        result._terms = _added({}, other, factor.get(None, 0))


def _span(entry: Any) -> Span | None:
    if type(entry) is not slice or not is_unknown(entry.start):
        return None
    step = 1 if entry.step is None else entry.step
    start, stop = terms_of(entry.start), terms_of(entry.stop)
    if not start or not stop or _is_constant(start) or type(step) is not int or step < 1:
        return None
    extent = _added(stop, start, -1)
    if not _is_constant(extent) or extent.get(None, 0) < 1:
        return None
    return Span(unwrap(entry.start), unwrap(entry.stop), extent[None], step)


def with_spans(key: Any) -> tuple[Any, ...] | None:
    """The user's key unwrapped, with a `Span` for each such slice. None if it has none."""
    entries = key if isinstance(key, tuple) else (key,)
    if slice not in map(type, entries) or not any(spans := list(map(_span, entries))):
        return None
    return tuple(span or unwrap(entry) for span, entry in zip(spans, entries, strict=True))
