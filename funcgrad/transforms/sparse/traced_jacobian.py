"""The sparse Jacobian of a function of a vector, with entries that outer transforms can follow."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from funcgrad.core.errors import NoForwardRuleError
from funcgrad.core.ir import Array
from funcgrad.core.programs import prune, without_effects
from funcgrad.core.recording import evaluate, record
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import all_mapped, concatenate, reshape
from funcgrad.primitives.sparse.patterns import Pattern, pattern_of
from funcgrad.transforms.derivatives.arguments import filled
from funcgrad.transforms.sparse.colouring import UNCOLOURED, colour
from funcgrad.transforms.sparse.propagation import find_pattern

Map = Callable[[Array], Array]

_ELEMENTS_AT_ONCE = 1 << 23
_FULLEST = 0.1
"""With a larger share of its entries present, a matrix is quicker to work with as a dense one."""


def _picked(linear: Map, colours: np.ndarray, own: np.ndarray, places: np.ndarray) -> Array:
    """For each entry, element `places` of the product with the unit vectors of its `own` colour."""
    count, parts = int(colours.max()) + 1, []
    batch = max(_ELEMENTS_AT_ONCE // len(colours), 1)
    for first in range(0, count, batch):
        chosen = np.arange(first, min(first + batch, count), dtype=colours.dtype)
        rows, mapped = map_leading_axis(
            lambda n: [linear(n == colours)], len(chosen), [chosen], [True]
        )
        products = reshape(all_mapped(len(chosen), mapped, rows)[0], (len(chosen) * len(colours),))
        here = slice(*np.searchsorted(own, [first, first + batch]))
        parts.append(gather(products, (own[here] - first) * len(colours) + places[here]))
    return concatenate(parts, 0)


def square_jacobian(function: Map, x: Array) -> tuple[Array, Pattern] | None:
    """The entries and the pattern, or None if it is too full to gain by being sparse."""

    def along(tangent: Array) -> list[Array]:
        return filled(push_forward(lambda x: [function(x)], [x], [tangent])[1], [x])

    try:
        (program, captured), is_forward = record(along, [x], "implicit"), True
    except NoForwardRuleError:
        (out,), pullback = pull_back(lambda x: [function(x)], [x], [True])
        program, captured = record(lambda g: filled(pullback([g]), [x]), [out], "implicit")
        is_forward = False
    program = prune(without_effects(program))
    found = find_pattern(program, [None] * len(captured))[0]
    if found.nnz > _FULLEST * x.size**2:
        return None

    def product(seed: Array) -> Array:
        return cast(
            evaluate(program, [*captured, cast(seed, program.inputs[-1].dtype)])[0], x.dtype
        )

    def transposed(seed: Array) -> Array:
        pullback = pull_back(lambda t: [product(t)], [zeros_like(x)], [True])[1]
        return filled(pullback([cast(seed, x.dtype)]), [x])[0]

    colouring = colour(found, True, is_forward)
    found = found if is_forward else found.T.tocsr()
    pattern = pattern_of(found.shape, found.indptr, found.indices)
    rows, columns = pattern.coordinates(not is_forward)
    by_column, by_row = colouring.columns[columns], colouring.rows[rows]
    by_product = by_column != UNCOLOURED if colouring.columns_first else by_row == UNCOLOURED
    parts, order = [zeros_like(x)[:0]], [np.zeros(0, np.int64)]
    for linear, colours, own, places, is_taken in (
        (product, colouring.columns, by_column, rows, by_product),
        (transposed, colouring.rows, by_row, columns, ~by_product),
    ):
        if len(taken := np.flatnonzero(is_taken)):
            order.append(taken := taken[np.argsort(own[taken], kind="stable")])
            parts.append(_picked(linear, colours, own[taken].astype(np.int64), places[taken]))
    sources = np.empty(found.nnz, np.int64)
    sources[np.concatenate(order)] = np.arange(found.nnz)
    return gather(concatenate(parts, 0), sources), pattern
