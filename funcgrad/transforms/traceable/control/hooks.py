"""What outlined code calls: the hooks of all rewritten code, and those that convert."""

from __future__ import annotations

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, is_unknown, unwrap
from funcgrad.core.errors import explain
from funcgrad.core.methods import ARITHMETIC, COMPARISONS
from funcgrad.core.tracer import concrete
from funcgrad.primitives.checks import check
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.jit.paths import restart
from funcgrad.transforms.traceable import calls, hooks, in_python, keys, libraries, operators
from funcgrad.transforms.traceable.builtin_functions import in_transform
from funcgrad.transforms.traceable.control import (  # noqa: F401
    aliases,
    branches,
    choice_hooks,
    draws,
    output,
    padded,
    padded_functions,
    tabulation,
)
from funcgrad.transforms.traceable.control.bodies import bounds, is_in_loop
from funcgrad.transforms.traceable.control.branches import (  # noqa: F401
    both,
    branch,
    choose,
    either,
    negation,
    result,
    then,
    truth,
)
from funcgrad.transforms.traceable.control.choice_hooks import attribute  # noqa: F401
from funcgrad.transforms.traceable.control.choices import Choice, exactly
from funcgrad.transforms.traceable.control.conversion import is_carried
from funcgrad.transforms.traceable.control.dicts import Keyed
from funcgrad.transforms.traceable.control.forms import Unsure
from funcgrad.transforms.traceable.control.generators import Produced, exhausted  # noqa: F401
from funcgrad.transforms.traceable.control.loops import (  # noqa: F401
    each,
    for_loop,
    joined,
    while_loop,
)
from funcgrad.transforms.traceable.control.output import trying
from funcgrad.transforms.traceable.control.sequences import Header as header  # noqa: N813
from funcgrad.transforms.traceable.control.sequences import as_written
from funcgrad.transforms.traceable.control.subscripts import Items as items  # noqa: F401, N813
from funcgrad.transforms.traceable.control.subscripts import item, set_item
from funcgrad.transforms.traceable.control.variables import leave
from funcgrad.transforms.traceable.hooks import (  # noqa: F401
    Compared,
    as_key,
    attributes,
    chosen,
    each_unpacked,
    iterable,
    judged,
    new,
    new_cells,
    open_attribute,
    raise_ours,
    rebinding,
    set_of,
    tested,
    uncatchable,
    unpacked,
)
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal
from funcgrad.transforms.traceable.scalar_maths import LARGEST, holds_after_all
from funcgrad.transforms.traceable.shadows import current, is_listed, mapped
from funcgrad.transforms.traceable.swaps import swaps
from funcgrad.transforms.traceable.syntax.outlining import RETURN

_GROWING = ("add", "sub", "mul", "pow", "lshift")
_SAME = "asks whether two objects are the same"
_HUGE = "makes an integer of more than 62 bits"
_SMALL_STEP = 1 << 16
"""No loop takes so many steps that adding this at each would overflow."""


def _could_overflow(name: str, a: Any, b: Any, found: Any) -> Any:
    """Python's integers have no limit, and the program's have."""
    is_step = name in ("add", "sub") and min(max(map(abs, bounds(x))) for x in (a, b)) < _SMALL_STEP
    if is_step or max(map(abs, bounds(found))) <= LARGEST:
        return np.False_
    x, y = (asarray(unwrap(z)).astype(float) for z in (a, b))
    with np.errstate(all="ignore"):
        return ~(abs(x * np.exp2(y) if name == "lshift" else ARITHMETIC[name](x, y)) < LARGEST)


