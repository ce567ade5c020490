"""The arithmetic of convolutions: sliding windows and matrix products, or one primitive.

The primitive is for XLA, and for our own compiler where there are many channels.

`sum(conv(x, w) * y)` is linear in each of `x`, `w` and `y`. Its gradient in any one, given the
other two, is the transposed convolution, the weight's gradient or the convolution itself. So one
primitive with a choice of result holds all derivatives.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, wrap
from funcgrad.compiler.passes.rewriting import rewrites
from funcgrad.compiler.xla.devices import is_tracing_for_xla
from funcgrad.core.ir import Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.trace import current_trace
from funcgrad.nn import wide_correlation
from funcgrad.nn.arguments import Array, Shape
from funcgrad.nn.windows import Geometry, batch_first, batch_last, fold, unfold
from funcgrad.primitives.logic import end_masks
from funcgrad.primitives.shapes import all_mapped, move_axis
from funcgrad.transforms.boundary.values import to_user, to_value

_SHORTEST_STRIP = 128
_CHANNEL_AXES = {"x": 1, "w": 0, "y": 1}


def correlate(x: Array, w: Array, geometry: Geometry) -> Array:
    if _is_primitive(x, w, geometry):
        return _as_primitive("y", x, w, geometry)
    return _output(x, w, geometry)


def correlate_transposed(y: Array, w: Array, geometry: Geometry) -> Array:
    if _is_primitive(y, w, geometry) and y.shape[2 - w.ndim :] == geometry.places:
        return _as_primitive("x", y, w, geometry)
    return _input(w, y, geometry)


def _is_primitive(data: Array, w: Array, geometry: Geometry) -> bool:
    if data.dtype != w.dtype or w.dtype.kind != "f" or not data.size or w.ndim > 5:
        return False
    is_recorded = (trace := current_trace.get()) is not None and trace.inlines
    is_wide = wide_correlation.is_wide(w, geometry.groups)
    return is_tracing_for_xla() or (is_recorded and is_wide)


def _as_primitive(result: str, data: Array, w: Array, geometry: Geometry) -> Array:
    batch = data.shape[: 1 - w.ndim]
    data, w = to_value(data.reshape(-1, *data.shape[len(batch) :])), to_value(w)
    out = convolution(
        *((data, w) if result == "y" else (w, data)), result=result, geometry=geometry
    )
    return to_user([out.reshape(batch + out.shape[1:])])[0]


def _output(x: Array, w: Array, geometry: Geometry) -> Array:
    (windows, _, groups), rank = geometry, w.ndim - 2
    patches = unfold(batch_last(x, rank), range(-rank - 1, -1), windows)
    places, matrices = patches.shape[-rank - 1 :], w.reshape(groups, len(w) // groups, -1)
    strips = _count_strips(places, matrices.shape[1])
    strip = places[0] // strips, *places[1:]
    patches = patches.reshape(*patches.shape[: rank + 1], strips, *strip)
    columns = np.moveaxis(patches, (rank + 1, rank), (0, 1))
    columns = columns.reshape(strips, groups, matrices.shape[2], math.prod(strip))
    # Broadcast by hand, so that the weight's gradient is a product for each strip as well.
    y = _unmasked(np.broadcast_to(matrices, (strips, *matrices.shape)) @ columns)
    y = np.swapaxes(y.reshape(strips, len(w), *strip), 0, 1)
    return batch_first(y.reshape(len(w), *places), x.shape[: -rank - 1])


def _unmasked(product: Array) -> Array:
    """The mask of a ReLU, carried through the product, would cost a copy of every patch."""
    return wrap(end_masks(contents(product))) if type(product) is TracedArray else product


def _count_strips(places: Shape, channels: int) -> int:
    """How many matrix products share the places of the output.

    One for each row keeps the operands in cache. But each has a weight's gradient of its own to be
    summed, so that pays only if a row is long beside the number of output channels.
    """
    return places[0] if math.prod(places[1:]) >= max(_SHORTEST_STRIP, 4 * channels) else 1


def _input(w: Array, y: Array, geometry: Geometry) -> Array:
    (windows, lengths, groups), rank = geometry, w.ndim - 2
    columns = batch_last(y, rank)
    places, matrices = columns.shape[1:], w.reshape(groups, len(w) // groups, -1)
    patches = _unmasked(matrices.mT @ columns.reshape(*matrices.shape[:2], math.prod(places)))
    patches = patches.reshape(groups * w.shape[1], *w.shape[2:], *places)
    x = fold(np.moveaxis(patches, 0, rank), range(-rank - 1, -1), windows, lengths)
    return batch_first(x, y.shape[: -rank - 1])


def _weight(x: Array, y: Array, geometry: Geometry) -> Array:
    (windows, _, groups), rank, count = geometry, x.ndim - 2, y.size // y.shape[1]
    patches = np.moveaxis(unfold(batch_last(x, rank), range(-rank - 1, -1), windows), rank, 0)
    w = batch_last(y, rank).reshape(groups, -1, count) @ patches.reshape(groups, -1, count).mT
    return w.reshape(_infer(x, y, "w", geometry).shape)


def _evaluate(a: Array, b: Array, result: str, geometry: Geometry) -> Array:
    compute, (a, b) = {"x": _input, "w": _weight, "y": _output}[result], to_user([a, b])
    return to_value(compute(a, b, geometry))


def _infer(a: Array, b: Array, result: str, geometry: Geometry) -> Var:
    windows, lengths, groups = geometry
    if result == "x":
        return Var((b.shape[0], a.shape[1] * groups, *lengths), a.dtype)
    if result == "w":
        return Var((b.shape[1], a.shape[1] // groups, *(each.size for each in windows)), a.dtype)
    return Var((a.shape[0], b.shape[0], *geometry.places), a.dtype)


def _others(name: str) -> str:
    return "xwy".replace(name, "")


def _jvp(tangents: Sequence[Array], out: Array, a: Array, b: Array, **params: Any) -> Array:
    da, db = tangents
    if da is None or db is None:
        return convolution(a if da is None else da, b if db is None else db, **params)
    return convolution(da, b, **params) + convolution(a, db, **params)


def _vjp(
    g: Array, needed: Any, out: Array, a: Array, b: Array, result: str, geometry: Geometry
) -> list[Array]:
    known = dict(zip(_others(result), (a, b), strict=True)) | {result: g}
    return [
        convolution(*[known[n] for n in _others(name)], result=name, geometry=geometry)
        if is_needed
        else None
        for name, is_needed in zip(_others(result), needed, strict=True)
    ]


def _merged(x: Array, axis: int) -> Array:
    """The mapped axis becomes the slower part of an example's `axis`."""
    shape = list(x.shape[1:])
    shape[axis] *= x.shape[0]
    return move_axis(x, 0, axis).reshape(shape)


