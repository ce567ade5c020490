"""Minima. With constraints, the unknowns and the multipliers solve one system (the KKT conditions),
in which the multiplier of an inequality has a bound at 0."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.ir import Array, Var
from funcgrad.primitives.casts import cast
from funcgrad.scipy._calls import (
    COUNT,
    FLAG,
    MESSAGE,
    Arguments,
    Field,
    Problem,
    Values,
    counts,
    extra_arguments,
    host,
    scalar,
    solves,
    unknown_like,
)
from funcgrad.scipy._hosting import REAL, Flat, Instance, UserFunction, call_back
from funcgrad.scipy.optimize._bounds import bounds_of, given_bounds
from funcgrad.scipy.optimize._newton import coupled_steps, gradient, jacobian

_NEAR = 1e-3
"""A constraint that is further away, relative to the solution, has no multiplier."""


def _multipliers(arguments: tuple[Any, ...]) -> np.ndarray:
    """Those of the nearby constraints that best balance the objective's gradient."""
    objective, normals, margins, is_equality, x, lower, upper = arguments
    reach = _NEAR * (1 + np.abs(x))
    is_near = is_equality | (margins <= np.abs(normals) @ reach)
    identity, found = np.eye(len(x)), np.zeros(len(margins))
    walls = identity[x - lower <= reach], -identity[upper - x <= reach]
    columns = np.concatenate([normals[is_near], -normals[is_equality], *walls]).T
    if columns.size and np.isfinite(columns).all() and np.isfinite(objective).all():
        near, opposite, _ = np.split(
            optimize.nnls(columns, objective)[0], np.cumsum([is_near.sum(), is_equality.sum()])
        )
        found[is_near] = near
        found[is_equality] -= opposite
    return found


def _margins(constraints: Sequence[Flat], x: Array, data: Values) -> tuple[Array, Array]:
    """How far `x` is inside each side of each constraint, and which of them are equalities."""
    margins, is_equality = [], []
    for n, constraint in enumerate(constraints):
        value, low, high = np.broadcast_arrays(
            np.ravel(constraint(x)[0]), data[f"lower {n}"], data[f"upper {n}"]
        )
        margins += [
            np.where(np.isfinite(low), value - low, 1),
            np.where(np.isfinite(high) & (low != high), high - value, 1),
        ]
        is_equality += [low == high, np.zeros(value.shape, bool)]
    return np.concatenate(margins), np.concatenate(is_equality)


def minimum_equation(
    orders: int, functions: Sequence[Flat], x: Array, converged: Array, data: Values
) -> tuple[Values, Array]:
    """`functions` are the objective, and then the constraints."""
    shape, size, x = x.shape, x.size, cast(np.ravel(x), np.float64)
    bounds = bounds_of(data, size)

    def objective(x: Array) -> Array:
        return functions[0](x.reshape(shape))[0].reshape(())

    def margins(x: Array) -> Array:
        return _margins(functions[1:], x, data)[0]

    def stationary(z: Array) -> Array:
        if len(functions) == 1:
            return gradient(objective, z)
        x, multipliers = z[:size], z[size:]
        lagrangian = gradient(lambda x: objective(x) - multipliers @ margins(x), x)
        return np.concatenate([lagrangian, margins(x)])

    z = x
    if len(functions) > 1:
        lower, upper = bounds or (np.full(size, -np.inf), np.full(size, np.inf))
        inside, is_equality = _margins(functions[1:], x, data)
        given = gradient(objective, x), jacobian(margins, x), inside, is_equality, x, lower, upper
        z = np.concatenate([x, call_back(_multipliers, Var.like(inside), tuple(map(wrap, given)))])
        bounds = (
            np.concatenate([lower, np.where(is_equality, -np.inf, 0)]),
            np.concatenate([upper, np.full(inside.shape, np.inf)]),
        )
    z, fault = coupled_steps(stationary, z, converged, orders, bounds, judged=size, is_minimum=True)
    return {"x": z[:size], "fun": objective(z[:size])}, fault


