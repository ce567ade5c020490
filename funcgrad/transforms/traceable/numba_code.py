"""Code for Numba, which is followed through its Python source once it meets a traced value."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from funcgrad.transforms.traceable import foreign, in_python
from funcgrad.transforms.traceable.calls import VARIANTS, callee, construct
from funcgrad.transforms.traceable.journal import Journal
from funcgrad.transforms.traceable.shadows import writable
from funcgrad.transforms.traceable.swaps import Home, home_of

INSTANCES = "numba.experimental.jitclass.boxing"
"""The module of the class of a compiled instance of a `@jitclass`."""


def counterpart(value: Any, book: Journal) -> Any:
    """What to call for a function or a class of Numba's; or None."""
    kind = type(value)
    if not str(kind.__module__).startswith("numba."):
        return None
    if kind.__name__ == "JitClassType":
        return functools.partial(construct, value.__base__)
    if kind.__module__.startswith("numba.core.types"):
        return callee(np.dtype(str(value)).type) if hasattr(value, "bitwidth") else None
    if hasattr(value, "gufunc_builder"):
        return _dispatched(value, _over_cores(value.gufunc_builder, value.is_dynamic), book, True)
    if hasattr(value, "_dispatcher"):
        return _dispatched(value, np.vectorize(value._dispatcher.py_func), book, False)
    python = getattr(value, "py_func", None)
    return python and _dispatched(value, python, book, True)


def container(function: Any) -> Any:
    """Python's own list or dict, for a call that makes a typed one; or None."""
    owner = getattr(function, "__self__", function)
    if not isinstance(owner, type) or not str(owner.__module__).startswith("numba.typed"):
        return None
    make = {"List": list, "Dict": dict}.get(owner.__name__)
    return make and (callee(make) if owner is function else lambda *_, **__: callee(make)())


def _dispatched(compiled: Any, python: Any, book: Journal, writes: bool) -> Callable[..., Any]:
    source = getattr(python, "pyfunc", python)
    is_rewritten = VARIANTS[False].get(id(getattr(source, "__code__", None))) is True

    def call(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        stays = not (book.converting or is_rewritten or any(_is_python(x, book) for x in given))
        if stays and not foreign.holds_traced(given, book):
            arrays = [x for x in given if isinstance(x, np.ndarray) and writes]
            if not foreign.holds_traced([writable(x, False, book) for x in arrays], book):
                return foreign.as_it_is(compiled, book)(*args, **kwargs)
        return callee(python)(*args, **kwargs)

    return call


def _is_python(value: Any, book: Journal) -> bool:
    """Whether it stands for a container or an instance of Numba's, or has one that does."""
    kind = type(value)
    if kind in (list, dict) or kind.__module__ == INSTANCES:
        return True
    return home_of(kind.__module__) is Home.FOLLOWED and not isinstance(value, tuple)


def _over_cores(builder: Any, is_dynamic: bool) -> Callable[..., Any]:
    """For `@guvectorize`, whose kernel takes a scalar as a number or as an array of one."""
    types = () if is_dynamic else [*builder.nb_func.overloads][-1].args
    boxed = [n for n, x in enumerate(types) if hasattr(x, "ndim")]
    dtypes = [np.dtype(str(getattr(x, "dtype", x))) for x in types[len(builder.sin) :]]
    layout = builder.py_func, builder.sin, builder.sout, boxed, dtypes
    return functools.partial(in_python.over_cores, *layout)


@functools.cache
def _python_class(described: Any) -> type:
    members = {name: method.py_func for name, method in described.jit_methods.items()}
    for name, parts in described.jit_props.items():
        members[name] = property(*[parts[x].py_func for x in ("get", "set") if x in parts])
    for name, method in described.jit_static_methods.items():
        members[name] = staticmethod(method.py_func)
    return type(described.classname, (), members | {"__module__": members["__init__"].__module__})


def python_twin(instance: Any, book: Journal) -> Any:
    """An object of Python's that stands for a compiled instance until the transform ends."""
    kept = [*book.levels()][-1].memos
    if (key := (INSTANCES, id(instance))) not in kept:
        twin: Any = object.__new__(_python_class(described := instance._numba_type_))
        vars(twin).update({name: getattr(instance, name) for name in described.struct})
        for level in book.levels():
            level.fresh.discard(id(twin))  # It may have a dead one's id.
        kept[key] = twin, instance
    return kept[key][0]
