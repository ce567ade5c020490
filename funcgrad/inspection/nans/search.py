"""`find_nan`: runs a function with marks on, and reports the earliest that reaches its result."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.call_types import Parameters
from funcgrad.core.errors import TracerConversionError, UnsupportedError
from funcgrad.core.ir import Array
from funcgrad.core.sources import Source, user_source
from funcgrad.inspection.arguments import Arguments, numeric_results, require_untraced
from funcgrad.inspection.nans.report import NanReport
from funcgrad.inspection.nans.tracking import Event, NanTrace
from funcgrad.inspection.recorder import following_all_if_possible
from funcgrad.inspection.text import brief, index_of, is_finite, location, quoted, subscript
from funcgrad.transforms.boundary.values import named_after

Named = Callable[..., tuple[list[Array], list[str]]]


def find_nan(f: Callable[Parameters, Any]) -> Callable[Parameters, NanReport | None]:
    """`find_nan(f)(*args)` is None if the result of `f(*args)` is finite. If not, it is a report
    of the operation that first made a NaN or an infinity which reached the result.

    It looks inside `jit` and loops. For a gradient, write `find_nan(grad(f))(x)`.

    Args:
        f: The function to run.

    Examples:
        >>> with np.errstate(invalid="ignore"):
        ...     fg.find_nan(lambda x: 1 + np.sqrt(x))(-1.0).op
        'sqrt'
    """

    @named_after(f, "find_nan")
    def finder(*args: Any, **kwargs: Any) -> NanReport | None:
        require_untraced("find_nan")
        arguments = Arguments(f, args, kwargs)
        return search(
            lambda *values: numeric_results(arguments.call(values))[:2],
            arguments.values,
            arguments.names,
        )

    return finder


def search(function: Named, inputs: Sequence[Array], names: Sequence[str]) -> NanReport | None:
    """`find_nan` for a flat function, which returns its results and their names."""

    def run(follows_all: bool) -> NanReport | None:
        with NanTrace(follows_all) as trace:
            with np.errstate(all="call", under="ignore", call=trace.hear):
                outs, labels = function(*map(trace.watch, inputs, names))
            marked = [(*trace.split(out), label) for out, label in zip(outs, labels, strict=True)]
        reached: list[Any] = [each for each in marked if each[1] is not None]
        if not reached:
            return None
        value, mark, label = min(reached, key=lambda each: np.min(each[1]))
        index = index_of(int(np.argmin(mark)), value.shape)
        entry = label and label + subscript(index)
        return _report(trace, trace.events[int(np.min(mark))], value[index], entry)

    try:
        return following_all_if_possible(run)
    except (TracerConversionError, UnsupportedError) as refusal:
        return _by_complaints(function, inputs, refusal)


def _by_complaints(
    function: Named, inputs: Sequence[Array], refusal: Exception
) -> NanReport | None:
    """For a function that runs but cannot be traced, NumPy's own warnings are the only evidence."""
    heard: list[tuple[str, Source | None]] = []

    def hear(complaint: str, _: int) -> None:
        heard.append((complaint, user_source()))

    with np.errstate(all="call", under="ignore", call=hear):
        broken = [out for out in function(*inputs)[0] if not is_finite(out)]
    if not broken:
        return None
    if not heard:
        raise refusal
    (complaint, source), value = heard[0], np.array(broken[0])
    index = index_of(int(np.isfinite(value).argmin()), value.shape)
    return NanReport(
        "unknown",
        location(source),
        bool(source and source.derivative),
        (),
        value,
        index,
        _cause=f"NumPy's first warning, of {complaint}, comes from there. It may not be the one "
        "that matters, since values could not be followed:",
        _sequel=textwrap.indent(str(refusal), "  "),
    )


def _report(trace: NanTrace, event: Event, final: Array, entry: str) -> NanReport:
    later = event.sequel if np.isnan(final) else None
    lines = []
    if later is not None and event.op == "constant" and not event.detail:
        event = later  # An infinity that was written on purpose, as in a mask, is no fault.
    elif later is not None:
        part = "the derivative of " * bool(later.source and later.source.derivative)
        place = location(later.source)
        is_same_line = place == location(event.source)
        where = "" if is_same_line else f" in {part}{place}"
        text = f"It becomes NaN{where} through {_computation(later)}"
        lines.append(text + (f":{quoted(place)}" if place and place.text and where else "."))
    if entry:
        lines.append(f"It reaches {'the ' * (entry == 'result')}{entry} as {brief(final)}.")
    in_derivative = bool(event.source and event.source.derivative)
    return NanReport(
        event.op,
        location(event.source),
        in_derivative,
        tuple(map(np.array, event.inputs)),
        np.array(event.value),
        event.index,
        event.steps,
        _cause(trace, event),
        "\n".join(lines),
    )


def _computation(event: Event) -> str:
    if not event.is_elementwise:
        return event.op
    operands = (np.broadcast_to(x, event.value.shape)[event.index] for x in event.inputs)
    return f"{event.op}({', '.join(map(brief, operands))})"


def _cause(trace: NanTrace, event: Event) -> str:
    if event.op == "input":
        return event.detail
    if event.op == "constant":
        if event.detail:
            return f"NumPy reports {event.detail} there, in work on constants."
        return "It uses a constant that is already not finite."
    at = f" at index {subscript(event.index)}" if event.index else ""
    text = f"{_computation(event)} = {brief(event.value[event.index])}{at}"
    if event.source is not None and event.source.derivative:
        known = sorted(trace.operations.get(event.source[:2], ()))
        return f"The derivative{f' of {known[0]}' if len(known) == 1 else ''} computes {text}."
    return f"It computes {text}."
