"""Running work a second time for its derivative: in silence, and only if it gives what it gave."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array, Equation, Program, Value, inner_programs, is_inexact
from funcgrad.core.programs import map_inner_programs, without_effects
from funcgrad.primitives.checks import check
from funcgrad.primitives.control import call
from funcgrad.primitives.logic import select, stop_gradient
from funcgrad.primitives.reductions import reduce_max

_DRIFT = 1e-5
"""Of a result's largest entry. It leaves room for solvers that start from their last answer."""


def quiet(equation: Equation) -> Equation:
    """Without the checks and prints that have already run, also in jitted functions."""
    if not equation.has_effects:
        return equation
    if equation.primitive is call:
        loud = equation.params["compiled"]
        compiled = loud.derived("quiet", lambda: loud.like(without_effects(loud.program)))
        return equation._replace(params={"program": compiled.program, "compiled": compiled})
    params = equation.params
    if equation.primitive.name == "checkpoint":
        params = {"program": quiet_program(params["program"])}
    return equation._replace(params=map_inner_programs(params, without_effects))


def quiet_program(program: Program) -> Program:
    if not program.has_effects:
        return program
    equations = list(map(quiet, program.equations))
    return without_effects(Program(program.inputs, equations, program.outputs))


def asks_python(equations: Iterable[Equation]) -> bool:
    """Whether some value comes from the user's Python, which need not answer alike twice."""
    return any(
        (each.primitive.name == "callback" and each.outputs)
        or (each.primitive.name == "opaque" and not each.params["rule"].label.is_ours)
        or any(asks_python(inner.equations) for inner in inner_programs(each.params))
        for each in equations
    )


def require_repeated(originals: Sequence[Value], repeats: Sequence[Value]) -> None:
    """Raises, when the program runs, unless recomputed results are those of the first run."""
    for first, second in zip(originals, repeats, strict=True):
        if first.size:
            check(_differs(first, second), first, second, error=_not_repeatable)


def _differs(first: Value, second: Value) -> Array:
    if not is_inexact(first):
        return first != second
    first, second = stop_gradient(first), stop_gradient(second)
    rounding = 100 * np.finfo(first.dtype).eps
    with np.errstate(all="ignore"):
        sizes = select(np.isfinite(first), np.abs(first), 0 * rounding)
        largest = reduce_max(sizes, axes=tuple(range(first.ndim)))
        is_far = np.abs(first - second) > max(_DRIFT, rounding) * largest + rounding
    return is_far | (np.isnan(first) != np.isnan(second))


def _not_repeatable(first: complex, second: complex) -> Exception:
    problem = (
        "takes a derivative that runs a callback or a custom function again, and a result that "
        f"was {first} has become {second}"
    )
    fix = (
        "Make that function give the same result for the same arguments: draw random numbers "
        "outside it and pass them in, and keep no state."
    )
    return UnsupportedError(explain(problem, fix))
