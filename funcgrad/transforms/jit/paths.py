"""Guards: how `jit` goes on where `traceable` code needs a value, or has to assume something.

The value is computed from this call's arguments, and a check is recorded that it is the same in
later calls. A program is so valid for one path through the function. A failed check raises
`PathError`, after which `Jitted` tries the other paths that it has, or traces one more.
"""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from funcgrad.compiler.xla.devices import from_device
from funcgrad.core.errors import ConcretizationError, explain
from funcgrad.core.ir import Array, Equation, Program, Var, inner_programs, is_inexact
from funcgrad.core.programs import without_effects
from funcgrad.core.recording import RecordedTracer, RecordingTrace, evaluate
from funcgrad.core.sources import Source, user_source
from funcgrad.core.trace import open_traces, untraced
from funcgrad.core.tracer import Tracer, known_contents
from funcgrad.primitives.checks import check_primitive
from funcgrad.transforms.jit.advice import advised

Doubts = dict[Hashable, str]
"""The assumptions that have failed, each with what the function did to break it."""

MAX_EQUATIONS = 500_000
"""A longer program would take minutes to compile, and is surely an unrolled loop."""

LONG = 30_000
"""Equations. At this many, the user is told why compiling takes seconds."""


class PathError(ConcretizationError):
    """A program was run on arguments for which it was not traced."""

    doubt: Hashable = None
    """The assumption that has failed, and is not to be made again. None for a guard."""
    problem = ""
    source: Source | None = None


class Restart(BaseException):
    """Carries an error out to `jit`, past any handler of the user's."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class NotTaken(BaseException):
    """A value is needed on a side of a branch that these arguments do not take."""

    def __init__(self, side: RecordingTrace) -> None:
        self.side = side


class PathTrace(RecordingTrace):
    """The trace of `jit`."""

    minds_layout = False

    def __init__(self, name: str, arguments: Sequence[Array], doubts: Doubts) -> None:
        super().__init__(name, outlives=True)
        self.arguments, self.doubts = arguments, doubts
        self.may_guard = False
        self.can_fail = False
        """It has recorded a guard or an assumption."""
        self.has_frozen_floats = False
        """It has guarded a value that a later transform could give a derivative."""
        self.notes: dict[str, None] = {}
        """The lines of the report."""
        self.last_steps: list[Callable[[], None]] = []
        """What is to be done once the function has returned."""
        self._peeks: dict[RecordingTrace, _Peek] = {}

    def process(self, *operation: Any) -> Any:
        if len(self.equations) >= MAX_EQUATIONS:
            problem = f"takes a jitted program past the limit of {MAX_EQUATIONS:,} operations"
            fix = (
                "Use funcgrad.traceable, which compiles Python's loops as loops; see "
                "jit(f).lower(*args).report. Or write the long one with funcgrad.scan."
            )
            raise OverflowError(explain(problem, fix))
        if len(self.equations) == LONG and self.may_guard:
            problem = f"has brought a jitted program to {LONG:,} operations, so compiling is slow"
            warnings.warn(
                explain(problem, self.report() or "Use arrays for its lists."), stacklevel=2
            )
        return super().process(*operation)

    def report(self) -> str:
        return "\n".join(self.notes)

    def failed_check(self) -> Exception | None:
        """The error of the first check so far that this call's arguments fail."""
        try:
            _Peek(self, self).evaluate([], _holds_check)
        except Restart as restart:
            return restart.error
        return None

    def pin(self, tracer: Tracer, problem: str) -> Array | None:
        if not self.may_guard or (value := self.peek(tracer)) is None:
            return None
        differs = np.not_equal(tracer, value)
        if is_inexact(tracer) and np.isnan(value).any():
            differs &= (tracer == tracer) | (value == value)
        self.can_fail = True
        check_primitive(differs, error=functools.partial(path_error, None, problem))
        report("a guard", problem)
        return value

    def peek(self, value: Array) -> Array | None:
        """What `value` is for this call's arguments. None if it varies, as with a loop's step."""
        is_recorded = isinstance(value := innermost(value), RecordedTracer)
        for side in reversed(list(open_traces())) if is_recorded else ():
            if (condition := getattr(side, "condition", None)) is not None:
                is_taken = self.value_of(condition)
                if is_taken is not None and not is_taken:
                    raise NotTaken(side)  # type: ignore[arg-type]
        return self.value_of(value)

    def value_of(self, value: Array) -> Array | None:
        """The same, where the branches around it are known to be taken."""
        if not isinstance(value := innermost(value), RecordedTracer):
            return None if isinstance(value, Tracer) else value
        trace: Any = value.trace
        if trace not in self._peeks:
            self._peeks[trace] = _Peek(trace, self)
        return self._peeks[trace].value_of(value.var)


