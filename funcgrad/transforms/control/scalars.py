"""Checks the scalars that steer a loop or a branch."""

from __future__ import annotations

import numpy as np

from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, describe
from funcgrad.primitives.casts import cast


def truth(value: Array, name: str) -> Array:
    """As in Python, a number is true unless it is 0."""
    if value.shape:
        problem = f"gives {describe(value)} as {name}, where a boolean scalar is needed"
        fix = "Reduce it with np.any or np.all, or use np.where to choose element by element."
        raise StructureError(explain(problem, fix))
    return value if value.dtype.kind == "b" else value != 0


def integer(value: Array, name: str) -> Array:
    if value.shape or value.dtype.kind not in "biu":
        problem = f"gives {describe(value)} as {name}, where an integer scalar is needed"
        raise StructureError(explain(problem, "Pass one integer; convert with .astype(int)."))
    if value.dtype == np.uint64:
        value = np.minimum(value, np.uint64(np.iinfo(np.int64).max))
    return cast(value, np.int64)
