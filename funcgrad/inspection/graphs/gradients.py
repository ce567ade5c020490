"""The gradient of every value in a recording, by the same reverse pass that `grad` makes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from funcgrad.core.ir import Array, Var
from funcgrad.inspection.graphs.nodes import active_variables
from funcgrad.inspection.recorder import Recording
from funcgrad.interpreters.vjp import pull_back
from funcgrad.transforms.derivatives.arguments import filled


def _negative_zeros(var: Var) -> Array:
    """Unlike 0.0, these change no number that they are added to, not even the sign of a zero."""
    return np.broadcast_to(-var.dtype.type(0), var.shape)[()]


def all_gradients(recording: Recording, seeds: Sequence[Array | None]) -> dict[Var, Array]:
    """Replays the program with a zero added to each value, and differentiates by those zeros."""
    program, active = recording.program, list(active_variables(recording.program))

    def nudged(*zeros: Array) -> list[Array]:
        nudges, values = dict(zip(active, zeros, strict=True)), dict(recording.values)
        values.update((x, values[x] + nudges[x]) for x in program.inputs if x in nudges)
        for primitive, inputs, outputs, params, _ in program.equations:
            if any(var in nudges for var in outputs):
                out = primitive(*[values[x] if type(x) is Var else x for x in inputs], **params)
                pairs = zip(outputs, out if primitive.multiple else [out], strict=True)
                values.update((var, x + nudges[var]) for var, x in pairs if var in nudges)
        return [values[x] if type(x) is Var else x for x in program.outputs]

    with np.errstate(all="ignore"):
        pullback = pull_back(nudged, list(map(_negative_zeros, active)), [True] * len(active))[1]
        return dict(zip(active, filled(pullback(seeds, once=True), active), strict=True))
