"""`if`, `and`, `or` and the like on a traced value: both sides are traced, and what they change is
chosen by `cond`, or by `where` if they are small."""

from __future__ import annotations

import dis
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents
from funcgrad.arrays.weak_types import python_bool
from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import prune
from funcgrad.core.recording import evaluate
from funcgrad.core.sources import Source, user_source
from funcgrad.core.tracer import concrete, known_contents
from funcgrad.interpreters.operands import share_captures
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check_primitive
from funcgrad.primitives.logic import select
from funcgrad.transforms.control.residuals import is_cheap
from funcgrad.transforms.control.staging import make_cond
from funcgrad.transforms.jit.paths import NotTaken, assume_not, doubt_of, path_trace
from funcgrad.transforms.traceable.calls import special
from funcgrad.transforms.traceable.control import aliases, draws, forms, grants, output, templates
from funcgrad.transforms.traceable.control.bodies import Body, is_in_loop, open_bodies
from funcgrad.transforms.traceable.control.choices import OTHER, Choice
from funcgrad.transforms.traceable.control.forms import ANYTHING, Form, Kind, describe
from funcgrad.transforms.traceable.control.streams import Steps
from funcgrad.transforms.traceable.control.variables import (
    ENDED,
    Exit,
    Variables,
    changes,
    leave,
    store,
)
from funcgrad.transforms.traceable.hooks import is_ours
from funcgrad.transforms.traceable.journal import Journal, Unconvertible, journal
from funcgrad.transforms.traceable.places import UNSET, Contents, Place
from funcgrad.transforms.traceable.scalar_maths import holds_after_all
from funcgrad.transforms.traceable.shadows import ATOMS, Deferred, current, provisional_shadows
from funcgrad.transforms.traceable.syntax.outlining import NEXT, RETURN

Block = Callable[[], Any] | None

_SMALL, _FEW = 8, 24
"""Sides of so few cheap operations, on so few elements, are both computed."""

_DEEPEST_RECURSION, _MOST_CASES = 2, 32
_NEEDS = "needs a value where "
_RARE = "is never taken"


def truth(value: Any) -> Any:
    """`bool(value)`, which stays traced if it is not known."""
    if type(value) in ATOMS or (book := journal()) is None:
        return bool(value)
    if type(value) is Choice:
        return cases(value, truth)
    held = current(value, book)
    if issubclass(type(held), Deferred):
        held = held.length() if issubclass(type(value), list | dict | set) else held.exact()
    if type(held) is TracedArray and held.size == 1 and known_contents(contents(held)) is None:
        return python_bool(cast(contents(held).reshape(()), bool))
    own = special(held, "__bool__")
    if own is None and not hasattr(type(held), "__bool__"):
        own = special(held, "__len__")
    return bool(held) if own is None else truth(own())


def branch(test: Any, yes: Block, no: Block, names: Any) -> Exit | None:
    if type(test) is bool:
        return _run(yes if test else no)
    return converted(test, yes, no, Variables(names, yes, no))


def _run(block: Block) -> Any:
    return block and block()


def then(outcome: Exit | None, rest: Block, names: Any) -> Exit | None:
    """Runs `rest` unless the statement before it has left the block."""
    if outcome is None or type(goes_on := outcome.is_by(NEXT)) is bool:
        return _run(rest) if outcome is None or goes_on else outcome
    left = outcome.within(outcome.ways - {NEXT})
    return converted(goes_on, rest, lambda: left, Variables(names, rest))


def result(outcome: Exit | None) -> Any:
    """What a function returns, whose body has been left in this way."""
    if outcome is None or outcome.value is UNSET or outcome.value is None:
        return None
    ends = outcome.is_by(NEXT)
    if ends is not False and holds_after_all(contents(ends), "ends a function with no `return`"):
        return None
    return outcome.value


def choose(test: Any, yes: Block, no: Block) -> Any:
    if type(test) is bool:
        return _run(yes if test else no)
    sides = [lambda side=side: leave(RETURN, _run(side)) for side in (yes, no)]
    return result(converted(test, sides[0], sides[1], Variables()))


def cases(choice: Choice, action: Callable[[Any], Any]) -> Any:
    """`action` of whichever value a choice has, as a chain of branches."""
    options = [(OTHER, choice._other)] * (choice._other is not None)
    options += enumerate(choice._constants)
    if len(options) > _MOST_CASES:
        return action(choice.exact())

    def from_place(place: int) -> Exit | None:
        index, value = options[place]
        this = lambda: leave(RETURN, action(value))  # noqa: E731
        if place == len(options) - 1:
            return this()
        rest = functools.partial(from_place, place + 1)
        return converted(truth(choice._index == index), this, rest, Variables(), may_nest=True)

    return result(from_place(0))


def both(first: Any, second: Callable[[], Any]) -> Any:
    is_truth = type(first) is TracedArray and first.__class__ is bool
    return choose(truth(first), second, lambda: False if is_truth else first)


