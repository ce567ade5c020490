"""Random numbers that a converted loop draws: all are drawn beforehand, in the loop's own order.

A trial notes each draw in a script. If every step makes the same draws, and the number of steps is
known, the outermost loop plays that script, and the next trial reads the tables that result. That
loop's own number of steps may be a guess. It is then guarded, to leave the generators as
Python would.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import itertools
import math
import random
import sys
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from types import BuiltinFunctionType, MethodType
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.dispatch import qualified_name
from funcgrad.core.programs import fingerprint
from funcgrad.core.trace import open_traces, untraced
from funcgrad.core.tracer import concrete
from funcgrad.primitives.gathering import gather
from funcgrad.transforms.jit.paths import assume_not, is_doubted, path_trace
from funcgrad.transforms.traceable import foreign
from funcgrad.transforms.traceable.control.bodies import Body
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.shadows import ordinary
from funcgrad.transforms.traceable.swaps import Home, home_of

_MOST_NUMBERS, _FIRST_GUESS = 1 << 26, 128
_MANY = "draws random numbers for many steps"
_NO_DRAWS = frozenset(["seed", "shuffle", "spawn", "jumped", "set_state", "setstate"])

_PYTHONS: dict[str, Any] = {
    "gauss": lambda draw, mu=0.0, sigma=1.0: mu + draw(0.0, 1.0) * sigma,
    "normalvariate": lambda draw, mu=0.0, sigma=1.0: mu + draw(0.0, 1.0) * sigma,
    "uniform": lambda draw, a, b: a + (b - a) * draw(0.0, 1.0),
    "expovariate": lambda draw, lambd=1.0: draw(1.0) / lambd,
}
"""The methods of `random.Random` that take traced arguments, in terms of their standard draws."""


class Draw(NamedTuple):
    place: tuple[int, ...]
    """In the scripts of the loops around it, outermost first."""
    method: Any
    args: Any
    kwargs: Any
    sample: Any


class Steps(NamedTuple):
    times: int
    script: list[Draw | Steps]


def _draws(steps: Steps, counts: tuple[int, ...] = ()) -> Iterator[tuple[Draw, tuple[int, ...]]]:
    """Each draw, with the counts of the loops around it."""
    for each in steps.script:
        if type(each) is Steps:
            yield from _draws(each, (*counts, steps.times))
        else:
            yield each, (*counts, steps.times)  # type: ignore[misc]


def _play(steps: Steps, drawn: dict[tuple[int, ...], list[Any]]) -> None:
    for _, each in itertools.product(range(steps.times), steps.script):
        if isinstance(each, Steps):
            _play(each, drawn)
        else:
            drawn[each.place].append(each.method(*each.args, **each.kwargs))


def _table(draw: Draw, values: list[Any], counts: tuple[int, ...]) -> np.ndarray:
    like, is_even = np.asarray(draw.sample), set(map(type, values)) == {type(draw.sample)}
    if not is_even or (table := np.array(values)).dtype != like.dtype:
        raise _refusal(draw.method)  # As for a choice among items of several types.
    return table.reshape(counts + like.shape)


def _rewinder(generator: Any) -> Callable[[], Any]:
    """What puts it back as it is now."""
    if isinstance(generator, random.Random):
        return functools.partial(generator.setstate, generator.getstate())
    if hasattr(generator, "get_state"):
        return functools.partial(generator.set_state, generator.get_state(legacy=False))
    bits = generator.bit_generator
    return functools.partial(setattr, bits, "state", bits.state)


class Tables:
    """What an outermost loop has drawn."""

    def __init__(self) -> None:
        self.by_place: dict[tuple[int, ...], np.ndarray] = {}
        self.key: list[Any] = []
        self.rewinders: list[Callable[[], Any]] = []

    def rewind(self) -> None:
        while self.rewinders:
            self.rewinders.pop()()

    def settle(self, steps: Steps, taken: Any) -> None:
        """Leaves the generators as they are after so many of the steps."""
        if steps.script and type(taken) is not int:
            times = int(concrete(unwrap(taken), "draws random numbers until a traced test fails"))
            for rewind in self.rewinders:
                rewind()
            with untraced():
                _play(Steps(times, steps.script), collections.defaultdict(list))

    def are_ready(self, steps: Steps) -> bool:
        """Whether they are those of this script. If not, they are drawn."""
        draws = list(_draws(steps))
        key = [(x.place, x.method, fingerprint(x[2:4]), type(x.sample), n) for x, n in draws]
        if key == self.key:
            return True
        if sum(np.size(x.sample) * math.prod(counts) for x, counts in draws) > _MOST_NUMBERS:
            raise _refusal(draws[0][0].method)
        self.rewind()
        self.key, self.rewinders = key, [_rewinder(x.method.__self__) for x, _ in draws]
        drawn: dict[tuple[int, ...], list[Any]] = {x.place: [] for x, _ in draws}
        with untraced():
            _play(steps, drawn)
        self.by_place = {x.place: _table(x, drawn[x.place], counts) for x, counts in draws}
        return False


_tables: ContextVar[Tables | None] = ContextVar("tables", default=None)


@contextlib.contextmanager
def drawing(book: Journal) -> Iterator[Tables | None]:
    """Around the conversion of a loop. Gives tables to the outermost one."""
    if book.converting:
        yield None
        return
    token = _tables.set(tables := Tables())
    try:
        yield tables
    except BaseException:
        tables.rewind()
        raise
    finally:
        _tables.reset(token)


def script_of(body: Body, is_counted: bool, book: Journal) -> Steps:
    """`is_counted`: the loop surely takes `body.most` steps."""
    if is_counted or not body.draws:
        return Steps(body.most, body.draws)
    if book.converting or path_trace() is None:
        raise _refusal(next(_draws(Steps(0, body.draws)))[0].method)
    guess = _FIRST_GUESS
    while is_doubted((body.site, _MANY, guess)):
        guess *= 8
    return Steps(min(guess, body.most), body.draws)


def hand_up(steps: Steps, book: Journal) -> None:
    if steps.script and book.is_body:
        book.trace.draws.append(steps)  # type: ignore[attr-defined]


def _refusal(method: Any) -> Unconvertible:
    return Unconvertible(f"calls {qualified_name(method)}, whose result may change")


def _loops_around(method: Any) -> list[Any]:
    """Outermost first. Any other trace among them might skip the draw, or repeat it."""
    traces = list(itertools.dropwhile(lambda x: type(x) is not Body, [*open_traces()][::-1]))
    if any(type(x) is not Body or x.condition is not None for x in traces):
        raise _refusal(method)
    return traces


def _drawn(method: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    bodies, tables = _loops_around(method), _tables.get()
    args, kwargs = foreign.plain_where_possible(ordinary((args, kwargs), book), floats=False)
    if tables is None or "out" in kwargs or foreign.holds_traced((args, kwargs), book):
        raise _refusal(method)
    rewind = _rewinder(method.__self__)
    args = [x.copy() if type(x) is np.ndarray else x for x in args]  # One may be an `out`.
    with untraced():
        sample = method(*args, **kwargs)
    rewind()
    is_item = isinstance(method.__self__, random.Random) and type(sample) is np.ndarray
    is_item |= type(sample) is np.ndarray and any(sample is x for x in args)
    if is_item or not _is_numeric(sample):  # A copy would not be that array.
        raise _refusal(method)
    place = tuple(len(body.draws) for body in bodies)
    bodies[-1].draws.append(Draw(place, method, *copy.deepcopy((args, kwargs)), sample))
    indices, like = [body.index for body in bodies], np.asarray(sample)
    table = tables.by_place.get(place)
    shape = (*[body.most for body in bodies[1:]], *like.shape)
    if table is None or (table.shape[1:], table.dtype) != (shape, like.dtype):
        table, indices = like[None], [indices[-1] % 1]  # This trial will be repeated.
    elif (room := len(table)) < bodies[0].most:
        assume_not(unwrap(indices[0] >= room), (bodies[0].site, _MANY, room), _MANY)
        indices[0] = np.minimum(indices[0], room - 1)
    return wrap(gather(table, *map(unwrap, indices)), type(sample) in (int, float), ordered=True)


def _is_numeric(value: Any) -> bool:
    is_array = type(value) in (int, float, np.ndarray) or isinstance(value, np.generic)
    return is_array and np.asarray(value).dtype.kind in "biuf"


def drawn_ahead(function: Any, book: Journal) -> Any:
    """What a body is to call for a method of a random generator. None for any other function."""
    if type(function) not in (MethodType, BuiltinFunctionType):
        return None
    owner, name = function.__self__, getattr(function, "__name__", "_")
    module = sys.modules.get("numpy.random")
    is_numpys = module is not None and isinstance(owner, module.Generator | module.RandomState)
    is_known = type(owner) is random.Random or is_numpys
    if not is_known or home_of(type(owner).__module__) is Home.FOLLOWED:
        return None
    if name in _NO_DRAWS or name.startswith(("_", "get")):
        return None

    def standard(*args: Any, **kwargs: Any) -> Any:
        return _drawn(function, args, kwargs, book)

    def draw(*args: Any, **kwargs: Any) -> Any:
        rule = (_numpys() if is_numpys else _PYTHONS).get(name)
        if rule is None or not foreign.holds_traced((args, kwargs), book):
            return standard(*args, **kwargs)
        args, kwargs = ordinary((args, kwargs), book)
        return rule(standard, *args, **kwargs)

    return draw


def _numpys() -> dict[str, Any]:
    from funcgrad.numpy.classes.generators import ON_TRACED_ARRAYS  # It loads numpy.random.

    return ON_TRACED_ARRAYS
