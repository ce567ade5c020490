"""The user's function as one from arrays to a list of arrays, and the transforms of such functions.

Another library differentiates or maps a flat function by calling a second one that is made here,
and so to any order.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.ir import Array, Program
from funcgrad.core.trace import about_to_call, current_trace
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.operands import Flags
from funcgrad.interpreters.programs import Function, staged, with_lanes
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.shapes import move_axis
from funcgrad.transforms.boundary.values import is_plain, private, to_value
from funcgrad.transforms.derivatives.arguments import filled
from funcgrad.transforms.grad_mode import with_grad
from funcgrad.transforms.jit.jitted import jit

Flatten = Callable[[Any], tuple[list[Any], Any]]
"""From a tree to its leaves, and a structure that has the method `unflatten`."""


def chosen(values: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    return [value for value, flag in zip(values, flags, strict=True) if flag]


def spread(values: Sequence[Any], flags: Sequence[bool]) -> list[Any]:
    """Undoes `chosen`, with None in the gaps."""
    rest = iter(values)
    return [next(rest) if flag else None for flag in flags]


class FlatCall:
    """One call of `function`, as a function of some leaves of its arguments, the `operands`."""

    def __init__(
        self,
        function: Callable[..., Any],
        arguments: tuple[Sequence[Any], dict[str, Any]],
        flatten: Flatten,
        is_operand: Callable[[Any], bool],
    ) -> None:
        self._function, self._flatten = function, flatten
        leaves, self._structure = flatten(arguments)
        self._flags = list(map(is_operand, leaves))
        self._others = [None if flag else x for x, flag in zip(leaves, self._flags, strict=True)]
        self.operands = chosen(leaves, self._flags)
        self.weak = [False] * len(self.operands)
        """Which operands stand for Python numbers."""

    def __call__(self, *values: Array) -> list[Array]:
        if is_traced := current_trace.get() is not None:
            values = tuple(map(private, values, self.weak))
        pairs = zip(spread(values, self._flags), self._others, strict=True)
        args, kwargs = self._structure.unflatten([y if x is None else x for x, y in pairs])
        about_to_call(self._function, args, kwargs)
        leaves, self.result_structure = self._flatten(with_grad(self._function, *args, **kwargs))
        return [x if is_plain(x) and not is_traced else to_value(x, "a result") for x in leaves]


def program_of(function: Function, likes: Sequence[Array]) -> Program:
    """Traced by `jit`, with its limits and warnings, but from shapes and dtypes alone."""

    def on_values(*arrays: Any) -> Sequence[Array]:
        return list(map(private, function(*map(to_value, arrays))))

    return staged(lambda *xs: list(map(to_value, jit(on_values)(*map(private, xs)))), likes)


def pushed(function: Function, given: Flags, wanted: Flags) -> Function:
    """From the operands and then the `given` tangents, to the `wanted` results' tangents."""

    def tangents_of(*arrays: Array) -> list[Array]:
        operands, tangents = arrays[: len(given)], spread(arrays[len(given) :], given)
        results, found = push_forward(function, operands, tangents)
        return chosen(filled(found, results), wanted)

    return tangents_of


def pulled(function: Function, wanted: Flags, given: Flags) -> Function:
    """From the operands and then the `given` results' cotangents, to the `wanted` operands'."""

    def cotangents_of(*arrays: Array) -> list[Array]:
        operands, cotangents = arrays[: len(wanted)], spread(arrays[len(wanted) :], given)
        pullback = pull_back(function, operands, wanted)[1]
        return chosen(filled(pullback(cotangents), operands), wanted)

    return cotangents_of


def mapped(function: Function, size: int, axes: Sequence[int | None]) -> Function:
    """Over these axes of the operands. Every result has the mapped axis first."""

    def over_examples(*arrays: Array) -> list[Array]:
        pairs = zip(arrays, axes, strict=True)
        operands = [x if axis is None else move_axis(x, axis, 0) for x, axis in pairs]
        flags = [axis is not None for axis in axes]
        results, have = map_leading_axis(function, size, operands, flags)
        return with_lanes(size, results, have, (True,) * len(results))

    return over_examples
