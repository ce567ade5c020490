"""Convolutional layers, in as many dimensions as the kernel has."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.nn.arguments import Array, Shape, Sizes, count, counts
from funcgrad.nn.convolution import Padding, conv, conv_transpose, make_windows
from funcgrad.nn.initialising import weight_and_bias
from funcgrad.nn.module import Module


class Conv(Module):
    """`conv` with a learnt weight and bias. One number as `kernel_size` means a 2-D square.

    Args:
        in_channels: The number of channels of the input.
        out_channels: That of the output.
        kernel_size: The kernel's length along each spatial axis.
        key: The random key for the first weights.
        stride: As for `conv`.
        padding: As for `conv`.
        dilation: As for `conv`.
        groups: As for `conv`.
        bias: Whether it adds a learnt bias.
        dtype: That of the parameters.

    Examples:
        >>> nn.Conv(3, 8, 3, padding="same", key=random.key(0))(np.ones((2, 3, 6, 6))).shape
        (2, 8, 6, 6)
    """

    weight: Array
    bias: Array
    stride: Sizes
    padding: Padding
    dilation: Sizes
    groups: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        key: Array,
        stride: Sizes = 1,
        padding: Padding = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        _require_grouped(in_channels, out_channels, groups)
        shape = (out_channels, in_channels // groups, *_kernel(kernel_size))
        make_windows(shape[2:], stride, padding, dilation)
        self.weight, self.bias = weight_and_bias(key, shape, out_channels if bias else None, dtype)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def __call__(self, x: Array) -> Array:
        return _with_bias(conv(x, self.weight, **_geometry(self)), self)


class ConvTranspose(Module):
    """`conv_transpose` with a learnt weight and bias. `kernel_size` is as for `Conv`.

    Args:
        in_channels: The number of channels of the input.
        out_channels: That of the output.
        kernel_size: The kernel's length along each spatial axis.
        key: The random key for the first weights.
        stride: As for `conv_transpose`.
        padding: As for `conv_transpose`.
        output_padding: As for `conv_transpose`.
        dilation: As for `conv_transpose`.
        groups: As for `conv_transpose`.
        bias: Whether it adds a learnt bias.
        dtype: That of the parameters.

    Examples:
        >>> nn.ConvTranspose(3, 8, 2, stride=2, key=random.key(0))(np.ones((3, 5, 5))).shape
        (8, 10, 10)
    """

    weight: Array
    bias: Array
    stride: Sizes
    padding: Padding
    output_padding: Sizes
    dilation: Sizes
    groups: int

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        *,
        key: Array,
        stride: Sizes = 1,
        padding: Padding = 0,
        output_padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        dtype: Any = np.float32,
    ) -> None:
        _require_grouped(in_channels, out_channels, groups)
        shape = (in_channels, out_channels // groups, *_kernel(kernel_size))
        make_windows(shape[2:], stride, padding, dilation)
        self.weight, self.bias = weight_and_bias(key, shape, out_channels if bias else None, dtype)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        self.output_padding = output_padding

    def __call__(self, x: Array) -> Array:
        y = conv_transpose(x, self.weight, output_padding=self.output_padding, **_geometry(self))
        return _with_bias(y, self)


def _geometry(layer: Conv | ConvTranspose) -> dict[str, Any]:
    return {name: getattr(layer, name) for name in ("stride", "padding", "dilation", "groups")}


def _with_bias(y: Array, layer: Conv | ConvTranspose) -> Array:
    return y if layer.bias is None else y + layer.bias.reshape(-1, *[1] * (layer.weight.ndim - 2))


def _kernel(size: Sizes) -> Shape:
    return counts(size, max(len(size), 1) if isinstance(size, tuple | list) else 2, "kernel_size")


def _require_grouped(in_channels: int, out_channels: int, groups: int) -> None:
    channels = count(in_channels, "in_channels"), count(out_channels, "out_channels")
    if any(number % count(groups, "groups") for number in channels):
        problem = (
            f"shares {in_channels} input and {out_channels} output channels among {groups} groups"
        )
        raise ValueError(explain(problem, "Make both a multiple of groups."))
