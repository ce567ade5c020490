"""Traced values in pandas, which is not followed.

A table holds them one by one, as objects. A Series of them is handed to the user as a `Column`.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from numbers import Number
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.dispatch import PANDAS_ADVICE
from funcgrad.core.errors import TracerConversionError, explain
from funcgrad.transforms.traceable import columns, foreign, rolling, shared_tables
from funcgrad.transforms.traceable.arguments import holds_traced_numbers
from funcgrad.transforms.traceable.calls import BY_HOME, callee, is_users_callable
from funcgrad.transforms.traceable.carriers import carrier, of_cells
from funcgrad.transforms.traceable.columns import Column
from funcgrad.transforms.traceable.journal import FirstStepDiffers, Journal, journal, new
from funcgrad.transforms.traceable.places import Entry
from funcgrad.transforms.traceable.shadows import current, holder, is_listed, mapped, ordinary
from funcgrad.transforms.traceable.shared_tables import is_written
from funcgrad.transforms.traceable.swaps import Home, swaps

_OF_FLOATS = "std", "var", "median"
_MAKING = frozenset(["DataFrame", "Series", "assign"])
_CALLING_BACK = frozenset(["apply", "map", "assign", "pipe", "transform", "agg", "aggregate"])
_PURE = frozenset(["Series", "equals", "join", "to_numpy", "reindex", "shift", "__getitem__",
                   "__len__"])  # fmt: skip


def received(value: Any, book: Journal) -> Any:
    """What pandas has given, in the form that followed code is to see."""
    is_series = type(value) is not Column and columns.is_series(value)
    return callee(columns.column)(value) if is_series and _is_traced(value, book) else value


def _is_traced(labelled: Any, book: Journal) -> bool:
    has_objects = np.any(labelled.dtypes == np.dtype("O"))
    return bool(has_objects) and holds_traced_numbers(labelled.to_numpy(), book)


def _has_traced(labelled: Any) -> bool:
    has_objects = columns.is_labelled(labelled) and np.any(labelled.dtypes == np.dtype("O"))
    return bool(has_objects) and TracedArray in map(type, labelled.to_numpy().flat)


def _is_varied(value: Any, book: Journal) -> bool:
    return type(value) is Column or foreign.holds_traced(value, book) or _has_traced(value)


def _takes_cells(indexer: Any, key: Any, value: Any, book: Journal) -> bool:
    """For `table.loc[rows, names] = traced` in a new table. It makes those columns of objects."""
    table: Any = getattr(indexer, "obj", None)
    is_new = columns.is_table(table) and id(table) in book.fresh and not book.converting
    if not is_new or not _is_varied(value, book):
        return False
    names = key[1] if type(key) is tuple else slice(None)
    if type(names) is slice:
        names = list(getattr(table.iloc[:0], indexer.name)[:, names])
    elif indexer.name.startswith("i"):
        names = np.array(table.columns, object)[np.atleast_1d(names)].tolist()
    names = names if type(names) is list else [names]
    if not all(type(name) in (str, int) for name in names):
        return False
    for name in names:
        table[name] = table.reindex(columns=[name])[name].astype(object)
    return True


def _floats(data: Any, book: Journal) -> Any:
    """A copy of a traced vector of floats, or of a list of such numbers; or else None."""
    if is_listed(held := current(data, book)):
        is_numbers = held.holds_numbers()
    else:
        is_numbers = type(data) is list and all(isinstance(x, Number) for x in data)
    data = ordinary(callee(np.array)(data) if is_numbers else data, book)
    is_floats = type(data) is TracedArray and data.ndim == 1 and data.dtype.kind in "fc"
    return np.copy(data) if is_floats else None


def _of_groups(groups: Any, name: str, args: Any, kwargs: Any) -> Any:
    """A statistic that pandas cannot find for objects; or else None."""
    is_spread = name == "transform" and len(args) == 1 and type(args[0]) is str
    is_wanted = args[0] in rolling.STATISTICS if is_spread else name in _OF_FLOATS and not args
    is_series = columns.is_series(groups.obj) and getattr(groups, "observed", False)
    if not (is_wanted and is_series and groups.as_index and kwargs.keys() <= {"ddof"}):
        return None
    return callee(rolling.of_groups)(groups, args[0] if is_spread else name, is_spread, **kwargs)


def operate(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """An operator of which one side is pandas' and the other traced; or else NotImplemented."""
    is_involved = not {type(a), type(b)}.isdisjoint([TracedArray, Column])
    if not is_involved or not any(type(x) is not Column and columns.is_labelled(x) for x in (a, b)):
        return NotImplemented
    if ufunc is np.matmul:
        return callee(columns.product)(a, b)
    return callee(columns.applied)(ufunc, a, b)


