"""Makes a primitive of a ufunc, with NumPy's promotion in front of it."""

from __future__ import annotations

from typing import Any

from funcgrad.core.dispatch import IMPLEMENTATIONS
from funcgrad.core.primitive import Rule
from funcgrad.primitives.casts import promote
from funcgrad.primitives.families import Elementwise, Partial, loop_dtypes


def elementwise(ufunc: Any, *partials: Partial, evaluate: Rule | None = None) -> Elementwise:
    """The primitive for a ufunc of NumPy or SciPy, which from now on accepts tracers.

    `evaluate` may be Python's operator, which on scalars is ten times as quick as the ufunc.
    """
    primitive = Elementwise(
        ufunc.__name__, evaluate or ufunc, lambda *kinds: loop_dtypes(ufunc, *kinds)[-1], partials
    )
    IMPLEMENTATIONS[ufunc] = lambda *operands: primitive(*promote(ufunc, operands))
    return primitive
