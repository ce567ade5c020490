"""`quad` and the other integrals of functions: their arguments and their results."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import integrate, special

from funcgrad.arrays.registry import implements
from funcgrad.arrays.traced_array import is_traced, wrap
from funcgrad.core.dispatch import implementation
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.gathering import gather
from funcgrad.scipy._calls import (
    FLAG,
    Arguments,
    Field,
    Problem,
    Values,
    counts,
    extra_arguments,
    solves,
)
from funcgrad.scipy._hosting import REAL, Flat, UserFunction, as_value
from funcgrad.scipy.integrate._integrals import Accuracy, Integrand, integral

_TOLERANCE = 1.49e-8
_LEAST_ROOM, _MOST_ROOM = 256, 1024
"""Intervals for the derivatives, unless the user's `limit` asks for more."""


def _weighted(function: Integrand, weight: str | None, data: Values, x: Array) -> Array:
    if weight is None:
        return function(x)
    given = data["wvar"]
    if weight in ("sin", "cos"):
        return function(x) * getattr(np, weight)(given * x)
    a, b = np.minimum(data["a"], data["b"]), np.maximum(data["a"], data["b"])
    if weight == "cauchy":  # The pole's own principal value is spread evenly over the range.
        pole = function(cast(given, np.float64))
        spread = pole * np.log(np.abs((b - given) / (given - a))) / (b - a)
        return (function(x) - pole) / (x - given) + spread
    value = function(x) * (x - a) ** given[0] * (b - x) ** given[1]
    value = value * np.log(x - a) if weight in ("alg-loga", "alg-log") else value
    return value * np.log(b - x) if weight in ("alg-logb", "alg-log") else value


def _along(
    integrand: Integrand, orders: int, value: Array, data: Values, most: int
) -> tuple[Values, Array]:
    """From `data["a"]` to `data["b"]`, in pieces between any `data["points"]`."""
    is_varied, points = data["is_varied"], data.get("points", np.zeros(0))
    a, b = (cast(data[key], np.float64).reshape(()) for key in "ab")
    flags = [is_varied(x) for x in (data["a"], data["b"], points)]
    low, high = np.where(a <= b, a, b), np.where(a <= b, b, a)
    inner = cast(np.ravel(points), np.float64)
    inner = gather(inner, np.argsort(inner)) if inner.size > 1 else inner
    is_low, is_high = inner <= low, inner >= high
    edges = np.concatenate([[low], np.where(is_low, low, np.where(is_high, high, inner)), [high]])
    moves = None
    if any(flags):
        at_low, at_high = np.where(a <= b, *flags[:2]), np.where(a <= b, *flags[1::-1])
        within = np.where(is_low, at_low, np.where(is_high, at_high, flags[2]))
        moves = np.concatenate([[at_low], within, [at_high]])
    sign, relative = np.where(a <= b, 1.0, -1.0), data.get("epsrel", _TOLERANCE)
    asked = np.maximum(data.get("epsabs", _TOLERANCE), relative * np.abs(value).max())
    slack = np.minimum(10 * np.abs(data["error"]), 2 * asked)
    tolerance = np.clip(4 * relative, 1e-13, 1e-5)
    accuracy = Accuracy(sign * value, slack, tolerance, most + 4 * len(edges))
    total, fault = integral(integrand, edges, moves, is_varied, accuracy, orders)
    return {"x": sign * total}, fault


def _single(
    orders: int,
    functions: Sequence[Flat],
    value: Array,
    converged: Array,
    data: Values,
    *,
    weight: str | None = None,
    most: int,
) -> tuple[Values, Array]:
    integrand = functools.partial(_weighted, lambda x: functions[0](x)[0], weight, data)
    return _along(integrand, orders, value, data, most)


def _given(arguments: Arguments, keys: str) -> dict[str, Any]:
    return {key: arguments[key] for key in keys.split() if arguments.get(key) is not None}


def _hosted(name: str, function: Any, count: int, extra: Sequence[Any]) -> Any:
    return UserFunction(name, function, [REAL] * count, extra)


def _is_python(function: Any) -> bool:
    return callable(function) and not isinstance(function, ctypes._CFuncPtr)  # type: ignore[attr-defined]


def _always(_: Any) -> bool:
    """An integral has converged if the sum for its derivatives agrees with it."""
    return True


@solves(integrate.quad)
def _quad(name: str, arguments: Arguments) -> Problem:
    if _is_python(arguments["func"]):
        arguments["func"] = _hosted(name, arguments["func"], 1, extra_arguments(arguments))
    like = Var((), np.dtype(complex if arguments.get("complex_func") else float))
    layout: Any = Field("x", like), Field("error", like)
    layout += (counts("neval"),) * bool(arguments.get("full_output"))
    weight = arguments.get("weight")
    data = _given(arguments, f"a b epsabs epsrel {'wvar' if weight else 'points'}")
    settings = {"weight": weight, "most": max(_LEAST_ROOM, 4 * arguments.get("limit", 0))}
    return Problem(_single, [arguments["func"]], layout, _always, data, settings)


