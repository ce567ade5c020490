"""A loop's state as the user sees it, and the tracing of a body until the state's types settle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.dispatch import is_weak, settled
from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Var, describe
from funcgrad.core.recording import RecordingTrace
from funcgrad.core.trees import Tree
from funcgrad.interpreters.operands import ClosedProgram, split
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.boundary.values import laid_out_as, private, to_user, to_values


def adopts(number: Array, dtype: np.dtype[Any]) -> bool:
    """Whether a Python number, held as `number`, takes on `dtype` when it meets it."""
    return np.result_type(dtype, number.dtype.type(0).item()) == dtype


def weak_leaves(tree: Tree) -> list[bool]:
    return list(map(is_weak, trees.flatten(tree)[0]))


class Carry:
    """The flat values of a loop's initial state. Tracing the body may change their dtypes."""

    def __init__(self, initial: Tree, loop: str) -> None:
        self.loop = loop
        self.values, self.structure = to_values(initial, "carry")
        self.weak, self._given = weak_leaves(initial), trees.flatten(initial)[0]

    def tree(self, values: Sequence[Array], array: Callable[[Array, bool], Any]) -> Tree:
        leaves = map(laid_out_as, map(array, values, self.weak), self._given)
        return trees.unflatten(self.structure, leaves)

    def result(self, outs: Sequence[Array]) -> tuple[Tree, list[Any]]:
        """The final state for the user, and the leaves that follow it."""
        state, rest = split(to_user(outs), len(self.values))
        return trees.unflatten(self.structure, state), rest

    def trace(
        self,
        function: Callable[..., Any],
        call: Callable[[Tree, Sequence[Array]], tuple[Tree, list[Array]]],
        others: Sequence[Array] = (),
    ) -> ClosedProgram:
        """Traces `call(state, other inputs) -> (state, other results)`, which runs `function`."""
        while True:
            with RecordingTrace(self.loop) as trace, watching_random_draws(function, self.loop):
                inputs = list(map(trace.new_input, [*self.values, *others]))
                state, rest = split(inputs, len(self.values))
                new, results = call(self.tree(state, private), rest)
                outs, weak = self._flat(new)
                closure = trace.finish([*outs, *results])
            if not self._adapt(list(map(Var.like, outs)), weak):
                self._require_same(outs, "dtype", "Give both one dtype, with .astype(...).")
                return closure

    def _flat(self, new: Tree) -> tuple[list[Array], list[bool]]:
        new = trees.ordered_like(new, self.structure)
        outs, structure = to_values(new, "carry")
        names = f"the carry that the body of {self.loop} returns", "the initial one"
        trees.require_same_structure(structure, self.structure, *names)
        fix = "Start from the shape that the body returns, and keep it the same at every step."
        self._require_same(outs, "shape", fix)
        weak = weak_leaves(new)
        return [
            settled(out, old.dtype) if is_number and adopts(out, old.dtype) else out
            for out, old, is_number in zip(outs, self.values, weak, strict=True)
        ], weak

    def _adapt(self, outs: Sequence[Var], weak: Sequence[bool]) -> bool:
        """Gives Python numbers the types that the body returns; says whether any changed."""
        has_changed = False
        for n, (out, old) in enumerate(zip(outs, self.values, strict=True)):
            is_same = weak[n] and out.dtype == old.dtype
            if self.weak[n] and not is_same and adopts(old, out.dtype):
                self.values[n], self.weak[n], has_changed = settled(old, out.dtype), weak[n], True
        return has_changed

    def _require_same(self, outs: Sequence[Array], attribute: str, fix: str) -> None:
        for n, (out, old) in enumerate(zip(outs, self.values, strict=True)):
            if getattr(out, attribute) != getattr(old, attribute):
                problem = (
                    f"has a {self.loop} whose body changes the {attribute} of "
                    f"{trees.paths(self.structure, 'carry')[n]}: it goes in as {spelled(old)} and "
                    f"comes out as {spelled(out)}"
                )
                raise StructureError(explain(problem, fix))


def spelled(value: Array) -> str:
    return f"{describe(value)} ({value.dtype}, shape {value.shape})"
