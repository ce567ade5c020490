"""The programs of one signature, for a function whose path depends on its arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.core.errors import RetraceWarning, explain
from funcgrad.core.ir import Array, Program, inner_programs
from funcgrad.core.programs import prune, without_effects
from funcgrad.core.trace import current_trace, untraced
from funcgrad.core.tracer import known_contents
from funcgrad.interpreters.call import Compiled
from funcgrad.transforms.boundary.values import to_user
from funcgrad.transforms.jit.paths import Doubts, PathError
from funcgrad.transforms.jit.tracing import MOST_DOUBTS, Traced, Untraceable, new_doubts

MOST_PATHS = 8

_MOST_EQUATIONS = 100_000
"""Of all paths together. Long programs are given up sooner."""


class Variants:
    def __init__(self) -> None:
        self.paths: list[Traced] = []
        """The one that last served comes first."""
        self.doubts: Doubts = {}
        self.has_given_up = self.calls_back = False

    def keep(self, path: Traced) -> None:
        if not path.captured:
            self.paths.append(path)
            self.calls_back |= path.watch.calls_back

    def changed(self) -> str | None:
        for path in self.paths:
            if name := path.watch.changed():
                return name
        return None

    def unguarded(self, values: Sequence[Array]) -> Traced | None:
        """The path that last served, if it is sure to serve these values too."""
        latest = self.paths[0] if self.paths else None
        return latest if latest and not latest.can_fail and latest.fits(values) else None

    def run(self, values: Sequence[Array], trace: Callable[[], Traced], plain: Any) -> Any:
        """`trace` gives the program for these values, and `plain` calls the function itself."""
        outer = current_trace.get()
        failures: list[PathError] = []
        obstacle: BaseException | None = None
        untried = [path for path in self.paths if path.fits(values)]
        while True:
            for path in untried:
                if outer and path.can_fail and (outer.inlines or path.has_frozen_floats):
                    return plain()  # The guards then belong to the transform around this one.
                try:
                    result = run_path(path, values)
                except PathError as failure:
                    failures.append(failure)
                else:
                    self.paths = [path, *(each for each in self.paths if each is not path)]
                    return result
            doubts = new_doubts(failures, self.doubts)
            is_stuck = obstacle is not None and not doubts  # It has failed its own guard.
            if self.has_given_up or is_stuck or self._has_too_many(bool(doubts)):
                obstacle = failures[0] if failures else None
                break
            self.doubts |= doubts
            try:
                untried = [trace()]
            except Untraceable as error:
                obstacle = error.__cause__
                break
            obstacle = Untraceable()
            self.keep(untried[0])
        result = plain()  # If it raises too, that is the function's own error.
        if not self.has_given_up and all(known_contents(x) is not None for x in values):
            self.has_given_up = True
            warnings.warn(_why_uncompiled(obstacle), RetraceWarning, stacklevel=3)
        return result

    def _has_too_many(self, has_doubts: bool) -> bool:
        if has_doubts:
            return len(self.doubts) >= MOST_DOUBTS
        size = sum(len(each.compiled.program) for each in self.paths)
        return len(self.paths) >= MOST_PATHS + len(self.doubts) or size > _MOST_EQUATIONS


def run_path(path: Traced, values: Sequence[Array]) -> Any:
    compiled = path.compiled
    if path.can_fail and is_observable(compiled.program):
        _try_guards(compiled, [known_contents(x) for x in (*path.captured, *values)])
    if current_trace.get() is None:
        return path.result(compiled.executable(values))
    path.watch.pass_on()
    return path.result(to_user(compiled(*path.captured, *values)))


def _try_guards(compiled: Compiled, plain: list[Any]) -> None:
    """What a program prints before a guard fails would be printed again by the next path."""
    if all(x is not None for x in plain):
        probe = compiled.derived("guards", lambda: compiled.like(_guards(compiled.program)))
        try:
            with untraced():
                probe(*plain)
        except PathError:
            raise
        except Exception:
            pass  # The program itself raises it, after the output that comes before.


def _guards(program: Program) -> Program:
    return prune(without_effects(program, keep_checks=True), [])


def is_observable(program: Program) -> bool:
    return program.has_effects and any(
        each.primitive.name == "debug_print" or any(map(is_observable, inner_programs(each.params)))
        for each in program.equations
    )


def _why_uncompiled(obstacle: BaseException | None) -> str:
    if type(obstacle) is PathError:
        problem = "takes a new path on call after call, so jit now runs the function uncompiled"
        fix = "See jit(f).lower(*args).report for the reason, or use np.where for that choice."
        return explain(problem, fix, obstacle.source)
    cause = f"{type(obstacle).__name__}: {obstacle}"
    return explain("runs a function uncompiled, since jit could not trace it", cause)
