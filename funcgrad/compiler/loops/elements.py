"""One element of an equation's result, in terms of elements of its operands.

This is what makes views free: `transpose(x)[i, j]` is just `x[j, i]`.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np

from funcgrad.compiler.loops.expressions import BOOL, Node, binary, constant, select, value_of
from funcgrad.compiler.loops.formulas import COMBINERS, FORMULAS, Formula
from funcgrad.compiler.loops.indices import (
    Index,
    Point,
    as_index,
    clamped,
    inside,
    offset,
    promised,
    row_major,
    shifted,
    unflattened,
    weighted_sum,
    wrapped,
)
from funcgrad.core.ir import Atom, Equation, Shape


class Reader(Protocol):
    def at(self, operand: Atom, point: Point) -> Node:
        """An element of an operand."""

    def made_from(self, operand: Atom, name: str) -> Sequence[Atom]:
        """The inputs of its equation if the primitive has this name, and else none."""

    def flat(self, operand: Atom, place: Index) -> Node:
        """The same by its row-major offset, for which the operand has to be stored."""


def element(equation: Equation, point: Point, read: Reader) -> Node:
    name, operands, params = equation.primitive.name, equation.inputs, equation.params
    if name in _RULES:
        return _RULES[name](read, point, *operands, **params)
    if name in COMBINERS:
        return _short_total(read, point, COMBINERS[name], operands[0], **params)
    return FORMULAS[name](*[read.at(x, broadcast_from(point, x.shape)) for x in operands], **params)


def broadcast_from(point: Point, shape: Shape) -> Point:
    if 1 not in shape:
        return point[len(point) - len(shape) :]
    pairs = zip(point[len(point) - len(shape) :], shape, strict=True)
    return tuple([index if size > 1 else 0 for index, size in pairs])


def windowed(point: Point, shape: Shape, key: Sequence[Any]) -> Point:
    """The point in an array of `shape` for a point in its window `key`."""
    rest = iter(point)
    spans = [range(size)[entry] for entry, size in zip(key, shape, strict=True)]
    return tuple(s if isinstance(s, int) else shifted(next(rest), s.start, s.step) for s in spans)


def gathered(read: Reader, point: Point, shape: Shape, indices: Sequence[Atom]) -> Point:
    """The point in an array of `shape` for a point of what `indices` gather from it."""
    rank = len(point) - len(shape) + len(indices)
    pairs = zip(indices, shape, strict=False)
    places = [_place(read, broadcast_from(point[:rank], x.shape), x, size) for x, size in pairs]
    return (*places, *point[rank:])


def _place(read: Reader, point: Point, index: Atom, size: int) -> Index:
    start, steps = read.made_from(index, "add") or (index, None)
    if start.shape or not read.made_from(start, "in_range"):
        return wrapped(read.at(index, point), size)
    if steps is None:
        return promised(read.at(index, ()), size)
    room = size - int(steps.max()) if type(steps) is np.ndarray and steps.min() >= 0 else 0
    if room > 0 and (step := read.at(steps, point)).op in ("const", "index"):
        first = wrapped(read.at(start, ()), room)
        return weighted_sum([(first, 1), (as_index(step), 1)])
    return wrapped(read.at(index, point), size)


def _reshape(read: Reader, point: Point, x: Atom, shape: Shape) -> Node:
    if [size for size in shape if size > 1] == [size for size in x.shape if size > 1]:
        rest = iter([index for index, size in zip(point, shape, strict=True) if size > 1])
        return read.at(x, tuple([next(rest) if size > 1 else 0 for size in x.shape]))
    place = offset(point, row_major(shape))
    source = unflattened(place, x.shape)
    return read.flat(x, place) if source is None else read.at(x, source)


def _transpose(read: Reader, point: Point, x: Atom, axes: tuple[int, ...]) -> Node:
    return read.at(x, tuple(point[axes.index(axis)] for axis in range(len(axes))))


def _concatenate(read: Reader, point: Point, *parts: Atom, axis: int) -> Node:
    result, start = None, 0
    for part in parts:
        size = part.shape[axis]
        index, start = shifted(point[axis], -start), start + size
        if value_of(is_here := inside(index, size)) is not False:
            value = read.at(part, (*point[:axis], clamped(index, size), *point[axis + 1 :]))
            result = value if result is None else select(is_here, value, result)
    assert result is not None
    return result


def _update(read: Reader, point: Point, x: Atom, new: Atom, key: Any, add: bool) -> Node:
    is_here, inner = constant(True, BOOL), []
    for index, entry, size in zip(point, key, x.shape, strict=True):
        span = range(size)[entry] if type(entry) is slice else range(entry, entry + 1)
        place: Index
        if isinstance(index, int):
            here, place = constant(index in span, BOOL), span.index(index) if index in span else 0
        else:
            step = -1 if span.step < 0 else 1
            relative = shifted(index, -span.start * step, step)
            here, place = inside(relative, len(span)), clamped(relative, len(span))
        is_here &= here
        inner += [place] * (type(entry) is slice)
    if value_of(is_here) is False:
        return read.at(x, point)
    value = read.at(new, tuple(inner))
    if add:
        value = binary("or" if x.dtype == BOOL else "accumulate", read.at(x, point), value)
    return value if value_of(is_here) else select(is_here, value, read.at(x, point))


def _short_total(
    read: Reader, point: Point, combine: Formula, x: Atom, axes: Any = None, axis: int = 0
) -> Node:
    """A reduction, or a running total, over axes short enough to write out."""
    if axes is not None:
        rest = iter(point)
        choices = [range(n) if a in axes else [next(rest)] for a, n in enumerate(x.shape)]
        return functools.reduce(combine, [read.at(x, at) for at in itertools.product(*choices)])
    totals = itertools.accumulate(
        (read.at(x, (*point[:axis], n, *point[axis + 1 :])) for n in range(x.shape[axis])), combine
    )
    return functools.reduce(
        lambda chosen, pair: select(inside(shifted(point[axis], -pair[0]), 1), pair[1], chosen),
        enumerate(totals, 1),
        next(totals),
    )


_RULES: dict[str, Callable[..., Node]] = {
    "reshape": _reshape,
    "transpose": _transpose,
    "broadcast": lambda read, point, x, shape: read.at(x, broadcast_from(point, x.shape)),
    "slice": lambda read, point, x, key: read.at(x, windowed(point, x.shape, key)),
    "gather": lambda read, point, x, *indices: read.at(x, gathered(read, point, x.shape, indices)),
    "concatenate": _concatenate,
    "update": _update,
}
