"""What a `for` runs over, as a count and a way to the item of any step."""

from __future__ import annotations

import collections
import inspect
import itertools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, unwrap
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.traceable import in_python as generators
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.columns import Column, is_series
from funcgrad.transforms.traceable.containers import iterable
from funcgrad.transforms.traceable.control import draws, subscripts
from funcgrad.transforms.traceable.control.bodies import (
    MOST_STEPS,
    bounds,
    integer,
    least,
    most,
    narrowed,
)
from funcgrad.transforms.traceable.control.choices import choice
from funcgrad.transforms.traceable.control.generators import Produced, produced
from funcgrad.transforms.traceable.control.output import readable
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal, new
from funcgrad.transforms.traceable.keys import with_numbers
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import Deferred, current
from funcgrad.transforms.traceable.shared_tables import is_written, watched
from funcgrad.transforms.traceable.swaps import Home, home_of

_KEYS, _VALUES, _PAIRS = map(type, ({}.keys(), {}.values(), {}.items()))
_FIXED = dict, set, frozenset, str, _KEYS


class Steps:
    original: Callable[[], Any]
    """Set by `Header`: makes the object that this stands for."""

    def __init__(
        self, count: Callable[[], Any], item: Callable[[Any], Any], parts: Sequence[Any] = ()
    ) -> None:
        self.count, self.item = count, item
        """A list's count may change while Python runs over it."""
        self.is_named: bool = any(type(x) is Steps and x.is_named for x in parts)
        """It runs over names, each of which would be a case of its own in one step for all."""
        self.lists: set[int] = {
            key for x in parts for key in (x.lists if type(x) is Steps else [id(x)])
        }


def as_written(items: Any) -> Any:
    return items.original() if type(items) in (Steps, Produced) else items


def in_python(items: Any) -> Iterable[Any]:
    return iterable(as_written(items))


def steps_of(items: Any, book: Journal) -> Steps | None:
    kind = type(items)
    if kind is Steps:
        return items
    if kind is range:
        return _range(items.start, items.stop, items.step)
    if home_of(kind.__module__) is Home.PROGRESS and book.records:
        if (found := steps_of(getattr(items, "iterable", None), book)) is not None:
            items.close()
        return found
    if kind in (_VALUES, _PAIRS, collections.deque) and with_numbers(items) is items:
        return _named(_replaceable(items), getattr(items, "mapping", ()))
    if kind is not Column and is_series(items):
        return Steps(items.__len__, lambda n: _python_number(subscripts.item(items.iloc, n)))
    if home_of(kind.__module__) is Home.TABLES and hasattr(kind, "get_loc"):  # An index.
        kind, items = tuple, tuple(items)
    if kind in _FIXED:
        kind, items = tuple, tuple(iterable(readable(items)))
    held = current(items, book)
    is_array = type(held) in (np.ndarray, TracedArray) and held.shape
    if not (is_array or kind in (list, tuple) or issubclass(type(held), Deferred)):
        return None
    steps = Steps(lambda: callee(len)(items), lambda n: subscripts.item(items, n), [items])
    return _named(steps, held) if type(held) in (list, tuple) else steps


def _named(steps: Steps, keys: Any) -> Steps:
    steps.is_named = type(next(iter(keys), None)) is str
    return steps


def _rows(table: Any, make: Callable[[], Iterator[Any]], is_labelled: bool) -> Steps:
    """Those of a DataFrame. pandas reads each when its turn comes, so a write may show in it."""
    rows, live, before = new(list(make())), make(), table.copy()
    labels, series = ([x[part] for x in rows] if is_labelled else [] for part in (0, 1))
    seen: list[Any] = []

    def item(n: Any) -> Any:
        if type(n) is int:
            seen.extend(itertools.islice(live, max(n + 1 - len(seen), 0)))
            return seen[n]
        if is_written(table, journal()) or (seen and not table.equals(before)):  # type: ignore[arg-type]
            raise Unconvertible("changes a table while it runs over its rows")
        if is_labelled:
            return subscripts.item(labels, n), choice(tuple(series), n)
        return subscripts.item(rows, n)

    return Steps(rows.__len__, item)


