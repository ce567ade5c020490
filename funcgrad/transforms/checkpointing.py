"""`checkpoint`: reverse mode keeps a function's inputs only, and recomputes the rest going back."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.call_types import Parameters, Result
from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.primitive import with_active
from funcgrad.core.programs import lift_constants, prune
from funcgrad.core.recording import evaluate
from funcgrad.core.trace import current_trace
from funcgrad.core.tracer import Tracer
from funcgrad.interpreters.barriers import behind_barrier
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.recomputation import asks_python, quiet_program, require_repeated
from funcgrad.interpreters.segments import SegmentTrace
from funcgrad.interpreters.taping import mode
from funcgrad.interpreters.vjp import pull_back
from funcgrad.interpreters.vjp_program import pack, unpack
from funcgrad.primitives import tapes
from funcgrad.primitives.control import wrapper
from funcgrad.transforms.boundary.partition import Outline, outlined
from funcgrad.transforms.boundary.values import named_after, positions

checkpoint_primitive = wrapper("checkpoint")


def _as_segment(work: Callable[[], Sequence[Any]]) -> list[Any]:
    """The results of `work`, from one equation. Constants and None among them stay as they are."""
    with SegmentTrace("checkpoint") as trace:
        results = work()
        program, captured = trace.finish([x for x in results if isinstance(x, Tracer)])
    program, constants = lift_constants(prune(program))
    outs = iter(checkpoint_primitive(*constants, *captured, program=program))
    return [next(outs) if isinstance(x, Tracer) else x for x in results]


def _forward(tangents: Sequence[Any], *operands: Array, program: Program) -> tuple[Any, Any]:
    def both() -> list[Any]:
        outs, out_tangents = push_forward(lambda *xs: evaluate(program, xs), operands, tangents)
        return [*outs, *out_tangents]

    # Forward mode keeps nothing, so this matters only to a reverse mode further out.
    results = _as_segment(both) if any(isinstance(x, Tracer) for x in operands) else both()
    return results[: len(program.outputs)], results[len(program.outputs) :]


def _batch(size: int, mapped: Sequence[bool], *operands: Array, program: Program) -> Any:
    produced: list[bool] = []

    def over_examples() -> list[Array]:
        outs, produced[:] = map_leading_axis(
            lambda *xs: evaluate(program, xs), size, operands, mapped
        )
        return outs

    return _as_segment(over_examples), produced


def _reverse(needed: Sequence[Any], *operands: Array, program: Program) -> tuple[Any, Any]:
    outs = checkpoint_primitive(*operands, program=program)
    originals = outs if asks_python(program.equations) else None

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        forms, packed = pack(cotangents)
        passed = behind_barrier([*operands, *packed])
        again, has_stack = quiet_program(program), mode.get().has_stack
        start = tapes.top() if has_stack else []
        repeats, pull = pull_back(lambda *xs: evaluate(again, xs), passed[: len(operands)], needed)
        end = tapes.top() if has_stack else []
        if originals is not None:
            require_repeated(originals, repeats)
        found = pull(unpack(forms, passed[len(operands) :]), keep_masks=True, once=True)
        if has_stack:
            tapes.release(*start, *end)
        return found

    return outs, with_active(pullback, _active(program, needed))


def _active(program: Program, needed: Sequence[Any]) -> list[bool]:
    reached = set(itertools.compress(program.inputs, needed))
    for primitive, inputs, outputs, _, _ in program.equations:
        if primitive.is_differentiable and any(type(x) is Var and x in reached for x in inputs):
            reached.update(outputs)
    return [type(atom) is Var and atom in reached for atom in program.outputs]


checkpoint_primitive.forward, checkpoint_primitive.reverse = _forward, _reverse
checkpoint_primitive.batch, checkpoint_primitive.takes_masks = _batch, True


def _call_checkpointed(fun: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if current_trace.get() is None:
        return fun(*args, **kwargs)
    outlines: list[Outline] = []

    def work() -> list[Array]:
        outline, values = outlined(fun(*args, **kwargs))
        outlines.append(outline)
        return values

    values = _as_segment(work)
    return outlines[0].fill(values, lambda x, weak: wrap(x, weak, ordered=True))


def checkpoint(
    fun: Callable[Parameters, Result], *, static_argnums: int | Sequence[int] = ()
) -> Callable[Parameters, Result]:
    """`fun`, with its intermediate values recomputed in reverse mode instead of kept in memory.

    Args:
        fun: The function to recompute.
        static_argnums: Accepted because JAX needs it. Arguments that are not traced reach `fun` as
            they are, named here or not.

    Examples:
        >>> print(fg.grad(fg.checkpoint(lambda x: np.sin(np.sin(x))))(0.0))
        1.0
    """

    @named_after(fun, "checkpoint")
    def checkpointed(*args: Any, **kwargs: Any) -> Any:
        positions(static_argnums, len(args), "static_argnums")
        return _call_checkpointed(fun, args, kwargs)

    return checkpointed
