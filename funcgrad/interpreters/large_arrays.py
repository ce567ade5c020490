"""Shares elementwise work on large arrays among threads. NumPy's loops release the GIL."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.heap import LARGEST_HEAP_BLOCK, keep_on_heap
from funcgrad.core.ir import Shape
from funcgrad.core.sharing import count_threads, shared_map
from funcgrad.core.trace import current_trace

SHARED_SIZE = 1 << 19
"""From this many elements, half of the work takes far longer than starting a thread."""

_PART = 1 << 16
"""Short, so that a thread that starts late or runs slowly takes fewer of them, and so that the
temporaries of a derivative stay in its cache."""

_COSTLY = np.exp, np.expm1, np.log, np.log1p, np.sin, np.cos, np.tan, np.tanh, np.arctan
_UFUNCS: dict[Any, np.ufunc] = {
    **{ufunc: ufunc for ufunc in (*_COSTLY, np.sqrt, np.square)},
    operator.add: np.add,
    operator.sub: np.subtract,
    operator.mul: np.multiply,
    operator.truediv: np.divide,
    operator.neg: np.negative,
}

Key = tuple[slice, ...]


def on_threads(function: Any, *operands: Any) -> Any:
    """`function(*operands)`, with the same bits, layout, warnings and errors."""
    keep_on_heap(LARGEST_HEAP_BLOCK)  # A gradient has several arrays of this size at once.
    ufunc = _UFUNCS.get(function)
    out = _filled(ufunc, operands, ufunc in _COSTLY) if ufunc else None
    return function(*operands) if out is None else out


def partial_on_threads(apply: Callable[[Any, Any], Any], g: Any, saved: Any) -> Any:
    """`apply(g, saved)` for one of `PARTIALS`."""
    is_several = type(saved) in (tuple, list)
    operands = [g, *saved] if is_several else [g, saved]

    def fill(g: Any, *rest: Any) -> None:
        rest[-1][...] = apply(g, rest[:-1] if is_several else rest[0])

    is_free = len(operands) > 1 and current_trace.get() is None
    out = _filled(fill, operands, False) if is_free else None
    return apply(g, saved) if out is None else out


def _filled(fill: Callable[..., Any], operands: Sequence[Any], is_costly: bool) -> Any:
    """The result of `fill(*operands, result)` on every part; None if one thread should do it."""
    dtype = operands[0].dtype
    if dtype.char not in "fd" or not all(_has_rows(x, dtype) for x in operands):
        return None
    try:
        shape = np.broadcast(*operands).shape
    except ValueError:
        return None
    work = math.prod(shape) // (2 if dtype.char == "f" and not is_costly else 1)
    if (count := min(count_threads(), 2 * work // SHARED_SIZE)) < 2:
        return None
    arrays = *operands, np.empty(shape, dtype)
    parts = [[_part(x, key) for x in arrays] for key in _keys(shape)]
    strict: Any = {k: "raise" for k, how in np.geterr().items() if how != "ignore"}
    try:
        with np.errstate(**strict):
            shared_map(lambda part: fill(*part), parts, count)
    except FloatingPointError:  # It is reported once, and on the caller's thread.
        return None
    return arrays[-1]


def _has_rows(x: Any, dtype: np.dtype[Any]) -> bool:
    """Whether it is plain, and lies so that NumPy would give a result in C order."""
    if not isinstance(x, np.ndarray | np.generic) or x.dtype != dtype:
        return False
    steps = [step for step, size in zip(x.strides, x.shape, strict=True) if step and size > 1]
    return not steps or (steps == sorted(steps, reverse=True) and steps[-1] == x.itemsize)


def _keys(shape: Shape) -> list[Key]:
    """Cuts the first axis whose items fit in a part."""
    axis = next(n for n in range(len(shape)) if math.prod(shape[n + 1 :]) <= _PART)
    step, rest = _PART // math.prod(shape[axis + 1 :]), [slice(None)] * len(shape[axis + 1 :])
    return [
        (*[slice(n, n + 1) for n in place], slice(start, start + step), *rest)
        for place in np.ndindex(shape[:axis])
        for start in range(0, shape[axis], step)
    ]


def _part(x: Any, key: Key) -> Any:
    """An operand is left to broadcast, since NumPy has quicker loops for one that does."""
    pairs = zip(key[len(key) - x.ndim :], x.shape, strict=True)
    return x[tuple([cut if size > 1 else slice(None) for cut, size in pairs])] if x.shape else x
