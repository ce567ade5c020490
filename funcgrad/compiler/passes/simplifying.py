"""Rules that do the same arithmetic with less work.

exp(broadcast(x))  ->  broadcast(exp(x))          x * 1  ->  x
reshape(reshape(x))  ->  reshape(x)               x ** 3  ->  x * x * x
x ** 1.5  ->  sqrt(x) ** 3
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.passes.rewriting import is_constant, made_by, rewrites
from funcgrad.core.constants import unbroadcast
from funcgrad.core.ir import Array, Params, Shape
from funcgrad.core.primitive import Primitive
from funcgrad.primitives import shapes
from funcgrad.primitives.families import Elementwise, broadcast_shape, zeros_like

_LARGEST_UNROLLED_POWER = 16


def without_elements(primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
    """Settles everything that touches an empty array, so that kernels never meet one."""
    if primitive.multiple:
        return NotImplemented
    has_empty = any(0 in x.shape for x in operands)
    if not has_empty and primitive.name not in ("slice", "broadcast"):
        return NotImplemented
    out = primitive.infer(*operands, **params)
    if not out.size or (has_empty and primitive.name in ("sum", "contract", "gather")):
        return zeros_like(out)
    if primitive.name == "prod":
        return np.ones(out.shape, out.dtype)[()]
    if primitive.name == "concatenate":
        return shapes.concatenate([x for x in operands if x.size], **params)
    return operands[0] if primitive.name in ("update", "scatter") else NotImplemented


def _before_broadcast(x: Array) -> Array:
    if is_constant(x):
        once = unbroadcast(x)
        return x if once.shape == x.shape else once.reshape(())[()] if once.size == 1 else once
    return made[0][0] if (made := made_by(x, "broadcast")) else x


def broadcast_last(primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
    if not isinstance(primitive, Elementwise):
        return NotImplemented
    smaller = list(map(_before_broadcast, operands))
    if all(x is y for x, y in zip(smaller, operands, strict=True)):
        return NotImplemented
    return shapes.broadcast_to(primitive(*smaller, **params), broadcast_shape(*operands))


@rewrites("stop_gradient", "with_derivative", "end_masks")
def _identity(x: Array, *_: Array) -> Array:
    return x


def _is_scalar(x: Array, value: int) -> bool:
    return is_constant(x) and not x.shape and x.dtype.kind != "c" and x == value


@rewrites("multiply")
def _times_one(x: Array, y: Array) -> Array:
    return x if _is_scalar(y, 1) else y if _is_scalar(x, 1) else NotImplemented


@rewrites("where")
def _known_choice(condition: Array, x: Array, y: Array) -> Array:
    if not is_constant(condition) or (condition.any() and not condition.all()):
        return NotImplemented
    return shapes.broadcast_to(x if condition.all() else y, broadcast_shape(condition, x, y))


@rewrites("power")
def _power_by_squaring(x: Array, y: Array) -> Array:
    if not is_constant(y) or y.size != 1 or y.imag.any():
        return NotImplemented
    x, exponent = shapes.broadcast_to(x, broadcast_shape(x, y)), y.real.item()
    if exponent == 0.5:
        return np.sqrt(x)
    if x.dtype.kind == "f" and abs(exponent) < _LARGEST_UNROLLED_POWER / 4 and exponent % 1 == 0.5:
        x, exponent = np.abs(np.sqrt(np.where(x == -np.inf, np.inf, x))), 2 * exponent
    is_whole = abs(exponent) <= _LARGEST_UNROLLED_POWER and exponent == int(exponent)
    if not is_whole or (exponent < 0 and x.dtype.kind not in "fc"):
        return NotImplemented
    if exponent == 0:
        return np.broadcast_to(x.dtype.type(1), x.shape)[()]
    # Inverting first keeps a small result from passing through an overflow.
    result = base = x if exponent > 0 else np.reciprocal(x)
    for bit in f"{abs(int(exponent)):b}"[1:]:
        result = np.square(result) * base if bit == "1" else np.square(result)
    return result


@rewrites("reshape")
def _merge_reshapes(x: Array, shape: Shape) -> Array:
    return shapes.reshape(made[0][0], shape) if (made := made_by(x, "reshape")) else NotImplemented


@rewrites("broadcast")
def _merge_broadcasts(x: Array, shape: Shape) -> Array:
    made = made_by(x, "broadcast")
    return shapes.broadcast_to(made[0][0], shape) if made else NotImplemented


@rewrites("transpose")
def _merge_transposes(x: Array, axes: tuple[int, ...]) -> Array:
    if made := made_by(x, "transpose"):
        return shapes.transpose(made[0][0], [made[1]["axes"][axis] for axis in axes])
    moved = [axis for axis in axes if x.shape[axis] > 1]
    if moved == sorted(moved):
        return shapes.reshape(x, tuple(x.shape[axis] for axis in axes))
    return NotImplemented
