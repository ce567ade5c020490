"""What Python's syntax asks of an object without a call: its truth, its order and its parts."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.methods import COMPARISONS
from funcgrad.transforms.traceable import operators
from funcgrad.transforms.traceable.calls import special
from funcgrad.transforms.traceable.containers import iterable
from funcgrad.transforms.traceable.journal import journal
from funcgrad.transforms.traceable.shadows import ATOMS, current

_SELF_EVIDENT = ATOMS | {TracedArray, tuple, dict, set}

Pattern = tuple[Any, ...]
"""For each target of an unpacking: None, the pattern of a nested one, or "*"."""


def tested(value: Any) -> Any:
    """Something with the truth of `value`, which Python can find without the user's code."""
    if type(value) in _SELF_EVIDENT or (book := journal()) is None:
        return value
    own = special(value, "__bool__" if hasattr(type(value), "__bool__") else "__len__")
    return current(value, book) if own is None else tested(own())


class _Judged:
    """An operand of `and` or `or`, which may turn out to be the result."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __bool__(self) -> bool:
        return bool(tested(self.value))


def judged(value: Any) -> Any:
    return value if type(value) in _SELF_EVIDENT else _Judged(value)


def chosen(value: Any) -> Any:
    return value.value if type(value) is _Judged else value


class Compared:
    """An operand of a chain of comparisons, whose operators are followed."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value


def _comparison(name: str) -> Callable[[Compared, Compared], Any]:
    compare = operators.HOOKS[f"op_{name}"]
    return lambda a, b: compare(a.value, b.value)


for _name in COMPARISONS:
    setattr(Compared, f"__{_name}__", _comparison(_name))


def unpacked(value: Any, pattern: Pattern) -> Any:
    """Something that unpacks as `value` does, with the iteration followed at every level."""
    items = iterable(value)
    if not any(type(x) is tuple for x in pattern) or not hasattr(items.__class__, "__iter__"):
        return items
    if "*" in pattern:
        items, star = list(items), pattern.index("*")
        starred = [None] * (len(items) - len(pattern) + 1)
        pattern = (*pattern[:star], *starred, *pattern[star + 1 :])
    return map(_part, items, itertools.chain(pattern, itertools.repeat(None)))


def _part(value: Any, pattern: Pattern | None) -> Any:
    return value if pattern is None else unpacked(value, pattern)


def each_unpacked(value: Any, pattern: Pattern) -> Any:
    """For a loop whose target unpacks its items."""
    return map(functools.partial(unpacked, pattern=pattern), iterable(value))
