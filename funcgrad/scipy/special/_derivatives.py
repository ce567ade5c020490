"""What the derivatives of special functions are built from: series, pieces and refusals."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import promote
from funcgrad.primitives.families import Elementwise

Piece = tuple[Callable[[Array], Array], float]
"""A formula, and an argument at which it is harmless."""


def polynomial(coefficients: Sequence[float], x: Array) -> Array:
    """The coefficients start with the constant term."""
    total: Array = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


def piecewise(condition: Array, x: Array, when_true: Piece, otherwise: Piece) -> Array:
    """Each formula sees only its own part of `x`, so that it cannot overflow or warn elsewhere."""
    (first, safe_for_first), (second, safe_for_second) = when_true, otherwise
    if not isinstance(condition, Tracer) and condition.all() == condition.any():
        return first(x) if condition.any() else second(x)
    return np.where(
        condition,
        first(np.where(condition, x, safe_for_first)),
        second(np.where(condition, safe_for_second, x)),
    )


def constant_in(primitive: Elementwise, *parameters: str) -> Elementwise:
    """Makes it an error, and not a zero, to differentiate in the leading operands, so named."""
    jvp, reverse = primitive.jvp, primitive.reverse
    assert jvp is not None and reverse is not None

    def refuse(differentiated: Sequence[Any]) -> None:
        for parameter, is_differentiated in zip(parameters, differentiated, strict=False):
            if is_differentiated:
                problem = f"differentiates {primitive.name} in `{parameter}`, which has no rule"
                fix = f"Make `{parameter}` a constant, or supply the rule with funcgrad.custom_jvp."
                raise UnsupportedError(explain(problem, fix))

    def checked_jvp(tangents: Sequence[Array], *values: Array, **params: Any) -> Array:
        refuse([tangent is not None for tangent in tangents])
        return jvp(tangents, *values, **params)

    def checked_reverse(needed: Sequence[Any], *operands: Array, **params: Any) -> Any:
        refuse(needed)
        return reverse(needed, *operands, **params)

    primitive.jvp, primitive.reverse = checked_jvp, checked_reverse
    primitive.is_simple = False
    return primitive


def same_as(ufunc: np.ufunc, formula: Callable[..., Array]) -> None:
    """Gives a ufunc of SciPy's the meaning of `formula`, applied in the ufunc's own dtypes."""

    def apply(*operands: Any) -> Array:
        return formula(*promote(ufunc, operands))

    IMPLEMENTATIONS[ufunc] = apply
