"""Attributes, methods and classes: follows those written in Python, and notes every store."""

from __future__ import annotations

import functools
import itertools
import operator
import types
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from funcgrad.arrays.operators import is_sparse
from funcgrad.arrays.traced_array import TracedArray, is_ordered
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.trace import mind_layout
from funcgrad.numpy.forwarding import replacement
from funcgrad.transforms.boundary.watches import also_watch
from funcgrad.transforms.jit.jitted import Jitted
from funcgrad.transforms.traceable import (
    array_methods,
    calls,
    carriers,
    containers,
    foreign,
    libraries,
    numba_code,
    shared_tables,
    tables,
)
from funcgrad.transforms.traceable.calls import BY_HOME, BY_TYPE, callee, construct, lookup, special
from funcgrad.transforms.traceable.columns import is_labelled
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal, new
from funcgrad.transforms.traceable.places import Attribute, Entry, native_base
from funcgrad.transforms.traceable.shadows import ATOMS, Deferred, current, holder, writable
from funcgrad.transforms.traceable.swaps import SWAPS, Home, class_module, home_of

_SIMPLE = ATOMS - {type} | {ModuleType, tuple, dict, set, FunctionType}
_LAYOUT = frozenset(["shape", "ndim", "size", "dtype", "itemsize", "nbytes", "flags", "strides",
                     "base", "__class__"])  # fmt: skip
_OF_MEMORY = frozenset(["flags", "strides", "base", "setflags"])
_UNTRACED = _OF_MEMORY | {x for x in (*dir(float), *dir(int)) if not hasattr(TracedArray, x)}
"""The attributes of arrays and numbers that a traced one lacks."""
_MISSING = object()


def _require_no_random_state(owner: Any, name: str, book: Journal) -> None:
    """A converted loop draws its numbers beforehand, so a step finds no generator in its state."""
    if name == "state" and book.converting and libraries.is_generator(owner):
        raise Unconvertible("reads or sets the state of a random generator")


def attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if kind in _SIMPLE or (kind is TracedArray and name not in _UNTRACED):
        return getattr(owner, name)
    if (book := journal()) is None:
        return getattr(owner, name)
    if kind is TracedArray:
        return _untraced(owner, name)
    _require_no_random_state(owner, name, book)
    if kind is super:
        classes = owner.__self_class__.__mro__
        later = classes[classes.index(owner.__thisclass__) + 1 :]
        found = next((vars(base)[name] for base in later if name in vars(base)), None)
        is_instance = owner.__self__ is not owner.__self_class__
        getter = _getter(found, owner.__self__) if is_instance else None
        return getter() if getter else getattr(owner, name)
    held = holder(owner, book) if book.shadows and name not in _LAYOUT else owner
    is_lacking = kind is list and not hasattr(list, name)
    if held is not owner and not (is_lacking or carriers.is_subclassed(owner)):
        return attribute(held, name) if is_labelled(held) else getattr(held, name)
    if kind is np.ndarray or kind is list or issubclass(kind, Deferred):
        return getattr(owner, name)
    if kind.__module__ == numba_code.INSTANCES:
        return attribute(numba_code.python_twin(owner, book), name)
    if (home := home_of(kind.__module__)) is Home.TABLES:
        return tables.received(shared_tables.attribute(owner, name, book), book)
    if home is Home.LIBRARY and not isinstance(owner, type):
        will_write = name in ("setdiag", "resize") and is_sparse(owner)
        if not will_write and not foreign.holds_traced(owner, book, 2):
            return getattr(owner, name)
        if (twin := libraries.stand_in_for(owner, name, book)) is not owner:
            return getattr(twin, name)
    if book.records and not any(id(owner) in level.fresh for level in book.levels()):
        also_watch(owner, name)
    try:
        if (reader := special(owner, "__getattribute__")) is not None:
            return reader(name)
        return _stored(owner, name, book)
    except AttributeError:
        if (fallback := special(owner, "__getattr__") or _borrowed(owner, "__getattr__")) is None:
            raise
    return fallback(name)


