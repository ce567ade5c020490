"""Cuts a long loop into segments, of which reverse mode keeps only the starts.

Going back, each segment is run again. So a loop of n steps needs memory for about 2 sqrt(n) of
them, and the time of one more run.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array, Program
from funcgrad.core.primitive import with_active
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import row_of, split
from funcgrad.interpreters.programs import staged
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.control import scan, while_loop
from funcgrad.primitives.shapes import concatenate, reshape
from funcgrad.transforms.checkpointing import checkpoint_primitive


def reversed_as(work: Callable[..., Any], operands: Sequence[Array], needed: Any) -> Any:
    """A reverse rule's result, from a function that computes the same."""
    outs, pullback = pull_back(work, operands, needed)
    return outs, with_active(functools.partial(_pulled, pullback), pullback.active)


def _pulled(pullback: Any, cotangents: Sequence[Any]) -> list[Any]:
    return pullback(cotangents, keep_masks=True)


def segment_length(steps: int, state_bytes: int, step_bytes: int) -> int | None:
    """The one that takes the least memory. None if that saves less than half."""
    length = min(max(round(math.sqrt(steps * state_bytes / step_bytes)), 1), steps)
    needed = steps // length * state_bytes + (length + steps % length) * step_bytes
    return length if 2 * needed <= steps * step_bytes else None


def _segment(program: Program) -> Program:
    made = Program(program.inputs, program.equations, program.outputs)
    made.is_segmented = True
    return made


def _recomputed(function: Callable[..., Any], likes: Sequence[Array]) -> Program:
    program = staged(function, likes)
    return _segment(staged(lambda *xs: checkpoint_primitive(*xs, program=program), likes))


def scan_in_segments(size: int, params: dict[str, Any], *operands: Array) -> list[Array]:
    params = {**params, "body": _segment(params["body"])}
    carries, order = params["carries"], -1 if params["reverse"] else 1
    fixed, state, sequences = split(operands, params["constants"], carries)
    count, extra = divmod(params["length"], size)
    edge = extra if params["reverse"] else count * size
    most, rest = (slice(edge), slice(edge, None))[::order]
    blocks = [reshape(x[most], (count, size, *x.shape[1:])) for x in sequences]
    body = _recomputed(
        lambda *xs: scan(*xs, **params | {"length": size}), [*fixed, *state, *map(row_of, blocks)]
    )
    state, stacks = split(
        scan(*fixed, *state, *blocks, **params | {"body": body, "length": count}), carries
    )
    stacks = [reshape(y, (count * size, *y.shape[2:])) for y in stacks]
    if extra:
        last = scan(*fixed, *state, *(x[rest] for x in sequences), **params | {"length": extra})
        state, ends = split(last, carries)
        stacks = [concatenate(ys[::order], 0) for ys in zip(stacks, ends, strict=True)]
    return [*state, *stacks]


def while_in_segments(params: dict[str, Any], *operands: Array) -> list[Array]:
    """Their number is not known beforehand, so each segment is one step longer than the last."""
    test, body, constants = params["test"], params["body"], params["constants"]
    likes, one = [*operands, np.int64(0)], np.int64(1)
    limited = {
        "test": staged(lambda *xs: [evaluate(test, xs[:-1])[0] & (xs[-1] > 0)], likes),
        "body": _segment(staged(lambda *xs: [*evaluate(body, xs[:-1]), xs[-1] - one], likes)),
    }
    outer = {
        "test": staged(lambda *xs: evaluate(test, xs[:-1]), likes),
        "body": _recomputed(
            lambda *xs: [*while_loop(*xs, **limited, constants=constants)[:-1], xs[-1] + one], likes
        ),
    }
    return while_loop(*operands, one, **outer, constants=constants)[:-1]
