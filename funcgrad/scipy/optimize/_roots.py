"""Roots and fixed points, of one unknown or many."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import optimize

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
    solves,
    unknown_like,
)
from funcgrad.scipy._hosting import REAL, Flat, UserFunction
from funcgrad.scipy.optimize._fits import least_squares_equation
from funcgrad.scipy.optimize._newton import coupled_steps, separate_steps

_MOST_COUPLED = 200
"""`newton` and `fixed_point` are meant for separate elements, but few can as well be coupled."""


def root_equation(
    orders: int,
    functions: Sequence[Flat],
    x: Array,
    converged: Array,
    data: Values,
    *,
    is_fixed_point: bool = False,
    is_separate: bool = False,
) -> tuple[Values, Array]:
    def residual(z: Array) -> Array:
        value = cast(functions[0](z.reshape(x.shape))[0], z.dtype).reshape(z.shape)
        return value - z if is_fixed_point else value

    if is_separate:
        root, fault = separate_steps(residual, x, converged, orders)
    else:
        root, fault = coupled_steps(residual, np.ravel(x), np.all(converged), orders)
    return {"x": root}, fault


def _first(result: Any) -> Any:
    return result[0]


def _report(like: Var) -> dict[str, Field]:
    fields = {"root": Field("x", like), "converged": Field("success", FLAG)}
    return fields | counts("iterations", "function_calls")


@solves(optimize.bisect, optimize.brenth, optimize.brentq, optimize.ridder, optimize.toms748)
def _bracketed(name: str, arguments: Arguments) -> Problem:
    arguments["f"] = UserFunction(name, arguments["f"], [REAL], extra_arguments(arguments))
    layout = Field("x", REAL), _report(REAL)
    return Problem(root_equation, [arguments["f"]], layout, lambda r: r[1].converged, brief=_first)


@solves(optimize.newton)
def _newton(name: str, arguments: Arguments) -> Problem:
    like, extra = unknown_like(arguments["x0"], flat=False), tuple(arguments.pop("args", ()))
    host(name, arguments, "func fprime fprime2", [like], extra)
    functions = [arguments["func"]]
    if like.size == 1:
        layout: Any = Field("x", like), _report(like)
        return Problem(root_equation, functions, layout, lambda r: r[1].converged, brief=_first)
    flags = Var(like.shape, FLAG.dtype)
    layout = Field("x", like), Field("success", flags), Field("flat", flags)
    settings = {"is_separate": like.size > _MOST_COUPLED}
    return Problem(root_equation, functions, layout, lambda r: r[1], {}, settings, _first)


@solves(optimize.root_scalar)
def _root_scalar(name: str, arguments: Arguments) -> Problem:
    extra, start = extra_arguments(arguments), arguments.get("x0")
    like = REAL if start is None else unknown_like(start, flat=False)
    several = any(_is_true(arguments.get(key)) for key in ("fprime", "fprime2"))
    arguments["f"] = UserFunction(name, arguments["f"], [like], extra, several=several)
    host(name, arguments, "fprime fprime2", [like], extra)
    return Problem(root_equation, [arguments["f"]], _report(like), lambda r: r.converged)


def _is_true(option: Any) -> bool:
    """Whether an option that may be a function says that the main function returns more."""
    return not callable(option) and bool(option)


@solves(optimize.fsolve)
def _fsolve(name: str, arguments: Arguments) -> Problem:
    like = unknown_like(arguments["x0"])
    host(name, arguments, "func fprime", [like], extra_arguments(arguments))
    report = {"fvec": Field("fvec", like)} | counts("nfev")
    layout = Field("x", like), report, Field("status", COUNT), MESSAGE
    return Problem(
        root_equation, [arguments["func"]], layout, lambda r: r[2] == 1, brief=_first, warns=True
    )


@solves(optimize.root)
def _root(name: str, arguments: Arguments) -> Problem:
    method, extra = arguments.get("method", "hybr").lower(), extra_arguments(arguments)
    like = unknown_like(arguments["x0"], flat=method in ("hybr", "lm"))
    several = _is_true(arguments.get("jac")) and method in ("hybr", "lm")
    arguments["fun"] = fun = UserFunction(name, arguments["fun"], [like], extra, several=several)
    host(name, arguments, "jac", [like], extra)
    layout = {
        "x": Field("x", like),
        "fun": Field("fun", lambda: Var((fun.result.size,), like.dtype)),
        "success": Field("success", FLAG),
        "message": MESSAGE,
    } | counts("status", "nfev")
    return Problem(least_squares_equation if method == "lm" else root_equation, [fun], layout)


@solves(optimize.fixed_point)
def _fixed_point(name: str, arguments: Arguments) -> Problem:
    like = unknown_like(arguments["x0"], flat=False)
    host(name, arguments, "func", [like], tuple(arguments.pop("args", ())))
    settings = {"is_fixed_point": True, "is_separate": like.size > _MOST_COUPLED}
    return Problem(
        root_equation, [arguments["func"]], Field("x", like), lambda _: True, {}, settings
    )


@solves(
    optimize.anderson, optimize.broyden1, optimize.broyden2, optimize.diagbroyden,
    optimize.excitingmixing, optimize.linearmixing, optimize.newton_krylov,
)  # fmt: skip
def _quasi_newton(name: str, arguments: Arguments) -> Problem:
    """They raise an error if they fail, unless they were told how many steps to take."""
    like = unknown_like(arguments["xin"], flat=False)
    host(name, arguments, "F", [like], ())
    converged = (lambda _: True) if arguments.get("iter") is None else (lambda _: False)
    return Problem(root_equation, [arguments["F"]], Field("x", like), converged)
