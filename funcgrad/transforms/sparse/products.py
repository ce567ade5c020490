"""The compressed products of a Jacobian with its colours, and the way from them to its nonzeros."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from funcgrad.core.ir import Array, Program, Var, is_inexact
from funcgrad.core.programs import prune
from funcgrad.core.recording import evaluate, record
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.call import Compiled
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import cast
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.logic import select
from funcgrad.primitives.shapes import all_mapped, concatenate, reshape
from funcgrad.transforms.derivatives.arguments import filled
from funcgrad.transforms.sparse.colouring import UNCOLOURED, Colouring

_ELEMENTS_AT_ONCE = 1 << 25
"""Colours go through in batches, once all of them would make an array larger than this."""

_WORTH_COMPILING = 1 << 18
"""From this many nonzeros on, compiled code picks them out of the products."""


class Linear(NamedTuple):
    """A Jacobian's product with a vector, on one side or the other."""

    program: Program
    operands: int
    """How many of its inputs are the function's. The rest are the parts of the vector."""


def linear_part(program: Program, unknowns: int, is_forward: bool) -> Linear:
    """Forward or reverse mode of `program` in its first `unknowns` inputs."""
    count = len(program.inputs)

    def product(*operands: Array) -> list[Array]:
        xs, rest, seeds = operands[:unknowns], operands[unknowns:count], operands[count:]

        def function(*at: Array) -> list[Array]:
            return evaluate(program, [*at, *rest])

        if is_forward:
            return filled(push_forward(function, xs, seeds)[1], program.outputs)
        cotangents = [seed if is_inexact(seed) else None for seed in seeds]
        return filled(pull_back(function, xs, [True] * unknowns)[1](cotangents), xs)

    seeds = program.inputs[:unknowns] if is_forward else program.outputs
    recorded = record(product, [*program.inputs, *seeds], "sparse_jacobian", outlives=True)[0]
    return Linear(prune(recorded), count)


def _seed(is_chosen: Array, like: Var) -> Array:
    """A choice between 1 and 0 compiles to quicker code than a conversion does."""
    return reshape(select(is_chosen, like.dtype.type(1), like.dtype.type(0)), like.shape)


def _over_colours(linear: Linear, batch: int, colours: Var, dtype: Any) -> Compiled:
    """From the operands, each seed element's colour and a batch of colours, to a row for each."""
    program, count = linear
    seeds = program.inputs[count:]
    edges = list(itertools.accumulate((seed.size for seed in seeds), initial=0))

    def products(*operands: Array) -> list[Array]:
        def product(colour: Array) -> list[Array]:
            units = [
                _seed(operands[count][start:stop] == colour, seed)
                for seed, (start, stop) in zip(seeds, itertools.pairwise(edges), strict=True)
            ]
            outs = evaluate(program, [*operands[:count], *units])
            return [concatenate([reshape(cast(out, dtype), (out.size,)) for out in outs], 0)]

        rows, mapped = map_leading_axis(product, batch, operands[-1:], [True])
        return all_mapped(batch, mapped, rows)

    likes = [*program.inputs[:count], colours, Var((batch,), colours.dtype)]
    return Compiled(prune(record(products, likes, "sparse_jacobian", outlives=True)[0]))


class _Batch(NamedTuple):
    compiled: Compiled
    arguments: tuple[np.ndarray, np.ndarray]
    sources: np.ndarray
    """Where this batch's nonzeros lie among its products."""
    targets: np.ndarray | None
    """Where they lie in the matrix's `data`; None if they are all of it."""


