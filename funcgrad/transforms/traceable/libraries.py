"""Calls of NumPy and SciPy: as they are on plain values, and otherwise our rule, or followed."""

from __future__ import annotations

import contextlib
import copy
import dis
import functools
import importlib
import itertools
import pickle
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, MethodType, ModuleType, NoneType
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, boxed
from funcgrad.core.dispatch import IMPLEMENTATIONS, PROVIDERS, REFUSALS
from funcgrad.core.errors import TracerConversionError, UnsupportedError
from funcgrad.core.sources import user_source
from funcgrad.core.tracer import known_contents
from funcgrad.numpy.forwarding import (
    WHEN_CALLED,
    ForwardedUfunc,
    forwarded_function,
    replacement,
)
from funcgrad.transforms.traceable import calls, carriers, columns, foreign, masks, withholding
from funcgrad.transforms.traceable.arguments import (
    Arguments,
    are_options,
    asks_for_objects,
    simple,
    written_places,
)
from funcgrad.transforms.traceable.journal import Journal, journal, mark_if_new
from funcgrad.transforms.traceable.shadows import (
    ATOMS,
    mapped,
    ordinary,
)
from funcgrad.transforms.traceable.swaps import (
    CONVERTERS,
    METHOD_RULES,
    Home,
    class_module,
    home_of,
    swaps,
)

_EQUALITIES = (np.array_equal, np.array_equiv, np.allclose, np.isclose, np.equal)
_NEVER_SCALAR = (np.where, np.select, np.piecewise, np.tensordot, np.cov)
"""These give a 0-d array, whose other names see a `+=`."""
_IMPURE = ("random", "lib._npyio", "lib.npyio", "io.", "stats._qmc", "datasets")
UNREPEATABLE = frozenset(["rvs", "random", "random_array", "rand", "tofile", "dump", "fromfile"])

RESIZABLE: dict[Any, Callable[..., Any]] = {}
"""Functions that can make an array of a traced size, or else give NotImplemented."""


