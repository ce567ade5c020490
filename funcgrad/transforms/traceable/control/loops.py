"""`for` and `while`: traces one step for all, or else lets Python run them.

A trial traces a step with a traced counter, and its journal shows what the step changes. Those
places become carries, and the trial is repeated until it finds nothing new.
"""

from __future__ import annotations

import dataclasses
import math
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.ir import Array, Equation, Program, Var, inner_programs, is_inexact
from funcgrad.core.programs import prune
from funcgrad.core.recording import RecordingTrace
from funcgrad.core.sources import user_source
from funcgrad.core.trace import open_traces
from funcgrad.core.tracer import Tracer, concrete
from funcgrad.interpreters.programs import staged
from funcgrad.primitives import control
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.control.running import work
from funcgrad.transforms.control.staging import make_scan, make_while
from funcgrad.transforms.jit.paths import doubt_of, report
from funcgrad.transforms.traceable.control import (
    aliases,
    branches,
    draws,
    effort,
    forms,
    grants,
    templates,
)
from funcgrad.transforms.traceable.control.bodies import MOST_STEPS, Body, bounds, counter
from funcgrad.transforms.traceable.control.carries import Carry, FirstStepDiffers, Sharing
from funcgrad.transforms.traceable.control.forms import ANYTHING, Form, Kind, describe
from funcgrad.transforms.traceable.control.generators import Produced
from funcgrad.transforms.traceable.control.sequences import (
    Steps,
    in_python,
    require_same_length,
    steps_of,
)
from funcgrad.transforms.traceable.control.variables import (
    ENDED,
    Exit,
    Variables,
    changes,
    leave,
    store,
)
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal
from funcgrad.transforms.traceable.places import UNSET, Contents, Place
from funcgrad.transforms.traceable.shadows import provisional_shadows
from funcgrad.transforms.traceable.syntax.outlining import (
    BREAK,
    CONTINUE,
    NEXT,
    PAST_ELSE,
    RETURN,
)

SHORT, SHORT_NEST = 4, 27
"""Loops of so few steps are unrolled, unless together they would copy their body more often."""

_SHORT_NEST_SIZE = 300
"""Operations. Nor is a short loop inside another unrolled if its copies would come to more."""

_PYTHON_WORK = 200_000
"""Operations. A loop with no traced value runs in Python, so that its results stay plain, unless
it has more than this to do."""

_MOST_PEELED, _MOST_NESTED, _QUIET = 2, 32, 8
_copies: ContextVar[int] = ContextVar("copies", default=1)
_FEW_STEPS, _FEW_NAMES = 50, 10
_WAITS = 8, 24, 96
"""Steps that Python takes before a long loop is tried again. A window may have filled by then."""
_carried: ContextVar[tuple[Carry, ...]] = ContextVar("carried", default=())
"""By the loops around, whose trials are running."""


@dataclasses.dataclass
class _History:
    """What a transform has learnt of one loop."""

    failures: list[str | None] = dataclasses.field(default_factory=list)
    """The obstacle that each attempt met. None: it had no tracer."""
    changed: Collection[Hashable] = ()
    """The places that it carried when it was last converted."""
    size: float = 0
    """The operations in an unrolled step."""


_histories: weakref.WeakKeyDictionary[Journal, dict[Hashable, _History]]
_histories = weakref.WeakKeyDictionary()


def _history(site: Hashable, book: Journal, anywhere: bool = True) -> _History:
    return _histories.setdefault([*book.levels()][-anywhere], {}).setdefault(site, _History())


class _HasNoTracer(Unconvertible):
    """Its argument is how many steps Python may take."""


def for_loop(items: Any, body: Callable[[Any], Any], names: Any, has_else: bool) -> Exit | None:
    if type(items) is Produced:
        return _outside(items.run(body, Variables(names, body)), has_else)
    book = journal()
    if book is None or not book.staged or (steps := steps_of(items, book)) is None:
        return _outside(_over_iterator(items, body), has_else)
    return _outside(_Loop(steps, None, body, Variables(names, body)).run(0), has_else)


def while_loop(test: Any, body: Callable[[], Any], names: Any, has_else: bool) -> Exit | None:
    loop = _Loop(None, test or (lambda: True), lambda _: body(), Variables(names, test, body))
    loop.is_endless = test is None
    return _outside(loop.run(0), has_else)


def each(items: Any, body: Callable[[Any], Any]) -> Exit | None:
    """The loop of a comprehension."""
    return for_loop(items, body, None, False)


