"""Picking elements by index or by condition."""

from __future__ import annotations

import itertools
import traceback
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.indexing import MASK_ADVICE, getitem
from funcgrad.arrays.registry import Operand, implements, normalize_axis, static
from funcgrad.arrays.traced_array import holds_traced_array, unwrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.sources import is_library_file
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.primitives import shapes
from funcgrad.primitives.casts import cast, unify
from funcgrad.primitives.checks import check
from funcgrad.primitives.shapes import asarray
from funcgrad.primitives.slicing import WHOLE

_MOST_RUNS = 5
"""An index table made of more evenly spaced runs than this is cheaper as a gather."""


def along(a: Array, axis: int, key: Any) -> Array:
    """`a` indexed along one axis."""
    return getitem(a, (WHOLE,) * (axis % a.ndim) + (key,))


def flat_or_along(a: Array, axis: int | None) -> tuple[Array, int]:
    """NumPy's reading of `axis=None` as the flattened array."""
    if axis is None or not a.shape:
        a, axis = shapes.reshape(a, (a.size,)), axis or 0
    return a, normalize_axis(axis, a.ndim)


def rearranged(a: Array, places: np.ndarray, axis: int) -> Array:
    """`np.take` of valid, non-negative `places`, as a few slices wherever they form even runs."""
    parts: list[tuple[int, int, int]] = []
    start = 0
    while start < len(places) and len(parts) < _MOST_RUNS:
        steps = np.diff(places[start:])
        step = int(steps[0]) if len(steps) and abs(steps[0]) < 2 else 1
        length = 1 + int(np.argmin(np.append(steps == step, False)))
        parts.append((int(places[start]), step, length))
        start += length
    if start < len(places) or not parts:
        return along(a, axis, places)
    return shapes.concatenate([_run(a, axis, *part) for part in parts], axis)


def _run(a: Array, axis: int, first: int, step: int, length: int) -> Array:
    if step == 0:
        shape = (*a.shape[:axis], length, *a.shape[axis + 1 :])
        return shapes.broadcast_to(along(a, axis, slice(first, first + 1)), shape)
    stop = first + step * length
    return along(a, axis, slice(first, None if stop < 0 else stop, step))


def in_range(indices: Array, size: int, mode: str) -> Array:
    """Integer `indices` after NumPy's `mode=` for those that are out of bounds."""
    if indices.dtype.kind == "b" or not indices.size:
        indices = cast(indices, np.int64)
    if mode == "wrap":
        return indices % size
    if mode == "clip":
        return np.clip(indices, 0, size - 1)
    if mode != "raise":
        raise ValueError(explain(f"gives mode={mode!r}", "Use 'raise', 'wrap' or 'clip'."))
    return indices


@implements(np.take, ordered=True)
def take(
    a: Array, indices: Array, axis: int | None = None, out: None = None, mode: str = "raise"
) -> Array:
    a, axis = flat_or_along(a, axis)
    return along(a, axis, in_range(indices, a.shape[axis], mode))


def key_along_axis(shape: tuple[int, ...], indices: Array, axis: int) -> tuple[Array, ...]:
    """The key that reads `indices` along `axis` and leaves every other axis in place."""
    if indices.ndim != len(shape):
        problem = f"gives indices of shape {indices.shape} for an array of shape {shape}"
        raise StructureError(explain(problem, "Give both the same number of dimensions."))
    return tuple(
        indices if n == axis else np.arange(size).reshape((size,) + (1,) * (len(shape) - n - 1))
        for n, size in enumerate(shape)
    )


@implements(np.take_along_axis, ordered=True)
def take_along_axis(arr: Array, indices: Array, axis: int | None = -1) -> Array:
    arr, axis = flat_or_along(arr, axis)
    return getitem(arr, key_along_axis(arr.shape, indices, axis))


def _bad_choice(choice: int) -> Exception:
    problem = f"has the invalid entry {choice} in the choice array of np.choose"
    return ValueError(explain(problem, "Keep it below the number of choices, or give mode=."))


@implements(np.choose, ordered=True)
def choose(a: Array, choices: Any, out: None = None, mode: str = "raise") -> Array:
    options = unify(*choices)
    a = in_range(a, len(options), mode)
    check((a < 0) | (a >= len(options)), a, error=_bad_choice)
    chosen = options[0]
    for number, option in enumerate(options):
        chosen = np.where(a == number, option, chosen)
    return chosen


