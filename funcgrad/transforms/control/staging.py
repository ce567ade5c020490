"""Makes a `scan`, `while` or `cond` equation from programs, leaving out what need not be in it."""

from __future__ import annotations

from collections.abc import Sequence

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import prune, used_variables, without_unread_inputs
from funcgrad.core.recording import evaluate, record
from funcgrad.core.tracer import Tracer
from funcgrad.interpreters.operands import Flags, merge, omit, pick, share_captures, split
from funcgrad.interpreters.programs import Function
from funcgrad.primitives.control import cond, scan, while_loop
from funcgrad.primitives.families import zeros_like
from funcgrad.transforms.control.hoisting import hoisted
from funcgrad.transforms.control.running import run


def _changing(body: Program, constants: int, carries: int) -> Flags:
    """Which carries are not simply handed on, as parameters often are."""
    pairs = zip(body.inputs[constants : constants + carries], body.outputs, strict=False)
    return tuple(result is not var for var, result in pairs)


def _regrouped(program: Program, constants: int, changing: Flags) -> Program:
    """`program` with the carries that do not change among its constants."""
    fixed, carries, rows = split(program.inputs, constants, len(changing))
    inputs = [*fixed, *omit(carries, changing), *pick(carries, changing), *rows]
    return Program(inputs, program.equations, program.outputs)


def make_scan(
    body: Program,
    constants: Sequence[Array],
    carries: Sequence[Array],
    sequences: Sequence[Array],
    length: int,
    reverse: bool = False,
) -> list[Array]:
    """The final carries, then the stacked results."""
    states, results = split(body.outputs, len(carries))
    if not length:
        return [*carries, *(zeros_like(Var((0, *y.shape), y.dtype)) for y in results)]
    changing = _changing(body, len(constants), len(carries))
    moving, still = pick(carries, changing), omit(carries, changing)
    body = prune(_regrouped(body, len(constants), changing), [*pick(states, changing), *results])
    body, constants = hoisted(body, [*constants, *still], surely_runs=True)
    leading, rows = split(body.inputs, len(constants) + len(moving))
    read = list(map(used_variables(body).__contains__, rows))
    params = {
        "body": Program([*leading, *pick(rows, read)], body.equations, body.outputs),
        "length": length,
        "reverse": reverse,
        "constants": len(constants),
        "carries": len(moving),
    }
    outs = run(scan, [*constants, *moving, *pick(sequences, read)], params)
    return [*merge(changing, outs, still), *outs[len(moving) :]]


def make_while(
    test: Program, body: Program, constants: Sequence[Array], carries: Sequence[Array]
) -> list[Array]:
    """The final carries."""
    changing = _changing(body, len(constants), len(carries))
    still = omit(carries, changing)
    closures = [
        hoisted(_regrouped(part, len(constants), changing), [*constants, *still], surely_runs=False)
        for part in (prune(test), prune(body, pick(body.outputs, changing)))
    ]
    (test, body), constants = share_captures(closures)
    params = {"test": test, "body": body, "constants": len(constants)}
    return merge(changing, run(while_loop, [*constants, *pick(carries, changing)], params), still)


def make_cond(index: Array, branches: Sequence[Program], operands: Sequence[Array]) -> list[Array]:
    """The results of the branch that `index`, an int64 scalar in range, picks."""
    if not isinstance(index, Tracer):
        return evaluate(branches[index], operands)
    lean, read = without_unread_inputs(list(map(prune, branches)))
    return cond(index, *pick(operands, read), branches=lean)


def repeat_while(test: Function, step: Function, carries: Sequence[Array]) -> list[Array]:
    """`make_while` for flat functions of the carries, which may capture tracers."""
    closures = [record(function, carries, "while_loop") for function in (test, step)]
    (test_program, body), constants = share_captures(closures)
    return make_while(test_program, body, constants, carries)
