"""The edge of a transform: pytrees and traced arrays outside, flat immutable values inside."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from funcgrad.arrays.traced_array import (
    TracedArray,
    contents,
    is_ordered,
    new_traced_array,
    snapshot,
    unwrap,
    wrap,
)
from funcgrad.arrays.views import View
from funcgrad.core import trees
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.ownership import is_private_buffer
from funcgrad.core.trace import check_alive, current_trace
from funcgrad.core.tracer import Tracer
from funcgrad.core.trees import Structure, Tree
from funcgrad.primitives.shapes import asarray

Function = TypeVar("Function", bound=Callable[..., Any])


def is_array_like(leaf: Any) -> bool:
    """Whether a leaf is data, unlike a string or a function."""
    if isinstance(leaf, str | bytes):
        return False
    return isinstance(leaf, int | float | complex) or hasattr(type(leaf), "__array__")


def is_plain(leaf: Any) -> bool:
    """Whether a leaf is an ordinary array of numbers, through which someone could write."""
    return type(leaf) is np.ndarray and leaf.dtype.kind in "biufc"


def to_value(leaf: Any, name: str | Callable[[], str] = "a value") -> Array:
    """A leaf as an immutable array. `name` says which, if it turns out not to be numeric."""
    if type(leaf) is np.ndarray and leaf.dtype.kind == "f":
        return snapshot(leaf)
    if type(leaf) is TracedArray and isinstance(tracer := contents(leaf), Tracer):
        check_alive(tracer)
        return tracer
    is_data = type(leaf) is TracedArray or type(leaf) is np.ndarray or is_array_like(leaf)
    value = asarray(unwrap(leaf)) if is_data else None
    if value is None or value.dtype.kind not in "biufc":
        kind = type(leaf).__name__ if value is None else f"array of dtype {value.dtype}"
        problem = (
            f"gives a {kind} as {name() if callable(name) else name}, where numbers are needed"
        )
        fix = (
            "Use arrays and numbers, in tuples, lists and dicts or in classes registered with "
            "funcgrad.tree.register_dataclass."
        )
        raise TypeError(explain(problem, fix))
    check_alive(value)
    return value


def to_values(tree: Tree, name: str) -> tuple[list[Array], Structure]:
    """The leaves of `tree` as immutable arrays. Call it inside the trace that will use them."""
    leaves, structure = trees.flatten(tree)
    if structure is trees.LEAF or structure.is_leaf():
        return [to_value(tree, name)], structure
    return [
        to_value(leaf, lambda n=n: trees.paths(structure, name)[n])  # type: ignore[misc]
        for n, leaf in enumerate(leaves)
    ], structure


def private(value: Array, weak: bool = False) -> Any:
    """An argument that the user's function may write to: a copy of its own."""
    if not isinstance(value, Tracer):
        return wrap(value, weak, ordered=True)
    return new_traced_array(value, current_trace.get(), weak, ordered=True)


def laid_out_as(argument: Any, given: Any) -> Any:
    """A new `argument`, in the order of axes that it was `given` in."""
    if type(argument) is TracedArray and argument.ndim > 1 and not copies_in_order(given):
        argument._ordered, argument._transposed = False, True
    return argument


def copies_in_order(leaf: Any) -> bool:
    """Whether NumPy's copy of an argument would be in C order. An unknown layout counts as that."""
    if type(leaf) is TracedArray:
        is_rearranged = type(leaf._view) is View and leaf._view.key is None
        return is_ordered(leaf) or not (is_rearranged or hasattr(leaf, "_transposed"))
    if not isinstance(leaf, np.ndarray) or leaf.flags.c_contiguous:
        return True
    steps = [
        abs(step) for step, size in zip(leaf.strides, leaf.shape, strict=True) if step and size > 1
    ]
    return steps == sorted(steps, reverse=True)


def read_only(value: Array, weak: bool = False) -> Any:
    """An argument to which a write would have to reach the caller, and so is refused."""
    return (
        new_traced_array(value, None, weak) if isinstance(value, Tracer) or value.shape else value
    )


def to_user(values: Sequence[Array]) -> list[Any]:
    """Results: traced arrays inside a trace, and outside one, arrays with memory of their own.

    Snapshots of arguments and constants are read-only, so they are among what gets copied.
    """
    if current_trace.get() is not None:
        return [wrap(value, ordered=True) for value in values]
    results, seen = [], set()
    for value in values:
        if type(value) is not np.ndarray:
            check_alive(value)
        if not value.shape:
            value = value[()]
        elif id(value) in seen or not is_private_buffer(value):
            value = np.array(value, order="C")
        seen.add(id(value))
        results.append(value)
    return results


def shared(value: Array) -> Array:
    """Marks a result that a tape also holds, so that `to_user` copies it."""
    return value.view() if type(value) is np.ndarray else value


def map_arrays(function: Callable[[Array], Array], tree: Tree) -> Callable[[], Tree]:
    """Takes `function` of the contents of each array now, and hands the tree to the user later."""
    leaves, structure = trees.flatten(tree)
    places = [n for n, leaf in enumerate(leaves) if type(leaf) is TracedArray or is_plain(leaf)]
    values = [shared(function(unwrap(leaves[n]))) for n in places]

    def finish() -> Tree:
        for place, result in zip(places, to_user(values), strict=True):
            leaves[place] = result
        return trees.unflatten(structure, leaves)

    return finish


def positions(argnums: int | Sequence[int], count: int, name: str = "argnums") -> list[int]:
    if type(argnums) is int and 0 <= argnums < count:
        return [argnums]
    numbers = list(argnums) if isinstance(argnums, Iterable) else [argnums]
    if not all(isinstance(number, int | np.integer) for number in numbers):
        problem = f"gives {name}={argnums!r}"
        raise TypeError(explain(problem, "Give an argument's position, or a tuple of positions."))
    places = [int(number) % count for number in numbers if -count <= number < count]
    if len(set(places)) != len(numbers):
        problem = f"passes {count} positional argument(s), but {name} is {argnums}"
        fix = f"Name each argument once in {name}, and pass those arguments by position."
        raise StructureError(explain(problem, fix))
    return places


def function_name(function: Any) -> str:
    return getattr(function, "__name__", None) or type(function).__name__


def argument_paths(function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> list[str]:
    """How `function` would spell each leaf of its arguments, such as `params['w']`."""
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [p.name for p in parameters if p.kind <= p.POSITIONAL_OR_KEYWORD]
    named = [(names[n] if n < len(names) else f"args[{n}]", x) for n, x in enumerate(args)]
    return [
        path
        for name, value in (*named, *kwargs.items())
        for path in trees.paths(trees.flatten_in_order(value)[1], name)
    ]


def require_function(function: Any, construct: str) -> None:
    if not callable(function):
        problem = f"gives {construct} a {function.__class__.__name__} where it needs a function"
        raise TypeError(explain(problem, "Pass the function itself, and not the result of a call."))


def named_after(function: Callable[..., Any], transform: str) -> Callable[[Function], Function]:
    """Like `functools.wraps`, but leaves behind attributes such as a jitted function's `lower`."""
    if not callable(function):
        problem = f"gives {transform} a {function.__class__.__name__}, which is not a function"
        raise TypeError(explain(problem, f"Write {transform}(f)(x), and not {transform}(f(x))."))
    return functools.wraps(function, updated=())  # type: ignore[return-value]
