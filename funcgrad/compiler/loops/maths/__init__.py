"""Formulas for the transcendental functions, by the name of their primitive.

A call of libm works on one lane and stops the loop around it from being vectorised, so the common
functions are polynomials of our own. Each is within 4 units in the last place, everywhere.
"""

from __future__ import annotations

from collections.abc import Callable

from funcgrad.compiler.loops.expressions import Node
from funcgrad.compiler.loops.maths import circular, exponentials, gaussian, logarithms, powers
from funcgrad.compiler.loops.maths.floats import libm
from funcgrad.compiler.loops.maths.scipy_calls import NAMES, scipy_call

_LIBM = {
    "log10": "log10", "tan": "tan", "arcsin": "asin", "arccos": "acos", "arcsinh": "asinh",
    "arccosh": "acosh", "cbrt": "cbrt", "nextafter": "nextafter", "fmod": "fmod",
}  # fmt: skip

_OURS = {
    exponentials: "exp exp2 expm1 sinh cosh tanh expit",
    logarithms: "log log2 log1p logaddexp logaddexp2 log_expit logit arctanh xlogy xlog1py xdivy "
    "entr",
    circular: "sin cos arctan arctan2 hypot",
    gaussian: "erf erfc ndtr",
    powers: "power zeta",
}

FUNCTIONS: dict[str, Callable[..., Node]] = {
    **{name: libm(c_name) for name, c_name in _LIBM.items()},
    **{name: scipy_call(name) for name in NAMES},
    **{name: getattr(module, name) for module, names in _OURS.items() for name in names.split()},
}
"""Each takes and returns float32 or float64 nodes of one dtype."""
