"""Checks and conversions on the way into a factorisation.

As in NumPy, the work is done in double precision, and results are rounded to the operands' dtype.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.primitives.casts import cast, real_dtype
from funcgrad.primitives.linalg.stacks import COMPLEX, REAL

DType = np.dtype[Any]


def linalg_error(problem: str, fix: str) -> Exception:
    return np.linalg.LinAlgError(explain(problem, fix))


def require_matrices(a: Array) -> None:
    if a.ndim < 2:
        problem = f"gives a {a.ndim}-dimensional array where a matrix is needed"
        raise linalg_error(problem, "The array must be at least two-dimensional.")


def require_square(a: Array) -> None:
    require_matrices(a)
    if a.shape[-1] != a.shape[-2]:
        problem = f"gives an array of shape {a.shape} where a square matrix is needed"
        raise linalg_error(problem, "The last 2 dimensions of the array must be square.")


def doubled(*arrays: Array) -> list[Array]:
    dtype = COMPLEX if any(a.dtype.kind == "c" for a in arrays) else REAL
    for a in arrays:
        if real_dtype(a.dtype).itemsize > 8:
            raise _unsupported_dtype(a.dtype)
    return [cast(a, dtype) for a in arrays]


def result_dtype(*arrays: Array) -> DType:
    """The dtype of what `numpy.linalg` returns for these operands."""
    for a in arrays:
        if a.dtype == np.float16:
            raise _unsupported_dtype(a.dtype)
    return np.result_type(*[a.dtype if a.dtype.kind in "fc" else REAL for a in arrays])


def _unsupported_dtype(dtype: DType) -> Exception:
    problem = f"uses the array type {dtype}, which is unsupported in linalg"
    return TypeError(explain(problem, "Convert it with .astype(float)."))


def rounded(x: Array, dtype: DType) -> Array:
    """A real or complex result in the precision of `dtype`."""
    real = real_dtype(dtype)
    return cast(x, np.result_type(real, np.complex64) if x.dtype.kind == "c" else real)
