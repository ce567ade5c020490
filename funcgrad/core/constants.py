"""Makes a plain array count with the contents that it had when a traced function used it."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

COPY_LIMIT = 1 << 20
"""Bytes. A larger array is made read-only until the trace ends, and not copied."""

_SHARING_LIMIT = 256
"""Bytes. For a smaller array, another copy is cheaper than a look for an earlier one."""

_lock = threading.Lock()
_holders: dict[int, int] = {}
_waiting: dict[int, np.ndarray] = {}


class Constants:
    """The plain arrays that one trace has used."""

    def __init__(self, copies_all: bool) -> None:
        self.copies_all = copies_all
        self._copies: dict[int, np.ndarray] = {}
        self._held: dict[int, np.ndarray] = {}

    def snapshot(self, array: np.ndarray) -> np.ndarray:
        """A read-only array with today's contents of `array`, which will not change."""
        size = array.nbytes
        if size > COPY_LIMIT and not self.copies_all and self._hold(array):
            return read_only(array)
        if size < _SHARING_LIMIT:
            copy = array.copy()
        elif (known := self._copies.get(id(array))) is not None and _same_bytes(array, known):
            return known
        else:
            copy = self._copies[id(array)] = _compact_copy(array)
        copy.setflags(write=False)
        return copy

    def release(self) -> None:
        self._copies.clear()
        if not self._held:
            return
        with _lock:
            for key, array in self._held.items():
                _holders[key] -= 1
                if not _holders[key]:
                    del _holders[key]
                    _waiting[key] = array
            self._held.clear()
            # NumPy unlocks a view only after its base, which another thread may still hold.
            for key, array in sorted(_waiting.items(), key=lambda item: len(_chain(item[1]))):
                if not any(id(link) in _holders for link in _chain(array)):
                    del _waiting[key]
                    array.setflags(write=True)

    @property
    def has_locks(self) -> bool:
        return bool(self._held)

    def _hold(self, array: np.ndarray) -> bool:
        """Locks the array and its bases, unless they could not be unlocked again."""
        with _lock:
            chain = _chain(array)
            if not _can_be_unlocked(chain[-1]):
                return False
            for link in chain:
                key = id(link)
                if key not in self._held and (link.flags.writeable or key in _holders):
                    self._held[key] = link
                    _holders[key] = _holders.get(key, 0) + 1
                    link.setflags(write=False)
        return True


def read_only(array: np.ndarray) -> np.ndarray:
    view = array.view()
    view.setflags(write=False)
    return view


def unbroadcast(value: Any) -> Any:
    """A plain array with length 1 along the axes that take no memory. Anything else as it is."""
    if type(value) is not np.ndarray or 0 not in value.strides:
        return value
    return value[tuple(slice(None) if stride else slice(1) for stride in value.strides)]


def _chain(array: Any) -> list[np.ndarray]:
    links = []
    while isinstance(array, np.ndarray):
        links.append(array)
        array = array.base
    return links


def _can_be_unlocked(root: np.ndarray) -> bool:
    """NumPy refuses that for memory lent by another object, as by `as_strided` or a tensor."""
    try:
        root.setflags(write=root.flags.writeable)
    except ValueError:
        return False
    return True


def _compact_copy(array: np.ndarray) -> np.ndarray:
    """A copy in which broadcast axes still take no memory."""
    if 0 not in array.strides:
        return array.copy("K")
    return np.broadcast_to(unbroadcast(array).copy(), array.shape)


def _same_bytes(a: np.ndarray, b: np.ndarray) -> bool:
    return a.shape == b.shape and a.dtype == b.dtype and a.tobytes() == b.tobytes()
