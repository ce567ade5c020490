"""Finds the vectors of a loop's step of which only a stretch of run-time length matters.

That is what a slice with moving bounds is made of. The step saves only that stretch.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.core.ir import Atom, Equation, Program, Var, is_inexact
from funcgrad.primitives.families import Elementwise

_WORTH_CUTTING = 32


class Stretch(NamedTuple):
    """From `start + shift` up to `stop + shift`. None leaves an end open."""

    start: Var | None = None
    stop: Var | None = None
    shift: int = 0

    def ends(self, values: dict[Var, Any], size: int) -> list[Any]:
        """The two, inside a vector of this size."""
        low, high = -self.shift, size - self.shift
        start = low if self.start is None else np.clip(values[self.start], low, high)
        stop = high if self.stop is None else np.clip(values[self.stop], start, high)
        return [np.int64(end - low) if type(end) is int else end - low for end in (start, stop)]


def _compares_with_ramp(equation: Equation) -> bool:
    """Whether it is `arange(n) < i` or `arange(n) >= i`."""
    if equation.primitive.name not in ("less", "greater_equal"):
        return False
    ramp, limit = equation.inputs
    is_limit = type(limit) is Var and not limit.shape and limit.dtype == np.int64
    return is_limit and type(ramp) is np.ndarray and np.array_equal(ramp, np.arange(ramp.size))


def mask_stretches(equations: Sequence[Equation]) -> dict[Var, Stretch]:
    """The masks that are false outside a stretch."""
    found: dict[Var, Stretch] = {}
    for equation in equations:
        name, inputs = equation.primitive.name, equation.inputs
        if _compares_with_ramp(equation):
            end: dict[str, Any] = {"stop" if name == "less" else "start": inputs[1]}
            found[equation.outputs[0]] = Stretch(**end)
        elif name == "bitwise_and" and all(type(x) is Var and x in found for x in inputs):
            first, second = (found[x] for x in inputs)  # type: ignore[index]
            if inputs[0].shape == inputs[1].shape:
                ends = first.start or second.start, first.stop or second.stop
                found[equation.outputs[0]] = Stretch(*ends)
    return found


def stretches(program: Program, results: Sequence[Atom]) -> dict[Var, Stretch]:
    """The long vectors that may be 0 outside a stretch, with no change to `results`."""
    masks = mask_stretches(program.equations)
    read: dict[Var, Stretch | None] = {x: None for x in results if type(x) is Var}
    zero_outside = {}
    for equation in reversed(program.equations if masks else []):
        if not equation.has_effects and read.keys().isdisjoint(equation.outputs):
            continue
        name, inputs = equation.primitive.name, equation.inputs
        out = None if equation.primitive.multiple else equation.outputs[0]
        wanted = read[out] if out else None
        needs: list[Stretch | None] = [None] * len(inputs)
        if out and isinstance(equation.primitive, Elementwise):
            needs = [wanted if x.shape == out.shape else None for x in inputs]
            mask = inputs[0]
            if name == "where" and type(mask) is Var and mask in masks and mask.shape == out.shape:
                needs[1] = masks[mask] if inputs[1].shape == out.shape else None
                if type(inputs[2]) is not Var and not inputs[2].any():
                    zero_outside[out] = masks[mask]
        elif wanted and name == "slice" and inputs[0].ndim == 1:
            span = range(inputs[0].size)[equation.params["key"][0]]
            needs = [wanted._replace(shift=wanted.shift + span.start) if span.step == 1 else None]
        for x, need in zip(inputs, needs, strict=True):
            if type(x) is Var:
                read[x] = need if read.get(x, need) == need else None
    found = zero_outside | {var: stretch for var, stretch in read.items() if stretch}
    return {x: found[x] for x in found if x.size >= _WORTH_CUTTING and is_inexact(x)}
