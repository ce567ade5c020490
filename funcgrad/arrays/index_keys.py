"""Reads the key in `a[key]`: checks each entry, and says which axes it takes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from funcgrad.arrays.dynamic_slices import Span
from funcgrad.core.errors import explain
from funcgrad.core.ir import Shape
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.primitives.shapes import asarray
from funcgrad.primitives.slicing import WHOLE, Key

_STATIC_BOUNDS = {int, type(None)}

_SLICE_ADVICE = (
    "Its length must not depend on values: write x[i : i + 3] with the same `i` in both bounds."
)


def is_basic(key: Any) -> bool:
    """Whether NumPy answers `key` with a view. A traced integer counts as an integer."""
    return all(
        type(entry) in (int, slice, Span)
        or entry is None
        or entry is ...
        or (getattr(entry, "shape", None) == () and entry.dtype.kind in "iu")
        for entry in (key if isinstance(key, tuple) else (key,))
    )


def index_error(problem: str, fix: str = "Check the index against the array's shape.") -> Exception:
    return IndexError(explain(problem, fix))


def static_slice(entry: slice) -> slice:
    def bound(value: Any) -> int | None:
        if value is None or type(value) is int:
            return value
        return operator.index(concrete(value, "slices with a traced bound", _SLICE_ADVICE))

    return slice(bound(entry.start), bound(entry.stop), bound(entry.step))


def simple_window(key: Any, shape: Shape) -> Key | None:
    """The window for the commonest keys: valid Python integers, and slices of them. Else None."""
    if type(key) is int:
        is_valid = shape and -shape[0] <= key < shape[0]
        return (key % shape[0],) + (WHOLE,) * (len(shape) - 1) if is_valid else None
    if type(key) is slice:
        is_part = shape and is_static(key) and key != WHOLE
        return (key,) + (WHOLE,) * (len(shape) - 1) if is_part else None
    entries = key if type(key) is tuple else (key,)
    if len(entries) > len(shape):
        return None
    window: list[int | slice] = [WHOLE] * len(shape)
    for axis, entry in enumerate(entries):
        if type(entry) is int and -shape[axis] <= entry < shape[axis]:
            window[axis] = entry % shape[axis]
        elif type(entry) is slice and is_static(entry):
            window[axis] = entry
        else:
            return None
    return None if window.count(WHOLE) == len(window) else tuple(window)


def with_new_axes(key: tuple[Any, ...], shape: Shape) -> Shape | None:
    """The shape after a key of only `:` and None, such as `[:, None]`. Else None."""
    sizes, axis = [], 0
    for entry in key:
        if entry is None:
            sizes.append(1)
        elif type(entry) is slice and is_static(entry) and entry == WHOLE and axis < len(shape):
            sizes.append(shape[axis])
            axis += 1
        else:
            return None
    return (*sizes, *shape[axis:])


def is_static(key: slice) -> bool:
    static = _STATIC_BOUNDS
    return type(key.start) in static and type(key.stop) in static and type(key.step) in static


def _entry(entry: Any) -> Any:
    if type(entry) is int or entry is None or entry is ... or type(entry) is Span:
        return entry
    if type(entry) is slice:
        return static_slice(entry)
    array = asarray(entry)
    if array.size == 0 and not hasattr(entry, "dtype"):
        return array.astype(np.int64)
    if array.dtype.kind not in "biu":
        fix = "Only integers, slices, `...`, None and integer or boolean arrays are valid indices."
        raise index_error(f"indexes with a value of dtype {array.dtype}", fix)
    is_integer = not array.shape and array.dtype.kind != "b" and not isinstance(array, Tracer)
    return int(array) if is_integer else array


def is_mask(entry: Any) -> bool:
    return hasattr(entry, "dtype") and entry.dtype.kind == "b"


def _axes_taken(entry: Any) -> int:
    return 0 if entry is None or entry is ... else entry.ndim if is_mask(entry) else 1


def entries_of(key: Any, shape: Shape) -> list[Any]:
    """The key's parts, covering every axis. `...` stays, since it separates advanced indices."""
    entries = [_entry(entry) for entry in (key if isinstance(key, tuple) else (key,))]
    taken = sum(map(_axes_taken, entries))
    if taken > len(shape):
        raise index_error(f"has too many indices: {taken} for an array of shape {shape}")
    dots = [place for place, entry in enumerate(entries) if entry is ...]
    if len(dots) > 1:
        raise index_error("has an index with more than one ellipsis", "Use `...` once.")
    place = dots[0] if dots else len(entries)
    entries[place:place] = [WHOLE] * (len(shape) - taken)
    axis = 0
    for entry in entries:
        if is_mask(entry) and entry.shape != shape[axis : axis + entry.ndim]:
            raise index_error(
                f"has a boolean index of shape {entry.shape} at axis {axis} of {shape}"
            )
        axis += _axes_taken(entry)
    return entries
