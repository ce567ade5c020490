"""The special forms that a cotangent can take on its way back through a program."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer

# How far back a mask is carried. Each indexing that it passes takes 1 off, so that one reading of
# a stencil's result does not make every earlier step pay for a mask.
EVERYWHERE = math.inf
"""The reach of what `where` selects. Only such a mask enters a loop, a branch or a call."""
PRODUCTS = 8
"""The reach of what indexing selects. It passes through products too."""
ENTRYWISE = 4
"""The reach of what a maximum or a write keeps. These are so common that their masks are carried
only towards an operation whose derivative can be infinite."""

Edit = Callable[[Array, bool], Array]
"""`edit(array, consume)` returns the changed array; `consume` lets it overwrite `array`."""


class Masked:
    """Stands for `where(mask, value, 0)`, with the `where` put off.

    What was not selected may be NaN, and so may its derivatives. Carrying the mask back past
    them, and applying it afterwards, makes their contribution exactly 0. `mask` broadcasts
    against `value`; `applied` says that `value` is already 0 where the mask is false.
    """

    __slots__ = ("applied", "mask", "reach", "value")

    def __init__(
        self, value: Any, mask: Any, applied: bool = False, reach: float = EVERYWHERE
    ) -> None:
        self.value = value
        self.mask = mask
        self.applied = applied
        self.reach = reach


class Sparse:
    """Zero but for a few places, so that reading n rows does not make n whole cotangents.

    `add_to` adds it to a total. `mark` sets its places in a mask, which has the total's rank and
    may have length 1 along any axis; `reach` is that of such a mask.
    """

    __slots__ = ("add_to", "mark", "reach")

    def __init__(self, add_to: Edit, mark: Edit | None = None, reach: float = PRODUCTS) -> None:
        self.add_to = add_to
        self.mark = mark
        self.reach = reach


class Outer(NamedTuple):
    """The outer product of two plain vectors. A matrix used at each step of a loop gets many."""

    left: np.ndarray
    right: np.ndarray


def summed_outers(terms: Sequence[Outer]) -> np.ndarray:
    if len(terms) == 1:
        return terms[0].left[:, None] * terms[0].right
    lefts, rights = zip(*terms, strict=True)
    return np.array(lefts).T @ np.array(rights)


def is_full(mask: Array) -> bool:
    """Whether a mask is known to be true everywhere."""
    return not isinstance(mask, Tracer) and np.count_nonzero(mask) == mask.size


def same_mask(mask: Array, pullback: Any, **_: Any) -> tuple[Array, ...]:
    """The mask rule of elementwise primitives."""
    return mask, mask, mask


def moved_mask(mask: Array, pullback: Callable[[Array], Any], **_: Any) -> Any:
    """The mask rule of primitives that only move and add elements: on booleans, adding is OR."""
    return pullback(mask)
