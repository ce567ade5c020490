"""numpy.emath, whose functions turn complex when any value lies outside their real domain."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements
from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.primitives.casts import cast

_ADVICE = "Choose the dtype yourself, as in np.sqrt(x + 0j) for np.emath.sqrt(x)."


def _widened(x: Array, is_outside: Callable[[Array], Array] = lambda x: x < 0) -> Array:
    if x.dtype.kind == "c" or not concrete(
        np.any(is_outside(x)), "picks a dtype by value", _ADVICE
    ):
        return x
    return cast(x, np.result_type(x.dtype, np.complex64))


def _on_widened(ufunc: np.ufunc, *is_outside: Any) -> None:
    @implements(getattr(np.emath, ufunc.__name__), ordered=True)
    def function(x: Array) -> Array:
        return ufunc(_widened(x, *is_outside))


_ufunc: np.ufunc
for _ufunc in (np.sqrt, np.log, np.log2, np.log10):
    _on_widened(_ufunc)
for _ufunc in (np.arcsin, np.arccos, np.arctanh):
    _on_widened(_ufunc, lambda x: np.abs(x) > 1)


@implements(np.emath.logn, ordered=True)
def logn(n: Array, x: Array) -> Array:
    return np.log(_widened(x)) / np.log(_widened(n))


@implements(np.emath.power, ordered=True)
def power(x: Array, p: Array) -> Array:
    if p.dtype.kind == "i" and concrete(np.any(p < 0), "picks a dtype by value", _ADVICE):
        p = p * 1.0
    return np.power(_widened(x), p)