def _borrowed(owner: Any, name: str) -> Any:
    """A special method that is another one in C, as after `__getattr__ = dict.get`; or None."""
    found = lookup(type(owner), name)
    is_native = type(found) in (types.MethodDescriptorType, types.WrapperDescriptorType)
    return callee(found.__get__(owner)) if is_native and found.__name__ != name else None


def _untraced(array: TracedArray, name: str) -> Any:
    if name in _OF_MEMORY or not hasattr(array.__class__, name):
        return getattr(_blank(array), name)
    if array.dtype.kind in "iub":
        return getattr(int(array), name)
    fix = "Compute with the float itself, or apply funcgrad.stop_gradient to it first."
    raise UnsupportedError(explain(f"uses .{name} of a traced number", fix))


def _blank(array: TracedArray) -> Any:
    """A plain array of the same type and order, to answer questions about memory."""
    if not isinstance(array, np.ndarray):
        return array.__class__(0)
    mind_layout()
    return np.empty(array.shape, array.dtype, "C" if is_ordered(array) else "F")


def _stored(owner: Any, name: str, book: Journal) -> Any:
    """`object.__getattribute__`, with a descriptor's code followed."""
    kind: Any = type(owner)
    found = lookup(kind, name)
    get = found is not None and type(found) is not FunctionType and _getter(found, owner)
    if get and (hasattr(type(found), "__set__") or name not in (_members(owner) or ())):
        return get()
    if name == "__dict__" and id(owner) in book.fresh:
        return new(owner.__dict__)
    if type(lookup(kind, "__getattribute__")) is FunctionType:
        return native_base(owner).__getattribute__(owner, name)
    return kind.__getattribute__(owner, name)


def _getter(descriptor: Any, owner: Any) -> Callable[[], Any] | None:
    if (get := special(descriptor, "__get__")) is not None:
        return functools.partial(get, owner, type(owner))
    if isinstance(descriptor, property) and descriptor.fget is not None:
        return functools.partial(callee(descriptor.fget), owner)
    return None


def set_attribute(owner: Any, name: str, value: Any = _MISSING) -> None:
    """Without a value, deletes it."""
    method, given = ("__delattr__", ()) if value is _MISSING else ("__setattr__", (value,))
    kind = type(owner)
    if (book := journal()) is None or kind is TracedArray or issubclass(kind, Deferred):
        return (setattr if given else delattr)(owner, name, *given)
    if kind.__module__ == numba_code.INSTANCES:
        return set_attribute(numba_code.python_twin(owner, book), name, value)
    if is_labelled(owner):
        kind = type(owner := holder(owner, book))
        if given and tables.has_label(owner, name):
            return containers.set_item(owner, name, value)
    if home_of(kind.__module__) is Home.FOLLOWED and (own := special(owner, method)) is not None:
        return own(name, *given)
    if (own := _borrowed(owner, method)) is not None:
        return own(name, *given)
    is_own_way = type(found := lookup(kind, method)) is FunctionType
    if is_own_way and book.converting and home_of(found.__module__) in (Home.LIBRARY, Home.OTHER):
        foreign.require_repeatable(found, [], book, book.is_made_in_body(owner))
    _store(getattr(kind, method), owner, name, given, book)


def _store(native: Any, owner: Any, name: str, given: tuple[Any, ...], book: Journal) -> None:
    """`object.__setattr__` or `object.__delattr__`."""
    _require_no_random_state(owner, name, book)
    found = lookup(type(owner), name)
    if (own := special(found, "__set__" if given else "__delete__")) is not None:
        return own(owner, *given)
    if isinstance(found, property) and (own := found.fset if given else found.fdel):
        return callee(own)(owner, *given)
    if isinstance(owner, np.ndarray) and name in ("real", "imag", "flat"):
        owner = writable(owner, foreign.holds_traced(given, book), book)
        return setattr(owner, name, *[current(x, book) for x in given])
    if isinstance(owner, type) or hasattr(type(found), "__set__"):
        book.note(Attribute(owner, name))
    elif (members := _members(owner)) is not None:
        if not given:
            containers.note_order(members, book, owner)
        book.note(Entry(members, name), owner)
    native(owner, name, *given)


