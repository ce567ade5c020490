"""Keys for the Python functions and objects that equations hold.

Compiled loops are cached by their programs, so two equations should compare equal when, and only
when, one can stand in for the other.
"""

from __future__ import annotations

import functools
from collections.abc import Hashable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from funcgrad.core.programs import fingerprint
from funcgrad.core.sources import is_library_file

_IMMUTABLE: Any = int | float | complex | str | bytes | None | np.generic | np.dtype | range
_LIBRARIES = ("builtins", "numpy", "scipy", "funcgrad")


class Identity:
    """Equal only to the same object, which it keeps alive so that its address is not reused."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return type(other) is Identity and other.value is self.value


def live_key(value: Any) -> Hashable:
    """For what a program reads each time that it runs, and so may change in place."""
    kind: Any = type(value)
    if isinstance(value, _IMMUTABLE):
        return kind, fingerprint(value)
    if isinstance(value, tuple):
        return kind, *map(live_key, value)
    if kind is MethodType:
        return live_key(value.__func__), Identity(value.__self__)
    if kind is functools.partial:
        return live_key((value.func, value.args, tuple(value.keywords.items())))
    if kind is FunctionType:
        cells = map(Identity, value.__closure__ or ())
        return _definition(value), live_key(_defaults(value)), *cells
    return Identity(value)


def contents_key(value: Any) -> Hashable:
    """For what is read once, when a function is traced. A function's variables are left out.

    An object whose contents cannot be compared gets a key that is equal to no other.
    """
    kind: Any = type(value)
    if isinstance(value, _IMMUTABLE | np.ndarray):
        return kind, fingerprint(value)
    if isinstance(value, tuple | list):
        return kind, *map(contents_key, value)
    if kind is dict:
        return dict, contents_key(tuple(value.items()))
    if kind is FunctionType and not is_library_file(value.__code__.co_filename):
        return _definition(value), contents_key(_defaults(value))
    if isinstance(value, ModuleType | type):
        return Identity(value)
    if kind is not MethodType and callable(value) and _is_from_library(kind):
        return Identity(value)
    return object()


def _definition(function: FunctionType) -> Hashable:
    return Identity(function.__code__), Identity(function.__globals__)


def _defaults(function: FunctionType) -> tuple[Any, ...]:
    return function.__defaults__, tuple((function.__kwdefaults__ or {}).items())


def _is_from_library(kind: type) -> bool:
    return kind.__module__.partition(".")[0] in _LIBRARIES
