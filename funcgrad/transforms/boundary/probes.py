"""Quick ways to read a variable, an attribute, an item or a summary of some contents again."""

from __future__ import annotations

import copy
import gc
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np

WHOLE_ARRAY = 4096
"""An array or list with more numbers is compared by a sample."""

SAMPLE = 256
"""Its size, and the most objects of one container that are looked into."""

MISSING = object()
_CODE = (type, ModuleType, FunctionType, MethodType)


class Probe(NamedTuple):
    label: str
    read: Callable[[], Any]
    by_value: bool = False
    """Whether what it reads is made anew each time, and so is compared with `==`."""

    def value(self) -> Any:
        try:
            return self.read()
        except (LookupError, ValueError, TypeError):
            return MISSING


def array_probe(label: str, array: np.ndarray) -> Probe:
    part = np.ndarray.view(array, np.ndarray)
    if part.size > WHOLE_ARRAY and part.flags.forc:
        part = part.ravel("K")[:: stride(part.size)]
    elif part.size > WHOLE_ARRAY:
        places = np.unravel_index(np.arange(0, part.size, stride(part.size)), part.shape)
        return Probe(label, lambda: part[places].tobytes(), by_value=True)
    return Probe(label, part.tobytes, by_value=True)


def inner_probes(label: str, owner: Any) -> Iterator[tuple[Any, Any, Probe]]:
    """For the arrays inside a library's object, such as a data frame, and each link on the way.

    Each comes with the object that it looks at, and which part of that.
    """
    ways: list[tuple[Any, ...]] = [(owner,)]
    seen = {id(owner)}
    for way in ways:
        if issubclass(type(way[-1]), np.ndarray):
            yield way[-1], "contents", array_probe(label, way[-1])
            for holder, part in itertools.pairwise(way):
                yield holder, id(part), Probe(label, partial(_holds, holder, part))
        elif len(ways) < 4 * SAMPLE:
            for part in _parts(way[-1]):
                if id(part) not in seen and not issubclass(type(part), _CODE):
                    seen.add(id(part))
                    ways.append((*way, part))


def _parts(value: Any) -> list[Any]:
    fields = vars(value) if type(value).__dictoffset__ else {}
    return [*fields.values(), *(x for x in gc.get_referents(value) if x is not fields)]


def _holds(holder: Any, part: Any) -> bool:
    return id(part) in map(id, _parts(holder))


def numbers_probe(label: str, container: Any) -> Probe:
    """For a container of nothing but numbers and strings."""
    if isinstance(container, dict) and type(container).__eq__ is not dict.__eq__:
        return Probe(label, lambda: list(container.items()), by_value=True)  # As a dok matrix is.
    return Probe(label, partial(_Equal(container).holds))


class _Equal:
    """`holds()` gives the copy for as long as the container equals it, and then takes another."""

    def __init__(self, container: Any) -> None:
        self.container, self.copy = container, copy.copy(container)

    def holds(self) -> Any:
        if not operator.eq(self.container, self.copy):
            self.copy = copy.copy(self.container)
        return self.copy


def stride(size: int) -> int:
    """A step that takes about `SAMPLE` of `size` elements, from all columns of any table."""
    step = max(-(-size // SAMPLE), 1)
    while math.gcd(step, size) > 1:
        step += 1
    return step
