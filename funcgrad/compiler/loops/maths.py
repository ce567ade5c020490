"""Formulas for the transcendental functions, by the name of their primitive."""

from __future__ import annotations

from collections.abc import Callable

from funcgrad.compiler.loops.expressions import F32, Node, extern

_LIBM = {
    "exp": "exp", "exp2": "exp2", "expm1": "expm1", "log": "log", "log2": "log2", "log10": "log10",
    "log1p": "log1p", "sin": "sin", "cos": "cos", "tan": "tan", "arcsin": "asin", "arccos": "acos",
    "arctan": "atan", "sinh": "sinh", "cosh": "cosh", "tanh": "tanh", "arcsinh": "asinh",
    "arccosh": "acosh", "arctanh": "atanh", "cbrt": "cbrt", "hypot": "hypot", "arctan2": "atan2",
    "power": "pow", "nextafter": "nextafter", "fmod": "fmod",
}  # fmt: skip


def libm(name: str) -> Callable[..., Node]:
    return lambda *args: extern(name + "f" * (args[0].dtype == F32), *args)


FUNCTIONS: dict[str, Callable[..., Node]] = {name: libm(c_name) for name, c_name in _LIBM.items()}
"""Each takes and returns float32 or float64 nodes of one dtype."""
