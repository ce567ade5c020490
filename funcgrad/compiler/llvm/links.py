"""What machine code refers to outside itself. It holds no address, so any process can load it."""

from __future__ import annotations

import ctypes
import functools
import sys
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

_ON_WINDOWS = {"hypotf": ("ucrtbase", "_hypotf"), "sched_yield": ("kernel32", "SwitchToThread")}


class Link(NamedTuple):
    """The address `find(*arguments)`. The code that uses it keeps the arguments alive."""

    find: Callable[..., int]
    arguments: tuple[Any, ...] = ()


def found(links: Iterable[Link]) -> list[int]:
    return [find(*arguments) for find, arguments in links]


def address_of(function: Any) -> int:
    """Of a function of ctypes."""
    return ctypes.cast(function, ctypes.c_void_p).value or 0


def array_data(array: np.ndarray) -> int:
    return array.ctypes.data


def c_api(name: str) -> int:
    """A function of Python's C API."""
    return address_of(getattr(ctypes.pythonapi, name))


def python_api(name: str) -> Link:
    return Link(c_api, (name,))


@functools.cache
def c_library(name: str) -> int:
    """A function of the C library, by its POSIX name."""
    library = None
    if sys.platform == "win32":
        library, name = _ON_WINDOWS.get(name, ("ucrtbase", name))
    return address_of(ctypes.CDLL(library)[name])