def _members(owner: Any) -> Any:
    try:
        return native_base(owner).__getattribute__(owner, "__dict__")
    except AttributeError:
        return None


class Attributes:
    """What rewritten code assigns attributes to, in place of their owner."""

    __slots__ = ("owner",)

    def __init__(self, owner: Any) -> None:
        _OWNER.__set__(self, owner)

    def __setattr__(self, name: str, value: Any) -> None:
        set_attribute(_OWNER.__get__(self), name, value)

    def __delattr__(self, name: str) -> None:
        set_attribute(_OWNER.__get__(self), name)


_OWNER = vars(Attributes)["owner"]


def _method(method: MethodType, book: Journal) -> Any:
    function, owner = method.__func__, method.__self__
    kind = type(owner)
    if kind is TracedArray:
        return array_methods.of_traced(method, book)
    if issubclass(kind, Deferred):
        return method
    module = getattr(function, "__module__", None) or kind.__module__
    if type(function) is FunctionType:
        module = function.__globals__.get("__name__")
    if home_of(module) is Home.LIBRARY and id(function) not in SWAPS:
        return BY_HOME[Home.LIBRARY](method, book)
    if home_of(module) is Home.OURS and home_of(kind.__module__) is not Home.FOLLOWED:
        return BY_HOME[Home.OURS](method, book)
    if home_of(module) is Home.TABLES:
        return BY_HOME[Home.TABLES](method, book)
    if home_of(module) is Home.OTHER and (ours := numba_code.container(method)):
        return ours
    return MethodType(callee(function), owner)


def _builtin(function: Any, book: Journal) -> Any:
    """A function or a bound method that is written in C."""
    owner, name = getattr(function, "__self__", None), function.__name__
    if owner is None or type(owner) is ModuleType:
        module = getattr(function, "__module__", None) or getattr(owner, "__name__", None)
        return BY_HOME[home_of(module)](function, book)
    if name == "__call__" and type(owner) is np.ufunc:
        return callee(owner)
    if name in ("__setattr__", "__delattr__"):
        return lambda key, *given: _store(lambda _, *xs: function(*xs), owner, key, given, book)
    if name == "__getattribute__":
        return lambda key: _stored(owner, key, book)
    if isinstance(owner, type) and name in ("__call__", "__new__"):
        if name == "__call__":
            return functools.partial(construct, owner)
        if owner is np.ndarray:
            return carriers.on_buffer
        return lambda *args, **kwargs: new(function(*args, **kwargs))
    if name == "__init__" and id(owner) in book.fresh and not isinstance(owner, containers.KINDS):
        return function
    if isinstance(owner, np.ndarray):
        return array_methods.of_plain(owner, function, book)
    if isinstance(owner, containers.KINDS):
        return containers.method(owner, function, book)
    if type(owner) in (types.CoroutineType, types.AsyncGeneratorType):
        return foreign.as_it_is(function, book)
    if type(owner) is types.GeneratorType:
        foreign.require_repeatable(function, [owner] * book.converting, book)
        return function
    classes = (owner if isinstance(owner, type) else type(owner)).__mro__
    native = next((base for base in classes if name in vars(base)), type(owner))
    if native is itertools.chain and name == "from_iterable":
        iterable = containers.iterable
        return lambda parts: new(function(map(iterable, iterable(parts))))
    if name in ("write", "flush") and native.__module__ == "_io":
        return BY_HOME[Home.OUTPUT](function, book)
    if name == "__next__":
        foreign.require_repeatable(function, [owner] * book.converting, book)
    home = home_of(class_module(native))
    return BY_HOME[Home.OTHER if home is Home.FRAMES else home](function, book)


