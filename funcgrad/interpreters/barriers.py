"""The rules of `barrier`, which keeps recomputed work apart from the original."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from funcgrad.core.ir import Array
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


def _forward(tangents: Sequence[Any], *values: Array) -> tuple[list[Array], list[Any]]:
    both = behind_barrier([*values, *tangents])
    return both[: len(values)], both[len(values) :]


def _reverse(needed: Sequence[Any], *values: Array) -> tuple[list[Array], Any]:
    def pullback(cotangents: list[Any]) -> list[Any]:
        return cotangents

    pullback.active = list(map(bool, needed))  # type: ignore[attr-defined]
    return behind_barrier(values), pullback


barrier.forward, barrier.reverse, barrier.takes_masks = _forward, _reverse, True
barrier.batch = lambda size, mapped, *values: (behind_barrier(values), list(mapped))
