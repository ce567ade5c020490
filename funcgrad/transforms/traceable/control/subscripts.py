"""`a[key]` where values are not known: a list takes a traced index, and an array a traced size."""

from __future__ import annotations

import contextlib
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, is_unknown
from funcgrad.core.sources import user_source
from funcgrad.transforms.jit.paths import is_doubted
from funcgrad.transforms.traceable import containers
from funcgrad.transforms.traceable.control import lists, padded, windows
from funcgrad.transforms.traceable.control.output import readable
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal
from funcgrad.transforms.traceable.shadows import Deferred, current


def _is_traced_index(held: Any, key: Any) -> bool:
    is_index = is_unknown(key) and key.dtype.kind in "iub" and not key.shape
    return is_index and type(held) in (list, tuple) and not is_doubted(user_source())


def _is_traced_slice(held: Any, key: Any) -> bool:
    is_slice = type(held) is list and type(key) is slice
    return is_slice and windows.is_moving(key) and not is_doubted(user_source())


def _is_array(held: Any) -> bool:
    return type(held) is TracedArray or (type(held) is np.ndarray and held.dtype.kind in "biufc")


def _operand(value: Any, book: Journal) -> Any:
    held = current(value, book)
    return held.as_operand(True) if issubclass(type(held), Deferred) else held


def item(owner: Any, key: Any) -> Any:
    if (book := journal()) is None:
        return owner[key]
    held = current(owner := readable(owner), book)
    if _is_traced_index(held, key) or _is_traced_slice(held, key):
        with contextlib.suppress(Unconvertible):  # The items differ, so the index is guarded.
            return lists.element(held, key, book)
    if _is_array(held) and windows.is_moving(key := _operand(key, book)):
        return windows.read(held, key)
    return containers.item(owner, key)


def set_item(owner: Any, key: Any, value: Any) -> None:
    if (book := journal()) is not None:
        held = current(owner, book)
        if type(held) is list and book.converting and _is_traced_index(held, key):
            return lists.set_element(held, key, value, book)
        if _is_array(held) or type(held) is padded.Padded:
            key, value = _operand(key, book), _operand(value, book)
            if windows.is_moving(key) or padded.Padded in (type(held), type(value)):
                return windows.write(held, key, value)
    containers.set_item(owner, key, value)


class Items(containers.Items):
    __slots__ = ()

    def __setitem__(self, key: Any, value: Any) -> None:
        set_item(self.owner, key, value)
