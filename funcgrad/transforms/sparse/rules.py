"""How dependence passes through each primitive. One that is not here couples everything."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Equation, Shape
from funcgrad.primitives.contraction import label_sizes, roles
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.kinds import REARRANGEMENTS, REDUCTIONS, RUNNING, named
from funcgrad.primitives.linalg.stacks import STACKED
from funcgrad.transforms.sparse.capacity import most_nonzeros
from funcgrad.transforms.sparse.facts import Fact
from funcgrad.transforms.sparse.sets import ID, Sets

Dependence = Callable[[Sets, Equation, Sequence[Fact]], np.ndarray]
"""Gives the sets of an equation's one result, in any shape that broadcasts to the result's."""

_FEW = 8
"""A scatter that touches less than one element in this many is followed only at those."""

_KEEPS_ZEROS = REARRANGEMENTS | named(
    "negative", "convert", "square", "absolute", "conjugate", "stop_gradient",
    "multiply", "divide", "add", "subtract", "where", "end_masks",
)  # fmt: skip


def nonzero_part(equation: Equation, facts: Sequence[Fact]) -> np.ndarray | None:
    """Follows a constant's zeros into products like `coupling * cos(x)`, which scale tangents."""
    name = equation.primitive.name
    if equation.primitive not in _KEEPS_ZEROS:
        return None
    supports = [fact.support() for fact in facts[: 1 if name == "divide" else None]]
    present = [support for support in supports if support is not None]
    if name == "where":
        sides = [np.True_ if support is None else support for support in supports[1:]]
        return None if facts[0].constant is None else np.where(facts[0].constant, *sides)
    if not present or (name != "multiply" and len(present) < len(supports)):
        return None
    if equation.primitive in REARRANGEMENTS:
        whole = [np.broadcast_to(x, fact.shape) for x, fact in zip(present, facts, strict=True)]
        return np.asarray(equation.primitive.evaluate(*whole, **equation.params))
    return functools.reduce(np.logical_and if name == "multiply" else np.logical_or, present)