def is_carried(memory: Any, book: Journal) -> bool:
    """Whether it is the copy that a step gets of what the last one has left."""
    copies = [x for carry in _carried.get() for x in carry.made.values()]
    return any(forms.memory_in(copy, book) is memory for copy in copies)


def _recorded() -> int:
    """A count that rises with every operation on a value that is not known."""
    return sum(len(getattr(trace, "equations", ())) for trace in open_traces())


def _equations() -> list[Equation]:
    """Those of the innermost program that is being recorded."""
    return next((x.equations for x in open_traces() if isinstance(x, RecordingTrace)), [])


def _size(equations: Sequence[Equation]) -> float:
    """Unrolling gains nothing around a loop, which so counts as too large."""
    if any(each.primitive in (control.scan, control.while_loop) for each in equations):
        return math.inf
    inner = [program for each in equations for program in inner_programs(each.params)]
    return len(equations) + sum(_size(program.equations) for program in inner)


def _renamed(outcome: Exit | None, old: int, new: int) -> Exit | None:
    if outcome is None or old not in outcome.ways:
        return outcome
    if (ways := outcome.ways - {old} | {new}) == {NEXT}:
        return None
    way = outcome.way + (new - old) * (outcome.way == old) if len(ways) > 1 else new
    return Exit(ways, way, outcome.value)


def _outside(outcome: Exit | None, has_else: bool) -> Exit | None:
    return _renamed(outcome, BREAK, PAST_ELSE if has_else else NEXT)


def joined(outcome: Exit | None) -> Exit | None:
    return _renamed(outcome, PAST_ELSE, NEXT)


def _guarded(test: Any, reason: str) -> bool:
    advice = "Keep the types and shapes of what it changes the same at every step."
    problem = f"has a traced number of steps, and {reason}"
    return test if type(test) is bool else bool(concrete(unwrap(test), problem, advice))


def _over_iterator(items: Any, body: Callable[[Any], Any]) -> Exit | None:
    reason, before = "runs over an iterator", _recorded()
    for number, item in enumerate(in_python(items)):
        if number == _QUIET and _recorded() > before:
            report("unrolled", reason)
        if (outcome := body(item)) and _guarded(outcome.is_by(BREAK, RETURN), reason):
            return outcome.within([BREAK, RETURN])
    return None


