"""Splits a pytree into its arrays and an outline of everything else, which passes through as is."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.core import trees
from funcgrad.core.ir import Array
from funcgrad.core.trees import Structure, Tree
from funcgrad.transforms.boundary.values import private, shared, to_value


class Slot(NamedTuple):
    """The place of an array among an outline's leaves."""

    weak: bool


class Outline(NamedTuple):
    structure: Structure
    leaves: tuple[Any, ...]

    @property
    def slots(self) -> list[int]:
        """The numbers of the leaves that are arrays."""
        return [n for n, leaf in enumerate(self.leaves) if type(leaf) is Slot]

    def fill(self, values: Sequence[Array], present: Callable[..., Any] | None = None) -> Tree:
        """The tree again, with `present(value, weak)` in each slot: by default a private copy."""
        rest, present = iter(values), present or own_copy
        return self.structure.unflatten(
            [present(next(rest), x.weak) if type(x) is Slot else x for x in self.leaves]
        )


def own_copy(value: Array, weak: bool = False) -> Any:
    """An argument that the user's code may overwrite or keep."""
    return private(shared(value), weak)


def is_numeric_array(leaf: Any) -> bool:
    return isinstance(leaf, TracedArray | np.ndarray | np.generic) and leaf.dtype.kind in "biufc"


def value_of(leaf: Any, name: str | Callable[[], str] = "a value") -> Array:
    """Like `to_value`, but leaves it to whoever uses a tracer to say whether it may be used."""
    return contents(leaf) if type(leaf) is TracedArray else to_value(leaf, name)


def outlined(
    tree: Tree,
    takes: Callable[[Any], bool] = is_numeric_array,
    flatten: Callable[[Tree], tuple[list[Any], Structure]] = trees.flatten_in_order,
) -> tuple[Outline, list[Array]]:
    """The leaves that `takes` accepts, as immutable values, and the outline of the rest."""
    leaves, structure = flatten(tree)
    values = []
    for n, leaf in enumerate(leaves):
        if takes(leaf):
            values.append(value_of(leaf))
            leaves[n] = Slot(type(leaf) is TracedArray and leaf._weak)
    return Outline(structure, tuple(leaves)), values
