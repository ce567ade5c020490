"""Bare definitions of the primitives that hold programs. `transforms` gives them their rules.

A program refers to nothing outside itself, so whatever it captured is among the operands.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from funcgrad.core.ir import Array, Equation, Program, Var, inner_programs
from funcgrad.core.primitive import Primitive, Rule
from funcgrad.core.recording import evaluate

INLINED: set[Primitive] = set()
"""The primitives whose value is just that of their `program`, which the compiler inlines."""


def _holding(name: str, run: Rule, infer: Rule) -> Primitive:
    return Primitive(name, run, infer, multiple=True, holds_programs=True)


def wrapper(name: str) -> Primitive:
    """A primitive that runs its `program` on its operands, and differs only in its rules."""
    primitive = _holding(
        name,
        lambda *operands, program, **_: evaluate(program, operands),
        lambda *_, program, **__: program.outputs,
    )
    INLINED.add(primitive)
    return primitive


def _set_by_transforms(*operands: Array, **params: Any) -> list[Array]:
    raise NotImplementedError("funcgrad.transforms gives loops their evaluation")


def _infer_scan(
    *_: Array, body: Program, length: int, reverse: bool, constants: int, carries: int
) -> list[Var]:
    stacked = [Var((length, *y.shape), y.dtype) for y in body.outputs[carries:]]
    return [*body.outputs[:carries], *stacked]


call = wrapper("call")
"""A jitted function. `compiled` holds its machine code, and its transformed versions."""

scan = _holding("scan", _set_by_transforms, _infer_scan)
"""Operands: `constants` values, `carries` values, then sequences of `length` rows. `body` takes
the same with one row of each sequence, and returns the carries and a row of each stacked result."""

while_loop = _holding("while", _set_by_transforms, lambda *_, test, body, constants: body.outputs)
"""Operands: `constants` values, then the carries. `test` and `body` both take all of them; `test`
returns one boolean scalar and `body` the carries."""

cond = _holding(
    "cond",
    lambda index, *operands, branches: evaluate(branches[index], operands),
    lambda *_, branches: branches[0].outputs,
)
"""Operands: an int64 scalar known to be in range, then the inputs that every branch takes."""

FLOW = (scan, while_loop, cond)


class LoopVjp(Primitive):
    sweeps: Callable[..., tuple[Program, Program]]
    """`sweeps(is_frugal, **params)`: the forward and the backward program for our compiler."""
    on_static_shapes: Callable[..., Program]
    """From the params, a program with the same results that any back end or analysis can take."""


loop_vjp = LoopVjp("loop_vjp", _set_by_transforms, _set_by_transforms, multiple=True)
"""Operands: the inputs of `nest`, a program of one loop or branch, then the cotangents of its
results, packed in these `forms`. It gives the packed cotangents of the `needed` inputs."""

barrier = _holding("barrier", lambda *values: list(values), lambda *values: values)
"""The identity. The compiler neither looks through it nor runs its consumers before all of its
operands exist, so work recomputed behind one is not merged with the original. It is recorded even
for constants, which keeps the work on them from being done at once."""


def programs_within(program: Program) -> Iterator[Program]:
    """`program`, and the bodies and branches in it at any depth."""
    yield program
    for equation in program.equations:
        if equation.primitive in FLOW:
            for inner in inner_programs(equation.params):
                yield from programs_within(inner)


def equations_within(program: Program) -> Iterator[Equation]:
    for each in programs_within(program):
        yield from each.equations
