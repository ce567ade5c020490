"""Makes a module of ours a drop-in for one of NumPy's or SciPy's, submodules included."""

from __future__ import annotations

import abc
import collections
import functools
import importlib
import importlib.machinery
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from funcgrad.arrays.bytecode import is_calling_attribute
from funcgrad.arrays.dispatch import call_function, call_ufunc, wrap_all
from funcgrad.arrays.operators import SAME_TYPE_UNARY, unary_result
from funcgrad.arrays.registry import CONSTRUCTORS, TRAITS
from funcgrad.arrays.traced_array import TracedArray, boxed, holds_traced_array, new_traced_array
from funcgrad.core.dispatch import PROVIDERS
from funcgrad.core.trace import current_trace

_MIRRORED = ("funcgrad.numpy.", "funcgrad.scipy.")
_FORWARDED_DUNDERS = ("__all__", "__version__", "__array_api_version__", "__array_namespace_info__")
_UFUNC_METHODS = ("reduce", "accumulate", "reduceat", "outer", "at")

_BUILDERS = {np.block, np.diag, np.diagflat, np.kron, np.meshgrid, np.outer, np.repeat, np.tile}
"""Their integers are mostly a matrix or a grid to compute with, and seldom indices."""

_DOUBLE = np.dtype(np.float64)

_REPLACEMENTS: dict[int, Any] = {}

WHEN_CALLED: dict[Any, Callable[..., Any]] = {}
"""For a class of NumPy's, what `np.name(...)` calls in a trace. Any other use gets the class."""


class StandIn(abc.ABC):  # noqa: B024
    """The last base of a subclass that replaces one of NumPy's classes.

    `isinstance` takes the instances of NumPy's class, which NumPy's own code makes, for ours.
    """

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        replaces = any(_REPLACEMENTS.get(id(base)) is cls for base in other.__mro__)
        return replaces or NotImplemented


def replace(original: Any, ours: Any) -> None:
    """Our modules will give `ours` wherever NumPy's give `original`."""
    _REPLACEMENTS[id(original)] = ours


def replacement(original: Any) -> Any:
    """What `replace` was given for it, or None."""
    return _REPLACEMENTS.get(id(original))


def forwarded_function(function: Callable[..., Any]) -> Callable[..., Any]:
    is_numpy = str(getattr(function, "__module__", "")).startswith("numpy")
    kinds = "iufc" if function in _BUILDERS else "fc"

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if current_trace.get() is None:
            return function(*args, **kwargs)
        if (first := args and type(args[0])) is collections.deque:
            args = (list(args[0]), *args[1:])
        if first is TracedArray or holds_traced_array(args) or holds_traced_array(kwargs.values()):
            result = call_function(function, args, kwargs)
            return boxed(result) if function in CONSTRUCTORS else result
        if function in TRAITS and TRAITS[function].raw:
            return call_function(function, args, kwargs)
        result = function(*args, **kwargs)
        if function in CONSTRUCTORS:
            return constructed(result)
        if is_numpy or function in TRAITS:
            return writable_if_new(result, [*args, *kwargs.values()], kinds)
        return result

    return call


def writable_if_new(result: Any, arguments: Sequence[Any], kinds: str = "fc") -> Any:
    """Floats that NumPy has just computed, such as an initial state, may be written to next.

    Integers and booleans stay plain, as they mostly serve as indices.
    """
    if type(result) is tuple or hasattr(result, "_make"):
        parts = [writable_if_new(part, arguments, kinds) for part in result]
        return getattr(result, "_make", tuple)(parts)
    if type(result) is not np.ndarray or result.dtype.kind not in kinds or not result.shape:
        return result
    if not result.flags.writeable or not result.dtype.isnative:
        return result
    for argument in arguments:
        if hasattr(argument, "__array__") and np.may_share_memory(result, argument):
            return result
    return constructed(result)


