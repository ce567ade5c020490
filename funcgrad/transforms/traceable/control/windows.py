"""Indexing that makes or reads a padded array: slices with moving bounds, and masks."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import is_traced, is_unknown, unwrap
from funcgrad.core.sources import user_source
from funcgrad.primitives.checks import check_index
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.jit.paths import assume_not, is_doubted, path_trace
from funcgrad.transforms.traceable import containers
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control import index_arrays
from funcgrad.transforms.traceable.control.bodies import (
    bounds,
    constant_difference,
    follows_counters,
    guarded_size,
    integer,
    least,
    most,
    narrowed,
)
from funcgrad.transforms.traceable.control.padded import (
    FUNCTIONS,
    VIEWED,
    WHOLE,
    Extent,
    NeedsSize,
    Padded,
    broadcast,
    fitted,
    gathered,
    made,
    parts_of,
    selecting,
)
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import mapped

_FIRST_GUESS = 32
"""The room for a slice whose bounds come from data, until a run has needed more."""


def _is_mask(entry: Any) -> bool:
    return (
        (type(entry) is Padded or is_unknown(entry)) and entry.dtype.kind == "b" and entry.ndim > 0
    )


def is_moving(key: Any) -> bool:
    """Whether the size of what a key picks may depend on traced values."""
    for entry in key if type(key) is tuple else (key,):
        if type(entry) is slice:
            if any(map(is_unknown, (entry.start, entry.stop))):
                return True
        elif type(entry) is Padded or _is_mask(entry):
            return True
    return False


def _entries(key: Any, rank: int) -> list[Any]:
    """With the ellipsis written out."""
    entries = list(key if type(key) is tuple else (key,))
    used = sum(x.ndim if _is_mask(x) else x is not None and x is not ... for x in entries)
    gaps = [n for n, x in enumerate(entries) if x is ...]
    if used > rank or len(gaps) > 1:
        raise NeedsSize
    place = gaps[0] if gaps else len(entries)
    entries[place : place + 1] = [WHOLE] * (rank - used)
    return entries


def _normalised(bound: Any, length: Any, default: Any, shift: int = 0) -> Any:
    """A slice's bound as Python clips it. `shift` is 1 for a slice that runs backwards."""
    if bound is None:
        return default
    low, high = bounds(bound := integer(bound))
    bound = (
        bound if low >= 0 else bound + length if high < 0 else integer(bound + length * (bound < 0))
    )
    return least(most(bound + shift if shift else bound, 0), length)


def _sliced(entry: slice, extent: Extent | None, size: int) -> tuple[slice, Extent | None]:
    """The window of an axis that holds a slice, and the slice's place in that."""
    own, step = extent or Extent(0, size), 1 if entry.step is None else operator.index(entry.step)
    if entry == WHOLE if not is_moving(entry) else False:
        return WHOLE, extent
    if extent is None and not is_moving(entry):
        return entry, None
    if abs(step) != 1:
        raise NeedsSize
    if step == 1 and (fixed := _fixed(entry, own.length)) is not None:
        return slice(own.start + fixed[0], own.start + fixed[0] + fixed[1]), None
    ends = (entry.start, entry.stop)[::step]
    low = _normalised(ends[0], own.length, 0, step < 0)
    high = _normalised(ends[1], own.length, own.length, step < 0)
    length = most(high - low, 0)
    start = low if type(own.start) is int and not own.start else own.start + low
    first, last = max(bounds(start)[0], 0), min(bounds(own.start + high)[1], size)
    room = min(bounds(length)[1], max(last - first, 0), _longest(entry, size))
    is_free = is_unknown(ends[0]) and is_unknown(ends[1]) and not all(map(follows_counters, ends))
    if is_free and path_trace() is not None:
        guess, site = _FIRST_GUESS, user_source()
        while is_doubted((site, guess)):
            guess *= 4
        if 4 * guess < room:
            assume_not(asarray(unwrap(length > guess)), (site, room := guess), "takes a long slice")
    if 4 * room < last - first and step == 1 and room:
        first = narrowed(least(start, size - room), 0, size - room)
        last = first + room
    if step == 1:
        return slice(first, last), Extent(start - first if first is not start else 0, length)
    window = slice(last - 1, first - 1 if first else None, -1) if last > first else slice(0)
    return window, Extent(last - start - length, length)


