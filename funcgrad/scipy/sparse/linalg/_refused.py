"""Iterations with no rule. They stop once the value is right, which may be long before its
derivative is, so following their steps would give a wrong number."""

from __future__ import annotations

import functools
from typing import Any

from scipy.sparse import linalg

from funcgrad.arrays.registry import refuses
from funcgrad.core.dispatch import unsupported
from funcgrad.numpy.forwarding import replace
from funcgrad.scipy.sparse._construction import on_constants
from funcgrad.scipy.sparse.linalg._operators import depends_on_traced


def _refuse(solver: Any, advice: str) -> None:
    @functools.wraps(solver)
    def call(*args: Any, **kwargs: Any) -> Any:
        if any(map(depends_on_traced, [*args, *kwargs.values()])):
            raise unsupported(solver)
        return on_constants(solver, *args, **kwargs)

    call.__module__ = str(__package__)
    refuses(solver, advice=advice)
    replace(solver, call)


for _solver in (linalg.bicg, linalg.qmr):
    _refuse(_solver, "Use bicgstab or gmres.")
for _solver in (linalg.lsmr, linalg.lsqr):
    _refuse(_solver, "Solve the normal equations with spsolve or cg.")
_refuse(linalg.lobpcg, "Use eigsh.")
_refuse(linalg.expm_multiply, "Use scipy.linalg.expm on a dense matrix, or solve_ivp.")