def _constraint(name: str, given: Any, like: Var) -> tuple[Any, UserFunction, Any, Any]:
    """The constraint for SciPy, its function, and the bounds on that."""
    if isinstance(given, dict):
        parts = dict(given)
        host(name, parts, "fun jac", [like], tuple(parts.pop("args", ())))
        return parts, parts["fun"], 0.0, 0.0 if parts["type"].lower() == "eq" else np.inf
    parts = dict(vars(given))
    if isinstance(given, optimize.LinearConstraint):
        function = UserFunction(name, lambda x: given.A @ x, [like])
    else:
        host(name, parts, "fun jac", [like], ())
        function = parts["fun"]
    return Instance(type(given), parts), function, given.lb, given.ub


def _summary(like: Var) -> dict[str, Any]:
    fields = {"x": Field("x", like), "fun": scalar("fun"), "success": Field("success", FLAG)}
    return fields | counts("status", "nit", "nfev") | {"message": MESSAGE}


@solves(optimize.minimize)
def _minimize(name: str, arguments: Arguments) -> Problem:
    like, extra = unknown_like(arguments["x0"]), extra_arguments(arguments)
    several = arguments.get("jac") is True
    arguments["fun"] = UserFunction(name, arguments["fun"], [like], extra, several=several)
    host(name, arguments, "jac hess", [like], extra)
    host(name, arguments, "hessp", [like, like], extra)
    functions, data = [arguments["fun"]], given_bounds(arguments, by_unknown=True)
    if constraints := arguments.get("constraints"):
        kinds = dict, optimize.LinearConstraint, optimize.NonlinearConstraint
        arguments["constraints"] = []
        for n, given in enumerate([constraints] if isinstance(constraints, kinds) else constraints):
            plain, function, data[f"lower {n}"], data[f"upper {n}"] = _constraint(name, given, like)
            arguments["constraints"].append(plain)
            functions.append(function)
    return Problem(minimum_equation, functions, _summary(like), data=data)


@solves(optimize.minimize_scalar)
def _minimize_scalar(name: str, arguments: Arguments) -> Problem:
    arguments["fun"] = UserFunction(name, arguments["fun"], [REAL], extra_arguments(arguments))
    data = given_bounds(arguments, by_unknown=False)
    return Problem(minimum_equation, [arguments["fun"]], _summary(REAL), data=data)


def _first(result: Any) -> Any:
    return result[0]


@solves(optimize.fminbound)
def _fminbound(name: str, arguments: Arguments) -> Problem:
    host(name, arguments, "func", [REAL], extra_arguments(arguments))
    layout = scalar("x"), scalar("fun"), Field("status", COUNT), Field("nfev", COUNT)
    data = {"lower": arguments["x1"], "upper": arguments["x2"]}
    return Problem(
        minimum_equation, [arguments["func"]], layout, lambda r: not r[2], data, {}, _first
    )


@solves(optimize.brent, optimize.golden)
def _brent(name: str, arguments: Arguments) -> Problem:
    """They do not say whether they converged, so only the equation judges that."""
    host(name, arguments, "func", [REAL], extra_arguments(arguments))
    tallies = counts("nit", "nfev") if name == "brent" else counts("nfev")
    layout = scalar("x"), scalar("fun"), *tallies.values()
    return Problem(minimum_equation, [arguments["func"]], layout, lambda _: True, brief=_first)


@solves(optimize.fmin)
def _fmin(name: str, arguments: Arguments) -> Problem:
    like = unknown_like(arguments["x0"])
    host(name, arguments, "func", [like], tuple(arguments.pop("args", ())))
    layout = Field("x", like), scalar("fun"), *counts("nit", "nfev", "status").values()
    brief = (lambda r: (r[0], r[5])) if arguments.get("retall") else _first
    return Problem(minimum_equation, [arguments["func"]], layout, lambda r: not r[4], brief=brief)


@solves(optimize.fmin_l_bfgs_b)
def _fmin_l_bfgs_b(name: str, arguments: Arguments) -> Problem:
    like, extra = unknown_like(arguments["x0"]), tuple(arguments.pop("args", ()))
    several = not arguments.get("approx_grad") and arguments.get("fprime") is None
    arguments["func"] = UserFunction(name, arguments["func"], [like], extra, several=several)
    host(name, arguments, "fprime", [like], extra)
    layout = Field("x", like), scalar("fun"), counts("warnflag", "funcalls", "nit")
    data = given_bounds(arguments, by_unknown=True)
    return Problem(
        minimum_equation, [arguments["func"]], layout, lambda r: not r[2]["warnflag"], data
    )
