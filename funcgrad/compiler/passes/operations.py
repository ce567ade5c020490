"""Primitives that only the compiler's own passes make."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.primitive import Primitive
from funcgrad.primitives import control
from funcgrad.primitives.checks import check_primitive

gemm = Primitive("gemm", np.matmul, lambda a, b: Var((*a.shape[:-1], b.shape[-1]), a.dtype))
"""A stack of real matrix products. Both operands have all of the leading axes."""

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
