"""Makes a plain array count with the contents that it had when a traced function used it."""

from __future__ import annotations

import threading
from typing import Any

import numpy as np

from funcgrad.core.heap import keep_on_heap
from funcgrad.core.reach import nearby_arrays

COPY_LIMIT = 1 << 20
"""Bytes. A larger array is made read-only until the trace ends, and not copied."""

_SHARING_LIMIT = 256
"""Bytes. For a smaller array, another copy is cheaper than a look for an earlier one."""

_COMPARED_IN_PLACE = 1 << 15
"""Bytes. For a larger array, making two strings of bytes costs more than NumPy's comparison."""

_KEPT_ON_HEAP, _TEMPORARIES = 1 << 15, 16
"""Past so many bytes, memory is kept for as many arrays of an operand's size as a gradient has."""

_lock = threading.RLock()
"""Reentrant, since Ctrl-C at the very start of a `with` block can leave it held."""
_holders: dict[int, set[Constants]] = {}
_waiting: dict[int, np.ndarray] = {}


class Constants:
    """The plain arrays that one trace has used."""

    def __init__(self, copies_all: bool) -> None:
        self.copies_all = copies_all
        self._copies: dict[int, np.ndarray] = {}
        self._held: dict[int, np.ndarray] = {}
        self._read_only_before: dict[int, np.ndarray] = {}
        self.changing: set[int] = set()
        """The ids of arrays that will be written to when the trace ends, and so must be copied."""
        self.roots: tuple[Any, ...] = ()
        """The traced function and its arguments, where views of locked arrays are looked for."""

    def snapshot(self, array: np.ndarray) -> np.ndarray:
        """A read-only array with today's contents of `array`, which will not change."""
        if (size := array.nbytes) > _KEPT_ON_HEAP:
            keep_on_heap(_TEMPORARIES * size)
        if size > COPY_LIMIT and not self.copies_all and self._hold(array):
            return read_only(array)
        if size < _SHARING_LIMIT:
            copy = array.copy()
        elif (known := self._copies.get(id(array))) is not None and _same_bytes(array, known):
            return known
        else:
            copy = self._copies[id(array)] = _compact_copy(array)
        copy.setflags(False)  # type: ignore[call-arg]
        return copy

    def release(self) -> None:
        """May run again after being interrupted."""
        self._copies.clear()
        if self._held:
            with _lock:
                self._unlock()
        self.roots, self._read_only_before = (), {}

    def _unlock(self) -> None:
        # A view of a locked array is born read-only, and NumPy keeps no list of an array's views.
        for key, view in self._read_only_views().items():
            if key not in self._read_only_before and id(_chain(view)[-1]) in self._held:
                _waiting[key] = view
        for key, array in self._held.items():
            _waiting[key] = array
            if _holders.get(key, set()) <= {self}:
                _holders.pop(key, None)
            else:
                _holders[key].discard(self)
        # NumPy unlocks a view only after its base, which another thread may still hold.
        for key, array in sorted(_waiting.items(), key=lambda item: len(_chain(item[1]))):
            if not any(id(link) in _holders for link in _chain(array)):
                array.setflags(write=True)
                del _waiting[key]
        self._held.clear()

    def _read_only_views(self) -> dict[int, np.ndarray]:
        """Broadcast views are left out, since they are read-only in any case."""
        views = [
            x for x in nearby_arrays(self.roots) if x.base is not None and not x.flags.writeable
        ]
        return {id(x): x for x in views if unbroadcast(x).size == x.size}

    @property
    def has_locks(self) -> bool:
        return bool(self._held)

    def _hold(self, array: np.ndarray) -> bool:
        """Locks the array and its bases, unless they could not be unlocked again."""
        with _lock:
            chain = _chain(array)
            if id(chain[-1]) in self.changing or not _can_be_unlocked(chain[-1]):
                return False
            if not self._held and any(x.flags.writeable or id(x) in _holders for x in chain):
                self._read_only_before = self._read_only_views()
            for link in chain:
                key = id(link)
                if key not in self._held and (link.flags.writeable or key in _holders):
                    self._held[key] = link
                    _holders.setdefault(key, set()).add(self)
                    link.setflags(write=False)
        return True


def is_locked(array: np.ndarray) -> bool:
    """Whether it is read-only just because a trace has used it."""
    return id(array) in _holders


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
    if a.shape != b.shape or a.dtype != b.dtype:
        return False
    if a.nbytes > _COMPARED_IN_PLACE and a.dtype.kind in "iuf" and a.itemsize <= 8:
        return bool((a.view(bits := f"u{a.itemsize}") == b.view(bits)).all())
    return a.tobytes() == b.tobytes()
