"""Functions that work element by element but are not ufuncs with a primitive of their own."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.numpy.indexing import MASK_ADVICE
from funcgrad.numpy.registry import Operand, implements
from funcgrad.primitives.casts import cast, imag_part, real_part, unify
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.logic import select


@implements(np.where, ordered=True)
def where(condition: Array, x: Operand = None, y: Operand = None) -> Any:
    if x is None and y is None:
        return np.nonzero(concrete(condition, "asks where a traced mask is true", MASK_ADVICE))
    return select(cast(condition, bool), *unify(x, y))


@implements(np.clip, ordered=True)
def clip(
    a: Operand,
    a_min: Operand = None,
    a_max: Operand = None,
    out: None = None,
    *,
    min: Operand = None,
    max: Operand = None,
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if getattr(a, "dtype", np.dtype(float)).kind in "iu":  # A Python bound need not fit the dtype.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.real, view=True)
def real(val: Array) -> Array:
    return real_part(val) if val.dtype.kind == "c" else val


@implements(np.imag, view=True)
def imag(val: Array) -> Array:
    return imag_part(val) if val.dtype.kind == "c" else zeros_like(val)
