"""Traces a function for one signature, along the path that one call's arguments take."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.compiler.xla.devices import Device, from_device, is_device_array, tracing_for_xla
from funcgrad.core import trees
from funcgrad.core.ir import Array
from funcgrad.core.programs import prune
from funcgrad.core.trace import Trace
from funcgrad.core.trees import Structure
from funcgrad.interpreters.call import Compiled
from funcgrad.transforms.boundary.lost_writes import ArgumentContainers
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.boundary.values import is_array_like, to_user, to_value
from funcgrad.transforms.boundary.watches import Watch
from funcgrad.transforms.jit.paths import Doubts, PathError, PathTrace, Restart
from funcgrad.transforms.jit.signatures import Signature, Static, layouts

MOST_DOUBTS = 16


class Untraceable(Exception):
    """`traceable` code has raised its cause when traced. It may well run on values."""


class Traced(NamedTuple):
    """A function traced for one signature."""

    compiled: Compiled
    captured: list[Array]
    structure: Structure
    static_results: dict[int, Any]
    watch: Watch
    report: str
    can_fail: bool
    """Its program may raise `PathError`."""
    has_frozen_floats: bool
    layouts: list[str] | None
    """Those of the arguments, if the trace hung on an array's layout."""

    def fits(self, values: Sequence[Array]) -> bool:
        return self.layouts is None or self.layouts == layouts(values)

    def result(self, leaves: list[Any]) -> Any:
        return _tree(self.structure, self.static_results, leaves)


def _tree(structure: Structure, static: dict[int, Any], leaves: list[Any]) -> Any:
    for place, value in static.items():
        leaves.insert(place, value)
    return structure.unflatten(leaves)


def _flat(result: Any) -> tuple[Structure, dict[int, Any], list[Array]]:
    leaves, structure = trees.flatten(result)
    static = {n: x for n, x in enumerate(leaves) if not is_array_like(x) and _is_inert(x)}
    outs = [to_value(x, "a result") for n, x in enumerate(leaves) if n not in static]
    return structure, static, outs


def _is_inert(leaf: Any) -> bool:
    """Whether a result that is not an array surely hides no traced value."""
    return isinstance(leaf, str | bytes | type | np.dtype)


def trace_call(
    function: Callable[..., Any],
    signature: Signature,
    values: Sequence[Array],
    doubts: Doubts,
    name: str = "jit",
    device: Device | None = None,
) -> Traced:
    """Adds to `doubts` the assumptions that tracing shows to be wrong."""
    while True:
        trace = PathTrace(name, values, doubts)
        try:
            return _traced(function, signature, trace, device)
        except Restart as restart:
            error = restart.error
        except Exception as raised:
            if not trace.may_guard:
                raise
            error = trace.failed_check() or raised  # A wrong assumption may have led there.
        if not (found := new_doubts([error], doubts)) or len(doubts) >= MOST_DOUBTS:
            raise Untraceable from error
        doubts |= found


def new_doubts(errors: Sequence[Exception], known: Doubts) -> Doubts:
    failures = [x for x in errors if type(x) is PathError and x.doubt is not None]
    return {x.doubt: x.problem for x in failures if x.doubt not in known}


def _traced(function: Any, signature: Signature, trace: PathTrace, device: Any) -> Traced:
    statics = [leaf.value for leaf in signature.leaves if type(leaf) is Static]
    watch, orders = Watch(), layouts(trace.arguments)
    with (
        trace,
        watching_random_draws(function, trace.name, statics),
        tracing_for_xla(device is not None),
    ):
        inputs = list(map(trace.new_input, signature.types()))
        args, kwargs = signature.arguments(inputs, orders)
        given = ArgumentContainers(function, args, kwargs)
        with watch.recording(function, given.nodes, statics):
            structure, static, outs = _flat(result := function(*args, **kwargs))
            for step in trace.last_steps:
                step()
            if trace.journal is not None:
                trace.journal.close()  # What is watched is the state that a later call will find.
        program, captured = trace.finish(outs)
    given.warn_of_lost_writes(result, program := prune(program))
    path = trace.report(), trace.can_fail, trace.has_frozen_floats
    needed = orders if trace.minds_layout else None
    return Traced(Compiled(program, device), captured, structure, static, watch, *path, needed)


def uncompiled(function: Callable[..., Any], args: Any, kwargs: Any) -> Any:
    """The call as Python runs it, and as pure as the compiled one."""
    leaves, given = trees.flatten((args, kwargs))
    if any(map(is_device_array, leaves)):
        args, kwargs = trees.unflatten(given, map(from_device, leaves))
    with Trace("jit"):
        structure, static, outs = _flat(function(*args, **kwargs))
    return _tree(structure, static, to_user(outs))
