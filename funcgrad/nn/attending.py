"""Scaled dot-product attention, and the multi-head layer built on it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad import numpy as fnp
from funcgrad import random, stop_gradient
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn import dropping
from funcgrad.nn.arguments import (
    Array,
    count,
    floating,
    layer_input,
    number,
    require_broadcasts,
    require_trailing,
)
from funcgrad.nn.initialising import symmetric
from funcgrad.nn.linear import Linear, affine
from funcgrad.nn.module import Module


def attention(
    q: Array,
    k: Array,
    v: Array,
    *,
    mask: Array = None,
    causal: bool = False,
    scale: float | None = None,
    dropout: float = 0.0,
    key: Array = None,
) -> Array:
    """`softmax(q @ k.T * scale) @ v`. A query that may see nothing gives zeros.

    Args:
        q: The queries, (..., queries, size).
        k: The keys, (..., keys, size).
        v: The values, (..., keys, value size).
        mask: It broadcasts to (..., queries, keys). Booleans are true where a query may look, and
            floats are added to the scores.
        causal: Query i sees only the keys 0 to i.
        scale: By default, 1 / sqrt(size).
        dropout: The probability of dropping each attention weight.
        key: The random key for `dropout`.

    Examples:
        >>> nn.attention(np.ones((2, 4)), np.ones((2, 4)), np.array([[2.0], [4.0]]), causal=True)
        array([[2.],
               [3.]])
    """
    q, k, v = floating(q), floating(k), floating(v)
    if min(q.ndim, k.ndim, v.ndim) < 2 or q.shape[-1] != k.shape[-1] or k.shape[-2] != v.shape[-2]:
        problem = f"gives attention q, k and v of shapes {q.shape}, {k.shape} and {v.shape}"
        fix = "Give (..., queries, size), (..., keys, size) and (..., keys, value size)."
        raise StructureError(explain(problem, fix))
    scale = 1 / math.sqrt(q.shape[-1]) if scale is None else scale
    scores = (q * fnp.asarray(scale, q.dtype)) @ np.swapaxes(k, -1, -2)
    if mask is not None:
        scores = _masked(scores, fnp.asarray(mask))
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=np.bool_), scores, -np.inf)
    largest = stop_gradient(scores).max(-1, keepdims=True)
    is_blind = largest == -np.inf
    weights = np.exp(scores - np.where(is_blind, 0, largest))
    weights = weights * (1 / (weights.sum(-1, keepdims=True) + is_blind))
    return dropping.dropout(weights, dropout, key=key) @ v


def _masked(scores: Array, mask: Array) -> Array:
    require_broadcasts(mask, scores.shape, "the mask")
    if mask.dtype.kind == "b":
        return np.where(mask, scores, -np.inf)
    if mask.dtype.kind != "f":
        fix = "Give booleans, true where a query may look, or floats to add to the scores."
        raise TypeError(explain(f"gives attention a mask of {mask.dtype}", fix))
    return scores + mask.astype(scores.dtype)


class MultiheadAttention(Module):
    """Attention in `num_heads` subspaces, on (..., length, embed_dim).

    `layer(x)` is self-attention, and `layer(x, context)` takes keys and values from `context`.
    `mask` broadcasts to (..., heads, queries, keys), and means what it means to `attention`.

    Args:
        embed_dim: The number of features, a multiple of `num_heads`.
        num_heads: The number of heads.
        key: The random key for the first weights.
        bias: Whether the projections have biases.
        dropout: The probability of dropping each attention weight in training. Calls then need
            `key=`.
        dtype: That of the parameters.

    Examples:
        >>> nn.MultiheadAttention(8, 2, key=random.key(0))(np.ones((5, 8)), causal=True).shape
        (5, 8)
    """

    in_proj_weight: Array
    in_proj_bias: Array
    out_proj: Linear
    num_heads: int
    dropout: float

    def __init__(
        self,
        embed_dim: int,
        num_heads: int,
        *,
        key: Array,
        bias: bool = True,
        dropout: float = 0.0,
        dtype: Any = np.float32,
    ) -> None:
        size, self.num_heads = count(embed_dim, "embed_dim"), count(num_heads, "num_heads")
        if size % self.num_heads:
            problem = f"shares embed_dim={size} among {num_heads} heads"
            raise ValueError(explain(problem, "Make embed_dim a multiple of num_heads."))
        in_key, out_key = random.split(key)
        self.in_proj_weight = symmetric(in_key, (3 * size, size), math.sqrt(1.5 / size), dtype)
        self.in_proj_bias = np.zeros(3 * size, dtype) if bias else None
        out_proj = Linear(size, size, key=out_key, bias=False, dtype=dtype)
        self.out_proj = out_proj.replace(bias=np.zeros(size, dtype) if bias else None)
        self.dropout = number(dropout, "dropout", 1)

    def __call__(
        self,
        q: Array,
        k: Array = None,
        v: Array = None,
        *,
        mask: Array = None,
        causal: bool = False,
        key: Array = None,
        training: bool = True,
    ) -> Array:
        """`k` is `q` by default, and `v` is `k`. Dropout needs a `key`, and acts in `training`."""
        k = q if k is None else k
        q, k, v = (self._heads(x, part) for part, x in enumerate([q, k, k if v is None else v]))
        if mask is not None and 2 < np.ndim(mask) < q.ndim and np.shape(mask)[-3] != 1:
            problem = (
                f"gives a mask of shape {np.shape(mask)}, which may be per example or per head"
            )
            fix = (
                f"Give it all {q.ndim} axes of (..., heads, queries, keys), with 1 for any shared."
            )
            raise StructureError(explain(problem, fix))
        dropout = self.dropout if training else 0
        mixed = attention(q, k, v, mask=mask, causal=causal, dropout=dropout, key=key)
        mixed = np.swapaxes(mixed, -2, -3)
        return self.out_proj(mixed.reshape(*mixed.shape[:-2], self.in_proj_weight.shape[1]))

    def _heads(self, x: Array, part: int) -> Array:
        """Queries, keys or values (part 0, 1 or 2), as (..., heads, length, size)."""
        x, size = layer_input(x, self.in_proj_weight.dtype), self.in_proj_weight.shape[1]
        require_trailing(x, (size,), "MultiheadAttention")
        if x.ndim < 2:
            problem = f"gives MultiheadAttention the shape {x.shape}, which is not a sequence"
            raise StructureError(explain(problem, f"Give (..., length, {size})."))
        rows = slice(part * size, (part + 1) * size)
        bias = None if self.in_proj_bias is None else self.in_proj_bias[rows]
        y = affine(x, self.in_proj_weight[rows], bias)
        return np.swapaxes(y.reshape(*x.shape[:-1], self.num_heads, size // self.num_heads), -2, -3)
