"""Normalising over features, over the batch, and of a layer's weight."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from funcgrad import numpy as fnp
from funcgrad import stop_gradient
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import (
    Array,
    Shape,
    Sizes,
    count,
    floating,
    layer_input,
    number,
    require_trailing,
)
from funcgrad.nn.module import Module, is_module


def layer_norm(
    x: Array,
    normalized_shape: Sizes | None = None,
    weight: Array = None,
    bias: Array = None,
    *,
    eps: float = 1e-5,
) -> Array:
    """Gives the trailing axes mean 0 and variance 1, then scales by `weight` and adds `bias`.

    Args:
        x: The input.
        normalized_shape: The shape of those axes. By default that of `weight`, or else of the last
            axis.
        weight: An array of that shape, or None.
        bias: An array of that shape, or None.
        eps: It is added to the variance.

    Examples:
        >>> nn.layer_norm(np.array([1.0, 5.0])).round(3)
        array([-1.,  1.])
    """
    x = floating(x)
    if normalized_shape is None:
        normalized_shape = x.shape[-1:] if weight is None else np.shape(weight)
    shape = _as_shape(normalized_shape)
    require_trailing(x, shape, "layer_norm")
    for name, value in (("weight", weight), ("bias", bias)):
        if value is not None and np.shape(value) != shape:
            problem = f"gives layer_norm a {name} of shape {np.shape(value)}"
            raise StructureError(explain(problem, f"Give it the normalised shape, {shape}."))
    _, centred, variance = _moments(x, tuple(range(-len(shape), 0)))
    y = fnp.asarray(centred * (1 / np.sqrt(variance + number(eps, "eps"))), x.dtype)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias


class LayerNorm(Module):
    """`layer_norm` with a learnt weight and bias.

    Args:
        normalized_shape: The shape of the trailing axes to normalise, or the length of the last.
        eps: It is added to the variance.
        elementwise_affine: Whether it has any parameters.
        bias: Whether a bias is among them.
        dtype: That of the parameters.

    Examples:
        >>> nn.LayerNorm(2)(np.array([1.0, 5.0])).round(3)
        array([-1.,  1.])
    """

    weight: Array
    bias: Array
    normalized_shape: Shape
    eps: float

    def __init__(
        self,
        normalized_shape: Sizes,
        *,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        self.normalized_shape, self.eps = _as_shape(normalized_shape), number(eps, "eps")
        self.weight = np.ones(self.normalized_shape, dtype) if elementwise_affine else None
        self.bias = np.zeros(self.normalized_shape, dtype) if elementwise_affine and bias else None

    def __call__(self, x: Array) -> Array:
        x = x if self.weight is None else layer_input(x, self.weight.dtype)
        return layer_norm(x, self.normalized_shape, self.weight, self.bias, eps=self.eps)


class BatchNormState(NamedTuple):
    running_mean: Array
    running_var: Array


class BatchNorm(Module):
    """Normalises each channel, which lies along `axis`, over all the other axes.

    `y, state = layer(x, state)`. Training uses the batch's own statistics. With `training=False`
    the running ones are used.

    Args:
        num_features: The number of channels.
        eps: It is added to the variance.
        momentum: How much of the way each batch moves the running statistics towards its own.
        axis: The axis of the channels.
        dtype: That of the parameters.

    Examples:
        >>> layer = nn.BatchNorm(1, momentum=0.5)
        >>> y, state = layer(np.array([[1.0], [3.0]]), layer.init_state())
        >>> state.running_mean
        array([1.], dtype=float32)
    """

    weight: Array
    bias: Array
    eps: float
    momentum: float
    axis: int

    def __init__(
        self,
        num_features: int,
        *,
        eps: float = 1e-5,
        momentum: float = 0.1,
        axis: int = 1,
        dtype: Any = np.float32,
    ) -> None:
        self.weight = np.ones(count(num_features, "num_features"), dtype)
        self.bias = np.zeros(num_features, dtype)
        self.eps, self.momentum = number(eps, "eps"), number(momentum, "momentum", 1)
        self.axis = axis

    def init_state(self) -> BatchNormState:
        """The running statistics before any batch."""
        shape, dtype = self.weight.shape, self.weight.dtype
        return BatchNormState(np.zeros(shape, dtype), np.ones(shape, dtype))

    def __call__(
        self, x: Array, state: BatchNormState, *, training: bool = True
    ) -> tuple[Array, BatchNormState]:
        """The output, and the state for the next call."""
        x = layer_input(x, self.weight.dtype)
        self._require_fit(x, state)
        others = tuple(n for n in range(x.ndim) if n != self.axis % x.ndim)
        shape = tuple(1 if n in others else size for n, size in enumerate(x.shape))
        if training:
            samples = _sample_count(x, others)
            mean, centred, variance = _moments(x, others)
            state = self._advanced(state, mean, variance * (samples / (samples - 1)))
        else:
            centred, variance = x - state[0].reshape(shape), state[1].reshape(shape)
        scale = self.weight.reshape(shape) / np.sqrt(variance + self.eps)
        y = centred * scale + self.bias.reshape(shape)
        return fnp.asarray(y, np.promote_types(x.dtype, self.weight.dtype)), state

    def _advanced(self, state: BatchNormState, *batch: Array) -> BatchNormState:
        return BatchNormState._make(
            (1 - self.momentum) * old + self.momentum * new.ravel().astype(old.dtype)
            for old, new in zip(state, stop_gradient(batch), strict=True)
        )

    def _require_fit(self, x: Array, state: Any) -> None:
        channels = len(self.weight)
        if not -x.ndim <= self.axis < x.ndim or x.shape[self.axis] != channels:
            problem = f"gives BatchNorm the shape {x.shape}, without {channels} in axis {self.axis}"
            raise StructureError(
                explain(problem, "Build it with axis= for where the channels lie.")
            )
        if not isinstance(state, tuple) or list(map(np.shape, state)) != [(channels,)] * 2:
            problem = f"gives BatchNorm a state that is not for {channels} channels"
            fix = "Write y, state = layer(x, state), starting from layer.init_state()."
            raise StructureError(explain(problem, fix))


class WeightNorm(Module):
    """Wraps a layer, learning the length and the direction of its weight apart.

    Args:
        layer: The layer.
        name: The field that holds its weight.
        axis: Each slice along it has a length of its own. With None there is one in all.

    Examples:
        >>> layer = nn.WeightNorm(nn.Linear(3, 5, key=random.key(0)))
        >>> layer.magnitude.shape, layer(np.ones(3)).shape
        ((5, 1), (5,))
    """

    layer: Any
    magnitude: Array
    name: str
    axis: int | None

    def __init__(self, layer: Module, *, name: str = "weight", axis: int | None = 0) -> None:
        if not is_module(layer) or not isinstance(weight := getattr(layer, name, None), np.ndarray):
            problem = f"normalises `{name}` of a {type(layer).__name__}, which has no such array"
            raise TypeError(explain(problem, "Give a layer, and its weight's field as name=."))
        self.layer, self.name = layer, name
        self.axis = None if axis is None else normalize_axis_index(axis, weight.ndim)
        self.magnitude = self._lengths(weight)

    def merged(self) -> Any:
        """The plain layer, with the weight that this one stands for."""
        direction = getattr(self.layer, self.name)
        weight = direction * (self.magnitude / self._lengths(direction))
        return self.layer.replace(**{self.name: weight})

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.merged()(*args, **kwargs)

    def _lengths(self, weight: Array) -> Array:
        others = tuple(axis for axis in range(weight.ndim) if axis != self.axis)
        return np.sqrt(np.square(weight).sum(others, keepdims=True))


def _moments(x: Array, axes: Shape) -> tuple[Array, Array, Array]:
    """The mean, `x` less it, and the variance. Squares would overflow float16."""
    x = fnp.asarray(x, np.promote_types(x.dtype, np.float32))
    mean = x.mean(axes, keepdims=True)
    centred = x - mean
    return mean, centred, np.square(centred).mean(axes, keepdims=True)


def _sample_count(x: Array, axes: Shape) -> int:
    if (samples := math.prod(x.shape[axis] for axis in axes)) < 2:
        problem = f"trains BatchNorm on the shape {x.shape}, with {samples} value(s) per channel"
        fix = "Use a larger batch (drop_last=True drops a short one), or pass training=False."
        raise ValueError(explain(problem, fix))
    return samples


def _as_shape(sizes: Any) -> Shape:
    if isinstance(sizes, np.ndarray):
        fix = "The second argument is the shape to normalise. Name weight= and bias=."
        raise TypeError(explain("gives layer_norm an array as normalized_shape", fix))
    sizes = sizes if isinstance(sizes, tuple | list) else [sizes]
    return tuple(count(size, "normalized_shape") for size in sizes)
