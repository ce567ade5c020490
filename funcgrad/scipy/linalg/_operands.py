"""SciPy's ways with operands, where they differ from NumPy's."""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.primitives.checks import check
from funcgrad.primitives.shapes import broadcast_to


def _not_finite() -> Exception:
    fix = "The array must not contain infs or NaNs; check_finite=False lets them through."
    return ValueError(explain("gives SciPy an array that is not finite", fix))


def require_finite(is_asked: bool, *arrays: Array) -> None:
    for a in arrays if is_asked else ():
        if a.dtype.kind in "fc":
            check(~np.all(np.isfinite(a)), error=_not_finite)


def square(a: Array) -> Array:
    a = np.atleast_2d(a) if a.ndim < 2 else a
    if a.shape[-1] != a.shape[-2]:
        problem = f"gives an array of shape {a.shape} where SciPy expected a square matrix"
        raise StructureError(explain(problem, "Make its last two axes equal."))
    return a


def one_stack(*matrices: Array) -> list[Array]:
    stack = np.broadcast_shapes(*[a.shape[:-2] for a in matrices])
    return [broadcast_to(a, stack + a.shape[-2:]) for a in matrices]


def lapack_dtype(*arrays: Array) -> np.dtype[Any]:
    """The dtype of what `scipy.linalg` returns for these operands."""
    return np.result_type(np.float32, *[a.dtype for a in arrays])


def chosen(option: str, value: Any, meanings: dict[Any, Any]) -> Any:
    if value not in meanings:
        fix = f"Use one of {', '.join(map(repr, meanings))}."
        raise ValueError(explain(f"gives {option}={value!r}, which is not recognized", fix))
    return meanings[value]