def _longest(entry: slice, size: int) -> int:
    """What the form of a slice tells of its length, as for `-2:` and `i : i + 3`."""
    if entry.start is None or entry.step is not None:
        return size
    if entry.stop is None:
        low, high = bounds(integer(entry.start))
        return -low if high < 0 else size
    gap = constant_difference(entry.stop, entry.start)
    return size if gap is None or gap < 0 else gap


def _fixed(entry: slice, length: Any) -> tuple[Any, int] | None:
    """The start and the length of a slice like `i : i + 3`, assuming that it is not cut short."""
    if entry.start is None or entry.stop is None:
        return None
    start, stop = integer(entry.start), integer(entry.stop)
    size = constant_difference(stop, start)
    if (
        size is None
        or size < 1
        or bounds(start)[1] < 0
        or is_doubted(site := (user_source(), "cut"))
    ):
        return None
    if follows_counters(start) and (bounds(start)[0] < 0 or bounds(stop - length)[1] > 0):
        return None
    assume_not(
        asarray(unwrap((start < 0) | (stop > length))), site, "takes a slice that is cut short"
    )
    return start, size


def _index(entry: Any, axis: int, extent: Extent | None) -> Any:
    if extent is None:
        return entry
    low, high = bounds(entry := entry if np.ndim(entry) else integer(entry))
    place = (
        entry
        if low >= 0
        else entry + extent.length
        if high < 0
        else entry + extent.length * (entry < 0)
    )
    is_inside = bounds(place)[0] >= 0 and bounds(extent.length - place)[0] > 0
    outside = np.False_ if is_inside else asarray(unwrap((place < 0) | (place >= extent.length)))
    if holds_after_all(outside, "indexes past an end"):
        check_index(asarray(unwrap(entry)), axis, guarded_size(extent.length))
    return extent.start + place


def _without_masks(array: Any, axes: Any) -> Any:
    """With ranges in place of the masks along these axes."""
    for axis, extent in enumerate(parts_of(array)[1]):
        if extent is not None and extent.mask is not None and axis in axes:
            wanted, size = Extent(0, extent.length), array.data.shape[axis]
            extents = [wanted if n == axis else x for n, x in enumerate(array.extents)]
            array = Padded(gathered(array.data, axis, extent, size), extents)
    return array


def _located(array: Any, entries: list[Any]) -> tuple[tuple[Any, ...], list[Extent | None]]:
    """For a key of integers and slices: the key into the array's data, and the extents left."""
    data, extents = parts_of(array)
    key, left, axes = [], [], iter(range(len(extents)))
    for entry in entries:
        if entry is None:
            found: Any = None, None
        elif (
            (extent := extents[axis := next(axes)])
            and extent.mask is not None
            and entry is not WHOLE
        ):
            raise NeedsSize
        elif type(entry) is slice:
            found = _sliced(entry, extent, data.shape[axis])
        elif isinstance(entry, int | np.integer) and not isinstance(entry, bool):
            key.append(_index(entry, axis, extent))
            continue
        else:
            raise NeedsSize
        key.append(found[0])
        left.append(found[1])
    return tuple(key), left


def _plainly(entries: list[Any]) -> list[Any]:
    return [WHOLE if type(x) is slice and not is_moving(x) and x == WHOLE else x for x in entries]


def _selection(array: Any, entries: list[Any]) -> tuple[Any, int, Any, Extent]:
    """For a key with one mask: the view that the rest picks, the mask's axis in that, the mask's
    rank, and the extent that it makes."""
    places = [n for n, x in enumerate(entries) if x is not None and type(x) is not slice]
    (place, *others) = [n for n in places if np.ndim(entries[n])]
    if others or places[-1] - places[0] != len(places) - 1:
        raise NeedsSize
    mask = entries[place]
    part = read(array, (*entries[:place], *[WHOLE] * mask.ndim, *entries[place + 1 :]))
    axis = sum(x is None or type(x) is slice for x in entries[:place])
    data, extents = parts_of(part)
    for n in range(mask.ndim):
        if extents[axis + n] is not None or parts_of(mask)[1][n] is not None:
            mask = fitted(mask, n, extents[axis + n], data.shape[axis + n])
    mask = mask.filled(False) if type(mask) is Padded else mask
    if mask.shape != data.shape[axis : axis + mask.ndim]:
        raise NeedsSize
    return part, axis, mask, selecting(mask)


