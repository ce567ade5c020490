"""What the rules of linear algebra share: parts of a matrix, and ways through a stack of them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Shape, Var
from funcgrad.core.primitive import Primitive, Rule
from funcgrad.primitives.casts import cast
from funcgrad.primitives.cotangents import PRODUCTS, Masked, is_full
from funcgrad.primitives.logic import unmasked
from funcgrad.primitives.shapes import all_mapped, broadcast_to, reshape, transpose

FLAG = np.dtype(bool)
REAL = np.dtype(np.float64)
COMPLEX = np.dtype(np.complex128)

STACKED: set[Primitive] = set()
"""The primitives that work on each matrix of a stack by itself."""


def conjugated(x: Array) -> Array:
    """Unlike `np.conjugate`, this leaves booleans as they are."""
    return np.conjugate(x) if x.dtype.kind == "c" else x


def adjoint(a: Array) -> Array:
    return conjugated(a.mT)


def diagonal(a: Array) -> Array:
    return a.diagonal(0, -2, -1)


def on_diagonal(size: int) -> np.ndarray:
    return np.eye(size, dtype=bool)


def from_diagonal(values: Array) -> Array:
    return np.where(on_diagonal(values.shape[-1]), values[..., None, :], 0)


def triangle(a: Array, lower: bool, strict: bool = False) -> Array:
    return np.tril(a, -strict) if lower else np.triu(a, int(strict))


def mirrored(a: Array, lower: bool, hermitian: bool = True) -> Array:
    """The Hermitian or symmetric matrix that LAPACK sees when it reads one triangle of `a`."""
    size = a.shape[-1]
    image = adjoint(a) if hermitian else a.mT
    whole = np.where(np.tri(size, dtype=bool), *((a, image) if lower else (image, a)))
    if hermitian and a.dtype.kind == "c":
        return np.where(on_diagonal(size), cast(a.real, a.dtype), whole)
    return whole


def half_triangle(a: Array, lower: bool) -> Array:
    """The triangular `t` for which `t + adjoint(t)` is the Hermitian `a`."""
    return np.where(on_diagonal(a.shape[-1]), a.real / 2, triangle(a, lower))


def product(a: Array, b: Array) -> Array:
    """`a @ b`. An outer product is left as elementwise work, which the compiler fuses."""
    return a * b if a.shape[-1] == 1 else a @ b


def total(*terms: Array | None) -> Array:
    """The sum of tangents or cotangents, among which None is zero."""
    present = [term for term in terms if term is not None]
    return sum(present[1:], present[0]) if present else None


def stacked(a: Array, shape: Shape, dtype: np.dtype[Any] | None = None) -> Var:
    """The type of one result of this `shape` for each matrix of `a`."""
    return Var(a.shape[:-2] + shape, a.dtype if dtype is None else dtype)


def number_mask(mask: Array, pullback: Any, **_: Any) -> list[Array]:
    """The mask rule of a primitive that gives a number for each matrix."""
    return [reshape(mask, (*mask.shape, 1, 1))]


def _minding_columns(vjp: Rule) -> Rule:
    """A column of the solution that is masked, such as one of missing data, counts for nothing."""

    def masked_vjp(g: Any, needed: Any, x: Array, *operands: Array, **params: Any) -> list[Any]:
        if type(g) is not Masked:
            return vjp(g, needed, x, *operands, **params)
        columns = np.any(broadcast_to(g.mask, x.shape), -2, keepdims=True)
        if is_full(columns):
            return vjp(unmasked(g), needed, x, *operands, **params)
        found = vjp(unmasked(g), needed, np.where(columns, x, 0), *operands, **params)
        masks, reach = (np.any(columns, -1, keepdims=True), columns), min(g.reach, PRODUCTS)
        pairs = zip(found, masks, strict=False)
        return [None if part is None else Masked(part, mask, reach=reach) for part, mask in pairs]

    return masked_vjp


def on_stacks(name: str, evaluate: Rule, infer: Rule, **rules: Any) -> Primitive:
    """A primitive that works on each matrix of a stack, so that `vmap` only deepens the stack."""

    def batch(size: int, mapped: Sequence[bool], *operands: Array, **params: Any) -> Any:
        out = primitive(*all_mapped(size, mapped, operands), **params)
        return (out, [True] * len(out)) if primitive.multiple else out

    primitive = Primitive(name, evaluate, infer, batch=batch, **rules)
    STACKED.add(primitive)
    return primitive


def solver(name: str, evaluate: Rule, **rules: Any) -> Primitive:
    """A primitive of `(a, b, *factors of a)` that works on each column of `b`."""

    def batch(size: int, mapped: Sequence[bool], *operands: Array, **params: Any) -> Array:
        if mapped[0] or any(mapped[2:]):
            return primitive(*all_mapped(size, mapped, operands), **params)
        return solve_broadcast(primitive, *operands, **params)

    rules |= {"batch": batch, "vjp": _minding_columns(rules["vjp"]), "takes_masks": True}
    primitive = Primitive(name, evaluate, lambda a, b, *_, **__: Var.like(b), **rules)
    STACKED.add(primitive)
    return primitive


def solve_broadcast(solve: Rule, a: Array, b: Array, *factors: Array, **params: Any) -> Array:
    """Calls a solver on stacks that broadcast. Where `a` is shared, `b` gains columns instead."""
    if a.shape[:-2] == b.shape[:-2]:
        return solve(a, b, *factors, **params)
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rank = len(stack)
    sizes = (1,) * (rank + 2 - a.ndim) + a.shape[:-2]
    own = [axis for axis in range(rank) if sizes[axis] == stack[axis]]
    order = [*own, rank, *(axis for axis in range(rank) if axis not in own), rank + 1]
    spread = transpose(broadcast_to(b, stack + b.shape[-2:]), order)
    kept = spread.shape[: len(own)]
    columns = reshape(spread, (*kept, b.shape[-2], math.prod(spread.shape[len(own) + 1 :])))
    matrix, *rest = (reshape(x, kept + x.shape[a.ndim - 2 :]) for x in (a, *factors))
    x = reshape(solve(matrix, columns, *rest, **params), spread.shape)
    return transpose(x, [order.index(axis) for axis in range(rank + 2)])


def is_crowded(a: np.ndarray) -> bool:
    """Whether a Python loop over the rows, on the whole stack at once, beats one over the stack."""
    size = max(a.shape[-2:])
    return size <= 10 and math.prod(a.shape[:-2]) > 12 * size


def finite(a: np.ndarray) -> np.ndarray:
    """LAPACK turns NaN away, but may never return from an infinity."""
    if not np.isfinite(a).all():
        raise np.linalg.LinAlgError
    return a


def each_matrix(
    routine: Callable[..., Sequence[Any]], types: Sequence[Var], *operands: np.ndarray
) -> list[Array]:
    """Applies `routine` to each matrix in turn. Where it raises `LinAlgError`, results are NaN
    and flags are set."""
    outs = [np.zeros(kind.shape, kind.dtype) for kind in types]
    for place in np.ndindex(operands[0].shape[:-2]) if operands[0].size else ():
        try:
            parts = routine(*[x[place] for x in operands])
        except np.linalg.LinAlgError:
            parts = [np.nan if out.dtype.kind in "fc" else 1 for out in outs]
        for out, part in zip(outs, parts, strict=True):
            out[place] = part
    return [out if out.ndim else out[()] for out in outs]


def without_raising(
    routine: Callable[..., Sequence[Any]], types: Sequence[Var], a: np.ndarray
) -> list[Array]:
    """Like `each_matrix`, for a routine of NumPy's that takes the whole stack when all is well."""
    try:
        return list(routine(a))
    except np.linalg.LinAlgError:
        return each_matrix(routine, types, a)
