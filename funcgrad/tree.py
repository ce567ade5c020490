"""Pytrees: nested tuples, lists, dicts and registered classes, with arrays at the leaves.

None is an empty tree. The leaves of a dict come in the order of its sorted keys.
"""

from __future__ import annotations

import builtins
import dataclasses
import itertools
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import optree

from funcgrad import numpy as fnp
from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.trees import Tree, flatten, unflatten

__all__ = ["flatten", "leaves", "map", "ravel", "register_dataclass", "register_node", "unflatten"]

Class = TypeVar("Class", bound=type)


def leaves(tree: Tree, is_leaf: Callable[[Any], bool] | None = None) -> list[Any]:
    """The leaves of `tree`, in order."""
    return flatten(tree, is_leaf)[0]


def map(
    f: Callable[..., Any], tree: Tree, *rest: Tree, is_leaf: Callable[[Any], bool] | None = None
) -> Tree:
    """`tree` with `f(leaf, *the same place in rest)` at each leaf."""
    found, structure = flatten(tree, is_leaf)
    others = []
    for other in rest:
        try:
            others.append(structure.flatten_up_to(other))
        except ValueError:
            trees.require_same_structure(flatten(other)[1], structure, "a tree", "the first")
            raise
    return unflatten(structure, builtins.map(f, found, *others))


def ravel(tree: Tree) -> tuple[Any, Callable[[Any], Tree]]:
    """All the leaves as one vector, and the function that turns such a vector back into a tree."""
    found, structure = flatten(tree)
    arrays = [fnp.asarray(leaf) for leaf in found]
    types = [(array.shape, array.dtype) for array in arrays]
    edges = list(itertools.accumulate((array.size for array in arrays), initial=0))

    def unravel(vector: Any) -> Tree:
        vector = fnp.asarray(vector)
        if vector.shape != (edges[-1],):
            problem = f"unravels an array of shape {vector.shape}"
            raise StructureError(explain(problem, f"Pass a vector of length {edges[-1]}."))
        parts = [vector[start:stop] for start, stop in itertools.pairwise(edges)]
        return unflatten(
            structure,
            [
                (part if dtype.kind == "c" else part.real).reshape(shape).astype(dtype)[()]
                for part, (shape, dtype) in zip(parts, types, strict=True)
            ],
        )

    return fnp.concatenate([array.ravel() for array in arrays]) if arrays else np.zeros(0), unravel


def register_node(
    cls: Class,
    flatten: Callable[[Any], tuple[Iterable[Any], Hashable]],
    unflatten: Callable[[Any, Sequence[Any]], Any],
) -> Class:
    """Makes `cls` a container.

    `flatten(node)` gives `(children, static)`, and `unflatten(static, children)` undoes it.
    """
    trees.register(cls, flatten, unflatten)
    return cls


def register_dataclass(
    cls: Class, data_fields: Sequence[str] | None = None, meta_fields: Sequence[str] | None = None
) -> Class:
    """Makes a dataclass a container. `meta_fields`, by default those with
    `metadata={"static": True}`, are static; `__init__` does not run when it is rebuilt."""
    if not dataclasses.is_dataclass(cls):
        problem = f"registers {cls!r}, which is not a dataclass"
        raise TypeError(explain(problem, "Apply @dataclass first, or use tree.register_node."))
    fields = dataclasses.fields(cls)
    if unknown := {*(data_fields or ()), *(meta_fields or ())} - {field.name for field in fields}:
        problem = f"registers {cls.__name__} with a field {min(unknown)!r} that it does not have"
        raise StructureError(explain(problem, "Check data_fields and meta_fields."))
    if meta_fields is None:
        meta_fields = [
            field.name
            for field in fields
            if (
                field.metadata.get("static")
                if data_fields is None
                else field.name not in data_fields
            )
        ]
    static = tuple(meta_fields)
    data = tuple(field.name for field in fields if field.name not in static)

    def split(node: Any) -> tuple[Any, ...]:
        values = [getattr(node, name) for name in static]
        typed = tuple((type(value), value) for value in values)
        return [getattr(node, name) for name in data], typed, data

    def join(typed: Any, children: Sequence[Any]) -> Any:
        node: Any = object.__new__(cls)
        for name, value in zip(data + static, [*children, *(x for _, x in typed)], strict=True):
            object.__setattr__(node, name, value)
        return node

    trees.register(cls, split, join, path_entry_type=optree.GetAttrEntry)
    return cls
