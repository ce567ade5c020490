"""`parallel_map` itself: traces one example, and makes of it a program for each length of chunk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from types import MethodType
from typing import Any

from funcgrad.core import trees
from funcgrad.core.call_types import Parameters
from funcgrad.core.ir import Array, Params, Program
from funcgrad.core.primitive import Primitive
from funcgrad.core.programs import lift_constants, prune
from funcgrad.core.recording import RecordingTrace
from funcgrad.core.tracer import Tracer
from funcgrad.interpreters.operands import Flags, either, merge, omit, pick, row_of
from funcgrad.interpreters.programs import batched
from funcgrad.transforms.boundary.axes import mapped_arguments, placed_results
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.boundary.values import function_name, named_after, read_only, to_values
from funcgrad.transforms.parallel.chunks import Layout, chunk_lengths, run_chunks
from funcgrad.transforms.parallel.executors import count_workers, require_executor


class _ExampleTrace(RecordingTrace):
    """Records what depends on the example. As under `vmap`, the rest is done once, and now."""

    def owns(self, value: Array) -> bool:
        return isinstance(value, Tracer) and value.trace is self

    def process(self, primitive: Primitive, operands: Sequence[Array], params: Params) -> Any:
        if any(map(self.owns, operands)):
            return super().process(primitive, operands, params)
        return self.pass_on(primitive, operands, params)


def _over_examples(
    example: Program, shared: Sequence[Array], rows: Sequence[Array], executor: Any
) -> tuple[list[Array], Flags]:
    """The results for all the rows, and which of them have the mapped axis."""
    lengths = chunk_lengths(rows[0].shape[0], count_workers(executor))
    mapped, count = (False,) * len(shared) + (True,) * len(rows), len(example.outputs)
    transforms = list(map(batched, dict.fromkeys(lengths)))
    # A loop may give a result that is the same for all, such as its counter, from mapped operands.
    varies = either(*[each(example, mapped, (False,) * count)[1] for each in transforms])
    wanted = (not all(varies),) * count
    programs = [each(example, mapped, wanted)[0] for each in transforms]
    layout = Layout(lengths, tuple(0 if flag else None for flag in mapped), (0,) * count)
    outs = run_chunks(programs, [*shared, *rows], layout, executor)
    if not lengths[0]:
        return outs, (True,) * count
    return [x if flag else x[0] for x, flag in zip(outs, varies, strict=True)], varies


class ParallelMap:
    """A function mapped by `parallel_map`."""

    def __init__(self, fun: Callable[..., Any], in_axes: Any, out_axes: Any, executor: Any) -> None:
        named_after(fun, "parallel_map")(self)
        require_executor(executor)
        self._function, self._in_axes, self._out_axes = fun, in_axes, out_axes
        self._executor = executor

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        with _ExampleTrace("parallel_map") as trace:
            leaves, mapped, structure, size = mapped_arguments(args, kwargs, self._in_axes)
            rows = pick(leaves, mapped)
            examples = [read_only(trace.new_input(row_of(x))) for x in rows]
            args, kwargs = trees.unflatten(structure, merge(mapped, examples, omit(leaves, mapped)))
            with watching_random_draws(self._function, "parallel_map", leaves):
                outs, structure = to_values(self._function(*args, **kwargs), "result")
            recorded = list(map(trace.owns, outs))
            example, captured = trace.finish(pick(outs, recorded))
        example, constants = lift_constants(prune(example))
        found, varies = _over_examples(example, [*constants, *captured], rows, self._executor)
        outs = merge(recorded, found, omit(outs, recorded))
        return placed_results(outs, merge(recorded, varies), size, structure, self._out_axes)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __reduce__(self) -> Any:
        """An executor cannot travel, so a copy uses the threads of the process that it is in."""
        return ParallelMap, (self._function, self._in_axes, self._out_axes, None)

    def __repr__(self) -> str:
        return f"parallel_map({function_name(self._function)})"


def parallel_map(
    f: Callable[Parameters, Any], in_axes: Any = 0, out_axes: Any = 0, *, executor: Any = None
) -> Callable[Parameters, Any]:
    """`vmap(f, in_axes, out_axes)`, compiled, with a chunk of the examples for each worker.

    Derivatives taken from outside run on the same workers.

    Args:
        f: The function of one example.
        in_axes: As for `vmap`.
        out_axes: As for `vmap`.
        executor: A `concurrent.futures.Executor`, a `dask.distributed.Client`, or None for a thread
            on each core.

    Examples:
        >>> fg.parallel_map(np.sum)(np.ones((4, 3)))
        array([3., 3., 3., 3.])
    """
    return ParallelMap(f, in_axes, out_axes, executor)
