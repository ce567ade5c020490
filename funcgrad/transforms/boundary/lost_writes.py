"""Warns of a write to a container argument, which under `jit` changes only a copy."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core import trees
from funcgrad.core.errors import explain
from funcgrad.core.ir import Program
from funcgrad.core.recording import RecordedTracer
from funcgrad.transforms.boundary.values import argument_paths


class ArgumentContainers:
    """The containers that a traced function is given, and what they held before it ran."""

    def __init__(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        self._function, self._args, self._kwargs = function, args, kwargs
        self.nodes = trees.nodes([*args, *kwargs.values()])[1:]
        self._before = self._leaves() if self.nodes else {}

    def _leaves(self) -> dict[tuple[Any, ...], Any]:
        leaves, structure = trees.flatten_in_order((self._args, self._kwargs))
        return dict(zip(structure.paths(), leaves, strict=True))

    def _name(self, path: tuple[Any, ...]) -> str:
        leaves = list(self._leaves())
        return argument_paths(self._function, self._args, self._kwargs)[leaves.index(path)]

    def warn_of_lost_writes(self, result: Any, program: Program) -> None:
        """`program` is pruned, so what it does not mention reaches no result."""
        if not self.nodes:
            return
        written = {path: x for path, x in self._leaves().items() if x is not self._before.get(path)}
        if not written:
            return
        returned = set(map(id, results := trees.flatten(result)[0]))
        used = {
            id(x)
            for each in (program.outputs, *(e.inputs for e in program.equations))
            for x in each
        }
        for path, leaf in written.items():
            value = leaf._value if type(leaf) is TracedArray else leaf
            # What became of a constant cannot be told, unless there is no result at all.
            is_used = id(value.var) in used if type(value) is RecordedTracer else bool(results)
            if not is_used and id(leaf) not in returned:
                problem = f"calls a jitted function whose write to {self._name(path)} is lost"
                fix = (
                    "Under jit, containers are copies. Return the new value, and store it outside."
                )
                warnings.warn(explain(problem, fix), stacklevel=5)
                return
