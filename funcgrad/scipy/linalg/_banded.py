"""Banded linear systems."""

from __future__ import annotations

import operator
from typing import Any

import scipy.linalg

from funcgrad.arrays.registry import implements, static
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.numpy.algebra.operands import rounded
from funcgrad.numpy.algebra.systems import by_columns, singular_matrix
from funcgrad.primitives.checks import check
from funcgrad.primitives.linalg.banded import banded_solve
from funcgrad.scipy.linalg._operands import lapack_dtype, one_stack, require_finite


@implements(scipy.linalg.solve_banded)
def solve_banded(
    l_and_u: Any,
    ab: Array,
    b: Array,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    lower, upper = map(operator.index, static(l_and_u, "widths of a band"))
    if min(lower, upper) < 0 or ab.shape[-2:-1] != (lower + upper + 1,):
        problem = f"gives a band of shape {ab.shape} for the widths {(lower, upper)}"
        raise StructureError(explain(problem, "Give `ab` l + u + 1 rows, one for each diagonal."))
    require_finite(check_finite, ab, b)

    def solve(ab: Array, b: Array) -> Array:
        if not b.size:
            return one_stack(ab, b)[1]
        x, is_singular = banded_solve(*one_stack(ab.mT, b.mT), upper=upper)
        check(is_singular, error=singular_matrix)
        return x.mT

    return rounded(by_columns(solve, ab, b), lapack_dtype(ab, b))
