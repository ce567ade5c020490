"""`implicit`: derivatives of a solver's answer from the equation that it solves.

With `r(x, p) = 0`, `dx = -(dr/dx)^-1 (dr/dp) dp`. The rules get `x` from the same equation again,
so that derivatives of every order follow and none looks at the solver's steps.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core import trees
from funcgrad.core.call_types import Parameters, Result
from funcgrad.core.errors import (
    ConcretizationError,
    NoForwardRuleError,
    TracerConversionError,
    UnsupportedError,
    explain,
)
from funcgrad.core.ir import Array, Var, describe, is_inexact
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import cast, make_complex, real_dtype
from funcgrad.primitives.checks import check
from funcgrad.primitives.linalg.elimination import factored, lu_solve
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import all_mapped, concatenate, reshape
from funcgrad.primitives.sparse.factors import Factors
from funcgrad.primitives.sparse.solves import sparse_solve
from funcgrad.transforms.boundary.partition import Outline, Slot, value_of
from funcgrad.transforms.boundary.values import require_function
from funcgrad.transforms.custom.calls import CallRule, CustomFunction
from funcgrad.transforms.custom.equation import Label, Pull
from funcgrad.transforms.derivatives.arguments import filled

_FEWEST_SPARSE, _MOST_DENSE = 500, 20_000
"""Unknowns. Between these, a residual whose pattern cannot be found gets a dense Jacobian."""

_TOLERANCE = 1e-3
"""A solution with a larger relative error has not converged. Solvers' defaults give far less."""

_Solve = Callable[..., Array]
"""`solve(b, transposed=False, constant=False)`; `constant` leaves out the matrix's derivative."""


def _as_vector(values: Sequence[Array], conjugate: bool = False) -> Array:
    """All the real numbers in a row, so that a complex residual need not be analytic."""
    parts = []
    for value in filter(is_inexact, values):
        flat = reshape(value, (value.size,))
        is_complex = value.dtype.kind == "c"
        parts += [flat.real, -flat.imag if conjugate else flat.imag] if is_complex else [flat]
    dtype = np.result_type(np.float32, *[part.dtype for part in parts])
    return concatenate([cast(part, dtype) for part in parts] or [np.zeros(0, dtype)], 0)


def _from_vector(vector: Array, likes: Sequence[Array]) -> list[Array | None]:
    widths = [x.size * {"f": 1, "c": 2}.get(x.dtype.kind, 0) for x in likes]
    edges = itertools.accumulate(widths, initial=0)
    values: list[Array | None] = []
    for like, (start, stop) in zip(likes, itertools.pairwise(edges), strict=True):
        part = cast(vector[start:stop], real_dtype(like.dtype))
        if like.dtype.kind == "c":
            part = make_complex(part[: like.size], part[like.size :])
        values.append(reshape(part, like.shape) if is_inexact(like) else None)
    return values


def _square_jacobian(function: Callable[[Array], Array], x: Array) -> Array:
    """By forward mode, or in reverse if a custom rule inside allows only that."""

    def flat(at: Array) -> list[Array]:
        return [function(at)]

    def stacked(linear: Callable[[Array], Any], dtype: np.dtype[Any]) -> Array:
        basis = np.arange(x.size)
        rows, mapped = map_leading_axis(
            lambda n: filled(linear(cast(n == basis, dtype)), [x]), x.size, [basis], [True]
        )
        return all_mapped(x.size, mapped, rows)[0]

    try:
        return stacked(lambda unit: push_forward(flat, [x], [unit])[1], x.dtype).T
    except NoForwardRuleError:
        (out,), pullback = pull_back(flat, [x], [True])
        return stacked(lambda unit: pullback([unit]), out.dtype)


@dataclasses.dataclass(frozen=True)
class _Singular:
    label: Label

    def __call__(self) -> Exception:
        problem = (
            f"differentiates {self.label.function} at a solution where the Jacobian of "
            f"{self.label.rule} is singular, so that the solution has no derivative"
        )
        fix = "Make the solution unique: replace a redundant equation with a constraint."
        return np.linalg.LinAlgError(explain(problem, fix))


@dataclasses.dataclass(frozen=True)
class _NotConverged:
    label: Label

    def __call__(self, error: float, size: float) -> Exception:
        problem = (
            f"differentiates {self.label.function}, which did not converge: its result, of size "
            f"{size:.2g}, is about {error:.2g} away from a root of {self.label.rule}"
        )
        fix = (
            "Give the solver a tighter tolerance, more steps or a better start, and check that the "
            "residual is the equation that it solves."
        )
        return RuntimeError(explain(problem, fix))


def _dense_solver(function: Callable[[Array], Array], x: Array, singular: _Singular) -> _Solve:
    matrix = cast(_square_jacobian(function, x), np.float64)
    *factors, is_singular = factored(matrix)
    check(is_singular, error=singular)

    def solve(b: Array, transposed: bool = False, constant: bool = False) -> Array:
        a, column = stop_gradient(matrix) if constant else matrix, cast(b, np.float64)[:, None]
        return cast(lu_solve(a, column, *factors, transposed=transposed)[:, 0], b.dtype)

    return solve


