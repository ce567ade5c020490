"""Random numbers that a converted loop draws: all are drawn beforehand, in the loop's own order.

A trial notes each draw in a script. If every step makes the same draws, and the number of steps is
known, the outermost loop plays that script, and the next trial reads the tables that result. That
loop's own number of steps may be a guess. If the steps differ, the tables come from `streams`.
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
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextvars import ContextVar
from types import BuiltinFunctionType, MethodType
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.dispatch import qualified_name
from funcgrad.core.programs import fingerprint
from funcgrad.core.trace import open_traces, untraced
from funcgrad.core.tracer import concrete
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.jit.paths import assume_not, is_doubted, path_trace, restart
from funcgrad.transforms.traceable import foreign, in_python
from funcgrad.transforms.traceable.calls import callee
from funcgrad.transforms.traceable.control import later_draws
from funcgrad.transforms.traceable.control.bodies import Body
from funcgrad.transforms.traceable.control.streams import (
    Draw,
    Steps,
    Stream,
    setter_of,
    source_of,
    state_of,
)
from funcgrad.transforms.traceable.journal import Journal, Unconvertible
from funcgrad.transforms.traceable.libraries import is_generator
from funcgrad.transforms.traceable.places import Entry
from funcgrad.transforms.traceable.shadows import ordinary
from funcgrad.transforms.traceable.swaps import Home, home_of

_MOST_NUMBERS, _FIRST_GUESS, _INNER_GUESS = 1 << 26, 128, 3
_SPREAD, _STATE_SIZE = 12, 64
"""A stream may have so many states for each draw. Each counts as so many numbers."""

_MANY, _UNEXPLORED = "draws random numbers for many steps", "has left its tables"
_UNTIL = "draws random numbers until a traced test fails, and more of them afterwards"
_IRREGULAR = "draws random numbers at some of its steps, and more of them afterwards"
_NO_DRAWS = frozenset(["seed", "spawn", "jumped", "set_state", "setstate"])

_PYTHONS: dict[str, Any] = {
    "gauss": lambda draw, mu=0.0, sigma=1.0: mu + draw(0.0, 1.0) * sigma,
    "normalvariate": lambda draw, mu=0.0, sigma=1.0: mu + draw(0.0, 1.0) * sigma,
    "uniform": lambda draw, a, b: a + (b - a) * draw(0.0, 1.0),
    "expovariate": lambda draw, lambd=1.0: draw(1.0) / lambd,
}
"""The methods of `random.Random` that take traced arguments, in terms of their standard draws."""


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


def _table(draw: Draw, values: Sequence[Any], counts: tuple[int, ...]) -> np.ndarray:
    like, is_even = np.asarray(draw.sample), set(map(type, values)) == {type(draw.sample)}
    if not is_even or (table := np.array(values)).dtype != like.dtype:
        raise _refusal(draw.method)  # As for a choice among items of several types.
    return table.reshape(counts + like.shape)


def _rewinder(generator: Any) -> Callable[[], Any]:
    """What puts it back as it is now."""
    return functools.partial(setter_of(source := source_of(generator)), state_of(source))


def _outline(steps: Steps) -> Any:
    script = [_outline(x) if isinstance(x, Steps) else x.kind for x in steps.script]
    return steps.times, steps.is_sure, script


class Tables:
    """What an outermost loop has drawn."""

    def __init__(self, site: Hashable) -> None:
        self.site = site
        self.by_place: dict[tuple[int, ...], np.ndarray] = {}
        self.key: Any = None
        self.rewinders: list[Callable[[], Any]] = []
        self.is_irregular = False
        """Not every step makes the same draws. The rest is for that case."""
        self.streams: dict[int, Stream] = {}
        self.positions: dict[int, Any] = {}
        """The state of each stream, which the loop carries."""
        self.by_kind: dict[Hashable, tuple[np.ndarray, np.ndarray]] = {}
        """For each state: what a draw gives, and the next state, which is -1 if not explored."""
        self.reach = 1
        """By what factor more steps are explored, since runs have needed that."""
        while is_doubted((site, _UNEXPLORED, self.reach)):
            self.reach *= 4

    def rewind(self) -> None:
        while self.rewinders:
            self.rewinders.pop()()

    def allow_irregular(self, method: Any) -> None:
        if path_trace() is None or is_doubted((self.site, _IRREGULAR)):
            raise _refusal(method)
        self.rewind()
        self.is_irregular = True

    def settle(self, steps: Steps, taken: Any) -> None:
        """Leaves the generators as they are after so many of the steps."""
        for key, stream in self.streams.items():
            if (state := later_draws.peek(unwrap(self.positions[key]))) is None:
                raise self._giving_up()
            stream.go_to(int(state))
            later_draws.guard([stream.source], unwrap(self.positions[key]), _IRREGULAR)
        if steps.script and type(taken) is not int and not self.is_irregular:
            times = later_draws.peek(taken := unwrap(taken))
            times = concrete(taken, _UNTIL) if times is None else times
            for rewind in self.rewinders:
                rewind()
            with untraced():
                _play(Steps(int(times), steps.script), collections.defaultdict(list))
            later_draws.guard([x.method.__self__ for x, _ in _draws(steps)], taken, _UNTIL)

    def are_ready(self, steps: Steps) -> bool:
        """Whether they are those of this script. If not, they are drawn."""
        key, draws = (self.is_irregular, _outline(steps)), list(_draws(steps))
        if key == self.key or not (draws or self.key):
            return True
        if sum(np.size(x.sample) * math.prod(counts) for x, counts in draws) > _MOST_NUMBERS:
            raise _refusal(draws[0][0].method)
        self.rewind()
        self.key, drawn = key, collections.defaultdict[tuple[int, ...], list[Any]](list)
        if self.is_irregular:
            self._explore(steps._replace(times=steps.times * self.reach))
            return False
        self.rewinders = [_rewinder(x.method.__self__) for x, _ in draws]
        with untraced():
            _play(steps, drawn)
        self.by_place = {x.place: _table(x, drawn[x.place], counts) for x, counts in draws}
        return False

    def stream_of(self, method: Any) -> int:
        source = source_of(method.__self__)
        if (key := id(getattr(source, "_bit_generator", source))) not in self.streams:
            self.streams[key], self.positions[key] = Stream(source), 0
        if self.streams[key].source is not source:
            raise _refusal(method)
        return key

    def _explore(self, steps: Steps) -> None:
        kinds = {x.kind: x for x, _ in _draws(steps)}
        streams = {kind: self.streams[self.stream_of(x.method)] for kind, x in kinds.items()}
        per_step = _SPREAD * sum(math.prod(counts[1:]) for _, counts in _draws(steps))
        most = _MOST_NUMBERS // (_STATE_SIZE + sum(np.size(x.sample) for x in kinds.values()))
        with untraced():
            if not all(x.explore(steps, per_step, most) for x in set(streams.values())):
                raise self._giving_up()
        for kind, draw in kinds.items():
            moves, count = streams[kind].moves[kind], len(streams[kind].states)
            values, states = zip(
                *[moves.get(n, (draw.sample, -1)) for n in range(count)], strict=True
            )
            self.by_kind[kind] = _table(draw, values, (count,)), np.array(states)

    def _giving_up(self) -> BaseException:
        """The next trace is to refuse the draw itself, which may be in a branch that is rare."""
        return restart((self.site, _IRREGULAR), _IRREGULAR)

    def next_of(self, draw: Draw, index: Any, book: Journal) -> Any:
        """What a draw gives, in the state that the loop has come to."""
        book.note(Entry(self.positions, key := self.stream_of(draw.method)))
        if draw.kind in self.by_kind:
            (values, states), state = self.by_kind[draw.kind], asarray(unwrap(self.positions[key]))
        else:  # This trial will be repeated.
            values, states, state = np.array([draw.sample]), np.zeros(1, int), unwrap(index % 1)
        following = gather(states, state)
        assume_not(following < 0, (self.site, _UNEXPLORED, self.reach), _MANY)
        self.positions[key] = wrap(following, weak=True)
        return gather(values, state)


_tables: ContextVar[Tables | None] = ContextVar("tables", default=None)


@contextlib.contextmanager
def drawing(site: Hashable, book: Journal) -> Iterator[Tables | None]:
    """Around the conversion of a loop. Gives tables to the outermost one."""
    if book.converting:
        yield None
        return
    token = _tables.set(tables := Tables(site))
    try:
        yield tables
    except BaseException:
        tables.rewind()
        raise
    finally:
        _tables.reset(token)


def needs_streams() -> bool:
    return (tables := _tables.get()) is not None and tables.is_irregular


def script_of(body: Body, is_counted: bool, book: Journal) -> Steps:
    """`is_counted`: the loop surely takes `body.most` steps."""
    if is_counted or not body.draws:
        return Steps(body.most, body.draws)
    tables, method = _tables.get(), next(_draws(Steps(0, body.draws)))[0].method
    if tables is None or path_trace() is None:
        raise _refusal(method)
    if book.converting:
        tables.allow_irregular(method)
        return Steps(min(_INNER_GUESS, body.most), body.draws, is_sure=False)
    guess = _FIRST_GUESS
    while is_doubted((body.site, _MANY, guess)):
        guess *= 8
    return Steps(min(guess, body.most), body.draws)


def hand_up(steps: Steps, book: Journal) -> None:
    if steps.script and book.is_body:
        book.trace.draws.append(steps)  # type: ignore[attr-defined]


def _refusal(method: Any) -> Unconvertible:
    return Unconvertible(f"calls {qualified_name(method)}, whose result may change")


def _bodies_around(method: Any) -> list[Any]:
    """Outermost first. Any other trace among them might skip the draw, or repeat it."""
    traces = list(itertools.dropwhile(lambda x: type(x) is not Body, [*open_traces()][::-1]))
    if any(type(x) is not Body for x in traces):
        raise _refusal(method)
    return traces


def _drawn(method: Any, args: Any, kwargs: Any, book: Journal) -> Any:
    bodies, tables = _bodies_around(method), _tables.get()
    args, kwargs = foreign.plain_where_possible(ordinary((args, kwargs), book), floats=False)
    if tables is None or "out" in kwargs or foreign.holds_traced((args, kwargs), book):
        raise _refusal(method)
    if any(body.condition is not None for body in bodies):
        tables.allow_irregular(method)
    rewind = _rewinder(method.__self__)
    args = [x.copy() if type(x) is np.ndarray else x for x in args]  # One may be an `out`.
    with untraced():
        sample = method(*args, **kwargs)
    rewind()
    is_item = isinstance(method.__self__, random.Random) and type(sample) is np.ndarray
    is_item &= method.__name__ != _shuffled.__name__
    is_item |= type(sample) is np.ndarray and any(sample is x for x in args)
    if is_item or not _is_numeric(sample):  # A copy would not be that array.
        raise _refusal(method)
    place = tuple(len(body.draws) for body in bodies)
    kind: Any = method, fingerprint((args, kwargs)), type(sample)
    args, kwargs = copy.deepcopy((args, kwargs))
    bodies[-1].draws.append(draw := Draw(place, method, args, kwargs, sample, kind))
    if tables.is_irregular:
        found = tables.next_of(draw, bodies[0].index, book)
        return wrap(found, type(sample) in (int, float), ordered=True)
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


def _shuffle(method: Any, book: Journal, /, x: Any, **options: Any) -> None:
    """In terms of a draw that changes nothing, and takes the same random numbers."""
    count = callee(len)(x)
    if options or type(count) is not int or not isinstance(x, list | np.ndarray):
        raise _refusal(method)
    order = _drawn(MethodType(_shuffled, method.__self__), [count], {}, book)
    callee(in_python.rearrange)(x, order)


def _shuffled(generator: Any, count: int) -> np.ndarray:
    generator.shuffle(order := list(range(count)))
    return np.array(order, int)


def drawn_ahead(function: Any, book: Journal) -> Any:
    """What a body is to call for a method of a random generator. None for any other function."""
    if type(function) not in (MethodType, BuiltinFunctionType):
        return None
    owner, name = function.__self__, getattr(function, "__name__", "_")
    later_draws.note_call(function)
    if is_generator(owner) or issubclass(type(owner), random.Random):
        later_draws.note_use(owner, is_seeded=name == "seed" and not book.converting)
    module = sys.modules.get("numpy.random")
    is_numpys = module is not None and isinstance(owner, module.Generator | module.RandomState)
    is_known = type(owner) is random.Random or is_numpys
    if not (is_known and book.converting) or home_of(type(owner).__module__) is Home.FOLLOWED:
        return None
    if name in _NO_DRAWS or name.startswith(("_", "get")):
        return None
    if name == "shuffle":
        return functools.partial(_shuffle, function, book)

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