def either(first: Any, second: Callable[[], Any]) -> Any:
    is_truth = type(first) is TracedArray and first.__class__ is bool
    return choose(truth(first), lambda: True if is_truth else first, second)


def negation(test: Any) -> Any:
    return not test if type(test) is bool else python_bool(np.invert(contents(test)))


def converted(
    test: Any, yes: Block, no: Block, variables: Variables, may_nest: bool = False
) -> Exit | None:
    """`may_nest`: the statement comes to itself again, but not without end."""
    book, site = journal(), user_source()
    assert book is not None
    depth = sum(body.site == site for body in open_bodies() if body.condition is not None)
    reason = doubt_of(site)
    if depth > _DEEPEST_RECURSION + 2 * 32 * may_nest:
        reason = "is part of a recursion"
    if reason is None:
        try:
            with provisional_shadows(book):
                outcome = _Branch(contents(test), (no, yes), variables, site, book).convert()
        except Unconvertible as obstacle:
            reason = str(obstacle)
        else:
            return outcome() if callable(outcome) else outcome
    problem = f"branches on a traced value, and {reason}"
    if is_in_loop() and no is None and path_trace() and doubt_of((site, _RARE)) is None:
        # No guard can stand here. Such a side is mostly a warning, so the loop goes on without it.
        assume_not(contents(test), (site, _RARE), problem)
        return None
    return _run(yes if concrete(contents(test), problem, _ADVICE) else no)


_ADVICE = "Give both sides results of one type and shape, and no other effect, or use np.where."


def reason_for(error: BaseException) -> str:
    """Why tracing a body has failed, as the end of a sentence."""
    text = str(error).strip().partition("\n")[0].rstrip(":.")
    if is_ours(error):
        innermost = text.rpartition(_NEEDS)[2]
        return _NEEDS + innermost.partition(", but under")[0].partition(", for which")[0]
    return f"raises {type(error).__name__} when traced: {text}"


def is_deliberate(error: BaseException) -> bool:
    """Whether it comes from a `raise` in followed code, and so would without tracing."""
    last: Any = error.__traceback__
    while last.tb_next is not None:
        last = last.tb_next
    code = last.tb_frame.f_code
    is_followed = any(getattr(x, "__name__", "").endswith(".hooks") for x in code.co_consts)
    return is_followed and dis.opname[code.co_code[last.tb_lasti]] == "RAISE_VARARGS"


class _Side:
    def __init__(
        self, block: Block, taken: Array, variables: Variables, site: Source | None
    ) -> None:
        self.body, self.is_dead = Body(site, taken), False
        self.outcome, self.resized = ENDED, []  # type: ignore[var-annotated]
        with self.body.opened() as book:
            self.book = book
            variables.note(book)
            try:
                self.outcome = _run(block) or ENDED
            except NotTaken as skipped:
                if skipped.side is not self.body:
                    raise
                self._die(None)
            except Exception as error:
                if is_ours(error):
                    raise Unconvertible(reason_for(error)) from None
                self._die(error)
            self.places = [] if self.is_dead else list(changes(book, self.resized))
            for real, old in self.resized:
                grants.note_growth(self.body, real, old, book)

    def _die(self, error: Exception | None) -> None:
        """The program is to fail if it takes this side: as the side does, or to be traced again."""
        self.is_dead = True
        if error is None:
            reason = "has a side on which Python needs a value"
        elif not is_deliberate(error):
            reason = reason_for(error)
        elif output.raise_later(error):
            return
        else:
            reason = "raises an error that a `try` may catch, or that shows an array"
        assume_not(np.True_, self.body.site, reason)