def module_of(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    is_method = owner is not None and not isinstance(owner, type(np))
    if type(function) is MethodType and home_of(type(owner).__module__) is Home.FOLLOWED:
        is_method = False  # A class of the user's inherits it.
    return str(class_module(type(owner)) if is_method else getattr(function, "__module__", None))


@functools.cache
def load_rules(module: str) -> None:
    """Imports the modules of ours that stand for `module` and its parents."""
    parts = module.split(".")
    for count in range(2, min(len(parts), 3) + 1):
        if parts[count - 1].startswith("_"):
            return
        if parts[0] == "scipy" or ".".join(parts[:count]) in PROVIDERS:
            with contextlib.suppress(ModuleNotFoundError):
                importlib.import_module(".".join(["funcgrad", *parts[:count]]))


def _counterpart(function: Any) -> Any:
    ours = _rule(function)
    if any(function is each for each in _NEVER_SCALAR) and ours is not None:
        return lambda *args, **kwargs: boxed(ours(*args, **kwargs))
    return ours


def _rule(function: Any) -> Any:
    if (ours := replacement(function)) is not None:
        return ours
    if type(function) is np.ufunc:
        return ForwardedUfunc(function)
    if type(owner := getattr(function, "__self__", None)) is np.ufunc:
        return getattr(ForwardedUfunc(owner), function.__name__)
    with contextlib.suppress(TypeError):  # A method of an object that cannot be hashed.
        if function in IMPLEMENTATIONS or function in REFUSALS:
            return _forwarded(function)
        return WHEN_CALLED.get(function)
    return None


_forwarded = functools.cache(forwarded_function)


def _overriding(function: Any, args: Any, kwargs: Any) -> Any:
    """The result of a class of the user's that takes over NumPy's functions, as for units."""
    ufunc = function if type(function) is np.ufunc else getattr(function, "__self__", None)
    is_ufunc = type(ufunc) is np.ufunc
    if not is_ufunc and not hasattr(function, "_implementation"):
        return NotImplemented
    flat = [x for each in args for x in (each if type(each) in (list, tuple) else [each])]
    for value in args if is_ufunc else flat:
        if type(value) in ATOMS or home_of(type(value).__module__) is not Home.FOLLOWED:
            continue
        result = NotImplemented
        if is_ufunc and (method := calls.special(value, "__array_ufunc__")):
            name = "__call__" if function is ufunc else function.__name__
            result = method(ufunc, name, *args, **kwargs)
        elif not is_ufunc and (method := calls.special(value, "__array_function__")):
            result = method(function, (type(value),), tuple(args), kwargs)
        if result is not NotImplemented:
            return result
    return NotImplemented


@functools.cache
def _stores_on_self(code: CodeType) -> bool:
    steps = itertools.pairwise(dis.get_instructions(code))
    owners = [x.argval for x, following in steps if following.opname == "STORE_ATTR"]
    return code.co_varnames[:1] in [x[-1:] if type(x) is tuple else (x,) for x in owners]


def _changes_its_object(method: Any, book: Journal) -> bool:
    """Whether it is a method such as a solver's `step`, of an object older than the body."""
    if type(method) is not MethodType or type(method.__func__) is not FunctionType:
        return False
    return not book.is_made_in_body(method.__self__) and _stores_on_self(method.__func__.__code__)


def call(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    if book.converting:
        is_impure = module_of(function).partition(".")[2].startswith(_IMPURE)
        is_impure = is_impure or getattr(function, "__name__", "") in UNREPEATABLE
        is_impure = is_impure or _changes_its_object(function, book)
        is_impure = is_impure or any(map(is_generator, (*args, *kwargs.values())))
        foreign.require_repeatable(function, args, book, not is_impure)
    if (result := _overriding(function, args, kwargs)) is not NotImplemented:
        return result
    given = Arguments(args, kwargs, book)
    is_elementwise = type(function) is np.ufunc and not (kwargs or function.signature)
    if is_elementwise and given.is_traced and any(map(columns.is_labelled, args[: function.nin])):
        return calls.callee(columns.applied)(function, *args)
    if is_elementwise and given.is_traced and np.ma.MaskedArray in map(type, given.args):
        return calls.callee(masks.applied)(function, *args)
    if book.converting and module_of(function).startswith("scipy"):
        with _drawing_nothing(function, book):
            return _call(function, given, args, kwargs, book)
    return _call(function, given, args, kwargs, book)


def is_generator(value: Any) -> bool:
    """Whether it is one of NumPy's sources of random numbers."""
    random = sys.modules.get("numpy.random")
    kinds = (random.Generator, random.RandomState, random.BitGenerator) if random else ()
    return issubclass(type(value), kinds)


@contextlib.contextmanager
def _drawing_nothing(function: Any, book: Journal) -> Iterator[None]:
    """Around a call in a body, which may turn out to use NumPy's global generator."""
    state = np.random.get_state(legacy=False)
    yield
    if pickle.dumps(np.random.get_state(legacy=False)) != pickle.dumps(state):
        np.random.set_state(state)
        foreign.require_repeatable(function, [], book, is_pure=False)


def undispatched(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    """A call that a subclass of ndarray has handed back to NumPy."""
    given = Arguments(args, kwargs, book)
    return _call(
        function if given.is_traced else function._implementation, given, args, kwargs, book
    )


def _call(function: Any, given: Arguments, args: Any, kwargs: Any, book: Journal) -> Any:
    if given.is_traced and function in (np.array, np.asarray) and asks_for_objects(args, kwargs):
        return carriers.of_objects(args[0], book)
    given.redirect_writes(function, args, kwargs)
    if given.has_subclass and given.is_traced:
        bare = mapped(lambda x: np.asarray(x) if carriers.is_subclassed(x) else x, given.args)
        result = call(function, bare, given.kwargs, book)
        own = getattr(function, "_implementation", function)
        return carriers.in_their_class(result, own, args, kwargs, book)
    args, kwargs = given.args, given.kwargs
    if given.deferred is not None:
        if (result := given.deferred.given_to(function, args, kwargs)) is not NotImplemented:
            return result
        args, kwargs = ordinary((args, kwargs), book)
    module, owner = module_of(function), getattr(function, "__self__", None)
    may_hide = given.has_objects or owner is not None
    if given.is_traced or (may_hide and foreign.holds_traced((args, kwargs, owner), book, 3)):
        load_rules(module)
        return _on_traced(function, args, kwargs, book)
    if module.startswith("scipy"):
        load_rules(module)
        function = replacement(function) or function
    return _on_plain(function, args, kwargs, book)


def _on_plain(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    result = function(*args, **kwargs)
    mark_if_new(result, book)
    # As for `np.linspace`, whose result is a view of an array that nothing else holds.
    is_view = type(result) is np.ndarray and result.base is not None
    if is_view and id(result) in book.fresh and sys.getrefcount(result.base) <= 2:
        book.fresh.add(id(result.base))
    return result


def _on_traced(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    make = RESIZABLE.get(id(function)) if book.staged else None
    if make and (result := make(*args, **kwargs)) is not NotImplemented:
        return result
    if args and type(function) is FunctionType and _is_method_of(args[0], function):
        function, args = MethodType(function, args[0]), args[1:]  # As in `Base.__init__(self)`.
    ours, owner = _counterpart(function), getattr(function, "__self__", None)
    if ours is None and (find := METHOD_RULES.get(type(owner))):
        with contextlib.suppress(UnsupportedError):
            if rule := find(owner, function.__name__):
                return rule(*args, **kwargs)
    if ours is None and owner is not None:
        ours = _our_method(function, book)
    if ours is not None:
        args, kwargs = foreign.with_followed_callables(args, kwargs, is_library=True)
        result = ours(*args, **kwargs)
        if any(function is each for each in _EQUALITIES):
            note_equality(result, (args, kwargs), book)
        return result
    args, kwargs = foreign.plain_where_possible((args, kwargs), floats=False)
    try:
        return _without_rule(function, args, kwargs, book)
    except TracerConversionError as error:
        is_function = isinstance(owner, ModuleType | NoneType)
        if not is_function or foreign.holds_callback((args, kwargs)):
            raise
        return withholding.choices(function, args, kwargs, error)


def _without_rule(function: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    if isinstance(function, type):
        with foreign.naming(function, (args, kwargs), book):
            return calls.construct(function, *args, **kwargs)
    bound = (function.__self__,) if type(function) is MethodType else ()
    python = function.__func__ if bound else getattr(function, "_implementation", function)
    is_hidden = foreign.holds_traced((args, kwargs, bound), book, 3)
    if is_hidden and type(python) is FunctionType and (python := calls.follow(python, book)):
        with foreign.naming(function, (args, kwargs), book, outermost=True):
            return python(*bound, *args, **kwargs)
    return foreign.as_it_is(function, book, is_pure=True)(*args, **kwargs)


def _is_method_of(instance: Any, function: FunctionType) -> bool:
    return any(vars(base).get(function.__name__) is function for base in type(instance).__mro__)


def _our_method(method: Any, book: Journal) -> Any:
    """That of our counterpart of a library's class. None if the library's is to be followed."""
    owner, name = method.__self__, method.__name__
    if (twin := stand_in_for(owner, name, book)) is not owner:
        return getattr(twin, name)
    for base in type(owner).__mro__:
        if type(method) is MethodType and calls.lookup(base, name) is not method.__func__:
            continue  # It was reached by `super`.
        if isinstance(ours := replacement(base), type) and issubclass(ours, base):
            is_inherited = calls.lookup(ours, name) is calls.lookup(base, name)
            return None if is_inherited else MethodType(getattr(ours, name), owner)
    return None


def stand_in_for(instance: Any, name: str, book: Journal) -> Any:
    """What to ask for an attribute. A method that our class only inherits is followed on the
    instance itself, since its stores would be lost on a copy."""
    kind, twin = type(instance), stand_in(instance, book)
    is_inherited = calls.lookup(type(twin), name) is calls.lookup(kind, name)
    is_copy = isinstance(twin, kind) and CONVERTERS.keys().isdisjoint(kind.__mro__)
    return instance if type(twin) is kind or (is_copy and is_inherited) else twin


def note_equality(result: Any, operands: Any, book: Journal) -> None:
    """A function that finds its argument equal to something may be about to return a memo."""
    leaves: list[Any] = []
    mapped(lambda x: leaves.append(x) or x, operands)  # type: ignore[func-returns-value]
    if any(type(x) is TracedArray and x.dtype.kind in "fc" for x in leaves):
        truth = known_contents(result._value) if type(result) is TracedArray else result
        if book.staged or (type(truth) in (bool, np.bool_, np.ndarray) and np.all(truth)):
            book.found_equal = user_source()


def stand_in(instance: Any, book: Journal) -> Any:
    """Our counterpart of an instance of a library's class; or `instance`, if there is none."""
    kind: Any = type(instance)
    if home_of(class_module(kind)) is not Home.LIBRARY or isinstance(instance, type):
        return instance
    load_rules(class_module(kind))
    convert = next((CONVERTERS[base] for base in kind.__mro__ if base in CONVERTERS), None)
    if convert is not None:
        return convert(instance)
    ours, state = replacement(kind), getattr(instance, "__dict__", None)
    if state and (changed := ordinary(state, book)) is not state:
        instance = copy.copy(instance)
        vars(instance).update(state := changed)
    is_heir = isinstance(ours, type) and issubclass(ours, kind)
    if state and is_heir and not issubclass(kind, np.ndarray):
        twin = kind.__new__(ours)
        for name, value in _slots(instance).items():
            setattr(twin, name, value)
        twin.__dict__ = mapped(
            lambda x: calls.followed(x) if calls.is_users_callable(x) else x, state
        )
        return twin
    return instance


def _slots(instance: Any) -> dict[str, Any]:
    state = object.__getstate__(instance)
    return state[1] if type(state) is tuple else {}


def _library(function: Any, book: Journal) -> Callable[..., Any]:
    is_unbound = isinstance(getattr(function, "__self__", None), ModuleType | NoneType)
    is_numpy = is_unbound and not isinstance(function, type) and module_of(function)[:5] == "numpy"
    if is_numpy and function.__hash__ and function in IMPLEMENTATIONS:
        return _swapped_for_good(function)
    return lambda *args, **kwargs: call(function, args, kwargs, book)


def _swapped_for_good(function: Any) -> Callable[..., Any]:
    """For a ufunc, or a function of NumPy's with a rule. Most calls skip the general checks."""
    most = min(written_places(function, 32), default=32)
    if any(function is each for each in _EQUALITIES):
        most = -1
    load_rules(module_of(function))
    ours = _counterpart(function)

    @swaps(function)
    def apply(*args: Any, **kwargs: Any) -> Any:
        if (book := journal()) is None:
            return function(*args, **kwargs)
        if len(args) <= most and not book.staged:
            kinds: set[type] = set()
            values = simple(args, book, kinds)
            if values is not None and (not kwargs or are_options(kwargs)):
                if TracedArray in kinds:
                    return ours(*values, **kwargs)
                return _on_plain(function, values, kwargs, book)
        return call(function, args, kwargs, book)

    return apply


def _ufunc(ufunc: np.ufunc, book: Journal) -> Callable[..., Any]:
    general = _swapped_for_good(ufunc)

    @swaps(ufunc)
    def apply(*args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and not kwargs:
            if (kind := type(x := args[0])) is TracedArray:
                return x.__array_ufunc__(ufunc, "__call__", x)
            if kind in ATOMS:
                return ufunc(x)
        return general(*args, **kwargs)

    return apply


calls.BY_HOME[Home.LIBRARY] = _library
calls.BY_TYPE[np.ufunc] = _ufunc
calls.BY_TYPE[ForwardedUfunc] = lambda ufunc, book: calls.callee(ufunc.__wrapped__)
calls.BY_TYPE[type(np.sum)] = _library
