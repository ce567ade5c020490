"""Reductions that skip NaN. Each replaces it through `where`, which also stops its derivative."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.norms import root_of_squares


def _filled(a: Array, value: float) -> Array:
    return np.where(np.isnan(a), value, a) if a.dtype.kind in "fc" else a


def _with_neutral(function: Any, plain: Any, neutral: int) -> None:
    @implements(function, ordered=True)
    def skipping(
        a: Array, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **how: Any
    ) -> Array:
        return plain(_filled(a, neutral), axis, dtype, None, *args, **how)


_with_neutral(np.nansum, np.sum, 0)
_with_neutral(np.nancumsum, np.cumsum, 0)
_with_neutral(np.nanprod, np.prod, 1)
_with_neutral(np.nancumprod, np.cumprod, 1)


def _all_nan() -> Exception:
    problem = "looks for an extremum's place, but an All-NaN slice has none"
    return ValueError(explain(problem, "Leave those slices out, or fill them first."))


def _extrema(nan_best: Any, best: Any, nan_place: Any, place: Any, worst: float) -> None:
    @implements(nan_best, ordered=True)
    def extremum(
        a: Array,
        axis: Any = None,
        out: None = None,
        keepdims: Any = False,
        initial: Array | None = None,
        where: Any = True,
    ) -> Array:
        how = {} if initial is None else {"initial": _filled(initial, worst)}
        found = best(_filled(a, worst), axis, keepdims=keepdims, where=where, **how)
        if a.dtype.kind not in "fc":
            return found
        is_empty = np.all(np.isnan(a), axis, keepdims=keepdims, where=where)
        return np.where(
            is_empty if initial is None else is_empty & np.isnan(initial), np.nan, found
        )

    @implements(nan_place)
    def position(a: Array, axis: Any = None, out: None = None, *, keepdims: Any = False) -> Array:
        check(np.all(np.isnan(a), axis), error=_all_nan)
        return place(_filled(a, worst), axis, keepdims=keepdims)


_extrema(np.nanmax, np.max, np.nanargmax, np.argmax, -np.inf)
_extrema(np.nanmin, np.min, np.nanargmin, np.argmin, np.inf)


@implements(np.nanmean, ordered=True)
def nanmean(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    keepdims: Any = False,
    *,
    where: Any = True,
) -> Array:
    return np.mean(a, axis, dtype, keepdims=keepdims, where=~np.isnan(a) & where)


@implements(np.nanvar, ordered=True)
def nanvar(
    a: Array,
    axis: Any = None,
    dtype: Any = None,
    out: None = None,
    ddof: Any = 0,
    keepdims: Any = False,
    *,
    where: Any = True,
    **how: Any,
) -> Array:
    where = ~np.isnan(a) & where
    spread = np.var(a, axis, dtype, None, ddof, keepdims, where=where, **how)
    is_short = np.sum(where, axis, keepdims=keepdims) <= how.get("correction", ddof)
    return np.where(is_short, np.nan, spread)


@implements(np.nanstd, ordered=True, squared=nanvar)
def nanstd(
    a: Array, axis: Any = None, dtype: Any = None, out: None = None, *args: Any, **how: Any
) -> Array:
    variance = nanvar(a, axis, dtype, None, *args, **how)
    return cast(root_of_squares(variance.real), variance.dtype)
