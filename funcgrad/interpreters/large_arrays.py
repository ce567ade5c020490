"""Shares a costly function of a large array among threads. NumPy's loops release the GIL."""

from __future__ import annotations

import contextvars
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from funcgrad.core.heap import keep_on_heap

SHARED_SIZE = 1 << 19
"""From this many elements, half of the work takes far longer than starting a thread."""

_COSTLY = {np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tan, np.tanh, np.arctan}


def _count_threads() -> int:
    """As for compiled code, but without loading Numba. Other threads have work of their own."""
    if threading.current_thread() is not threading.main_thread():
        return 1
    if (given := os.environ.get("NUMBA_NUM_THREADS", "")).isdigit():
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(function: Any, x: np.ndarray) -> np.ndarray:
    """`function(x)`, with the same bits, warnings and errors."""
    keep_on_heap(4 * x.nbytes)  # A gradient has several arrays of this size at once.
    is_suitable = function in _COSTLY and x.dtype.char in "fd" and x.flags.c_contiguous
    if not is_suitable or (count := min(_count_threads(), 2 * x.size // SHARED_SIZE)) < 2:
        return function(x)
    out = np.empty_like(x)
    mine, *others = zip(*(np.array_split(y.reshape(-1), count) for y in (x, out)), strict=True)
    strict: Any = {k: "raise" for k, how in np.geterr().items() if how != "ignore"}
    try:
        with np.errstate(**strict):
            with ThreadPoolExecutor(count - 1) as pool:
                jobs = [pool.submit(contextvars.copy_context().run, function, *y) for y in others]
                function(*mine)
            for job in jobs:
                job.result()
    except (FloatingPointError, RuntimeError):  # It is reported once, and on the caller's thread.
        return function(x)
    return out
