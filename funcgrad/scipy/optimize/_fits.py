"""Least squares. A fit is where the gradient of its cost is 0, or pushes against a bound."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from funcgrad.arrays.traced_array import wrap
from funcgrad.core.ir import Array, Var
from funcgrad.primitives.casts import cast
from funcgrad.primitives.logic import stop_gradient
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
from funcgrad.scipy._hosting import REAL, Flat, UserFunction, as_value, call_back
from funcgrad.scipy.optimize._bounds import bounds_of, given_bounds
from funcgrad.scipy.optimize._newton import Map, coupled_steps, gradient, inverted, jacobian

_LOSSES: dict[str, Map] = {
    "linear": lambda z: z,
    "soft_l1": lambda z: 2 * (np.sqrt(1 + z) - 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1),
    "cauchy": np.log1p,
    "arctan": np.arctan,
}
"""Each is a function of a squared residual."""


def _fitted(
    residuals: Map, orders: int, x: Array, converged: Array, data: Values, loss: Any
) -> tuple[Values, Array]:
    rho = _LOSSES.get(loss) or (lambda z: as_value(loss(wrap(z)))[0])
    scale = 1.0 if loss == "linear" else data.get("f_scale", 1.0) ** 2

    def cost(x: Array) -> Array:
        return np.sum(rho(residuals(x) ** 2 / scale)) * scale / 2

    x, fault = coupled_steps(
        lambda x: gradient(cost, x),
        np.ravel(x),
        converged,
        orders,
        bounds_of(data, x.size),
        is_minimum=True,
    )
    return {"x": x, "fun": residuals(x), "cost": cost(x)}, fault


def _inverse_or_zeros(matrix: np.ndarray) -> np.ndarray:
    inverse = inverted(matrix)
    return np.zeros_like(matrix) if inverse is None else inverse


def _covariance(residuals: Map, x: Array, orders: int) -> Array:
    """The inverse of J^T J, by a series around a constant one, so that no matrix is an error."""
    matrix = jacobian(residuals, x)
    matrix = matrix.T @ matrix
    total = inverse = call_back(_inverse_or_zeros, Var.like(matrix), wrap(matrix))
    for _ in range(orders):
        total = inverse - inverse @ (matrix - stop_gradient(matrix)) @ total
    return total


def least_squares_equation(
    orders: int,
    functions: Sequence[Flat],
    x: Array,
    converged: Array,
    data: Values,
    *,
    loss: Any = "linear",
    extras: tuple[str, ...] = (),
) -> tuple[Values, Array]:
    def residuals(x: Array) -> Array:
        return np.ravel(cast(functions[0](x)[0], np.float64))

    found, fault = _fitted(residuals, orders, x, converged, data, loss)
    if "jac" in extras:
        found["jac"] = jacobian(residuals, found["x"])
    if "covariance" in extras:
        found["covariance"] = _covariance(residuals, found["x"], orders)
    return found, fault


def _with_loss(arguments: Arguments) -> dict[str, Any]:
    """The data of a fit: its bounds, and the scale of its loss."""
    scale = {"f_scale": arguments["f_scale"]} if "f_scale" in arguments else {}
    return given_bounds(arguments, by_unknown=False) | scale


def _vector(function: UserFunction) -> Callable[[], Var]:
    return lambda: Var((function.result.size,), REAL.dtype)


def _summary(like: Var, residuals: Any) -> dict[str, Any]:
    return {
        "x": Field("x", like),
        "cost": scalar("cost"),
        "fun": Field("fun", residuals),
        "active_mask": Field("active_mask", Var(like.shape, COUNT.dtype)),
        "success": Field("success", FLAG),
        "message": MESSAGE,
    }


@solves(optimize.least_squares)
def _least_squares(name: str, arguments: Arguments) -> Problem:
    like, loss = unknown_like(arguments["x0"]), arguments.get("loss", "linear")
    extra, named = tuple(arguments.pop("args", ())), arguments.pop("kwargs", None) or {}
    for key in ("fun", "jac"):
        if callable(given := arguments.get(key)):
            arguments[key] = lambda x, given=given: given(x, *extra, **named)
    host(name, arguments, "fun jac", [like], ())
    fun = arguments["fun"]
    # A robust loss scales the Jacobian that SciPy reports, and a sparse one is not an array.
    is_plain = loss == "linear" and arguments.get("jac_sparsity") is None
    matrix = Field(
        "jac" if is_plain else "report jac", lambda: Var((fun.result.size, like.size), like.dtype)
    )
    layout = _summary(like, _vector(fun)) | counts("status", "nfev") | {"jac": matrix}
    settings = {"loss": loss, "extras": ("jac",) * is_plain}
    return Problem(
        least_squares_equation, [fun], layout, data=_with_loss(arguments), settings=settings
    )


@solves(optimize.leastsq)
def _leastsq(name: str, arguments: Arguments) -> Problem:
    like = unknown_like(arguments["x0"])
    host(name, arguments, "func Dfun", [like], extra_arguments(arguments))
    fun, is_full = arguments["func"], bool(arguments.get("full_output"))
    covariance = Field("covariance", Var(like.shape * 2, like.dtype)) if is_full else None
    report = {"fvec": Field("fun", _vector(fun))} | counts("nfev")
    layout = Field("x", like), covariance, report, MESSAGE, Field("status", COUNT)
    settings = {"extras": ("covariance",) * is_full}
    return Problem(
        least_squares_equation, [fun], layout, lambda r: 1 <= r[4] <= 4,
        settings=settings, brief=lambda r: (r[0], r[4]), warns=True,
    )  # fmt: skip


def _curve_equation(
    orders: int,
    functions: Sequence[Flat],
    x: Array,
    converged: Array,
    data: Values,
    *,
    loss: Any,
    absolute_sigma: bool,
    omits: bool,
) -> tuple[Values, Array]:
    points, y = cast(data["xdata"], np.float64), data["ydata"]
    sigma = cast(data.get("sigma", np.float64(1)), np.float64)
    if omits:
        (kept,) = np.nonzero(~(np.isnan(y) | np.isnan(points).any(tuple(range(points.ndim - 1)))))
        points, y = points[..., kept], y[kept]
        sigma = sigma[np.ix_(*[kept] * sigma.ndim)] if sigma.size > 1 else sigma
    is_matrix = sigma.ndim == 2 and sigma.size > 1
    weights = np.linalg.inv(np.linalg.cholesky(sigma)) if is_matrix else 1 / np.ravel(sigma)

    def residuals(x: Array) -> Array:
        misses = np.ravel(functions[0](points, *[x[n] for n in range(len(x))])[0] - y)
        return weights @ misses if is_matrix else weights * misses

    found, fault = _fitted(residuals, orders, x, converged, data, loss)
    if loss == "linear":
        spread = 1.0 if absolute_sigma else 2 * found["cost"] / max(y.size - x.size, 1)
        found["covariance"] = _covariance(residuals, found["x"], orders) * spread
    return found, fault


def _parameter_count(arguments: Arguments) -> int:
    if arguments.get("p0") is not None:
        return int(as_value(arguments["p0"]).size)
    parameters = inspect.signature(arguments["f"]).parameters.values()
    return sum(x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD) for x in parameters) - 1


@solves(optimize.curve_fit)
def _curve_fit(name: str, arguments: Arguments) -> Problem:
    count, xdata, loss = _parameter_count(arguments), arguments["xdata"], arguments.get("loss")
    data = _with_loss(arguments) | {"ydata": arguments["ydata"]}
    if arguments.get("sigma") is not None:
        data["sigma"] = arguments["sigma"]
    if isinstance(xdata, list | tuple | np.ndarray) or getattr(xdata, "ndim", 0) == 1:
        data["xdata"] = xdata
    else:  # SciPy hands any other object to the model as it is.
        for key in ("f", "jac"):
            if callable(given := arguments.get(key)):
                arguments[key] = lambda _, *parameters, given=given: given(xdata, *parameters)
        arguments["xdata"] = data["xdata"] = np.zeros(1)
    likes = [Var(as_value(data["xdata"]).shape, REAL.dtype), *[REAL] * count]
    host(name, arguments, "f jac", likes, ())
    loss = loss or "linear"
    covariance = "covariance" if loss == "linear" else "report covariance"
    layout: Any = (
        Field("x", Var((count,), REAL.dtype)),
        Field(covariance, Var((count, count), REAL.dtype)),
    )
    if arguments.get("full_output"):
        report = {"fvec": Field("fun", Var((as_value(data["ydata"]).size,), REAL.dtype))}
        layout += report | counts("nfev"), MESSAGE, Field("status", COUNT)
    settings = {
        "loss": loss,
        "absolute_sigma": bool(arguments.get("absolute_sigma")),
        "omits": arguments.get("nan_policy") == "omit",
    }
    return Problem(_curve_equation, [arguments["f"]], layout, lambda _: True, data, settings)


def _linear_equation(
    orders: int, functions: Sequence[Flat], x: Array, converged: Array, data: Values
) -> tuple[Values, Array]:
    def residuals(x: Array) -> Array:
        return functions[0](x)[0] - np.ravel(data["b"])

    found, fault = _fitted(residuals, orders, x, converged, data, "linear")
    return found | {"norm": np.linalg.norm(found["fun"])}, fault


def _linear_parts(name: str, arguments: Arguments) -> tuple[UserFunction, Var, Var]:
    """The product with the matrix, and the types of the solution and the residuals."""
    matrix = arguments["A"]
    if not hasattr(matrix, "shape") or isinstance(matrix, np.ndarray):
        matrix = wrap(np.atleast_2d(as_value(matrix)))
    rows, columns = (Var((size,), REAL.dtype) for size in matrix.shape)
    return UserFunction(name, lambda x: matrix @ x, [columns]), columns, rows


@solves(optimize.nnls)
def _nnls(name: str, arguments: Arguments) -> Problem:
    product, like, _ = _linear_parts(name, arguments)
    data = {"b": arguments["b"], "lower": 0.0, "upper": np.inf}
    layout = Field("x", like), scalar("norm")
    return Problem(_linear_equation, [product], layout, lambda _: True, data)


@solves(optimize.lsq_linear)
def _lsq_linear(name: str, arguments: Arguments) -> Problem:
    product, like, residuals = _linear_parts(name, arguments)
    data = {"b": arguments["b"]} | given_bounds(arguments, by_unknown=False)
    layout = _summary(like, residuals) | counts("status", "nit")
    return Problem(_linear_equation, [product], layout, data=data)
