"""Solvers with no rule. They only compare what a function returns, or stop at a tolerance, so on
traced values their own Python would give a wrong derivative and no error."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from funcgrad.arrays.registry import refuses
from funcgrad.core.dispatch import qualified_name
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.trace import current_trace
from funcgrad.numpy.forwarding import WHEN_CALLED, replace
from funcgrad.scipy._detaching import Detacher
from funcgrad.scipy._hosting import UserFunction, plain_arguments


def _watched(name: str, argument: Any) -> Any:
    if type(argument) is dict:
        return {key: _watched(name, item) for key, item in argument.items()}
    if type(argument) in (list, tuple):
        return type(argument)(_watched(name, item) for item in argument)
    if isinstance(argument, type) or not callable(argument):
        return argument
    return UserFunction(name, argument, ())


_UNWATCHED = {"callback", "workers", "take_step", "accept_test", "finish", "method", "rule", "args"}
"""SciPy inspects these, or calls them by keyword. None of them defines the problem."""


def _constant_only(solver: Callable[..., Any], advice: str) -> Callable[..., Any]:
    def refusal() -> Exception:
        problem = f"gives {qualified_name(solver)} a traced problem, and it has no rule for one"
        return UnsupportedError(explain(problem, advice))

    @functools.wraps(solver, updated=())
    def call(*args: Any, **kwargs: Any) -> Any:
        if current_trace.get() is None:
            return solver(*args, **kwargs)
        name, detacher = solver.__name__, Detacher(solver.__name__)
        bound = inspect.signature(solver).bind(*args, **kwargs)
        watched = {
            key: value if key in _UNWATCHED else _watched(name, value)
            for key, value in bound.arguments.items()
        }
        if kwargs.get("workers", 1) != 1:  # Functions are pickled, which no tracer survives.
            watched = bound.arguments
        bound.arguments = plain_arguments(detacher, watched, refusal)
        try:
            return solver(*bound.args, **bound.kwargs)
        except RuntimeError as error:  # `differential_evolution` blames its `workers`.
            if isinstance(error.__cause__, UnsupportedError):
                raise error.__cause__ from None
            raise

    return call


def refuses_solvers(module: Any, names: str, advice: str) -> None:
    """They raise an error once an argument, or a result of a function among them, is traced."""
    for name in names.split():
        solver = getattr(module, name)
        ours = _constant_only(solver, advice)
        ours.__module__ = f"funcgrad.{module.__name__}"  # Pickle finds it there.
        if isinstance(solver, type):
            WHEN_CALLED[solver] = ours
        else:
            refuses(solver, advice=advice)
            replace(solver, ours)