def _replaced(plain: Any, twin: Any, book: Journal) -> Any:
    """Has `twin` take the place of a table that cannot hold traced values, under all its names."""
    if book.converting and not book.is_made_in_body(plain):
        raise FirstStepDiffers("stores traced values in a plain table of pandas")
    if id(plain) not in book.fresh:
        book.note(Entry(book.shadows, id(plain)))
    weakref.finalize(plain, book.shadows.pop, id(plain), None)
    book.shadows[id(plain)] = new(twin)
    return twin


def updated(table: Any, result: Any, book: Journal) -> Any:
    """`table += traced`, where `result` is the sum."""
    if columns.is_series(table):
        return _replaced(table, callee(columns.in_place_of)(table, result), book)
    result = result.reindex_like(table)
    if not (book.is_made_in_body(table) if book.converting else id(table) in book.fresh):
        return _replaced(table, result, book)
    table._update_inplace(result)
    return table


def has_label(table: Any, name: str) -> bool:
    """Whether `table.name = value` means `table[name] = value`."""
    if name in vars(table) or hasattr(table.__class__, name):
        return False
    return name in (table.index if columns.is_series(table) else table.columns)


def _stored_in_series(owner: Any, key: Any, value: Any, book: Journal) -> bool:
    """For `series[key] = traced` and `series.loc[key] = traced`, if it has only held floats."""
    series: Any = owner if columns.is_labelled(owner) else getattr(owner, "obj", None)
    is_floats = columns.is_series(series) and series.dtype == np.dtype(float)
    is_column = getattr(type(series), "_is_cached", None) and series._is_cached  # Before pandas 3.
    if not is_floats or is_column or not _is_varied(value, book):
        return False
    twin = _replaced(series, callee(columns.column)(series), book)
    target = twin if series is owner else callee(getattr)(twin, owner.name)
    callee(operator.setitem)(target, key, value)
    return True


@swaps(columns.as_series)
def _as_series(value: Any) -> Any:
    """A `Column` as a true Series."""
    if (book := journal()) is None:
        return value
    if columns.is_labelled(value):
        value = holder(value, book)
    if type(value) is not Column:
        return value
    values = of_cells(foreign.plain_where_possible(ordinary(value.values, book)), book)
    made = value.__class__(values, value.index, name=value.name)
    vars(made)["_is_twin"] = True
    return made


def _is_first(series: Any) -> bool:
    """Whether it is not what a `Column` has handed to pandas, having no formula for the call."""
    return not vars(series).get("_is_twin")


def _is_shared(data: Any, book: Journal) -> bool:
    return isinstance(data, np.ndarray) and type(current(data, book)) is TracedArray


def _memory_for(array: Any, book: Journal) -> np.ndarray:
    return carrier(array, book) if type(array) is TracedArray else array


def _callback(function: Any, book: Journal) -> Any:
    def call(*args: Any, **kwargs: Any) -> Any:
        result = callee(function)(*[received(x, book) for x in args], **kwargs)
        result = foreign.plain_where_possible(ordinary(_as_series(result), book))
        return of_cells(result, book)

    return call if is_users_callable(function) else function


def _refuse_traced(values: Any, book: Journal) -> None:
    if foreign.holds_traced(foreign.plain_where_possible(ordinary(values, book)), book, 1):
        problem = "stores a traced value in a table of pandas, where that could not be undone"
        fix = "Assign whole columns, to a copy made inside the function: `table = table.copy()`."
        raise TracerConversionError(explain(problem, fix))


