"""Finds what a function's result may depend on besides its arguments, from what its code names.

A path such as `settings.rate` is followed from the variable that it starts at. An object that is
used whole may end up in any local variable, so it is matched with the paths that start at those.
The code of installed packages is not read: it does not change, and there is too much of it.
"""

from __future__ import annotations

import builtins
import collections
import functools
import inspect
import itertools
import operator
import site
import sys
import sysconfig
from collections.abc import Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.arrays.views import Borrowed
from funcgrad.core import trees
from funcgrad.core.sources import is_library_file
from funcgrad.core.tracer import Tracer
from funcgrad.transforms.boundary.access_paths import WHOLE, Use, uses_in
from funcgrad.transforms.boundary.probes import (
    MISSING,
    WHOLE_ARRAY,
    Probe,
    array_probe,
    inner_probes,
    numbers_probe,
    stride,
)

MOST_PROBES = 10_000

_SCALARS = (int, float, complex, str, bytes, type(None), np.generic)
_CONTAINERS = (list, tuple, dict, set, collections.deque)
_NOTHING = Use()
_NOTHING.is_only_called = False
_PACKAGES = (*site.getsitepackages(), site.getusersitepackages())
_NO_CONTENTS = {"shape", "ndim", "size", "dtype", "append", "extend", "add", "clear"}
"""The attributes of arrays and containers that do not read their elements."""

_NOT_IN_USE = {
    "__init__", "__new__", "__post_init__", "__repr__", "__str__", "__del__", "__setattr__",
    "__delattr__", "__init_subclass__", "__reduce__", "__getstate__", "__hash__", "__eq__",
    "__annotate_func__",
}  # fmt: skip
"""The special methods that computing with an existing object is not taken to call."""


@functools.cache
def _origin(file: str | None) -> str:
    """Whose code it is: "python", "library" (ours, NumPy's, ...), "package" or "user"."""
    if file is not None and is_library_file(file):
        return "library"
    if file is not None and (file.startswith(_PACKAGES) or "site-packages" in file):
        return "package"
    is_python = file is None or file.startswith((sysconfig.get_path("stdlib"), "<frozen"))
    return "python" if is_python else "user"