class Products:
    """Evaluates the Jacobian for one pattern. `compiled` keeps machine code for the next one."""

    def __init__(
        self,
        pattern: csr_array,
        colouring: Colouring,
        linear: dict[bool, Linear],
        compiled: dict[Any, Compiled],
        dtype: np.dtype[Any],
    ) -> None:
        self.shape, self.dtype, self.counts = pattern.shape, dtype, colouring.counts
        self.indices, self.indptr = (x.astype(np.int32) for x in (pattern.indices, pattern.indptr))
        self._compiled = compiled
        rows = np.repeat(np.arange(self.shape[0], dtype=np.int32), np.diff(self.indptr))
        by_column, by_row = colouring.columns[self.indices], colouring.rows[rows]
        if colouring.columns_first:
            by_row[by_column != UNCOLOURED] = UNCOLOURED
        else:
            by_column[by_row != UNCOLOURED] = UNCOLOURED
        self.batches: list[_Batch] = []
        if self.counts[0]:
            self._add(linear[True], colouring.columns, by_column, rows, self.shape[0])
        if self.counts[1]:
            self._add(linear[False], colouring.rows, by_row, self.indices, self.shape[1])

    def _add(
        self,
        linear: Linear,
        colours: np.ndarray,
        by_entry: np.ndarray,
        places: np.ndarray,
        width: int,
    ) -> None:
        """Entry k is at `places[k]` in the product, `width` long, with colour `by_entry[k]`."""
        total = int(colours.max()) + 1
        made = [var.size for equation in linear.program.equations for var in equation.outputs]
        rounds = -(-total // max(_ELEMENTS_AT_ONCE // max(*made, *self.shape), 1))
        batch = -(-total // rounds)
        colours = colours.astype(np.int8 if rounds * batch <= np.iinfo(np.int8).max else np.int32)
        key = linear, batch, colours.dtype
        if key not in self._compiled:
            self._compiled[key] = _over_colours(linear, batch, Var.like(colours), self.dtype)
        for first, targets in zip(
            range(0, total, batch), _grouped(by_entry, batch, rounds), strict=False
        ):
            chosen = slice(None) if targets is None else targets
            own = by_entry[chosen] - first
            is_compiled = len(own) >= _WORTH_COMPILING and batch * width <= np.iinfo(np.int32).max
            sources = own.astype(np.int32 if is_compiled else np.intp) * width + places[chosen]
            arguments = colours, np.arange(first, first + batch, dtype=colours.dtype)
            self.batches.append(_Batch(self._compiled[key], arguments, sources, targets))

    def __call__(self, values: Sequence[Array]) -> csr_array:
        data = np.empty(len(self.indices), self.dtype)
        for compiled, arguments, sources, targets in self.batches:
            found = _picked(compiled.executable([*values, *arguments])[0].ravel(), sources)
            if targets is None:
                data = found
            else:
                data[targets] = found
        matrix = csr_array((data, self.indices.copy(), self.indptr.copy()), shape=self.shape)
        matrix.has_canonical_format = True
        return matrix


def _picked(products: np.ndarray, sources: np.ndarray) -> np.ndarray:
    if sources.dtype == np.intp:
        return products.take(sources)
    return _picking(len(products), products.dtype, len(sources)).executable([products, sources])[0]


@functools.lru_cache(16)
def _picking(size: int, dtype: np.dtype[Any], count: int) -> Compiled:
    """Unlike NumPy's `take`, it uses every core and reads 32-bit places as they are."""

    def pick(products: Array, sources: Array) -> list[Array]:
        return [gather(products, cast(sources, np.dtype(np.int64)))]

    likes = [Var((size,), dtype), Var((count,), np.dtype(np.int32))]
    return Compiled(record(pick, likes, "sparse_jacobian")[0])


def _grouped(by_entry: np.ndarray, batch: int, rounds: int) -> list[np.ndarray | None]:
    """The entries that each batch of colours gives."""
    if rounds == 1:
        return [None if by_entry.min() != UNCOLOURED else np.flatnonzero(by_entry != UNCOLOURED)]
    order = np.argsort(by_entry // batch, kind="stable")
    edges = np.cumsum(np.bincount(by_entry // batch + 1, minlength=rounds + 1))
    return [order[start:stop] for start, stop in itertools.pairwise(edges)]
