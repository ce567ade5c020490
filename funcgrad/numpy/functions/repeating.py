"""Repeating, rolling and padding, with slices and broadcasts so that no index table is needed."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, normalize_axis, static, unsupported_option
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.functions.joining import with_rank
from funcgrad.numpy.functions.selecting import along, flat_or_along, rearranged
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import asarray, broadcast_to, concatenate, reshape
from funcgrad.primitives.slicing import update

_STATISTICS: dict[str, Any] = {
    "maximum": np.max, "minimum": np.min, "mean": np.mean, "median": np.median,
}  # fmt: skip
_PAD_OPTIONS = {
    "constant": "constant_values", "linear_ramp": "end_values", "reflect": "reflect_type",
    "symmetric": "reflect_type", "edge": None, "wrap": None, "empty": None,
    **dict.fromkeys(_STATISTICS, "stat_length"),
}  # fmt: skip


@implements(np.tile, ordered=True)
def tile(A: Array, reps: Any) -> Array:
    counts = tuple(map(int, np.atleast_1d(static(reps, "number of copies"))))
    a = with_rank(A, len(counts))
    pairs = list(zip((1,) * (a.ndim - len(counts)) + counts, a.shape, strict=True))
    spaced = reshape(a, tuple(n for _, size in pairs for n in (1, size)))
    return reshape(np.broadcast_to(spaced, sum(pairs, ())), tuple(map(math.prod, pairs)))


@implements(np.repeat, ordered=True)
def repeat(a: Array, repeats: Any, axis: int | None = None) -> Array:
    a, axis = flat_or_along(a, axis)
    counts = np.asarray(static(repeats, "number of repeats"))
    if counts.size != 1:
        return along(a, axis, np.repeat(np.arange(a.shape[axis]), counts))
    before, size, after, count = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :], counts.item()
    copies = np.broadcast_to(reshape(a, (*before, size, 1, *after)), (*before, size, count, *after))
    return reshape(copies, (*before, size * count, *after))


@implements(np.resize, ordered=True)
def resize(a: Array, new_shape: Any) -> Array:
    shape = np.broadcast_shapes(static(new_shape, "new shape"))
    if not a.size:
        return np.zeros(shape, a.dtype)
    size = math.prod(shape)
    return reshape(tile(np.ravel(a), -(-size // a.size))[:size], shape)


@implements(np.roll, ordered=True)
def roll(a: Array, shift: Any, axis: Any = None) -> Array:
    if axis is None:
        return reshape(roll(np.ravel(a), shift, 0), a.shape)
    shifts, axes = asarray(shift), np.asarray(axis)
    if shifts.ndim or axes.ndim:
        for step, each in zip(*np.broadcast_arrays(shifts, axes), strict=True):
            a = roll(a, step, each)
        return a
    axis = normalize_axis(axis, a.ndim)
    size = a.shape[axis]
    if isinstance(shifts, Tracer):
        return along(a, axis, (np.arange(size) - cast(shifts, np.int64)) % max(size, 1))
    if not size or not (cut := -int(shifts) % size):
        return a
    return concatenate([along(a, axis, slice(cut, None)), along(a, axis, slice(cut))], axis)


@implements(np.pad, ordered=True)
def pad(array: Array, pad_width: Any, mode: Any = "constant", **options: Any) -> Array:
    if mode not in _PAD_OPTIONS:
        raise unsupported_option(np.pad, f"mode={mode!r}", f"Use one of {list(_PAD_OPTIONS)}.")
    if unknown := options.keys() - {_PAD_OPTIONS[mode]}:
        problem = f"gives np.pad the unsupported keyword {min(unknown)} for mode {mode!r}"
        raise ValueError(explain(problem, "Leave it out."))
    option, widths = options.get(_PAD_OPTIONS[mode] or ""), _widths(pad_width, array.ndim)
    fill = asarray(0 if option is None else option)
    if mode in ("constant", "empty") and fill.size == 1:
        pairs = list(zip(widths, array.shape, strict=True))
        ground = broadcast_to(
            reshape(cast(fill, array.dtype), ()), tuple(sum(ends) + size for ends, size in pairs)
        )
        key = tuple(slice(ends[0], ends[0] + size) for ends, size in pairs)
        return update(ground, array, key=key, add=False) if array.shape else array
    for axis, ends in enumerate(widths):
        if any(ends):
            array = _pad_axis(array, axis, ends, mode, option)
    return array


def _widths(pad_width: Any, rank: int) -> list[tuple[int, int]]:
    if isinstance(pad_width, dict):
        given = {normalize_axis(axis, rank): ends for axis, ends in pad_width.items()}
        pad_width = [np.broadcast_to(given.get(axis, 0), 2) for axis in range(rank)]
    widths = np.broadcast_to(static(pad_width, "widths of the padding"), (rank, 2))
    if widths.dtype.kind not in "iu" or (widths < 0).any():
        problem = f"gives pad_width={pad_width}"
        raise ValueError(explain(problem, "Use integers that are not negative."))
    return [(before, after) for before, after in widths.tolist()]


def _pad_axis(a: Array, axis: int, ends: tuple[int, int], mode: str, option: Any) -> Array:
    if mode in ("edge", "wrap", "reflect", "symmetric"):
        if option == "odd":
            return _odd_reflection(a, axis, ends, mode)
        return rearranged(a, np.pad(np.arange(a.shape[axis]), ends, mode), axis)  # type: ignore[call-overload]
    if option is None:
        option = a.shape[axis] if mode in _STATISTICS else 0
    values = np.broadcast_to(asarray(option), (a.ndim, 2))[axis]
    before = _border(a, axis, ends[0], mode, values[0])
    after = _border(np.flip(a, axis), axis, ends[1], mode, values[1])
    return concatenate([before, a, np.flip(after, axis)], axis)


def _border(a: Array, axis: int, width: int, mode: str, value: Array) -> Array:
    """The padding that goes before `a`."""
    if mode == "linear_ramp":
        value = np.linspace(
            value, along(a, axis, 0), width, endpoint=False, dtype=a.dtype, axis=axis
        )
    elif mode in _STATISTICS:
        length = static(value, "stat_length")
        value = _STATISTICS[mode](along(a, axis, slice(int(length))), axis, keepdims=True)
        value = np.rint(value) if value.dtype.kind == "f" and a.dtype.kind in "iu" else value
    return broadcast_to(cast(value, a.dtype), (*a.shape[:axis], width, *a.shape[axis + 1 :]))


def _odd_reflection(a: Array, axis: int, ends: tuple[int, int], mode: str) -> Array:
    """Mirrors through the end points, a whole period at a time."""
    skip = int(mode == "reflect" and a.shape[axis] > 1)
    period = a.shape[axis] - skip
    for width in ends:
        while width:
            count = min(width, period)
            mirrored = np.flip(along(a, axis, slice(skip, skip + count)), axis)
            a = concatenate([2 * along(a, axis, slice(1)) - mirrored, a], axis)
            width -= count
        a = np.flip(a, axis)
    return a