def _sparse_solver(
    function: Callable[[Array], Array], x: Array, singular: _Singular
) -> _Solve | None:
    if x.size < _FEWEST_SPARSE:
        return None
    # Here, since it loads scipy.sparse, which small problems need not wait for.
    from funcgrad.transforms.sparse.traced_jacobian import square_jacobian

    try:
        if (found := square_jacobian(function, x)) is None:
            return None
    except (ConcretizationError, MemoryError, TracerConversionError, UnsupportedError):
        if x.size > _MOST_DENSE:
            raise
        return None
    entries, factors = cast(found[0], np.float64), Factors(found[1], {}, is_constant=False)

    def solve(b: Array, transposed: bool = False, constant: bool = False) -> Array:
        a, column = stop_gradient(entries) if constant else entries, cast(b, np.float64)[:, None]
        try:
            out = sparse_solve(a, column, factors=factors, transposed=transposed)
        except np.linalg.LinAlgError:
            raise singular() from None
        return cast(out[:, 0], b.dtype)

    return solve


class ImplicitRule(CallRule):
    has_forward = has_reverse = True

    def _residual(self, operands: Sequence[Array], solution: Sequence[Array]) -> Array:
        def run(values: Sequence[Array], unknowns: Sequence[Array]) -> list[Array]:
            fixed, varying, kwargs = self.arguments(values)
            x = Outline(self.checker.structure, (Slot(False),) * len(unknowns)).fill(unknowns)
            result = self.rules[0](x, *self.merged(fixed, varying), **kwargs)
            return [value_of(leaf, "a residual") for leaf in trees.flatten(result)[0]]

        return _as_vector(self.run(run, operands, solution))

    def _jacobian(self, operands: Sequence[Array], solution: Sequence[Array]) -> _Solve:
        """Solves with the Jacobian of the residual in the solution."""

        def residual(vector: Array) -> Array:
            pairs = zip(_from_vector(vector, solution), solution, strict=True)
            found = self._residual(operands, [x if new is None else new for new, x in pairs])
            if found.size != vector.size:
                listed = ", ".join(map(describe, solution))
                fault = f"gives {found.size} real equations for {vector.size} unknowns ({listed})"
                fix = "Give one equation for each. For a minimum, the residual is the gradient."
                raise self.checker.error(fault, fix)
            return found

        x, singular = _as_vector(solution), _Singular(self.label)
        return _sparse_solver(residual, x, singular) or _dense_solver(residual, x, singular)

    def _require_root(
        self, solve: _Solve, x: Sequence[Array], residual: Array, used: Array
    ) -> None:
        """One step of Newton's says how far the solver stopped from the root, in x's own units."""
        at, step = stop_gradient(_as_vector(x)), solve(stop_gradient(residual), constant=True)
        error, size, root = (np.max(np.abs(y), initial=0) for y in (step, at, at - step))
        precision = np.finfo(at.dtype).eps
        is_far = error > max(_TOLERANCE, 30 * precision**0.5) * size + 100 * precision
        is_at_zero = (error < _TOLERANCE) & (
            root < error / 100
        )  # No relative error is small there.
        check(used & is_far & ~is_at_zero, error, size, error=_NotConverged(self.label))

    def _varying(self, derivatives: Sequence[Any]) -> list[Any]:
        return [None] * self.start + list(derivatives[self.start :])

    def forward(self, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        solution = self.apply(operands)
        solve = self._jacobian(operands, solution)
        (residual,), (change,) = push_forward(
            lambda *values: [self._residual(values, solution)], operands, self._varying(tangents)
        )
        if change is None:
            return solution, [None] * len(solution)
        self._require_root(solve, solution, residual, np.True_)
        return solution, _from_vector(solve(np.negative(change)), solution)

    def reverse(self, operands: Sequence[Array], needed: Sequence[Any]) -> tuple[Any, Any, Pull]:
        solution, count, wanted = self.apply(operands), len(operands), self._varying(needed)
        types = list(map(Var.like, solution))

        def pull(saved: Sequence[Array], cotangents: Sequence[Any]) -> list[Any]:
            values, x = saved[:count], saved[count:]
            seed = _as_vector(filled(cotangents, types), conjugate=True)
            solve = self._jacobian(values, x)
            (residual,), pullback = pull_back(lambda *ps: [self._residual(ps, x)], values, wanted)
            self._require_root(solve, x, residual, np.any(seed != 0))
            return pullback([solve(-seed, transposed=True)], once=True)

        return solution, [*operands, *solution], pull


class ImplicitSolver(CustomFunction):
    _kind = "implicit"

    def __init__(self, solver: Callable[..., Any], residual: Callable[..., Any]) -> None:
        super().__init__(solver)
        self.residual = residual

    def _rules(self) -> list[Callable[..., Any]]:
        return [self.residual]

    def _flat_rule(self, args: Sequence[Any], kwargs: dict[str, Any]) -> CallRule:
        return ImplicitRule(self, args, kwargs)


def implicit(
    residual: Callable[..., Any],
) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A decorator for `solver(*params)`, which returns `x` with `residual(x, *params) == 0`.

    Derivatives of any order come from `residual` by the implicit function theorem. Given values,
    the solver runs on plain arrays and may call any code. `x` and `params` may be pytrees.
    A large system is solved through its sparse Jacobian. If `x` is not a root to about three
    digits, a derivative raises `RuntimeError`.

    Args:
        residual: A traceable function of `x` and the parameters, with as many results as `x` has
            elements.

    Examples:
        >>> from scipy.optimize import brentq
        >>> @fg.implicit(lambda x, a: x * x - a)
        ... def root(a):
        ...     return brentq(lambda x: x * x - a, 0, 10)
        >>> print(round(fg.grad(root)(4.0), 9))
        0.25
    """
    require_function(residual, "implicit")
    return lambda solver: ImplicitSolver(solver, residual)
