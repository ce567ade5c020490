"""Takes several steps of a scan in each pass over a wide carry, when a step is mere arithmetic.

    for c in cs: p = p * t + c     ->     for c, d in pairs(cs): p = (p * t + c) * t + d

Such a step is bound by reading and writing the carry, and by starting its threads.
"""

from __future__ import annotations

import functools

import numpy as np

from funcgrad.compiler.passes.replacing import Replacements, computed_by, replaced
from funcgrad.core.ir import Array, Equation, Params, Program
from funcgrad.core.recording import evaluate, record
from funcgrad.primitives import control
from funcgrad.primitives.reductions import reduce_sum
from funcgrad.primitives.shapes import concatenate, reshape

_STEPS, _MOST_EQUATIONS = 8, 8
_WIDE, _NARROW = 2048, 4
_CHEAP = frozenset(["add", "subtract", "multiply", "negative", "square", "maximum", "minimum"])


def _is_bound_by_memory(scan: Equation) -> bool:
    body, first, count = (scan.params[key] for key in ("body", "constants", "carries"))
    rows = (*body.inputs[first + count :], *body.outputs[count:])
    totals = {each.outputs[0] for each in body.equations if each.primitive is reduce_sum}
    return (
        scan.params["length"] >= 2 * _STEPS
        and len(body) <= _MOST_EQUATIONS
        and any(carry.size >= _WIDE for carry in body.outputs[:count])
        and all(row.size <= _NARROW for row in rows)
        and all(each.primitive.name in (*_CHEAP, "sum") for each in body.equations)
        # A step that reads a total has to wait for the whole pass before it.
        and not any(x is total for each in body.equations for x in each.inputs for total in totals)
        and not any(x is total for x in body.outputs[:count] for total in totals)
    )


def _several_steps(params: Params, *operands: Array) -> list[Array]:
    first, count = params["constants"], params["carries"]
    carries, rows = operands[first : first + count], {}
    for step in range(_STEPS)[:: -1 if params["reverse"] else 1]:
        given = [block[step] for block in operands[first + count :]]
        results = evaluate(params["body"], [*operands[:first], *carries, *given])
        carries, rows[step] = tuple(results[:count]), results[count:]
    columns = zip(*[rows[step] for step in range(_STEPS)], strict=True)
    return [*carries, *map(np.stack, columns)]


def _unrolled(params: Params, *operands: Array) -> list[Array]:
    """A scan over blocks of rows, and then the original one over the rows that remain."""
    first, count, order = params["constants"], params["carries"], -1 if params["reverse"] else 1
    (blocks, extra), fixed = divmod(params["length"], _STEPS), operands[: first + count]
    edge = extra if params["reverse"] else blocks * _STEPS
    most, rest = (slice(edge), slice(edge, None))[::order]
    sequences = [reshape(x[most], (blocks, _STEPS, *x.shape[1:])) for x in operands[len(fixed) :]]
    likes = [*fixed, *(x[0] for x in sequences)]
    body = record(functools.partial(_several_steps, params), likes, "scan")[0]
    results = control.scan(*fixed, *sequences, **params | {"body": body, "length": blocks})
    stacks = [reshape(y, (blocks * _STEPS, *y.shape[2:])) for y in results[count:]]
    if extra:
        remaining = *fixed[:first], *results[:count], *(x[rest] for x in operands[len(fixed) :])
        results = control.scan(*remaining, **params | {"length": extra})
        stacks = [concatenate(ys[::order], 0) for ys in zip(stacks, results[count:], strict=True)]
    return [*results[:count], *stacks]


def _find(program: Program) -> Replacements:
    return {
        position: computed_by(functools.partial(_unrolled, each.params), each.inputs, each)
        for position, each in enumerate(program.equations)
        if each.primitive is control.scan and _is_bound_by_memory(each)
    }


def unroll_scans(program: Program) -> Program:
    return replaced(program, _find)
