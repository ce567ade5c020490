"""`r_`, `c_`, `mgrid` and `ogrid`, which build arrays from what is between their brackets."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import call_function
from funcgrad.arrays.registry import unsupported_option
from funcgrad.arrays.traced_array import holds_traced_array
from funcgrad.core.trace import current_trace
from funcgrad.numpy.forwarding import constructed, replace
from funcgrad.numpy.functions.creation import asarray
from funcgrad.numpy.functions.inquiry import stand_in


class Bracketed:
    """Like `original`, but `build(original, items)` takes over if an item is traced."""

    def __init__(self, original: Any, build: Callable[[Any, tuple[Any, ...]], Any]) -> None:
        self.__wrapped__, self._build = original, build
        self.__doc__ = original.__doc__

    def __getitem__(self, key: Any) -> Any:
        if current_trace.get() is None:
            return self.__wrapped__[key]
        items = key if type(key) is tuple else (key,)
        if holds_traced_array(
            [(x.start, x.stop, x.step) if type(x) is slice else x for x in items]
        ):
            return self._build(self.__wrapped__, key)
        return constructed(self.__wrapped__[key])

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "__wrapped__"), name)


def _range(item: slice) -> Any:
    """An imaginary step is a number of points, both ends included."""
    start = 0 if item.start is None else item.start
    if isinstance(item.step, complex):
        return call_function(np.linspace, [start, item.stop, int(abs(item.step))], {})
    return call_function(np.arange, [start, item.stop, item.step], {})


def _joined(original: Any, key: Any) -> Any:
    items = list(key if type(key) is tuple else (key,))
    directive = [items.pop(0)] if isinstance(items[0], str) else []
    if directive in (["r"], ["c"]):
        raise unsupported_option(np.concatenate, "a matrix directive", "Use np.atleast_2d.")
    items = [_range(item) if type(item) is slice else item for item in items]
    probes = [np.asarray(x) if isinstance(x, list | tuple) else x for x in stand_in(items)]
    dtype = np.result_type(*probes)
    parts = [
        asarray(item, dtype).reshape(original[(*directive, probe)].shape)
        for item, probe in zip(items, probes, strict=True)
    ]
    return np.concatenate(parts, int(directive[0].split(",")[0]) if directive else original.axis)


def _grid(original: Any, key: Any) -> Any:
    if type(key) is slice:
        return _range(key)
    lines = list(map(_range, key))
    lines = [line.astype(np.result_type(*lines)) for line in lines]
    axes = np.meshgrid(*lines, indexing="ij", sparse=original.sparse)
    return axes if original.sparse else np.stack(axes)


for _original, _build in [(np.r_, _joined), (np.c_, _joined), (np.mgrid, _grid), (np.ogrid, _grid)]:
    replace(_original, Bracketed(_original, _build))
