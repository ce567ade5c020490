"""The stack of open traces. An operation on any tracer goes to the innermost one."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from types import TracebackType
from typing import TYPE_CHECKING, Any, Self

from funcgrad.core.constants import Constants
from funcgrad.core.errors import EscapedTracerError, buried_cause, explain
from funcgrad.core.ir import Array, Params, describe
from funcgrad.core.tracer import Tracer

if TYPE_CHECKING:
    from funcgrad.core.primitive import Primitive

current_trace: ContextVar[Trace | None] = ContextVar("current_trace", default=None)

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

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        return self.pass_on(primitive, operands, params)

    def pass_on(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        if self.parent is not None:
            return self.parent.process(primitive, operands, params)
        for operand in operands:
            if isinstance(operand, Tracer):
                raise escaped(operand)
        return primitive.evaluate(*operands, **params)

    def __enter__(self) -> Self:
        self.is_open = True
        self._token = current_trace.set(self)
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.is_open = False
        current_trace.reset(self.__dict__.pop("_token"))
        if self._owns_constants:
            if type(error) is ValueError and self.constants.has_locks and "read-only" in str(error):
                error.add_note(_LOCK_ADVICE)
            self.constants.release()
        if error is not None and (cause := buried_cause(error)) is not None:
            raise cause.with_traceback(traceback) from None


def check_alive(value: Array) -> None:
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
