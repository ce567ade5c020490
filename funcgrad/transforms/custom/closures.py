"""What a rule reads from the functions around it, noted at the call because it runs later."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Sequence
from types import CodeType, FunctionType
from typing import Any

from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.core import trees
from funcgrad.core.tracer import Tracer
from funcgrad.transforms.boundary.free_variables import FreeVariables
from funcgrad.transforms.custom.isolation import is_within_reach


@functools.lru_cache(maxsize=4096)
def _assigned_names(code: CodeType) -> frozenset[str]:
    """The variables of enclosing functions that `code` rebinds, through `nonlocal`."""
    names = {op.argval for op in dis.get_instructions(code) if op.opname == "STORE_DEREF"}
    inner = [_assigned_names(const) for const in code.co_consts if isinstance(const, CodeType)]
    return frozenset(names.union(*inner).intersection(code.co_freevars))


class Closure:
    def __init__(self, rules: Sequence[Callable[..., Any]], body: Callable[..., Any]) -> None:
        self._free = FreeVariables(*rules)
        self.variables = list(self._free.values())
        self._functions = [body, *rules]

    def tracers(self) -> list[Tracer]:
        """The traced values that the rules can reach by name, each once."""
        found = {}
        for _, _, value in self._free.cells:
            for leaf in trees.flatten(value)[0]:
                if type(leaf) is TracedArray and isinstance(tracer := contents(leaf), Tracer):
                    found[id(tracer)] = tracer
        return list(filter(is_within_reach, found.values()))

    def rebound(self) -> str | None:
        """A variable that has changed since the call, other than by these functions themselves."""
        if self._free.rebound() is None:
            return None
        functions = [*self._functions, *(value for _, value in self.variables)]
        own = set().union(
            *[_assigned_names(f.__code__) for f in functions if type(f) is FunctionType]
        )
        self._free.cells = [entry for entry in self._free.cells if entry[1] not in own]
        return self._free.rebound()
