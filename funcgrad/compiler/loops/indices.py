"""Index arithmetic: an index is an integer, or a constant plus multiples of atoms.

An atom is a loop counter, a clamped index, or a loaded one. Its `data` ends with the number of
values that it can take, from 0 up, so every index has known bounds and no access can stray.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from funcgrad.compiler.loops import expressions
from funcgrad.compiler.loops.expressions import BOOL, I64, Node, constant, in_order, node, value_of
from funcgrad.core.ir import Shape, Var


class Affine(NamedTuple):
    constant: int
    terms: tuple[tuple[Node, int], ...]


Index: TypeAlias = int | Affine
Point: TypeAlias = tuple[Index, ...]
Ranges: TypeAlias = Mapping[Node, tuple[int, int]]
"""The first and last value of some loops, where they run over less than their whole length."""

_WHOLE: Ranges = {}
_SERIAL = operator.attrgetter("serial")


def loop(number: int, size: int) -> Node:
    return node("loop", I64, (), (number, size))


def size_of(atom: Node) -> int:
    return atom.data[-1]


def terms(index: Index) -> tuple[tuple[Node, int], ...]:
    return () if isinstance(index, int) else index.terms


def start_of(index: Index) -> int:
    return index if isinstance(index, int) else index.constant


def stride_of(index: Index, atom: Node) -> int:
    return dict(terms(index)).get(atom, 0)


def loops_of(index: Index) -> int:
    bits = 0
    for atom, _ in terms(index):
        bits |= atom.loops
    return bits


def weighted_sum(parts: Iterable[tuple[Index, int]], start: int = 0) -> Index:
    weights: dict[Node, int] = {}
    for index, weight in parts:
        if isinstance(index, int):
            start += index * weight
        else:
            start += index.constant * weight
            for atom, own in index.terms:
                weights[atom] = weights.get(atom, 0) + own * weight
    if not weights:
        return start
    kept = [(atom, weights[atom]) for atom in sorted(weights, key=_SERIAL) if weights[atom]]
    return Affine(start, tuple(kept)) if kept else start


def shifted(index: Index, start: int, step: int = 1) -> Index:
    if step == 1 and type(index) is Affine:
        return Affine(index.constant + start, index.terms)
    return weighted_sum([(index, step)], start)


def row_major(shape: Shape) -> list[int]:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return strides


def offset(point: Point, strides: Sequence[int]) -> Index:
    return weighted_sum(zip(point, strides, strict=True))


def bounds(index: Index, ranges: Ranges = _WHOLE) -> tuple[int, int]:
    low = high = start_of(index)
    for atom, weight in terms(index):
        ends = [weight * end for end in ranges.get(atom, (0, size_of(atom) - 1))]
        low, high = low + min(ends), high + max(ends)
    return low, high


def unflattened(flat: Index, shape: Shape) -> Point | None:
    """The point at a row-major offset, or None if that would take a division at run time."""
    point = []
    for size, stride in zip(shape, row_major(shape), strict=True):
        outer = [(atom, w // stride) for atom, w in terms(flat) if size > 1 and not w % stride]
        rest = tuple(pair for pair in terms(flat) if size == 1 or pair[1] % stride)
        low, high = bounds(Affine(start_of(flat), rest))
        if low // stride != high // stride:
            return None
        point.append(Affine(low // stride, tuple(outer)) if outer else low // stride)
        left = start_of(flat) - low // stride * stride
        flat = Affine(left, rest) if rest else left
    return tuple(point)


def _atoms(*indices: Index) -> tuple[Node, ...]:
    atoms: tuple[Node, ...] = ()
    for index in indices:
        if type(index) is Affine:
            for atom, _ in index.terms:
                if atom not in atoms:
                    atoms += (atom,)
    return atoms


def as_node(index: Index) -> Node:
    return (
        constant(index, I64) if isinstance(index, int) else node("index", I64, _atoms(index), index)
    )


def as_index(x: Node) -> Index:
    """The index that an atom, a constant or the result of `as_node` stands for."""
    return value_of(x) if x.op == "const" else x.data if x.op == "index" else Affine(0, ((x, 1),))


def inside(index: Index, size: int, ranges: Ranges = _WHOLE) -> Node:
    """Whether 0 <= index < size."""
    low, high = bounds(index, ranges)
    if high < 0 or low >= size or (low >= 0 and high < size):
        return constant(low >= 0 and high < size, BOOL)
    return node("inside", BOOL, _atoms(index), (index, size))


def clamped(index: Index, size: int, ranges: Ranges = _WHOLE) -> Index:
    """The nearest index in range, for an access whose result is dropped unless it is `inside`."""
    low, high = bounds(index, ranges)
    if low >= 0 and high < size:
        return index
    if high <= 0 or low >= size - 1 or size == 1:
        return 0 if high <= 0 else size - 1
    return as_index(node("clamp", I64, _atoms(index), (index, size)))


def wrapped(value: Node, size: int) -> Index:
    """A computed index: counted from the end if negative, and kept in range whatever it is."""
    if value.op in ("const", "index"):
        low, high = bounds(index := as_index(value))
        if low >= 0 or high < 0:
            return clamped(shifted(index, size * (high < 0)), size)
    return as_index(node("wrap", I64, (value,), (size,))) if size > 1 else 0


def promised(value: Node, size: int) -> Index:
    """A computed index that is known to be in range."""
    return as_index(node("promised", I64, (value,), (size,))) if size > 1 else 0


def reference(var: Var, point: Point) -> Node:
    """An element of a variable, before it is known whether that is stored or recomputed."""
    return node("reference", var.dtype, _atoms(*point), (var, point))


def load(buffer: Var, place: Index) -> Node:
    """The element at an offset in a variable's memory."""
    return node("load", buffer.dtype, _atoms(place), (buffer, place))


