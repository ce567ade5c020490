"""Rules that express primitives through the few that kernels and native routines know.

contract(matrix, matrix)  ->  gemm               contract(matrix, vector)  ->  sum(a * b)
argmax(x)  ->  min(where(x == max(x), position, length))
argsort(x)  ->  order_rows(integers in the same order as x)
"""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from funcgrad.compiler.loops.formulas import is_native
from funcgrad.compiler.passes.operations import gemm, order_rows, raise_if
from funcgrad.compiler.passes.rewriting import is_constant, made_by, rewrites
from funcgrad.core.ir import Array
from funcgrad.core.primitive import Primitive
from funcgrad.core.recording import evaluate, record
from funcgrad.primitives.casts import bitcast, cast
from funcgrad.primitives.contraction import Labels, Names, label_sizes, roles
from funcgrad.primitives.control import scan
from funcgrad.primitives.recurrence import cumprod
from funcgrad.primitives.reductions import kept_shape, reduce_max, reduce_min, reduce_sum
from funcgrad.primitives.shapes import concatenate, move_axis, reshape, transpose

_LARGEST = np.int64(2**63 - 1)
_THIN, _TINY = 4, 256
"""With a side this short, or this few products, fusing with the neighbours beats a GEMM."""


def _arranged(x: Array, names: Names, order: Names) -> Array:
    return transpose(x, [names.index(name) for name in order if name in names])


def _as_stored(x: Array, names: Names) -> tuple[Array, Names]:
    """A factor from before its transpose, so that the loops of a sum follow its memory."""
    if (made := made_by(x, "transpose")) is None:
        return x, names
    return made[0][0], tuple(names[made[1]["axes"].index(axis)] for axis in range(x.ndim))


@rewrites("contract")
def _contraction(a: Array, b: Array, labels: Labels) -> Array:
    if a.dtype.kind == "c" or a.dtype == np.float16:
        return NotImplemented
    (a, left), (b, right), out = _as_stored(a, labels[0]), _as_stored(b, labels[1]), labels[2]
    free = [name for name in out if (name in left) != (name in right)]
    if free and free[-1] in left:  # The result's last axis is best left contiguous.
        a, b, left, right = b, a, right, left
    sizes = label_sizes(a, b, (left, right, out))
    batch, rows, inner, columns = roles((left, right, out))
    m, k, n = (math.prod(sizes[name] for name in names) for names in (rows, inner, columns))
    if a.dtype not in (np.float32, np.float64) or min(m, k, n) <= _THIN or m * k * n <= _TINY:
        order = out if not inner else batch + rows + inner + columns
        order = next((own for own in (left, right) if len(own) == len(order) and inner), order)
        a, b = (
            reshape(_arranged(x, own, order), tuple(sizes[i] if i in own else 1 for i in order))
            for x, own in ((a, left), (b, right))
        )
        product = reduce_sum(a * b, axes=tuple(sorted(map(order.index, inner)))) if inner else a * b
        return _arranged(product, tuple(name for name in order if name not in inner), out)
    stack = tuple(sizes[name] for name in batch)
    rows, columns = (
        tuple(i for i in own if i in part) for own, part in ((left, rows), (right, columns))
    )
    product = gemm(
        reshape(_arranged(a, left, batch + rows + inner), (*stack, m, k)),
        reshape(_arranged(b, right, batch + inner + columns), (*stack, k, n)),
    )
    order = batch + rows + columns
    return _arranged(reshape(product, tuple(sizes[name] for name in order)), order, out)


def _first_place(extremum: Primitive, x: Array, axis: int) -> Array:
    if x.dtype.kind == "c":
        return NotImplemented
    best = reshape(extremum(x, axes=(axis,)), kept_shape(x.shape, (axis,)))
    places = np.arange(x.shape[axis]).reshape((-1,) + (1,) * (x.ndim - axis - 1))
    return reduce_min(np.where((x == best) | (x != x), places, x.shape[axis]), axes=(axis,))


rewrites("argmax")(lambda x, axis: _first_place(reduce_max, x, axis))
rewrites("argmin")(lambda x, axis: _first_place(reduce_min, x, axis))


@rewrites("argsort")
def _by_integer_keys(x: Array, axis: int) -> Array:
    if not is_native(x.dtype):
        return NotImplemented
    x = move_axis(x, axis, -1)
    if x.dtype.kind == "f":
        bits = bitcast(cast(x, np.float64), dtype=np.dtype(np.int64))
        keys = np.where(np.isnan(x), _LARGEST, np.where(bits < 0, -(bits & _LARGEST), bits))
    else:
        keys = cast(x, np.int64) ^ ~_LARGEST if x.dtype == np.uint64 else cast(x, np.int64)
    return move_axis(order_rows(keys), -1, axis)


@rewrites("prod")
def _in_numpys_order(x: Array, axes: tuple[int, ...]) -> Array:
    """The partial products of a vector's lanes could overflow where no running product does."""
    count = math.prod(x.shape[axis] for axis in axes)
    if x.dtype.kind != "f" or count <= _THIN:
        return NotImplemented
    if len(axes) == 1 and count > 2 * _THIN:
        return cumprod(x, axis=axes[0])[(slice(None),) * axes[0] + (-1,)]
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    rows = reshape(transpose(x, [*kept, *axes]), (*[x.shape[axis] for axis in kept], count))
    if count > 2 * _THIN:
        return _in_numpys_order(rows, (len(kept),))
    return functools.reduce(np.multiply, np.unstack(rows, axis=-1))


@rewrites("recurrence")
def _along_rows(a: Array, b: Array, axis: int) -> Array:
    """The routine takes real rows. Along another axis, a loop works on whole vectors."""
    if b.shape[axis] == 1:
        return b
    if axis == b.ndim - 1 and b.dtype.kind == "f":
        return NotImplemented
    a, b = move_axis(a, axis, 0), move_axis(b, axis, 0)
    body = record(lambda y, a, b: [a * y + b] * 2, [b[0]] * 3, "cumprod")[0]
    layout = {"length": len(b) - 1, "reverse": False, "constants": 0, "carries": 1}
    rest = scan(b[0], a[1:], b[1:], body=body, **layout)[1]
    return move_axis(concatenate([b[:1], rest], 0), 0, axis)


@rewrites("check")
def _guarded_check(failed: Array, *details: Array, error: Any) -> list[Array]:
    anywhere = reduce_sum(failed, axes=tuple(range(failed.ndim))) if failed.shape else failed
    if is_constant(anywhere) and not anywhere:
        return []
    return raise_if(anywhere, failed, *details, error=error)


@rewrites("cond")
def _known_branch(index: Array, *operands: Array, branches: Any) -> list[Array]:
    return evaluate(branches[index], operands) if is_constant(index) else NotImplemented
