"""Sets of primitives that passes and transforms treat alike. A test lists what must cover each."""

from funcgrad.core.primitive import PRIMITIVES, Primitive
from funcgrad.primitives import arithmetic, contraction, gathering, logic, reductions  # noqa: F401


def named(*names: str) -> frozenset[Primitive]:
    return frozenset(PRIMITIVES[name] for name in names)


VIEWS = named("reshape", "transpose", "broadcast", "slice")
"""The result is the operand's memory, with other strides."""

REARRANGEMENTS = VIEWS | named("concatenate")
"""Each element of the result is one of an operand's, at a place known when tracing."""

MOVES = REARRANGEMENTS | named("update", "gather", "scatter")
"""All that only move elements, and at most add those that land on one place."""

REDUCTIONS = named("sum", "prod", "max", "min")
RUNNING = named("cumsum", "cumprod")
