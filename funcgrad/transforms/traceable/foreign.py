"""Calls of code that is not followed: compiled code, the standard library, and funcgrad itself."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import warnings
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, refusals
from funcgrad.core.dispatch import PANDAS_ADVICE, qualified_name
from funcgrad.core.errors import TracerConversionError, advice_for, explain
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.forwarding import forwarded_function
from funcgrad.transforms.jit.paths import pinned
from funcgrad.transforms.traceable.calls import (
    BY_HOME,
    callee,
    followed,
    is_users_callable,
    with_followed_inside,
)
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, mark_if_new
from funcgrad.transforms.traceable.shadows import Deferred, current, mapped, ordinary
from funcgrad.transforms.traceable.swaps import Home, home_of

_ADVICE = (
    "Write that step with NumPy and SciPy, or give it a derivative with funcgrad.custom_jvp. If "
    "none should pass through it, apply funcgrad.stop_gradient to its arguments."
)
_SOURCE_ADVICE = (
    "traceable needs a function's source, as it was when the function was defined. Keep it in a "
    "file or a notebook, and restart or reload after editing that file."
)

_NUMBER = re.compile(r"\d+\.?\d*(?:[eE][-+]?\d+)?")
_PARSERS = "Decimal", "Fraction", "loads", "literal_eval", "mpf", "sympify", "parse_expr"

TEXT: dict[str, Callable[..., Any]] = {}
"""How a traced value that is not known gets into a text, and out again. See `control.output`."""


def holds_traced(value: Any, book: Journal, depth: int = 0) -> bool:
    """Whether there is a traced array in `value`, looking `depth` levels into other objects."""
    found = []

    def look(item: Any) -> Any:
        kind = type(current(item, book))
        if kind is TracedArray or issubclass(kind, Deferred):
            found.append(item)
        elif depth and not found and not issubclass(kind, type | type(sys) | np.ndarray):
            inside = getattr(item, "__dict__", None)
            if is_users_callable(item) or (inside and holds_traced(inside, book, depth - 1)):
                found.append(item)
        return item

    mapped(look, value)
    return bool(found)


def holds_callback(value: Any) -> bool:
    found: list[bool] = []
    mapped(lambda x: found.append(is_users_callable(x)) or x, value)  # type: ignore[func-returns-value]
    return any(found)


def plain_where_possible(value: Any, floats: bool = True) -> Any:
    """`value` with NumPy's own arrays for the traced ones that have no derivative."""

    def change(item: Any) -> Any:
        if type(item) is not TracedArray:
            return item
        found: Any = contents(item)
        if isinstance(found, Tracer) and (found := pinned(found, floats)) is None:
            return item
        is_array = isinstance(item, np.ndarray)
        return np.array(found) if is_array else item.__class__(found)

    return mapped(change, value)


def require_repeatable(function: Any, values: Any, book: Journal, is_pure: bool = True) -> None:
    """A body is traced once, so it must not call what could give something else the next time."""
    if not is_pure:
        raise Unconvertible(f"calls {qualified_name(function)}, whose result may change")
    for value in values:
        if isinstance(value, Iterator) and not book.is_made_in_body(value):
            raise Unconvertible("takes items from an iterator that was made outside it")


def warn_if_read_back(text: Any, book: Journal | None) -> None:
    """A number that has been through a text has lost its derivative. If it was rounded on the way
    it has none, and so only one that comes back unchanged counts."""
    if type(text) is str and book is not None and book.shown:
        numbers = map(float, _NUMBER.findall(text))
        if not book.shown.isdisjoint(x for x in numbers if x):
            problem = "reads from a text a number that was traced, whose derivative is lost"
            warnings.warn(explain(problem, "Pass the number itself."), stacklevel=3)


