"""`implicit`: derivatives of a solver's answer from the equation that it solves.

With `r(x, p) = 0`, `dx = -(dr/dx)^-1 (dr/dp) dp`. The rules get `x` from the same equation again,
so that derivatives of every order follow and none looks at the solver's steps.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from funcgrad.core import trees
from funcgrad.core.errors import NoForwardRuleError, explain
from funcgrad.core.ir import Array, Var, describe, is_inexact
from funcgrad.interpreters.batching import map_leading_axis
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import cast, make_complex, real_dtype
from funcgrad.primitives.shapes import all_mapped, concatenate, reshape
from funcgrad.transforms.boundary.partition import Outline, Slot, value_of
from funcgrad.transforms.boundary.values import require_function
from funcgrad.transforms.custom.calls import CallRule, CustomFunction
from funcgrad.transforms.custom.equation import Pull
from funcgrad.transforms.derivatives.arguments import filled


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


class ImplicitRule(CallRule):
    has_forward = has_reverse = True

    def _residual(self, operands: Sequence[Array], solution: Sequence[Array]) -> Array:
        def run(values: Sequence[Array], unknowns: Sequence[Array]) -> list[Array]:
            fixed, varying, kwargs = self.arguments(values)
            x = Outline(self.checker.structure, (Slot(False),) * len(unknowns)).fill(unknowns)
            result = self.rules[0](x, *self.merged(fixed, varying), **kwargs)
            return [value_of(leaf, "a residual") for leaf in trees.flatten(result)[0]]

        return _as_vector(self.run(run, operands, solution))

    def _jacobian(self, operands: Sequence[Array], solution: Sequence[Array]) -> Array:
        """The Jacobian of the residual in the solution."""

        def residual(vector: Array) -> Array:
            pairs = zip(_from_vector(vector, solution), solution, strict=True)
            found = self._residual(operands, [x if new is None else new for new, x in pairs])
            if found.size != vector.size:
                listed = ", ".join(map(describe, solution))
                fault = f"gives {found.size} real equations for {vector.size} unknowns ({listed})"
                fix = "Give one equation for each. For a minimum, the residual is the gradient."
                raise self.checker.error(fault, fix)
            return found

        return _square_jacobian(residual, _as_vector(solution))

    def _solve(self, jacobian: Array, vector: Array) -> Array:
        try:
            return np.linalg.solve(jacobian, vector)
        except np.linalg.LinAlgError:
            problem = (
                f"differentiates {self.label.function} at a solution where the Jacobian of "
                f"{self.label.rule} is singular, so that the solution has no derivative"
            )
            fix = "Make the solution unique: replace a redundant equation with a constraint."
            raise np.linalg.LinAlgError(explain(problem, fix)) from None

    def _varying(self, derivatives: Sequence[Any]) -> list[Any]:
        return [None] * self.start + list(derivatives[self.start :])

    def forward(self, operands: Sequence[Array], tangents: Sequence[Any]) -> tuple[Any, Any]:
        solution = self.apply(operands)
        jacobian = self._jacobian(operands, solution)
        _, (change,) = push_forward(
            lambda *values: [self._residual(values, solution)], operands, self._varying(tangents)
        )
        if change is None:
            return solution, [None] * len(solution)
        return solution, _from_vector(self._solve(jacobian, np.negative(change)), solution)

    def reverse(self, operands: Sequence[Array], needed: Sequence[Any]) -> tuple[Any, Any, Pull]:
        solution, count, wanted = self.apply(operands), len(operands), self._varying(needed)
        types = list(map(Var.like, solution))

        def pull(saved: Sequence[Array], cotangents: Sequence[Any]) -> list[Any]:
            values, x = saved[:count], saved[count:]
            seed = _as_vector(filled(cotangents, types), conjugate=True)
            multipliers = self._solve(self._jacobian(values, x).T, -seed)
            _, pullback = pull_back(lambda *ps: [self._residual(ps, x)], values, wanted)
            return pullback([multipliers], once=True)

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


def implicit(residual: Callable[..., Any]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """A decorator for `solver(*params)`, which returns `x` with `residual(x, *params) == 0`.

    Derivatives of any order come from `residual` by the implicit function theorem. Given values,
    the solver runs on plain arrays and may call any code. `x` and `params` may be pytrees.
    """
    require_function(residual, "implicit")
    return lambda solver: ImplicitSolver(solver, residual)