def _moved(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    return equation.primitive.evaluate(*[fact.sets() for fact in facts], **equation.params)


def _elementwise(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    shape = equation.outputs[0].shape
    return sets.merge([fact.ids for fact in facts if fact.ids is not None], shape)


def _product(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    ids, support = _elementwise(sets, equation, facts), nonzero_part(equation, facts)
    return ids if support is None else np.where(support, ids, ID.type(0))


def _where(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    if facts[0].constant is None:
        return _elementwise(sets, equation, facts)
    return np.where(facts[0].constant, facts[1].sets(), facts[2].sets())


def _reduction(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    return sets.reduce(facts[0].sets(), equation.params["axes"]).reshape(equation.outputs[0].shape)


def _along_axes(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    params = equation.params
    return sets.reduce(facts[0].sets(), params["axes"] if "axes" in params else [params["axis"]])


def _running(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    def prefixes(ids: np.ndarray) -> np.ndarray:
        """From those of the pairs, which makes twice as many unions as there are elements."""
        result, half = np.array(ids), len(ids) // 2
        if half:
            result[1::2] = prefixes(sets.merge([ids[: 2 * half : 2], ids[1::2]], ids[1::2].shape))
            result[2::2] = sets.merge([result[1:-1:2], ids[2::2]], ids[2::2].shape)
        return result

    axis = equation.params["axis"]
    ids = np.broadcast_to(_elementwise(sets, equation, facts), equation.outputs[0].shape)
    return np.moveaxis(prefixes(np.moveaxis(ids, axis, 0)), 0, axis)


def _update(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    ids, new, key = np.array(facts[0].sets()), facts[1].sets(), equation.params["key"]
    ids[key] = sets.merge([ids[key], new], new.shape) if equation.params["add"] else new
    return ids


def _places(indices: Sequence[Fact], shape: Shape) -> tuple[tuple[np.ndarray, ...], list[int]]:
    """The indices, with 0 for those that depend on `x`, and the axes of the latter.

    An index out of range is wrapped, and left for the real run to raise or, in a branch, to skip.
    """
    unknown = [axis for axis, index in enumerate(indices) if index.value is None]
    places = [
        np.broadcast_to(0, index.shape) if index.value is None else np.asarray(index.value % size)
        for index, size in zip(indices, shape, strict=False)
    ]
    return tuple(places), unknown


def _gather(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    ids = facts[0].sets()
    places, unknown = _places(facts[1:], ids.shape)
    return (sets.reduce(ids, unknown) if unknown else ids)[places]


def _scatter(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    old, new = facts[0].sets(), facts[1].sets()
    places, unknown = _places(facts[2:], old.shape)
    if not new.size:
        return old
    if not unknown and not equation.params["add"]:
        return equation.primitive.evaluate(old, new, *places, add=False)
    shape = tuple(1 if axis in unknown else size for axis, size in enumerate(old.shape))
    width = math.prod(shape[len(places) :])
    rows = np.ravel_multi_index(places, shape[: len(places)])
    targets = (np.reshape(rows, (-1, 1)) * width + np.arange(width)).ravel()
    if not unknown and new.size * _FEW < old.size:  # As in a loop, which must not pass over it all.
        touched, groups = np.unique(targets, return_inverse=True)
        ids = old.flatten()
        added = sets.unite(groups.astype(ID), new.ravel(), len(touched))
        ids[touched] = sets.merge([ids[touched], added], added.shape)
        return ids.reshape(shape)
    added = sets.unite(targets.astype(ID), new.ravel(), math.prod(shape))
    return sets.merge([old, added.reshape(shape)], old.shape)


def _contract(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    left, right, out = equation.params["labels"]
    sides = [(facts[0], facts[1], (left, right, out)), (facts[1], facts[0], (right, left, out))]
    parts = [_contract_one(sets, a, b, labels) for a, b, labels in sides if a.ids is not None]
    return sets.merge(parts, equation.outputs[0].shape)


def _contract_one(sets: Sets, a: Fact, b: Fact, labels: Any) -> np.ndarray:
    """What a product owes to `a`: each element's row of it, where the column of `b` is not 0."""
    sizes, (batch, rows, inner, columns) = label_sizes(a, b, labels), roles(labels)

    def grouped(array: np.ndarray, names: Any, *groups: Any) -> np.ndarray:
        order = [names.index(name) for group in groups for name in group]
        return array.transpose(order).reshape([math.prod(sizes[x] for x in g) for g in groups])

    ids, support = grouped(a.sets(), labels[0], rows, batch, inner), b.support()
    if support is not None:
        support = grouped(np.broadcast_to(support, b.shape), labels[1], batch, inner, columns)
    if support is None or len(ids) * np.count_nonzero(support) > most_nonzeros() // 2:
        united, last = sets.reduce(ids, [2]), [1] * len(columns)
    else:
        stack, step, column = np.nonzero(support)
        width, last = support.shape[0] * support.shape[2], [sizes[name] for name in columns]
        groups = np.arange(len(ids))[:, None] * width + stack * support.shape[2] + column
        united = sets.unite(
            groups.ravel().astype(ID), ids[:, stack, step].ravel(), len(ids) * width
        )
    united = united.reshape([sizes[name] for name in rows + batch] + last)
    return united.transpose([(rows + batch + columns).index(name) for name in labels[2]])


def coupled(sets: Sets, facts: Sequence[Fact], shapes: Sequence[Shape], rank: int = 0) -> list[Any]:
    """Results that depend on all that the operands do, at one place in the first `rank` axes."""
    present = [fact.ids for fact in facts if fact.ids is not None] or [np.zeros((), ID)]
    stack = present[0].shape[:rank]
    parts = [sets.reduce(ids, range(rank, ids.ndim)).reshape(stack) for ids in present]
    whole = sets.merge(parts, stack)
    return [np.broadcast_to(whole.reshape(stack + (1,) * (len(s) - rank)), s) for s in shapes]


def _solve(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> np.ndarray:
    """Each column of the right-hand side is solved for by itself."""
    shape, columns = facts[1].shape, sets.reduce(facts[1].sets(), [-2])
    if all(fact.ids is None for fact in (facts[0], *facts[2:])):
        return columns
    return sets.merge(
        [columns, *coupled(sets, [facts[0], *facts[2:]], [shape], len(shape) - 2)], shape
    )


_RULES: dict[str, Dependence] = {
    **{each.name: _moved for each in REARRANGEMENTS},
    **dict.fromkeys(["multiply", "divide"], _product),
    **{each.name: _reduction for each in REDUCTIONS},
    **{each.name: _running for each in RUNNING},
    "recurrence": _running,
    **dict.fromkeys(["fft", "rfft", "irfft", "cosine_transform"], _along_axes),
    **dict.fromkeys(["lu_solve", "triangular_solve"], _solve),
    "where": _where,
    "update": _update,
    "gather": _gather,
    "scatter": _scatter,
    "contract": _contract,
}


def dependence(sets: Sets, equation: Equation, facts: Sequence[Fact]) -> list[np.ndarray]:
    """The sets of each result of an equation that holds no program."""
    primitive, shapes = equation.primitive, [var.shape for var in equation.outputs]
    rule = _RULES.get(primitive.name, _elementwise if isinstance(primitive, Elementwise) else None)
    if rule is None:
        return coupled(sets, facts, shapes, len(facts[0].shape) - 2 if primitive in STACKED else 0)
    ids = np.asarray(rule(sets, equation, facts))
    return [ids if ids.shape == shapes[0] else np.broadcast_to(ids, shapes[0])]