def _pandas(function: Any, book: Journal) -> Callable[..., Any]:
    """Only a new table takes traced values, since a store in an earlier one would not be undone."""
    name = getattr(function, "__name__", "")
    owner: Any = getattr(function, "__self__", None)

    def call(*args: Any, **kwargs: Any) -> Any:
        args = tuple(holder(x, book) if columns.is_labelled(x) else x for x in args)
        if (twin := holder(owner, book)) is not owner:
            return callee(callee(getattr)(twin, name))(*args, **kwargs)
        if is_written(owner, book):
            found = shared_tables.call(function, args, kwargs, book)
            if found is not NotImplemented:
                return found
        if kwargs.get("copy") is False and name in _MAKING and args and _is_shared(args[0], book):
            return new(function(_memory_for(args[0], book), *args[1:], **kwargs))
        if foreign.holds_traced((args, kwargs), book) or Column in map(type, args):
            if name == "dot":
                return callee(operator.matmul)(owner, *args)
            if columns.is_series(owner) and name in columns.COMPUTING and _is_first(owner):
                made = callee(columns.column)(owner)
                if kwargs.get("inplace") or name == "update":
                    _replaced(owner, made, book)
                return callee(callee(getattr)(made, name))(*args, **kwargs)
        is_reduced = name in columns.REDUCTIONS and "numeric_only" not in kwargs
        if is_reduced and columns.is_table(owner) and _is_traced(owner, book):
            return callee(columns.reduced_table)(owner, name, *args, **kwargs)
        if name == "Series" and args and (values := _floats(args[0], book)) is not None:
            labels = function(np.zeros(len(values), values.dtype), *args[1:], **kwargs)
            values = values if labels.dtype.kind == "O" else values.astype(labels.to_numpy().dtype)
            return callee(Column)(values, labels.index, labels.name)
        is_named = name in ("agg", "aggregate") and list(map(type, args)) == [str] and not kwargs
        if is_named and _has_traced(getattr(owner, "obj", owner)):
            return callee(callee(getattr)(received(owner, book), args[0]))()
        is_cast = name == "astype" and len(args) == 1 and args[0] is float
        if is_cast and columns.is_table(owner) and _has_traced(owner):
            return new(function({key: float for key, x in owner.items() if not _has_traced(x)}))
        if name == "to_numeric" and list(map(type, args)) == [Column] and "downcast" not in kwargs:
            return callee(callee(getattr)(args[0], "copy"))()
        is_grouped = hasattr(type(owner), "ngroups") and _has_traced(owner.obj)
        if is_grouped and (found := _of_groups(owner, name, args, kwargs)) is not None:
            return found
        goes_by_dtype = name in ("select_dtypes", "describe") or kwargs.get("numeric_only")
        if goes_by_dtype and _has_traced(getattr(owner, "obj", owner)):
            problem = f"has {name} choose columns by dtype, which would miss the traced ones"
            raise TracerConversionError(explain(problem, "Choose the columns by name."))
        if name == "mean" and is_grouped:
            return callee(operator.truediv)(callee(owner.sum)(), owner.count())
        if name == "__setitem__" and _stored_in_series(owner, args[0], args[1], book):
            return None
        if name == "__setitem__" and _takes_cells(owner, args[0], args[1], book):
            return function(args[0], of_cells(ordinary(_as_series(args[1]), book), book))
        is_new = name == "__setitem__" and id(owner) in book.fresh and not hasattr(owner, "obj")
        if name == "__setitem__" and not is_new:
            _refuse_traced(args[1:], book)
        args, kwargs = mapped(_as_series, (args, kwargs))
        if is_new or name in _MAKING:
            given = foreign.plain_where_possible(ordinary((args, kwargs), book))
            args, kwargs = mapped(lambda x: of_cells(x, book), given)
        if name in _CALLING_BACK:
            args, kwargs = mapped(lambda x: _callback(x, book), (args, kwargs))
        try:
            result = foreign.as_it_is(function, book, name in _PURE)(*args, **kwargs)
        except TypeError as error:
            is_of_dtype = type(error) is TypeError and "dtype" in str(error)
            if not (is_of_dtype and _has_traced(getattr(owner, "obj", owner))):
                raise
            problem = f"calls pandas' {name} on traced values, which it takes for objects"
            raise TracerConversionError(explain(problem, PANDAS_ADVICE)) from error
        return received(shared_tables.watched(result, owner, name, book), book)

    return call


BY_HOME[Home.TABLES] = _pandas
