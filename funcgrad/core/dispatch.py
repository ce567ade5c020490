"""The tables that say what NumPy's ufuncs and functions do to tracers. Higher layers fill them."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import FrameType
from typing import Any

from funcgrad.core.errors import OUT_OF_REACH, UnsupportedError, explain, traceable_or
from funcgrad.core.sources import is_library_file, package_call

IMPLEMENTATIONS: dict[Any, Callable[..., Any]] = {}
"""From a function or ufunc of NumPy or SciPy to its counterpart on tracers."""

REFUSALS: dict[Any, str] = {}
"""From a function that cannot take tracers to advice on what to do instead."""

PROVIDERS = {"scipy.special": "funcgrad.scipy.special"}
"""Modules that add to the tables, imported once the user has imported their counterpart."""

_LIBRARY_ADVICE = {
    "pandas": "Or convert the objects of pandas with .to_numpy() first.",
    "scipy.sparse": "Or make the matrix and take the solver from funcgrad.scipy.sparse. With "
    "SciPy's own matrix A, `x @ A.T` gives `A @ x`.",
    "scipy": "Or import it from funcgrad.scipy. If you have, it has no rule: write it with "
    "supported functions, or give it one with funcgrad.custom_jvp.",
}
_PACKAGE_ADVICE = (
    "If no derivative should pass through that package, give it "
    "numpy.asarray(funcgrad.stop_gradient(x))."
)
PANDAS_ADVICE = "pandas cannot do that with traced values: convert its objects with .to_numpy()."


def implementation(function: Any) -> Callable[..., Any]:
    if function not in IMPLEMENTATIONS:
        for original, provider in PROVIDERS.items():
            if original in sys.modules:
                importlib.import_module(provider)
        if function not in IMPLEMENTATIONS:
            raise unsupported(function)
    return IMPLEMENTATIONS[function]


def qualified_name(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    parts = (getattr(function, "__module__", None) or "").split(".")
    return ".".join([part for part in parts if part and not part.startswith("_")] + [name])


def unsupported(function: Any) -> UnsupportedError:
    fix = REFUSALS.get(function) or (
        "Write it with supported functions, or give it a derivative with funcgrad.custom_jvp. If "
        "no derivative should pass through it, apply funcgrad.stop_gradient to its arguments (and "
        "call it through funcgrad.callback under jit or vmap)."
    )
    problem = f"passes a traced value to {qualified_name(function)}, which has no rule for one"
    return UnsupportedError(explain(problem, fix))


def conversion_advice(otherwise: str) -> str:
    """For a traced value that is made a plain one, perhaps by a library that the user has called.
    `otherwise` is the edit that helps in the user's own code."""
    frame: FrameType | None = sys._getframe(1)
    module = ""
    while frame is not None and is_library_file(frame.f_code.co_filename):
        if (name := frame.f_globals.get("__name__", "")).startswith(("scipy", "pandas")):
            module = name
        frame = frame.f_back
    fix = next((fix for key, fix in _LIBRARY_ADVICE.items() if module.startswith(key)), otherwise)
    fix = _PACKAGE_ADVICE if package_call() else fix
    return traceable_or(fix, PANDAS_ADVICE if module.startswith("pandas") else OUT_OF_REACH)
