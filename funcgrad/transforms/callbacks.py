"""`callback` and `debug_print`: Python code that runs on plain arrays each time a program runs."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from funcgrad.core import trees
from funcgrad.core.errors import StructureError, UnsupportedError, explain
from funcgrad.core.ir import Array, Var, describe
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import fingerprint
from funcgrad.core.sources import attributed_to
from funcgrad.core.trace import untraced
from funcgrad.core.trees import Structure, Tree
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.boundary.cache_keys import live_key
from funcgrad.transforms.boundary.partition import Outline, outlined
from funcgrad.transforms.boundary.values import (
    function_name,
    require_function,
    to_user,
    to_value,
    to_values,
)
from funcgrad.transforms.boundary.watches import note_callback


@dataclasses.dataclass(frozen=True, eq=False)
class PythonCall:
    """A flat, checked form of `function`, run once for each example of the `vmap`s around it."""

    function: Callable[..., Any]
    arguments: Outline
    structure: Structure
    types: tuple[Var, ...]
    """Of one example's results."""
    maps: tuple[tuple[int, tuple[bool, ...]], ...] = ()
    """For each `vmap`, outermost first: its size, and which operands it maps."""

    @functools.cached_property
    def _key(self) -> Hashable:
        held = live_key((self.function, self.arguments.leaves))
        return held, self.arguments.structure, self.structure, fingerprint(self.types), self.maps

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return type(other) is PythonCall and self._key == other._key

    def __repr__(self) -> str:
        return function_name(self.function)

    @property
    def sizes(self) -> tuple[int, ...]:
        return tuple(size for size, _ in self.maps)

    def stacked_types(self) -> list[Var]:
        return [Var(self.sizes + like.shape, like.dtype) for like in self.types]

    def run(self, operands: Sequence[Array]) -> list[Array]:
        outs = [np.empty(like.shape, like.dtype) for like in self.stacked_types()]
        with untraced():
            for example in np.ndindex(self.sizes):
                values = [self._pick(x, n, example) for n, x in enumerate(operands)]
                args, kwargs = self.arguments.fill(values, _plain_copy)
                with attributed_to(None):
                    result = self.function(*args, **kwargs)
                for out, value in zip(outs, self._checked(result), strict=True):
                    out[example] = value
        return [out if out.shape else out[()] for out in outs]

    def _pick(self, operand: Array, place: int, example: tuple[int, ...]) -> Array:
        pairs = zip(example, self.maps, strict=True)
        return operand[tuple(index for index, (_, mapped) in pairs if mapped[place])]

    def _checked(self, result: Tree) -> list[Array]:
        if not self.types:
            return []
        values, structure = to_values(trees.ordered_like(result, self.structure), f"{self}(...)")
        trees.require_same_structure(
            structure, self.structure, f"the result of {self}", "result_like"
        )
        for n, (value, like) in enumerate(zip(values, self.types, strict=True)):
            if value.shape != like.shape or not _fits(value, like.dtype):
                problem = (
                    f"calls back to {self}, which gives {trees.paths(structure, 'result')[n]} as "
                    f"{describe(value)} where result_like promises {describe(like)}"
                )
                raise StructureError(explain(problem, "Make the two agree."))
        return values


def _fits(value: Array, dtype: np.dtype[Any]) -> bool:
    """A float may be rounded on its way into `dtype`, but an integer may not wrap around."""
    if value.dtype != dtype and value.dtype.kind in "iu" and dtype.kind in "iu":
        return bool((value.astype(dtype) == value).all())
    return np.can_cast(value.dtype, dtype, "same_kind")


def _plain_copy(value: Array, weak: bool) -> Any:
    """The function may keep what it is given, and compiled code reuses its memory."""
    return value.item() if weak else np.array(value) if value.shape else value


def _calling_python(name: str) -> Primitive:
    def batch(size: int, mapped: Sequence[bool], *operands: Array, call: PythonCall) -> Any:
        wider = dataclasses.replace(call, maps=((size, tuple(mapped)), *call.maps))
        return primitive(*operands, call=wider), [True] * len(call.types)

    primitive = Primitive(
        name,
        lambda *operands, call: call.run(operands),
        lambda *_, call: call.stacked_types(),
        batch=batch,
        multiple=True,
        effect=True,
    )
    return primitive


def _no_derivative(*_: Any, call: PythonCall) -> Any:
    problem = f"needs the derivative of a callback to {call}, whose code is hidden from funcgrad"
    fix = (
        "Call it inside a function with a rule (funcgrad.custom_jvp or custom_vjp), or apply "
        "funcgrad.stop_gradient to its arguments if no derivative should pass through it."
    )
    raise UnsupportedError(explain(problem, fix))


callback_primitive = _calling_python("callback")
callback_primitive.jvp = callback_primitive.vjp = _no_derivative

print_primitive = _calling_python("debug_print")


def _type_of(leaf: Any) -> Var:
    if hasattr(leaf, "shape") and isinstance(getattr(leaf, "dtype", None), np.dtype):
        return Var.like(leaf) if leaf.dtype.kind in "biufc" else to_value(leaf, "result_like")
    return Var.like(asarray(to_value(leaf, "result_like")))


def _call(primitive: Primitive, f: Any, result_like: Tree, arguments: Tree) -> Tree:
    outline, values = outlined(arguments)
    leaves, structure = trees.flatten(result_like)
    call = PythonCall(f, outline, structure, tuple(map(_type_of, leaves)))
    return trees.unflatten(structure, to_user(primitive(*values, call=call)))


def callback(f: Callable[..., Any], result_like: Tree, /, *args: Any, **kwargs: Any) -> Tree:
    """`f(*args, **kwargs)` on plain arrays, called when the program runs, also from compiled code.

    Under `vmap`, `f` is called for each example. It has no derivative until a custom rule gives it
    one.

    Args:
        f: Any Python function.
        result_like: A pytree with the shapes and dtypes of the result, or None to ignore it.
        *args: The arguments of `f`.
        **kwargs: Its keyword arguments.

    Examples:
        >>> import math
        >>> fg.vmap(lambda n: fg.callback(math.factorial, 0, n))(np.array([3, 5]))
        array([  6, 120])
    """
    note_callback()
    require_function(f, "callback")
    return _call(callback_primitive, f, result_like, (args, kwargs))


def print_later(report: Callable[..., Any], *values: Any) -> None:
    """Has the program call `report` with plain values, for its output alone."""
    _call(print_primitive, report, None, (values, {}))


def _print(format: str, /, *values: Any, **named: Any) -> None:
    print(format.format(*values, **named))


def debug_print(format: str, /, *values: Any, **named: Any) -> None:
    """Prints `format.format(*values, **named)` each time the program runs, for each example.

    Args:
        format: A string with fields, as for `str.format`.
        *values: For its numbered fields.
        **named: For its named fields.

    Examples:
        >>> fg.vmap(lambda x: fg.debug_print("x = {}", x))(np.array([1.0, 2.0]))
        x = 1.0
        x = 2.0
    """
    if not isinstance(format, str):
        problem = f"gives debug_print a {type(format).__name__} where its format belongs"
        raise TypeError(explain(problem, 'Write debug_print("x = {}", x).'))
    _call(print_primitive, _print, None, ((format, *values), named))
