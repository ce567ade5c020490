"""`callee`: what to call in place of anything. It is swapped, followed, or run as it is."""

from __future__ import annotations

import contextlib
import dis
import functools
import inspect
import sys
import types
from collections.abc import Callable
from dataclasses import is_dataclass
from types import CodeType, FunctionType, MethodType
from typing import Any

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core import trees
from funcgrad.transforms.boundary.values import named_after
from funcgrad.transforms.boundary.watches import also_watch
from funcgrad.transforms.traceable.columns import Column
from funcgrad.transforms.traceable.journal import Journal, journal, new
from funcgrad.transforms.traceable.shadows import ATOMS, mapped, ordinary
from funcgrad.transforms.traceable.swaps import SWAPS, Home, home_of
from funcgrad.transforms.traceable.syntax.definitions import VARIANTS, variant

Handler = Callable[[Any, Journal], Any]

BY_HOME: dict[Home, Handler] = {}
"""For a function that is not followed. `libraries` and `foreign` fill it."""

BY_TYPE: dict[type, Handler] = {}
"""For the callables of each type that is no plain function."""

HOOKS = "funcgrad.transforms.traceable.hooks", "funcgrad.transforms.traceable.control.hooks"
_REBINDING = frozenset(["STORE_GLOBAL", "DELETE_GLOBAL", "MAKE_FUNCTION"])
_SUSPENDS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def callee(function: Any) -> Any:
    if (book := journal()) is None:
        return function
    if (ours := SWAPS.get(id(function))) is not None:
        return ours
    kind = type(function)
    if kind is FunctionType:
        if VARIANTS[False].get(id(function.__code__)) is not True:
            home = home_of(function.__globals__.get("__name__"))
            if home is not Home.FOLLOWED:
                return BY_HOME[home](function, book)
        if (copy := follow(function, book)) is not None:
            return copy
        home = Home.PURE if book.converting and _only_arranges(function.__code__) else Home.OTHER
        return BY_HOME[home](_with_callees_followed(function), book)
    for base in type.mro(kind) if kind not in BY_TYPE else (kind,):
        if base in BY_TYPE:
            return BY_TYPE[base](function, book)
    return function


def follow(function: FunctionType, book: Journal) -> Any:
    """A copy of `function` with rewritten code. None if it has no source, or that has changed."""
    code = function.__code__
    if (made := VARIANTS[book.staged].get(id(code))) is None:
        made = variant(code, function.__globals__, book.staged, sys.modules[HOOKS[book.staged]])
    if made is False:
        return None
    if type(made) is CodeType:
        if book.records:
            also_watch(function)
        function = with_parts(function, made, function.__closure__)
    if book.converting and code.co_flags & _SUSPENDS:
        return lambda *args, **kwargs: new(function(*args, **kwargs))
    return function


def _with_callees_followed(function: FunctionType) -> Any:
    """For one without source, such as a wrapper made by `exec`. What it calls may have some."""
    code, names = function.__code__, function.__globals__
    called = {name: followed(names[name]) for name in code.co_names if _is_python(names.get(name))}
    if not called or not _REBINDING.isdisjoint(x.opname for x in dis.get_instructions(code)):
        return function
    return functools.update_wrapper(
        with_parts(function, code, function.__closure__, names | called), function
    )


def _only_arranges(code: CodeType) -> bool:
    """Whether it just hands back its arguments, as the parsers that SciPy makes with `exec` do."""
    passive = "RESUME", "LOAD_FAST", "LOAD_CONST", "LOAD_SMALL_INT", "BUILD_TUPLE", "RETURN_"
    return all(step.opname.startswith(passive) for step in dis.get_instructions(code))


def _is_python(value: Any) -> bool:
    """Another callable object may well be used for more than a call."""
    is_wrapper = type(value) is FunctionType or (callable(value) and hasattr(value, "__wrapped__"))
    return is_wrapper and is_users_callable(value)


def with_parts(function: Any, code: CodeType, closure: Any, names: Any = None) -> FunctionType:
    names = names or function.__globals__
    copy = FunctionType(code, names, function.__name__, function.__defaults__, closure)
    if function.__kwdefaults__:
        copy.__kwdefaults__ = function.__kwdefaults__
    copy.__qualname__ = function.__qualname__
    return copy


def followed(function: Callable[..., Any]) -> Callable[..., Any]:
    """`function` for a caller that is not followed itself."""

    @named_after(function, "traceable")
    def call(*args: Any, **kwargs: Any) -> Any:
        return handed_over(callee(function)(*args, **kwargs))

    # A library may read settings from a function, as `solve_ivp` reads `terminal` from an event.
    for holder in (*_MRO(type(function))[::-1], function):
        members = getattr(holder, "__dict__", {}).items()
        vars(call).update({k: x for k, x in members if type(x) in ATOMS and k[0] != "_"})
    return call


def _without_labels(value: Any, book: Journal) -> Any:
    return held.values if type(held := book.shadows.get(id(value), value)) is Column else value


