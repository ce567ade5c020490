"""Arrays whose length only the run will tell: `a[i, :j]`, `x[mask]`, an array that shrinks.

Such an array is one of the largest size that it can have, and for each axis an `Extent` that says
which elements count. Work is done on all of them, and what does not count is masked out where it
would reach a result. A slice stays where it lies in its array, so it is a window and no gather.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, is_traced, unwrap
from funcgrad.core.ir import Array, Shape
from funcgrad.core.methods import ArrayMethods
from funcgrad.core.sources import user_source
from funcgrad.core.tracer import known_contents
from funcgrad.primitives.checks import check_index
from funcgrad.primitives.shapes import asarray, concatenate
from funcgrad.transforms.jit.paths import assume_not, is_doubted, path_trace
from funcgrad.transforms.traceable import containers
from funcgrad.transforms.traceable.calls import callee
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
from funcgrad.transforms.traceable.journal import journal
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import Deferred, current, mapped

WHOLE = slice(None)
_FIRST_GUESS = 32
"""The room for a slice whose bounds come from data, until a run has needed more."""

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""NumPy's functions on padded arrays. Each may give NotImplemented."""


class NeedsSize(Exception):
    """What was asked for can only be done with the true size."""


class Extent(NamedTuple):
    start: Any
    length: Any
    mask: Any = None
    """If given, the elements that count are those where it is true."""

    def counted(self, size: int) -> Any:
        if self.mask is not None:
            return self.mask
        places = np.arange(size)
        before = places < self.start + self.length
        return (
            before
            if type(self.start) is int and not self.start
            else before & (places >= self.start)
        )


