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
    """The leaves of `tree`, in order.

    Args:
        tree: A pytree. None holds no leaves.
        is_leaf: A test for nodes to take as leaves, though they are containers.

    Examples:
        >>> fg.tree.leaves([1, None, {"x": 2}])
        [1, 2]
    """
    return flatten(tree, is_leaf)[0]


def map(
    f: Callable[..., Any], tree: Tree, *rest: Tree, is_leaf: Callable[[Any], bool] | None = None
) -> Tree:
    """`tree` with `f(leaf, *the same place in rest)` at each leaf.

    Args:
        f: A function of one leaf from each tree.
        tree: A pytree.
        *rest: Further trees of the same structure.
        is_leaf: A test for nodes to take as leaves, though they are containers.

    Examples:
        >>> fg.tree.map(lambda x, y: x + y, {"a": 1, "b": [2]}, {"a": 10, "b": [20]})
        {'a': 11, 'b': [22]}
    """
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
    """All the leaves as one vector, and the function that turns such a vector back into a tree.

    Args:
        tree: A pytree of arrays and numbers.

    Examples:
        >>> vector, unravel = fg.tree.ravel({"a": np.zeros(2), "b": np.ones(1)})
        >>> unravel(vector + 1)
        {'a': array([1., 1.]), 'b': array([2.])}
    """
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

    Args:
        cls: The class.
        flatten: `flatten(node)` gives `(children, static)`.
        unflatten: `unflatten(static, children)` gives the node again.

    Examples:
        >>> class Box:
        ...     def __init__(self, item):
        ...         self.item = item
        >>> _ = fg.tree.register_node(Box, lambda box: ([box.item], None), lambda _, xs: Box(*xs))
        >>> fg.tree.leaves(Box(5))
        [5]
    """
    trees.register(cls, flatten, unflatten)
    return cls


def register_dataclass(
    cls: Class, data_fields: Sequence[str] | None = None, meta_fields: Sequence[str] | None = None
) -> Class:
    """Makes a dataclass a container. `__init__` does not run when it is rebuilt.

    Args:
        cls: The dataclass, which is returned.
        data_fields: The names of the fields that hold leaves. By default, those that are not
            static.
        meta_fields: The names of the static fields. By default, those with `metadata={"static":
            True}`.

    Examples:
        >>> import dataclasses
        >>> @fg.tree.register_dataclass
        ... @dataclasses.dataclass
        ... class Spring:
        ...     stiffness: float
        >>> print(fg.grad(lambda spring: spring.stiffness**2)(Spring(3.0)).stiffness)
        6.0
    """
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


__dir__ = __all__.copy
