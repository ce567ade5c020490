"""Dropout."""

from __future__ import annotations

import numpy as np

from funcgrad import random
from funcgrad.core.errors import explain
from funcgrad.nn.arguments import Array, floating, number
from funcgrad.nn.module import Module


def dropout(x: Array, p: float = 0.5, *, key: Array = None, training: bool = True) -> Array:
    """Zeroes each element with probability `p`, and scales the rest up to keep the mean."""
    x, p = floating(x), number(p, "p", 1)
    if not training or p == 0:
        return x
    if key is None:
        fix = "Pass key=, a new one at each step, or training=False to switch dropout off."
        raise TypeError(explain("applies dropout without a key", fix))
    dropped = random.bernoulli(key, np.float32(p), x.shape)
    return np.where(dropped, 0, x * (1 / (1 - p) if p < 1 else 0))[()]


class Dropout(Module):
    """`dropout` as a layer."""

    p: float

    def __init__(self, p: float = 0.5) -> None:
        self.p = number(p, "p", 1)

    def __call__(self, x: Array, *, key: Array = None, training: bool = True) -> Array:
        return dropout(x, self.p, key=key, training=training)
