"""The rules of `barrier`, which keeps recomputed work apart from the original."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Value
from funcgrad.core.primitive import with_active
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.control import barrier

_FOLDED_ELEMENTS = 256


def unfolded(direction: Any) -> Any:
    """Keeps a constant direction from being worked on at once while jit traces. That would leave
    constants as large as every intermediate value, such as the differences between all pairs."""
    is_large = type(direction) is np.ndarray and direction.size > _FOLDED_ELEMENTS
    return barrier(direction)[0] if is_large else direction


def behind_barrier(values: Sequence[Any]) -> list[Any]:
    """`values` again, the traced ones through one barrier. Constants and None stay visible."""
    traced = [x for x in values if isinstance(x, Tracer)]
    passed = iter(barrier(*traced))
    return [next(passed) if isinstance(x, Tracer) else x for x in values]


def _forward(tangents: Sequence[Any], *values: Value) -> tuple[list[Value], list[Any]]:
    both = behind_barrier([*values, *tangents])
    return both[: len(values)], both[len(values) :]


def _reverse(needed: Sequence[Any], *values: Value) -> tuple[list[Value], Any]:
    return behind_barrier(values), with_active(lambda cotangents: cotangents, needed)


barrier.forward, barrier.reverse, barrier.takes_masks = _forward, _reverse, True
barrier.batch = lambda size, mapped, *values: (behind_barrier(values), list(mapped))
