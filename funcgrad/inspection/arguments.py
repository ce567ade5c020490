"""The arguments of an inspected call, as named flat values."""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core import trees
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.trace import current_trace
from funcgrad.core.trees import Structure, Tree
from funcgrad.transforms.boundary.values import (
    argument_paths,
    is_array_like,
    private,
    to_value,
    to_values,
)


def require_untraced(tool: str) -> None:
    if (trace := current_trace.get()) is not None:
        fix = f"Put {tool} outermost and give it the transformed function."
        raise UnsupportedError(explain(f"calls {tool} inside {trace.name}", fix))


class Arguments:
    """Arrays and floats are data. Python's integers are counts and sizes, and objects such as data
    frames have methods of their own, so both pass through, unless no argument is floating: then
    they stand for floats and arrays, as they do for `grad`. Those in `fixed` pass through too."""

    def __init__(
        self,
        function: Callable[..., Any],
        args: Sequence[Any],
        kwargs: dict[str, Any],
        fixed: Sequence[Any] = (),
    ) -> None:
        self.function = function
        self._leaves, self._structure = trees.flatten_in_order((*args, *kwargs.values()))
        self._keywords = list(kwargs)
        held = set(map(id, fixed))
        free = {n: x for n, x in enumerate(self._leaves) if id(x) not in held}
        data = {n: np.array(to_value(x)) for n, x in free.items() if _is_data(x)}
        if not any(value.dtype.kind in "fc" for value in data.values()):
            data |= {n: _stand_in(x) for n, x in free.items() if _can_stand_in(x)}
        self._places = sorted(data)
        self.values: list[Array] = [data[n][()] for n in self._places]
        self.weak = [type(self._leaves[n]) in (int, float, complex) for n in self._places]
        names = argument_paths(function, args, kwargs)
        self.names = [names[n] for n in self._places]

    def call(self, values: Sequence[Array]) -> Any:
        """The function's result with `values` for its data. It may write to what it is given."""
        leaves = list(self._leaves)
        for place, value, weak in zip(self._places, values, self.weak, strict=True):
            # A plain Python float would raise at 1 / 0, where a traced one gives infinity.
            stays_weak = weak and (self._meets_narrower or not isinstance(value, np.generic))
            leaves[place] = private(
                value.view() if type(value) is np.ndarray else value, stays_weak
            )
        parts = self._structure.unflatten(leaves)
        count = len(parts) - len(self._keywords)
        keywords = dict(zip(self._keywords, parts[count:], strict=True))
        return self.function(*parts[:count], **keywords)

    @property
    def _meets_narrower(self) -> bool:
        return any(x.dtype.char in "efF" for x in self.values)


def _is_data(leaf: Any) -> bool:
    is_array = isinstance(leaf, np.ndarray | np.generic | TracedArray | float | complex)
    return is_array and not isinstance(leaf, enum.Enum) and np.asarray(leaf).dtype.kind in "biufc"


def _can_stand_in(leaf: Any) -> bool:
    return type(leaf) is int or (is_array_like(leaf) and np.asarray(leaf).dtype.kind in "fc")


def _stand_in(leaf: Any) -> Array:
    return np.array(float(leaf) if type(leaf) is int else to_value(leaf))


def numeric_results(result: Tree) -> tuple[list[Array], list[str], Structure]:
    """The leaves of a result, their names and its structure. Strings in it count as None."""
    leaves, structure = trees.flatten(result)
    numeric = [None if isinstance(leaf, str | bytes) else leaf for leaf in leaves]
    values, structure = to_values(trees.unflatten(structure, numeric), "result")
    return values, trees.paths(structure, "result"), structure
