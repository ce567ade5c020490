"""The tangent that a primitive's own rule gives, which reverse mode may need to transpose."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Params, Value, is_inexact
from funcgrad.core.primitive import Primitive
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import broadcast_to


def stated_tangent(
    primitive: Primitive, tangents: Sequence[Any], out: Any, values: Sequence[Any], params: Params
) -> Any:
    if primitive.jvp is not None:
        return fitted(primitive, primitive.jvp(tangents, out, *values, **params), out)
    assert primitive.forward is not None
    return fitted(primitive, primitive.forward(tangents, *values, **params)[1], out)


def fitted(primitive: Primitive, tangent: Any, out: Any) -> Any:
    """Rules leave it to us to give a tangent its value's shape and dtype."""
    if primitive.multiple:
        return list(map(_fit, tangent or [None] * len(out), out))
    return _fit(tangent, out)


def _fit(tangent: Value | None, value: Value) -> Value | None:
    if tangent is None or not is_inexact(value):
        return None
    if tangent.dtype is not value.dtype:
        tangent = cast(tangent, value.dtype)
    return broadcast_to(tangent, value.shape)
