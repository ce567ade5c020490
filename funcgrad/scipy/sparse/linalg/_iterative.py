"""Krylov solvers. SciPy iterates, and each derivative is one more solve of `A x = b`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import linalg

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.sources import attributed_to, derivative_source
from funcgrad.core.trace import untraced
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.linalg.stacks import total
from funcgrad.primitives.shapes import reshape
from funcgrad.scipy.sparse._construction import on_constants, stands_for
from funcgrad.scipy.sparse._storage import dense, is_traced
from funcgrad.scipy.sparse.linalg._calls import SolverCall, constant, one_by_one
from funcgrad.scipy.sparse.linalg._direct import require_square
from funcgrad.scipy.sparse.linalg._operators import (
    Bound,
    depends_on_traced,
    dtype_of,
    given_arguments,
    operator_of,
    recorded,
)

_HERMITIAN = (linalg.cg, linalg.minres)
_OTHERS = (linalg.bicgstab, linalg.cgs, linalg.gcrotmk, linalg.gmres, linalg.lgmres, linalg.tfqmr)
_FOR_DERIVATIVES = ("rtol", "atol", "maxiter", "restart", "m", "k", "inner_m", "outer_k")
_ROUNDS = 4
_ADVICE = (
    "Raise maxiter, give a preconditioner M, or use spsolve. Check that the matrix is not "
    "singular, and that it suits the method: cg needs a symmetric, positive definite one."
)


def _not_converged(info: int) -> Exception:
    problem = f"differentiates an iterative solve that did not converge (info is {info})"
    return RuntimeError(explain(problem, _ADVICE))


def _solve_for_derivative(solver: Any, A: Any, b: np.ndarray, **options: Any) -> np.ndarray:
    """To the relative accuracy that the user asked of the solution, or an error.

    `b` may have any scale, so `atol` means nothing here. The solver starts again from the true
    residual, since some stop by a looser test, and gmres takes over from one that breaks down.
    """
    precision = np.finfo(b.dtype).eps
    rtol = max(options.pop("rtol", 1e-5), precision ** (2 / 3) if options.pop("atol", 0) else 0)
    if "maxiter" in options:  # It may be small because the user had a good start.
        options["maxiter"] = max(10 * options["maxiter"], 1000)
    x, residual, size = np.zeros_like(b), b, np.linalg.norm(b)
    if not np.isfinite(size):
        return np.full_like(b, np.nan)
    for _ in range(_ROUNDS):
        if (left := np.linalg.norm(residual)) <= rtol * size:
            return x
        with np.errstate(all="ignore"):
            step, info = solver(A, residual / left, rtol=min(rtol * size / left, 0.1), **options)
        if info < 0 or not np.isfinite(step).all():
            solver, options = linalg.gmres, {"M": options.get("M"), "maxiter": 1000}
            continue
        x += left * step
        residual = b - A @ x
        if info > 0:
            break
    if np.linalg.norm(residual) <= max(rtol, precision ** (1 / 3)) * size:
        return x
    problem = "needs a derivative of an iterative solve, and the solve for that did not converge"
    raise RuntimeError(explain(problem, _ADVICE))


def _evaluate(*operands: Array, call: SolverCall, is_derivative: bool) -> list[Array]:
    arguments = call.for_scipy(operands)
    dtype = arguments["b"].dtype
    with untraced():
        if is_derivative:
            return [_solve_for_derivative(call.function, **arguments), np.int64(0)]
        x, info = call.function(**arguments)
    return [x.astype(dtype, copy=False), np.int64(info)]


def solve_exactly(function: Any, b: Array, options: dict[str, Any], **operators: Bound) -> Array:
    """A solve whose failure is an error."""
    call, operands = SolverCall.of(function, operators, options, b=b)
    return iterative_solve(*operands, call=call, is_derivative=True)[0]


def _solve_again(call: SolverCall, operands: Sequence[Array], b: Array, transposed: bool) -> Array:
    given = call.split(operands)
    operators = {
        name: (x.T if transposed else x, given[name]) for name, x in call.operators.items()
    }
    options = call.options | {name: wrap(given[name]) for name in call.arrays}
    kept = {name: x for name, x in options.items() if name in _FOR_DERIVATIVES}
    return solve_exactly(call.function, b, kept, **operators)


def _jvp(
    tangents: Sequence[Any], outs: Sequence[Array], *operands: Array, call: SolverCall, **_: Any
) -> list[Any]:
    (x, info), (A, values), given = outs, call.bound("A", operands), call.split(tangents)
    check(info != 0, info, error=_not_converged)
    change = given["b"]
    if any(tangent is not None for tangent in given["A"]):
        (shift,) = push_forward(lambda *ps: [A.apply(ps, x)], values, given["A"])[1]
        change = total(change, None if shift is None else np.negative(shift))
    return [None if change is None else _solve_again(call, operands, change, False), None]


def _reverse(needed: Sequence[Any], *operands: Array, call: SolverCall, **how: Any) -> Any:
    x, info = outs = iterative_solve(*operands, call=call, **how)
    (A, values), source = call.bound("A", operands), derivative_source()

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        with attributed_to(source):
            check(info != 0, info, error=_not_converged)
            adjoint = _solve_again(call, operands, cotangents[0], True)
        found: list[Any] = [None] * len(operands)
        found[call.split(range(len(operands)))["b"]] = adjoint
        if any(wanted := call.split(needed)["A"]):
            through_product = pull_back(lambda *ps: [A.apply(ps, x)], values, wanted)[1]
            found[: A.count] = through_product([-adjoint], once=True)
        return found

    return outs, pullback


iterative_solve: Primitive = Primitive(
    "iterative_solve",
    _evaluate,
    lambda *operands, call, **_: [Var.like(call.split(operands)["b"]), Var((), np.dtype(np.int64))],
    batch=lambda *args, **params: one_by_one(iterative_solve, *args, **params),
    jvp=_jvp,
    reverse=_reverse,
    multiple=True,
)
"""The solution and SciPy's `info`. The operands of `A` come first."""


def _register(solver: Any) -> None:
    @stands_for(solver, always=True)
    def solve(*args: Any, **kwargs: Any) -> Any:
        options = given_arguments(solver, args, kwargs)
        if not any(map(depends_on_traced, options.values())):
            return on_constants(solver, **options)
        A, b, M = options.pop("A"), dense(options.pop("b")), options.pop("M", None)
        require_square(shape := np.shape(A))
        if b.shape not in (shape[:1], (shape[0], 1)):
            problem = f"gives {solver.__name__} incompatible shapes: {shape} and {b.shape}"
            raise StructureError(explain(problem, "Give one right-hand side, or map with vmap."))
        dtype = np.result_type(dtype_of(A), b.dtype)
        b = cast(reshape(b, shape[:1]), dtype)
        operators = {"A": operator_of(A, dtype, is_hermitian=solver in _HERMITIAN)}
        if M is not None:
            operators["M"] = constant(operator_of(M, dtype, is_hermitian=True))
        if is_traced(shift := options.pop("shift", 0)) or shift:
            (inner, values), shift = operators["A"], cast(dense(shift), dtype)
            operators["A"] = recorded(lambda x: inner.apply(values, x) - shift * x, Var.like(b))
        call, operands = SolverCall.of(solver, operators, options, b=b)
        x, info = iterative_solve(*operands, call=call, is_derivative=False)
        return wrap(x), wrap(info, weak=True)


for _solver in (*_HERMITIAN, *_OTHERS):
    _register(_solver)