def replace_atoms(index: Index, new: Mapping[Node, Node]) -> Index:
    for atom, _ in (parts := terms(index)):
        if new[atom] is not atom:
            return weighted_sum([(as_index(new[each]), w) for each, w in parts], start_of(index))
    return index


def rebuild(
    roots: Sequence[Node],
    *,
    definitions: Mapping[Node, Node] | None = None,
    ranges: Ranges = _WHOLE,
    memory: Callable[[str, Var, Any], Node] = lambda op, var, place: load(var, place),
) -> list[Node]:
    """`roots` with `definitions` substituted throughout, and simplified for `ranges`.

    `memory(op, variable, point or offset)` gives the node for each reference or load that is left.
    """
    defined = definitions or {}
    new: dict[Node, Node] = {}
    renewed = new.__getitem__
    for x in in_order(roots, children=lambda x: (defined[x],) if x in defined else x.args):
        if x in defined:
            new[x] = new[defined[x]]
        elif (op := x.op) == "reference":
            var, point = x.data
            point = tuple([replace_atoms(i, new) for i in point]) if x.args else point
            new[x] = memory(op, var, point)
        elif op == "load":
            new[x] = memory(op, x.data[0], replace_atoms(x.data[1], new))
        elif op == "inside":
            new[x] = inside(replace_atoms(x.data[0], new), x.data[1], ranges)
        elif op == "clamp":
            new[x] = as_node(clamped(replace_atoms(x.data[0], new), x.data[1], ranges))
        elif (args := tuple(map(renewed, x.args))) == x.args:
            new[x] = x
        elif op == "index":
            new[x] = as_node(replace_atoms(x.data, new))
        elif op == "wrap":
            new[x] = as_node(wrapped(args[0], size_of(x)))
        elif op == "select":
            new[x] = expressions.select(*args)
        elif op in ("mul", "accumulate", "and", "or"):
            new[x] = expressions.binary(op, *args)
        else:
            new[x] = node(op, x.dtype, args, x.data)
    return [new[root] for root in roots]