class Padded(Deferred, ArrayMethods):
    __array_priority__ = 200.0
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, data: Any, extents: Sequence[Extent | None]) -> None:
        self._data, self.extents = data, tuple(extents)
        self.origin: Any = None
        """The key that it is the view of."""

    @property
    def data(self) -> Any:
        return current(self._data, journal())  # type: ignore[arg-type]

    @property
    def shape(self) -> Any:  # type: ignore[override]
        pairs = zip(self.extents, self._data.shape, strict=True)
        return tuple(size if extent is None else extent.length for extent, size in pairs)

    @property
    def dtype(self) -> Any:  # type: ignore[override]
        return self._data.dtype

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ndarray

    def length(self) -> Any:
        return self.shape[0]

    def __len__(self) -> int:
        return guarded_size(self.length())

    def counted(self, axes: Any = None) -> Any:
        """Which elements count, judging by these axes."""
        shape, masks = self._data.shape, []
        for axis, extent in enumerate(self.extents):
            if extent is not None and (axes is None or axis in axes):
                masks.append(
                    extent.counted(shape[axis]).reshape(-1, *[1] * (len(shape) - axis - 1))
                )
        return functools.reduce(operator.and_, masks) if masks else np.True_

    def filled(self, filler: Any) -> Any:
        return np.where(self.counted(), self.data, np.array(filler).astype(self.dtype)[()])

    def packed(self) -> tuple[Any, tuple[Any, ...]]:
        """An array that starts with the elements that count, and its shape."""
        data = self.data
        for axis, extent in enumerate(self.extents):
            if extent is not None:
                data = moved(data, axis, extent, Extent(0, extent.length), data.shape[axis])
        return data, self.shape

    def exact(self) -> Any:
        data = self.data
        for axis, extent in enumerate(self.extents):
            if extent is not None and extent.mask is not None:
                data = moved(
                    data, axis, extent, Extent(0, extent.length), guarded_size(extent.length)
                )
            elif extent is not None:
                start = guarded_size(extent.start)
                data = containers.item(
                    data, (WHOLE,) * axis + (slice(start, start + guarded_size(extent.length)),)
                )
        return data

    def given_to(self, function: Any, args: Any, kwargs: Any) -> Any:
        owner = getattr(function, "__self__", None)
        rule = (
            FUNCTIONS.get(np.ufunc if type(function) is np.ufunc else function)
            if type(owner) is not np.ufunc and function.__hash__
            else None
        )
        if rule is None:
            return NotImplemented
        args = mapped(lambda x: x.as_operand(True) if issubclass(type(x), Deferred) else x, args)
        try:
            with np.errstate(all="ignore"):
                return rule(function, *args, **kwargs)
        except NeedsSize:
            return NotImplemented

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return callee(function)(*args, **kwargs)

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        return callee(ufunc if method == "__call__" else getattr(ufunc, method))(*args, **kwargs)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.exact(), dtype)

    def __getitem__(self, key: Any) -> Any:
        return read(self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        write(self, key, value)

    def __bool__(self) -> bool:
        return bool(self.exact())

    def __neg__(self) -> Any:
        return np.negative(self)

    def __abs__(self) -> Any:
        return np.absolute(self)

    def __invert__(self) -> Any:
        return np.invert(self)

    def __pos__(self) -> Any:
        return self.copy()

    def copy(self) -> Any:
        return Padded(callee(self.data.copy)(), self.extents)

    def astype(self, dtype: Any, **_: Any) -> Any:
        return Padded(callee(self.filled(0).astype)(dtype), self.extents)

    def fill(self, value: Any) -> None:
        write(self, ..., value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.exact(), name)


def made(data: Any, extents: Sequence[Extent | None]) -> Any:
    return Padded(data, extents) if any(x is not None for x in extents) else data


def unpacked(data: Any, *lengths: Any) -> Any:
    """Undoes `Padded.packed`."""
    pairs = zip(lengths, data.shape, strict=True)
    return read(
        data, tuple(WHOLE if n is size else slice(narrowed(n, 0, size)) for n, size in pairs)
    )


def widened(value: Array, shape: Shape) -> Array:
    """With zeros after its elements, up to this shape."""
    for axis, size in enumerate(shape):
        if (missing := size - value.shape[axis]) > 0:
            blank = (*value.shape[:axis], missing, *value.shape[axis + 1 :])
            value = concatenate([value, np.broadcast_to(value.dtype.type(0), blank)], axis)
    return value


def require_equal(a: Any, b: Any) -> None:
    """Of two lengths. Where they differ NumPy would broadcast or raise, which needs the sizes."""
    if constant_difference(a, b) != 0:
        differs = asarray(unwrap(a != b))
        if is_doubted(site := (user_source(), "lengths")) or known_contents(differs):
            raise NeedsSize
        assume_not(differs, site, "combines arrays of different lengths")


def _taken(data: Any, axis: int, places: Any) -> Any:
    places = np.minimum(np.maximum(places, 0), data.shape[axis] - 1)
    return containers.item(data, (WHOLE,) * axis + (places,))


def moved(data: Any, axis: int, old: Extent, extent: Extent, size: int) -> Any:
    """An array of `size` along `axis`, with the elements of `old` in the places of `extent`."""
    if not data.shape[axis] or not size:
        return np.zeros((*data.shape[:axis], size, *data.shape[axis + 1 :]), data.dtype)
    if old.mask is not None and extent.mask is not None and old.mask.shape == extent.mask.shape:
        is_same = unwrap(old.mask) is unwrap(extent.mask)
        if is_same or not is_doubted(site := (user_source(), "masks")):
            if not is_same:
                assume_not(
                    asarray(unwrap(old.mask != extent.mask)), site, "combines two selections"
                )
            return data
    if old.mask is not None:
        count = data.shape[axis]
        order = np.zeros_like(old.mask, np.int64, shape=count + 1)
        order[np.where(old.mask, np.cumsum(old.mask) - 1, count)] = np.arange(count)
        data, old = _taken(data, axis, order[:count]), Extent(0, old.length)
    if extent.mask is not None:
        return _taken(data, axis, old.start + np.cumsum(extent.mask) - 1)
    if (shift := constant_difference(old.start, extent.start)) is None:
        return _taken(data, axis, np.arange(size) + (old.start - extent.start))
    part = containers.item(data, (WHOLE,) * axis + (slice(max(shift, 0), max(shift + size, 0)),))
    if (before := min(max(-shift, 0), size)) + part.shape[axis] == size and not before:
        return part
    widths = [(0, 0)] * part.ndim
    widths[axis] = before, size - before - part.shape[axis]
    return callee(np.pad)(part, widths)


def parts_of(value: Any) -> tuple[Any, tuple[Extent | None, ...]]:
    if type(value) is Padded:
        return value.data, value.extents
    value = callee(np.asarray)(value) if type(value) in (list, tuple) else value
    return value, (None,) * np.ndim(value)


def fitted(value: Any, axis: int, extent: Extent | None, size: int) -> Any:
    """`value`, laid out along `axis` as another array is whose length there it must have."""
    data, extents = parts_of(value)
    own, wanted = extents[axis] or Extent(0, data.shape[axis]), extent or Extent(0, size)
    if own.mask is None or wanted.mask is None or is_doubted((user_source(), "masks")):
        require_equal(own.length, wanted.length)
    changed = list(extents)
    changed[axis] = extent
    return made(moved(data, axis, own, wanted, size), changed)


def broadcast(operands: Sequence[Any], first_rules: bool = False) -> tuple[list[Any], list[Any]]:
    """The operands' arrays, laid out alike, and the extents of their result."""
    operands = [made(*parts_of(x)) for x in operands]
    extents: list[Any] = []
    for axis in range(-max(len(parts_of(x)[1]) for x in operands), 0):
        sides = {}
        for n, (data, own) in enumerate(map(parts_of, operands)):
            if len(own) >= -axis and (own[axis] is not None or data.shape[axis] != 1):
                sides[n] = own[axis], data.shape[axis]
        choices = sorted(
            sides.values(), key=lambda x: (x[0] is not None, x[0] and x[0].mask is None)
        )
        extent, size = (
            sides[0] if first_rules and 0 in sides else choices[0] if choices else (None, 1)
        )
        for n, own in sides.items():
            if (own[0] is not extent or own[1] != size) and (own[0] or extent):
                operands[n] = fitted(
                    operands[n], len(parts_of(operands[n])[1]) + axis, extent, size
                )
        extents.append(extent)
    return [parts_of(x)[0] for x in operands], extents


def elementwise(function: Any, *operands: Any, **options: Any) -> Any:
    out = options.pop("out", None)
    if options.keys() - {"dtype"} or len(operands) > getattr(function, "nin", 3):
        raise NeedsSize
    arrays, extents = broadcast(operands)
    result = callee(function)(*arrays, **options)
    if type(result) is tuple:
        return tuple(made(part, extents) for part in result)
    if out is None:
        return made(result, extents)
    write(out := out[0] if type(out) is tuple else out, ..., made(result, extents))
    return out


def is_unknown(value: Any) -> bool:
    return type(value) is TracedArray and known_contents(contents(value)) is None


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
            array = Padded(moved(array.data, axis, extent, wanted, size), extents)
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
    flat = mask.reshape(-1).copy()
    return part, axis, mask, Extent(0, narrowed(integer(np.sum(flat)), 0, flat.size), flat)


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
    window, extents = _located(array, entries)
    part = made(containers.item(parts_of(array)[0], window), extents)
    if type(part) is Padded:
        part.origin = key
    return part


def write(array: Any, key: Any, value: Any) -> None:
    if type(value) is Padded and value.origin is key and key is not ...:
        return  # The second half of `a[key] += b`, whose first half has written through.
    try:
        with np.errstate(all="ignore"):
            _write(array, key, value)
    except NeedsSize:
        if type(array) is Padded and any(x and x.mask is not None for x in array.extents):
            array._data, array.extents = array.exact(), (None,) * array.ndim
        containers.set_item(*_exactly(array, key, value))


def _write(array: Any, key: Any, value: Any) -> None:
    entries = _plainly(_entries(key, array.ndim))
    if any(map(_is_mask, entries)):
        part, axis, mask, extent = _selection(array, entries)
        data, extents = parts_of(part)
        flat = data.reshape(*data.shape[:axis], mask.size, *data.shape[axis + mask.ndim :])
        target = Padded(flat, [*extents[:axis], extent, *extents[axis + mask.ndim :]])
        return containers.set_item(data, ..., _blended(target, value).reshape(data.shape))
    window, extents = _located(array, entries)
    data = parts_of(array)[0]
    if type(value) is Padded or any(extents):
        value = _blended(made(containers.item(data, window), extents), value)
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