def _batch(
    size: int, mapped: Sequence[bool], *operands: Array, result: str, geometry: Geometry
) -> Array:
    """With one weight for all, examples join the batch. Otherwise each is a group of its own."""
    names = _others(result)
    if "w" in names and not mapped[names.index("w")]:
        axis, merged = (
            0,
            [_merged(x, 0) if on else x for x, on in zip(operands, mapped, strict=True)],
        )
    else:
        axis, geometry = _CHANNEL_AXES[result], geometry._replace(groups=size * geometry.groups)
        pairs = zip(all_mapped(size, mapped, operands), names, strict=True)
        merged = [_merged(x, _CHANNEL_AXES[name]) for x, name in pairs]
    out = convolution(*merged, result=result, geometry=geometry)
    return move_axis(out.reshape(*out.shape[:axis], size, -1, *out.shape[axis + 1 :]), axis, 0)


convolution: Primitive = Primitive(
    "convolution", _evaluate, _infer, batch=_batch, jvp=_jvp, vjp=_vjp
)
"""Gives `result`, which is "x", "w" or "y", from the other two in that order. `x` and `y` have one
batch axis."""


@rewrites("convolution")
def _as_products(a: Array, b: Array, result: str, geometry: Geometry) -> Array:
    """It may be narrow, if its function was first traced inside one for XLA."""
    w = {"x": a, "w": _infer(a, b, result, geometry), "y": b}[result]
    if not wide_correlation.is_wide(w, geometry.groups):
        return _evaluate(a, b, result, geometry)
    return wide_correlation.RESULTS[result](a, b, geometry)
