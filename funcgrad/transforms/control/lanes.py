"""Under `vmap` each example is a lane. These let a lane sit out a branch or a step safely."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Array
from funcgrad.core.primitive import Primitive
from funcgrad.interpreters.operands import merge, omit, pick, row_of, split
from funcgrad.interpreters.programs import staged
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.logic import select, stop_gradient
from funcgrad.primitives.reductions import argmax, reduce_sum
from funcgrad.primitives.shapes import reshape
from funcgrad.transforms.control.staging import make_scan


def any_lane(live: Array) -> Array:
    return reduce_sum(live, axes=(0,))


def by_lane(live: Array, new: Array, old: Array) -> Array:
    """`new` in the live lanes and `old` in the others. Either may lack the mapped axis."""
    rank = max(new.ndim, old.ndim)
    return select(reshape(live, live.shape + (1,) * (rank - 1)), new, old)


def with_stand_ins(live: Array, values: Sequence[Array], mapped: Sequence[bool]) -> list[Array]:
    """Gives idle lanes the first live lane's values, without their derivatives.

    An idle lane then does only what a live one does, so it cannot raise, hang or make a NaN.
    """
    first = argmax(live, axis=0)
    return [
        by_lane(live, x, gather(stop_gradient(x), first)) if is_mapped else x
        for x, is_mapped in zip(values, mapped, strict=True)
    ]


def lane_by_lane(
    primitive: Primitive,
    size: int,
    mapped: Sequence[bool],
    operands: Sequence[Array],
    **params: Any,
) -> tuple[list[Array], list[bool]]:
    """Maps a primitive with a loop over the examples."""
    shared, sequences = omit(operands, mapped), pick(operands, mapped)

    def one_lane(*inputs: Array) -> list[Array]:
        constants, rows = split(inputs, len(shared))
        return primitive(*merge(mapped, rows, constants), **params)

    body = staged(one_lane, [*shared, *map(row_of, sequences)])
    outs = make_scan(body, shared, [], sequences, size)
    return outs, [True] * len(outs)