def constructed(result: Any) -> Any:
    """A constructor's new plain arrays as writable traced arrays."""
    if type(result) is not np.ndarray or result.dtype.kind not in "biufc":
        return wrap_all(result, ordered=True)
    array = new_traced_array(result, current_trace.get(), ordered=result.flags.c_contiguous)
    return boxed(array)


class ForwardedUfunc:
    """A ufunc that also takes lists of traced values, which NumPy does not dispatch on."""

    def __init__(self, ufunc: np.ufunc) -> None:
        self.__wrapped__ = ufunc
        self.__doc__ = ufunc.__doc__
        self._is_quick = ufunc in SAME_TYPE_UNARY and ufunc is not np.square

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and type(x := args[0]) is TracedArray and not kwargs:
            if self._is_quick and len(args) == 1 and x._value.dtype is _DOUBLE:
                return unary_result(self.__wrapped__, x, False)
            return x.__array_ufunc__(self.__wrapped__, "__call__", *args)  # type: ignore[attr-defined]
        return self._apply("__call__", *args, **kwargs)

    def _apply(self, method: str, *args: Any, **kwargs: Any) -> Any:
        if current_trace.get() is None:
            return getattr(self.__wrapped__, method)(*args, **kwargs)
        if not (holds_traced_array(args) or holds_traced_array(kwargs.values())):
            result = getattr(self.__wrapped__, method)(*args, **kwargs)
            return result if "out" in kwargs else writable_if_new(result, args)
        if type(out := kwargs.get("out", ())) is not tuple:
            kwargs["out"] = None if out is None else (out,)
        return call_ufunc(self.__wrapped__, method, args, kwargs)

    def __getattr__(self, name: str) -> Any:
        if name in _UFUNC_METHODS:
            return functools.partial(self._apply, name)
        return getattr(self.__wrapped__, name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return np.ufunc

    def __eq__(self, other: object) -> bool:
        return self.__wrapped__ is getattr(other, "__wrapped__", other)

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return ForwardedUfunc, (self.__wrapped__,)


def forward(name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """`__getattr__` and `__dir__` for our module `name`, which mirrors `name` less "funcgrad."."""
    original = name.removeprefix("funcgrad.")

    def get(attribute: str) -> Any:
        if attribute.startswith("__") and attribute not in _FORWARDED_DUNDERS:
            raise AttributeError(f"module {name!r} has no attribute {attribute!r}")
        value = getattr(sys.modules.get(original) or importlib.import_module(original), attribute)
        if isinstance(value, type) and value in WHEN_CALLED:
            is_called = current_trace.get() is not None and is_calling_attribute(sys._getframe(1))
            return WHEN_CALLED[value] if is_called else value
        if id(value) in _REPLACEMENTS:
            value = _REPLACEMENTS[id(value)]
        elif isinstance(value, ModuleType) and f"funcgrad.{value.__name__}".startswith(_MIRRORED):
            value = importlib.import_module(f"funcgrad.{value.__name__}")
        elif isinstance(value, np.ufunc):
            value = ForwardedUfunc(value)
        elif _is_function(value):
            value = forwarded_function(value)
            # Pickle finds a function by these two names.
            value.__module__, value.__qualname__ = name, attribute
        setattr(sys.modules[name], attribute, value)
        return value

    return get, lambda: [x for x in dir(importlib.import_module(original)) if _is_public(x)]


def _is_public(name: str) -> bool:
    return not name.startswith("_") or name in _FORWARDED_DUNDERS


def _is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type) and hasattr(value, "__qualname__")


class _Finder:
    """Makes up the submodules for which we have no file, such as `funcgrad.numpy.linalg`."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if not name.startswith(_MIRRORED):
            return None
        try:
            importlib.import_module(name.removeprefix("funcgrad."))
        except ModuleNotFoundError:
            return None
        return importlib.machinery.ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: Any) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if provider := PROVIDERS.get(module.__name__.removeprefix("funcgrad.")):
            importlib.import_module(provider)
        getter, lister = forward(module.__name__)
        vars(module).update(__getattr__=getter, __dir__=lister)


sys.meta_path.append(_Finder())