def _unbound(descriptor: Any, book: Journal) -> Any:
    """Such as `dict.update`, whose first argument is the object."""

    def call(owner: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(owner) is TracedArray:
            return callee(getattr(owner, descriptor.__name__))(*args, **kwargs)
        return callee(descriptor.__get__(owner, type(owner)))(*args, **kwargs)

    return call


def _class(kind: type, book: Journal) -> Any:
    if ours := numba_code.counterpart(kind, book) or numba_code.container(kind):
        return ours
    home = home_of(kind.__module__)
    if issubclass(kind, BaseException) and home is not Home.FOLLOWED:
        return kind
    if home is not Home.LIBRARY and type(call := lookup(type(kind), "__call__")) is FunctionType:
        return MethodType(callee(call), kind)
    if home is Home.FOLLOWED and not issubclass(kind, type) and kind.__flags__ & 1 << 9:
        return functools.partial(construct, kind)
    return BY_HOME[Home.PURE if home is Home.FOLLOWED else home](kind, book)


def _instance(value: Any, book: Journal) -> Any:
    """Any other object that is called."""
    kind = type(value)
    if not callable(value):
        return value
    if ours := numba_code.counterpart(value, book):
        return ours
    call = lookup(kind, "__call__")
    if type(call) is FunctionType or hasattr(call, "__func__"):
        return callee(call.__get__(value, kind))
    module = getattr(value, "__module__", None) or kind.__module__
    if replacement(value) is not None:
        module = "numpy"
    home = home_of(module)
    return BY_HOME[Home.OTHER if home is Home.OURS else home](value, book)


def _partial(partial: Any, book: Journal) -> Any:
    return functools.partial(callee(partial.func), *partial.args, **partial.keywords)


def _cached(cached: Any, book: Journal) -> Any:
    """A function under `functools.cache`, whose cache must neither keep nor hide a traced value."""
    function = cached.__wrapped__
    if not calls.is_users_callable(function):
        return foreign.as_it_is(cached, book, is_pure=True)

    def call(*args: Any, **kwargs: Any) -> Any:
        given = (*args, *kwargs.values())
        if foreign.holds_traced(given, book):
            return callee(function)(*args, **kwargs)
        is_alone = ATOMS.issuperset(map(type, given)) and not getattr(function, "__closure__", 1)
        if is_alone and not any(level.entries for level in book.levels()):
            return cached(*args, **kwargs)
        key = cached, args, tuple(kwargs.items())
        keeper = next((level for level in book.levels() if key in level.memos), None)
        if keeper is None:
            book.memos[key] = callee(function)(*args, **kwargs)
        return (keeper or book).memos[key]

    return call


def _jitted(jitted: Jitted, book: Journal) -> Any:
    inner = jitted.__wrapped__  # type: ignore[attr-defined]
    if book.staged and not jitted._has_static_arguments:
        return callee(inner)
    if "_followed" not in vars(jitted):
        vars(jitted)["_followed"] = jitted._of(calls.followed(inner))
    return BY_HOME[Home.OURS](vars(jitted)["_followed"].__call__, book)


def _attribute_getter(getter: Any, book: Journal) -> Any:
    def get(owner: Any) -> Any:
        found = [functools.reduce(attribute, x.split("."), owner) for x in getter.__reduce__()[1]]
        return found[0] if len(found) == 1 else tuple(found)

    return get


def _item_getter(getter: Any, book: Journal) -> Any:
    def get(owner: Any) -> Any:
        found = [containers.item(owner, key) for key in getter.__reduce__()[1]]
        return found[0] if len(found) == 1 else tuple(found)

    return get


def _method_caller(caller: Any, book: Journal) -> Any:
    make, args = caller.__reduce__()
    name, *args = getattr(make, "args", ()) + args
    return lambda owner: callee(attribute(owner, name))(*args, **getattr(make, "keywords", {}))


BY_TYPE.update({
    operator.attrgetter: _attribute_getter,
    operator.itemgetter: _item_getter,
    operator.methodcaller: _method_caller,
    MethodType: _method,
    types.BuiltinFunctionType: _builtin,
    types.MethodWrapperType: _builtin,
    types.MethodDescriptorType: _unbound,
    types.WrapperDescriptorType: _unbound,
    functools.partial: _partial,
    functools._lru_cache_wrapper: _cached,
    Jitted: _jitted,
    type: _class,
    object: _instance,
})  # fmt: skip