def handed_over(result: Any) -> Any:
    """A result for code that knows nothing of shadows."""
    book = journal()
    if book is None or type(result) is TracedArray:
        return result
    if "pandas" in sys.modules:
        with contextlib.suppress(RecursionError):
            result = mapped(lambda x: _without_labels(x, book), result)
    if not (book.shadows or book.staged):
        return result
    result = ordinary(result, book)
    with contextlib.suppress(RecursionError):  # A container that holds itself is no pytree.
        leaves, structure = trees.flatten_in_order(result)
        if (changed := ordinary(leaves, book)) is not leaves:
            return structure.unflatten(changed)
    return result


def is_users_callable(value: Any) -> bool:
    """Whether a call of it could come to a traced value of its own, or needs a swap for one."""
    kind = type(value)
    if not callable(value) or isinstance(value, type):
        return False
    if kind is MethodType:
        return is_users_callable(value.__func__) or is_users_callable(value.__self__)
    if kind is FunctionType:
        home = home_of(value.__globals__.get("__name__"))
        is_rewritten = VARIANTS[False].get(id(value.__code__)) is True
        return home is Home.FOLLOWED or is_rewritten or (home is Home.OURS and _wraps(value))
    if kind is types.BuiltinFunctionType:
        return value.__module__ in ("math", "cmath")
    is_wrapper = str(kind.__module__).startswith("numba.") or kind is functools.partial
    return is_wrapper or home_of(kind.__module__) is Home.FOLLOWED


def _wraps(function: Any) -> bool:
    """Whether it is what one of our transforms has made of a function."""
    is_transform = function.__globals__["__name__"].startswith("funcgrad.transforms")
    return is_transform and hasattr(function, "__wrapped__")


def with_followed_inside(function: Any) -> Any:
    """`grad(followed(f))` for `grad(f)`, and so on for the other transforms."""
    if not _wraps(function) or function.__code__ is _FOLLOWING:
        return function
    inner, cells = function.__wrapped__, []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # It is empty.
            cell = types.CellType(followed(inner)) if cell.cell_contents is inner else cell
        cells.append(cell)
    return with_parts(function, function.__code__, tuple(cells) or None)


def lookup(kind: type, name: str, default: Any = None) -> Any:
    """An attribute as it stands in a class or one of its bases."""
    for base in _MRO(kind):
        if name in (members := base.__dict__):
            return members[name]
    return default


_MRO = vars(type)["__mro__"].__get__
_FOLLOWING = followed(print).__code__


def special(value: Any, name: str) -> Any:
    """The followed form of a special method that is written in Python, bound; or else None."""
    kind = type(value)
    method = lookup(kind, name) if kind is not TracedArray else None
    if type(method) is property and method.fget and is_users_callable(method.fget):
        return callee(callee(method.fget)(value))  # A class that forwards to an array does this.
    if type(method) is FunctionType or (method is not None and is_users_callable(method)):
        return callee(method.__get__(value, kind) if hasattr(method, "__get__") else method)
    return None


def construct(kind: Any, /, *args: Any, **kwargs: Any) -> Any:
    """What `type.__call__` does."""
    make = kind.__new__
    if type(make) is FunctionType and home_of(make.__globals__.get("__name__")) is Home.FOLLOWED:
        is_generated = "_tuple_new" in make.__globals__  # A named tuple's, which has no source.
        instance = (make if is_generated else callee(make))(kind, *args, **kwargs)
    else:
        instance = new(make(kind, *args, **kwargs))
    if not issubclass(type(instance), kind):
        return instance
    initialise: Any = lookup(type(instance), "__init__")
    is_generated = (
        type(initialise) is FunctionType and initialise.__code__.co_filename == "<string>"
    )
    if is_generated and is_dataclass(kind):
        return _initialised_dataclass(instance, initialise, args, kwargs)
    bound = initialise.__get__(instance, type(instance))
    if (result := callee(bound)(*args, **kwargs)) is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return instance


def _initialised_dataclass(instance: Any, initialise: Any, args: Any, kwargs: Any) -> Any:
    """A dataclass's `__init__` has no source, but the setters and the `__post_init__` that it
    calls have. So it runs on a draft, whose attributes are then copied."""
    store = callee(object.__setattr__ if instance.__dataclass_params__.frozen else setattr)

    initialise(draft := _Draft(), *args, **kwargs)
    for name in (values := vars(draft)):
        is_blank = type(values[name]) in (list, dict, set) and not values[name]
        if is_blank and sys.getrefcount(values[name]) <= 2:
            new(values[name])  # From a `default_factory`.
        store(instance, name, values[name])
    if draft._finishing is not None:
        callee(instance.__post_init__)(*draft._finishing)
    return instance


class _Draft:
    __slots__ = ("__dict__", "_finishing")

    def __init__(self) -> None:
        self._finishing: Any = None

    def __post_init__(self, *args: Any) -> None:
        self._finishing = args
