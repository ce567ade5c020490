"""Roots, where values are known. SciPy finds one, and Newton's steps from it carry derivatives."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np
from scipy import optimize

from funcgrad.arrays.registry import implements, unsupported_option
from funcgrad.arrays.traced_array import holds_traced_array, unwrap, wrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.primitives.shapes import asarray
from funcgrad.scipy._detaching import Detacher, UnknownValueError, with_value
from funcgrad.transforms.derivatives.jacobians import jacfwd

ADVICE = (
    "Wrap the call with funcgrad.implicit, which takes the derivative of a solution from the "
    "equation that it solves."
)
_FAR = 1e-2
"""A step of Newton's this long, relative to the root, is more than any tolerance explains."""


def _no_derivative(reason: str) -> Exception:
    problem = f"differentiates a root that has no derivative, since {reason}"
    return RuntimeError(explain(problem, "Start closer to a root, and make sure it is simple."))


def _traced_root(residual: Any, root: Array, detacher: Detacher) -> Array:
    def flat(x: Any) -> Array:
        return np.ravel(asarray(unwrap(residual(x.reshape(root.shape)[()]))))

    x = np.ravel(root)
    jacobian = detacher.plain(
        unwrap(jacfwd(lambda x: wrap(flat(x)), holomorphic=np.iscomplexobj(x))(x))
    )
    try:
        inverse = np.linalg.inv(jacobian)
    except np.linalg.LinAlgError:
        raise _no_derivative("the function's Jacobian is singular there") from None
    if np.any(np.abs(inverse @ detacher.plain(flat(wrap(x)))) > _FAR * (1 + np.abs(x))):
        raise _no_derivative("the function is not near 0 there, as at a jump")
    # Each of Newton's steps with a constant Jacobian makes one more order of derivative right.
    for _ in range(len(detacher.differentiating) + 1):
        x = x - inverse @ flat(wrap(x))
    return with_value(root, x.reshape(root.shape))


def _solve(solver: Any, options: dict[str, Any]) -> Any:
    """`options` are the solver's arguments by name, the function and its start first."""
    detacher, (name, start, *_) = Detacher(solver.__name__), options
    function, extra = options[name], options.pop("args", ())
    extra = extra if isinstance(extra, tuple) else (extra,)

    def for_scipy(option: Any) -> Any:
        def evaluate(x: Array, extra: Any) -> Array:
            return asarray(unwrap(option(x, *extra)))

        if callable(option):
            return lambda x: np.array(detacher.run(evaluate, np.array(x)[()], extra))[()]
        return detacher.plain(asarray(unwrap(option))) if holds_traced_array([option]) else option

    plain = {key: for_scipy(option) for key, option in options.items()}
    first = np.array(plain[start], ndmin=int(solver is optimize.fsolve)) * 1.0
    # Whatever the function caches on its first call must keep its derivatives.
    detacher.plain(asarray(unwrap(function(first, *extra))))
    if not detacher.differentiating:
        found = solver(**plain)
        if not detacher.differentiating:
            return found
    root, *report = solver(**plain | {"full_output": True})
    if not (report[1] == 1 if solver is optimize.fsolve else _has_converged(*report)):
        raise _no_derivative("the solver did not converge")
    root = wrap(_traced_root(lambda x: function(x, *extra), np.asarray(root), detacher))
    return (root, *report) if options.get("full_output") else root


def _has_converged(outcome: Any, *_: Any) -> bool:
    return bool(np.all(getattr(outcome, "converged", outcome)))


def _register(solver: Any) -> None:
    @implements(solver, raw=True)
    def find_root(*args: Any, **kwargs: Any) -> Any:
        try:
            return _solve(solver, inspect.signature(solver).bind(*args, **kwargs).arguments)
        except UnknownValueError:
            raise unsupported_option(
                solver, "unknown values (jit, vmap or a loop)", ADVICE
            ) from None


for _name in ("bisect", "brenth", "brentq", "fsolve", "newton", "ridder", "toms748"):
    _register(getattr(optimize, _name))
