"""Splits reverse mode of a program into a forward program and a backward one."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import prune
from funcgrad.core.recording import RecordingTrace, evaluate, record
from funcgrad.core.trace import untraced
from funcgrad.primitives.cotangents import Masked
from funcgrad.primitives.shapes import broadcast_to
from funcgrad.transforms.reverse import pull_back

ZERO, DENSE, MASKED, APPLIED = "zero", "dense", "masked", "applied"
Forms = tuple[str, ...]
"""The form of each cotangent in a list. A masked one crosses into a program as two operands; it
is `APPLIED` if its value is already 0 where the mask is false."""


def form_of(cotangent: Any) -> str:
    if type(cotangent) is Masked:
        return APPLIED if cotangent.applied else MASKED
    return ZERO if cotangent is None else DENSE


def pack(cotangents: Sequence[Any]) -> tuple[Forms, list[Array]]:
    operands = []
    for g in cotangents:
        if type(g) is Masked:
            operands += [g.value, broadcast_to(g.mask, g.value.shape)]
        elif g is not None:
            operands.append(g)
    return tuple(map(form_of, cotangents)), operands


def unpack(forms: Forms, operands: Sequence[Array]) -> list[Any]:
    rest = iter(operands)

    def take(form: str) -> Any:
        return next(rest) if form == DENSE else Masked(next(rest), next(rest), form == APPLIED)

    return [None if form == ZERO else take(form) for form in forms]


def packed_types(forms: Forms, likes: Sequence[Array]) -> list[Var]:
    return [
        Var(like.shape, dtype)
        for form, like in zip(forms, likes, strict=True)
        for dtype in [like.dtype, np.dtype(bool)][: {ZERO: 0, DENSE: 1}.get(form, 2)]
    ]


class Halves(NamedTuple):
    forward: Program
    """From the inputs to the results, then the residuals that are not inputs."""
    backward: Program
    """From the residuals, then the packed cotangents of the results, to those of the inputs."""
    residuals: list[int]
    """A number for each residual that does not depend on `forms`. Inputs are 0, 1, and so on."""
    active: list[bool]
    """Which results depend on the needed inputs."""
    forms: Forms
    """Of the inputs' cotangents."""


def reverse_halves(program: Program, needed: Sequence[Any], forms: Forms | None = None) -> Halves:
    """With no `forms` every active result has a dense cotangent. That needs all the residuals
    that any other `forms` could."""
    found: list[Forms] = []
    with untraced(), RecordingTrace("vjp", outlives=True) as trace:
        inputs = list(map(trace.new_input, program.inputs))
        outs, pullback = pull_back(lambda *xs: evaluate(program, xs), inputs, needed)
        given = forms or tuple(DENSE if active else ZERO for active in pullback.active)

        def backward(*operands: Array) -> list[Array]:
            packed = pack(pullback(unpack(given, operands), keep_masks=True))
            found.append(packed[0])
            return packed[1]

        pulled, residuals = record(backward, packed_types(given, outs), "vjp")
        defined = [*trace.inputs, *(var for each in trace.equations for var in each.outputs)]
        numbers = {var: number for number, var in enumerate(defined)}
        places = [numbers[residual.var] for residual in residuals]
        made = [x for x, place in zip(residuals, places, strict=True) if place >= len(inputs)]
        forward, _ = trace.finish([*outs, *made])
    return Halves(prune(forward), prune(pulled), places, pullback.active, found[0])