def as_it_is(function: Any, book: Journal, is_pure: bool = False) -> Callable[..., Any]:
    def call(*args: Any, **kwargs: Any) -> Any:
        if book.converting:
            require_repeatable(function, args, book, is_pure)
        if getattr(function, "__qualname__", "") == "str.format":
            show = TEXT["shown"]
            return function(*map(show, args), **{name: show(x) for name, x in kwargs.items()})
        args, kwargs = plain_where_possible(ordinary((args, kwargs), book))
        if book.staged and type(getattr(function, "__self__", None)) is not str:
            args, kwargs = TEXT["realised"]((args, kwargs), book)
        if args and getattr(function, "__name__", None) in _PARSERS:
            warn_if_read_back(args[0], book)
        with naming(function, (args, kwargs), book):
            result = function(*args, **kwargs)
            mark_if_new(result, book)  # After the block, Python 3.14 would count one more holder.
        return result

    return call


@contextlib.contextmanager
def naming(function: Any, arguments: Any, book: Journal, outermost: bool = False) -> Iterator[None]:
    """Says which function a traced value could not pass through: the innermost one, or the
    `outermost` of a library, which is the one that the user knows."""
    before = refusals.get()
    try:
        yield
        if refusals.get() > before and home_of(getattr(function, "__module__", "")) is Home.OTHER:
            raise TracerConversionError("It has caught the error, and gone on without the value.")
    except Exception as error:
        is_lost = refusals.get() > before or type(error) is TracerConversionError
        is_refused = "TracedArray" in str(error) and holds_traced(arguments, book)
        if not (is_lost or is_refused) or (hasattr(error, "names_callee") and not outermost):
            raise
        is_python = type(getattr(function, "__func__", function)) is FunctionType
        module = getattr(function, "__module__", None)
        if is_python and home_of(module) is Home.FOLLOWED:
            why, fix = "whose source is missing or has changed", _SOURCE_ADVICE
        else:
            why, fix = (
                "which traceable cannot follow",
                PANDAS_ADVICE if home_of(module) is Home.TABLES else advice_for(module, _ADVICE),
            )
        named = TracerConversionError(
            explain(f"passes a traced value to {_full_name(function)}, {why}", fix)
        )
        named.names_callee = True  # type: ignore[attr-defined]
        raise named from error


def _full_name(function: Any) -> str:
    """With the class of a method."""
    path, _, name = qualified_name(function).rpartition(".")
    own = getattr(function, "__qualname__", name).rpartition("<locals>.")[2]
    return f"{path}.{own}" if path else own


def with_followed_callables(args: Any, kwargs: Any, is_library: bool = False) -> tuple[Any, Any]:
    def change(item: Any) -> Any:
        is_wanted = is_users_callable(item) and (is_library or not _is_data(item))
        return followed(item) if is_wanted else item

    return mapped(change, (args, kwargs))


def _is_data(value: Any) -> bool:
    """A model that can be called is still a pytree to our transforms."""
    kind = type(value)
    return home_of(kind.__module__) is Home.FOLLOWED and kind.__module__ != "functools"


def _ours(function: Any, book: Journal) -> Callable[..., Any]:
    if getattr(function, "__code__", None) is _FORWARDING:
        return callee(function.__wrapped__)
    inner = with_followed_inside(function) if type(function) is FunctionType else function
    module = getattr(function, "__globals__", {}).get("__name__") or str(function.__module__)
    is_made = inner is not function or hasattr(function, "__self__")
    takes_functions = not is_made and not module.startswith(("funcgrad.nn", "funcgrad.tree"))

    def call(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = ordinary((args, kwargs), book)
        if takes_functions:
            if args and module.startswith("funcgrad.transforms") and is_users_callable(args[0]):
                args = (followed(args[0]), *args[1:]) if _is_data(args[0]) else args
            args, kwargs = with_followed_callables(args, kwargs)
        result = inner(*args, **kwargs)
        mark_if_new(result, book)
        return result

    return call


_FORWARDING = forwarded_function(print).__code__

BY_HOME[Home.OURS] = _ours
BY_HOME[Home.OTHER] = BY_HOME[Home.FOLLOWED] = as_it_is
BY_HOME[Home.PURE] = functools.partial(as_it_is, is_pure=True)
BY_HOME[Home.FRAMES] = lambda function, book: function
