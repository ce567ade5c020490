"""Python's builtins, and the parts of `operator`, `itertools` and `functools` that call back."""

from __future__ import annotations

import bisect
import builtins
import collections
import functools
import itertools
import math
import operator
import statistics
import sys
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np

from funcgrad.arrays import matrices
from funcgrad.arrays.traced_array import TracedArray, is_unknown, unwrap
from funcgrad.core.methods import ARITHMETIC, COMPARISONS, UNARY
from funcgrad.numpy.functions.inquiry import stand_in
from funcgrad.transforms.traceable import (
    containers,
    foreign,
    in_python,
    keys,
    libraries,
    masks,
    objects,
    operators,
    protocols,
)
from funcgrad.transforms.traceable.calls import HOOKS, callee, followed, special
from funcgrad.transforms.traceable.containers import iterable
from funcgrad.transforms.traceable.journal import Journal, journal, mark_if_new, new
from funcgrad.transforms.traceable.places import UNSET
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import ATOMS, Deferred, current, ordinary
from funcgrad.transforms.traceable.swaps import swaps
from funcgrad.transforms.traceable.syntax.definitions import rewritten_expression

for _direct in (
    super, locals, globals, dir, id, callable, isinstance, issubclass, slice, range, breakpoint,
    property, staticmethod, classmethod, object, __import__, builtins.__build_class__,
    functools.wraps, functools.update_wrapper, collections.namedtuple, functools.lru_cache,
):  # fmt: skip
    swaps(_direct)(_direct)
swaps(exec)(exec)
swaps(vars)(vars)


def in_transform(*originals: Any) -> Callable[[Callable[..., Any]], None]:
    """Swaps in `function(original, journal, *args, **kwargs)`."""

    def register(function: Callable[..., Any]) -> None:
        for original in originals:

            def call(*args: Any, _original: Any = original, **kwargs: Any) -> Any:
                if (book := journal()) is None:
                    return _original(*args, **kwargs)
                return function(_original, book, *args, **kwargs)

            swaps(original)(call)

    return register


@swaps(type)
def _type(*args: Any, **kwargs: Any) -> Any:
    if len(args) != 1:
        return new(type(*args, **kwargs))
    is_ours = (kind := type(args[0])) is TracedArray or issubclass(kind, Deferred)
    return args[0].__class__ if is_ours else kind


@swaps(len)
def _length(value: Any) -> Any:
    if type(value) in (np.ndarray, TracedArray, tuple) or (book := journal()) is None:
        return len(value)
    if issubclass(type(held := current(value, book)), Deferred):
        return held.length()
    own = special(value, "__len__") if type(value) is not list else None
    return len(value) if own is None else own()


@swaps(getattr)
def _getattr(owner: Any, name: str, default: Any = UNSET, /) -> Any:
    if default is UNSET:
        return objects.attribute(owner, name)
    if type(owner) is TracedArray and not hasattr(stand_in(owner), name):
        return default
    try:
        return objects.attribute(owner, name)
    except AttributeError:
        return default


@swaps(hasattr)
def _hasattr(owner: Any, name: str, /) -> bool:
    if type(owner) is TracedArray:
        return hasattr(owner.__class__, name)
    return _getattr(owner, name, _hasattr) is not _hasattr


swaps(setattr)(lambda owner, name, value, /: objects.set_attribute(owner, name, value))
swaps(delattr)(lambda owner, name, /: objects.set_attribute(owner, name))
swaps(abs, operator.abs)(operators.HOOKS["op_abs"])
swaps(divmod)(operators.HOOKS["op_divmod"])
swaps(operator.getitem)(containers.item)
swaps(operator.setitem)(containers.set_item)
swaps(operator.contains)(lambda container, value: operators.contains(value, container))
for _name in (*ARITHMETIC, *COMPARISONS, *UNARY):
    for _spelled in (_name, f"i{_name}"):
        if hasattr(operator, f"__{_spelled}__") and f"op_{_spelled}" in operators.HOOKS:
            swaps(getattr(operator, f"__{_spelled}__"))(operators.HOOKS[f"op_{_spelled}"])


