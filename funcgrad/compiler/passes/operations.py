"""Primitives that only the compiler's own passes make."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives import control
from funcgrad.primitives.checks import check_primitive

gemm = Primitive("gemm", np.matmul, lambda a, b: Var((*a.shape[:-1], b.shape[-1]), a.dtype))
"""A stack of real matrix products. Both operands have all of the leading axes."""

Axes = tuple[tuple[int, int], ...]
"""The length of each axis of a view, and its stride in elements."""


def _infer_windowed(a: Array, b: Array, rows: Axes, columns: Axes) -> Var:
    return Var((*a.shape[:-1], math.prod(size for size, _ in columns)), a.dtype)


def _evaluate_windowed(a: Array, b: Array, rows: Axes, columns: Axes) -> Array:
    sizes, strides = zip((len(b), b[0].size), *rows, *columns, strict=True)
    view = as_strided(np.ascontiguousarray(b), sizes, np.multiply(strides, b.itemsize))
    return a @ view.reshape(len(b), a.shape[-1], -1)


windowed_gemm = Primitive("windowed_gemm", _evaluate_windowed, _infer_windowed)
"""`a[n] @ view` for each `n`. `view` lies in the memory of `b[n]`, and is never copied whole. Its
rows run through the axes `rows`, and its columns through `columns`, and they may overlap."""

order_rows = Primitive("order_rows", lambda keys: keys.argsort(kind="stable"), Var.like)
"""`argsort` of int64 keys along the last axis."""


def _reinterpret(x: Array, shape: Shape, dtype: Any) -> Array:
    return np.ascontiguousarray(x).view(dtype).reshape(shape)


reinterpret = Primitive("reinterpret", _reinterpret, lambda x, shape, dtype: Var(shape, dtype))
"""The same bytes, in C order, as another shape and dtype."""

raise_if = Primitive(
    "raise_if",
    lambda _, *operands, error: check_primitive.evaluate(*operands, error=error),
    check_primitive.infer,
    multiple=True,
    effect=True,
)
"""`check`, after a first operand that says whether it failed anywhere. Only then is Python run."""

ALIASING = (reinterpret, control.barrier)
"""Each result is the memory of the operand in the same place."""
