"""The initial values of parameters, distributed as PyTorch's are."""

from __future__ import annotations

import math
from typing import Any

from funcgrad import random
from funcgrad.nn.arguments import Array, Shape


def symmetric(key: Array, shape: Shape, bound: float, dtype: Any) -> Array:
    """Uniform draws between -bound and bound."""
    return random.uniform(key, shape, dtype, -bound, bound)


def weight_and_bias(
    key: Array, shape: Shape, biases: int | None, dtype: Any
) -> tuple[Array, Array]:
    """Both within 1 / sqrt(fan in), where the fan in is the size of one row of the weight."""
    weight_key, bias_key = random.split(key)
    bound = 1 / math.sqrt(math.prod(shape[1:]))
    bias = None if biases is None else symmetric(bias_key, (biases,), bound, dtype)
    return symmetric(weight_key, shape, bound, dtype), bias