def _python_number(value: Any) -> Any:
    """A Series hands out Python's numbers."""
    return callee(value.item)() if isinstance(value, np.generic) else value


def _replaceable(items: Any) -> Steps:
    """For a deque or a view of a dict, whose later items a step may replace."""
    is_deque = type(items) is collections.deque
    keys = range(len(items)) if is_deque else tuple(items.mapping)

    def item(n: Any) -> Any:
        if type(n) is not int:
            return subscripts.item(tuple(items), n)
        value = (items if is_deque else items.mapping)[keys[n]]
        return (keys[n], value) if type(items) is _PAIRS else value

    return Steps(keys.__len__, item)


def _range(*given: Any) -> Steps | None:
    start, stop, step = map(integer, (0, *given, 1) if len(given) == 1 else (*given, 1)[:3])
    if type(step) is not int and holds_after_all(unwrap(step <= 0), "counts by a traced step"):
        step = int(step)
    if TracedArray not in map(type, (start, stop, step)):
        count = range(start, stop, step)[:MOST_STEPS].__len__()
    elif type(step) is int and abs(step) == 1:
        count = most((stop - start) * step if step < 0 else stop - start, 0)
    else:
        range(0, 0, step if type(step) is int else 1)  # For its error.
        count = most(-((start - stop) // step), 0)
    is_rising = type(step) is not int or step > 0
    low = bounds(start)[0] if is_rising else bounds(stop)[0] + 1
    high = bounds(stop)[1] - 1 if is_rising else bounds(start)[1]

    def item(n: Any) -> Any:
        offset = n if type(step) is int and step == 1 else step * n
        value = offset if type(start) is int and not start else start + offset
        return value if value is start or type(n) is int else narrowed(value, low, high)

    return Steps(lambda: count, item)


def _enumerate(book: Journal, iterable: Any, start: Any = 0) -> Steps | None:
    inner = steps_of(iterable, book)
    return inner and Steps(inner.count, lambda n: (start + n, inner.item(n)), [inner])


def _zip(book: Journal, *iterables: Any, strict: bool = False) -> Steps | None:
    parts: list[Any] = [steps_of(each, book) for each in iterables]
    if not parts or None in parts:
        return None
    counts = [part.count() for part in parts]
    if strict and any(
        holds_after_all(asarray(unwrap(x != counts[0])), "zips unequal lengths") for x in counts
    ):
        return None

    def count() -> Any:
        shortest, *others = [part.count() for part in parts]
        for other in others:
            shortest = least(shortest, other)
        return shortest

    return Steps(count, lambda n: tuple(part.item(n) for part in parts), parts)


def _reversed(book: Journal, sequence: Any) -> Steps | None:
    if type(sequence) in (set, frozenset) or (inner := steps_of(sequence, book)) is None:
        return None
    count = inner.count()
    last = bounds(count)[1] - 1
    return Steps(lambda: count, lambda n: inner.item(narrowed(count - 1 - n, 0, last)), [inner])


def _product(book: Journal, *iterables: Any, repeat: int = 1) -> Steps | None:
    is_fixed = all(type(x) in (Steps, range, tuple) for x in iterables)
    parts: list[Any] = [steps_of(each, book) for each in iterables] * repeat
    if not is_fixed or any(part is None or type(part.count()) is not int for part in parts):
        return None
    sizes = [part.count() for part in parts]

    def item(n: Any) -> Any:
        strides = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
        return tuple(
            x.item(n // stride % size)
            for x, stride, size in zip(parts, strides, sizes, strict=True)
        )

    return Steps(lambda: math.prod(sizes), item, parts)


def _ndindex(book: Journal, *shape: Any) -> Steps | None:
    sizes = shape[0] if len(shape) == 1 and type(shape[0]) is tuple else shape
    return _product(book, *map(range, sizes))


def _ndenumerate(book: Journal, arr: Any) -> Steps | None:
    array = callee(np.asarray)(arr)
    inner: Any = _ndindex(book, array.shape)
    return Steps(inner.count, lambda n: (index := inner.item(n), subscripts.item(array, index)))


def _count(book: Journal, start: Any = 0, step: Any = 1) -> Steps | None:
    is_whole = isinstance(start, int) and isinstance(step, int)
    return Steps(lambda: MOST_STEPS, lambda n: start + step * n) if is_whole else None


_HEADERS: dict[Any, Callable[..., Steps | None]] = {
    range: lambda book, *given: _range(*given) if 0 < len(given) < 4 else None,
    enumerate: _enumerate, zip: _zip, reversed: _reversed, itertools.product: _product,
    itertools.count: _count, np.ndindex: _ndindex, np.ndenumerate: _ndenumerate,
}  # fmt: skip


def _as_generator(function: Any, args: Any) -> tuple[Any, Any] | None:
    """A generator function of ours, and its arguments, for a call that makes a builtin iterator."""
    kinds = tuple(map(type, args))
    if function is enumerate and kinds in ((Produced,), (Produced, int)):
        return generators.numbered, args
    if function is itertools.islice and kinds[1:] == (int,) and args[1] >= 0:
        return generators.first_of, args
    if function is map and len(args) == 2:
        return generators.applied, (as_written(args[0]), args[1])
    if function is itertools.pairwise and len(args) == 1:
        return generators.neighbours, args
    if function is itertools.combinations and kinds[1:] == (int,) and args[1] == 2:
        return generators.pairs, [callee(tuple)(as_written(args[0]))]
    return None


class Header:
    """What to call for `function` in the first line of a `for`."""

    def __init__(self, function: Any) -> None:
        self.module = str(getattr(function, "__module__", None))
        self.name = getattr(function, "__name__", "")
        is_range = self.module.startswith("numba") and self.name == "prange"
        self.function: Any = range if is_range else function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        def original() -> Any:
            call = (book and draws.drawn_ahead(self.function, book)) or callee(self.function)
            return call(*[readable(as_written(x)) for x in args], **kwargs)

        if (book := journal()) is None:
            return original()
        steps = self._steps(book, args, kwargs) or self._produced(book, args, kwargs)
        if steps is None:
            return original()
        steps.original = original
        return steps

    def _produced(self, book: Journal, args: Any, kwargs: Any) -> Produced | None:
        if not kwargs and (found := _as_generator(self.function, args)) is not None:
            return produced(*found, {}, book)
        if not inspect.isgeneratorfunction(self.function):
            return None
        return produced(self.function, list(map(as_written, args)), kwargs, book)

    def _steps(self, book: Journal, args: Any, kwargs: Any) -> Steps | None:
        if home_of(self.module) is Home.PROGRESS and book.records:
            if self.name.endswith("range"):
                return _range(*args)
            return steps_of(args[0] if args else kwargs.get("iterable"), book)
        owner: Any = getattr(self.function, "__self__", None)
        if self.name == "items" and type(owner) is not Column and is_series(owner):
            return _zip(book, owner.index, owner)
        if home_of(self.module) is Home.TABLES and self.name in ("itertuples", "iterrows"):
            if owner is None or is_written(owner, book):
                return None
            return _rows(
                owner,
                lambda: watched(self.function(*args, **kwargs), owner, self.name, book),
                self.name == "iterrows",
            )
        make = next((ours for known, ours in _HEADERS.items() if known is self.function), None)
        return make(book, *args, **kwargs) if make else None


def require_same_length(steps: Steps, wishes: dict[int, Any]) -> None:
    if any(key in steps.lists and (x.growth or x.shrinks) for key, x in wishes.items()):
        raise Unconvertible("changes the length of a list while it runs over it")
