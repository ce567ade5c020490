"""Convolution and its transpose: their arguments, and the checks on them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from funcgrad import numpy as fnp
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Array, Shape, Sizes, count, counts, layer_input
from funcgrad.nn.correlation import correlate, correlate_transposed
from funcgrad.nn.windows import Geometry, Window, require_room

Padding: TypeAlias = str | int | Sequence[int | tuple[int, int]]


def conv(
    x: Array,
    w: Array,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """Cross-correlates (..., in, *spatial) with `w` of shape (out, in / groups, *kernel).

    Args:
        x: The input.
        w: The weight.
        stride: The step between windows: one number, or one for each spatial axis.
        padding: Zeros to add: "valid", "same", a number, or for each axis a number or a (before,
            after) pair.
        dilation: The step between the elements of a window, given as `stride` is.
        groups: Into how many groups the channels are split. Each output sees its own group only.

    Examples:
        >>> nn.conv(np.array([[1.0, 4.0, 9.0]]), np.array([[[-1.0, 1.0]]]))
        array([[3., 5.]])
    """
    x, w, rank = _operands(x, w, groups)
    _require_channels(x, w, w.shape[1] * groups, "(out, in / groups, *kernel)")
    windows = make_windows(w.shape[2:], stride, padding, dilation)
    require_room(x.shape[-rank:], windows)
    return correlate(x, w, Geometry(tuple(windows), x.shape[-rank:], groups))


def conv_transpose(
    x: Array,
    w: Array,
    *,
    stride: Sizes = 1,
    padding: Padding = 0,
    output_padding: Sizes = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Array:
    """The transpose of `conv` in `x`, with `w` of shape (in, out / groups, *kernel).

    Args:
        x: The input, of shape (..., in, *spatial).
        w: The weight.
        stride: That of the `conv` which this transposes.
        padding: Likewise. It is cut from the result.
        output_padding: A strided `conv` maps several lengths to one. This is added to the least of
            them.
        dilation: As for `conv`.
        groups: As for `conv`.

    Examples:
        >>> nn.conv_transpose(np.array([[1.0, 2.0]]), np.ones((1, 1, 2)), stride=2)
        array([[1., 1., 2., 2.]])
    """
    x, w, rank = _operands(x, w, groups)
    _require_channels(x, w, len(w), "(in, out / groups, *kernel)")
    windows = make_windows(w.shape[2:], stride, padding, dilation)
    lengths = _transposed_lengths(x.shape[-rank:], windows, output_padding)
    return correlate_transposed(x, w, Geometry(tuple(windows), lengths, groups))


def make_windows(kernel: Shape, stride: Sizes, padding: Padding, dilation: Sizes) -> list[Window]:
    rank = len(kernel)
    steps = zip(
        kernel, counts(stride, rank, "stride"), counts(dilation, rank, "dilation"), strict=True
    )
    bare = [Window(*step, 0, 0) for step in steps]
    pairs = zip(bare, _pads(padding, bare), strict=True)
    return [window._replace(before=before, after=after) for window, (before, after) in pairs]


def _pads(padding: Any, windows: list[Window]) -> list[Shape]:
    if not isinstance(padding, str):
        entries = padding if isinstance(padding, tuple | list) else [padding] * len(windows)
        if len(entries) != len(windows):
            problem = f"gives padding={padding!r} for {len(windows)} spatial axes"
            raise StructureError(explain(problem, "Give each a number or a (before, after) pair."))
        return [counts(entry, 2, "padding", 0) for entry in entries]
    if padding == "valid":
        return [(0, 0)] * len(windows)
    if padding != "same":
        raise ValueError(explain(f"gives padding={padding!r}", "Give 'valid', 'same' or numbers."))
    if any(window.stride > 1 for window in windows):
        problem = "gives padding='same' with a stride, which cannot keep the size the same"
        raise ValueError(explain(problem, "Give the padding as numbers."))
    return [((window.span - 1) // 2, window.span // 2) for window in windows]


def _transposed_lengths(places: Shape, windows: list[Window], output_padding: Sizes) -> Shape:
    extras, lengths = counts(output_padding, len(places), "output_padding", 0), []
    for number, window, extra in zip(places, windows, extras, strict=True):
        if extra >= max(window.stride, window.dilation):
            problem = f"gives output_padding={output_padding}"
            raise ValueError(explain(problem, "Keep it below the stride or the dilation."))
        covered = (number - 1) * window.stride + window.span
        lengths.append(covered - window.before - window.after + extra)
    if min(*lengths, *places) < 1:
        problem = f"transposes a convolution from the size {places} to {tuple(lengths)}"
        raise StructureError(explain(problem, "Use less padding, or a larger input."))
    return tuple(lengths)


def _operands(x: Array, w: Array, groups: int) -> tuple[Array, Array, int]:
    w = fnp.asarray(w)
    if w.ndim < 3 or not w.size or len(w) % count(groups, "groups"):
        problem = f"convolves with a weight of shape {w.shape} and groups={groups}"
        fix = "Give two axes of channels, the first a multiple of groups, and then the kernel's."
        raise StructureError(explain(problem, fix))
    return layer_input(x, w.dtype) if w.dtype.kind == "f" else fnp.asarray(x), w, w.ndim - 2


def _require_channels(x: Array, w: Array, channels: int, layout: str) -> None:
    if x.ndim < w.ndim - 1 or x.shape[1 - w.ndim] != channels:
        problem = f"convolves an input of shape {x.shape} with a weight of shape {w.shape}"
        wanted = ", ".join(["...", str(channels), *["length"] * (w.ndim - 2)])
        fix = f"Channels come first: the weight is {layout}, so the input must be ({wanted})."
        raise StructureError(explain(problem, fix))
