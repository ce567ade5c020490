"""What the derivative transforms share: checking their inputs, and calling the user's function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import is_weak
from funcgrad.arrays.traced_array import boxed
from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Var, describe, is_inexact
from funcgrad.core.trace import about_to_call
from funcgrad.core.trees import Structure, Tree
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.boundary.values import (
    function_name,
    laid_out_as,
    map_arrays,
    positions,
    private,
    to_user,
    to_value,
    to_values,
)
from funcgrad.transforms.grad_mode import with_grad


class Call:
    """One call of `function`, seen as a flat map from its differentiated leaves to its results.

    Make it, and run it, inside the transform's trace.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        argnums: int | Sequence[int],
        has_aux: bool = False,
    ) -> None:
        self.function, self.args, self.kwargs, self.has_aux = function, args, kwargs, has_aux
        about_to_call(function, args, kwargs)
        self.places = positions(argnums, len(args))
        self.is_single = type(argnums) is int or isinstance(argnums, int | np.integer)
        chosen = args[self.places[0]] if self.is_single else tuple(args[n] for n in self.places)
        leaves, self.in_structure = trees.flatten(chosen)
        self.weak = list(map(is_weak, leaves))
        self._given = leaves
        self.inputs: list[Array] = []
        for n, leaf in enumerate(leaves):
            value = to_value(
                float(leaf) if type(leaf) is int else leaf, partial(self.input_name, n)
            )
            if self.weak[n] and value.dtype.kind == "i":
                value = cast(value, np.float64)
            self.inputs.append(value)
        if not all(map(is_inexact, self.inputs)):
            self._require_frozen_integers(chosen)

    def _require_frozen_integers(self, chosen: Tree) -> None:
        for n, (value, varies) in enumerate(zip(self.inputs, trainable(chosen), strict=True)):
            if varies and not is_inexact(value):
                problem = (
                    f"differentiates with respect to {self.input_name(n)}, which is "
                    f"{describe(value)}; integers and booleans have no derivative"
                )
                fix = (
                    "Convert it with .astype(float), or leave it out of argnums. In a Module, "
                    "freeze its field with nn.freeze."
                )
                raise TypeError(explain(problem, fix))

    def input_name(self, leaf: int) -> str:
        names = [
            path
            for n in self.places
            for path in trees.paths(trees.flatten(self.args[n])[1], f"args[{n}]")
        ]
        return names[leaf]

    def run(self, inputs: Sequence[Array], lower: Callable[[Array], Array]) -> list[Array]:
        """`lower` takes this trace's layer off a value, for the auxiliary results."""
        leaves, args = list(map(_argument, inputs, self.weak, self._given)), list(self.args)
        chosen = trees.unflatten(self.in_structure, leaves)
        for n, place in enumerate(self.places):
            args[place] = chosen if self.is_single else chosen[n]
        result = with_grad(self.function, *args, **self.kwargs)
        if self.has_aux:
            if not isinstance(result, tuple | list) or len(result) != 2:
                problem = f"sets has_aux=True, but {function_name(self.function)} returns no pair"
                raise StructureError(explain(problem, "Return (value, auxiliary data)."))
            result, aux = result
            self.aux = map_arrays(lower, aux)
        outs, self.out_structure = to_values(result, "result")
        return outs

    def with_aux(self, *results: Any) -> Any:
        if self.has_aux:
            return (*results, self.aux())
        return results if len(results) > 1 else results[0]


def _argument(value: Array, weak: bool, given: Any) -> Any:
    copy = private(value, weak)
    if value.shape:
        return laid_out_as(copy, given) if len(value.shape) > 1 else copy
    return boxed(copy) if isinstance(given, np.ndarray) else copy


def trainable(tree: Tree) -> list[bool]:
    """For each leaf, whether it is outside every frozen part. A class that freezes parts of itself
    answers for its own leaves with the method `_trainable_leaves`."""

    def answers(node: Any) -> bool:
        return hasattr(type(node), "_trainable_leaves")

    nodes = trees.flatten(tree, answers)[0]
    return [flag for x in nodes for flag in (x._trainable_leaves() if answers(x) else [True])]


def filled(derivatives: Sequence[Array | None], likes: Sequence[Array]) -> list[Array]:
    """Zeros in place of None."""
    return [zeros_like(x) if d is None else d for d, x in zip(derivatives, likes, strict=True)]


def to_tree(structure: Structure, values: Sequence[Array]) -> Tree:
    return trees.unflatten(structure, to_user(values))


def matching(
    tree: Tree, structure: Structure, likes: Sequence[Array | Var], name: str, other: str
) -> list[Array | None]:
    """The leaves of a tangent or cotangent, in the dtypes of the values that they go with."""
    values, found = to_values(tree, name)
    if found != structure:
        values, found = to_values(trees.ordered_like(tree, structure), name)
    trees.require_same_structure(found, structure, f"the {name}", f"the {other}")
    for n, (value, like) in enumerate(zip(values, likes, strict=True)):
        if value.shape != like.shape or (value.dtype.kind == "c" and like.dtype.kind != "c"):
            path = trees.paths(structure, name)[n]
            problem = (
                f"gives {path} as {describe(value)}, but in the {other} it is {describe(like)}"
            )
            raise StructureError(explain(problem, f"Give it the shape and dtype of the {other}."))
    pairs = zip(values, likes, strict=True)
    return [cast(value, like.dtype) if is_inexact(like) else None for value, like in pairs]