@implements(np.select, ordered=True)
def select(condlist: Sequence[Array], choicelist: Any, default: Operand = 0) -> Array:
    *choices, chosen = unify(*choicelist, default)
    if len(condlist) != len(choices) or any(test.dtype != bool for test in condlist):
        problem = f"gives np.select {len(condlist)} conditions for {len(choices)} choices"
        raise StructureError(explain(problem, "Give one boolean array for each choice."))
    for condition, choice in zip(condlist[::-1], choices[::-1], strict=True):
        chosen = np.where(condition, choice, chosen)
    return chosen


def known_truth(condition: Array) -> np.ndarray:
    return concrete(cast(condition, bool), "asks where a traced condition is true", MASK_ADVICE)


@implements(np.compress)
def compress(condition: Array, a: Array, axis: int | None = None, out: None = None) -> Array:
    a, axis = flat_or_along(a, axis)
    truth = known_truth(condition)
    is_mask = truth.shape == (a.shape[axis],)
    return along(a, axis, truth if is_mask else np.compress(truth, np.arange(a.shape[axis])))


@implements(np.extract)
def extract(condition: Array, arr: Array) -> Array:
    return compress(np.ravel(condition), arr)


@implements(np.nonzero)
def nonzero(a: Array) -> Any:
    return np.nonzero(known_truth(a))


@implements(np.flatnonzero)
def flatnonzero(a: Array) -> Array:
    return np.flatnonzero(known_truth(a))


@implements(np.argwhere)
def argwhere(a: Array) -> Array:
    return np.argwhere(known_truth(a))


def _is_inside_poly1d() -> bool:
    """np.poly1d trims its coefficients, which would lose the derivative of any that is zero now."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    ours = itertools.takewhile(lambda frame: is_library_file(frame.f_code.co_filename), frames)
    return any(frame.f_code is np.poly1d.__init__.__code__ for frame in ours)


@implements(np.trim_zeros, raw=True)
def trim_zeros(filt: Any, trim: Any = "fb", axis: Any = None) -> Any:
    """It slices the user's array, so that the view keeps its place when the values change."""
    if not holds_traced_array([filt]) and not isinstance(filt, Tracer):
        return np.trim_zeros(filt, trim, axis)
    if _is_inside_poly1d():
        return filt
    values = asarray(unwrap(filt))
    places, key = np.argwhere(known_truth(values)), [slice(None)] * values.ndim
    for n in range(values.ndim) if axis is None else np.atleast_1d(axis):
        start, stop = (places[:, n].min(), places[:, n].max() + 1) if len(places) else (0, 0)
        keeps_end = "b" not in trim.lower() and len(places)
        key[n] = slice(start * ("f" in trim.lower()), None if keeps_end else stop)
    return filt[key[0] if len(key) == 1 else tuple(key)]


def _outside_shape(index: int) -> Exception:
    problem = f"has the index {index}, which is out of bounds for the given shape"
    return ValueError(explain(problem, "Check the indices against the shape."))


@implements(np.unravel_index)
def unravel_index(indices: Array, shape: Any, order: str = "C") -> Any:
    sizes = np.broadcast_shapes(static(shape, "shape"))[:: -1 if order == "C" else 1]
    rest, places = cast(indices, np.int64), []
    check((rest < 0) | (rest >= np.prod(sizes)), rest, error=_outside_shape)
    for size in sizes:
        rest, place = np.divmod(rest, size)
        places.append(place)
    return tuple(places[:: -1 if order == "C" else 1])


@implements(np.ravel_multi_index)
def ravel_multi_index(
    multi_index: Sequence[Array], dims: Any, mode: Any = "raise", order: str = "C"
) -> Array:
    modes = itertools.repeat(mode, len(multi_index)) if isinstance(mode, str) else mode
    axes = list(zip(multi_index, np.broadcast_shapes(dims), modes, strict=True))
    flat: Array = np.int64(0)
    for index, size, how in axes[:: 1 if order == "C" else -1]:
        index = cast(in_range(index, size, how), np.int64)
        check((index < 0) | (index >= size), index, error=_outside_shape)
        flat = flat * size + index
    return flat


@implements(np.ix_)
def ix_(*args: Array) -> Any:
    if any(x.ndim != 1 for x in args):
        raise ValueError(explain("gives np.ix_ an index that is not 1-D", "Flatten it first."))
    rows = [flatnonzero(x) if x.dtype == bool else x for x in args]
    rows = [x if x.size or isinstance(x, Tracer) else x.astype(np.int64) for x in rows]
    last = len(rows) - 1
    return tuple(x.reshape((1,) * n + x.shape + (1,) * (last - n)) for n, x in enumerate(rows))
