"""`scipy.optimize.elementwise`, in which each element is a problem of its own."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import elementwise

from funcgrad.arrays.traced_array import unwrap
from funcgrad.core.ir import Array, Var
from funcgrad.primitives.casts import cast
from funcgrad.scipy._calls import Arguments, Field, Problem, Values, solves
from funcgrad.scipy._hosting import Flat, UserFunction, as_value
from funcgrad.scipy.optimize._newton import gradient, separate_steps


def _element(functions: Sequence[Flat], data: Values, x: Array) -> Array:
    args = [np.broadcast_to(data[str(n)], x.shape) for n in range(sum(map(str.isdigit, data)))]
    return np.broadcast_to(cast(functions[0](x, *args)[0], x.dtype), x.shape)


def _root_equation(
    orders: int, functions: Sequence[Flat], x: Array, converged: Array, data: Values
) -> tuple[Values, Array]:
    x, fault = separate_steps(lambda x: _element(functions, data, x), x, converged, orders)
    return {"x": x}, fault


def _minimum_equation(
    orders: int, functions: Sequence[Flat], x: Array, converged: Array, data: Values
) -> tuple[Values, Array]:
    def objective(x: Array) -> Array:
        return _element(functions, data, x)

    x, fault = separate_steps(
        lambda x: gradient(objective, x), x, converged, orders, is_minimum=True
    )
    return {"x": x, "f_x": objective(x)}, fault


def _bracket_equation(*_: Any) -> tuple[Values, Array]:
    """A bracket is only a report of the solver's steps."""
    return {}, np.int64(0)


def _hosted(
    name: str, function: Any, points: Sequence[Any], arguments: Arguments, sides: int
) -> tuple[UserFunction, dict[str, Any], dict[str, Any]]:
    """The function, its arguments by their numbers, and the fields that all results have."""
    args = arguments.get("args", ())
    arguments["args"] = args = tuple(args) if np.iterable(args) else (args,)
    given = [*points, *args]
    shape = np.broadcast_shapes(*[as_value(x).shape for x in given])
    dtype = np.result_type(
        *[x if np.isscalar(x) else as_value(x).dtype for x in unwrap(given)], 1.0
    )
    like, count = Var(shape, dtype), Var(shape, np.dtype(np.int32))
    likes = [like, *[Var(shape, as_value(x).dtype) for x in args]]
    layout = {
        "success": Field("success", Var(shape, np.dtype(bool))),
        **{key: Field(key, count) for key in ("status", "nit", "nfev")},
        **{
            key: tuple(Field(f"report {key} {n}", like) for n in range(sides))
            for key in ("bracket", "f_bracket")
        },
    }
    hosted = UserFunction(name, function, likes, elementwise=True)
    return hosted, {str(n): x for n, x in enumerate(args)}, layout


@solves(elementwise.find_root, elementwise.find_minimum)
def _find(name: str, arguments: Arguments) -> Problem:
    function, points = arguments["/"][0], tuple(arguments["/"][1])
    function, data, layout = _hosted(name, function, points, arguments, len(points))
    arguments["/"] = [function, points]
    layout |= {key: Field(key, function.likes[0]) for key in ("x", "f_x")}
    equation = _root_equation if name == "find_root" else _minimum_equation
    return Problem(equation, [function], layout, data=data)


@solves(elementwise.bracket_root, elementwise.bracket_minimum)
def _bracket(name: str, arguments: Arguments) -> Problem:
    keys = ("xl0", "xm0", "xr0", "xmin", "xmax", "factor")
    starts = {key: arguments[key] for key in keys if arguments.get(key) is not None}
    sides = 2 if name == "bracket_root" else 3
    arguments["f"], data, layout = _hosted(
        name, arguments["f"], [*starts.values()], arguments, sides
    )
    return Problem(_bracket_equation, [arguments["f"]], layout, data=data | starts)
