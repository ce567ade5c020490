"""The one product primitive: a two-operand einsum, of which matmul, dot and outer are cases.

`labels` holds three tuples of integers, naming the axes of the two operands and of the result.
No tuple repeats a label, every label is in at least two of them, and its axes have one size.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive

Names = tuple[int, ...]
Labels = tuple[Names, Names, Names]


class Roles(NamedTuple):
    """The labels by the part that they play in a stack of matrix products."""

    batch: Names
    rows: Names
    inner: Names
    columns: Names


@functools.cache
def roles(labels: Labels) -> Roles:
    left, right, out = labels
    return Roles(
        tuple(name for name in out if name in left and name in right),
        tuple(name for name in out if name not in right),
        tuple(name for name in left if name not in out),
        tuple(name for name in out if name not in left),
    )


def label_sizes(a: Array, b: Array, labels: Labels) -> dict[int, int]:
    return dict(zip(labels[0] + labels[1], a.shape + b.shape, strict=True))


@functools.cache
def _plan(labels: Labels) -> tuple[bool, bool, Names, Names, Names]:
    batch, rows, inner, columns = roles(labels)
    return (
        not batch and len(inner) == 1 and len(rows) < 2 and len(columns) < 2,
        not inner,
        tuple(map(labels[0].index, batch + rows + inner)),
        tuple(map(labels[1].index, batch + inner + columns)),
        tuple(map((batch + rows + columns).index, labels[2])),
    )


def _evaluate(a: Array, b: Array, labels: Labels) -> Array:
    is_plain, is_outer, left_order, right_order, out_order = _plan(labels)
    if is_plain:
        left, right = a.transpose(left_order), b.transpose(right_order)
        return right.T @ left.T if out_order == (1, 0) else left @ right
    if is_outer and a.ndim == b.ndim == 1 and len(out_order) == 2:
        return b[:, None] * a if out_order == (1, 0) else a[:, None] * b
    sizes = label_sizes(a, b, labels)
    batch, rows, inner, columns = ([sizes[name] for name in names] for names in roles(labels))
    left = a.transpose(left_order).reshape(*batch, math.prod(rows), math.prod(inner))
    right = b.transpose(right_order).reshape(*batch, math.prod(inner), math.prod(columns))
    product = left * right if is_outer else np.matmul(left, right)
    return product.reshape(batch + rows + columns).transpose(out_order)[()]


def _infer(a: Array, b: Array, labels: Labels) -> Var:
    sizes = label_sizes(a, b, labels)
    return Var(tuple(sizes[name] for name in labels[2]), a.dtype)


def _jvp(tangents: Sequence[Array], out: Array, a: Array, b: Array, labels: Labels) -> Array:
    da, db = tangents
    if da is None or db is None:
        return contract(a if da is None else da, b if db is None else db, labels=labels)
    return contract(da, b, labels=labels) + contract(a, db, labels=labels)


def _reverse(needed: Sequence[Any], a: Array, b: Array, labels: Labels) -> tuple[Array, Any]:
    result, (left, right, out) = contract(a, b, labels=labels), labels
    a, b = a if needed[1] else None, b if needed[0] else None
    return result, lambda g: (
        None if b is None else contract(g, b, labels=(out, right, left)),
        None if a is None else contract(a, g, labels=(left, out, right)),
    )


def _batch(size: int, mapped: Sequence[bool], a: Array, b: Array, labels: Labels) -> Array:
    left, right, out = labels
    new = (max(left + right, default=0) + 1,)
    return contract(a, b, labels=(new * mapped[0] + left, new * mapped[1] + right, new + out))


contract: Primitive = Primitive(
    "contract", _evaluate, _infer, batch=_batch, jvp=_jvp, reverse=_reverse
)
