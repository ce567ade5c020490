"""The arguments of a sparse derivative: the unknowns, and others that may decide the pattern."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.core import trees
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import describe
from funcgrad.core.programs import fingerprint
from funcgrad.core.trace import check_alive
from funcgrad.core.tracer import Tracer
from funcgrad.core.trees import Structure, Tree
from funcgrad.transforms.boundary.partition import outlined
from funcgrad.transforms.boundary.values import function_name, to_value
from funcgrad.transforms.jit.signatures import Static


class Contents:
    """An array as a static value: equal to another with the same contents."""

    def __init__(self, array: Any) -> None:
        self._array = array.copy()
        self._key = fingerprint(self._array)

    def array(self) -> Any:
        return self._array.copy()

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Contents and self._key == other._key

    def __repr__(self) -> str:
        return f"an array {describe(self._array)}"


def is_discrete(leaf: Any) -> bool:
    """Whether a leaf is an array of indices, or a mask."""
    return (type(leaf) is np.ndarray or isinstance(leaf, np.generic)) and leaf.dtype.kind in "biu"


def _plain(leaf: Any, name: str) -> Any:
    if type(leaf) is not TracedArray:
        return leaf
    if isinstance(value := contents(leaf), Tracer):
        check_alive(value)
        problem = f"calls {name} on a value traced by {value.trace.name}, but its result is SciPy's"
        fix = (
            "Call it outside grad, vmap and jit (it compiles by itself), or use funcgrad.jacobian."
        )
        raise UnsupportedError(explain(problem, fix))
    return value


def flat_unknowns(x: Tree, name: str) -> tuple[Structure, list[Any]]:
    leaves, structure = trees.flatten(x)
    leaves = [float(leaf) if type(leaf) is int else _plain(leaf, name) for leaf in leaves]
    for leaf, path in zip(leaves, trees.paths(structure, "x"), strict=True):
        if (value := to_value(leaf, path)).dtype.kind != "f":
            problem = f"differentiates with respect to {path}, which is {describe(value)}"
            raise TypeError(explain(problem, f"Give {name} real floating-point arrays."))
    if not leaves:
        raise TypeError(explain(f"gives {name} an x with no arrays in it", "Pass an array."))
    return structure, leaves


def for_jit(others: Tree, name: str, *, by_contents: bool) -> Tree:
    """Marks the static leaves: Python's integers, and if asked, arrays of indices and masks."""

    def marked(leaf: Any) -> Any:
        if by_contents and is_discrete(leaf):
            return Static(Contents(leaf))
        # SciPy's solvers pass sizes in `args`, where a traced integer would be of no use.
        return Static(leaf) if type(leaf) is int else leaf

    leaves, structure = trees.flatten_in_order(others)
    return structure.unflatten([marked(_plain(leaf, name)) for leaf in leaves])


def on_leaves(function: Callable[..., Any]) -> Callable[..., Any]:
    """Takes `x` flattened, so that the order of its leaves is that of `funcgrad.tree.ravel`."""

    def flat(structure: Any, leaves: list[Any], others: Tree) -> list[Any]:
        outline, values = outlined(leaves)
        rest, shape = trees.flatten_in_order(others)
        args, kwargs = shape.unflatten([x.array() if type(x) is Contents else x for x in rest])
        result = function(trees.unflatten(structure, outline.fill(values)), *args, **kwargs)
        return trees.flatten(result)[0]

    flat.__name__ = function_name(function)
    return flat
