"""`for` and `while`: has them converted where that works and pays, or else lets Python run them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from typing import Any

from funcgrad.arrays.traced_array import unwrap
from funcgrad.core.ir import Equation, inner_programs
from funcgrad.core.recording import RecordingTrace
from funcgrad.core.sources import user_source
from funcgrad.core.trace import open_traces
from funcgrad.core.tracer import concrete
from funcgrad.primitives import control
from funcgrad.transforms.jit.paths import doubt_of, report
from funcgrad.transforms.traceable.control import (
    branches,
    dicts,
    effort,
)
from funcgrad.transforms.traceable.control.bodies import MOST_STEPS, recorded
from funcgrad.transforms.traceable.control.conversion import (
    Conversion,
    HasNoTracer,
    history_of,
    renamed,
)
from funcgrad.transforms.traceable.control.generators import Produced
from funcgrad.transforms.traceable.control.sequences import (
    Steps,
    in_python,
    steps_of,
)
from funcgrad.transforms.traceable.control.variables import (
    Exit,
    Variables,
)
from funcgrad.transforms.traceable.journal import FirstStepDiffers, Journal, Unconvertible, journal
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

_MOST_PEELED, _MOST_NESTED, _QUIET = 2, 32, 8
_copies: ContextVar[int] = ContextVar("copies", default=1)
_FEW_STEPS, _FEW_NAMES = 50, 10
_WAITS = 8, 24, 96
"""Steps that Python takes before a long loop is tried again. A window may have filled by then."""


def for_loop(items: Any, body: Callable[[Any], Any], names: Any, has_else: bool) -> Exit | None:
    if type(items) is Produced:
        return _outside(items.run(body, Variables(names, body)), has_else)
    book = journal()
    if book is None or not book.staged or (steps := steps_of(items, book)) is None:
        return _outside(_over_iterator(items, body), has_else)
    return _outside(Loop(steps, None, body, Variables(names, body)).run(0), has_else)


def while_loop(test: Any, body: Callable[[], Any], names: Any, has_else: bool) -> Exit | None:
    loop = Loop(None, test or (lambda: True), lambda _: body(), Variables(names, test, body))
    loop.is_endless = test is None
    return _outside(loop.run(0), has_else)


def each(items: Any, body: Callable[[Any], Any]) -> Exit | None:
    """The loop of a comprehension."""
    return for_loop(items, body, None, False)


def _equations() -> list[Equation]:
    """Those of the innermost program that is being recorded."""
    return next((x.equations for x in open_traces() if isinstance(x, RecordingTrace)), [])


def _size(equations: Sequence[Equation]) -> float:
    """Unrolling gains nothing around a loop, which so counts as too large."""
    if any(each.primitive in (control.scan, control.while_loop) for each in equations):
        return math.inf
    inner = [program for each in equations for program in inner_programs(each.params)]
    return len(equations) + sum(_size(program.equations) for program in inner)


def _outside(outcome: Exit | None, has_else: bool) -> Exit | None:
    return renamed(outcome, BREAK, PAST_ELSE if has_else else NEXT)


def joined(outcome: Exit | None) -> Exit | None:
    return renamed(outcome, PAST_ELSE, NEXT)


def _guarded(test: Any, reason: str) -> bool:
    advice = "Keep the types and shapes of what it changes the same at every step."
    problem = f"has a traced number of steps, and {reason}"
    return test if type(test) is bool else bool(concrete(unwrap(test), problem, advice))


def _over_iterator(items: Any, body: Callable[[Any], Any]) -> Exit | None:
    reason, before = "runs over an iterator", recorded()
    for number, item in enumerate(in_python(items)):
        if number == _QUIET and recorded() > before:
            report("unrolled", reason)
        if (outcome := body(item)) and _guarded(outcome.is_by(BREAK, RETURN), reason):
            return outcome.within([BREAK, RETURN])
    return None


class Loop:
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
        return not is_nested or copies * history_of(self.site, book).size <= _SHORT_NEST_SIZE  # type: ignore[arg-type]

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
            before = recorded() if self.is_unreported else None
            start = len(equations := _equations()) if is_short and book else None
            try:
                outcome = self.step(index)
            finally:
                _copies.reset(token)
            if start is not None and book:
                history = history_of(self.site, book)
                history.size = max(history.size, _size(equations[start:]))
            if before is not None and recorded() > before:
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
        here, anywhere = (history_of(self.site, book, x).failures for x in (False, True))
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
            with provisional_shadows(book), effort.attempt(book, HasNoTracer):
                convert = lambda: Conversion(self, index, goes_on, book).convert()  # noqa: E731
                outcome = dicts.converted(convert, self.site, self.peeled > 0, book)
        except HasNoTracer as plain:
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
