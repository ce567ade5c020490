"""`vmap`: from the user's pytrees and axes to a batching trace, and back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from funcgrad.core import trees
from funcgrad.core.call_types import Parameters
from funcgrad.core.ir import Array
from funcgrad.core.trace import Trace, about_to_call
from funcgrad.core.trees import Structure
from funcgrad.interpreters.batching import BatchTrace, BatchTracer
from funcgrad.interpreters.operands import merge, omit, pick
from funcgrad.transforms.boundary.axes import mapped_arguments, placed_results
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.boundary.values import named_after, read_only, to_values
from funcgrad.transforms.chunking import checked_chunk_size, in_chunks


def vmap(
    fun: Callable[Parameters, Any],
    in_axes: Any = 0,
    out_axes: Any = 0,
    *,
    chunk_size: int | None = None,
) -> Callable[Parameters, Any]:
    """`fun` applied to every slice along an axis of its arguments, without a Python loop.

    Keyword arguments are mapped over axis 0.

    Args:
        fun: The function of one example.
        in_axes: The axis of each positional argument, or None for one that all examples share. It
            is one entry for all, or a pytree that is a prefix of the tuple of arguments.
        out_axes: Where the mapped axis goes in the result, given in the same way.
        chunk_size: Works on at most so many examples at a time, to save memory.

    Examples:
        >>> fg.vmap(np.dot, in_axes=(0, None))(np.eye(2), np.array([3.0, 4.0]))
        array([3., 4.])
    """

    named, chunk_size = named_after(fun, "vmap"), checked_chunk_size(chunk_size)

    def run(trace: BatchTrace, leaves: list[Any], mapped: list[bool], structure: Structure) -> Any:
        pairs = zip(leaves, mapped, strict=True)
        examples = [read_only(BatchTracer(trace, x)) if own else x for x, own in pairs]
        example_args, example_kwargs = trees.unflatten(structure, examples)
        with watching_random_draws(fun, "vmap", leaves):
            outs, out_structure = to_values(fun(*example_args, **example_kwargs), "result")
        return *trace.split(outs), out_structure

    def all_at_once(*args: Any, **kwargs: Any) -> Any:
        with BatchTrace("vmap") as trace:
            about_to_call(fun, args, kwargs)
            leaves, mapped, structure, trace.size = mapped_arguments(args, kwargs, in_axes)
            outs, varies, out_structure = run(trace, leaves, mapped, structure)
        return placed_results(outs, varies, trace.size, out_structure, out_axes)

    def by_chunks(*args: Any, **kwargs: Any) -> Any:
        latest: list[Any] = []

        def chunk(*rows: Array) -> list[Array]:
            with BatchTrace("vmap") as trace:
                trace.size = rows[0].shape[0]
                latest[:] = run(trace, merge(mapped, rows, omit(leaves, mapped)), mapped, structure)
            return pick(*latest[:2])

        with Trace("vmap"):
            about_to_call(fun, args, kwargs)
            leaves, mapped, structure, size = mapped_arguments(args, kwargs, in_axes)
            joined = in_chunks(chunk, pick(leaves, mapped), chunk_size)
        outs, varies, out_structure = latest
        outs = merge(varies, joined, omit(outs, varies))
        return placed_results(outs, varies, size, out_structure, out_axes)

    return named(all_at_once if chunk_size is None else by_chunks)