class _Loop:
    def __init__(self, steps: Steps | None, test: Any, body: Any, variables: Variables) -> None:
        self.steps, self.test, self.body, self.variables = steps, test, body, variables
        self.site = user_source()
        self.obstacle = doubt_of(self.site)
        self.peeled = self.resume = 0
        self.waits = [] if self.obstacle else list(_WAITS)
        self.is_unreported = False
        self.may_be_plain = True
        self.is_endless = False
        """It is a `while True`."""

    def goes_on(self, index: Any) -> Any:
        return self.test() if self.steps is None else branches.truth(index < self.steps.count())

    def step(self, index: Any) -> Exit | None:
        return self.body(None if self.steps is None else self.steps.item(index))

    def _left(self, index: int) -> Any:
        """How many steps are left, or None if that is not known."""
        count = None if self.steps is None else self.steps.count()
        return count - index if type(count) is int else None

    def _is_short(self, count: int, book: Journal | None) -> bool:
        copies = _copies.get() * count
        is_named = self.steps is not None and self.steps.is_named
        if count > (_FEW_NAMES if is_named else SHORT) or copies > SHORT_NEST:
            return False
        is_nested = book is not None and copies > count
        return not is_nested or copies * _history(self.site, book).size <= _SHORT_NEST_SIZE  # type: ignore[arg-type]

    def run(self, index: int) -> Exit | None:
        """From step `index` on. Python takes steps until the rest has been converted."""
        while (goes_on := self.goes_on(index)) is not False:
            book, left = journal(), self._left(index)
            is_short = left is not None and (left < 2 or self._is_short(index + left, book))
            if book and (
                goes_on is not True or (book.records and not is_short and index >= self.resume)
            ):
                try:
                    return self._converted(index, goes_on, book)
                except FirstStepDiffers:
                    if goes_on is not True:
                        rest = lambda index=index: self._after(self.step(index), index)  # noqa: E731
                        return branches.converted(
                            goes_on, rest, None, self.variables, may_nest=True
                        )
                except Unconvertible:
                    pass
                if not _guarded(goes_on, str(self.obstacle)):
                    break
            token = _copies.set(_copies.get() * (index + left if is_short else 1))
            before = _recorded() if self.is_unreported else None
            start = len(equations := _equations()) if is_short and book else None
            try:
                outcome = self.step(index)
            finally:
                _copies.reset(token)
            if start is not None and book:
                history = _history(self.site, book)
                history.size = max(history.size, _size(equations[start:]))
            if before is not None and _recorded() > before:
                report("unrolled", str(self.obstacle), self.site)
                self.is_unreported = False
            if outcome is not None and outcome.is_by(BREAK, RETURN) is not False:
                can_nest = self.obstacle is None or (left or _MOST_NESTED) < _MOST_NESTED
                if can_nest or _guarded(outcome.is_by(BREAK, RETURN), str(self.obstacle)):
                    return (
                        self._after(outcome, index) if can_nest else outcome.within([BREAK, RETURN])
                    )
            index += 1
        return None

    def _after(self, outcome: Exit | None, index: int) -> Exit | None:
        """The rest of the loop, unless this step has left it."""
        if outcome is None or (stays := outcome.is_by(NEXT, CONTINUE)) is True:
            return self.run(index + 1)
        left = outcome.within([BREAK, RETURN])
        if stays is False:
            return left
        self.resume = 0
        rest = lambda: self.run(index + 1)  # noqa: E731
        return branches.converted(stays, rest, lambda: left, self.variables, may_nest=True)

    def _converted(self, index: int, goes_on: Any, book: Journal) -> Exit | None:
        here, anywhere = (_history(self.site, book, x).failures for x in (False, True))
        is_brief = goes_on is True and (self._left(index) or 0) < _FEW_STEPS
        obstacles = list(filter(None, anywhere))
        if self.obstacle is None and is_brief and max(len(here), len(obstacles)) >= 2:
            self.resume = index + _FEW_STEPS  # It is met often, and its trials are wasted.
            raise Unconvertible
        if self.obstacle is not None and index < self.resume:
            raise Unconvertible
        try:
            if self.obstacle is not None and not self.peeled:
                raise Unconvertible(self.obstacle)
            with provisional_shadows(book), effort.attempt(book, _HasNoTracer):
                outcome = _Conversion(self, index, goes_on, book).convert()
        except _HasNoTracer as plain:
            self.resume, self.may_be_plain = index + plain.args[0], False
            here.append(None)
            raise
        except Unconvertible as obstacle:
            self.peeled += 1
            if type(obstacle) is FirstStepDiffers and self.peeled <= _MOST_PEELED:
                raise
            is_first, self.obstacle = self.obstacle is None, self.obstacle or str(obstacle)
            self.resume = index + self._wait(index, book)
            anywhere.append(self.obstacle)
            is_long = self.steps is None or (self._left(0) or math.inf) > SHORT
            self.is_unreported |= is_first and is_long
            raise Unconvertible from None
        if self.obstacle is not None and index < _FEW_STEPS:
            report("unrolled", self.obstacle, self.site, retract=True)
        return outcome

    def _wait(self, index: int, book: Journal) -> int:
        """How many steps Python is to take before the next attempt."""
        wait = self.waits.pop(0) if self.waits and not book.converting else MOST_STEPS
        return wait if (self._left(index) or math.inf) > 2 * wait else MOST_STEPS


