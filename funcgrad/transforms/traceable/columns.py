"""A Series of pandas whose values are traced. Like `in_python`, this module is followed.

pandas does the work on labels, on a twin that holds serial numbers. Those are then looked up.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from types import FunctionType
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

COMPUTING = frozenset([*_SPELLED, *ARITHMETIC, *COMPARISONS, "clip", "where", "mask", "fillna",
                       "update", "ewm", "cov", "corr"])  # fmt: skip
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


def in_place_of(series: Any, result: Any) -> Column:
    return Column(column(result).aligned(series.index), series.index, series.name)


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
        if name in WINDOWS:
            return lambda *args, **kwargs: WINDOWS[name](self, name, args, kwargs)
        if isinstance(getattr(self.__class__, name, None), FunctionType):
            return lambda *args, **kwargs: self._call(name, args, kwargs)
        return getattr(as_series(self), name)

    def _call(self, name: str, args: Any, kwargs: Any) -> Any:
        """A method: by its formula, if it has one that takes these arguments, or else by pandas."""
        if kwargs.get("inplace"):
            return self._become(self._call(name, args, kwargs | {"inplace": False}))
        if name in REDUCTIONS and kwargs.keys() <= {"axis", "skipna", "ddof"}:
            return self._reduced(name, *args, **kwargs)
        makes_table = name == "reset_index" and not kwargs.get("drop")
        if name in _REARRANGING.split() and not makes_table and "fill_value" not in kwargs:
            return self._at(getattr(self._places(), name)(*args, **kwargs))
        kwargs = {key: x for key, x in kwargs.items() if key != "inplace"}
        spelled = _SPELLED.get(name, name)
        if spelled in ARITHMETIC | COMPARISONS and len(args) == 1 and not kwargs:
            return applied(getattr(operator, spelled), self, *args)
        if name in _FORMULAS and _takes(_FORMULAS[name], len(args), kwargs):
            return _FORMULAS[name](self, *args, **kwargs)
        found = getattr(twin := as_series(self), name)(*args, **kwargs)
        if name == "pop":
            self._become(twin)
        return found

    def _become(self, series: Any) -> None:
        made = column(series)
        self.values, self.index, self.name = made.values, made.index, made.name

    def _places(self) -> Any:
        return self.__class__(np.arange(len(self.index), dtype=float), self.index, name=self.name)

    def _at(self, places: Any) -> Any:
        if not is_series(places):
            return self.values[int(places)]
        numbers = places.to_numpy()
        found = self.values[np.nan_to_num(numbers).astype(int)]
        found = np.where(np.isnan(numbers), np.nan, found) if places.hasnans else found
        return Column(found, places.index, places.name)

    def _reduced(self, name: str, axis: Any = None, skipna: bool = True, **ddof: Any) -> Any:
        return reduced(self.values, name, None, skipna, ddof)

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
        self._enlarge(key)
        self._store(self._places()[key], value)

    def __delitem__(self, key: Any) -> None:
        self._become(self.drop(key))

    def _enlarge(self, key: Any) -> None:
        """A store under a new label adds a row."""
        if sys.modules["pandas"].api.types.is_scalar(key) and key not in self.index:
            places = self._places()
            places[key] = 0.0
            self.values, self.index = self.aligned(places.index), places.index

    def _store(self, places: Any, value: Any) -> None:
        value = column(value).aligned(places.index) if is_series(value) else value
        self.values = np.array(self.values, np.result_type(self.values, np.asarray(value)))
        self.values[np.asarray(places).astype(int)] = value

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self.copy()

    def __repr__(self) -> str:
        return f"Series({self.values!r})"

    def __matmul__(self, other: Any) -> Any:
        return product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return product(other, self)

    dot = __matmul__


def _takes(formula: Any, count: int, kwargs: Any) -> bool:
    """Whether it can be given a Series, so many more arguments, and these keywords."""
    names = formula.__code__.co_varnames[1 : formula.__code__.co_argcount]
    needed = names[count : len(names) - len(formula.__defaults__ or ())]
    return count <= len(names) and set(needed) <= kwargs.keys() <= set(names[count:])


def _where(series: Column, cond: Any, other: Any, keeps: bool = True) -> Any:
    cond, other = (x(series) if callable(x) else x for x in (cond, other))
    if is_series(cond):
        cond = cond.reindex(series.index, fill_value=not keeps).to_numpy()
    other = column(other).aligned(series.index) if is_series(other) else other
    return applied(lambda x: np.where(cond, *((x, other) if keeps else (other, x))), series)


def _clip(series: Column, lower: Any = None, upper: Any = None) -> Any:
    low, high = (column(x).aligned(series.index) if is_series(x) else x for x in (lower, upper))
    found = series if low is None else applied(lambda x: np.where(x < low, low, x), series)
    return found if high is None else applied(lambda x: np.where(x > high, high, x), found)


def _fillna(series: Column, value: Any) -> Any:
    return applied(lambda x, y: np.where(np.isnan(x), y, x), series, value)


def _update(series: Column, other: Any) -> None:
    other = column(other if is_series(other) else series.__class__(other))
    series.values = _fillna(other.reindex(series.index), series).values


def _running(ufunc: np.ufunc, start: float) -> Any:
    def accumulated(x: Any) -> Any:
        return np.where(np.isnan(x), np.nan, ufunc.accumulate(np.where(np.isnan(x), start, x)))

    return lambda series: applied(accumulated, series)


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


_FORMULAS: dict[str, Any] = {
    "abs": lambda a: applied(np.abs, a),
    "astype": lambda a, dtype: applied(lambda x: x.astype(dtype), a),
    "isna": lambda a: applied(np.isnan, a),
    "notna": lambda a: ~a.isna(),
    "dropna": lambda a: a[a.notna()],
    "fillna": _fillna,
    "where": lambda a, cond, other=np.nan: _where(a, cond, other),
    "mask": lambda a, cond, other=np.nan: _where(a, cond, other, keeps=False),
    "clip": _clip,
    "diff": lambda a, periods=1: a - a.shift(periods),
    "pct_change": lambda a, periods=1: a / a.shift(periods) - 1,
    "cumsum": _running(np.add, 0.0),
    "cumprod": _running(np.multiply, 1.0),
    "cummax": _running(np.maximum, -np.inf),
    "cummin": _running(np.minimum, np.inf),
    "ffill": lambda a: applied(_filled, a),
    "bfill": lambda a: applied(lambda x: _filled(x[::-1])[::-1], a),
    "interpolate": _interpolated,
    "nlargest": lambda a, n=5: _ranked(a, n, -1),
    "nsmallest": lambda a, n=5: _ranked(a, n, 1),
    "cov": _covariance,
    "corr": lambda a, b: _covariance(a, b) / ((a + 0 * b).std() * (b + 0 * a).std()),
    "update": _update,
    "autocorr": lambda a, lag=1: a.corr(a.shift(lag)),
    "sem": lambda a: a.std() / np.sqrt(np.sum(~np.isnan(a.values))),
}
"""The methods of a `Column`, with pandas' names for their arguments."""


class _Indexer:
    def __init__(self, owner: Column, name: str) -> None:
        self.owner, self.name = owner, name

    @property
    def places(self) -> Any:
        return getattr(self.owner._places(), self.name)

    def __getitem__(self, key: Any) -> Any:
        return self.owner._at(self.places[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        if self.name == "loc":
            self.owner._enlarge(key)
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