def innermost(value: Array) -> Array:
    while isinstance(value, Tracer) and (inner := value.known_value()) is not None:
        value = inner
    return value


def _is_check(equation: Equation) -> bool:
    return equation.primitive is check_primitive


def _holds_check(equation: Equation) -> bool:
    return _is_check(equation) or any(x.has_effects for x in inner_programs(equation.params))


class _Peek:
    """Evaluates as much of what a trace has recorded as one value needs, and the checks before."""

    def __init__(self, trace: RecordingTrace, paths: PathTrace) -> None:
        self.trace, self.paths = trace, paths
        self.values: dict[Var, Array] = dict.fromkeys(trace.inputs)
        if isinstance(trace, PathTrace):
            given = [from_device(known_contents(x)) for x in trace.arguments]
            self.values.update(zip(trace.inputs, given, strict=False))
        self.producers: dict[Var, int] = {}
        self.seen = 0

    def value_of(self, wanted: Var) -> Array | None:
        self.evaluate([wanted], _is_check)
        return self.values[wanted]

    def evaluate(self, wanted: list[Var], is_due: Callable[[Equation], bool]) -> None:
        equations, values = self.trace.equations, self.values
        needed = {n for n in range(self.seen, len(equations)) if is_due(equations[n])}
        for position in range(self.seen, len(equations)):
            self.producers.update(dict.fromkeys(equations[position].outputs, position))
        self.seen = len(equations)
        captured = {var: tracer for tracer, var in self.trace.captured.values()}
        pending = [*wanted, *(x for n in needed for x in equations[n].inputs)]
        for var in pending:
            if type(var) is Var and var not in values:
                if var in captured:
                    values[var] = self.paths.value_of(captured[var])
                elif self.producers[var] not in needed:
                    needed.add(self.producers[var])
                    pending += equations[self.producers[var]].inputs
        for position in sorted(needed):
            self._evaluate(equations[position])

    def _evaluate(self, equation: Equation) -> None:
        inputs = list({atom: None for atom in equation.inputs if type(atom) is Var})
        outs: Sequence[Any] = [None] * len(equation.outputs)
        if all(self.values[var] is not None for var in inputs):
            step = without_effects(Program(inputs, [equation], equation.outputs), keep_checks=True)
            try:
                with untraced(), np.errstate(all="ignore"):
                    outs = evaluate(step, [self.values[var] for var in inputs])
            except Exception as error:
                raise Restart(error) from None
        self.values.update(zip(equation.outputs, outs, strict=True))


def path_trace() -> PathTrace | None:
    """That of the innermost `jit`."""
    return next((trace for trace in open_traces() if isinstance(trace, PathTrace)), None)


def allow_guards() -> None:
    if (paths := path_trace()) is not None:
        paths.may_guard = True


def report(what: str, reason: str, source: Source | None = None, retract: bool = False) -> None:
    if (paths := path_trace()) is not None:
        line = f"{source or user_source()}: {what}, because it {advised(reason)}"
        paths.notes[line] = None
        if retract:
            del paths.notes[line]


def path_error(doubt: Hashable, problem: str, *_: Any) -> PathError:
    fix = "Use jit without vmap, which traces such a function again, or use np.where."
    error = PathError(explain(f"{problem}, for which the program was not traced", fix))
    error.doubt, error.problem, error.source = doubt, problem, user_source()
    return error


def doubt_of(site: Hashable) -> str | None:
    """Why an assumption is not to be made again. None if it may be."""
    return None if (paths := path_trace()) is None else paths.doubts.get(site)


def is_doubted(site: Hashable) -> bool:
    return doubt_of(site) is not None


def may_fail() -> None:
    if (paths := path_trace()) is not None:
        paths.can_fail = True


def assume_not(failed: Array, site: Hashable, problem: str) -> None:
    """Goes on as if `failed` were false. If a run finds it true, `site` is doubted from then on."""
    if isinstance(failed, Tracer) or failed.any():
        may_fail()
        check_primitive(failed, error=functools.partial(path_error, site, problem))


def restart(site: Hashable, problem: str) -> BaseException:
    """To raise where tracing itself shows that an assumption was wrong."""
    error = path_error(site, problem)
    return error if path_trace() is None else Restart(error)


def pinned(tracer: Tracer, floats: bool = True) -> Array | None:
    """The value of a tracer that has no derivative, for code that cannot be traced; or None."""
    if (paths := path_trace()) is None:
        return None
    if is_inexact(tracer):
        if not floats or tracer.trace is not paths:
            return None
        paths.has_frozen_floats = True
    return paths.pin(tracer, "gives a traced value to code that needs a plain one")
