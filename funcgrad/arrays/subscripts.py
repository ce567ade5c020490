"""`a[key]` and `a[key] = b` on traced arrays."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.bytecode import is_in_compiled_shuffle, is_updating
from funcgrad.arrays.dynamic_slices import with_spans
from funcgrad.arrays.index_keys import entries_of, is_basic, simple_window
from funcgrad.arrays.indexing import MaskedKey, getitem, masked_key, setitem
from funcgrad.arrays.matrices import MATRICES
from funcgrad.arrays.traced_array import TracedArray, boxed, contents, unwrap, wrap
from funcgrad.arrays.views import (
    SMALL_VIEW,
    Borrowed,
    View,
    assign,
    borrow,
    read_through,
    view_of,
    write,
    written,
)
from funcgrad.core.errors import ConcretizationError, MutationError, explain, traceable_or
from funcgrad.core.ir import Value
from funcgrad.core.methods import ARITHMETIC
from funcgrad.primitives.shapes import asarray, holds_tracer
from funcgrad.primitives.slicing import window


def read_item(array: TracedArray, key: Any) -> Any:
    if array._view is not None and (part := _read_without_contents(array, key)) is not None:
        return part
    if (simple := simple_window(key, array._value.shape)) is not None:
        # The commonest read, which needs none of the general checks.
        value = window(contents(array), key=simple)
        if not value.shape:
            return wrap(value)
        return view_of(array, value, lambda whole: window(whole, key=simple), (key, key))
    plain_key = with_spans(key) or unwrap(key)
    try:
        value = getitem(contents(array), plain_key)
    except ConcretizationError as refusal:
        if is_updating(sys._getframe(1)) and (masked := masked_key(plain_key, array.shape)):
            return MaskedPart(contents(array), masked, refusal)
        raise
    is_array = value.shape or key is ... or (type(key) is tuple and _has_ellipsis(key))
    if is_array and (type(key) is int or (is_basic(plain_key) and not _has_array(key))):
        return view_of(array, value, lambda whole: getitem(whole, plain_key), (key, plain_key))
    return boxed(wrap(value)) if is_array else wrap(value)


def _read_without_contents(array: TracedArray, key: Any) -> Any:
    """`array[key]` for a view, where that can be had for less than the whole view. Else None."""
    view: Any = array._view
    if type(view) is Borrowed:
        plain_key = unwrap(key)
        bounds = [(x.start, x.stop, x.step) for x in _entries(plain_key) if type(x) is slice]
        if holds_tracer([plain_key, bounds]):
            return None
        if is_basic(plain_key) and not _has_array(key):
            entries_of(plain_key, array.shape)  # For its errors.
            if (part := view.array[plain_key]).shape:
                return borrow(part)
        return wrap(np.array(getitem(view.array, plain_key), array.dtype))
    is_costly = view.writes[0] and (view.key is None or view.writes_seen != view.writes[0])
    if is_costly and array.size >= SMALL_VIEW and _is_element(key, array.ndim):
        value = read_through(array, key)
        return None if value is None else wrap(value)
    return None


def _entries(key: Any) -> tuple[Any, ...]:
    return key if isinstance(key, tuple) else (key,)


def _is_element(key: Any, rank: int) -> bool:
    return [type(entry) for entry in _entries(key)] == [int] * rank


def _has_array(key: Any) -> bool:
    """NumPy copies if an index is an array, even one of rank 0."""
    return any(isinstance(entry, np.ndarray) for entry in _entries(key))


def _has_ellipsis(key: tuple[Any, ...]) -> bool:
    return type(...) in map(type, key)


def _shuffled_rows() -> Exception:
    problem = "shuffles a traced array with plain NumPy, which would repeat rows and lose others"
    fix = "`a = a[rng.permutation(len(a))]` does the same as shuffling."
    return MutationError(explain(problem, traceable_or(fix, fix)))


def write_item(array: TracedArray, key: Any, new: Any) -> None:
    view = new._view if type(new) is TracedArray else None
    if type(view) is View and view.parent is array and view.key is not None:
        if view.key[0] is key:
            return  # The second half of `a[key] += b`, whose first half has written through.
        if is_in_compiled_shuffle(sys._getframe(1)):
            raise _shuffled_rows()
    if type(new) is MaskedPart:
        return write(array, lambda whole, _: new.key.assigned(whole, written(new.values)))
    value = written(new.A if type(new) in MATRICES else new)
    if (spans := with_spans(key)) is None:
        assign(array, unwrap(key), value)
    else:
        write(array, lambda whole, consume: setitem(whole, spans, value, consume=consume))


class MaskedPart:
    """Stands for `a[mask]` within that one statement. It holds the unselected elements too."""

    def __init__(self, whole: Value, key: MaskedKey, refusal: Exception) -> None:
        self.key, self.refusal = key, refusal
        self.values = wrap(getitem(whole, key.window))


def _in_place(name: str) -> Callable[[MaskedPart, Any], MaskedPart]:
    def method(self: MaskedPart, other: Any) -> MaskedPart:
        shape = asarray(unwrap(other)).shape
        if not self.key.takes(shape):
            raise self.refusal
        if len(shape) > len(self.key.after):
            other = wrap(asarray(unwrap(other)).reshape(()))
        with np.errstate(all="ignore"):  # NumPy computes only the selected elements.
            self.values = getattr(self.values, f"__i{name}__")(other)
        return self

    return method


for _name in ARITHMETIC.keys() - {"divmod", "matmul"}:
    setattr(MaskedPart, f"__i{_name}__", _in_place(_name))
