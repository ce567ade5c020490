"""Notices when something that a function read while it was traced has changed since."""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from funcgrad.transforms.boundary.dependencies import Dependencies
from funcgrad.transforms.boundary.free_variables import differ
from funcgrad.transforms.boundary.probes import Probe


class Watch:
    """Fill it inside `recording`, and then ask `changed` before each reuse of the trace."""

    def __init__(self) -> None:
        self.calls_back = False
        """Whether the program runs a callback, which may change what its own code names."""
        self._probes: dict[Any, Probe] = {}
        self._seen: list[tuple[Callable[[], Any], Any, Probe]] = []
        self._functions: dict[int, Any] = {}
        self._attributes: dict[tuple[int, str], Callable[[], Any]] = {}

    @contextlib.contextmanager
    def recording(self, function: Any, nodes: list[Any], statics: list[Any]) -> Iterator[None]:
        """Wraps the call of `function`, whose arguments are these pytree nodes and static values.

        Values are noted afterwards, so that what the function itself changes is no change.
        """
        token = _recording.set(self)
        try:
            yield
        finally:
            _recording.reset(token)
        found = Dependencies(function, nodes, statics)
        for called in self._functions.values():
            found.add_function(called)
        for (_, name), reference in self._attributes.items():
            if (owner := reference()) is not None:
                found.add_attribute(owner, name)
        self._functions, self._attributes = {}, {}
        self._probes |= found.probes()
        self.renew()

    def renew(self) -> None:
        """Takes the present values for the expected ones."""
        self._seen = [(probe.read, probe.value(), probe) for probe in self._probes.values()]

    def changed(self) -> str | None:
        """How the code spells something that no longer has its value."""
        for read, old, probe in self._seen:
            try:
                if (new := read()) is old:
                    continue
                if new != old if probe.by_value else differ(new, old):
                    return probe.label
            except (LookupError, ValueError, TypeError):
                if probe.value() is not old:
                    return probe.label
        return None

    def pass_on(self) -> None:
        """The function that is being traced calls this watch's, and so depends on the same."""
        if (outer := _recording.get()) is not None:
            outer._probes |= self._probes
            outer.calls_back |= self.calls_back


_recording: ContextVar[Watch | None] = ContextVar("watch", default=None)


def note_callback() -> None:
    if (watch := _recording.get()) is not None:
        watch.calls_back = True


def also_watch(thing: Any, attribute: str | None = None) -> None:
    """Tells the `jit` that is tracing, if any, of a function called or an attribute read.

    For what reading the bytecode cannot find. It only takes a note, so it may be called often.
    """
    if (watch := _recording.get()) is None:
        return
    if attribute is None:
        watch._functions.setdefault(id(getattr(thing, "__code__", thing)), thing)
    elif (known := watch._attributes.get(key := (id(thing), attribute))) is None or known() is None:
        if type(thing).__weakrefoffset__:
            watch._attributes[key] = weakref.ref(thing)  # Most are temporary, and soon gone.
        elif type(thing).__dictoffset__ or hasattr(type(thing), "__slots__"):
            watch._attributes[key] = lambda: thing
