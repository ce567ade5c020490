"""The one product primitive: a two-operand einsum, of which matmul, dot and outer are cases.

`labels` holds three tuples of integers, naming the axes of the two operands and of the result.
No tuple repeats a label, every label is in at least two of them, and its axes have one size.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.cotangents import PRODUCTS, Masked, Outer, is_full
from funcgrad.primitives.logic import select, unmasked
from funcgrad.primitives.reductions import reduce_sum
from funcgrad.primitives.shapes import reshape, transpose

Names = tuple[int, ...]
Labels = tuple[Names, Names, Names]

MATRIX_LABELS: dict[tuple[int, int], Labels] = {
    (1, 1): ((1,), (1,), ()),
    (2, 1): ((0, 1), (1,), (0,)),
    (1, 2): ((1,), (1, 2), (2,)),
    (2, 2): ((0, 1), (1, 2), (0, 2)),
}
"""Those of `a @ b`, by the ranks of `a` and `b`."""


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


def product_with_pullback(
    needed: Sequence[Any], a: Array, b: Array, labels: Labels
) -> tuple[Array, Any]:
    is_plain = type(a) is type(b) is np.ndarray and labels is MATRIX_LABELS.get((a.ndim, b.ndim))
    kept = a if needed[1] else None, b if needed[0] else None, labels, is_plain
    pullback = tuple.__new__(_Pullback, kept)
    return a @ b if is_plain else contract(a, b, labels=labels), pullback


class _Pullback(NamedTuple):
    """Each factor is kept only if the other one needs a cotangent."""

    a: Any
    b: Any
    labels: Labels
    is_plain: bool
    """The product is `a @ b`, of plain matrices or vectors."""

    def __call__(self, g: Any) -> tuple[Any, Any]:
        a, b, (left, right, out), is_plain = self
        if type(g) is Masked:
            return _pull_masked(g, a, b, self.labels)
        if is_plain and type(g) is np.ndarray and out:
            if len(right) == 1:  # With a vector, `dot` takes half the time of `@` to start.
                return None if b is None else Outer(g, b), None if a is None else g.dot(a)
            return (
                None if b is None else g @ b.T,
                None if a is None else Outer(a, g) if len(left) == 1 else a.T @ g,
            )
        return (
            None if b is None else contract(g, b, labels=(out, right, left)),
            None if a is None else contract(a, g, labels=(left, out, right)),
        )


def _pull_masked(g: Masked, a: Array | None, b: Array | None, labels: Labels) -> tuple[Any, Any]:
    """A row of a factor that went only into results that are masked is masked itself."""
    (left, right, out), value = labels, unmasked(g)
    used = [_rows_used(g.mask, out, names) for names in (left, right)]
    parts = (
        _times_used(lambda b: contract(value, b, labels=(out, right, left)), b, used[1]),
        _times_used(lambda a: contract(a, value, labels=(left, out, right)), a, used[0]),
    )
    da, db = (
        part if part is None or rows is None else Masked(part, rows, False, min(g.reach, PRODUCTS))
        for part, rows in zip(parts, used, strict=True)
    )
    return da, db


def _rows_used(mask: Array, out: Names, names: Names) -> Array | None:
    """The mask of a factor with these axes, given the result's; None if it is known to be full."""
    sizes = dict(zip(out[len(out) - mask.ndim :], mask.shape, strict=True))
    others = tuple(axis for axis, name in enumerate(sizes) if name not in names)
    rows = reduce_sum(mask, axes=others) if others else mask
    if is_full(rows):
        return None
    left = [name for name in sizes if name in names]
    rows = transpose(rows, [left.index(name) for name in names if name in left])
    return reshape(rows, tuple(sizes.get(name, 1) for name in names))


def _times_used(times: Callable[[Array], Array], factor: Any, used: Array | None) -> Array | None:
    """`times(factor)`, but for the rows that are not `used`, which may hold NaN."""
    if factor is None or used is None:
        return None if factor is None else times(factor)
    if not isinstance(factor, Tracer):
        with np.errstate(invalid="ignore"):
            product = times(factor)
        if np.isfinite(factor if isinstance(product, Tracer) else product).all():
            return product
    return times(select(used, factor, factor.dtype.type(0)))


def _batch(size: int, mapped: Sequence[bool], a: Array, b: Array, labels: Labels) -> Array:
    left, right, out = labels
    new = (max(left + right, default=0) + 1,)
    return contract(a, b, labels=(new * mapped[0] + left, new * mapped[1] + right, new + out))


contract: Primitive = Primitive(
    "contract",
    _evaluate,
    _infer,
    batch=_batch,
    jvp=_jvp,
    reverse=product_with_pullback,
    takes_masks=True,
)
