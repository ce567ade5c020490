"""Checks what a user's rule returns. Nothing is broadcast or cast, since that would hide a slip."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import is_weak
from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Var, describe, is_inexact
from funcgrad.core.trace import current_trace
from funcgrad.core.trees import Structure, Tree
from funcgrad.primitives.casts import cast
from funcgrad.transforms.boundary.partition import value_of
from funcgrad.transforms.boundary.values import is_array_like
from funcgrad.transforms.custom.equation import Label


def kept(value: Array) -> Array:
    """A result that stays as it is, even if the code that made it reuses its buffer."""
    is_borrowed = type(value) is np.ndarray and current_trace.get() is None
    return value.copy() if is_borrowed else value


class Checker:
    """It learns the types of the results from the body, or failing that from the first rule."""

    structure: Structure

    def __init__(self, label: Label) -> None:
        self.label = label
        self.types: Sequence[Var] | None = None

    def expect(self, structure: Structure, types: Sequence[Var]) -> None:
        self.structure, self.types = structure, types

    def error(self, fault: str, fix: str, label: Label | None = None) -> Exception:
        kind, function, rule, source = label or self.label
        problem = f"defines {rule}, the {kind} rule of {function}, which {fault}"
        return StructureError(explain(problem, fix, source))

    def pair(self, result: Any, wanted: str, label: Label | None = None) -> tuple[Tree, Tree]:
        if type(result) not in (tuple, list) or len(result) != 2:
            found = trees.sketch(trees.flatten(result)[1])
            raise self.error(f"returns {found} and not a pair", f"Return {wanted}.", label)
        return result[0], result[1]

    def values(self, result: Tree, label: Label | None = None) -> list[Array]:
        """The results that a rule gives in place of the function's."""
        if self.types is not None:
            result = trees.ordered_like(result, self.structure)
        leaves, structure = trees.flatten(result)
        outs = [kept(value_of(x, f"a result of {(label or self.label).rule}")) for x in leaves]
        if self.types is None:
            self.expect(structure, list(map(Var.like, outs)))
            return outs
        fix = f"Return what {self.label.function} itself returns."
        if structure != self.structure:
            found, expected = trees.sketch(structure), trees.sketch(self.structure)
            raise self.error(f"gives a result of structure {found} for {expected}", fix, label)
        for n, (out, like) in enumerate(zip(outs, self.types, strict=True)):
            if out.shape != like.shape or not _has_dtype(leaves[n], out, like):
                path = trees.paths(structure, "result")[n]
                raise self.error(_mismatch(path, out, like), fix, label)
        return [cast(out, like.dtype) for out, like in zip(outs, self.types, strict=True)]

    def derivatives(
        self,
        tree: Tree,
        structure: Structure,
        likes: Sequence[Any],
        name: str,
        weak: Sequence[bool] = (),
    ) -> list[Array | None]:
        """A tangent or cotangent for each of `likes`; None for one that is not an inexact array."""
        leaves = self._spread(tree, structure, name)
        found: list[Array | None] = []
        for n, (leaf, like) in enumerate(zip(leaves, likes, strict=True)):
            if leaf is None or like is None or not is_inexact(like):
                found.append(None)
                continue
            value = kept(value_of(leaf)) if is_array_like(leaf) else None
            is_lenient = bool(weak) and weak[n]
            if not (
                value is not None
                and value.shape == like.shape
                and _has_dtype(leaf, value, like, is_lenient)
            ):
                shown = leaf if value is None else value
                fix = (
                    "Give it the shape and dtype of its value, or None: sum over broadcast axes, "
                    "and use .astype(x.dtype) where a float64 constant has widened it."
                )
                raise self.error(_mismatch(trees.paths(structure, name)[n], shown, like), fix)
            found.append(cast(value, like.dtype))
        return found

    def _spread(self, tree: Tree, structure: Structure, name: str) -> list[Any]:
        """An entry for each leaf of `structure`, where None may stand for a whole container."""
        entries, outline = trees.flatten(tree, lambda entry: entry is None)
        try:
            parts = outline.flatten_up_to(trees.unflatten(structure, [0] * structure.num_leaves))
        except ValueError:
            parts = None
        if parts is None or any(
            x is not None and type(part) is not int for x, part in zip(entries, parts, strict=True)
        ):
            found, expected = trees.sketch(trees.flatten(tree)[1]), trees.sketch(structure)
            fault = f"gives {name} the structure {found} where {expected} is needed"
            raise self.error(fault, "Use the containers of the values, with None for zero.")
        return [x for x, part in zip(entries, parts, strict=True) for _ in trees.flatten(part)[0]]


def _has_dtype(leaf: Any, value: Array, like: Var, is_lenient: bool = False) -> bool:
    """A Python number has no dtype of its own, on either side."""
    if is_lenient or is_weak(leaf):
        return np.can_cast(value.dtype, like.dtype, "same_kind")
    return value.dtype == like.dtype


def _mismatch(path: str, found: Any, like: Var) -> str:
    if not hasattr(found, "dtype"):
        return f"gives {path} as a {type(found).__name__} where {describe(like)} is needed"
    part = "dtype" if found.shape == like.shape else "shape"
    return f"gives {path} the wrong {part}: {describe(found)} where {describe(like)} is needed"
