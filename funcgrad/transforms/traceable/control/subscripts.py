"""`a[key]` where values are not known: a list takes a traced index, and an array a traced size."""

from __future__ import annotations

import contextlib
import operator
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, is_unknown
from funcgrad.core.sources import user_source
from funcgrad.transforms.jit.paths import is_doubted
from funcgrad.transforms.traceable import containers
from funcgrad.transforms.traceable.control import branches, lists, padded, tabulation, windows
from funcgrad.transforms.traceable.control.bodies import is_in_loop
from funcgrad.transforms.traceable.control.choices import Choice, exact_key, exactly, is_constant
from funcgrad.transforms.traceable.control.output import readable
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal
from funcgrad.transforms.traceable.shadows import Deferred, current, holder
from funcgrad.transforms.traceable.swaps import Home, home_of


def _is_traced_index(held: Any, key: Any) -> bool:
    is_index = is_unknown(key) and key.dtype.kind in "iub" and not key.shape
    return is_index and type(held) in (list, tuple) and not is_doubted(user_source())


def _is_traced_slice(held: Any, key: Any) -> bool:
    is_slice = type(held) is list and type(key) is slice
    return is_slice and windows.is_moving(key) and not is_doubted(user_source())


def _holds_constants(held: Any) -> bool:
    is_sequence = type(held) in (list, tuple, str) or (type(held) is np.ndarray and held.ndim == 1)
    return is_sequence and len(held) > 0 and all(map(is_constant, held))


def _is_array(held: Any) -> bool:
    return type(held) is TracedArray or (type(held) is np.ndarray and held.dtype.kind in "biufc")


def _operand(value: Any, book: Journal) -> Any:
    held = current(value, book)
    return held.as_operand(True) if issubclass(type(held), Deferred) else held


def item(owner: Any, key: Any) -> Any:
    if (book := journal()) is None:
        return owner[key]
    if type(owner) is Choice and tabulation.is_fixed(key):
        found = tabulation.tabulated(operator.getitem, (owner, key), book)
        return item(owner.exact(), key) if found is NotImplemented else found
    held = holder(owner := readable(owner), book)
    is_tabulated = type(held) is dict and (type(key) is Choice or is_in_loop())
    if is_tabulated and (found := tabulation.entry(held, key, book)) is not NotImplemented:
        return found
    if type(key) is Choice and issubclass(type(held), dict):
        return branches.cases(key, lambda name: item(owner, name))
    key = exact_key(key)
    if home_of(type(held).__module__) is Home.TABLES and is_in_loop():
        found = tabulation.cell(held, key, book)
        return containers.item(owner, key) if found is NotImplemented else found
    if tabulation.is_integer(key) and _holds_constants(held) and is_in_loop():
        places = lists.element(list(range(len(held))), key, book)  # It checks the index.
        return tabulation.selected(list(held), places, book)
    if _is_traced_index(held, key) or _is_traced_slice(held, key):
        with contextlib.suppress(Unconvertible):  # The items differ, so the index is guarded.
            return lists.element(held, key, book)
    if _is_array(held) and windows.is_moving(key := _operand(key, book)):
        return windows.read(held, key)
    return containers.item(owner, key)


def set_item(owner: Any, key: Any, value: Any) -> None:
    if (book := journal()) is not None:
        if type(key) is Choice:
            return branches.cases(key, lambda name: set_item(owner, name, value))
        held, key = holder(owner := exactly(owner), book), exact_key(key)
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