def _of_integers(name: str, operate: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    """Python's own integers, of which one is traced. If one is too large, all are guarded."""
    if not any(type(x) is int and abs(x) > LARGEST for x in (a, b)):
        found = operate(a, b)
        if name not in _GROWING or type(found) is not TracedArray or found.__class__ is not int:
            return found
        if not holds_after_all(_could_overflow(name, a, b, found), _HUGE):
            return found
    return operate(*[x if type(x) is int else int(concrete(unwrap(x), _HUGE)) for x in (a, b)])


def _require_originals(*values: Any) -> None:
    """A step gets a copy of the object that the last has left, which is not equal to that."""
    by_identity = [x for x in values if type(x).__eq__ is object.__eq__ and x is not None]
    if by_identity and (book := journal()) is not None:
        _require_no_item(by_identity, book)
        if any(is_carried(x, book) for x in by_identity):
            raise Unconvertible(_SAME)


def _require_no_item(values: Any, book: Journal) -> None:
    for value in values:
        if (site := aliases.site_of_copy(value, book)) is not None:
            raise restart(site, _SAME)


keys.CHECKS.append(lambda table, key, book: _require_originals(key))


def _has_listed(*values: Any) -> bool:
    return (book := journal()) is not None and any(is_listed(current(x, book)) for x in values)


def _updated(old: TracedArray, found: Any) -> Any:
    if type(found) is not TracedArray or found.shape or (book := journal()) is None:
        return found  # On a 0-d array it would have failed.
    return aliases.updated(old, unwrap(found), book)


def _operator(name: str, in_place: bool) -> Callable[[Any, Any], Any]:
    general, ufunc = operators.HOOKS[f"op_{'i' * in_place}{name}"], (ARITHMETIC | COMPARISONS)[name]

    def apply(a: Any, b: Any) -> Any:
        if type(a) is Choice or type(b) is Choice:
            return choice_hooks.operate(name, apply, a, b)
        if type(a) is padded.Padded or type(b) is padded.Padded:
            is_written = in_place and isinstance(a, np.ndarray)
            if is_written and name != "matmul":
                callee(ufunc)(a, b, out=a)
                return a
            return callee(ufunc)(a, b)
        if name == "add" and not in_place and type(a) is type(b) is list and _has_listed(a, b):
            return callee(in_python.concatenated)(a, b)
        if in_place and type(a) is TracedArray and hasattr(a, "_maybe_boxed"):
            return _updated(a, general(a, b))
        if name in ("eq", "ne") and type(a) is type(b):
            _require_originals(a, b)
        if name in COMPARISONS and type(a) is type(b) is str and (book := journal()):
            a, b = output.realised((a, b), book)
        if TracedArray in (type(a), type(b)) and {a.__class__, b.__class__} <= {int, bool}:
            return _of_integers(name, general, a, b)
        return general(a, b)

    return apply


def _contains(value: Any, container: Any) -> Any:
    if type(value) is Choice or type(container) is Choice:
        return choice_hooks.operate("in", _contains, value, container)
    _require_originals(value)
    if (book := journal()) is not None and type(held := current(container, book)) is Keyed:
        return truth(held.holds(value))
    is_keyed = type(container) is dict and tabulation.is_integer(value) and is_in_loop()
    if is_keyed and (found := tabulation.has_key(container, value)) is not NotImplemented:
        return truth(found)
    is_searched = type(container) in (list, tuple, set, frozenset, range) and is_unknown(value)
    if book is not None and is_searched and not value.shape:
        return callee(in_python.is_among)(
            value, tuple(container) if isinstance(container, set | frozenset) else container
        )
    if book is not None and isinstance(container, np.ndarray):
        return truth(callee(np.any)(_OPERATORS["op_eq"](container, value)))
    if book is not None:
        value, container = output.realised(value, book), output.readable(container)
    return operators.contains(value, container)


def _is_same_number(a: Any, b: Any) -> Any:
    """Python keeps one of each small integer, and programs hand around one `inf` and one `nan`."""
    if not (is_unknown(a) or is_unknown(b)) or {type(a), type(b)} - {TracedArray, int, float}:
        return None
    if a.__class__ is b.__class__ is int:
        return truth(a == b)
    plain, traced = (a, b) if type(a) is float else (b, a)
    if type(plain) is not float or traced.__class__ is not float or math.isfinite(plain):
        return None
    return truth(np.isnan(traced) if math.isnan(plain) else traced == plain)


def _is(a: Any, b: Any) -> Any:
    if type(a) is Choice or type(b) is Choice:
        return choice_hooks.operate("is", _is, a, b)
    if a is None or b is None:
        return a is b
    if (found := _is_same_number(a, b)) is not None:
        return found
    if (found := operators.HOOKS["op_is"](a, b)) is False and (book := journal()) is not None:
        _require_no_item((a, b) if type(a) is type(b) else (), book)
        memories = [aliases.memory_of(current(x, book), book) for x in (a, b)]
        for other, site in aliases.tied_to(memories[0], book):
            if other is memories[1]:
                raise restart(site, _SAME)
        tied = [other for memory in memories for other, _ in aliases.tied_to(memory, book)]
        if a.__class__ is b.__class__ and any(is_carried(x, book) for x in (*memories, *tied)):
            raise Unconvertible(_SAME)
    return found


_OPERATORS: dict[str, Any] = {
    **operators.HOOKS,
    **{f"op_{name}": _operator(name, False) for name in (*ARITHMETIC, *COMPARISONS)},
    **{f"op_i{name}": _operator(name, True) for name in ARITHMETIC if name != "divmod"},
    "op_in": _contains,
    "op_not_in": lambda value, container: negation(truth(_contains(value, container))),
    "op_is": _is,
    "op_is_not": lambda a, b: negation(_is(a, b)),
}
globals().update(_OPERATORS)
update = functools.partial(hooks.update, hooks=_OPERATORS)


def callee(function: Any) -> Any:
    if function is id:
        return lambda value, /: _require_originals(value) or id(value)  # type: ignore[func-returns-value]
    if type(function) is header:
        return function
    if (book := journal()) is not None:
        drawing = draws.drawn_ahead(function, book)
        if found := drawing or choice_hooks.callee(function, callee, book):
            return found
    return output.reading_texts(function) or calls.callee(function)


def open_item(owner: Any, key: Any) -> tuple[Any, ...]:
    return item(owner, key), set_item, owner, key


def chain(names: tuple[str, ...], left: Any, *others: Callable[[], Any]) -> Any:
    return branches.chain([_OPERATORS[name] for name in names], left, *others)


def tried(expression: Callable[[], Any]) -> Any:
    with trying():
        return expression()


def shown(value: Any) -> Any:
    return output.shown(hooks.shown(value))


def matched(subject: Any) -> Any:
    return mapped(exactly, subject)


def itself(function: Any) -> Any:
    return function


@contextlib.contextmanager
def _managed(manager: Any) -> Iterator[Any]:
    with hooks.managed(manager) as entered, trying():
        yield entered


def managed(manager: Any) -> Any:
    """A `with` may swallow an error, as a `try` does."""
    is_harmless = type(manager) is np.errstate or not hasattr(type(manager), "__exit__")
    return manager if is_harmless else _managed(manager)


def _unbound(name: str) -> Exception:
    problem = f"reads the local variable `{name}`, which has no value on this path"
    return UnboundLocalError(explain(problem, "Give it one before the branch or the loop."))


def bound(value: Any, name: str) -> Any:
    if type(value) is not Unsure:
        return value
    check(asarray(unwrap(negation(truth(value.is_bound)))), error=functools.partial(_unbound, name))
    return value.value


def emit(take: Callable[[Any], Any], value: Any) -> Any:
    return take(value)


def collect(produce: Callable[[Any], Any]) -> list[Any]:
    """A list comprehension."""
    made: list[Any] = new([])
    produce(lambda value: callee(made.append)(value))
    return made


class _Total:
    def __init__(self, start: Any) -> None:
        self.value = start

    def add(self, value: Any) -> None:
        attributes(self).value = _OPERATORS["op_add"](self.value, value)


def _sum(produce: Any, start: Any = 0) -> Any:
    produce((total := new(_Total(start))).add)
    return total.value


def _first(outcome: Any, *default: Any) -> Any:
    """What a producer was stopped with."""

    def otherwise() -> Any:
        return leave(RETURN, next(iter(()), *default))

    return result(then(outcome, otherwise, None))


def _any(produce: Any, wanted: bool) -> Any:
    def take(value: Any) -> Any:
        is_found = truth(value) if wanted else negation(truth(value))
        return branch(is_found, lambda: leave(RETURN, wanted), None, None)

    return _first(produce(take), not wanted)


_DRAINING: dict[Any, Callable[..., Any]] = {
    sum: _sum,
    any: lambda produce: _any(produce, True),
    all: lambda produce: _any(produce, False),
    next: lambda produce, *default: _first(produce(lambda x: leave(RETURN, x)), *default),
    **{
        f: lambda produce, *args, f=f, **kwargs: callee(f)(collect(produce), *args, **kwargs)
        for f in (min, max, list, tuple, sorted, math.fsum, math.prod)
    },
}


def draining(function: Any, produce: Any, lazy: Callable[[], Any]) -> Callable[..., Any]:
    """What to call, with the other arguments, for `function(a generator expression, ...)`."""
    ours = next((ours for known, ours in _DRAINING.items() if known is function), None)
    if ours is not None and (book := journal()) is not None and book.staged:
        return functools.partial(ours, produce)
    return functools.partial(callee(function), lazy())


def taking_all(function: Any, given: Any) -> Callable[..., Any]:
    """The same for `function(a call, ...)`, where that may be of a generator function."""
    if type(given) is Produced and any(function is x for x in (sum, list, tuple)):
        return functools.partial(_DRAINING[function], lambda take: each(given, take))
    return functools.partial(callee(function), as_written(given))


swaps(bool)(lambda value=False, /: truth(value))
swaps(operator.not_)(lambda value, /: negation(truth(value)))


@in_transform(np.vectorize.__call__)
def _vectorized(original: Any, book: Journal, function: Any, *args: Any, **kwargs: Any) -> Any:
    is_simple = not (kwargs or function.excluded or function.signature or function.otypes)
    if not (book.records and is_simple and any(map(is_unknown, args))):
        return libraries.call(original.__get__(function), args, kwargs, book)
    arrays = callee(np.broadcast_arrays)(*args)
    flat = [callee(np.ravel)(x) for x in arrays]
    return callee(in_python.elementwise)(function.pyfunc, flat).reshape(arrays[0].shape)
