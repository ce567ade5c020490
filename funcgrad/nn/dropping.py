"""Dropout."""

from __future__ import annotations

import numpy as np

from funcgrad import random
from funcgrad.core.errors import explain
from funcgrad.nn.arguments import Array, floating, number
from funcgrad.nn.module import Module


def dropout(x: Array, p: float = 0.5, *, key: Array = None, training: bool = True) -> Array:
    """Zeroes each element with probability `p`, and scales the rest up to keep the mean.

    Args:
        x: The input.
        p: The probability.
        key: A random key, which training needs.
        training: If false, `x` passes unchanged.

    Examples:
        >>> np.unique(nn.dropout(np.ones(100), 0.5, key=random.key(0)))
        array([0., 2.])
    """
    x = floating(x)
    is_known_zero = type(p) in (int, float) and number(p, "p", 1) == 0
    if is_known_zero or not training:
        return x
    if key is None:
        fix = "Pass key=, a new one at each step, or training=False to switch dropout off."
        raise TypeError(explain("applies dropout without a key", fix))
    chance = floating(p)
    dropped = random.bernoulli(key, chance.astype(np.float32), x.shape)
    scale = 1 / np.where(chance < 1, 1 - chance, 1)
    return np.where(dropped, 0, x * scale.astype(x.dtype))[()]


class Dropout(Module):
    """`dropout` as a layer.

    Args:
        p: The probability of zeroing each element.

    Examples:
        >>> nn.Dropout(0.5)(np.ones(3), training=False)
        array([1., 1., 1.])
    """

    p: float

    def __init__(self, p: float = 0.5) -> None:
        self.p = number(p, "p", 1)

    def __call__(self, x: Array, *, key: Array = None, training: bool = True) -> Array:
        """Training needs a `key`. With `training=False`, `x` passes unchanged."""
        return dropout(x, self.p, key=key, training=training)
