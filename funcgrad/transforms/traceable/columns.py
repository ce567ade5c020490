"""A Series of pandas whose values are traced. Like `in_python`, this module is followed.

pandas does the work on labels, on a twin that holds serial numbers. Those are then looked up.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY

REDUCTIONS: dict[str, Any] = {
    "sum": np.nansum, "prod": np.nanprod, "mean": np.nanmean, "median": np.nanmedian,
    "min": np.nanmin, "max": np.nanmax, "std": np.nanstd, "var": np.nanvar,
    "argmin": np.nanargmin, "argmax": np.nanargmax,
}  # fmt: skip
_REARRANGING = "head tail shift reindex sort_index drop reset_index rename set_axis take copy"
_SPELLED = {"div": "truediv", "divide": "truediv", "multiply": "mul", "subtract": "sub"}

COMPUTING = frozenset([*_SPELLED, *ARITHMETIC, *COMPARISONS, "clip", "where", "fillna", "ewm",
                       "cov", "corr"])  # fmt: skip
"""The methods for which a plain Series becomes a `Column`, if they are given a traced value."""

WINDOWS: dict[str, Any] = {}
"""The classes of what `rolling` and `ewm` give. The module `rolling` adds them."""


def is_series(value: Any) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].Series)


def is_table(value: Any) -> bool:
    return "pandas" in sys.modules and isinstance(value, sys.modules["pandas"].DataFrame)


def is_labelled(value: Any) -> bool:
    return is_series(value) or is_table(value)


def as_series(value: Column) -> Any:
    """A true Series. Inside a transform, `tables` swaps this for one that holds objects."""
    return value.__class__(value.values, value.index, name=value.name)


def _numbers(labelled: Any) -> Any:
    values = labelled.to_numpy()
    return np.array(values.tolist()) if values.dtype.kind == "O" else values


def column(series: Any) -> Column:
    if type(series) is Column:
        return series
    return Column(_numbers(series), series.index, series.name)


def _labelled(values: Any, index: Any, name: Any = None) -> Any:
    """Truth values have no derivative, and pandas needs plain ones to index with."""
    if values.dtype.kind == "b":
        return sys.modules["pandas"].Series(values, index, name=name)
    return Column(values, index, name)


def applied(function: Callable[..., Any], *operands: Any) -> Any:
    """`function` of the values, once the Series among the operands have been aligned."""
    if tables := [x for x in operands if is_table(x)]:
        return _applied_to_tables(function, operands, tables)
    columns = [column(x) for x in operands if is_series(x)]
    index = _joined([x.index for x in columns])
    given = [column(x).aligned(index) if is_series(x) else x for x in operands]
    name = columns[0].name if len({x.name for x in columns}) == 1 else None
    result = function(*given)
    if type(result) is tuple:
        return tuple(_labelled(x, index, name) for x in result)
    return _labelled(result, index, name)


def _joined(indexes: list[Any]) -> Any:
    index = indexes[0]
    for other in indexes[1:]:
        index = index if index.equals(other) else index.join(other, how="outer")
    return index


def _applied_to_tables(function: Callable[..., Any], operands: Any, tables: list[Any]) -> Any:
    index = _joined([x.index for x in tables])
    names = _joined([x.columns for x in tables] + [x.index for x in operands if is_series(x)])
    given = [
        _numbers(x.reindex(index=index, columns=names)) if is_table(x) else x for x in operands
    ]
    result = function(*[column(x).aligned(names) if is_series(x) else x for x in given])
    return sys.modules["pandas"].DataFrame(result, index, names)


def product(a: Any, b: Any) -> Any:
    """`a @ b`, of which at most one is a table."""
    if is_labelled(a) and is_labelled(b):
        b = b.reindex(a.columns if is_table(a) else a.index)
    result = (_numbers(a) if is_labelled(a) else a) @ (_numbers(b) if is_labelled(b) else b)
    if not is_table(a) and not is_table(b):
        return result
    labels = a.index if is_table(a) else b.columns
    if np.ndim(result) == 1:
        return Column(result, labels)
    return sys.modules["pandas"].DataFrame(
        result, **{"index" if is_table(a) else "columns": labels}
    )


def reduced_table(table: Any, name: str, axis: Any = 0, skipna: bool = True, **ddof: Any) -> Any:
    if axis is None:
        return reduced(_numbers(table), name, None, skipna, ddof)
    along = int(axis in (1, "columns"))
    return Column(reduced(_numbers(table), name, along, skipna, ddof), table.axes[1 - along])


def reduced(values: Any, name: str, axis: Any, skipna: bool, ddof: dict[str, Any]) -> Any:
    ddof = {"ddof": 1} | ddof if name in ("std", "var") else ddof
    return (REDUCTIONS[name] if skipna else getattr(np, name))(values, axis, **ddof)


class Column:
    """Passes for a Series. What it does not define is done by pandas, on an array of objects."""

    __array_priority__, __pandas_priority__ = 200.0, 6000
    __hash__ = None  # type: ignore[assignment]
    ndim = 1

    def __init__(self, values: Any, index: Any, name: Any = None) -> None:
        if np.shape(values) != (len(index),):
            raise ValueError(f"{len(index)} labels do not fit values of shape {np.shape(values)}")
        self.values, self.index, self.name = values, index, name

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return sys.modules["pandas"].Series

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in ("shape", "size", "dtype"):
            return getattr(self.values, name)
        if name in ("iloc", "iat", "loc", "at"):
            return _Indexer(self, name.replace("at", "loc"))
        if name in REDUCTIONS:
            return lambda *args, **kwargs: self._reduced(name, *args, **kwargs)
        if name in WINDOWS:
            return lambda *args, **kwargs: WINDOWS[name](self, name, args, kwargs)
        if name in _DEFAULTS:
            return lambda *args, **kwargs: self._by_default(name, args, kwargs)
        if name in _REARRANGING.split():
            return lambda *args, **kwargs: self._rearranged(name, args, kwargs)
        if (spelled := _SPELLED.get(name, name)) in ARITHMETIC | COMPARISONS:
            return lambda other: applied(getattr(operator, spelled), self, other)
        return getattr(as_series(self), name)

    def _places(self) -> Any:
        return self.__class__(np.arange(len(self.index), dtype=float), self.index, name=self.name)

    def _at(self, places: Any) -> Any:
        if not is_series(places):
            return self.values[int(places)]
        numbers = places.to_numpy()
        found = self.values[np.nan_to_num(numbers).astype(int)]
        found = np.where(np.isnan(numbers), np.nan, found) if places.hasnans else found
        return Column(found, places.index, places.name)

    def _rearranged(self, name: str, args: Any, kwargs: Any) -> Any:
        makes_table = name == "reset_index" and not kwargs.get("drop")
        if makes_table or kwargs.keys() & {"fill_value", "inplace"}:
            return getattr(as_series(self), name)(*args, **kwargs)
        return self._at(getattr(self._places(), name)(*args, **kwargs))

    def _reduced(self, name: str, axis: Any = None, skipna: bool = True, **ddof: Any) -> Any:
        return reduced(self.values, name, None, skipna, ddof)

    def _by_default(self, name: str, args: Any, kwargs: Any) -> Any:
        """A method that has a formula here if it is given no options."""
        formula, count = _DEFAULTS[name]
        if kwargs or len(args) != count or not len(self):
            return getattr(as_series(self), name)(*args, **kwargs)
        return formula(self, *args)

    def aligned(self, index: Any) -> Any:
        return self.values if self.index.equals(index) else self.reindex(index).values

    def to_numpy(self, dtype: Any = None, copy: bool = False) -> Any:
        return np.array(self.values, dtype)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self.to_numpy(dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *operands: Any, **options: Any) -> Any:
        if method != "__call__" or options or ufunc.signature:
            return NotImplemented
        return applied(ufunc, *operands)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        """NumPy hands these to the methods of a Series."""
        name = function.__name__.replace("amin", "min").replace("amax", "max")
        if not args or args[0] is not self or name not in (*REDUCTIONS, "cumsum", "clip"):
            return NotImplemented
        if name == "median" or (name == "clip" and kwargs):
            return NotImplemented
        default = {"ddof": 0} if name in ("std", "var") else {}
        return getattr(self, name)(*args[1:], **default | kwargs)

    def __len__(self) -> int:
        return len(self.index)

    def __iter__(self) -> Any:
        return iter(self.values)

    def __contains__(self, label: Any) -> bool:
        return label in self.index

    def __bool__(self) -> bool:
        return bool(self._places())  # It raises.

    def __getitem__(self, key: Any) -> Any:
        return self._at(self._places()[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._store(self._places()[key], value)

    def _store(self, places: Any, value: Any) -> None:
        value = column(value).aligned(places.index) if is_series(value) else value
        self.values = np.array(self.values, np.result_type(self.values, np.asarray(value)))
        self.values[np.asarray(places).astype(int)] = value

    def __repr__(self) -> str:
        return f"Series({self.values!r})"

    def __matmul__(self, other: Any) -> Any:
        return product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return product(other, self)

    dot = __matmul__

    def abs(self) -> Any:
        return applied(np.abs, self)

    def astype(self, dtype: Any) -> Any:
        return applied(lambda x: x.astype(dtype), self)

    def isna(self) -> Any:
        return applied(np.isnan, self)

    def notna(self) -> Any:
        return ~self.isna()

    def dropna(self) -> Any:
        return self[self.notna()]

    def fillna(self, value: Any) -> Any:
        return applied(lambda x, y: np.where(np.isnan(x), y, x), self, value)

    def where(self, cond: Any, other: Any = np.nan) -> Any:
        if callable(cond) or callable(other):
            return self.where(*[x(self) if callable(x) else x for x in (cond, other)])
        if is_series(cond):
            cond = cond.reindex(self.index, fill_value=False).to_numpy()
        other = column(other).aligned(self.index) if is_series(other) else other
        return applied(lambda x: np.where(cond, x, other), self)

    def clip(self, lower: Any = None, upper: Any = None) -> Any:
        low, high = (column(x).aligned(self.index) if is_series(x) else x for x in (lower, upper))
        found = self if low is None else applied(lambda x: np.where(x < low, low, x), self)
        return found if high is None else applied(lambda x: np.where(x > high, high, x), found)

    def cumsum(self) -> Any:
        return applied(lambda x: np.where(np.isnan(x), np.nan, np.nancumsum(x)), self)

    def cumprod(self) -> Any:
        return applied(lambda x: np.where(np.isnan(x), np.nan, np.nancumprod(x)), self)

    def diff(self, periods: int = 1) -> Any:
        return self - self.shift(periods)

    def pct_change(self, periods: int = 1) -> Any:
        return self / self.shift(periods) - 1


def _running(ufunc: np.ufunc, start: float, x: Any) -> Any:
    return np.where(np.isnan(x), np.nan, ufunc.accumulate(np.where(np.isnan(x), start, x)))


def _filled(x: Any) -> Any:
    return x[np.maximum.accumulate(np.where(np.isnan(x), 0, np.arange(len(x))))]


def _interpolated(series: Column) -> Column:
    places = series.notna().to_numpy().nonzero()[0]
    if not len(places):
        return series.copy()
    found = np.interp(np.arange(len(series)), places, series.values[places], left=np.nan)
    return Column(found, series.index, series.name)


def _ranked(series: Column, count: int, sign: int) -> Any:
    """The sort is stable, and puts NaN last."""
    return series.take(np.argsort(sign * series.values, kind="stable")[: max(count, 0)].tolist())


def _covariance(a: Any, b: Any) -> Any:
    """Over the labels that both have a number for."""
    a, b = a + 0 * b, b + 0 * a
    products = (a - a.mean()).fillna(0.0) * (b - b.mean()).fillna(0.0)
    return products.sum() / (np.sum(~np.isnan(a.values)) - 1)


_DEFAULTS: dict[str, tuple[Any, int]] = {
    "cummax": (lambda a: applied(lambda x: _running(np.maximum, -np.inf, x), a), 0),
    "cummin": (lambda a: applied(lambda x: _running(np.minimum, np.inf, x), a), 0),
    "ffill": (lambda a: applied(_filled, a), 0),
    "bfill": (lambda a: applied(lambda x: _filled(x[::-1])[::-1], a), 0),
    "interpolate": (_interpolated, 0),
    "nlargest": (lambda a, count: _ranked(a, count, -1), 1),
    "nsmallest": (lambda a, count: _ranked(a, count, 1), 1),
    "cov": (_covariance, 1),
    "corr": (lambda a, b: _covariance(a, b) / ((a + 0 * b).std() * (b + 0 * a).std()), 1),
}
"""For each, its formula and the number of its arguments."""


class _Indexer:
    def __init__(self, owner: Column, name: str) -> None:
        self.owner, self.places = owner, getattr(owner._places(), name)

    def __getitem__(self, key: Any) -> Any:
        return self.owner._at(self.places[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.owner._store(self.places[key], value)


def _define(name: str, ufunc: np.ufunc) -> None:
    def in_place(self: Column, other: Any) -> Column:
        self.values = applied(ufunc, self, other).aligned(self.index)
        return self

    setattr(Column, f"__{name}__", lambda self, *other: applied(ufunc, self, *other))
    if name in ARITHMETIC:
        setattr(Column, f"__r{name}__", lambda self, other: applied(ufunc, other, self))
        setattr(Column, f"__i{name}__", in_place)


for _name, _ufunc in (ARITHMETIC | COMPARISONS | UNARY).items():
    if _name != "matmul":
        _define(_name, _ufunc)