class _Conversion:
    def __init__(self, loop: _Loop, first: int, goes_on: Any, book: Journal) -> None:
        self.loop, self.first, self.book = loop, first, book
        self.site, self.variables = loop.site, loop.variables
        self.count = None if loop.steps is None else loop.steps.count() - first
        self.most = MOST_STEPS if self.count is None else min(bounds(self.count)[1], MOST_STEPS)
        self.surely_runs = goes_on is True
        self.ways = frozenset([NEXT])
        self.way, self.value = (
            Carry(None, describe(NEXT, book), False),
            Carry(None, ANYTHING, False),
        )
        self.goes_on = Carry(None, describe(self.count is not None or goes_on, book), False)
        self.carries: dict[Hashable, Carry] = {}
        self.sharing = Sharing([], self.site)

    @property
    def all_carries(self) -> list[Carry]:
        return [self.goes_on, self.way, self.value, *self.carries.values()]

    def convert(self) -> Exit | None:
        with draws.drawing(self.book) as tables:
            return self._converted(tables)

    def _converted(self, tables: draws.Tables | None) -> Exit | None:
        history = _history(self.site, self.book)
        self._expect(history.changed)
        for _ in range(grants.MOST_TRIALS):
            body = Body(self.site)
            with body.opened() as inner:
                places, is_news = self._trial(body, inner)
                if not is_news and not places:
                    ends = [x for carry in self.all_carries for x in carry.flattened(carry.end)]
                    program, captured = body.finish([self.index._value + 1, *ends])
            self._add(places)
            if self.loop.may_be_plain:
                self._require_tracer(body)
            is_granted = grants.are_granted([body], self.most, self.site, self.book)
            is_counted = type(self.count) is int and self.ways == {NEXT}
            script = draws.script_of(body, is_counted, self.book)
            is_drawn = tables is None or tables.are_ready(script)
            if is_granted and is_drawn and not is_news and not places:
                history.changed = set(self.carries)
                draws.hand_up(script, self.book)
                outcome, taken = self._emitted(prune(program), captured, body)
                if tables is not None:
                    tables.settle(script, taken)
                return outcome
            if not is_granted:
                self.carries = {}
        raise FirstStepDiffers("keeps changing the types or shapes of what it carries")

    def _expect(self, changed: Collection[Hashable]) -> None:
        """Starts with the arrays and totals that it changed before, and that a loop around it
        carries. Else each level of a nest would double the number of trials."""
        known = {x.place.identity: x.place for x in _carried.get() if x.place and not x.is_stale}
        for place in [known[identity] for identity in known if identity in changed]:
            is_read = place.identity in self.variables.cells and place.key in self.variables.needed
            if type(place) is not Contents and not is_read:
                continue
            form = self._described(place, self.book)
            if type(place) is Contents and type(form.value) is not aliases.Stale:
                self._add([(place, form)])
            elif form.kind is Kind.NUMBER and is_inexact(form.value):
                self._add([(place, forms.widest(form))])

    def _trial(self, body: Body, book: Journal) -> tuple[list[tuple[Place, Form]], bool]:
        """Traces a step. Gives the new places that it changes, and whether a carry is new."""
        self.variables.note(book)
        self.index = counter(body, self.most)
        for carry in self.all_carries:
            carry.enter(body, book, self.index)
        self.sharing.carries = [x for x in self.all_carries if type(x.place) is not Contents]
        self.sharing.begin(book)
        token = _carried.set((*_carried.get(), *self.carries.values()))
        try:
            outcome = self.loop.step(self.first + self.index) or ENDED
            goes_on = branches.negation(outcome.is_by(BREAK, RETURN))
            if goes_on is False:
                raise FirstStepDiffers("never takes a second step")
            if self.loop.test is not None and not self.loop.is_endless:
                goes_on = self._tested(goes_on)
        except Exception as error:
            raise Unconvertible(branches.reason_for(error)) from None
        finally:
            _carried.reset(token)
        resized: list[Any] = []
        changed = {x.identity: x for x in changes(book, resized)}
        for real, old in resized:
            grants.note_growth(body, real, old, book)
        outcome = _renamed(outcome, CONTINUE, NEXT) or ENDED
        self.ways = outcome.ways
        if self.loop.steps is not None:
            require_same_length(self.loop.steps, body.wishes)
        ends = [describe(goes_on, book), *outcome.forms(book)]
        ends += [self._described(carry.place, book) for carry in self.carries.values()]
        news = [x.absorb(end, self.most) for x, end in zip(self.all_carries, ends, strict=True)]
        is_news = any(news)
        written = [
            aliases.memory_of(place.owner, book)
            for identity, place in changed.items()
            if type(place) is Contents and self._is_written(place, self.carries.get(identity))
        ]
        if not is_news:
            is_news = self.sharing.settle(written, book, not self.surely_runs)
        places = [
            (place, self._described(place, book))
            for identity, place in changed.items()
            if identity not in self.carries and self._matters(place, book)
        ]
        return places, is_news

    def _is_written(self, place: Place, carry: Carry | None) -> bool:
        now = place.get()[0]
        is_spoiled = id(aliases.memory_of(place.owner, self.book)) in self.sharing.spoiled
        if is_spoiled and type(now) is aliases.Stale:
            return False
        return carry is None or now is not carry.head.value

    def _tested(self, stays: Any) -> Any:
        """Whether a `while` takes another step. Its test may assign, and a break skips it."""
        if stays is True:
            return self.loop.test()
        variables = self.variables.always_live()
        sides = (lambda: leave(RETURN, self.loop.test())), (lambda: leave(RETURN, False))
        return branches.result(branches.converted(stays, *sides, variables))

    def _matters(self, place: Place, book: Journal) -> bool:
        if type(place) is Contents:
            return id(aliases.memory_of(place.owner, book)) not in self.sharing.spoiled
        return self.variables.is_read(place, (NEXT, BREAK, RETURN)) or self.variables.is_captured(
            place
        )

    def _described(self, place: Any, book: Journal) -> Form:
        if type(place) is Contents:
            return Form(Kind.ARRAY, None, place.get()[0])
        if place.get() is UNSET and place.identity in self.variables.cells:
            is_read = self.variables.is_read(place, self.ways)
            if not (is_read and self.variables.may_be_unbound(place)):
                return ANYTHING
        return describe(place.get(), book)

    def _add(self, places: list[tuple[Place, Form]]) -> None:
        """Makes carries of the places that a trial has changed."""
        variables = self.variables
        for place, end in sorted(places, key=lambda pair: type(pair[0]) is Contents):
            if type(place) is Contents and self._is_replaced(place):
                continue  # The next trial will tell if it is written to under another name.
            is_local = place.identity in variables.cells
            initial = (
                self._described(place, self.book)
                if not is_local
                else describe(place.get(), self.book)
            )
            is_read = not is_local or place.key in variables.needed or variables.is_captured(place)
            is_final = variables.is_read(place, [NEXT])
            if is_local and place.get() is UNSET:
                is_unsure = variables.may_be_unbound(place) and (is_read or not self.surely_runs)
                initial = forms.unsure(initial) if is_unsure else ANYTHING
                is_read &= is_unsure
            elif not is_read and (self.surely_runs or not is_final):
                initial = ANYTHING
            if self.loop.obstacle is not None and len(initial.parts) != len(end.parts):
                initial = templates.as_listed(initial)
            self.carries[place.identity] = carry = Carry(place, initial, is_read)
            carry.absorb(end, self.most)

    def _is_replaced(self, place: Place) -> bool:
        """Whether a variable that the loop rebinds starts out as this array."""
        memory = aliases.memory_of(place.owner, self.book)
        new = [x for x in self.carries.values() if not x.made and x.is_read]
        pairs = [pair for x in new for pair in templates.matched(x.template, x.initial)]
        return any(like.kind is not Kind.SAME and x.memory is memory for like, x in pairs)

    def _require_tracer(self, body: Body) -> None:
        starts = [x.value for carry in self.all_carries for x in carry.initial.leaves]
        if body.captured or any(isinstance(x, Tracer) for x in (*starts, unwrap(self.count))):
            return
        per_step = min(work(Program((), body.equations, ())), _PYTHON_WORK // 100) + 1
        if self.count is None or len(self.ways) > 1 or self.count * per_step <= _PYTHON_WORK:
            raise _HasNoTracer(int(_PYTHON_WORK // per_step) + 1)

    def _emitted(self, program: Program, captured: list[Array], body: Body) -> tuple[Any, Any]:
        """How the loop is left, and after how many steps."""
        book, carries = self.book, self.all_carries
        starts = [np.int64(0), *(x for carry in carries for x in carry.flattened(carry.initial))]
        has_flag = bool(self.goes_on.types())
        if type(self.count) is int and not has_flag:
            outs = make_scan(program, captured, starts, [], self.count)
            taken = self.count
        else:
            limit, first = (
                asarray(unwrap(0 if self.count is None else self.count)),
                len(captured) + 1,
            )

            def test(*inputs: Array) -> list[Array]:
                is_left = np.True_ if self.count is None else inputs[first] < inputs[0]
                return [is_left & inputs[first + 1] if has_flag else is_left]

            if has_flag and self.count is not None:
                starts[1] = np.True_
            program = Program(
                [Var.like(limit), *program.inputs], program.equations, program.outputs
            )
            outs = make_while(staged(test, program.inputs), program, [limit, *captured], starts)
            taken = wrap(outs[0], weak=True)
        values = iter(outs[1:])
        _, way, value, *results = [carry.value(values, taken) for carry in carries]
        for carry, result in zip(self.carries.values(), results, strict=True):
            if carry.template.kind is not Kind.ANYTHING or carry.is_stale:
                store(carry.place, result, book)  # type: ignore[arg-type]
        self.sharing.finish(book)
        grants.hand_up([body], self.most, book)
        if self.ways == {NEXT}:
            return None, taken
        ways = self.ways - {NEXT} if self.loop.is_endless else self.ways
        value = UNSET if self.value.template.kind is Kind.ANYTHING else value
        return Exit(self.ways, way, value).within(ways), taken
