"""Replaces a class or a function of SciPy's by one that is SciPy's until it meets a traced value.

A class is replaced by a subclass. Given traced values, it makes a `TracedObject` instead, and a
method that is given a traced argument hands the work to one. An instance of a user's subclass keeps
its class, and holds such an object.
"""

from __future__ import annotations

import abc
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, is_traced
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.trace import current_trace
from funcgrad.numpy.forwarding import WHEN_CALLED, StandIn, replace

_ADOPTERS: dict[type, Callable[[Any], Any]] = {}
_HELD = "_funcgrad_traced"


class TracedObject:
    """Has the interface of one of SciPy's classes, or a part of it, and holds traced values."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        known = [name for name in dir(self) if not name.startswith("_")]
        problem = f"uses .{name} of an object that holds traced values, and has no rule for that"
        fix = f"It has {', '.join(known + ['a call'] * callable(self))}."
        raise UnsupportedError(explain(problem, fix))


def _holds_traced(values: Any) -> bool:
    return any(
        _holds_traced(x) if type(x) in (list, tuple) else issubclass(type(x), TracedObject)
        for x in values
    )


def _meets_traced(args: Any, kwargs: Any) -> bool:
    given = [*args, *kwargs.values()]
    return current_trace.get() is not None and (is_traced(*given) or _holds_traced(given))


def _adopted(result: Any) -> Any:
    """An object that SciPy has made, ready for traced arguments."""
    if type(result) is tuple:
        return tuple(map(_adopted, result))
    return _ADOPTERS[type(result)](result) if type(result) in _ADOPTERS else result


def _plain(value: Any) -> Any:
    """SciPy's compiled code refuses the read-only contents of a constant array of ours."""
    return np.array(value) if type(value) is TracedArray else value


def _either(
    original: Callable[..., Any], traced: Callable[..., Any], is_changed: Any = None
) -> Callable[..., Any]:
    @functools.wraps(original)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _meets_traced(args, kwargs) or (is_changed and is_changed(args[0])):
            return traced(*args, **kwargs)
        options = {key: _plain(option) for key, option in kwargs.items()}
        return _adopted(original(*map(_plain, args), **options))

    return call


def replace_function(original: Any, traced: Callable[..., Any], module: str) -> None:
    """`module` is the public one of ours, in which pickle will look for it."""
    ours = _either(original, traced)
    ours.__module__ = module
    replace(original, ours)


def replace_class(
    original: Any,
    module: str,
    make: Any,
    convert: Callable[[Any], Any],
    methods: str,
    adopt: Callable[[Any, Any], Any] | None = None,
    is_changed: Callable[[Any], bool] | None = None,
) -> None:
    """`make` takes the constructor's arguments, and `convert` an instance of SciPy's class.

    A static method among `methods` is looked for on `make`. `adopt(ours, instance)` gives an
    instance of our subclass in place of one of SciPy's. `is_changed(instance)` tells whether a
    traced value has been stored in it.
    """

    def __new__(cls: type, *args: Any, **kwargs: Any) -> Any:
        is_traced = cls is ours and _meets_traced(args, kwargs)
        return make(*args, **kwargs) if is_traced else original.__new__(cls)

    def hold(self: Any, *args: Any, **kwargs: Any) -> None:
        vars(self)[_HELD] = make(*args, **kwargs)
        self.__class__ = _holding(self.__class__, ours, original)

    def method(name: str) -> Any:
        def traced(self: Any, *args: Any, **kwargs: Any) -> Any:
            return getattr(convert(self), name)(*args, **kwargs)

        function = getattr(original, name)
        if not isinstance(inspect.getattr_static(make, name, None), staticmethod):
            return _either(function, traced, is_changed)
        static = _either(function, getattr(make, name))
        WHEN_CALLED[function] = static  # By equality, since a bound class method is new each time.
        return staticmethod(static)

    members = {name: method(name) for name in methods.split()}
    members["__init__"] = _either(original.__init__, hold)
    members |= {"__new__": __new__, "__doc__": original.__doc__, "__module__": module}
    ours: Any = abc.ABCMeta(original.__name__, (original, StandIn), members)
    replace(original, ours)
    if isinstance(make, type):
        ours.register(make)
    if adopt is not None:
        _ADOPTERS[original] = functools.partial(adopt, ours)


@functools.cache
def _holding(kind: type, ours: type, original: type) -> type:
    """A user's subclass, with all that it inherits from SciPy's class taken from `_HELD`."""

    def forwarded(name: str) -> Any:
        def call(self: Any, *args: Any, **kwargs: Any) -> Any:
            result = getattr(vars(self)[_HELD], name)(*args, **kwargs)
            if isinstance(result, TracedObject) and hasattr(original, "construct_fast"):
                vars(like := object.__new__(type(self)))[_HELD] = result  # As SciPy makes it.
                return like
            return result

        is_method = callable(getattr(original, name))
        return call if is_method else property(lambda self: getattr(vars(self)[_HELD], name))

    def __getattr__(self: Any, name: str) -> Any:
        if name.startswith("_") or name not in dir(vars(self)[_HELD]):
            raise AttributeError(f"{kind.__name__!r} object has no attribute {name!r}")
        return getattr(vars(self)[_HELD], name)

    names = [x for x in dir(original) if not x.startswith("_") or x in _SPECIAL]
    members = {name: forwarded(name) for name in names}
    members |= {"__getattr__": __getattr__, "__module__": ours.__module__}
    between = abc.ABCMeta(original.__name__, (ours,), members)
    own = {"__module__": kind.__module__, "__qualname__": kind.__qualname__}
    return abc.ABCMeta(kind.__name__, (kind, between), own)


_SPECIAL = "__call__", "__getitem__", "__len__", "__mul__", "__pow__"


def reclassed(kind: type, instance: Any) -> Any:
    instance.__class__ = kind
    return instance
