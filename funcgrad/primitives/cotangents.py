"""The two special forms that a cotangent can take on its way back through a program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from funcgrad.core.ir import Array


class Masked:
    """Stands for `where(mask, value, 0)`, with the `where` put off.

    What `where` did not select may be NaN, and so may its derivatives. Carrying the mask back past
    them, and applying it afterwards, makes their contribution exactly 0. `mask` broadcasts
    against `value`; `applied` says that `value` is already 0 where the mask is false.
    """

    __slots__ = ("applied", "mask", "value")

    def __init__(self, value: Any, mask: Any, applied: bool = False) -> None:
        self.value = value
        self.mask = mask
        self.applied = applied


class Sparse:
    """Zero but for a few places, so that reading n rows does not make n whole cotangents.

    `add_to(total, consume)` returns `total` plus this; `consume` lets it overwrite `total`.
    """

    __slots__ = ("add_to",)

    def __init__(self, add_to: Callable[[Array, bool], Array]) -> None:
        self.add_to = add_to


def same_mask(mask: Array, pullback: Any, **_: Any) -> tuple[Array, ...]:
    """The mask rule of elementwise primitives."""
    return mask, mask, mask


def moved_mask(mask: Array, pullback: Callable[[Array], Any], **_: Any) -> Any:
    """The mask rule of primitives that only move and add elements: on booleans, adding is OR."""
    return pullback(mask)
