"""Shares a costly function of a large array among threads. NumPy's loops release the GIL."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.heap import keep_on_heap
from funcgrad.core.sharing import count_threads, shared_map

SHARED_SIZE = 1 << 19
"""From this many elements, half of the work takes far longer than starting a thread."""

_PART = 1 << 16
"""Short, so that a thread that starts late or runs slowly takes fewer of them."""

_COSTLY = {np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tan, np.tanh, np.arctan}


def on_threads(function: Any, x: np.ndarray) -> np.ndarray:
    """`function(x)`, with the same bits, warnings and errors."""
    keep_on_heap(4 * x.nbytes)  # A gradient has several arrays of this size at once.
    is_suitable = function in _COSTLY and x.dtype.char in "fd" and x.flags.c_contiguous
    if not is_suitable or (count := min(count_threads(), 2 * x.size // SHARED_SIZE)) < 2:
        return function(x)
    out = np.empty_like(x)
    source, target = x.reshape(-1), out.reshape(-1)
    parts = [slice(start, start + _PART) for start in range(0, x.size, _PART)]
    strict: Any = {k: "raise" for k, how in np.geterr().items() if how != "ignore"}
    try:
        with np.errstate(**strict):
            shared_map(lambda part: function(source[part], target[part]), parts, count)
    except FloatingPointError:  # It is reported once, and on the caller's thread.
        return function(x)
    return out
