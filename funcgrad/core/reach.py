"""Looks for plain arrays among the objects that a function names or is given."""

from __future__ import annotations

import functools
import gc
from collections.abc import Iterable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_MOST_OBJECTS = 2000
_CONTAINERS = (list, tuple, dict, set)


@functools.lru_cache(maxsize=4096)
def mentioned_names(code: CodeType) -> frozenset[str]:
    """The globals and attributes that `code` names, or the functions defined inside it."""
    inner = [mentioned_names(const) for const in code.co_consts if isinstance(const, CodeType)]
    return frozenset(code.co_names).union(*inner)


def nearby_arrays(roots: Iterable[Any]) -> Iterator[np.ndarray]:
    """The arrays among the first `_MOST_OBJECTS` objects that `roots` lead to, nearest first."""
    queue, seen = list(roots), set()
    for value in queue:
        kind = type(value)
        if id(value) in seen:
            continue
        seen.add(id(value))
        if issubclass(kind, np.ndarray):
            yield value
        elif len(queue) > _MOST_OBJECTS or issubclass(kind, type | ModuleType):
            continue
        elif kind is FunctionType:
            queue += value.__closure__ or ()
            if not value.__globals__.get("__name__", "").startswith("funcgrad."):
                queue += map(value.__globals__.get, mentioned_names(value.__code__))
        elif kind not in _CONTAINERS or len(value) < _MOST_OBJECTS:
            is_internal = kind.__module__.startswith("funcgrad.") and not kind.__dictoffset__
            queue += () if is_internal else gc.get_referents(value)
