"""NumPy's indexing, basic, advanced and boolean, as functions of immutable arrays."""

from __future__ import annotations

import math
import operator
import warnings
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.dynamic_slices import Span
from funcgrad.arrays.index_keys import (
    entries_of,
    index_error,
    is_mask,
    simple_window,
    with_new_axes,
)
from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Shape, Value
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check_index
from funcgrad.primitives.gathering import gather, scatter
from funcgrad.primitives.logic import select
from funcgrad.primitives.shapes import asarray, broadcast_to, reshape
from funcgrad.primitives.slicing import WHOLE, Key, update, window, window_shape

MASK_ADVICE = (
    "Keep the shape, which would depend on the values, with np.where(mask, x, 0), as in "
    "np.sum(np.where(mask, x, 0)) for x[mask].sum(), or leave jit and vmap out."
)
_SLICES = (slice, Span)


class Selection(NamedTuple):
    """What a key picks: a window, or else the elements at `indices`. With neither, it is False for
    a scalar, and picks nothing."""

    shape: Shape
    key: Key | None = None
    indices: tuple[Value, ...] = ()
    is_block: bool = False
    """The indices are those of a window at a traced place."""


class MaskedKey(NamedTuple):
    """A key of one mask among basic indices: those cut out a window, which the mask selects in."""

    window: tuple[Any, ...]
    mask: Value
    """It broadcasts against the window."""
    after: Shape
    """The window's axes after the mask's."""

    def takes(self, shape: Shape) -> bool:
        """Whether a value of this shape fits however many elements the mask selects."""
        return math.prod(shape) == 1 or len(shape) <= len(self.after)

    def assigned(self, x: Value, new: Value, add: bool = False) -> Value:
        old = getitem(x, self.window)
        return setitem(x, self.window, select(self.mask, np.add(old, new) if add else new, old))


def getitem(x: Value, key: Any) -> Value:
    """`x[key]`, also for a plain `x` with a traced key."""
    if (simple := simple_window(key, x.shape)) is not None:
        return window(x, key=simple)
    if type(key) is np.ndarray and key.dtype == np.int64 and key.shape and x.shape:
        check_index(key, 0, x.shape[0])
        return gather(x, key)
    if type(key) is tuple and (shape := with_new_axes(key, x.shape)) is not None:
        return reshape(x, shape)
    entries = entries_of(key, x.shape)
    selection = select_from(entries, x.shape)
    if selection.key is None and not selection.indices:
        return reshape(getitem(reshape(x, (1,)), slice(0)), selection.shape)
    if selection.key is not None:
        part = x if _is_whole(selection.key) else window(x, key=selection.key)
        return reshape(part, selection.shape)
    if isinstance(x, Tracer) and (masked := _masked(entries, x.shape)) and _is_whole(masked.window):
        x = select(
            masked.mask, x, x.dtype.type(0)
        )  # So that a NaN derivative elsewhere does no harm.
    return reshape(gather(x, *selection.indices), selection.shape)


def setitem(x: Value, key: Any, new: Any, *, add: bool = False, consume: bool = False) -> Value:
    """`x` after `x[key] = new`, or after `np.add.at(x, key, new)`."""
    new = stored_as(new, x.dtype)
    if (simple := simple_window(key, x.shape)) is not None:
        if new.shape != (shape := window_shape(x.shape, simple)):
            new = _fitted(new, shape)
        return update(x, new, key=simple, add=add, consume=consume)
    entries = entries_of(key, x.shape)
    if (masked := _masked(entries, x.shape)) and masked.takes(new.shape):
        new = _fitted(new, masked.after)
        if _is_whole(masked.window):
            return select(masked.mask, x + new if add else new, x)
        if isinstance(masked.mask, Tracer):  # A plain one is followed below, in place.
            return masked.assigned(x, new, add)
    selection = select_from(entries, x.shape)
    new = _fitted(new, selection.shape)
    if selection.key is None and not selection.indices:
        return x
    if selection.key is None:
        rows = np.broadcast_shapes(*[index.shape for index in selection.indices])
        new = reshape(new, rows + x.shape[len(selection.indices) :])
        promise = {"distinct": True} if selection.is_block and not add else {}
        return scatter(x, new, *selection.indices, add=add, consume=consume, **promise)
    if _is_whole(selection.key):
        return x + reshape(new, x.shape) if add else reshape(new, x.shape)
    new = reshape(new, window_shape(x.shape, selection.key))
    return update(x, new, key=selection.key, add=add, consume=consume)


def stored_as(new: Any, dtype: np.dtype[Any]) -> Value:
    """`new` as assignment would convert it."""
    if not isinstance(new, int | float):
        new = asarray(new)
        if new.dtype.kind == "c" and dtype.kind in "iuf":
            message = "Casting complex values to real discards the imaginary part"
            warnings.warn(message, np.exceptions.ComplexWarning, stacklevel=5)
    return cast(new, dtype)


