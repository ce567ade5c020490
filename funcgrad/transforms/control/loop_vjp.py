"""`loop_vjp`: the derivative of a nest of loops and branches whose work depends on the data.

Such a nest needs a stack that grows, which no transform could pass through. So its derivative stays
one equation until it is compiled, and the transforms of that are derivatives of other nests.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from funcgrad.compiler.xla.devices import is_tracing_for_xla
from funcgrad.core.ir import Array, Equation, Params, Program, Var, inner_programs, is_inexact
from funcgrad.core.primitive import Primitive, Rule, with_active
from funcgrad.core.programs import map_inner_programs, without_effects
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import Flags, either, split
from funcgrad.interpreters.programs import (
    has_tangent,
    jvp_program,
    paired,
    remembered,
    staged,
    unpaired,
)
from funcgrad.interpreters.recomputation import asks_python
from funcgrad.interpreters.taping import Mode, in_mode, mode
from funcgrad.interpreters.vjp import pull_back
from funcgrad.interpreters.vjp_program import (
    DENSE,
    ZERO,
    Forms,
    VjpPrograms,
    pack,
    packed_as,
    reversal,
    unpack,
)
from funcgrad.primitives.control import FLOW, cond, loop_vjp, scan, while_loop
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.logic import unmasked
from funcgrad.transforms.control import lanes, running
from funcgrad.transforms.control.volatility import SMALL
from funcgrad.transforms.custom.equation import labels_within


def _is_uneven(primitive: Primitive, params: Params, in_loop: bool = False) -> bool:
    """Whether what it saves would be much less, on some runs, than the most that it can be."""
    inner = [each for program in inner_programs(params) for each in program.equations]
    if primitive is while_loop or (primitive is cond and in_loop and any(map(_saves_much, inner))):
        return True
    flows = [each for each in inner if each.primitive in FLOW]
    return any(_is_uneven(x.primitive, x.params, in_loop or primitive is scan) for x in flows)


def _saves_much(equation: Equation) -> bool:
    if equation.primitive.overwrites or equation.primitive is cond:
        return False
    return equation.primitive is scan or any(x.size > 4 * SMALL for x in equation.outputs)


def staying_whole(primitive: Primitive, rule: Rule) -> Rule:
    """The reverse rule of a loop or a branch: `loop_vjp` where that pays, and else `rule`."""

    def reverse(needed: Sequence[Any], *operands: Array, **params: Any) -> Any:
        is_open = mode.get() is Mode.OPEN and not is_tracing_for_xla()
        if not is_open or not _is_uneven(primitive, params):
            return rule(needed, *operands, **params)
        inputs = tuple(map(Var.like, operands))
        outputs = tuple(map(Var.like, primitive.infer(*inputs, **params)))
        nest = Program(inputs, [Equation(primitive, inputs, outputs, params)], outputs)
        # The user's own rules and callbacks must run when they always did, and no more often.
        if asks_python(nest.equations) or not all(x.is_ours for x in labels_within(params)):
            with in_mode(Mode.STATIC):
                outs, pullback = rule(needed, *operands, **params)
            return outs, _in_static_mode(pullback)
        wanted = tuple(map(bool, needed))
        with in_mode(Mode.TAPED):
            active = reversal(nest, wanted, 0).active
        pull = functools.partial(_pulled, nest, wanted, operands)
        return primitive(*operands, **params), with_active(pull, active)

    return reverse


def _in_static_mode(pullback: Any) -> Any:
    @functools.wraps(pullback)
    def pull(*arguments: Any) -> Any:
        with in_mode(Mode.STATIC):
            return pullback(*arguments)

    return pull


def _pulled(nest: Program, needed: Flags, operands: Sequence[Array], cotangents: Any) -> list[Any]:
    forms, packed = pack(cotangents)
    found = _halves(nest, needed, forms).forms
    return unpack(found, loop_vjp(*operands, *packed, nest=nest, needed=needed, forms=forms))


def _halves(nest: Program, needed: Flags, forms: Forms) -> VjpPrograms:
    with in_mode(Mode.TAPED):
        return reversal(nest, needed, 0).programs(forms)


@remembered
def _with_outermost(program: Program) -> Program:
    def marked(body: Program) -> Program:
        copy = Program(body.inputs, body.equations, body.outputs)
        copy.is_outermost = True
        return copy

    equations = [
        each._replace(
            params=map_inner_programs(
                each.params, _with_outermost if each.primitive is cond else marked
            )
        )
        if each.primitive in FLOW
        else each
        for each in program.equations
    ]
    return Program(program.inputs, equations, program.outputs)


def _sweeps(way: Mode, nest: Program, needed: Flags, forms: Forms) -> tuple[Program, Program]:
    """A forward program, from the nest's inputs to its results and then its residuals, and a
    backward one, from the inputs, those residuals and the cotangents to `loop_vjp`'s results."""
    found = _halves(nest, needed, forms).forms
    with in_mode(way):
        step = reversal(_with_outermost(nest) if way is Mode.FRUGAL else nest, needed, 0)
        forward, count = step.forward, len(nest.outputs)
        known = [*forward.inputs, *forward.outputs[count:]]

        def backward(*inputs: Array) -> list[Array]:
            values = dict(zip(known, inputs, strict=False))
            cotangents = unpack(forms, inputs[len(known) :])
            pulled = step.pull([values[var] for var in step.residuals], cotangents)
            return packed_as(found, pulled, nest.inputs)

        own = step.programs(forms)
        return forward, staged(backward, [*known, *own.backward.inputs[len(own.residuals) :]])


