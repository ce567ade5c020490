"""Joins a solver's value to its derivatives, which are an error if the solver has failed.

The error waits for a cotangent that is not 0, so a program may see `success` and do something else.
"""

from __future__ import annotations

import enum
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Program, Var, is_inexact
from funcgrad.core.sources import Source, attributed_to, user_source
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.checks import check
from funcgrad.primitives.control import wrapper
from funcgrad.primitives.shapes import all_mapped, broadcast_to


class Fault(enum.IntEnum):
    NONE = 0
    UNCONVERGED = enum.auto()
    SINGULAR = enum.auto()
    FAR = enum.auto()
    KINK = enum.auto()
    COUPLED = enum.auto()
    REPORT = enum.auto()
    DIVERGENT = enum.auto()
    INACCURATE = enum.auto()
    JUMP = enum.auto()


_MESSAGES = {
    Fault.UNCONVERGED: (
        "a solution that has no derivative, since the solver did not converge",
        "Start closer to a solution, or allow more iterations.",
    ),
    Fault.SINGULAR: (
        "a solution that has no derivative, since the Jacobian of its equation (for a minimum, "
        "the Hessian) is singular or not finite there",
        "Make the solution unique: a root must be simple, and no parameter may be redundant. If "
        "it is only nearly so, tighten the solver's tolerance.",
    ),
    Fault.FAR: (
        "a solution that has no derivative, since the function (for a minimum, its gradient) is "
        "not near 0 there, as at a jump or a kink, or where the solver stopped early",
        "Make the function smooth, or tighten the solver's tolerance.",
    ),
    Fault.KINK: (
        "a minimum that lies on a kink, where the gradient does not say how it moves",
        "Make the function smooth, or state the kink as a bound or a constraint.",
    ),
    Fault.COUPLED: (
        "the solution of an elementwise solver, whose function mixes the elements",
        "Use scipy.optimize.root or minimize for coupled unknowns.",
    ),
    Fault.REPORT: (
        "a part of a solver's report (such as `hess_inv` or `bracket`) that depends on its steps",
        "Compute it from the solution, or apply funcgrad.stop_gradient to it.",
    ),
    Fault.DIVERGENT: (
        "an integral whose derivative did not converge",
        "Remove its singularity by a change of variable, or split the range with `points`.",
    ),
    Fault.INACCURATE: (
        "an integral on whose value the solver did not converge",
        "Give its peaks and singularities as `points`, or raise `limit`.",
    ),
    Fault.JUMP: (
        "an integral whose integrand (for a second derivative, its derivative) has a jump that "
        "moves with what is differentiated",
        "Give the place of the jump in `points`, or integrate each side of it.",
    ),
}


def _no_derivative(fault: int) -> Exception:
    what, fix = _MESSAGES[Fault(fault)]
    return RuntimeError(explain(f"differentiates {what}", fix))


def anchor(values: Iterable[Array]) -> Array:
    """A zero that is differentiated if any of `values` is."""
    parts = [np.ravel(x)[:0].real.sum() for x in values if isinstance(x, Tracer) and is_inexact(x)]
    return sum(parts, np.float32(0))


def attached(value: Array, finer: Array, fault: Array, anchor: Array) -> Array:
    """`value` with the derivatives of `finer`, where `fault`, which broadcasts to it, is 0.

    The `anchor` of the problem's data makes a fault known even if no derivative reaches `finer`,
    which is just what happens at a jump.
    """
    if not isinstance(finer := finer + anchor, Tracer):
        return value
    fault = broadcast_to(cast(fault, np.int64), value.shape)
    finer = broadcast_to(cast(finer, value.dtype), value.shape)
    # The selection keeps NaN in a failed element from the cotangents of the others.
    return _joined(value, np.where(fault == 0, finer, 0), fault, user_source())


def _joined(value: Array, finer: Array, fault: Array, source: Source | None) -> Array:
    inputs = list(map(Var.like, (value, finer, fault)))
    return solution(value, finer, fault, program=Program(inputs, [], inputs[:1]), source=source)[0]


def _forward(tangents: Sequence[Any], *operands: Array, source: Any, **_: Any) -> Any:
    """Forward mode cannot tell whether a result will be used, and few use a solver's report."""
    fault, tangent = operands[2], tangents[1]
    if tangent is not None:
        with attributed_to(source):
            check((fault != 0) & (fault != Fault.REPORT.value), fault, error=_no_derivative)
        tangent = tangent * np.where(fault == 0, 1, np.nan).astype(tangent.dtype)
    return [_joined(*operands, source)], [tangent]  # type: ignore[call-arg]


def _reverse(needed: Sequence[Any], *operands: Array, source: Any, **_: Any) -> Any:
    fault = operands[2]

    def pullback(cotangents: Sequence[Any]) -> list[Any]:
        with attributed_to(source):
            check((fault != 0) & (cotangents[0] != 0), fault, error=_no_derivative)
        return [None, cotangents[0], None]

    return [_joined(*operands, source)], pullback  # type: ignore[call-arg]


def _batch(size: int, mapped: Sequence[bool], *operands: Array, source: Any, **_: Any) -> Any:
    return [_joined(*all_mapped(size, mapped, operands), source)], [True]  # type: ignore[call-arg]


solution = wrapper("solution")
solution.forward, solution.reverse, solution.batch = _forward, _reverse, _batch
