"""An equation whose program is made anew, with more care, each time that it is differentiated."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from funcgrad.core.ir import Array
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.operands import Flags, merge, pick, split
from funcgrad.interpreters.programs import has_tangent, staged
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.control import wrapper
from funcgrad.primitives.shapes import all_mapped
from funcgrad.transforms.derivatives.arguments import filled

Orders = tuple[Flags, ...]
"""For each derivative that will be taken, which operands it varies. It may list later ones too."""


@dataclasses.dataclass(frozen=True)
class Refinable:
    """`run(orders, *operands)` gives the same results for any `orders`, to a tolerance."""

    run: Callable[..., list[Array]] = dataclasses.field(compare=False)
    key: Hashable

    def __call__(self, *operands: Array) -> list[Array]:
        program = staged(lambda *values: self.run((), *values), operands)
        return solve(*operands, program=program, maker=self)

    def __repr__(self) -> str:
        return "solver"


def _spread(present: Flags, values: Sequence[Any]) -> list[Any]:
    return merge(present, values, [None] * present.count(False))


def _forward(tangents: Sequence[Any], *operands: Array, maker: Refinable, **params: Any) -> Any:
    given, count = has_tangent(tangents), len(operands)

    def pushed(orders: Orders, *values: Array) -> list[Array]:
        primals, changes = split(values, count)
        outs, slopes = push_forward(
            lambda *xs: maker.run((given, *orders), *xs), primals, _spread(given, changes)
        )
        return filled(slopes, outs)

    slopes = Refinable(pushed, (maker, "jvp", given))(*operands, *pick(tangents, given))
    return solve(*operands, maker=maker, **params), slopes


def _reverse(needed: Sequence[Any], *operands: Array, maker: Refinable, **params: Any) -> Any:
    wanted, count = tuple(map(bool, needed)), len(operands)

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        given = has_tangent(cotangents)

        def pulled(orders: Orders, *values: Array) -> list[Array]:
            primals, seeds = split(values, count)
            _, pull = pull_back(lambda *xs: maker.run((wanted, *orders), *xs), primals, wanted)
            return pick(filled(pull(_spread(given, seeds)), primals), wanted)

        backward = Refinable(pulled, (maker, "vjp", wanted, given))
        return _spread(wanted, backward(*operands, *pick(cotangents, given)))

    return solve(*operands, maker=maker, **params), pullback


def _batch(size: int, mapped: Sequence[bool], *operands: Array, maker: Refinable, **_: Any) -> Any:
    def each(orders: Orders, *values: Array) -> list[Array]:
        outs, which = map_leading_axis(lambda *xs: maker.run(orders, *xs), size, values, mapped)
        return all_mapped(size, which, outs)

    outs = Refinable(each, (maker, "vmap", size, tuple(mapped)))(*operands)
    return outs, [True] * len(outs)


solve = wrapper("solver")
solve.forward, solve.reverse, solve.batch = _forward, _reverse, _batch
