"""Evenly spaced values between ends that may be traced, and grids of them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from funcgrad.arrays.registry import Operand, implements, static
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast, result_type, to_inexact, unify
from funcgrad.primitives.checks import check
from funcgrad.primitives.families import broadcast_shape
from funcgrad.primitives.shapes import broadcast_to, concatenate, move_axis, reshape


@implements(np.arange)
def arange(start: Any = None, stop: Any = None, step: Any = None, dtype: Any = None) -> Array:
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    step = 1 if step is None else step
    plain = np.arange(*static([start, stop, step], "ends of np.arange"), dtype=dtype)
    if plain.dtype.kind not in "fc":
        return plain
    return cast(start + step * np.arange(len(plain)), plain.dtype)


def _with_ends(rows: Array, first: Array | None, last: Array | None) -> Array:
    """Rounding must not move the ends of a range."""
    shape = (1, *rows.shape[1:])
    if last is not None and len(rows) > 1:
        rows = concatenate([rows[:-1], broadcast_to(cast(last, rows.dtype), shape)], 0)
    if first is not None and len(rows):
        rows = concatenate([broadcast_to(cast(first, rows.dtype), shape), rows[1:]], 0)
    return rows


@implements(np.linspace)
def linspace(
    start: Operand,
    stop: Operand,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    if (num := operator.index(static(num, "number of samples"))) < 0:
        raise ValueError(explain(f"asks for {num} samples", "The number must be non-negative."))
    start, stop, _ = unify(start, stop, 1.0)
    span, gaps = stop - start, num - bool(endpoint)
    step = span / max(gaps, 1)
    counts = np.arange(num, dtype=span.dtype).reshape((num,) + (1,) * span.ndim)
    values = move_axis(_with_ends(counts * step + start, None, stop if endpoint else None), 0, axis)
    if dtype is not None:
        values = cast(np.floor(values) if np.issubdtype(dtype, np.integer) else values, dtype)
    return (values, step if gaps > 0 else np.nan) if retstep else values


@implements(np.logspace)
def logspace(
    start: Operand,
    stop: Operand,
    num: Any = 50,
    endpoint: bool = True,
    base: Operand = 10.0,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    if getattr(base, "shape", ()):
        start, stop, _ = np.broadcast_arrays(*unify(start, stop), base)
    values = move_axis(np.power(base, linspace(start, stop, num, endpoint)), 0, axis)
    return values if dtype is None else cast(values, dtype)


def _through_zero() -> Exception:
    return ValueError(explain("has a geometric sequence that includes zero", "Move that end."))


@implements(np.geomspace)
def geomspace(
    start: Array,
    stop: Array,
    num: Any = 50,
    endpoint: bool = True,
    dtype: Any = None,
    axis: int = 0,
) -> Array:
    working = result_type(to_inexact(start), to_inexact(stop), np.zeros((), dtype))
    start, stop = cast(start, working), cast(stop, working)
    check((start == 0) | (stop == 0), error=_through_zero)
    sign = np.sign(start)
    values = sign * logspace(np.log10(start / sign), np.log10(stop / sign), num, endpoint)
    values = _with_ends(values, start, stop if endpoint else None)
    return cast(move_axis(values, 0, axis), dtype or working)


@implements(np.meshgrid, ordered=True, views_each=lambda copy=True, **_: not copy)
def meshgrid(*xi: Array, copy: bool = True, sparse: bool = False, indexing: Any = "xy") -> Any:
    np.meshgrid(indexing=indexing)
    axes = list(range(len(xi)))
    if indexing == "xy":
        axes[:2] = axes[:2][::-1]
    lines = [
        reshape(x, tuple(x.size if n == axis else 1 for n in range(len(xi))))
        for x, axis in zip(xi, axes, strict=True)
    ]
    return tuple(x if sparse else broadcast_to(x, broadcast_shape(*lines)) for x in lines)


@implements(np.kaiser)
def kaiser(M: Any, beta: Array) -> Array:
    count, beta = int(static(M, "length of the window")), cast(beta, float)
    if count < 2:
        return np.ones(max(count, 0))
    return np.i0(beta * np.sqrt(1 - np.linspace(-1, 1, count) ** 2)) / np.i0(beta)
