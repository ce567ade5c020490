"""A `for` over a generator that is made in its first line: its own loops run the body."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

from funcgrad.transforms.boundary.watches import also_watch
from funcgrad.transforms.traceable.calls import HOOKS, with_parts
from funcgrad.transforms.traceable.control.forms import ANYTHING
from funcgrad.transforms.traceable.control.variables import Exit, Lent, Variables
from funcgrad.transforms.traceable.journal import Journal, journal
from funcgrad.transforms.traceable.places import UNSET
from funcgrad.transforms.traceable.swaps import SWAPS, Home, home_of
from funcgrad.transforms.traceable.syntax.definitions import producer
from funcgrad.transforms.traceable.syntax.outlining import BREAK, CONTINUE, NEXT, RETURN
from funcgrad.transforms.traceable.syntax.producers import TAKE


class Produced:
    """Stands for a generator that has not started."""

    original: Callable[[], Any]
    """Set by `Header`: makes that generator."""

    def __init__(self, produce: Callable[..., Any]) -> None:
        self.produce = produce

    def run(self, body: Callable[[Any], Any], variables: Variables) -> Exit | None:
        cells = [Lent(x, journal()) for x in variables.cells.values()]
        ways, seen = (NEXT, CONTINUE, BREAK, RETURN), {NEXT}
        dead = [x for x in cells if not (variables.is_read(x, ways) or variables.is_captured(x))]
        from_body: list[StopIteration] = []

        def take(item: Any) -> Any:
            for cell in cells:
                cell.note(journal())
            try:
                outcome = body(item)
            except StopIteration as stop:
                from_body.append(stop)
                raise
            for cell in dead:
                cell.set(UNSET)
            if outcome is None:
                return exhausted()
            seen.update(outcome.ways - {CONTINUE})
            way = sum(x * outcome.is_by(x) for x in (BREAK, RETURN))
            return way, ANYTHING if outcome.value is UNSET else (outcome.value,)

        for cell in dead:
            cell.set(UNSET)
        try:
            way, result = self.produce(**{TAKE: take})
        except StopIteration as stop:
            if stop in from_body:
                raise
            raise RuntimeError("generator raised StopIteration") from stop
        value = result[0] if type(result) is tuple else UNSET
        possible = {way} if type(way) is int else seen - ({RETURN} if value is UNSET else set())
        return None if possible == {NEXT} else Exit(frozenset(seen), way, value).within(possible)


def exhausted() -> Any:
    return NEXT, ANYTHING


def produced(function: Any, args: Any, kwargs: Any, book: Journal) -> Produced | None:
    """For a call of a generator function. None for any other."""
    if type(function) is MethodType:
        function, args = function.__func__, (function.__self__, *args)
    if type(function) is not FunctionType or not book.staged or id(function) in SWAPS:
        return None
    code, names = function.__code__, function.__globals__
    is_followed = home_of(names.get("__name__")) is Home.FOLLOWED
    if not (is_followed and code.co_flags & inspect.CO_GENERATOR):
        return None
    if (made := producer(code, names, sys.modules[HOOKS[True]])) is None:
        return None
    if book.records:
        also_watch(function)
    function = with_parts(function, made, function.__closure__)
    return Produced(functools.partial(function, *args, **kwargs))