def _on_static_shapes(nest: Program, needed: Flags, forms: Forms) -> Program:
    forward, backward = _sweeps(Mode.STATIC, nest, needed, forms)

    def both(*operands: Array) -> list[Array]:
        inputs, packed = split(operands, len(nest.inputs))
        residuals = evaluate(without_effects(forward), inputs)[len(nest.outputs) :]
        return evaluate(backward, [*inputs, *residuals, *packed])

    skipped = len(forward.inputs) + len(forward.outputs) - len(nest.outputs)
    return staged(both, [*nest.inputs, *backward.inputs[skipped:]])


def _values_of(forms: Forms, packed: Sequence[Any]) -> list[Any]:
    """From a list that is laid out as packed cotangents are, the entries for their values."""
    return [x.value if type(x) is Masked else x for x in unpack(forms, packed)]


def _spread(forms: Forms, values: Sequence[Any]) -> list[Any]:
    """Undoes `_values_of`, with None for each mask."""
    counts = [{ZERO: 0, DENSE: 1}.get(form, 2) for form in forms]
    return [x for value, count in zip(values, counts, strict=True) for x in (value, None)[:count]]


def _with_value(cotangent: Any, value: Any) -> Any:
    is_masked = type(cotangent) is Masked and value is not None
    return Masked(value, cotangent.mask) if is_masked else value


def _pushed(nest: Program, given: Flags) -> tuple[Callable[..., Any], Flags]:
    """Forward mode of the nest, in silence, and which of its results have a tangent."""
    program, produced = jvp_program(nest, given, (False,) * len(nest.outputs))
    return functools.partial(_evaluated, without_effects(program)), produced


def _evaluated(program: Program, *operands: Array) -> list[Array]:
    return evaluate(program, operands)


def _forward(
    tangents: Sequence[Any], *operands: Array, nest: Program, needed: Flags, forms: Forms
) -> tuple[list[Array], list[Any]]:
    """Reverse mode of the nest's forward mode. With the cotangents on its tangents, it gives the
    first derivatives as those of the directions, and their tangents as those of the inputs."""
    inputs, packed = split(operands, len(nest.inputs))
    directions, changes = split(tangents, len(nest.inputs))
    given, found = either(has_tangent(directions), needed), _halves(nest, needed, forms).forms
    both, produced = _pushed(nest, given)
    _, pull = pull_back(both, paired(inputs, directions, given), paired(needed, needed, given))
    seeds = unpack(forms, packed)
    changes = list(map(_with_value, seeds, _values_of(forms, changes)))
    mixed = [
        x
        for pair, has in zip(zip(changes, seeds, strict=True), produced, strict=True)
        for x in pair[: 1 + has]
    ]
    second, first = unpaired(pull(mixed, keep_masks=True), given)
    return packed_as(found, first, inputs), _spread(found, list(map(unmasked, second)))


def _vjp(
    cotangents: Sequence[Any], wanted: Sequence[Any], outs: Any, *operands: Array, **params: Any
) -> list[Any]:
    """For h, the results' cotangents, h . vjp(x, g) is g . jvp(x, h)."""
    nest, forms = params["nest"], params["forms"]
    inputs, packed = split(operands, len(nest.inputs))
    directions = _values_of(_halves(**params).forms, cotangents)
    given = has_tangent(directions)
    both, produced = _pushed(nest, given)
    own = [bool(flag) and is_inexact(x) for flag, x in zip(wanted, inputs, strict=False)]
    flags = paired(own, [False] * len(own), given)
    results, pull = pull_back(both, paired(inputs, directions, given), flags)
    seeds = unpack(forms, packed)
    mixed = [x for seed, has in zip(seeds, produced, strict=True) for x in (None, seed)[: 1 + has]]
    moved = list(map(_with_value, seeds, unpaired(results, produced)[1]))
    return [*unpaired(pull(mixed, keep_masks=True), given)[0], *_spread(forms, moved)]


def _batch(size: int, mapped: Sequence[bool], *operands: Array, **params: Any) -> Any:
    return lanes.lane_by_lane(loop_vjp, size, mapped, operands, **params)


loop_vjp.infer = lambda *_, **params: _halves(**params).backward.outputs
loop_vjp.evaluate = lambda *operands, **params: running.run_untraced(loop_vjp, operands, params)
loop_vjp.forward, loop_vjp.vjp, loop_vjp.batch = _forward, _vjp, _batch
loop_vjp.on_static_shapes = _on_static_shapes
loop_vjp.sweeps = lambda is_frugal, **params: _sweeps(
    Mode.FRUGAL if is_frugal else Mode.TAPED, **params
)
