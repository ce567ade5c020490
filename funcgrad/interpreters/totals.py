"""Adds a cotangent of any form to a total, in place where that is safe."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.ir import Shape, Value, Var
from funcgrad.core.ownership import is_sole_holder
from funcgrad.interpreters.masks import add_edit, on_whole, with_built_mask
from funcgrad.primitives.casts import cast
from funcgrad.primitives.cotangents import (
    Edit,
    Masked,
    Sparse,
    is_full,
)
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.logic import unmasked
from funcgrad.primitives.reductions import sum_to_shape
from funcgrad.primitives.shapes import broadcast_to

LARGE = 1 << 12
"""From this many elements, work in place saves more than it costs to find out that it is safe."""


def masked_sum(old: Masked | None, new: Masked, shape: Shape, dtype: np.dtype[Any]) -> Any:
    """The sum keeps a mask, which is true where either of the two is."""
    if type(new.value) is Sparse:
        mark = on_whole(new.mask.add_to, shape)
        return marked_sum(old, new.value, mark, new.reach, shape, dtype)
    value, mask, applied = new.value, new.mask, new.applied
    if value.shape != shape and np.broadcast_shapes(value.shape, shape) != shape:
        mask = sum_to_shape(broadcast_to(mask, value.shape), shape)
        value, applied = sum_to_shape(unmasked(new), shape), True
    if value.dtype is not dtype:
        value = cast(value, dtype)
    new = Masked(broadcast_to(value, shape), mask, applied, new.reach)
    if old is None:
        return new
    reach = min(old.reach, new.reach)
    if old.mask is mask:
        with np.errstate(all="ignore"):
            return Masked(old.value + new.value, mask, old.applied and applied, reach)
    first, second = with_built_mask(old), with_built_mask(new)
    value = unmasked(first) + unmasked(second)
    if type(first) is not Masked or type(second) is not Masked:
        return value
    mask = first.mask | second.mask
    return value if is_full(mask) else Masked(value, mask, True, reach)


def marked_sum(
    old: Masked | None, new: Sparse, mark: Edit, reach: float, shape: Shape, dtype: np.dtype[Any]
) -> Masked:
    """Adds in place, and only notes the places for the mask."""
    total = old or Masked(None, np.False_, True)
    total.value, total.applied, total.reach = unmasked(total), True, min(total.reach, reach)
    total.value = plain_sum(total, new, shape, dtype)
    add_edit(total, mark)
    return total


def _is_few(new: Masked, total: Value) -> bool:
    """Whether a plain mask selects little of a large total, as that of a maximum does."""
    return bool(
        type(total) is type(new.value) is type(new.mask) is np.ndarray
        and (new.value.shape, new.value.dtype) == (total.shape, total.dtype)
        and total.size >= LARGE
        and 32 * np.count_nonzero(new.mask) < new.mask.size
    )


def plain_sum(holder: Any, new: Any, shape: Shape, dtype: np.dtype[Any]) -> Value:
    consume = holder.value is not None and is_sole_holder(holder, "value")
    total = holder.value
    if type(new) is Masked:
        if consume and _is_few(new, total):
            return np.add(total, new.value, out=total, where=new.mask)
        new = unmasked(new)
    if type(new) is Sparse:
        return new.add_to(zeros_like(Var(shape, dtype)) if total is None else total, consume)
    if new.shape != shape:
        new = _fitted(new, shape)
    if new.dtype is not dtype:
        new = cast(new, dtype)
    if consume and type(total) is np.ndarray and type(new) is np.ndarray:
        return np.add(total, new, out=total)
    return new if total is None else total + new


def _fitted(new: Value, shape: Shape) -> Value:
    """Undoes the operand's broadcast, and does that of a cotangent that lacks some axes."""
    if len(new.shape) < len(shape) or 1 in new.shape:
        new = broadcast_to(new, np.broadcast_shapes(new.shape, shape))
    return sum_to_shape(new, shape)
