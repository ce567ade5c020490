"""Arrays whose length only the run will tell: `a[i, :j]`, `x[mask]`, an array that shrinks.

Such an array is one of the largest size that it can have, and for each axis an `Extent` that says
which elements count. Work is done on all of them, and what does not count is masked out where it
would reach a result. A slice stays where it lies in its array, so it is a window and no gather.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import unwrap
from funcgrad.core.ir import Array, Shape
from funcgrad.core.methods import ArrayMethods
from funcgrad.core.sources import user_source
from funcgrad.core.tracer import known_contents
from funcgrad.primitives.shapes import asarray, concatenate
from funcgrad.transforms.jit.paths import assume_not, is_doubted
from funcgrad.transforms.traceable import containers
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control import aliases
from funcgrad.transforms.traceable.control.bodies import (
    bounds,
    constant_difference,
    guarded_size,
    integer,
    least,
    most,
    narrowed,
)
from funcgrad.transforms.traceable.journal import journal
from funcgrad.transforms.traceable.shadows import Deferred, current, mapped

WHOLE, VIEWED = slice(None), "viewed"

FUNCTIONS: dict[Any, Callable[..., Any]] = {}
"""NumPy's functions on padded arrays, each of which may give NotImplemented; and indexing.
SciPy's, which are imported later, go by their names."""


class NeedsSize(Exception):
    """What was asked for can only be done with the true size."""


class Extent(NamedTuple):
    start: Any
    length: Any
    mask: Any = None
    """If given, the elements that count are those where it is true."""
    site: Hashable = None
    """Of the assumption that what the mask selects is not written to through a view."""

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
        self.origin: tuple[Any, Any] = None, None
        """The array and the key that it is the view of."""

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
                data = gathered(data, axis, extent, guarded_size(extent.length))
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
        if rule is None and str(getattr(function, "__module__", "")).startswith("scipy."):
            rule = FUNCTIONS.get(getattr(function, "__name__", None))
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
        return FUNCTIONS[operator.getitem](self, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        FUNCTIONS[operator.setitem](self, key, value)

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
        self[...] = value

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.exact(), name)


def made(data: Any, extents: Sequence[Extent | None]) -> Any:
    return Padded(data, extents) if any(x is not None for x in extents) else data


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
        shift = least(most(old.start - extent.start, -size), data.shape[axis])
    low, high = (min(max(end, -size), data.shape[axis]) for end in bounds(shift))
    wide = _window(data, axis, low, size + high - low)
    if low == high:
        return wide
    start = integer(np.clip(shift - low, 0, high - low))
    return containers.item(wide, (WHOLE,) * axis + (slice(start, start + size),))


def selecting(mask: Any) -> Extent:
    flat = mask.reshape(-1).copy()
    return Extent(0, narrowed(integer(np.sum(flat)), 0, flat.size), flat, (user_source(), VIEWED))


def gathered(data: Any, axis: int, extent: Extent, size: int) -> Any:
    """What a mask selects, at the start of an axis. It is a copy where NumPy has the same array."""
    copy, book = moved(data, axis, extent, Extent(0, extent.length), size), journal()
    assert book is not None
    aliases.tie(aliases.memory_of(copy, book), [aliases.memory_of(data, book)], extent.site, book)
    return copy


def _window(data: Any, axis: int, start: int, size: int) -> Any:
    """With zeros where it lies outside `data`."""
    part = containers.item(data, (WHOLE,) * axis + (slice(max(start, 0), max(start + size, 0)),))
    if (before := min(max(-start, 0), size)) + part.shape[axis] == size and not before:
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