@swaps(pow)
def _power(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operators.HOOKS["op_pow"](base, exp)
    return pow(*foreign.plain_where_possible((base, exp, mod)))


def _swap_iterating(function: Any, iterated: slice, called: int | None = None) -> None:
    """For a function that iterates over some of its arguments, and may call one."""

    @in_transform(function)
    def _(original: Any, book: Journal, *args: Any, **kwargs: Any) -> Any:
        given = list(args)
        given[iterated] = map(iterable, given[iterated])
        if called is not None and len(given) > called and callable(given[called]):
            given[called] = followed(given[called])
        for name in {"key", "func"} & kwargs.keys():
            kwargs[name] = kwargs[name] and followed(kwargs[name])
        result = original(*given, **kwargs)
        mark_if_new(result, book)
        return result


_function: Any
_FIRST, _LATER, _ALL = slice(1), slice(1, None), slice(None)
for _function in (
    list, tuple, enumerate, collections.deque, itertools.islice,
    itertools.cycle, itertools.pairwise, itertools.combinations, itertools.permutations,
):  # fmt: skip
    _swap_iterating(_function, _FIRST)
for _function in (zip, itertools.chain, itertools.product, itertools.zip_longest):
    _swap_iterating(_function, _ALL)
for _function in (map, filter, itertools.takewhile, itertools.dropwhile):
    _swap_iterating(_function, _LATER, 0)
for _function in (itertools.accumulate, itertools.groupby):
    _swap_iterating(_function, _FIRST, 1)


def _are_like_floats(items: list[Any]) -> bool:
    kinds = {x.__class__ for x in items}
    return kinds in ({float}, {np.float64}) and any(map(is_unknown, items))


@in_transform(sorted)
def _sorted(original: Any, book: Journal, items: Any, /, *, key: Any = None, **how: Any) -> Any:
    items = list(iterable(items))
    if book.converting and key is None and _are_like_floats(items):
        whole = callee(np.array)(items)
        if not holds_after_all(unwrap(np.isnan(whole).any()), "sorts a NaN"):
            found = list(np.sort(whole)[:: -1 if how.get("reverse") else 1])
            return new(list(map(callee(float), found)) if items[0].__class__ is float else found)
    return new(sorted(items, key=containers.sort_key(items, key), **how))


@in_transform(set, frozenset)
def _set(original: Any, book: Journal, items: Any = (), /) -> Any:
    return new(original(keys.members(iterable(items), book)))


def set_of(items: list[Any]) -> Any:
    return callee(set)(items)


@in_transform(hash)
def _hash(original: Any, book: Journal, value: Any, /) -> Any:
    if (own := special(value, "__hash__")) is not None:
        return own()
    found = keys.key_for((), value, book)
    if found is not value:
        book.memos[id(found)] = found  # Another number must not come to have the same hash.
    return hash(np.empty(0) if type(found) is TracedArray else found)


@in_transform(itertools.starmap)
def _starmap(original: Any, book: Journal, function: Any, items: Any, /) -> Any:
    return new(original(followed(function), map(iterable, iterable(items))))


@in_transform(
    dict, functools.partial, collections.OrderedDict, collections.defaultdict, SimpleNamespace
)
def _holding(original: Any, book: Journal, /, *args: Any, **kwargs: Any) -> Any:
    """These only keep what they are given, so they get it as it is."""
    foreign.require_repeatable(original, args * book.converting, book)
    return new(original(*args, **kwargs))


@in_transform(iter)
def _iter(original: Any, book: Journal, value: Any, *sentinel: Any) -> Any:
    if sentinel:
        return new(iter(followed(value), *sentinel))
    if (own := special(value, "__iter__")) is not None:
        return own()
    result = iter(iterable(value))
    mark_if_new(result, book)
    return result


@in_transform(reversed)
def _reversed(original: Any, book: Journal, value: Any) -> Any:
    if (own := special(value, "__reversed__")) is not None:
        return own()
    if isinstance(value, np.ndarray) or special(value, "__getitem__") is not None:
        return new(containers.item(value, n) for n in reversed(range(len(value))))
    return new(
        reversed(ordinary(value, book) if type(current(value, book)) is not type(value) else value)
    )


@in_transform(next)
def _next(original: Any, book: Journal, steps: Any, *default: Any) -> Any:
    if (own := special(steps, "__next__")) is None:
        foreign.require_repeatable(original, [steps] * book.converting, book)
        return next(steps, *default)
    try:
        return own()
    except StopIteration:
        if default:
            return default[0]
        raise


def _sequence(items: Any, book: Journal) -> tuple[Any, bool]:
    """Something that can be indexed, with these items, and whether they are all plain numbers."""
    held = current(items, book)
    if type(held) is TracedArray or issubclass(type(held), Deferred):
        return items, False
    if type(items) not in (list, tuple, range, np.ndarray):
        items = new(list(iterable(items)))
    if type(items) is np.ndarray:
        return items, items.dtype.kind != "O"
    return items, type(items) is range or ATOMS.issuperset(map(type, items))


_STATISTICS: dict[Any, Callable[[Any], Any]] = {
    statistics.mean: np.mean,
    statistics.pvariance: np.var,
    statistics.pstdev: np.std,
    statistics.variance: functools.partial(np.var, ddof=1),
    statistics.stdev: functools.partial(np.std, ddof=1),
}
_FOLDS = {sum: in_python.total, math.prod: in_python.product, math.fsum: in_python.exact_total}


@in_transform(*_FOLDS)
def _fold(original: Any, book: Journal, items: Any, *start: Any, **named: Any) -> Any:
    items, is_plain = _sequence(items, book)
    if is_plain and ATOMS.issuperset(map(type, (*start, *named.values()))):
        return original(items, *start, **named)
    is_array = isinstance(items, np.ndarray) and items.dtype.kind in "fc" and np.ndim(items)
    if is_array and original is sum and not (start or named):
        return callee(np.sum)(items, axis=0)
    return callee(_FOLDS[original])(items, *start, **named)


@in_transform(min, max)
def _extreme(original: Any, book: Journal, *args: Any, key: Any = None, **default: Any) -> Any:
    items, is_plain = _sequence(args[0] if len(args) == 1 else args, book)
    if (is_plain and key is None) or not args or (len(args) > 1 and default):
        return original(*([items] if len(args) == 1 else args), **default)
    if not _length(items):
        return original([], **default)
    if key is None:
        return callee(in_python.extreme)(items, original is max)
    return callee(in_python.extreme_by)(items, original is max, key)


@in_transform(any, all)
def _any(original: Any, book: Journal, items: Any) -> Any:
    if not book.staged:
        return original(map(protocols.tested, iterable(items)))
    if isinstance(items, np.ndarray) and np.ndim(items) == 1:
        return callee(bool)(callee(getattr(np, original.__name__))(items))
    return callee(in_python.is_any)(items, original is any)


@in_transform(functools.reduce)
def _reduce(original: Any, book: Journal, function: Any, items: Any, initial: Any = UNSET) -> Any:
    items, _ = _sequence(items, book)
    if initial is not UNSET:
        return callee(in_python.reduce)(function, items, initial)
    if not _length(items):
        return original(function, [])
    first, rest = containers.item(items, 0), containers.item(items, slice(1, None))
    return callee(in_python.reduce)(function, rest, first)


@in_transform(bisect.bisect_left, bisect.bisect_right)
def _bisect(
    original: Any, book: Journal, a: Any, x: Any, lo: Any = 0, hi: Any = None, **key: Any
) -> Any:
    if key or not book.staged or not foreign.holds_traced((a, x, lo, hi), book):
        return original(*ordinary((a, x, lo, hi), book), **key)
    is_right = original is bisect.bisect_right
    return callee(in_python.bisect)(a, x, lo, _length(a) if hi is None else hi, is_right)


@in_transform(math.dist, *[getattr(math, "sumprod", math.dist)])
def _paired(original: Any, book: Journal, first: Sequence[Any], second: Sequence[Any]) -> Any:
    (first, is_plain), (second, is_plain_too) = _sequence(first, book), _sequence(second, book)
    if is_plain and is_plain_too:
        return original(first, second)
    return callee(in_python.distance if original is math.dist else in_python.products)(
        first, second
    )


@in_transform(*_STATISTICS)
def _statistic(original: Any, book: Journal, data: Any, *centre: Any, **named: Any) -> Any:
    """Python computes these with fractions, which cannot be traced."""
    data = list(iterable(data))
    if centre or named or len(data) < 2 or not foreign.holds_traced(data, book):
        return original(data, *centre, **named)
    return callee(float)(_STATISTICS[original](callee(np.array)(data)))


@in_transform(np.ndenumerate)
def _ndenumerate(original: Any, book: Journal, arr: Any) -> Any:
    array = callee(np.asarray)(arr)
    return new((index, containers.item(array, index)) for index in np.ndindex(array.shape))


@swaps(eval)
def _eval(source: Any, globals: Any = None, locals: Any = None) -> Any:
    """A formula that is given as text has a source, and so is followed."""
    if globals is None:
        caller = sys._getframe(1)
        globals, locals = caller.f_globals, caller.f_locals if locals is None else locals
    if type(source) is str and (book := journal()) is not None:
        foreign.warn_if_read_back(source := foreign.TEXT["realised"](source, book), book)
        source = rewritten_expression(source, sys.modules[HOOKS[False]])
    return eval(source, globals, locals)


@in_transform(np.matrix, np.asmatrix)
def _matrix(original: Any, book: Journal, data: Any, dtype: Any = None, **copy: Any) -> Any:
    if not foreign.holds_traced(data, book, 1):
        return new(original(data, dtype, **copy))
    make = np.array if original is np.matrix and copy.get("copy", True) else np.asarray
    array = callee(make)(matrices.as_array(current(data, book)), dtype)
    return matrices.TracedMatrix(callee(np.atleast_2d)(array))


def _swap_masking(function: Any, ours: Callable[..., Any]) -> None:
    @in_transform(function)
    def _(original: Any, book: Journal, *args: Any, **kwargs: Any) -> Any:
        plain = foreign.plain_where_possible(ordinary((args, kwargs), book), floats=False)
        if not foreign.holds_traced(plain, book, 1):
            return libraries.call(original, plain[0], plain[1], book)
        if not kwargs.keys() <= {"mask", "copy", "axis", "ddof", "keepdims"}:
            return libraries.call(original, args, kwargs, book)  # It names the function.
        return callee(ours)(*args, **kwargs)


for _function, _ours in masks.FUNCTIONS.items():
    _swap_masking(_function, _ours)
