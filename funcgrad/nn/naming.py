"""Names for the leaves of a tree, spelt as in a PyTorch state dict: `layers.0.weight`."""

from __future__ import annotations

import collections
import functools
from typing import Any

from funcgrad import tree
from funcgrad.core.errors import explain
from funcgrad.errors import StructureError
from funcgrad.nn.arguments import Tree


def named_leaves(values: Tree) -> tuple[dict[str, Any], Any]:
    """The leaves by name, in order, and the tree's structure."""
    leaves, structure = tree.flatten(values)
    return dict(zip(_names(structure), leaves, strict=True)), structure


@functools.lru_cache(maxsize=64)
def _names(structure: Any) -> list[str]:
    names = [
        ".".join(str(getattr(step, "field", step.entry)) for step in path) or "value"
        for path in structure.accessors()
    ]
    for name, uses in collections.Counter(names).items():
        if uses > 1:
            problem = f"uses a tree in which {uses} leaves would have the name {name!r}"
            raise StructureError(explain(problem, "Rename one of the keys that lead to them."))
    return names