def read(array: Any, key: Any) -> Any:
    try:
        return _read(array, key)
    except NeedsSize:
        return containers.item(*_exactly(array, key))


def _exactly(*values: Any) -> Any:
    def change(x: Any) -> Any:
        if type(x) is slice:
            return slice(
                *[None if n is None else operator.index(n) for n in (x.start, x.stop, x.step)]
            )
        return x.exact() if type(x) is Padded else x

    return mapped(change, values)


def _read(array: Any, key: Any) -> Any:
    entries = _plainly(_entries(key, array.ndim))
    if any(map(_is_mask, entries)):
        if is_doubted((user_source(), VIEWED)):
            raise NeedsSize
        part, axis, mask, extent = _selection(array, entries)
        data, extents = parts_of(part)
        data = callee(np.copy)(data).reshape(
            *data.shape[:axis], mask.size, *data.shape[axis + mask.ndim :]
        )
        return Padded(data, [*extents[:axis], extent, *extents[axis + mask.ndim :]])
    axes = [x for x in entries if x is not None]
    array = _without_masks(array, [n for n, x in enumerate(axes) if x is not WHOLE])
    lists = [
        n for n, x in enumerate(entries) if x is not None and type(x) is not slice and np.ndim(x)
    ]
    if len(lists) == 1 and all(type(x) is slice for n, x in enumerate(entries) if n != lists[0]):
        axis = lists[0]
        data, extents = parts_of(read(array, (*entries[:axis], WHOLE, *entries[axis + 1 :])))
        index, own = parts_of(entries[axis])
        if index.dtype.kind not in "iu":
            raise NeedsSize
        index = _index(entries[axis].filled(0) if any(own) else index, axis, extents[axis])
        picked = containers.item(data, (WHOLE,) * axis + (index,))
        return made(picked, [*extents[:axis], *own, *extents[axis + 1 :]])
    if Padded in map(type, entries):
        return index_arrays.picked(array, entries)
    window, left = _located(array, entries)
    part = made(containers.item(parts_of(array)[0], window), left)
    if type(part) is Padded:
        part.origin = array, key
    return part


def write(array: Any, key: Any, value: Any) -> None:
    if type(value) is Padded and value.origin[0] is array and value.origin[1] is key:
        return  # The second half of `a[key] += b`, whose first half has written through.
    try:
        with np.errstate(all="ignore"):
            _write(array, key, value)
    except NeedsSize:
        containers.set_item(*_exactly(array, key, value))


def _write(array: Any, key: Any, value: Any) -> None:
    entries = _plainly(_entries(key, array.ndim))
    if any(map(_is_mask, entries)):
        part, axis, mask, extent = _selection(array, entries)
        data, extents = parts_of(part)
        flat = data.reshape(*data.shape[:axis], mask.size, *data.shape[axis + mask.ndim :])
        target = Padded(flat, [*extents[:axis], extent, *extents[axis + mask.ndim :]])
        return containers.set_item(data, ..., _blended(target, value).reshape(data.shape))
    if Padded in map(type, entries):
        return index_arrays.put(array, entries, lambda target: _blended(target, value))
    window, left = _located(array, entries)
    data = parts_of(array)[0]
    if type(value) is Padded or any(left):
        value = _blended(made(containers.item(data, window), left), value)
    containers.set_item(data, window, value)


def _blended(target: Any, value: Any) -> Any:
    """The target's data after the assignment."""
    if np.ndim(value) > target.ndim:
        raise NeedsSize
    (old, new), extents = broadcast([target, value], first_rules=True)
    if any(a is not b for a, b in zip(extents, parts_of(target)[1], strict=True)):
        raise NeedsSize
    if type(target) is not Padded:
        return new
    new = (
        callee(np.asarray)(new).astype(old.dtype)
        if is_traced(new) or np.ndim(new)
        else old.dtype.type(new)
    )
    return np.where(target.counted(), callee(np.broadcast_to)(new, old.shape), old)


def unpacked(data: Any, *lengths: Any) -> Any:
    """Undoes `Padded.packed`."""
    pairs = zip(lengths, data.shape, strict=True)
    return read(
        data, tuple(WHOLE if n is size else slice(narrowed(n, 0, size)) for n, size in pairs)
    )


FUNCTIONS.update({operator.getitem: read, operator.setitem: write})
