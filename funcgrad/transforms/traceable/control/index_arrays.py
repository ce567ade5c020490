"""Arrays of indices whose length only the run will tell, as `np.nonzero` gives in a loop."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import is_unknown
from funcgrad.transforms.jit.paths import is_doubted
from funcgrad.transforms.traceable import containers
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control.bodies import is_in_loop
from funcgrad.transforms.traceable.control.padded import (
    Extent,
    NeedsSize,
    Padded,
    broadcast,
    selecting,
)
from funcgrad.transforms.traceable.journal import new
from funcgrad.transforms.traceable.libraries import RESIZABLE


def _nonzero(*args: Any, **kwargs: Any) -> Any:
    """Outside a loop the indices are guarded instead, which leaves plain ones."""
    if len(args) != 1 or kwargs or not (is_unknown(args[0]) and args[0].shape and is_in_loop()):
        return NotImplemented
    if is_doubted((extent := selecting(np.not_equal(args[0], 0))).site):
        return NotImplemented
    return tuple(Padded(new(x.flatten()), [extent]) for x in np.indices(args[0].shape))


def _flatnonzero(a: Any) -> Any:
    found = _nonzero(a.reshape(-1)) if is_unknown(a) else NotImplemented
    return found if found is NotImplemented else found[0]


RESIZABLE.update({id(np.nonzero): _nonzero, id(np.where): _nonzero})
RESIZABLE[id(np.flatnonzero)] = _flatnonzero


def _spread(array: Any, entries: list[Any]) -> tuple[list[Any], int, Extent]:
    """The key with whole arrays for its padded ones, their axis in the result, and its extent."""
    places = [n for n, x in enumerate(entries) if type(x) is not slice]
    lists = [entries[n] for n in places]
    is_simple = type(array) is not Padded and places[-1] - places[0] == len(places) - 1
    if not is_simple or not array.size or any(x is None or np.ndim(x) > 1 for x in lists):
        raise NeedsSize
    if any(is_unknown(end) for x in entries if type(x) is slice for end in (x.start, x.stop)):
        raise NeedsSize
    indices, (extent,) = broadcast(lists)
    if extent is None or any(np.result_type(x).kind not in "iu" for x in indices):
        raise NeedsSize
    counted = extent.counted(max(np.size(x) for x in indices))
    key = list(entries)
    key[places[0] : places[-1] + 1] = [np.where(counted, x, 0) for x in indices]
    return key, places[0], extent


def picked(array: Any, entries: list[Any]) -> Padded:
    key, axis, extent = _spread(array, entries)
    data = containers.item(array, tuple(key))
    return Padded(data, [extent if n == axis else None for n in range(data.ndim)])


def put(array: Any, entries: list[Any], blend: Any) -> None:
    """`blend(target)` gives the new data. What does not count is written to a spare row."""
    key, axis, extent = _spread(array, entries)
    values, size = blend(picked(array, entries)), array.shape[axis]
    key[axis] = np.where(extent.counted(len(key[axis])), key[axis] % size, size)
    wide = callee(np.pad)(array, [(0, int(n == axis)) for n in range(array.ndim)])
    containers.set_item(wide, tuple(key), values)
    containers.set_item(array, ..., containers.item(wide, (slice(None),) * axis + (slice(size),)))
