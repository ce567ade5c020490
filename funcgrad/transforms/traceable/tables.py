"""Traced values in pandas, which is not followed: a column holds them one by one, as objects."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.errors import TracerConversionError, explain
from funcgrad.transforms.traceable import carriers, foreign
from funcgrad.transforms.traceable.calls import BY_HOME
from funcgrad.transforms.traceable.journal import Journal
from funcgrad.transforms.traceable.shadows import mapped, ordinary
from funcgrad.transforms.traceable.swaps import Home

_MAKING = frozenset(["DataFrame", "Series", "assign"])


def _column(value: Any, book: Journal) -> Any:
    if type(value) is not TracedArray or not value.shape:
        return value
    made, missing = carriers.of_objects(value, book), np.isnan(value)
    if np.any(missing):  # pandas knows only a plain NaN for a missing value.
        made[np.array([bool(x) for x in missing.ravel()]).reshape(made.shape)] = np.nan
    return made


def _refuse_traced(values: Any, book: Journal) -> None:
    if foreign.holds_traced(foreign.plain_where_possible(ordinary(values, book)), book):
        problem = "stores a traced value in a table of pandas, where that could not be undone"
        fix = "Assign whole columns, to a copy made inside the function: `table = table.copy()`."
        raise TracerConversionError(explain(problem, fix))


def _pandas(function: Any, book: Journal) -> Callable[..., Any]:
    """Only a new table takes traced values, since a store in an earlier one would not be undone."""
    name = getattr(function, "__name__", "")

    def call(*args: Any, **kwargs: Any) -> Any:
        is_new = name == "__setitem__" and id(args[0]) in book.fresh and not hasattr(args[0], "obj")
        if is_new or name in _MAKING:
            given = foreign.plain_where_possible(ordinary((args, kwargs), book))
            args, kwargs = mapped(lambda x: _column(x, book), given)
        elif name == "__setitem__":
            _refuse_traced(args[1:], book)
        return foreign.as_it_is(function, book)(*args, **kwargs)

    return call


BY_HOME[Home.TABLES] = _pandas
