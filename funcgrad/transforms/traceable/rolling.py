"""Statistics over the windows and the groups of a traced Series. This module is followed.

pandas says which rows belong together, from a twin that holds serial numbers.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.transforms.traceable.columns import (
    REDUCTIONS,
    WINDOWS,
    Column,
    as_series,
    column,
    reduced,
)

STATISTICS = frozenset(["sum", "mean", "median", "min", "max", "std", "var"])


def _of_rows(values: Any, places: Any, name: str, least: int, ddof: dict[str, Any]) -> Any:
    """`places` has a row for each result, filled up with -1. NaN for fewer than `least` numbers."""
    rows = np.where(places >= 0, values[places], np.nan)
    fewest = ddof.get("ddof", 1) + 1 if name in ("std", "var") else int(name != "sum")
    is_enough = np.sum(~np.isnan(rows), axis=1) >= max(least, fewest)
    rows = np.where(is_enough[:, None], rows, np.arange(float(places.shape[1])))
    return np.where(is_enough, reduced(rows, name, 1, True, ddof), np.nan)


def of_groups(groups: Any, name: str, is_spread: bool, **ddof: Any) -> Column:
    """`is_spread`: each row gets its group's, as from `transform`."""
    series, sizes = column(groups.obj), groups.size()
    numbers = groups.ngroup().fillna(-1).to_numpy(int)
    places = np.full((len(sizes), max(sizes.max(), 2)), -1)
    ranks = groups.cumcount().fillna(0).to_numpy(int)
    (kept,) = np.nonzero(numbers >= 0)
    places[numbers[kept], ranks[kept]] = kept
    found = _of_rows(series.values, places, name, 0, ddof)
    if is_spread:
        return Column(np.where(numbers >= 0, found[numbers], np.nan), series.index, series.name)
    return Column(found, sizes.index, series.name)


class _Windows:
    """What it does not define is left to pandas."""

    def __init__(self, series: Column, kind: str, args: Any, options: dict[str, Any]) -> None:
        self._series, self._kind, self._args, self._options = series, kind, args, options

    def _of(self, series: Any) -> Any:
        return getattr(series, self._kind)(*self._args, **self._options)

    def __iter__(self) -> Any:
        return iter(self._of(as_series(self._series)))

    def __getattr__(self, name: str) -> Any:
        def call(*args: Any, **kwargs: Any) -> Any:
            is_plain = name in STATISTICS and not args and kwargs.keys() <= {"ddof"}
            if is_plain and len(self._series) and (found := self._find(name, kwargs)) is not None:
                return Column(found, self._series.index, self._series.name)
            return getattr(self._of(as_series(self._series)), name)(*args, **kwargs)

        return call if name in REDUCTIONS else getattr(self._of(as_series(self._series)), name)

    def _find(self, name: str, ddof: dict[str, Any]) -> Any:
        raise NotImplementedError


class _Rolling(_Windows):
    def _find(self, name: str, ddof: dict[str, Any]) -> Any:
        twin = self._of(serial := self._series._places())
        if twin.win_type or twin.step or twin.on or hasattr(twin.window, "get_window_bounds"):
            return None
        least = twin.min_periods
        if least is None:
            least = twin.window if isinstance(twin.window, int | np.integer) else 1
        every = serial.rolling(twin.window, 0, center=twin.center, closed=twin.closed)
        first, count = (x.fillna(0).to_numpy(int)[:, None] for x in (every.min(), every.count()))
        steps = np.arange(max(count.max(), 2))
        places = np.where(steps < count, first + steps, -1)
        return _of_rows(self._series.values, places, name, least, ddof)


_WEIGHTS: dict[str, Any] = {
    "alpha": lambda alpha: alpha,
    "com": lambda com: 1 / (1 + com),
    "span": lambda span: 2 / (1 + span),
    "halflife": lambda halflife: 1 - 0.5 ** (1 / halflife),
}


class _Exponential(_Windows):
    def _find(self, name: str, ddof: dict[str, Any]) -> Any:
        options = dict(zip(["com"], self._args, strict=False)) | self._options
        adjusts, least = options.pop("adjust", True), options.pop("min_periods", 0) or 0
        is_weighted = len(options) == 1 and options.keys() <= _WEIGHTS.keys()
        if name != "mean" or self._args[1:] or not is_weighted:
            return None
        ((spelling, given),) = options.items()
        if not 0 < (alpha := _WEIGHTS[spelling](given)) <= 1:
            raise ValueError(f"{spelling} is out of its range")
        values = self._series.values
        counts = np.cumsum(~np.isnan(values))
        if not adjusts and np.any((counts > 0) & np.isnan(values)):
            return None  # The weights after a gap differ among pandas' versions.
        return np.where(counts >= max(least, 1), _smoothed(values, alpha, adjusts), np.nan)


def _smoothed(values: Any, alpha: Any, adjusts: bool) -> Any:
    mean, weight, is_first, means = 0.0, 0.0, True, []
    for value in values:
        weight = weight * (1 - alpha)
        if not np.isnan(value):
            own = 1.0 if adjusts or is_first else alpha
            weight, is_first = weight + own, False
            mean = mean + (value - mean) * own / weight
        means.append(mean)
    return np.array(means)


WINDOWS.update(rolling=_Rolling, ewm=_Exponential)
