"""Builtins that loop or branch, written in Python.

Unlike the rest of funcgrad, this module is followed. So these use the operators of the user's
classes, and under `jit` their loops and branches are converted as the user's are.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np


def total(items: Any, start: Any = 0) -> Any:
    for item in items:
        start = start + item
    return start


def product(items: Any, start: Any = 1) -> Any:
    for item in items:
        start = start * item
    return start


def exact_total(items: Any) -> Any:
    return float(total(items, 0.0))


def products(first: Any, second: Any) -> Any:
    return total([a * b for a, b in zip(first, second, strict=True)])


def distance(first: Any, second: Any) -> Any:
    return math.hypot(*[a - b for a, b in zip(first, second, strict=True)])


def extend(items: list[Any], more: Any) -> None:
    for item in more:
        items.append(item)  # noqa: PERF402


def concatenated(first: list[Any], second: list[Any]) -> list[Any]:
    made = first[:]
    made.extend(second)
    return made


def rearrange(items: Any, order: Any) -> None:
    before = items.copy()
    if isinstance(items, np.ndarray):
        items[...] = before[order]
    else:
        for place in range(len(items)):
            items[place] = before[order[place]]


def extreme(items: Any, is_largest: bool) -> Any:
    best = items[0]
    for item in items[1:]:
        if item > best if is_largest else item < best:
            best = item
    return best


def extreme_by(items: Any, is_largest: bool, key: Callable[[Any], Any]) -> Any:
    best, score = items[0], key(items[0])
    for item in items[1:]:
        own = key(item)
        if own > score if is_largest else own < score:
            best, score = item, own
    return best


def is_any(items: Any, wanted: bool) -> Any:
    for item in items:  # noqa: SIM110
        if bool(item) == wanted:
            return wanted
    return not wanted


def is_among(value: Any, items: Any) -> Any:
    for item in items:  # noqa: SIM110
        if item == value:
            return True
    return False


def place_of(value: Any, items: Any) -> Any:
    for place, item in enumerate(items):
        if item == value:
            return place
    raise ValueError("list.index(x): x not in list")


def reduce(function: Callable[[Any, Any], Any], items: Any, start: Any) -> Any:
    for item in items:
        start = function(start, item)
    return start


def bisect(items: Any, value: Any, low: Any, high: Any, is_right: bool) -> Any:
    while low < high:
        middle = (low + high) // 2
        if value < items[middle] if is_right else not items[middle] < value:
            high = middle
        else:
            low = middle + 1
    return low


def numbered(items: Any, start: Any = 0) -> Iterator[Any]:
    for item in items:
        yield start, item
        start = start + 1


def first_of(items: Any, count: int) -> Iterator[Any]:
    if count > 0:
        for item in items:
            yield item
            count -= 1
            if count == 0:
                return


def applied(function: Callable[[Any], Any], items: Any) -> Iterator[Any]:
    for item in items:
        yield function(item)


def neighbours(items: Any) -> Iterator[Any]:
    is_first, before = True, None
    for item in items:
        if not is_first:
            yield before, item
        is_first, before = False, item


def pairs(items: Any) -> Iterator[Any]:
    for first in range(len(items)):
        for second in range(first + 1, len(items)):
            yield items[first], items[second]


def elementwise(function: Callable[..., Any], arrays: Any) -> Any:
    """For `np.vectorize`, which hands over Python's numbers."""
    return np.array([function(*[x[n].item() for x in arrays]) for n in range(len(arrays[0]))])


def over_cores(kernel: Any, ins: Any, outs: Any, boxed: Any, dtypes: Any, *arrays: Any) -> Any:
    """A generalised ufunc. `ins` and `outs` name the core axes of each argument."""
    given, results = [np.asarray(x) for x in arrays[: len(ins)]], list(arrays[len(ins) :])
    cuts = [x.ndim - len(core) for x, core in zip(given, ins, strict=True)]
    outer = np.broadcast_shapes(*[x.shape[:cut] for x, cut in zip(given, cuts, strict=True)])
    sizes: dict[str, int] = {}
    for n, cut in enumerate(cuts):
        sizes.update(zip(ins[n], given[n].shape[cut:], strict=True))
        given[n] = np.broadcast_to(given[n], outer + given[n].shape[cut:])
        given[n] = given[n][..., None] if n in boxed and not ins[n] else given[n]
    for n in range(len(results), len(outs)):
        results.append(np.zeros(outer + tuple([sizes[name] for name in outs[n]]), dtypes[n]))
    given += [x if core else x[..., None] for x, core in zip(results, outs, strict=True)]
    for place in np.ndindex(outer):
        kernel(*[x[place] for x in given])
    return results[0][()] if len(results) == 1 else tuple([x[()] for x in results])


class HashTable(NamedTuple):
    """For keys that are tuples of integers. The lists have an item for each entry."""

    heads: Any
    """For each bucket, the place of its latest entry, or -1."""
    links: list[Any]
    """The place of the entry before it in the bucket."""
    keys: list[Any]
    values: list[Any]
    are_stored: list[Any]
    """Whether the value has been stored since the table was filled."""


def _bucket(table: HashTable, key: Any) -> Any:
    number, size = 0, len(table.heads)
    for part in key:
        number = (number * 1021 + part % size) % size
    return number


def _is_other(key: Any, other: Any) -> Any:
    differs = key[0] != other[0]
    for n in range(1, len(key)):
        differs = differs | (key[n] != other[n])
    return differs


def place_in(table: HashTable, key: Any) -> Any:
    place = table.heads[_bucket(table, key)]
    while place >= 0 and _is_other(table.keys[place], key):
        place = table.links[place]
    return place


def put(table: HashTable, key: Any, value: Any, is_stored: bool = True) -> None:
    if (place := place_in(table, key)) >= 0:
        table.values[place], table.are_stored[place] = value, is_stored
    else:
        bucket = _bucket(table, key)
        table.links.append(table.heads[bucket])
        table.heads[bucket] = len(table.keys)
        table.keys.append(key)
        table.values.append(value)
        table.are_stored.append(is_stored)


def value_or(table: HashTable, key: Any, default: Any) -> Any:
    return table.values[place] if (place := place_in(table, key)) >= 0 else default


def value_of(table: HashTable, key: Any, make: Any, is_bare: bool) -> Any:
    """`make` is the factory of a defaultdict."""
    if (place := place_in(table, key)) >= 0:
        return table.values[place]
    if make is None:
        raise KeyError(key[0] if is_bare else key)
    put(table, key, value := make())
    return value
