"""Dense layers and look-up tables."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad import numpy as fnp
from funcgrad import random
from funcgrad.arrays.dispatch import check
from funcgrad.core.errors import explain
from funcgrad.nn.activations import as_labels, relu
from funcgrad.nn.arguments import Array, count, layer_input, require_trailing
from funcgrad.nn.initialising import weight_and_bias
from funcgrad.nn.module import Module


def affine(x: Array, weight: Array, bias: Array) -> Array:
    """`x @ weight.T + bias`, written so that the weight's gradient has the weight's layout."""
    y = np.tensordot(x, weight, (-1, -1))
    return y if bias is None else y + bias


class Linear(Module):
    """(..., in_features) -> (..., out_features). The weight is (out_features, in_features).

    Args:
        in_features: The length of the input's last axis.
        out_features: The length of the output's.
        key: The random key for the first weights.
        bias: Whether it adds a learnt bias.
        dtype: That of the parameters.

    Examples:
        >>> nn.Linear(3, 5, key=random.key(0))(np.ones((8, 3))).shape
        (8, 5)
    """

    weight: Array
    bias: Array

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        key: Array,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        shape = count(out_features, "out_features"), count(in_features, "in_features")
        self.weight, self.bias = weight_and_bias(key, shape, shape[0] if bias else None, dtype)

    def __call__(self, x: Array) -> Array:
        x = layer_input(x, self.weight.dtype)
        require_trailing(x, self.weight.shape[1:], "Linear")
        return affine(x, self.weight, self.bias)


class MLP(Module):
    """Linear layers from `sizes[0]` to `sizes[-1]` features, with `activation` between them.

    Args:
        sizes: The number of features of the input, of each hidden layer, and of the output.
        key: The random key for the first weights.
        activation: A function of an array. It does not follow the last layer.
        dtype: That of the parameters.

    Examples:
        >>> nn.MLP([3, 16, 2], key=random.key(0))(np.ones((8, 3))).shape
        (8, 2)
    """

    layers: list[Linear]
    activation: Callable[[Array], Array]

    def __init__(
        self,
        sizes: Sequence[int],
        *,
        key: Array,
        activation: Callable[[Array], Array] = relu,
        dtype: Any = np.float32,
    ) -> None:
        if not np.iterable(sizes) or len(sizes) < 2:
            fix = "List the sizes from input to output, such as [784, 128, 10]."
            raise ValueError(explain(f"gives MLP sizes={sizes!r}", fix))
        if not callable(activation):
            fix = "Give a function, such as funcgrad.nn.tanh."
            raise TypeError(explain(f"gives activation={activation!r}", fix))
        steps = zip(itertools.pairwise(sizes), random.split(key, len(sizes) - 1), strict=True)
        self.layers = [Linear(*pair, key=own, dtype=dtype) for pair, own in steps]
        self.activation = activation

    def __call__(self, x: Array) -> Array:
        for layer in self.layers[:-1]:
            x = self.activation(layer(x))
        return self.layers[-1](x)


class Embedding(Module):
    """Integers of shape (...) -> their rows of the weight, (..., embedding_dim).

    Args:
        num_embeddings: The number of rows.
        embedding_dim: The length of each.
        key: The random key for the first weights.
        dtype: That of the parameters.

    Examples:
        >>> nn.Embedding(100, 4, key=random.key(0))(np.array([7, 7, 42])).shape
        (3, 4)
    """

    weight: Array

    def __init__(
        self, num_embeddings: int, embedding_dim: int, *, key: Array, dtype: Any = np.float32
    ) -> None:
        shape = count(num_embeddings, "num_embeddings"), count(embedding_dim, "embedding_dim")
        self.weight = random.normal(key, shape, dtype)

    def __call__(self, indices: Array) -> Array:
        indices, rows = as_labels(indices), len(self.weight)
        check((indices < 0) | (indices >= rows), indices, np.int64(rows), error=_no_such_row)
        return fnp.take(self.weight, indices, axis=0)


def _no_such_row(index: int, rows: int) -> Exception:
    problem = f"looks up index {index}, which is out of range for an Embedding of {rows} rows"
    return IndexError(explain(problem, f"Keep indices between 0 and {rows - 1}."))
