"""Keys, and the random words that they stand for.

A key is an array of two uint32. The second word of the counter names a stream, so that the keys
which `split` and `fold_in` derive share nothing with each other or with the numbers drawn.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from funcgrad import numpy as fnp
from funcgrad.core.errors import explain
from funcgrad.core.trace import current_trace
from funcgrad.random.threefry import threefry
from funcgrad.transforms.jit.jitted import jit

Array: TypeAlias = Any
Shape: TypeAlias = tuple[int, ...]

_SPLIT_STREAM = 0x80000000
_FOLD_STREAM = 0x9E3779B9
_BLOCK = 4096
"""Longer runs of counters are sums of two short tables, which keeps jitted programs small."""

_RUN = 16_000
"""So many 32-bit words, a few times over, fit in the processor's cache."""

_COMPILED_RUN = 1 << 18

_WORTH_COMPILING = 1 << 24
"""Drawing so many numbers takes longer than loading the compiler and running it."""


def key(seed: int | Array) -> Array:
    """The key for an integer of up to 64 bits, which may be traced.

    Args:
        seed: The integer.

    Examples:
        >>> print(random.normal(random.key(7)) == random.normal(random.key(7)))
        True
    """
    low, high = _halves(seed, "seed")
    return fnp.concatenate([high, low])


def split(key: Array, num: int | Sequence[int] = 2) -> Array:
    """`num` new keys, as the rows of an array. Do not draw from `key` as well.

    Args:
        key: The key to split.
        num: How many keys to make.

    Examples:
        >>> first, second = random.split(random.key(0))
        >>> print(random.uniform(first) == random.uniform(second))
        False
    """
    shape = as_shape(num)
    return np.stack(words(key, shape, _SPLIT_STREAM), axis=-1).reshape(*shape, 2)


def fold_in(key: Array, data: int | Array) -> Array:
    """A new key for each value of the integer `data`, such as a step's number.

    Args:
        key: The key to start from.
        data: An integer, which may be traced.

    Examples:
        >>> keys = [random.fold_in(random.key(0), step) for step in range(3)]
        >>> len({float(random.uniform(key)) for key in keys})
        3
    """
    low, high = _halves(data, "data")
    return fnp.concatenate(threefry(_checked(key), low, high ^ _FOLD_STREAM))


def in_runs(draw: Callable[..., Array], key: Array, shape: Shape, dtype: Any) -> Array:
    """`draw(key, shape, 0)`, where `draw(key, shape, start)` gives those from place `start` on.

    Uncompiled, each of its many operations makes an array, so short runs are drawn at a time.
    """
    if type(key) is not np.ndarray or (size := _size(shape)) <= _RUN:
        return draw(key, shape, 0)
    out = np.empty(shape, dtype)
    if size >= _WORTH_COMPILING and current_trace.get() is None:
        run = jit(lambda key, start: draw(key, (_COMPILED_RUN,), start))
        for start in range(0, size, _COMPILED_RUN):
            part = out.reshape(-1)[start : start + _COMPILED_RUN]
            part[:] = run(key, np.uint32(start))[: part.size]
        return out
    for start in range(0, size, _RUN):
        out.reshape(-1)[start : start + _RUN] = draw(key, (min(_RUN, size - start),), start)
    return out


def _size(shape: Shape) -> int:
    if (size := math.prod(shape)) > 1 << 32:
        problem = f"draws {size:,} numbers from one key, which has only 2**32 to give"
        raise ValueError(explain(problem, "Split the key, and draw in parts."))
    return size


def words(key: Array, shape: Shape, stream: int = 0, start: int = 0) -> tuple[Array, Array]:
    """Two arrays of random uint32, of `shape` but never of rank 0."""
    key, size = _checked(key), _size(shape)
    if size <= _BLOCK or type(key) is np.ndarray:
        counters = np.arange(start, start + size, dtype=np.uint32)
    else:
        # Starting from the key stops the sum from being worked out, and stored, while tracing.
        starts = (key[:1] & 0) + start + np.arange(0, size, _BLOCK).astype(np.uint32)
        counters = (starts[:, None] + np.arange(_BLOCK, dtype=np.uint32)).ravel()[:size]
    return threefry(key, counters.reshape(shape or (1,)), np.uint32(stream))


def long_words(key: Array, shape: Shape, stream: int = 0, start: int = 0) -> Array:
    """An array of random uint64, of `shape` but never of rank 0."""
    high, low = words(key, shape, stream, start)
    return (high.astype(np.uint64) << 32) | low.astype(np.uint64)


def shaped(draws: Array, shape: Shape) -> Array:
    """Draws made from `words`, as a scalar if `shape` is empty."""
    return draws if shape else draws[0]


def as_shape(shape: int | Sequence[int]) -> Shape:
    sizes: Any = shape if np.iterable(shape) else [shape]
    fix = "Give a tuple of sizes, such as (3, 4). The key comes first, then the shape."
    if not all(isinstance(size, int | np.integer) for size in sizes):
        raise TypeError(explain(f"gives {shape!r} as a shape", fix))
    sizes = tuple(map(operator.index, sizes))
    if min(sizes, default=0) < 0:
        raise ValueError(explain(f"gives the shape {sizes}, which has a negative size", fix))
    return sizes


def require_fit(shape: Shape, **parameters: Shape) -> None:
    """Parameters may not enlarge the result, for its elements would then share their draws."""
    for name, own in parameters.items():
        pairs = zip(reversed(own), reversed(shape), strict=False)
        if len(own) > len(shape) or any(size not in (1, wanted) for size, wanted in pairs):
            problem = (
                f"draws an array of shape {shape}, to which {name} of {own} does not broadcast"
            )
            raise ValueError(explain(problem, "Give the full shape of the result as `shape`."))


def _checked(key: Any) -> Array:
    if not isinstance(key, np.ndarray) or key.dtype != np.uint32 or key.shape[-1:] != (2,):
        is_array = isinstance(key, np.ndarray)
        found = f"an array of {key.dtype} and shape {key.shape}" if is_array else repr(key)
        fix = "Make one with funcgrad.random.key(seed), and more with funcgrad.random.split."
        raise TypeError(explain(f"gives {found} where a random key is needed", fix))
    if key.ndim > 1:
        problem = f"gives an array of keys, of shape {key.shape}, where one key is needed"
        raise TypeError(explain(problem, "Take one row, or map over the rows with funcgrad.vmap."))
    return key


def _halves(number: Any, name: str) -> tuple[Array, Array]:
    """The low and the high word of an integer, each of shape (1,)."""
    value = fnp.asarray(number)
    if value.shape or value.dtype.kind not in "iu":
        fix = "Give one integer of at most 64 bits. For many, use funcgrad.vmap."
        raise TypeError(explain(f"gives {name}={number!r}", fix))
    value = value.reshape(1).astype(np.uint64)
    return value.astype(np.uint32), (value >> 32).astype(np.uint32)