@solves(integrate.quad_vec)
def _quad_vec(name: str, arguments: Arguments) -> Problem:
    arguments["f"] = function = _hosted(name, arguments["f"], 1, extra_arguments(arguments))

    def like() -> Var:
        return Var(function.result.shape, np.result_type(function.result.dtype, np.float64))

    layout: Any = Field("x", like), Field("error", REAL)
    if arguments.get("full_output"):
        layout += ({"success": Field("success", FLAG)} | counts("status", "neval"),)
    data = {"epsabs": 0.0} | _given(arguments, "a b epsabs epsrel points")
    return Problem(_single, [function], layout, _always, data, {"most": _MOST_ROOM})


def _nested(
    orders: int,
    functions: Sequence[Flat],
    value: Array,
    converged: Array,
    data: Values,
    *,
    options: Sequence[Any],
) -> tuple[Values, Array]:
    """`functions` are the integrand and each inner range, which takes the variables outside it."""

    def inner(*xs: Array) -> Array:
        if len(xs) == len(options):
            return functions[0](*xs)[0]
        level = len(options) - len(xs) - 1
        bounds, given = map(wrap, functions[1 + level](*xs)), options[level]
        given = given(*map(wrap, xs)) if callable(given) else given
        quad = implementation(integrate.quad)
        return as_value(quad(lambda x: wrap(inner(as_value(x), *xs)), *bounds, **given)[0])

    outer = dict(options[-1]() if callable(options[-1]) else options[-1])
    data = data | {
        key: as_value(x) for key, x in _given(outer, "epsabs epsrel points wvar").items()
    }
    integrand = functools.partial(_weighted, inner, outer.get("weight"), data)
    return _along(integrand, orders, value, data, _LEAST_ROOM)


def _range(name: str, count: int, ends: Callable[..., Any], extra: Sequence[Any] = ()) -> Any:
    return UserFunction(name, ends, [REAL] * count, extra, several=True)


def _ends(lower: Any, upper: Any, *xs: Any) -> list[Any]:
    """`tplquad` gives its bounds the outermost variable first."""
    return [end(*xs[::-1]) if callable(end) else end for end in (lower, upper)]


_RESULT = Field("x", REAL), Field("error", REAL)


@solves(integrate.dblquad, integrate.tplquad)
def _multiple(name: str, arguments: Arguments) -> Problem:
    pairs = [("qfun", "rfun"), ("gfun", "hfun")][name == "dblquad" :]
    ranges = []
    for count, keys in zip(range(len(pairs), 0, -1), pairs, strict=True):
        ends = [arguments[key] for key in keys]
        ranges.append(_range(name, count, functools.partial(_ends, *ends)))
        arguments |= {
            key: _hosted(name, arguments[key], count, ())
            for key in keys
            if callable(arguments[key])
        }
    if _is_python(function := arguments["func"]):
        arguments["func"] = _hosted(
            name, function, len(pairs) + 1, tuple(arguments.pop("args", ()))
        )
    settings = {"options": [_given(arguments, "epsabs epsrel")] * (len(pairs) + 1)}
    functions = [arguments["func"], *ranges]
    return Problem(_nested, functions, _RESULT, _always, _given(arguments, "a b"), settings)


@solves(integrate.nquad)
def _nquad(name: str, arguments: Arguments) -> Problem:
    ranges, options = list(arguments["ranges"]), arguments.get("opts") or {}
    depth, extra = len(ranges), tuple(arguments.get("args") or ())
    options = [options] * depth if isinstance(options, dict) else list(options)
    if not _is_python(arguments["func"]):
        return Problem(_nested, [arguments["func"]], _RESULT, _always)
    arguments.pop("args", None)
    arguments["func"] = _hosted(name, arguments["func"], depth, extra)
    arguments["opts"] = options = [
        (lambda *xs, given=given: given(*xs, *extra)) if callable(given) else given
        for given in options
    ]
    a, b = ranges[-1](*extra) if callable(ranges[-1]) else ranges[-1]
    inner = [
        _range(name, depth - 1 - n, ends if callable(ends) else lambda *_, ends=ends: ends, extra)
        for n, ends in enumerate(ranges[:-1])
    ]
    arguments["ranges"] = [*inner, (a, b)]
    layout = _RESULT + (counts("neval"),) * bool(arguments.get("full_output"))
    functions = [arguments["func"], *inner]
    return Problem(_nested, functions, layout, _always, {"a": a, "b": b}, {"options": options})


def _infinite_bound() -> Exception:
    return ValueError(explain("gives fixed_quad an infinite bound", "Use quad."))


@implements(integrate.fixed_quad, raw=True)
def fixed_quad(func: Any, a: Any, b: Any, args: Any = (), n: int = 5) -> Any:
    """A fixed sum, whose own derivative is the one that is wanted."""
    if not is_traced(a, b):
        return integrate.fixed_quad(func, a, b, args, n)
    check(np.isinf(as_value(a)) | np.isinf(as_value(b)), error=_infinite_bound)
    nodes, weights = special.roots_legendre(n)
    values = as_value(func(a + (b - a) * (nodes + 1) / 2, *args))
    return (b - a) / 2 * wrap(np.sum(weights * values, -1)), None
