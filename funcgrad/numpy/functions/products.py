"""Products of vectors, matrices and tensors, all through the `contract` primitive."""

from __future__ import annotations

import numpy as np

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import unify
from funcgrad.primitives.contraction import MATRIX_LABELS, contract
from funcgrad.primitives.linalg.stacks import conjugated
from funcgrad.primitives.shapes import reshape


def _require_aligned(a: Array, b: Array) -> None:
    if not (a.shape and b.shape and a.shape[-1] == b.shape[-2:][0]):
        problem = f"multiplies matrices of shapes {a.shape} and {b.shape}, which are not aligned"
        fix = "The first's last axis must match the second's last but one. For a scalar, use `*`."
        raise StructureError(explain(problem, fix))


@implements(np.matmul, ordered=True)
def matmul(a: Array, b: Array) -> Array:
    _require_aligned(a, b)
    if a.dtype is not b.dtype:
        a, b = unify(a, b)
    if labels := MATRIX_LABELS.get((len(a.shape), len(b.shape))):
        return contract(a, b, labels=labels)
    left, right, out = MATRIX_LABELS[min(len(a.shape), 2), min(len(b.shape), 2)]
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    names = tuple(range(3, 3 + len(batch)))

    def stacked(x: Array, own: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
        """Without the axes along which it is broadcast."""
        axes = [n for n in range(-len(x.shape[:-2]), 0) if x.shape[n - 2] == batch[n]]
        shape = (*[batch[n] for n in axes], *x.shape[-2:])
        return reshape(x, shape), (*[names[n] for n in axes], *own)

    (a, left), (b, right) = stacked(a, left), stacked(b, right)
    return contract(a, b, labels=(left, right, names + out))


@implements(np.dot, ordered=True)
def dot(a: Array, b: Array, out: None = None) -> Array:
    if not a.shape or not b.shape:
        return np.multiply(a, b)
    if a.ndim < 3 and b.ndim < 3:
        return matmul(a, b)
    _require_aligned(a, b)
    left, right = tuple(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    right[-min(b.ndim, 2)] = left[-1]
    free = tuple(name for name in (*left, *right) if name != left[-1])
    return contract(*unify(a, b), labels=(left, tuple(right), free))


@implements(np.outer, ordered=True)
def outer(a: Array, b: Array, out: None = None) -> Array:
    return reshape(a, (a.size, 1)) * reshape(b, (b.size,))


@implements(np.inner, ordered=True)
def inner(a: Array, b: Array) -> Array:
    return dot(a, np.swapaxes(b, -1, -2) if a.shape and b.ndim > 1 else b)


@implements(np.vdot)
def vdot(a: Array, b: Array) -> Array:
    return dot(conjugated(np.ravel(a)), np.ravel(b))


@implements(np.vecdot, ordered=True)
def vecdot(x1: Array, x2: Array, *, axis: int = -1, keepdims: bool = False) -> Array:
    a, b = np.moveaxis(conjugated(x1), axis, -1), np.moveaxis(x2, axis, -1)
    _require_aligned(a, b[..., None])
    total = np.sum(a * b, -1, np.result_type(a, b))
    return np.expand_dims(total, axis) if keepdims else total


@implements(np.matvec, ordered=True)
def matvec(x1: Array, x2: Array) -> Array:
    return matmul(x1, x2[..., None])[..., 0]


@implements(np.vecmat, ordered=True)
def vecmat(x1: Array, x2: Array) -> Array:
    return matmul(conjugated(x1)[..., None, :], x2)[..., 0, :]


@implements(np.kron, ordered=True)
def kron(a: Array, b: Array) -> Array:
    rank = max(a.ndim, b.ndim)
    left, right = ((1,) * (rank - x.ndim) + x.shape for x in (a, b))
    a = reshape(a, tuple(n for size in left for n in (size, 1)))
    b = reshape(b, tuple(n for size in right for n in (1, size)))
    return reshape(a * b, tuple(m * n for m, n in zip(left, right, strict=True)))


@implements(np.cross, ordered=True)
def cross(
    a: Array, b: Array, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Array:
    if axis is not None:
        axisa = axisb = axisc = axis
    a, b = unify(a, b)
    u, v = np.unstack(a, axis=axisa), np.unstack(b, axis=axisb)
    if not {len(u), len(v)} <= {2, 3}:
        problem = f"takes the cross product of vectors of lengths {len(u)} and {len(v)}"
        raise StructureError(explain(problem, "Their dimension must be 2 or 3."))
    z = u[0] * v[1] - u[1] * v[0]
    if len(u) == len(v) == 2:
        return z
    u, v = ((*w, a.dtype.type(0))[:3] for w in (u, v))
    return np.stack([u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], z], axisc)
