"""Python's own work on a choice, or on an integer of few values: done for all, and looked up.

That serves `rates[month]`, `mode == "off"`, `math.factorial(k)` and `(day - start).days`.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import is_unknown, unwrap, wrap
from funcgrad.core.sources import user_source
from funcgrad.primitives.gathering import gather
from funcgrad.transforms.jit.paths import assume_not, is_doubted, path_trace
from funcgrad.transforms.traceable.columns import is_series
from funcgrad.transforms.traceable.control import lists
from funcgrad.transforms.traceable.control.bodies import bounds, integer, least, most
from funcgrad.transforms.traceable.control.choices import Choice, choice, is_constant, key_of
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.scalar_maths import LARGEST, holds_after_all
from funcgrad.transforms.traceable.shadows import ATOMS
from funcgrad.transforms.traceable.shared_tables import is_written

_MOST_INTEGERS, _MOST_ENTRIES, _SMALL = 1 << 12, 1 << 17, 256
_LARGE = "needs a table of a function for a large integer"
_MISSING = "meets a case that is not in its table"


def is_integer(value: Any) -> bool:
    return is_unknown(value) and value.dtype.kind in "iu" and not isinstance(value, np.ndarray)


def is_fixed(value: Any) -> bool:
    """Whether it holds only constants and plain numbers."""
    if type(value) in (tuple, list, set, frozenset, dict):
        return all(map(is_fixed, value))
    return is_constant(value) or (type(value) in ATOMS and type(value) is not str)


def _looked_up(table: Any, index: Any) -> Any:
    return wrap(gather(np.array(table), unwrap(index)))


def selected(values: Sequence[Any], index: Any, book: Journal) -> Any:
    """`values[index]`. It raises `Unconvertible` if they are too unlike."""
    is_huge = any(type(x) is int and abs(x) > LARGEST for x in values)
    if not all(is_constant(x) or (is_huge and type(x) is int) for x in values):
        return lists.element(values, index, book)
    constants = {key_of(x): x for x in values}
    places = {key: n for n, key in enumerate(constants)}
    numbers = _looked_up([places[key_of(x)] for x in values], integer(index) % len(values))
    return values[0] if len(places) == 1 else choice(tuple(constants.values()), numbers)


def _options(value: Any, limit: int) -> tuple[Any, Sequence[Any]] | None:
    """An index, and what it picks from."""
    if type(value) is Choice:
        return (value._index, value._constants) if value._other is None else None
    low, high = bounds(value)
    if high - low >= limit:
        return None
    return integer(value) - low, list(map(value.__class__, range(low, high + 1)))


def assumed_small(value: Any) -> Any:
    """An integer with no useful bounds, such as the count of a series' terms, on the assumption
    that it has few values. Anything else stays as it is."""
    if not is_integer(value) or _options(value, _SMALL) or path_trace() is None:
        return value
    if is_doubted(site := (user_source(), _LARGE)):
        return value
    assume_not(unwrap((value < 0) | (value >= _SMALL)), site, _LARGE)
    return least(most(integer(value), 0), _SMALL - 1)


def tabulated(
    function: Callable[..., Any], args: Sequence[Any], book: Journal, limit: int = _MOST_INTEGERS
) -> Any:
    """Of a pure function. Its arguments are choices, integers, or the same in every case. Gives
    NotImplemented if there are too many cases, or a run has met one that raises."""
    varying = [n for n, x in enumerate(args) if type(x) is Choice or is_integer(x)]
    found: Any = {n: _options(args[n], limit) for n in varying}
    if not found or None in found.values():
        return NotImplemented
    axes = {id(index): (index, len(options)) for index, options in found.values()}
    if math.prod(size for _, size in axes.values()) > _MOST_ENTRIES:
        return NotImplemented
    results: list[Any] = []
    for case in itertools.product(*[range(size) for _, size in axes.values()]):
        places, given = dict(zip(axes, case, strict=True)), list(args)
        for n, (index, options) in found.items():
            given[n] = options[places[id(index)]]
        try:
            results.append(function(*given))
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
            results.append(NotImplemented)
    index = functools.reduce(lambda total, axis: total * axis[1] + axis[0], axes.values(), 0)
    has_failed = [x is NotImplemented for x in results]
    if all(has_failed):
        return NotImplemented
    if any(has_failed) and holds_after_all(unwrap(_looked_up(has_failed, index)), _MISSING):
        return NotImplemented
    filler = results[has_failed.index(False)]
    return _or_nothing([filler if x is NotImplemented else x for x in results], index, book)


def _or_nothing(values: Sequence[Any], index: Any, book: Journal) -> Any:
    if all(map(is_series, values)):
        return choice(tuple(values), index)
    try:
        return NotImplemented if is_doubted(user_source()) else selected(values, index, book)
    except Unconvertible:
        return NotImplemented


def _place(keys: Any, key: Any) -> tuple[list[Any], Any, Any] | None:
    """Those of `keys` that equal an integer, the place of `key` among them, and whether it is."""
    if not is_fixed(keys):
        return None
    numbers: list[Any] = [x for x in keys if isinstance(x, Real | np.bool_)]
    whole = sorted(x for x in numbers if abs(x) <= LARGEST and x == int(x))
    if not whole:
        return None
    table = np.array(whole, np.int64)
    place = wrap(np.searchsorted(table[:-1], unwrap(key)))
    return whole, place, _looked_up(table, place) == key


def has_key(keys: Any, key: Any) -> Any:
    """`key in keys` of a traced integer, or NotImplemented."""
    return NotImplemented if (found := _place(keys, key)) is None else found[2]


def entry(table: dict[Any, Any], key: Any, book: Journal, *default: Any) -> Any:
    """`table[key]`, or with a default `table.get`, of a choice or a traced integer."""
    if type(key) is Choice or type(key) is tuple:
        parts = key if type(key) is tuple else (key,)

        def look(*given: Any) -> Any:
            name = given if type(key) is tuple else given[0]
            return table.get(name, *default) if default else table[name]

        is_known = all(type(x) is Choice or is_integer(x) or is_fixed(x) for x in parts)
        return tabulated(look, parts, book) if is_known else NotImplemented
    if not is_integer(key) or (found := _place(table, key)) is None:
        return NotImplemented
    keys, place, is_there = found
    if not default and holds_after_all(unwrap(~is_there), _MISSING):
        return NotImplemented
    values = [*(table[x] for x in keys), *default]
    return _or_nothing(values, np.where(is_there, place, len(values) - 1) + 0, book)


def cell(table: Any, key: Any, book: Journal) -> Any:
    """`table[key]` of a Series of pandas, or of an indexer such as `frame.loc`."""
    parts = key if type(key) is tuple else (key,)
    if not all(is_integer(x) or is_fixed(x) for x in parts) or is_written(table, book):
        return NotImplemented

    def look(*given: Any) -> Any:
        return table[given if type(key) is tuple else given[0]]

    return tabulated(look, parts, book, _MOST_ENTRIES)
