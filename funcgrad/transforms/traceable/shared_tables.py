"""Tables of pandas on memory that has been given a shadow, as `copy=False` allows.

pandas would read the memory itself, which is out of date. It gets a copy with the present values.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.transforms.traceable import carriers, columns, shadows
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.journal import Journal, journal, new
from funcgrad.transforms.traceable.shadows import current, root_of

_SELECTING = frozenset(["__getitem__", "to_numpy", "head", "tail", "__len__"])
_CHANGING = frozenset(["__setitem__", "update", "insert", "pop", "__delitem__"])
_READING_LATER = frozenset(["iterrows", "itertuples", "items", "__iter__"])


def _shadows(value: Any, book: Journal) -> list[Any]:
    """Those that have taken over from the memory of a table, or of the one behind an indexer."""
    if type(value) is np.ndarray:
        arrays = [value]
    elif type(value) is columns.Column:
        return []
    else:
        table: Any = value if columns.is_labelled(value) else getattr(value, "obj", None)
        arrays = [x.values for x in table._mgr.blocks] if columns.is_labelled(table) else []
    found = [book.shadows.get(id(root_of(x))) for x in arrays if type(x) is np.ndarray]
    return [x for x in found if x is not None and not x.is_clean]


def is_written(value: Any, book: Journal) -> bool:
    return bool(book.shadows and _shadows(value, book))


def up_to_date(table: Any, book: Journal) -> Any:
    if not columns.is_labelled(table) or not is_written(table, book):
        return table
    pandas = sys.modules["pandas"]
    if columns.is_series(table):
        values = carriers.of_cells(current(table.to_numpy(), book), book)
        return pandas.Series(values, table.index, name=table.name)
    parts = {n: up_to_date(x, book).array for n, (_, x) in enumerate(table.items())}
    return pandas.DataFrame(parts, table.index).set_axis(table.columns, axis=1)


shadows.TABLES.append(up_to_date)


def refusal(action: str) -> Exception:
    problem = f"{action} a table of pandas whose memory is an array with traced values"
    fix = "Read and write the array itself, or give the table its own copy with `copy=True`."
    return UnsupportedError(explain(problem, fix))


def attribute(owner: Any, name: str, book: Journal) -> Any:
    found = getattr(owner, name)
    if not is_written(owner, book) or callable(found) or is_written(found, book):
        return found
    return getattr(up_to_date(owner, book), name)


def call(method: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    """For a method of such a table. What it gives as a view stays one, and so sees later writes."""
    owner, name = method.__self__, method.__name__
    is_of_columns = columns.is_table(owner) and name in _CHANGING and name != "update"
    if is_of_columns and all(type(x) in (str, int) for x in args[:1]):
        return NotImplemented
    if name in _CHANGING or kwargs.get("inplace"):
        raise refusal("changes")
    if name in _SELECTING and all(map(_is_label, args)):
        found = method(*args, **kwargs)
        if name == "__len__" or is_written(found, book):
            return found
    if columns.is_series(owner):
        values = callee(np.array)(owner.to_numpy())
        copy = callee(columns.Column)(values, owner.index, owner.name)
    elif columns.is_table(owner):
        copy = up_to_date(owner, book)
    elif name == "__getitem__" and hasattr(owner, "name"):
        copy = getattr(up_to_date(owner.obj, book), owner.name)
    else:
        raise refusal(f"calls {name} on what was made from")
    return watched(callee(callee(getattr)(copy, name))(*args, **kwargs), owner, name, book)


def _is_label(key: Any) -> bool:
    if type(key) is slice:
        return _is_label((key.start, key.stop, key.step))
    return all(map(_is_label, key)) if type(key) in (tuple, list) else type(key) in shadows.ATOMS


def watched(result: Any, owner: Any, name: str, book: Journal) -> Any:
    """An iterator reads the memory as it goes, and so must not miss a write."""
    if name not in _READING_LATER or not columns.is_labelled(owner):
        return result
    if name == "iterrows":
        owner = owner.to_numpy()  # It is a copy, if the columns lie apart.

    def versions() -> list[int]:
        return [x.traced._version for x in _shadows(owner, journal() or book)]

    def items(first: list[int]) -> Iterator[Any]:
        for item in result:
            if versions() != first:
                raise refusal("has written to the array while it runs over")
            yield item

    return new(items(versions()))
