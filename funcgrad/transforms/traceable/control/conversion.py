"""Traces one step of a loop for all of them.

A trial traces a step with a traced counter, and its journal shows what the step changes. Those
places become carries, and the trial is repeated until it finds nothing new.
"""

from __future__ import annotations

import dataclasses
import weakref
from collections.abc import Collection, Hashable
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import numpy as np

from funcgrad.arrays.traced_array import unwrap, wrap
from funcgrad.core.ir import Array, Program, Var, is_inexact
from funcgrad.core.programs import prune
from funcgrad.core.tracer import Tracer
from funcgrad.interpreters.programs import staged
from funcgrad.primitives.shapes import asarray
from funcgrad.transforms.control.running import work
from funcgrad.transforms.control.staging import make_scan, make_while
from funcgrad.transforms.traceable.control import (
    aliases,
    branches,
    draws,
    forms,
    grants,
    templates,
)
from funcgrad.transforms.traceable.control.bodies import (
    MOST_STEPS,
    Body,
    bounds,
    counter,
    open_bodies,
)
from funcgrad.transforms.traceable.control.carries import Carry, Sharing
from funcgrad.transforms.traceable.control.forms import ANYTHING, Form, Kind, describe
from funcgrad.transforms.traceable.control.sequences import (
    require_same_length,
)
from funcgrad.transforms.traceable.control.variables import (
    ENDED,
    Exit,
    changes,
    leave,
    store,
)
from funcgrad.transforms.traceable.journal import FirstStepDiffers, Journal, Unconvertible
from funcgrad.transforms.traceable.places import UNSET, Contents, Place
from funcgrad.transforms.traceable.syntax.outlining import (
    BREAK,
    CONTINUE,
    NEXT,
    RETURN,
)

if TYPE_CHECKING:
    from funcgrad.transforms.traceable.control.loops import Loop

_PYTHON_WORK = 200_000
"""Operations. A loop with no traced value runs in Python, so that its results stay plain, unless
it has more than this to do."""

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


def history_of(site: Hashable, book: Journal, anywhere: bool = True) -> _History:
    return _histories.setdefault([*book.levels()][-anywhere], {}).setdefault(site, _History())


class HasNoTracer(Unconvertible):
    """Its argument is how many steps Python may take."""


def is_carried(memory: Any, book: Journal) -> bool:
    """Whether it is the copy that a step gets of what the last one has left."""
    copies = [x for carry in _carried.get() for x in carry.made.values()]
    return any(forms.memory_in(copy, book) is memory for copy in copies)


def renamed(outcome: Exit | None, old: int, new: int) -> Exit | None:
    if outcome is None or old not in outcome.ways:
        return outcome
    if (ways := outcome.ways - {old} | {new}) == {NEXT}:
        return None
    way = outcome.way + (new - old) * (outcome.way == old) if len(ways) > 1 else new
    return Exit(ways, way, outcome.value)


class Conversion:
    def __init__(self, loop: Loop, first: int, goes_on: Any, book: Journal) -> None:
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
        with draws.drawing(self.site, self.book) as tables:
            return self._converted(tables)

    def _converted(self, tables: draws.Tables | None) -> Exit | None:
        history = history_of(self.site, self.book)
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
        outcome = renamed(outcome, CONTINUE, NEXT) or ENDED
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
        is_earlier = any(type(x.trace) is not Body for x, _ in body.captured.values())
        for outer in open_bodies() if is_earlier else ():
            outer.has_inner_tracer = True  # Until a list has room, nothing else may show that.
        is_traced = any(isinstance(x, Tracer) for x in (*starts, unwrap(self.count)))
        if is_traced or body.captured or body.has_inner_tracer:
            return
        per_step = min(work(Program((), body.equations, ())), _PYTHON_WORK // 100) + 1
        is_open = self.count is None or len(self.ways) > 1 or draws.needs_streams()
        if is_open or self.count * per_step <= _PYTHON_WORK:  # type: ignore[operator]
            raise HasNoTracer(int(_PYTHON_WORK // per_step) + 1)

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