def _fitted(new: Value, shape: Shape) -> Value:
    extra = max(new.ndim - len(shape), 0)
    pairs = zip(new.shape[::-1], shape[::-1] + (1,) * extra, strict=False)
    if any(have not in (1, want) for have, want in pairs):
        problem = f"could not broadcast input array from shape {new.shape} into shape {shape}"
        raise StructureError(explain(problem, "Give the value the shape of the place it goes to."))
    return broadcast_to(reshape(new, new.shape[extra:]), shape)


def _is_whole(key: tuple[Any, ...]) -> bool:
    return all(entry == WHOLE for entry in key)


def masked_key(key: Any, shape: Shape) -> MaskedKey | None:
    return _masked(entries_of(key, shape), shape)


def _masked(entries: list[Any], shape: Shape) -> MaskedKey | None:
    entries = [entry for entry in entries if entry is not ...]
    odd = [n for n, entry in enumerate(entries) if type(entry) not in (int, slice)]
    if len(odd) != 1 or not is_mask(mask := entries[odd[0]]):
        return None
    before, later = entries[: odd[0]], entries[odd[0] + 1 :]
    sizes = zip(later, shape[len(shape) - len(later) :], strict=True)
    after = tuple(len(range(size)[entry]) for entry, size in sizes if type(entry) is slice)
    whole = (*before, *[WHOLE] * mask.ndim, *later)
    return MaskedKey(whole, reshape(mask, mask.shape + (1,) * len(after)), after)


def select_from(entries: list[Any], shape: Shape) -> Selection:
    per_axis: list[Any] = []
    layout: list[Any] = []  # The result's axes: a slice's axis, None, or "arrays" for their block.
    shapes: list[Shape] = []
    places = [n for n, e in enumerate(entries) if not (e is None or e is ... or type(e) in _SLICES)]
    for entry in entries:
        axis = len(per_axis)
        if type(entry) in _SLICES or entry is None:
            layout.append(None if entry is None else axis)
            per_axis += [entry] * (entry is not None)
        elif entry is not ...:
            if "arrays" not in layout:
                together = places[-1] - places[0] == len(places) - 1
                layout.insert(len(layout) if together else 0, "arrays")
            if type(entry) is int:
                if not shape[axis]:  # There is nothing to go on with until the check is run.
                    raise index_error(
                        f"fails because index {entry} is out of bounds for axis {axis} with size 0"
                    )
                if not -shape[axis] <= entry < shape[axis]:
                    check_index(np.int64(entry), axis, shape[axis])
                per_axis.append(entry % shape[axis])
            elif is_mask(entry):
                mask = concrete(entry, "selects with a traced boolean mask", MASK_ADVICE)
                per_axis += np.nonzero(mask) if mask.ndim else []
                shapes.append((int(np.count_nonzero(mask)),))
            else:
                check_index(entry, axis, shape[axis])
                per_axis.append(cast(entry, np.int64))
                shapes.append(entry.shape)
    try:
        block = np.broadcast_shapes(*shapes) if shapes else ()
    except ValueError:
        raise index_error(f"has index arrays of shapes {shapes}, which do not broadcast") from None

    def sizes(part: Any) -> Shape:
        if part == "arrays":
            return block
        if part is None:
            return (1,)
        entry = per_axis[part]
        return (len(entry if type(entry) is Span else range(shape[part])[entry]),)

    result = tuple(size for part in layout for size in sizes(part))
    if not shapes and Span not in map(type, per_axis):
        return Selection(result, tuple(per_axis))
    # Slices before the last array become arrays too, so that the operand is never transposed.
    while len(per_axis) > 1 and type(per_axis[-1]) is slice and per_axis[-1] == WHOLE:
        layout.remove(len(per_axis) - 1)
        per_axis.pop()
    layout = [part for part in layout if part is not None]

    def placed(axis: int, entry: Any) -> Value:
        part = axis if type(entry) in _SLICES else "arrays"
        later = sum(len(sizes(other)) for other in layout[layout.index(part) + 1 :])
        if type(entry) is Span:
            return entry.places(shape[axis], later)
        index = np.arange(shape[axis])[entry] if type(entry) is slice else asarray(entry)
        return reshape(index, index.shape + (1,) * later) if index.shape else index

    indices = [placed(axis, entry) for axis, entry in enumerate(per_axis)]
    rows = tuple(size for part in layout for size in sizes(part))
    if not indices:
        return Selection(result, () if block == (1,) else None)
    if np.broadcast_shapes(*[index.shape for index in indices]) != rows:
        indices[0] = broadcast_to(indices[0], rows)  # A scalar True or False adds an axis.
    return Selection(result, None, tuple(indices), not block and Span in map(type, per_axis))


IMPLEMENTATIONS[operator.getitem] = getitem
