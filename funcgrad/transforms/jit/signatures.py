"""Sorts a call's arguments into traced leaves and a hashable signature of everything else."""

from __future__ import annotations

import enum
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.dispatch import is_weak
from funcgrad.arrays.traced_array import TracedArray, boxed
from funcgrad.compiler.xla.devices import is_device_array
from funcgrad.core import trees
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var, describe
from funcgrad.core.trace import current_trace, grad_enabled
from funcgrad.core.trees import Structure
from funcgrad.transforms.boundary.values import copies_in_order, is_array_like, read_only, to_value

_WEAK = {float: np.float64, int: np.int64, complex: np.complex128}


class Static:
    """A value that is part of the signature. `1`, `1.0` and `True` differ, as do 0.0 and -0.0."""

    __slots__ = ("key", "value")

    def __init__(self, value: Any) -> None:
        self.value = value
        self.key = _typed(value)
        try:
            hash(self.key)
        except TypeError:
            kind = "traced value" if type(value) is TracedArray else type(value).__name__
            problem = f"gives jit a {kind} that it can neither trace nor use as a static value"
            fix = (
                "A static argument must be hashable: use a tuple for a list, and leave arrays out "
                "of static_argnums. Register a class of arrays with "
                "funcgrad.tree.register_dataclass."
            )
            raise TypeError(explain(problem, fix)) from None

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return type(other) is Static and self.key == other.key

    def __repr__(self) -> str:
        return repr(self.value)


def _typed(value: Any) -> Any:
    if isinstance(value, tuple):
        return type(value), *map(_typed, value)
    is_float = type(value) is not TracedArray and isinstance(value, float | complex | np.inexact)
    return type(value), repr(value) if is_float else value


class Signature(NamedTuple):
    structure: Structure
    leaves: tuple[Hashable, ...]
    """For each leaf of `(args, kwargs)`: a `Static`, or (shape, dtype, is it weak, is it 0-d)."""
    grad_enabled: bool

    def types(self) -> list[Var]:
        return [Var(leaf[0], leaf[1]) for leaf in self.leaves if type(leaf) is tuple]

    def arguments(self, inputs: Sequence[Array], orders: Sequence[str]) -> tuple[Any, Any]:
        """What the function is given, from a trace's `inputs` and one call's `layouts`."""
        pairs = zip(inputs, orders, strict=True)

        def argument(leaf: Any) -> Any:
            if type(leaf) is Static:
                return leaf.value
            tracer, order = next(pairs)
            traced = read_only(tracer, leaf[2])
            traced._ordered = order == "C"
            if order == "F":
                traced._transposed = True
            return boxed(traced) if leaf[3] else traced

        return trees.unflatten(self.structure, map(argument, self.leaves))

    def difference(self, other: Signature) -> tuple[bool, str]:
        """Whether a static value changed, and what changed, in words."""
        if self.structure == other.structure:
            paths = trees.paths(self.structure)
            for path, new, old in zip(paths, self.leaves, other.leaves, strict=True):
                if new != old:
                    name = ("args" if path.startswith("[0]") else "kwargs") + path[3:]
                    return type(new) is Static, f"{name} changed from {_text(old)} to {_text(new)}"
        return False, "the structure of the arguments, or a static field in them, changed"


def layouts(values: Sequence[Array]) -> list[str]:
    """For each argument: "C", "F" for any other order of axes, or "" if it is not known."""
    is_outermost = current_trace.get() is None

    def layout(x: Array) -> str:
        is_plain = is_outermost and type(x) is np.ndarray
        return "C" if is_plain and x.flags.c_contiguous else "" if copies_in_order(x) else "F"

    return list(map(layout, values))


def _text(leaf: Any) -> str:
    return repr(leaf) if type(leaf) is Static else describe(Var(leaf[0], leaf[1]))


def static_parameters(
    function: Callable[..., Any], argnums: Any, argnames: Any
) -> tuple[frozenset[int], frozenset[str]]:
    """The static parameters both by position and by name, however they were given."""
    numbers = {argnums} if isinstance(argnums, int) else set(argnums or ())
    names = {argnames} if isinstance(argnames, str) else set(argnames or ())
    try:
        parameters = (
            list(inspect.signature(function).parameters.values()) if numbers | names else []
        )
    except (TypeError, ValueError):
        return frozenset(numbers), frozenset(names)
    kinds = {parameter.kind for parameter in parameters}
    positional = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    unknown: set[Any] = set()
    if inspect.Parameter.VAR_KEYWORD not in kinds:
        unknown |= names - {parameter.name for parameter in parameters}
    if inspect.Parameter.VAR_POSITIONAL not in kinds:
        unknown |= {n for n in numbers if not -len(positional) <= n < len(positional)}
        numbers = {n % len(positional) for n in numbers - unknown}
    if unknown:
        problem = f"makes {unknown.pop()!r} static, but the function has no such parameter"
        raise ValueError(explain(problem, "Check static_argnums and static_argnames."))
    for place, name in enumerate(positional):
        if place in numbers or name in names:
            numbers.add(place)
            names.add(name)
    return frozenset(numbers), frozenset(names)


def sort_arguments(
    args: Sequence[Any],
    kwargs: dict[str, Any],
    numbers: frozenset[int],
    names: frozenset[str],
    on_device: bool = False,
) -> tuple[Signature, list[Array]]:
    if numbers:
        args = tuple(
            Static(x) if n in numbers or n - len(args) in numbers else x for n, x in enumerate(args)
        )
    if names:
        kwargs = {name: Static(x) if name in names else x for name, x in kwargs.items()}
    leaves, structure = trees.flatten_in_order((args, kwargs))
    parts: list[Hashable] = []
    values, is_outermost = [], current_trace.get() is None
    for leaf in leaves:
        kind = type(leaf)
        if kind is np.ndarray and (dtype := leaf.dtype).isbuiltin == 1 and dtype.kind in "biufc":
            values.append(leaf if is_outermost else to_value(leaf))
            parts.append((shape := leaf.shape, dtype, False, not shape))
        elif kind in _WEAK:
            if kind is int and not -(2**63) <= leaf < 2**63:
                problem = f"gives jit the integer {leaf}, which does not fit in 64 bits"
                raise OverflowError(explain(problem, "Make it a float, or a static argument."))
            values.append(value := _WEAK[kind](leaf))
            parts.append(((), value.dtype, True, False))
        elif on_device and is_outermost and is_device_array(leaf):
            values.append(leaf)
            parts.append((leaf.shape, leaf.dtype, False, False))
        elif kind is Static or kind is bool or not _is_data(leaf):
            parts.append(leaf if kind is Static else Static(leaf))
        else:
            values.append(value := to_value(leaf, "an argument"))
            is_0d = not value.shape and isinstance(leaf, np.ndarray)
            parts.append((value.shape, value.dtype, is_weak(leaf), is_0d))
    return Signature(structure, tuple(parts), grad_enabled.get()), values


def _is_data(leaf: Any) -> bool:
    return is_array_like(leaf) and not isinstance(leaf, enum.Enum)
