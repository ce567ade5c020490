"""Compiled functions that only choose: peaks, an assignment, the corners of a hull.

Their indices have no derivative, so they may be found from the values. Any floats that come with
them would have one, and are withheld.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY
from funcgrad.core.tracer import concrete
from funcgrad.transforms.traceable.shadows import mapped


class Withheld:
    """A result that has lost its derivative. Only the indices among its attributes can be read."""

    def __init__(self, value: Any, error: Exception) -> None:
        self._value, self._error = value, error

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if callable(found := getattr(self._value, name)):
            return lambda *args, **kwargs: choices(found, args, kwargs, self._error)
        return _censored(found, self._error)

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise self._error


_USES = "array array_ufunc array_function bool call complex float getitem iter len".split()  # noqa: SIM905
for _name in (*_USES, *ARITHMETIC, *COMPARISONS, *UNARY, *(f"r{x}" for x in ARITHMETIC)):
    setattr(Withheld, f"__{_name}__", Withheld._refuse)


def _is_discrete(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "iub"


def _censored(result: Any, error: Exception) -> Any:
    def change(item: Any) -> Any:
        is_kept = _is_discrete(item) or type(item) in (int, bool, str, type(None))
        return item if is_kept else _censored(item, error)

    if type(result) is dict:
        return {key: change(item) for key, item in result.items()}
    if type(result) in (list, tuple):
        return type(result)(map(change, result))
    return result if _is_discrete(result) or type(result) is int else Withheld(result, error)


def _value_of(item: Any) -> Any:
    if type(item) is not TracedArray:
        return item
    found = concrete(contents(item), "gives a traced value to code that needs a plain one")
    return np.array(found) if isinstance(item, np.ndarray) else item.__class__(found)


def choices(function: Callable[..., Any], args: Any, kwargs: Any, error: Exception) -> Any:
    """The result of a call on the values, if it has indices. Otherwise raises `error`."""
    given = mapped(_value_of, (args, kwargs))
    try:
        result = function(*given[0], **given[1])
    except Exception:
        raise error from error.__cause__
    first = result[0] if type(result) is tuple and result else result
    if not (_is_discrete(first) or _has_indices(result)):
        raise error
    return _censored(result, error)


def _has_indices(result: Any) -> bool:
    is_library = type(result).__module__.startswith("scipy.spatial")
    return is_library and any(map(_is_discrete, getattr(result, "__dict__", {}).values()))