class _Branch:
    def __init__(
        self, test: Array, blocks: Sequence[Block], variables: Variables, site: Any, book: Journal
    ) -> None:
        self.tests, self.blocks = (~test, test), blocks
        self.variables, self.site, self.book = variables, site, book

    def convert(self) -> Any:
        """The outcome; or if one side only fails, the other one, which is still to be run."""
        for _ in range(grants.MOST_TRIALS):
            sides: list[_Side] = []
            for number in (1, 0):
                side = _Side(self.blocks[number], self.tests[number], self.variables, self.site)
                if side.is_dead:
                    self._fail_if(number, side)
                    return lambda other=self.blocks[1 - number]: _run(other)
                sides.insert(0, side)
            if grants.are_granted([side.body for side in sides], 1, self.site, self.book):
                return self._merged(sides)
        raise Unconvertible("keeps changing the type of a list's items")

    def _fail_if(self, number: int, side: _Side) -> None:
        with side.body.opened():
            program, captured = side.body.finish([])
        program = prune(program)
        if len(program) == 1 and program.equations[0].primitive is check_primitive:
            (check,) = program.equations
            if not any(x.shape for x in check.inputs) and check.inputs[0] is np.True_:
                failed = Var.like(np.True_)
                check = check._replace(inputs=(failed, *check.inputs[1:]))
                evaluate(
                    Program([failed, *program.inputs], [check], []), [self.tests[number], *captured]
                )
                return
        nothing = Program([Var.like(x) for x in program.inputs], [], [])
        make_cond(cast(self.tests[number], np.int64), [nothing, program], captured)

    def _describe(self, side: _Side, place: Place) -> Form:
        if type(place) is Contents:
            return Form(Kind.ARRAY, None, place.get()[0])
        value = place.get()
        if self.variables.is_read(place, side.outcome.ways):
            return describe(value, side.book)
        is_worth_trying = self.variables.is_captured(place) and value is not UNSET
        return describe(value, side.book) if is_worth_trying else ANYTHING

    def _merged(self, sides: list[_Side]) -> Exit | None:
        book, ways = self.book, sides[0].outcome.ways | sides[1].outcome.ways
        places = list({x.identity: x for side in sides for x in side.places}.values())
        described = []
        for side in sides:
            with side.body.opened():
                found = [self._describe(side, place) for place in places]
                described.append(found + side.outcome.forms(side.book))
        joined = []
        stale: dict[Place, Any] = {}
        names = [*places, "the way out", "its result"]
        chooses = is_in_loop() or path_trace() is None  # Elsewhere a guard leaves plainer values.
        for place, a, b in zip(names, *described, strict=True):
            spoiled = [x.value for x in (a, b) if type(x.value) is aliases.Stale]
            if type(place) is Contents and spoiled:
                stale[place], a, b = spoiled[0], ANYTHING, ANYTHING
            elif isinstance(place, Place) and self.variables.may_be_unbound(place):
                a, b = (
                    map(forms.unsure, (a, b))
                    if (a.source is UNSET) != (b.source is UNSET)
                    else (a, b)
                )
            joined.append(templates.join(a, b, place, chooses=chooses))
        books = [side.book for side in sides]
        closures = []
        for side, own in zip(sides, described, strict=True):
            pairs = list(zip(joined, own, strict=True))
            matches = [each for pair in pairs for each in templates.matched(*pair)]
            parts = [x for like, x in matches if like.kind is Kind.WHOLE]
            if any(forms.has_identity(x) and not forms.is_made_in(x.memory, books) for x in parts):
                raise Unconvertible("chooses between objects that were made before it")
            with side.body.opened():
                closures.append(
                    side.body.finish([x for pair in pairs for x in templates.flattened(*pair)])
                )
        values = iter(self._chosen(*share_captures(closures)))
        made: dict[Form, Any] = {}
        results = [
            next(values) if type(place) is Contents and x.leaves else forms.built(x, values, made)
            for place, x in zip(names, joined, strict=True)
        ]
        for place, template, value in zip(places, joined, results, strict=False):
            if template.kind is not Kind.ANYTHING or place in stale:
                store(place, stale.get(place, value), book)
        self._tie(joined, described, made, books)
        grants.hand_up([side.body for side in sides], 1, book)
        for side in sides:
            draws.hand_up(Steps(1, side.body.draws, is_sure=False), book)
        value = UNSET if joined[-1].kind is Kind.ANYTHING else results[-1]
        return None if ways == {NEXT} else Exit(ways, results[-2], value)

    def _chosen(self, programs: list[Program], operands: list[Array]) -> list[Array]:
        programs = list(map(prune, programs))
        steps = [each for program in programs for each in program.equations]
        outs = [*programs[0].outputs, *(x for each in steps for x in each.outputs)]
        is_light = len(steps) <= _FEW and all(x.size <= _SMALL for x in outs)
        if not is_light or not all(map(is_cheap, steps)):
            return make_cond(cast(self.tests[1], np.int64), programs, operands)
        with np.errstate(all="ignore"):
            no, yes = (evaluate(program, operands) for program in programs)
        return [select(self.tests[1], a, b) for a, b in zip(yes, no, strict=True)]

    def _tie(self, joined: list[Form], described: Any, made: Any, books: list[Journal]) -> None:
        standing_for: dict[int, Any] = {}
        for own in described:
            for template, form in zip(joined, own, strict=True):
                for copy, memory in templates.copies(template, form, made, self.book):
                    first = standing_for.setdefault(id(memory), copy)
                    others = [x for x, _ in aliases.tied_to(memory, self.book)]
                    sources = [x for x in (memory, *others) if not forms.is_made_in(x, books)]
                    aliases.tie(copy, [*sources, first], self.site, self.book)


def chain(names: Sequence[Any], left: Any, *others: Callable[[], Any]) -> Any:
    """`left < a <= b`, with the hook of each comparison in `names`."""
    right = others[0]()
    found = names[0](left, right)
    return found if len(names) == 1 else both(found, lambda: chain(names[1:], right, *others[1:]))
