"""Runs a loop outside `jit`: a short one step by step, a long one compiled and cached."""

from __future__ import annotations

import itertools
import math
import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

from funcgrad.core.ir import Array, Equation, Params, Program, Var, inner_programs
from funcgrad.core.primitive import Primitive, Rule
from funcgrad.core.programs import fingerprint
from funcgrad.core.recording import evaluate
from funcgrad.core.trace import current_trace, untraced
from funcgrad.core.tracer import known_contents
from funcgrad.interpreters.call import Compiled
from funcgrad.interpreters.constants import without_constants
from funcgrad.interpreters.operands import split
from funcgrad.primitives.control import scan, while_loop
from funcgrad.primitives.shapes import concatenate, reshape
from funcgrad.primitives.slicing import WHOLE, window
from funcgrad.transforms.custom.equation import labels_within

SHORT = 400
"""Operations. This many take a few milliseconds, where compiling takes tens."""

KEPT_LOOPS = 64

_lock = threading.Lock()
_cache: dict[Hashable, Compiled] = {}
_was_compiled: ContextVar[bool] = ContextVar("was_compiled", default=False)


def run(primitive: Primitive, operands: Sequence[Array], params: Params) -> list[Array]:
    """The results of a `scan` or `while` equation."""
    if (trace := current_trace.get()) is not None and trace.inlines:
        return primitive(*operands, **params)  # It is becoming part of a larger program.
    steps = int(SHORT / (1 + sum(map(work, inner_programs(params)))))
    if primitive is scan and params["length"] <= steps:
        return step_through_scan(operands, params)
    if primitive is while_loop and all(known_contents(x) is not None for x in operands):
        carries, has_ended = _step_through_while(range(steps), *operands, **params)
        if has_ended:
            return carries
        operands = [*operands[: params["constants"]], *carries]
    if trace is not None and not all(label.is_ours for label in labels_within(params)):
        # A cached derivative would keep what the user's rule read on an earlier call. This way
        # the rule is traced anew, and the loops that come of it are cached instead.
        return primitive(*operands, **params)
    return _run_compiled(primitive, operands, params)


def evaluation(primitive: Primitive) -> Rule:
    """The primitive's `evaluate`. A loop that compiled code hands back is not compiled again."""

    def rule(*operands: Array, **params: Any) -> list[Array]:
        was_compiled, token = _was_compiled.get(), _was_compiled.set(True)
        try:
            with untraced():
                if not was_compiled:
                    return run(primitive, operands, params)
                if primitive is scan:
                    return step_through_scan(operands, params)
                return _step_through_while(itertools.count(), *operands, **params)[0]
        finally:
            _was_compiled.reset(token)

    return rule


def work(program: Program) -> float:
    """How many operations one run of `program` may take."""
    total = 0.0
    for primitive, _, _, params, _ in program.equations:
        if primitive is while_loop:
            return math.inf
        repeats = params["length"] if primitive is scan else 1
        total += 1 + repeats * sum(map(work, inner_programs(params)))
    return total


def step_through_scan(
    operands: Sequence[Array], params: Params, run: Callable[..., list[Array]] | None = None
) -> list[Array]:
    """`run(body, inputs, step)` takes the place of `evaluate`."""
    body, length, carries = params["body"], params["length"], params["carries"]
    fixed, state, sequences = split(operands, params["constants"], carries)
    results: list[Any] = [None] * length
    for step in range(length)[:: -1 if params["reverse"] else 1]:
        rows = [window(x, key=(step,) + (WHOLE,) * (x.ndim - 1)) for x in sequences]
        inputs = [*fixed, *state, *rows]
        state, results[step] = split(
            run(body, inputs, step) if run else evaluate(body, inputs), carries
        )
    columns = zip(*results, strict=True)
    return [*state, *(concatenate([reshape(y, (1, *y.shape)) for y in ys], 0) for ys in columns)]


def _step_through_while(
    steps: Iterable[int], *operands: Array, test: Program, body: Program, constants: int
) -> tuple[list[Array], bool]:
    fixed, state = split(list(operands), constants)
    for _ in steps:
        if not evaluate(test, fixed + state)[0]:
            return state, True
        state = evaluate(body, fixed + state)
    return state, False


def run_untraced(primitive: Primitive, operands: Sequence[Array], params: Params) -> list[Array]:
    with untraced():
        return _run_compiled(primitive, operands, params)


def _run_compiled(primitive: Primitive, operands: Sequence[Array], params: Params) -> list[Array]:
    inputs = tuple(map(Var.like, operands))
    outputs = tuple(map(Var.like, primitive.infer(*inputs, **params)))
    whole = Program(inputs, [Equation(primitive, inputs, outputs, params)], outputs)
    program, constants = without_constants(whole)
    return _cached(program)(*constants, *operands)


def _cached(program: Program) -> Compiled:
    key = fingerprint(program)
    with _lock:
        compiled = _cache[key] = _cache.pop(key) if key in _cache else Compiled(program)
        if len(_cache) > KEPT_LOOPS:
            del _cache[next(iter(_cache))]
    return compiled
