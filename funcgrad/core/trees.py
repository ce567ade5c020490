"""Pytrees: nested tuples, lists, dicts and registered classes, with arrays at the leaves."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, TypeAlias

import numpy as np
import optree

from funcgrad.core.errors import StructureError, explain

NAMESPACE = "funcgrad"
_ORDERED_NAMESPACE = "funcgrad.ordered"
# Never left: in this namespace, and in no other, dicts keep the order of their keys.
_ordering = optree.dict_insertion_ordered(True, namespace=_ORDERED_NAMESPACE)
_ordering.__enter__()

_REGISTERED: set[type] = set()

Tree: TypeAlias = Any
Structure: TypeAlias = optree.PyTreeSpec

LEAF: Structure = optree.treespec_leaf()
LEAF_TYPES: set[type] = {np.ndarray, float}
"""Most trees are one of these, for which a call of optree would cost more than an operation."""


def flatten(
    tree: Tree, is_leaf: Callable[[Any], bool] | None = None
) -> tuple[list[Any], Structure]:
    """The leaves of `tree`, and the structure that `unflatten` needs to put it back together.

    Args:
        tree: A pytree.
        is_leaf: A test for nodes to take as leaves, though they are containers.

    Examples:
        >>> fg.tree.flatten({"a": 1, "b": (2, 3)})[0]
        [1, 2, 3]
    """
    if is_leaf is None and type(tree) in LEAF_TYPES:
        return [tree], LEAF
    return optree.tree_flatten(tree, is_leaf, namespace=NAMESPACE)


def flatten_in_order(tree: Tree) -> tuple[list[Any], Structure]:
    """`flatten` for cache keys: a function can tell dicts in different orders apart."""
    return optree.tree_flatten(tree, namespace=_ORDERED_NAMESPACE)


def nodes(tree: Tree) -> list[Any]:
    """The containers in `tree`, outermost first."""
    visited: list[Any] = []
    leaves = set(map(id, flatten(tree, visited.append)[0]))  # type: ignore[arg-type]
    return [x for x in visited if id(x) not in leaves and x is not None]


def is_leaf(value: Any) -> bool:
    return optree.tree_is_leaf(value, namespace=NAMESPACE)


def register(cls: type, split: Callable[..., Any], join: Callable[..., Any], **how: Any) -> None:
    """optree's `register_pytree_node`, in our namespaces."""
    for namespace in (NAMESPACE, _ORDERED_NAMESPACE):
        optree.register_pytree_node(cls, split, join, namespace=namespace, **how)
    _REGISTERED.add(cls)


def is_registered(cls: type) -> bool:
    return cls in _REGISTERED


def unflatten(structure: Structure, leaves: Iterable[Any]) -> Tree:
    """The tree with this structure and these leaves.

    Args:
        structure: The second result of `flatten`.
        leaves: One value for each leaf, in order.

    Examples:
        >>> structure = fg.tree.flatten({"a": 1, "b": (2, 3)})[1]
        >>> fg.tree.unflatten(structure, [4, 5, 6])
        {'a': 4, 'b': (5, 6)}
    """
    if structure is LEAF and type(leaves) is list and len(leaves) == 1:
        return leaves[0]
    return structure.unflatten(leaves)


def paths(structure: Structure, root: str = "") -> list[str]:
    """How Python would spell the way to each leaf, such as `params['w'][0]`."""
    return [accessor.codify(root) for accessor in structure.accessors()]


def sketch(structure: Structure) -> str:
    """The structure with `*` for each leaf."""
    text = str(structure).removeprefix("PyTreeSpec(").removesuffix(")")
    return text.removesuffix(f", namespace={NAMESPACE!r}")


def ordered_like(tree: Tree, structure: Structure) -> Tree:
    """`tree` with its dicts' keys in the order of `structure`, if it fits that at all.

    It matters for keys that cannot be sorted, such as an enum's, whose order sets the leaves'.
    """
    try:
        return structure.unflatten(structure.flatten_up_to(tree))
    except ValueError:
        return tree


def require_same_structure(
    found: Structure, expected: Structure, found_name: str, expected_name: str
) -> None:
    if found != expected:
        problem = (
            f"gives {found_name} the structure {sketch(found)}, but {expected_name} has "
            f"{sketch(expected)}"
        )
        raise StructureError(explain(problem, "Use the same containers and keys in both."))


def broadcast_prefix(prefix: Any, structure: Structure, name: str) -> list[Any]:
    """One entry of `prefix` (in which None is a leaf) for each leaf of the full tree."""
    entries, outline = flatten(prefix, lambda entry: entry is None)
    try:
        subtrees = outline.flatten_up_to(unflatten(structure, [0] * structure.num_leaves))
    except ValueError:
        problem = f"gives {name}={prefix!r}, which does not fit the structure {sketch(structure)}"
        fix = f"Give {name} one entry for each value, or a single entry for a whole container."
        raise StructureError(explain(problem, fix)) from None
    pairs = zip(entries, subtrees, strict=True)
    return [entry for entry, subtree in pairs for _ in flatten(subtree)[0]]
