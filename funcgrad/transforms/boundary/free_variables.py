"""The globals and closure variables that a function reads: a look quick enough for every call."""

from __future__ import annotations

import dis
import functools
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodType
from typing import Any

import numpy as np

from funcgrad.core.programs import fingerprint
from funcgrad.core.sources import is_library_file

_UNBOUND = object()
_CONTAINERS = (dict, list, tuple)
_NUMBERS = (bool, int, float, complex, str, np.number)

_MOST_ITEMS = 64
"""A longer list or dict holds data, and searching it would slow every call of `vmap`."""


@functools.lru_cache(maxsize=4096)
def _global_names(code: CodeType) -> frozenset[str]:
    names = {op.argval for op in dis.get_instructions(code) if op.opname == "LOAD_GLOBAL"}
    inner = [_global_names(const) for const in code.co_consts if isinstance(const, CodeType)]
    return frozenset(names.union(*inner))


def _cell_contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _UNBOUND


def parts(value: Any) -> list[tuple[Any, Any]]:
    """A function's defaults, a short container's items or an object's attributes, with keys."""
    kind = type(value)
    if kind is FunctionType:
        return [*enumerate(value.__defaults__ or ()), *(value.__kwdefaults__ or {}).items()]
    if kind in _CONTAINERS and len(value) <= _MOST_ITEMS:
        return list(value.items() if kind is dict else enumerate(value))
    has_attributes = kind.__module__ != "builtins" and kind.__dictoffset__
    return list(vars(value).items()) if has_attributes else []


def _callables_inside(value: Any) -> list[Any]:
    """What calling `value` may call, if it is a wrapper and not itself a function of the user's."""
    if isinstance(value, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, FunctionType):
        return [_cell_contents(cell) for cell in value.__closure__ or ()]
    if isinstance(value, type) or not callable(value):
        return []
    if type(value).__module__.startswith("funcgrad."):
        return []
    return [x for x in vars(type(value)).values() if isinstance(x, FunctionType)]


def _methods(value: Any, home: dict[str, Any] | None) -> list[Any]:
    """The functions of `value`'s class, or of `value` if it is one, defined in module `home`."""
    kind = value if issubclass(type(value), type) else type(value)
    module = home and home.get("__name__")
    return [x for base in kind.__mro__ if base.__module__ == module for x in _defined_in(base)]


def _defined_in(kind: type) -> list[Any]:
    functions: list[Any] = [x.fget if type(x) is property else x for x in vars(kind).values()]
    return [x.__func__ if type(x) in (staticmethod, classmethod) else x for x in functions]


def _held(value: Any) -> list[Any]:
    """The callables among `value`'s parts. A callable's list of layers is looked into as well."""
    found = [part for _, part in parts(value)]
    if callable(value):
        found += [x for each in found if type(each) in _CONTAINERS for _, x in parts(each)]
    return list(filter(callable, found))


class FreeVariables:
    """What some functions read, directly or through transforms and functions of their modules."""

    def __init__(self, *functions: Any) -> None:
        self.globals: list[tuple[dict[str, Any], str, Any]] = []
        self.cells: list[tuple[CellType, str, Any]] = []
        self._follow(list(functions), set())

    def _follow(self, functions: list[Any], seen: set[Any]) -> None:
        pending: list[tuple[Any, Any]] = [(function, None) for function in functions]
        while pending:
            value, home = pending.pop()
            if id(value) in seen:
                continue
            seen.add(id(value))
            if type(value) is MethodType:
                home = home or getattr(value.__func__, "__globals__", None)
            held = [*filter(callable, _methods(value, home)), *_held(value)]
            pending += [(each, home) for each in held]
            if type(value) is not FunctionType or is_library_file(value.__code__.co_filename):
                pending += [(inner, home) for inner in _callables_inside(value)]
                continue
            # A function of another module is followed only into its closure, as for a decorator.
            space, code = value.__globals__, value.__code__
            is_decorated = hasattr(value, "__wrapped__")
            if home is None or home is space:
                for name in _global_names(code):
                    if (id(space), name) not in seen:
                        seen.add((id(space), name))
                        self.globals.append((space, name, space.get(name, _UNBOUND)))
                        pending.append((self.globals[-1][2], space))
            home = home if home is not None or is_decorated else space
            for name, cell in zip(code.co_freevars, value.__closure__ or (), strict=True):
                if id(cell) not in seen:
                    seen.add(id(cell))
                    self.cells.append((cell, name, _cell_contents(cell)))
                    pending.append((self.cells[-1][2], None if is_decorated else home))

    def values(self) -> Iterator[tuple[str, Any]]:
        return ((name, value) for _, name, value in (*self.globals, *self.cells))

    def rebound(self) -> str | None:
        """The name of a closure variable that no longer has the value that it had."""
        for cell, name, old in self.cells:
            if (new := _cell_contents(cell)) is not old and differ(new, old):
                return name
        return None


def differ(new: Any, old: Any) -> bool:
    """Of two objects, whether they are more than copies of one number or string."""
    is_number = type(new) is type(old) and issubclass(type(new), _NUMBERS)
    return not is_number or fingerprint(new) != fingerprint(old)