class Dependencies:
    """`nodes` are the containers made for this one call, which hold its traced arguments."""

    def __init__(self, function: Any, nodes: Sequence[Any], statics: Sequence[Any]) -> None:
        self._found: dict[Any, Probe] = {}
        self._fixed = set(map(id, nodes))
        self._visited: dict[tuple[int, int], Any] = {}
        self._queue: collections.deque[tuple[Any, Use, str]] = collections.deque()
        self._functions: list[tuple[FunctionType, Any, str]] = []
        self._loose: list[tuple[Any, str]] = []
        """The objects that are used whole."""
        self._paths: dict[str, list[Use]] = collections.defaultdict(list)
        """By its first attribute, each path that may start at one of those."""
        self._reads_any_attribute = False
        self._homes: set[str] = set()
        """The files of installed functions that are being compiled, or are given as arguments."""
        self._is_at_root = True
        self._reach(function, WHOLE, getattr(function, "__name__", "self"))
        for value in (*statics, *nodes):
            self._reach(value, WHOLE, type(value).__name__)
        self._drain()
        self._is_at_root = False

    def add_function(self, function: Any) -> None:
        """Of a package's function, only the numbers and arrays among its globals count."""
        function = getattr(function, "__func__", function)
        if type(function) is not FunctionType:
            return
        if (origin := self._whose(function)) == "user":
            self._functions.append((function, None, function.__name__))
        elif origin == "package":
            for name, use in uses_in(function.__code__).globals.items():
                if issubclass(type(function.__globals__.get(name, ...)), (*_SCALARS, np.ndarray)):
                    self._entry(function.__globals__, name, use, name)

    def add_attribute(self, owner: Any, name: str) -> None:
        """Where the code was read too, that tells better which parts of the value count."""
        known, origin = self.probes(), self._whose(owner)
        if origin == "library" or (id(owner), name) in known:
            return
        value, label = inspect.getattr_static(owner, name, MISSING), type(owner).__name__
        if issubclass(type(value), (*_SCALARS, *_CONTAINERS, np.ndarray, MemberDescriptorType)):
            self._attribute(owner, name, WHOLE, label)
        elif name in _fields(owner):
            self._attribute(owner, name, _NOTHING, label)

    def probes(self) -> dict[Any, Probe]:
        while self._queue or self._functions:
            self._drain()
            while self._functions:
                self._read_code(*self._functions.pop())
        return self._found

    def _drain(self) -> None:
        while self._queue:
            value, use, label = self._queue.popleft()
            if len(self._found) < MOST_PROBES:
                self._visit(value, use, label)

    def _is_new(self, value: Any, how: Any) -> bool:
        key = id(value), id(how)
        return key not in self._visited and bool(self._visited.setdefault(key, (value, how)))

    def _reach(self, value: Any, use: Use, label: str) -> None:
        if not issubclass(type(value), _SCALARS) and self._is_new(value, use):
            self._queue.append((value, use, label))

    def _note(self, owner: Any, part: Any, probe: Probe) -> None:
        if id(owner) not in self._fixed:
            self._found.setdefault((id(owner), part), probe)

    def _whose(self, value: Any) -> str:
        """The origin of a function, a module, a class or an object's class."""
        kind = type(value)
        if kind is FunctionType:
            file = value.__code__.co_filename
        else:
            if not issubclass(kind, ModuleType):
                name = (value if issubclass(kind, type) else kind).__module__
                if (value := sys.modules.get(name)) is None or name == "__main__":
                    return "user"
            file = vars(value).get("__file__")
            if file is None and vars(value).get("__name__") not in sys.stdlib_module_names:
                return "user"
        origin = _origin(file)
        if origin == "package" and kind is FunctionType and self._is_at_root:
            self._homes.add(file)
        return "user" if file in self._homes else origin

    def _visit(self, value: Any, use: Use, label: str) -> None:
        kind = type(value)
        reads_contents = use.is_whole or not _NO_CONTENTS.issuperset(use.attributes)
        if issubclass(kind, np.ndarray):
            if reads_contents or use.items:
                self._note(value, "contents", array_probe(label, value))
        elif kind is TracedArray:
            self._constant(value, label)
        elif hasattr(kind, "__array__") and self._whose(value) in ("package", "library"):
            self._inside(value, label)
            if hasattr(kind, "_version"):  # PyTorch hides its numbers, but counts the writes.
                self._note(value, "_version", Probe(label, partial(getattr, value, "_version")))
        elif kind is MethodType:
            self._method(value.__func__, value.__self__, label)
        elif kind is BuiltinMethodType:
            self._reach(value.__self__, WHOLE, label)
        elif issubclass(kind, partial):
            for part in (value.func, *value.args, *value.keywords.values()):
                self._reach(part, WHOLE, f"an argument of {label}")
        else:
            if kind is FunctionType:
                self._method(value, None, label)
            if is_container := issubclass(kind, _CONTAINERS):
                self._items(value, use, reads_contents, label)
            elif use.items:
                self._anywhere(*use.items.values())
            for name, part in list(use.attributes.items()):
                self._attribute(value, name, part, label)
            is_whole = use.is_whole or (bool(use.items) and not is_container)
            if is_whole and kind not in _CONTAINERS and self._is_new(value, self._loose):
                self._set_loose(value, label)

    def _constant(self, array: TracedArray, label: str) -> None:
        """An array that an enclosing transform made, and may write to between two calls."""
        if type(array._view) is Borrowed:
            self._reach(array._view.array, WHOLE, label)
        elif not isinstance(array._value, Tracer):
            probe = Probe(label, lambda: (array._version, *getattr(array, "_writes", ())), True)
            self._note(array, "contents", probe)

    def _entry(self, container: Any, key: Any, use: Use, label: str) -> None:
        if isinstance(container, dict):
            probe = Probe(label, partial(dict.get, container, key, MISSING))
        else:
            probe = Probe(label, partial(operator.getitem, container, key))
        if not isinstance(container, tuple):
            self._note(container, ("item", key), probe)
        self._reach(probe.value(), use, label)

    def _items(self, container: Any, use: Use, is_whole: bool, label: str) -> None:
        for key, part in list(use.items.items()):
            self._entry(container, key, part, f"{label}[{key!r}]")
        if not is_whole:
            return
        is_dict, size = isinstance(container, dict), len(container)
        parts = container.values() if is_dict else container
        is_mutable = not isinstance(container, tuple)
        if size <= WHOLE_ARRAY and all(issubclass(type(x), _SCALARS) for x in parts):
            if is_mutable:
                self._note(container, "contents", numbers_probe(label, container))
            return
        if is_mutable:
            self._note(container, "size", Probe(label, container.__len__, True))
        if not isinstance(container, set):
            for key in itertools.islice(
                container if is_dict else range(size), 0, None, stride(size)
            ):
                self._entry(container, key, WHOLE, f"{label}[{key!r}]")

    def _attribute(self, owner: Any, name: str, use: Use, label: str) -> None:
        """Looks as Python would, but runs no property."""
        kind, path = type(owner), f"{label}.{name}"
        if issubclass(kind, ModuleType):
            if self._whose(owner) == "user":
                self._entry(vars(owner), name, use, path)
            return
        if name == "__class__":
            return self._reach(kind, use, path)
        is_class = issubclass(kind, type)
        bases = [base for base in (owner if is_class else kind).__mro__ if name in vars(base)]
        is_own = not is_class and name in (fields := _fields(owner))
        is_plain = is_own and not bases  # The usual case, and many times quicker to read.
        value = fields[name] if is_plain else inspect.getattr_static(owner, name, MISSING)
        if is_own or type(value) is MemberDescriptorType or not hasattr(type(value), "__get__"):
            if value is MISSING and hasattr(kind, "__getattr__"):
                self._anywhere(use)
                return self._reach(owner, WHOLE, label)
            if use.is_only_called and issubclass(type(value), (*_SCALARS, np.ndarray)):
                return
            if kind is not FunctionType and (not is_class or self._whose(owner) == "user"):
                probe = Probe(path, partial(getattr, owner, name, MISSING))
                is_shared = id(owner) in self._fixed and not is_own and value is not MISSING
                if is_shared and type(value) is not MemberDescriptorType:
                    return self._attribute(kind, name, use, label)
                self._note(owner, name, probe)
                value = probe.value()
            return self._reach(value, use, path)
        self._anywhere(use)
        for base in bases:
            if self._whose(base) == "user":
                self._note(base, name, Probe(path, partial(vars(base).get, name)))
            self._method(vars(base)[name], None if is_class else owner, label)

    def _method(self, method: Any, owner: Any, label: str) -> None:
        """A function, or a descriptor that holds one, called with `owner` as its `self`."""
        if type(method) is classmethod:
            method, owner = method.__func__, None if owner is None else type(owner)
        elif type(method) is staticmethod:
            method, owner = method.__func__, None
        elif isinstance(method, property):
            method = method.fget
        elif isinstance(method, functools.cached_property | functools.partialmethod):
            method = method.func
        if not self._is_new(method, owner):
            return
        if type(method) is not FunctionType:
            if "__wrapped__" in _fields(method):
                self._reach(method, WHOLE, label)
                self._reach(owner, WHOLE, label)
            return
        if (origin := self._whose(method)) == "user":
            return self._functions.append((method, owner, label))
        wrapped = [_contents(cell) for cell in method.__closure__ or ()]
        for part in [*wrapped, vars(method).get("__wrapped__")]:
            if callable(part) or origin == "package":
                self._reach(part, WHOLE, label)
        if owner is not None:
            self._reach(owner, WHOLE, label)

    def _read_code(self, function: FunctionType, owner: Any, label: str) -> None:
        code, space = function.__code__, function.__globals__
        uses = uses_in(code)
        own = code.co_varnames[0] if owner is not None and code.co_argcount else None
        self._reach(owner, uses.variables.get(own, _NOTHING) if own else WHOLE, own or label)
        rooted = {own, *code.co_freevars}
        self._anywhere(
            uses.results, *[x for name, x in uses.variables.items() if name not in rooted]
        )
        if not self._is_new(function, code):
            return
        if _origin(code.co_filename) == "user":  # IPython's autoreload swaps the code in place.
            self._note(
                function, code, Probe(function.__name__, partial(getattr, function, "__code__"))
            )
        for name, use in list(uses.globals.items()):
            if name in space or not hasattr(builtins, name):
                self._entry(space, name, use, name)
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name in uses.variables and name != "__class__":
                self._note(cell, None, Probe(name, partial(getattr, cell, "cell_contents")))
                self._reach(_contents(cell), uses.variables[name], name)
        defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for value in (*defaults, *map(sys.modules.get, uses.imports)):
            self._reach(value, WHOLE, f"a default of {function.__name__}")
        if uses.computed_names and not self._reads_any_attribute:
            self._reads_any_attribute = True
            for value, name in list(self._loose):
                if self._whose(value) != "library":
                    self._all_fields(value, name)

    def _anywhere(self, *uses: Use) -> None:
        """Notes uses of a value that is not known, and so may be any object that is used whole."""
        for each in uses:
            if not self._is_new(each, self._paths):
                continue
            self._anywhere(*each.items.values(), *each.attributes.values())
            for name, part in list(each.attributes.items()):
                self._paths[name].append(part)
                for value, label in self._loose:
                    if _has(value, name):
                        self._attribute(value, name, part, label)

    def _set_loose(self, value: Any, label: str) -> None:
        kind, origin = type(value), self._whose(value)
        is_class = issubclass(kind, type)
        if origin != "user" and (is_class or kind is FunctionType or issubclass(kind, ModuleType)):
            return
        self._loose.append((value, label))
        for name, parts in list(self._paths.items()):
            for part in list(parts) if _has(value, name) else ():
                self._attribute(value, name, part, label)
        if kind is FunctionType or issubclass(kind, ModuleType):
            return
        bases = (value if is_class else kind).__mro__
        origins = list(map(self._whose, bases))
        for base in itertools.compress(bases, [each == "user" for each in origins]):
            for name, method in list(vars(base).items()):
                is_special = name.startswith("__") and (is_class or name not in _NOT_IN_USE)
                if is_special and hasattr(type(method), "__get__") and callable(method):
                    self._attribute(value, name, WHOLE, label)
        if not is_class:
            self._reach(_fields(value).get("__wrapped__"), WHOLE, label)
            if callable(value):
                self._attribute(value, "__call__", WHOLE, label)
            if not trees.is_leaf(value) or (self._reads_any_attribute and origin != "library"):
                self._all_fields(value, label)
            elif "package" in origins or "library" in origins:
                self._installed_object(value, label)

    def _all_fields(self, value: Any, label: str) -> None:
        if not issubclass(type(value), ModuleType | FunctionType):
            for name in list(_fields(value)):
                if not name.startswith("__"):
                    self._attribute(value, name, WHOLE, label)

    def _inside(self, value: Any, label: str) -> None:
        if not type(value).__module__.startswith("funcgrad."):
            for owner, part, probe in inner_probes(label, value):
                self._note(owner, part, probe)

    def _installed_object(self, value: Any, label: str) -> None:
        """Its methods are not read, so its data counts: a sparse matrix's entries, say."""
        if self._whose(value) == "library":
            self._inside(value, label)
        for name, part in list(_fields(value).items()):
            kind, is_public = type(part), not name.startswith("_")
            is_held = issubclass(kind, np.ndarray | tuple | FunctionType)
            is_data = issubclass(kind, (int, float, complex, np.generic, list)) or callable(part)
            if not name.startswith("__") and (is_held or (is_public and is_data)):
                self._attribute(value, name, WHOLE, label)


def _fields(value: Any) -> dict[str, Any]:
    return vars(value) if type(value).__dictoffset__ and not isinstance(value, type) else {}


def _has(value: Any, name: str) -> bool:
    kind = value if issubclass(type(value), type) else type(value)
    return name in _fields(value) or any(name in vars(base) for base in kind.__mro__[:-1])


def _contents(cell: Any) -> Any:
    return Probe("", partial(getattr, cell, "cell_contents")).value()
