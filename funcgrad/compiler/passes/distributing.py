"""Sums a factor of a matrix product in place of the product, when nothing else reads that.

    sum(a @ b, axis=0)     ->     sum(a, axis=0) @ b

The gradient of anything that is broadcast into a product has this form. Infinities do not
distribute, so a result that is not finite is computed again as it was written.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Sequence

import numpy as np

from funcgrad.compiler.passes.operations import gemm
from funcgrad.compiler.passes.replacing import Replacements, computed_by, replaced
from funcgrad.core.ir import Array, Equation, Program, Var
from funcgrad.core.recording import record
from funcgrad.primitives import control
from funcgrad.primitives.casts import cast
from funcgrad.primitives.reductions import INDEX, reduce_sum

_FEWEST_PRODUCTS = 1 << 20


def _through(chain: Sequence[Equation], x: Array) -> Array:
    for equation in chain:
        x = equation.primitive(x, **equation.params)
    return x


def _summed_first(
    views: list[list[Equation]], chain: list[Equation], axes: set[int], *stored: Array
) -> list[Array]:
    """`views` lead from what is stored to each factor, and `chain` from the product to the sum."""

    def as_written(*stored: Array) -> list[Array]:
        return [_through(chain, gemm(*map(_through, views, stored)))]

    a, b = map(_through, views, stored)
    a = np.sum(a, -2, keepdims=True) if a.ndim - 2 in axes else a
    b = np.sum(b, -1, keepdims=True) if b.ndim - 1 in axes else b
    operands = (quick := _through(chain, a @ b)), *stored
    ways = (lambda quick, *stored: as_written(*stored)), (lambda quick, *stored: [quick])
    branches = tuple(record(way, operands, "jit")[0] for way in ways)
    return control.cond(cast(np.all(np.isfinite(quick)), INDEX), *operands, branches=branches)


def _is_large(product: Equation) -> bool:
    return product.outputs[0].size * product.inputs[0].shape[-1] >= _FEWEST_PRODUCTS


def _find(program: Program) -> Replacements:
    if not any(each.primitive is gemm and _is_large(each) for each in program.equations):
        return {}
    producers = {var: each for each in program.equations for var in each.outputs}
    reads = [*program.outputs, *(x for each in program.equations for x in each.inputs)]
    uses, found = collections.Counter(x for x in reads if type(x) is Var), {}

    def source(x: Array, *names: str) -> Equation | None:
        equation = producers.get(x) if type(x) is Var else None
        return equation if equation and equation.primitive.name in names else None

    for position, total in enumerate(program.equations):
        if total.primitive is not reduce_sum:
            continue
        chain, axes = [total], set(total.params["axes"])
        while (link := source(chain[0].inputs[0], "negative", "transpose")) is not None:
            axes = {link.params["axes"][axis] for axis in axes} if link.params else axes
            chain.insert(0, link)
        product = source(chain[0].inputs[0], "gemm")
        if product is None or any(uses[each.inputs[0]] > 1 for each in chain):
            continue
        if not _is_large(product) or max(axes, default=-1) < product.outputs[0].ndim - 2:
            continue
        views = [[view] if (view := source(x, "transpose")) else [] for x in product.inputs]
        stored = [
            view[0].inputs[0] if view else x for view, x in zip(views, product.inputs, strict=True)
        ]
        found[position] = computed_by(
            functools.partial(_summed_first, views, chain, axes), stored, total
        )
    return found


def sum_before_products(program: Program) -> Program:
    return replaced(program, _find)
