"""`@implements`: registers a composite as the meaning of a NumPy or SciPy function on tracers.

A composite is plain NumPy code on immutable arrays. Its annotations say what to convert first:

- `Array` and `Array | None`: made an array, from a number or nested lists if need be;
- `Sequence[Array]`: a list of arrays;
- `Operand`: the same as `Array`, except that Python numbers stay as they are, and so stay weak.

`out=` is handled by the caller. Declare `out: None = None` only to keep later positions right.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from funcgrad.core.dispatch import IMPLEMENTATIONS, REFUSALS, qualified_name
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.primitives.casts import PYTHON_NUMBERS
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import asarray, holds_tracer

Operand: TypeAlias = Any
Function = TypeVar("Function", bound=Callable[..., Any])

_NOT_GIVEN = np._NoValue  # type: ignore[attr-defined]
_CONVERSIONS: dict[str, Callable[[Any], Any]] = {
    "Array": asarray,
    "Sequence[Array]": lambda arrays: list(map(asarray, arrays)),
    "Operand": lambda x: x if type(x) in PYTHON_NUMBERS else asarray(x),
}


class Traits(NamedTuple):
    """How a function treats memory, which only the user's mutable arrays need to know."""

    view: bool = False
    """NumPy's result may share memory with the first argument."""
    passes: bool = False
    """Where the composite returns its first argument, so does NumPy, and not a copy."""
    views_each: Callable[..., bool] | None = None
    """From the keyword arguments, whether each of NumPy's results is a view of its argument."""
    mutates: bool = False
    """NumPy overwrites the first argument. The composite returns its new contents."""
    ordered: bool = False
    """NumPy's result is in C order whenever its arguments are."""
    raw: bool = False
    """It is given the user's values as they are, and runs in any trace, even on plain input."""
    separately: bool = False
    """Given several arrays, it treats each alone and returns a tuple."""
    stepwise: bool = False
    """Its result has no derivative, so NumPy computes it wherever the values are known."""
    squared: Callable[..., Any] | None = None
    """From the same arguments, a smooth form of `result ** 2`, or None where there is none."""
    names: tuple[str, ...] = ()
    operands: frozenset[str] = frozenset()
    takes_one: bool = False
    """It starts with an array, and of the above is at most `ordered`, `passes` or a `view`."""
    settings: frozenset[str] = frozenset()
    """Its parameters, such as `axis`, for which a Python integer needs no conversion."""


TRAITS: dict[Any, Traits] = {}

CONSTRUCTORS: set[Any] = set()
"""Functions whose results, of any numeric dtype, are writable arrays inside a trace, even from
plain arguments. NumPy's other functions give such arrays where the dtype is inexact."""


def implements(*originals: Any, **traits: Any) -> Callable[[Function], Function]:
    def register(composite: Function) -> Function:
        code, notes = composite.__code__, composite.__annotations__
        names = code.co_varnames[hasattr(composite, "__self__") : code.co_argcount]
        kinds = {name: str(note).removesuffix(" | None") for name, note in notes.items()}
        by_name = {name: _CONVERSIONS[kind] for name, kind in kinds.items() if kind in _CONVERSIONS}
        by_place = [by_name.get(name) for name in names]
        starred = code.co_varnames[code.co_argcount + code.co_kwonlyargcount :][:1]
        for_rest = by_name.get(starred[0]) if code.co_flags & 4 else None
        is_stepwise = traits.get("stepwise", False)

        @functools.wraps(composite)
        def converted(*args: Any, **kwargs: Any) -> Any:
            if kwargs:
                _drop_neutral_options(kwargs)
            if is_stepwise:
                args, kwargs = detached(args), {name: detached(x) for name, x in kwargs.items()}
                if not holds_tracer([args, *kwargs.values()]):
                    return originals[0](*args, **kwargs)
            conversions = by_place + [for_rest] * (len(args) - len(by_place))
            values = [
                convert(x) if convert and x is not None else x
                for x, convert in zip(args, conversions, strict=False)
            ]
            for name, x in kwargs.items():
                if name in by_name and x is not None:
                    kwargs[name] = by_name[name](x)
            try:
                return composite(*values, **kwargs)
            except TypeError as error:
                if error.__traceback__ and error.__traceback__.tb_next is None:
                    raise _bad_arguments(originals[0], error) from None
                raise

        operands = frozenset(name for name, kind in kinds.items() if kind == "Operand")
        takes_one = by_place[:1] == [asarray] and traits.keys() <= {"ordered", "passes", "view"}
        settings = frozenset(names).difference(by_name, ["out", "order", "like", "device"])
        parameters: Any = {"names": names, "operands": operands, "settings": settings}
        converted.bare = composite  # type: ignore[attr-defined]
        for original in originals:
            IMPLEMENTATIONS[original] = converted
            TRAITS[original] = Traits(**traits, **parameters, takes_one=takes_one)
        return converted  # type: ignore[return-value]

    return register


def _drop_neutral_options(options: dict[str, Any]) -> None:
    """Removes what changes no result: NumPy's mark for "not given", and the only device."""
    for name, value in list(options.items()):
        is_cpu = name == "device" and value in (None, "cpu")
        if value is _NOT_GIVEN or is_cpu or name == "like":
            del options[name]


def detached(value: Any) -> Any:
    """An argument without its derivatives. Under `grad` alone, that leaves plain arrays."""
    if type(value) in (list, tuple):
        return type(value)(map(detached, value))
    return stop_gradient(value) if isinstance(value, Tracer) else value


def static(value: Any, what: str) -> Any:
    """The plain value of an argument on which the result's shape depends."""
    if type(value) in (list, tuple):
        return type(value)(static(item, what) for item in value)
    fix = "The result's shape depends on that value. Make it static, or leave jit and vmap out."
    return concrete(value, f"needs the {what}", fix)


def refuses(*originals: Any, advice: str) -> None:
    """Records that these functions cannot take traced values, and what to do instead."""
    REFUSALS.update(dict.fromkeys(originals, advice))


def unsupported_option(
    function: Any, option: str, fix: str = "Leave that option out."
) -> Exception:
    problem = f"calls {qualified_name(function)} with {option}, which traced values do not support"
    return UnsupportedError(explain(problem, fix))


def _bad_arguments(function: Any, error: TypeError) -> Exception:
    reason = str(error).partition("() ")[2]
    problem = f"calls {qualified_name(function)} on traced values, where it {reason}"
    return UnsupportedError(explain(problem, "Check the arguments, or leave that option out."))


def normalize_axis(axis: Any, ndim: int) -> int:
    return int(np.lib.array_utils.normalize_axis_index(axis, ndim))


def normalize_axes(axis: Any, ndim: int) -> tuple[int, ...]:
    """Sorted, non-negative axes from None (all of them), an integer or a tuple."""
    if axis is None:
        return (0,) if ndim == 1 else tuple(range(ndim))
    if type(axis) is int and -ndim <= axis < ndim:
        return (axis % ndim,)
    return tuple(sorted(np.lib.array_utils.normalize_axis_tuple(axis, ndim)))
