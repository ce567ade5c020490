"""The stack of open traces. An operation on any tracer goes to the innermost one."""

from __future__ import annotations

import contextlib
import functools
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from funcgrad.core.constants import Constants
from funcgrad.core.errors import EscapedTracerError, buried_cause, explain
from funcgrad.core.ir import Params, Value, describe
from funcgrad.core.refusals import Refusal
from funcgrad.core.tracebacks import add_hint, shorten
from funcgrad.core.tracer import Tracer

if TYPE_CHECKING:
    from funcgrad.core.primitive import Primitive

_latest: ContextVar[Trace | None] = ContextVar("current_trace", default=None)


class _CurrentTrace:
    """A context variable that skips ended traces, which a task started inside one inherits."""

    set, reset = _latest.set, _latest.reset

    def get(self) -> Trace | None:
        trace = _latest.get()
        while trace is not None and not trace.is_open:
            trace = trace.parent
        return trace


current_trace = _CurrentTrace()

latest_trace = _latest.get
"""Quicker than `current_trace.get`, but it may give a trace that has ended."""

grad_enabled: ContextVar[bool] = ContextVar("grad_enabled", default=True)
"""While false, the results of the user's operations are constants to every derivative."""

_LOCK_ADVICE = (
    "Once a traced function has used an array of over 1 MB, the array is read-only until the "
    "transform ends. Write to a new array, or use a copy of this one in the traced operation."
)


class Trace:
    """Interprets the primitives called inside its `with` block.

    A trace does its work by calling primitives on its tracers' contents. Those calls come back to
    it, hold none of its tracers, and pass on to the enclosing trace, which is how transforms nest.
    """

    journal: Any = None
    """Set once `traceable` code has run in it: the stores to undo when it ends."""
    is_plain = False
    """Nothing encloses it, and it reads an operand later only if a derivative needs that."""
    minds_layout: bool | None = None
    """Whether it would have gone otherwise with another layout of arrays. None if nobody asks."""
    _refusal: Refusal | None = None

    def __init__(self, name: str, *, outlives: bool = False) -> None:
        """`name` is the transform's, for errors. `outlives`: its constants are read after it."""
        self.name = name
        self.parent = parent = current_trace.get()
        self.is_open = False
        self.tracks_sources: bool = parent is not None and parent.tracks_sources
        """Derivatives note the user's line that they come from."""
        self.inlines: bool = parent is not None and parent.inlines
        """It is shown the equations of jitted functions, and loops as they are, not compiled."""
        self._owns_constants = parent is None or (outlives and not parent.constants.copies_all)
        self.constants: Constants = (
            Constants(outlives) if parent is None or self._owns_constants else parent.constants
        )

    def process(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        return self.pass_on(primitive, operands, params)

    def process_one(self, primitive: Primitive, x: Value) -> Any:
        """`process` for one operand and no parameters, for which a trace may have a quicker way."""
        return self.process(primitive, (x,), {})

    def process_two(self, primitive: Primitive, x: Value, y: Value) -> Any:
        return self.process(primitive, (x, y), {})

    def pass_on(self, primitive: Primitive, operands: Sequence[Value], params: Params) -> Any:
        if self.parent is not None:
            return self.parent.process(primitive, operands, params)
        for operand in operands:
            if isinstance(operand, Tracer):
                raise escaped(operand)
        return primitive.evaluate(*operands, **params)

    def pin(self, tracer: Tracer, problem: str) -> Any:
        """A plain value for a tracer that has none, if a `jit` around this trace can guard it."""
        return None if self.parent is None else self.parent.pin(tracer, problem)

    def note_refusal(self, refusal: Refusal) -> None:
        """`traceable` watches each call of compiled code for itself."""
        if self.journal is None and not (self._refusal and self._refusal.is_hidden):
            self._refusal = refusal

    def __enter__(self) -> Self:
        self.is_open = True
        _latest.set(self)
        return self

    @property
    def __exit__(self) -> Callable[..., None]:
        # Ctrl-C can strike before the first line of any function, `_leave` too. Only the `with`
        # statement holds this partial, so the trace closes at the latest when that is unwound.
        leave = functools.partial(self._leave)
        self._guard: Any = weakref.ref(leave, self._close)
        return leave

    def _leave(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        has_locks = self._owns_constants and self.constants.has_locks
        if has_locks and type(error) is ValueError and "read-only" in str(error):
            error.add_note(_LOCK_ADVICE)
        lost = self._refusal if self._refusal and self._refusal.is_lost else None
        self._close()
        if error is None:
            if lost and lost.is_hidden:
                lost.warn()
            return
        cause = lost.error if lost and lost.has_caused(error) else buried_cause(error)
        if isinstance(error, AttributeError):
            add_hint(error)
        if self.parent is None:
            shorten(error)
        if cause is not None:
            raise cause.with_traceback(traceback) from None

    def _close(self, _: Any = None) -> None:
        """May run again after being interrupted."""
        if self.journal is not None:
            self.journal.close()
        self.is_open = False
        if _latest.get() is self:
            _latest.set(self.parent)
        if self._owns_constants:
            self.constants.release()
        self._guard = self._refusal = None


def about_to_call(*function_and_arguments: Any) -> None:
    """Tells the open trace where the user's code may keep views of the arrays that it locks."""
    if (trace := current_trace.get()) is not None and not trace.constants.roots:
        trace.constants.roots = function_and_arguments


def open_traces() -> Iterator[Trace]:
    """From the innermost outwards."""
    trace = current_trace.get()
    while trace is not None:
        yield trace
        trace = trace.parent


def mind_layout() -> None:
    """Says that what is being traced holds only for arrays that lie in memory as these do."""
    for trace in open_traces():
        if trace.minds_layout is False:
            trace.minds_layout = True


def check_alive(value: Value) -> None:
    """Raises unless `value` is plain, or belongs to a trace that encloses the caller."""
    if isinstance(value, Tracer):
        trace = current_trace.get()
        while trace is not value.trace:
            if trace is None:
                raise escaped(value)
            trace = trace.parent


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """Runs the user's code on plain arrays as if no transform were under way."""
    token = current_trace.set(None)
    try:
        yield
    finally:
        current_trace.reset(token)


def escaped(tracer: Tracer) -> EscapedTracerError:
    what = f"uses a traced {describe(tracer)} that escaped from {tracer.trace.name}"
    if tracer.trace.is_open:
        fix = (
            "It belongs to another thread, or to code outside this callback or custom rule. Pass "
            "it as an argument, and use funcgrad.parallel_map for threads."
        )
    else:
        fix = (
            "The value leaked through a global, an attribute or a container, and its transform has "
            "ended. Return it from the function instead (with has_aux=True under grad)."
        )
    return EscapedTracerError(explain(what, fix))
