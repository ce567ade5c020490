"""Chooses what the forward pass of a body saves for its backward pass, which recomputes the rest.

Carries and costly results cannot be had again. Of all the sets of values from which cheap work
leads to what the backward pass reads, the smallest is saved: a minimum cut of the body's graph.
So a step that reads one element of a large carry saves that element and not the carry.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Sequence

from funcgrad.core.ir import Atom, Equation, Program, Var
from funcgrad.core.programs import prune
from funcgrad.primitives.families import Elementwise
from funcgrad.primitives.kinds import MOVES, named

_CHEAP = MOVES | named(
    "add", "subtract", "multiply", "divide", "negative", "square", "reciprocal", "conjugate",
    "absolute", "copysign", "sign", "floor", "ceil", "trunc", "rint", "maximum", "minimum",
    "less", "less_equal", "greater", "greater_equal", "equal", "not_equal", "isnan", "isinf",
    "isfinite", "signbit", "bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift",
    "right_shift", "where", "stop_gradient", "convert", "bitcast", "real", "imag", "complex",
    "with_derivative", "end_masks", "in_range",
)  # fmt: skip

_WORTH_STORING = 1 << 26
"""Bytes over all steps. Past this, memory is slower than any elementwise function."""

_SINK = "sink"
Capacities = dict[Hashable, dict[Hashable, float]]


def _bytes(var: Var) -> int:
    return var.size * var.dtype.itemsize


def is_cheap(equation: Equation, steps: int = 1) -> bool:
    if equation.primitive in _CHEAP:
        return True
    is_elementwise = isinstance(equation.primitive, Elementwise)
    return is_elementwise and steps * _bytes(equation.outputs[0]) > _WORTH_STORING


def values_to_save(
    forward: Program,
    read: Sequence[Var],
    *,
    lost: Sequence[Var] = (),
    invariant: Sequence[Var] = (),
    stored: Sequence[Atom] = (),
    steps: int = 1,
    in_branch: bool = False,
) -> list[Var]:
    """What to save so that `read` can be restored from it and the inputs that are not `lost`.

    Work on `invariant` inputs alone is redone once for all steps. `stored` values are kept anyway.
    What is saved `in_branch` takes room also where that is not taken, so more is recomputed.
    """
    constant = set(invariant)
    needs: dict[Var, list[Var] | None] = dict.fromkeys(lost)  # None: it cannot be recomputed.
    for equation in forward.equations:
        operands = [x for x in equation.inputs if type(x) is Var]
        if constant.issuperset(operands) and not equation.has_effects:
            constant.update(equation.outputs)
        elif not (is_cheap(equation, steps) or (in_branch and equation.primitive.name == "sqrt")):
            needs.update(dict.fromkeys(equation.outputs))
        elif earlier := [x for x in operands if x in needs]:
            needs[equation.outputs[0]] = earlier
    free = {x for x in stored if type(x) is Var}
    capacities: Capacities = defaultdict(dict)
    for var, sources in needs.items():
        capacities[var][var, "recomputed"] = 1 if var in free else max(_bytes(var), 1)
        onward: Sequence[Hashable] = sources if sources else (_SINK,)
        capacities[var, "recomputed"] = dict.fromkeys(onward, math.inf)
    near = _near_side(capacities, [var for var in read if var in needs])
    return [var for var in needs if var in near and (var, "recomputed") not in near]


def _near_side(capacities: Capacities, starts: Sequence[Hashable]) -> set[Hashable]:
    """The smallest side of a minimum cut that holds `starts`, by augmenting paths."""
    cut_off: set[Hashable] = set()
    for start in starts:
        while path := _path_to_sink(capacities, start, cut_off):
            flow = min(capacities[a][b] for a, b in path)
            for a, b in path:
                capacities[a][b] -= flow
                capacities[b][a] = capacities[b].get(a, 0) + flow
    return cut_off


def _path_to_sink(
    capacities: Capacities, start: Hashable, cut_off: set[Hashable]
) -> list[tuple[Hashable, Hashable]]:
    """If there is none, all that `start` reaches joins `cut_off` and is never searched again."""
    previous: dict[Hashable, Hashable] = {start: None}
    queue = [start]
    for node in queue:
        for neighbour, capacity in capacities[node].items():
            if capacity > 0 and neighbour not in previous and neighbour not in cut_off:
                previous[neighbour] = node
                queue.append(neighbour)
        if _SINK in previous:
            path: list[tuple[Hashable, Hashable]] = [(previous[_SINK], _SINK)]
            while path[-1][0] is not start:
                path.append((previous[path[-1][0]], path[-1][0]))
            return path
    cut_off.update(queue)
    return []


def restoring(forward: Program, available: Sequence[Var], read: Sequence[Var]) -> Program:
    """The part of `forward` that leads from `available` to `read`, without checks or prints."""
    known = set(available)
    equations = [x for x in forward.equations if not x.has_effects and known.isdisjoint(x.outputs)]
    return prune(Program(available, equations, read))
