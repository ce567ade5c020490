"""What rewritten code calls. This module is a constant of that code."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from funcgrad.core import errors
from funcgrad.transforms.traceable import builtin_functions, operators  # noqa: F401
from funcgrad.transforms.traceable.builtin_functions import set_of  # noqa: F401
from funcgrad.transforms.traceable.calls import callee, lookup, special  # noqa: F401
from funcgrad.transforms.traceable.containers import Items as items  # noqa: F401, N813
from funcgrad.transforms.traceable.containers import item, iterable, set_item  # noqa: F401
from funcgrad.transforms.traceable.journal import journal, new  # noqa: F401
from funcgrad.transforms.traceable.keys import as_key  # noqa: F401
from funcgrad.transforms.traceable.objects import Attributes as attributes  # noqa: F401, N813
from funcgrad.transforms.traceable.objects import attribute, set_attribute
from funcgrad.transforms.traceable.places import Cell, Entry
from funcgrad.transforms.traceable.protocols import (  # noqa: F401
    Compared,
    chosen,
    each_unpacked,
    judged,
    tested,
    unpacked,
)
from funcgrad.transforms.traceable.shadows import ATOMS, ordinary
from funcgrad.transforms.traceable.swaps import Home, home_of

globals().update(operators.HOOKS)

OUR_ERRORS = (
    errors.TracerConversionError, errors.ConcretizationError, errors.UnsupportedError,
    errors.MutationError, errors.EscapedTracerError,
)  # fmt: skip


def is_ours(error: BaseException | None) -> bool:
    """Whether the plain function would not have raised it. A fallback taken for that reason
    would be a silent wrong answer."""
    if error is None:
        return False
    is_signal = type(error).__module__.startswith("funcgrad") and not isinstance(error, Exception)
    return is_signal or isinstance(errors.buried_cause(error) or error, OUR_ERRORS)


def uncatchable() -> Any:
    """What the handler that comes before the user's own is to match, and raise again."""
    return BaseException if is_ours(sys.exception()) else ()


def raise_ours() -> None:
    """The first step of a handler of `except*`."""
    for error in getattr(sys.exception(), "exceptions", ()):
        if is_ours(error):
            raise error from None


class _Managed:
    def __init__(self, manager: Any) -> None:
        self.enter, self.exit = (
            special(manager, name) or lookup(type(manager), name).__get__(manager, type(manager))
            for name in ("__enter__", "__exit__")
        )

    def __enter__(self) -> Any:
        return self.enter()

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        return bool(self.exit(kind, error, traceback)) and not is_ours(error)


def managed(manager: Any) -> Any:
    methods = [lookup(type(manager), name) for name in ("__enter__", "__exit__")]
    is_usual = all(hasattr(method, "__get__") for method in methods)
    return _Managed(manager) if is_usual and journal() is not None else manager


def cells(naming: Any) -> list[Cell]:
    """The variables that a function closes over."""
    return list(map(Cell, naming.__closure__ or (), naming.__code__.co_freevars))


def rebinding(naming: Any, global_names: tuple[str, ...]) -> None:
    if (book := journal()) is not None:
        for place in (*cells(naming), *(Entry(naming.__globals__, name) for name in global_names)):
            book.note(place)


def new_cells(naming: Any) -> None:
    for cell in naming.__closure__ or ():
        new(cell)


class _Text:
    """Stands for an object of the user's in an f-string."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __format__(self, spec: str) -> str:
        is_inherited = type(self.value).__format__ is object.__format__ and not spec
        return str(self) if is_inherited else callee(format)(self.value, spec)

    def __str__(self) -> str:
        is_inherited = type(self.value).__str__ is object.__str__
        return repr(self) if is_inherited else callee(str)(self.value)

    def __repr__(self) -> str:
        return callee(repr)(self.value)


def shown(value: Any) -> Any:
    """What to format in place of `value`."""
    if type(value) in ATOMS or (book := journal()) is None:
        return value
    is_users = home_of(type(value).__module__) is Home.FOLLOWED
    return _Text(value) if is_users else ordinary(value, book)


def open_attribute(owner: Any, name: str) -> tuple[Any, ...]:
    """The first half of `owner.name += value`."""
    return attribute(owner, name), set_attribute, owner, name


def open_item(owner: Any, key: Any) -> tuple[Any, ...]:
    return item(owner, key), set_item, owner, key


def update(opened: tuple[Any, ...], name: str, value: Any, hooks: Any = operators.HOOKS) -> None:
    old, store, owner, key = opened
    operate: Callable[[Any, Any], Any] = hooks[name]
    store(owner, key, operate(old, value))
