"""Bounds on the unknowns, from each form in which SciPy takes them."""

from __future__ import annotations

import abc
from typing import Any

import numpy as np
from scipy import optimize

from funcgrad.arrays.traced_array import is_traced, wrap
from funcgrad.core.ir import Array
from funcgrad.numpy.forwarding import StandIn, replace
from funcgrad.primitives.casts import cast
from funcgrad.scipy._calls import Arguments, Values
from funcgrad.scipy._hosting import Instance, as_value


def _accepting_lists(kind: Any) -> None:
    """SciPy's constructor takes a traced array, but not a list of traced numbers."""

    def array(given: Any) -> Any:
        return wrap(as_value(given)) if is_traced(given) else given

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        kind.__init__(self, *map(array, args), **{key: array(x) for key, x in kwargs.items()})

    members = {"__init__": __init__, "__doc__": kind.__doc__, "__module__": __package__}
    replace(kind, abc.ABCMeta(kind.__name__, (kind, StandIn), members))


_accepting_lists(optimize.Bounds)
_accepting_lists(optimize.LinearConstraint)


def given_bounds(arguments: Arguments, *, by_unknown: bool) -> dict[str, Any]:
    """`by_unknown`: a sequence holds a pair for each unknown, and not the two sides."""
    bounds = arguments.get("bounds")
    if bounds is None or (
        by_unknown and not isinstance(bounds, optimize.Bounds) and not len(bounds)
    ):
        return {}
    if isinstance(bounds, optimize.Bounds):
        parts = {"lb": bounds.lb, "ub": bounds.ub, "keep_feasible": bounds.keep_feasible}
        arguments["bounds"] = Instance(optimize.Bounds, parts)
        return {"lower": bounds.lb, "upper": bounds.ub}
    if not by_unknown:
        lower, upper = bounds
        return {"lower": lower, "upper": upper}
    return {
        "lower": [-np.inf if low is None else low for low, _ in bounds],
        "upper": [np.inf if high is None else high for _, high in bounds],
    }


def bounds_of(data: Values, size: int) -> tuple[Array, Array] | None:
    if "lower" not in data:
        return None
    lower, upper = (cast(np.ravel(data[side]), np.float64) for side in ("lower", "upper"))
    return np.broadcast_to(lower, (size,)), np.broadcast_to(upper, (size,))
