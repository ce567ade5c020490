"""The places that a program can store to. Each can be read, and put back as it was."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Hashable
from typing import Any

import numpy as np

UNSET: Any = type("Unset", (), {"__repr__": lambda self: "unset"})()
"""What a place holds before its first assignment."""


class Place:
    holder: Any = None
    """The object whose attributes are in `owner`, if that is a dict of them."""
    is_local = False
    """It is a variable of a running function, whose own blocks note it."""

    def __init__(self, owner: Any, key: Any = None) -> None:
        self.owner, self.key = owner, key

    @property
    def identity(self) -> Hashable:
        return self.__class__.__name__, id(self.owner), self.key

    def get(self) -> Any:
        raise NotImplementedError

    def set(self, value: Any) -> None:
        raise NotImplementedError

    def __str__(self) -> str:
        return f"`{self.key}`"


class Entry(Place):
    """Of a dict, which may be that of an object's attributes or a module's globals."""

    def get(self) -> Any:
        return dict.get(self.owner, self.key, UNSET)

    def set(self, value: Any) -> None:
        kind = native_base(self.owner)
        if value is not UNSET:
            kind.__setitem__(self.owner, self.key, value)
        elif dict.__contains__(self.owner, self.key):
            kind.__delitem__(self.owner, self.key)


class KeyOrder(Place):
    """Noted before a dict loses a key, which would otherwise come back as its last."""

    def get(self) -> Any:
        return list(native_base(self.owner).__iter__(self.owner))

    def set(self, value: Any) -> None:
        if self.get() != value:
            for key in value:
                entry = Entry(self.owner, key)
                kept = entry.get()
                entry.set(UNSET)
                entry.set(kept)


class Element(Place):
    """Of a list or a deque whose length stays."""

    def get(self) -> Any:
        return native_base(self.owner).__getitem__(self.owner, self.key)

    def set(self, value: Any) -> None:
        native_base(self.owner).__setitem__(self.owner, self.key, value)

    def __str__(self) -> str:
        return f"item {self.key} of a list"


class Members(Place):
    """All that a list, a set, a deque or a bytearray holds."""

    def get(self) -> Any:
        return list(native_base(self.owner).__iter__(self.owner))

    def set(self, value: Any) -> None:
        kind = native_base(self.owner)
        if kind is list:
            return list.__setitem__(self.owner, slice(None), value)
        kind.clear(self.owner)
        (kind.update if kind is set else kind.extend)(self.owner, value)

    def __str__(self) -> str:
        return f"a {type(self.owner).__name__}"


class Attribute(Place):
    """One that is not in an instance's dict: a slot, or an attribute of a class."""

    def get(self) -> Any:
        if isinstance(self.owner, type):
            return vars(self.owner).get(self.key, UNSET)
        try:
            return native_base(self.owner).__getattribute__(self.owner, self.key)
        except AttributeError:
            return UNSET

    def set(self, value: Any) -> None:
        kind = native_base(self.owner)
        with contextlib.suppress(AttributeError):  # The store that was noted has failed too.
            if value is UNSET:
                kind.__delattr__(self.owner, self.key)
            elif self.get() is not value:
                kind.__setattr__(self.owner, self.key, value)


class Cell(Place):
    """A variable that functions share. The key is its name."""

    @property
    def identity(self) -> Hashable:
        return id(self.owner)

    def get(self) -> Any:
        try:
            return self.owner.cell_contents
        except ValueError:
            return UNSET

    def set(self, value: Any) -> None:
        self.owner.cell_contents = value
        if value is UNSET:
            del self.owner.cell_contents


class Contents(Place):
    """Of a traced array that is no view, with the trace that may write to it."""

    def get(self) -> Any:
        return self.owner._value, self.owner._owner

    def set(self, value: Any) -> None:
        array = self.owner
        (array._value, array._owner), array._squared = value, None
        array._version += 1  # Never back, so that views take another look.
        if hasattr(array, "_writes"):
            array._writes[0] += 1

    def __str__(self) -> str:
        return "an array"


class Memory(Place):
    """Of a plain array that is no view. It does not keep the array alive."""

    def __init__(self, array: np.ndarray) -> None:
        super().__init__(weakref.ref(array), id(array))

    @property
    def identity(self) -> Hashable:
        return Memory, self.key

    def get(self) -> Any:
        return np.array(self.owner(), subok=False)

    def set(self, value: Any) -> None:
        if (array := self.owner()) is not None:
            np.copyto(np.asarray(array), value.reshape(array.shape))


def native_base(value: Any) -> Any:
    """The nearest of its classes that is not written in Python, whose methods run no user code."""
    return next(kind for kind in type(value).__mro__ if not _is_python_class(kind))


def _is_python_class(kind: type) -> bool:
    is_mutable = not kind.__flags__ & 1 << 8  # Py_TPFLAGS_IMMUTABLETYPE
    return is_mutable and bool(kind.__flags__ & 1 << 9)  # Py_TPFLAGS_HEAPTYPE
