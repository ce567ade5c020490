"""Finds the stretch of a nest's innermost loop outside which its stores change nothing.

    for k < 500: total += where(k < n, x[k], 0)     ->     for k < n, in whole vectors: the same

So a slice of run-time length, which is a mask over its axis, costs only as much as it is long.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

from funcgrad.compiler.loops.expressions import I64, Node, constant, value_of
from funcgrad.compiler.loops.formulas import add, identity, maximum, minimum
from funcgrad.compiler.loops.indices import size_of, start_of, terms
from funcgrad.compiler.loops.steps import Store

_DEEPEST = 6


def _conjuncts(condition: Node) -> list[Node]:
    if condition.op != "and":
        return [condition]
    return [x for side in condition.args for x in _conjuncts(side)]


def _conditions(x: Node, blank: float, depth: int = _DEEPEST) -> list[Node]:
    """If any of them is false, `x` is `blank`."""
    if depth and x.op == "select" and value_of(x.args[2]) == blank:
        return _conjuncts(x.args[0]) + _conditions(x.args[1], blank, depth - 1)
    if depth and blank == 0 and x.op in ("add", "accumulate", "sub", "mul", "neg", "convert"):
        first, *others = (_conditions(arg, blank, depth - 1) for arg in x.args)
        return [each for each in first if all(each in other for other in others)]
    return []


def _stretch(store: Store, counter: Node) -> tuple[Node, Node] | None:
    if store.combine is None or store.running or (store.combine is not add and not store.fresh):
        return None
    size, blank = size_of(counter), value_of(identity(store.combine, store.value.dtype))
    starts: list[Node] = []
    stops: list[Node] = []
    for condition in _conditions(store.value, blank):
        if condition.op not in ("lt", "le"):
            continue
        for is_stop, (ramp, limit) in ((True, condition.args), (False, condition.args[::-1])):
            is_ramp = ramp.op == "index" and terms(ramp.data) == ((counter, 1),)
            if is_ramp and not limit.loops & counter.loops:
                first = start_of(ramp.data) - ((condition.op == "le") == is_stop)
                edge = minimum(maximum(limit, limit.like(first)), limit.like(first + size)) - first
                (stops if is_stop else starts).append(edge)
    if not starts and not stops:
        return None
    start = functools.reduce(maximum, starts or [constant(0, I64)])
    return start, functools.reduce(minimum, stops or [constant(size, I64)])


def support(stores: Sequence[Store], counter: Node) -> tuple[Node, Node] | None:
    """The first step that matters, and the one after the last. None if all may."""
    stretches = []
    for store in stores:
        is_total = not (store.fresh and store.place.loops & counter.loops)
        if not is_total or (stretch := _stretch(store, counter)) is None:
            return None
        stretches.append(stretch)
    starts, stops = map(dict.fromkeys, zip(*stretches, strict=True))
    return functools.reduce(minimum, starts), functools.reduce(maximum, stops)
