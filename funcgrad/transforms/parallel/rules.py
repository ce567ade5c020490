"""Forward mode, reverse mode and `vmap` of a parallel map: each transforms the chunks' programs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from funcgrad.core.ir import Array, Program
from funcgrad.core.primitive import with_active
from funcgrad.core.programs import without_effects
from funcgrad.core.recording import evaluate
from funcgrad.interpreters.operands import either, split
from funcgrad.interpreters.programs import (
    batched,
    has_tangent,
    jvp_program,
    paired,
    settled_branches,
    staged,
    unpaired,
)
from funcgrad.interpreters.recomputation import asks_python, require_repeated
from funcgrad.interpreters.vjp_program import (
    DENSE,
    ZERO,
    Forms,
    Reversal,
    pack,
    packed_as,
    packed_types,
    reversal,
    unpack,
    widest,
)
from funcgrad.transforms.parallel.chunks import Axes, Layout, run_chunks


def _repeated(axes: Axes, counts: Sequence[int]) -> Axes:
    return tuple(axis for axis, count in zip(axes, counts, strict=True) for _ in range(count))


def forward(
    tangents: Sequence[Any],
    *operands: Array,
    programs: Sequence[Program],
    layout: Layout,
    executor: Any,
) -> tuple[list[Array], list[Any]]:
    given = has_tangent(tangents)
    programs, produced = settled_branches(jvp_program, programs, given)
    layout = layout._replace(
        cut=_repeated(layout.cut, [1 + flag for flag in given]),
        joined=_repeated(layout.joined, [1 + flag for flag in produced]),
    )
    outs = run_chunks(programs, paired(operands, tangents, given), layout, executor)
    return unpaired(outs, produced)


def batch(
    size: int,
    mapped: Sequence[bool],
    *operands: Array,
    programs: Sequence[Program],
    layout: Layout,
    executor: Any,
) -> tuple[list[Array], Sequence[bool]]:
    def shifted(axes: Axes, flags: Sequence[bool]) -> Axes:
        return tuple(x if x is None else x + flag for x, flag in zip(axes, flags, strict=True))

    programs, produced = settled_branches(batched(size), programs, tuple(mapped))
    layout = Layout(layout.lengths, shifted(layout.cut, mapped), shifted(layout.joined, produced))
    return run_chunks(programs, operands, layout, executor), produced


def reverse(
    needed: Sequence[Any],
    *operands: Array,
    programs: Sequence[Program],
    layout: Layout,
    executor: Any,
) -> tuple[list[Array], Any]:
    """Going back, a worker runs its chunk again, which spares sending what the chunk computed."""
    steps = [reversal(without_effects(x), tuple(map(bool, needed)), 0) for x in programs]
    outs = run_chunks(programs, operands, layout, executor)
    originals = outs if asks_python(programs[0].equations) else []

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        given, packed = pack(cotangents)
        forms = tuple(map(widest, *[step.programs(given).forms for step in steps]))
        backward = Layout(
            layout.lengths,
            layout.cut + _packed_axes(given, layout.joined),
            layout.joined[: len(originals)] + _packed_axes(forms, layout.cut),
        )
        pulls = [_there_and_back(step, given, forms, len(originals)) for step in steps]
        results = run_chunks(pulls, [*operands, *packed], backward, executor)
        repeats, found = split(results, len(originals))
        require_repeated(originals, repeats)
        return unpack(forms, found)

    return outs, with_active(pullback, either(*[step.active for step in steps]))


def _packed_axes(forms: Forms, axes: Axes) -> Axes:
    """A mask goes the way of its cotangent. Adding masks up is taking their union."""
    return _repeated(axes, [{ZERO: 0, DENSE: 1}.get(form, 2) for form in forms])


def _there_and_back(step: Reversal, given: Forms, forms: Forms, repeated: int) -> Program:
    """From the inputs and the results' packed cotangents, to the first `repeated` results and the
    inputs' packed cotangents."""
    inputs, results = step.forward.inputs, step.forward.outputs[: len(given)]
    saving = Program(inputs, step.forward.equations, [*results[:repeated], *step.residuals])

    def function(*operands: Array) -> list[Array]:
        values, packed = split(operands, len(inputs))
        repeats, residuals = split(evaluate(saving, values), repeated)
        return [*repeats, *packed_as(forms, step.pull(residuals, unpack(given, packed)), inputs)]

    return staged(function, [*inputs, *packed_types(given, results)])
