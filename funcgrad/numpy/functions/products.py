"""Products of vectors, matrices and tensors, all through the `contract` primitive."""

from __future__ import annotations

import numpy as np

from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.registry import implements
from funcgrad.primitives.casts import unify
from funcgrad.primitives.contraction import contract
from funcgrad.primitives.shapes import reshape

_MATRIX_LABELS = {
    (1, 1): ((1,), (1,), ()),
    (2, 1): ((0, 1), (1,), (0,)),
    (1, 2): ((1,), (1, 2), (2,)),
    (2, 2): ((0, 1), (1, 2), (0, 2)),
}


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
    left, right, out = _MATRIX_LABELS[min(len(a.shape), 2), min(len(b.shape), 2)]
    if len(a.shape) > 2 or len(b.shape) > 2:
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        names = tuple(range(3, 3 + len(batch)))

        def stacked(x: Array, own: tuple[int, ...]) -> tuple[Array, tuple[int, ...]]:
            """Without the axes along which it is broadcast."""
            axes = [n for n in range(-len(x.shape[:-2]), 0) if x.shape[n - 2] == batch[n]]
            shape = (*[batch[n] for n in axes], *x.shape[-2:])
            return reshape(x, shape), (*[names[n] for n in axes], *own)

        (a, left), (b, right), out = stacked(a, left), stacked(b, right), names + out
    return contract(a, b, labels=(left, right, out))


@implements(np.dot, ordered=True)
def dot(a: Array, b: Array, out: None = None) -> Array:
    if not a.shape or not b.shape:
        return np.multiply(a, b)
    _require_aligned(a, b)
    left, right = tuple(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    right[-min(b.ndim, 2)] = left[-1]
    free = tuple(name for name in (*left, *right) if name != left[-1])
    return contract(*unify(a, b), labels=(left, tuple(right), free))
