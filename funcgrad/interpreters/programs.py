"""The programs that forward mode and `vmap` make of a body, and which carries they then need."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from funcgrad.core.ir import Array, Program, Value, Var
from funcgrad.core.programs import prune
from funcgrad.core.recording import evaluate, record
from funcgrad.core.trace import untraced
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.operands import Flags, either, split
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.shapes import broadcast_to

Result = TypeVar("Result")

Transform = Callable[[Program, Flags, Flags], tuple[Program, Flags]]
"""(program, which inputs have a tangent or a mapped axis, which results must be given one) ->
(the new program, which results have one)"""


Function = Callable[..., Sequence[Value]]


def staged(function: Function, likes: Sequence[Array]) -> Program:
    """The program of a function that captures no tracer."""
    with untraced():
        return prune(record(function, likes, "jit, a loop or a branch", outlives=True)[0])


def remembered(function: Callable[..., Result]) -> Callable[..., Result]:
    """Caches a function of a program for as long as the program lives.

    A rule goes over its body several times, which in nested loops would otherwise multiply.
    """
    tables: weakref.WeakKeyDictionary[Program, dict[Hashable, Result]] = weakref.WeakKeyDictionary()

    @functools.wraps(function)
    def cached(program: Program, *key: Hashable) -> Result:
        table = tables.setdefault(program, {})
        if key not in table:
            table[key] = function(program, *key)
        return table[key]

    return cached


def has_tangent(tangents: Sequence[Any]) -> Flags:
    return tuple(tangent is not None for tangent in tangents)


def paired(values: Sequence[Array], tangents: Sequence[Any], present: Flags) -> list[Array]:
    """Each value, followed by its tangent where `present` asks for one."""
    flat = []
    for value, tangent, is_present in zip(values, tangents, present, strict=True):
        flat.append(value)
        if is_present:
            flat.append(zeros_like(value) if tangent is None else tangent)
    return flat


def unpaired(flat: Sequence[Value], present: Flags) -> tuple[list[Value], list[Any]]:
    rest = iter(flat)
    pairs = [(next(rest), next(rest) if is_present else None) for is_present in present]
    return [value for value, _ in pairs], [tangent for _, tangent in pairs]


@remembered
def jvp_program(program: Program, given: Flags, wanted: Flags) -> tuple[Program, Flags]:
    """The `Transform` of forward mode. Inputs and results are `paired`."""
    produced: list[bool] = []

    def function(*flat: Value) -> list[Value]:
        outs, out_tangents = push_forward(lambda *xs: evaluate(program, xs), *unpaired(flat, given))
        produced.extend(either(wanted, has_tangent(out_tangents)))
        return paired(outs, out_tangents, tuple(produced))

    return staged(function, paired(program.inputs, program.inputs, given)), tuple(produced)


def with_lanes(size: int, values: Sequence[Value], have: Sequence[bool], want: Flags) -> list[Any]:
    """Gives the mapped axis to the values that should have it and do not."""
    return [
        broadcast_to(x, (size, *x.shape)) if wants and not has else x
        for x, has, wants in zip(values, have, want, strict=True)
    ]


@remembered
def batch_program(
    program: Program, size: int, given: Flags, wanted: Flags
) -> tuple[Program, Flags]:
    produced: list[bool] = []

    def function(*inputs: Value) -> list[Value]:
        outs, mapped = map_leading_axis(lambda *xs: evaluate(program, xs), size, inputs, given)
        produced.extend(either(wanted, mapped))
        return with_lanes(size, outs, mapped, tuple(produced))

    pairs = zip(program.inputs, given, strict=True)
    likes = [Var((size, *x.shape), x.dtype) if is_mapped else x for x, is_mapped in pairs]
    return staged(function, likes), tuple(produced)


def batched(size: int) -> Transform:
    """The `Transform` of `vmap`."""
    return lambda program, given, wanted: batch_program(program, size, given, wanted)


def settled_loop(
    transform: Transform, body: Program, given: Flags, constants: int, carries: int
) -> tuple[Program, Flags, Flags]:
    """Transforms a loop's body, widening `given` to the carries that some step will affect."""
    fixed, state, rows = split(given, constants, carries)
    while True:
        given = fixed + state + rows
        program, produced = transform(body, given, state + (False,) * (len(body.outputs) - carries))
        if produced[:carries] == state:
            return program, given, produced
        state = produced[:carries]


def settled_branches(
    transform: Transform, branches: Sequence[Program], given: Flags
) -> tuple[list[Program], Flags]:
    """Transforms branches so that their results still agree."""
    found = [transform(branch, given, (False,) * len(branch.outputs)) for branch in branches]
    wanted = either(*[produced for _, produced in found])
    return [
        program if produced == wanted else transform(branch, given, wanted)[0]
        for branch, (program, produced) in zip(branches, found, strict=True)
    ], wanted
