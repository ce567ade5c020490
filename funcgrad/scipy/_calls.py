"""One call of a solver: its values from SciPy, and their derivatives from its equation."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import optimize

from funcgrad.arrays.registry import implements
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var, is_inexact
from funcgrad.core.tracer import Tracer
from funcgrad.primitives.casts import cast
from funcgrad.primitives.shapes import asarray
from funcgrad.scipy._detaching import Detacher, UnknownValueError
from funcgrad.scipy._faults import Fault, anchor, attached
from funcgrad.scipy._hosting import (
    REAL,
    Flat,
    UserFunction,
    as_value,
    call_back,
    plain_arguments,
    refined,
)

Arguments = dict[str, Any]
Values = dict[str, Array]

Equation = Callable[..., tuple[Values, Array]]
"""`equation(orders, functions, x, converged, data, **settings)` gives results by their names, with
their derivatives, and a fault. `data["is_varied"]` tells which arrays are being differentiated,
and `data["error"]` is the solver's own estimate, if it has one."""

COUNT, FLAG = Var((), np.dtype(np.int64)), Var((), np.dtype(bool))
MESSAGE = "The solver's message is not kept under jit, vmap or a loop."


@dataclasses.dataclass(frozen=True)
class Field:
    """A place in SciPy's result. Its type is needed only where values are unknown."""

    name: str
    like: Var | Callable[[], Var]


def counts(*names: str) -> dict[str, Field]:
    return {name: Field(name, COUNT) for name in names}


@dataclasses.dataclass
class Problem:
    """What a solver has been asked, beside the arguments that it is to be given."""

    equation: Equation
    functions: Sequence[UserFunction]
    layout: Any
    """SciPy's fullest result, as tuples and dicts of `Field`s. The solution is named "x"."""
    converged: Callable[[Any], Any] = lambda result: result.success
    data: dict[str, Any] = dataclasses.field(default_factory=dict)
    settings: dict[str, Any] = dataclasses.field(default_factory=dict)
    brief: Callable[[Any], Any] | None = None
    """From the result with `full_output=True`, the one without."""
    warns: bool = False
    """Without `full_output`, SciPy warns of a failure."""


class _MetTracerError(Exception):
    """The problem turned out not to be constant."""


class _Report(optimize.OptimizeResult):
    def __getattr__(self, name: str) -> Any:
        if name in self:
            return self[name]
        problem = f"reads `{name}` of a solver's result, which jit, vmap and loops do not keep"
        raise AttributeError(explain(problem, f"There, a result has {', '.join(self)}."))


def _places(layout: Any, path: tuple[Any, ...] = ()) -> list[tuple[tuple[Any, ...], Field]]:
    if type(layout) is Field:
        return [(path, layout)]
    items: Any = enumerate(layout) if type(layout) is tuple else getattr(layout, "items", tuple)()
    return [place for key, item in items for place in _places(item, (*path, key))]


def _at(result: Any, path: tuple[Any, ...]) -> Any:
    for key in path:
        result = result[key] if type(key) is int else _member(result, key)
    return result


def _member(report: Any, key: str) -> Any:
    return report.get(key) if isinstance(report, dict) else getattr(report, key, None)


def _replaced(result: Any, path: tuple[Any, ...], value: Any) -> Any:
    if not path:
        return value
    key, item = path[0], _replaced(result[path[0]], path[1:], value)
    if isinstance(result, dict):
        result[key] = item
        return result
    return getattr(result, "_make", tuple)([*result[:key], item, *result[key + 1 :]])


def _filled(layout: Any, values: Values) -> Any:
    if type(layout) is Field:
        return wrap(values[layout.name])
    if type(layout) is tuple:
        return tuple(_filled(item, values) for item in layout)
    if type(layout) is dict:
        return _Report({key: _filled(item, values) for key, item in layout.items()})
    return layout


def _rule(
    orders: int, functions: Sequence[Flat], values: Any, equation: Any, **settings: Any
) -> Any:
    found = values["found"]
    if not orders:
        return found
    x, data = found.get("x"), values["data"] | {"is_varied": values["is_varied"]}
    data["error"] = found.get("error", 0.0)
    with np.errstate(all="ignore"):
        finer, fault = equation(orders, functions, x, values["converged"], data, **settings)
    results = dict(found)
    for name, value in found.items():
        if name in finer:
            results[name] = attached(
                value, finer[name].reshape(value.shape), fault, values["anchor"]
            )
        elif name.startswith("report"):
            results[name] = attached(value, value, np.int64(Fault.REPORT), values["anchor"])
    return results


def _is_numeric(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.number | float | complex) and is_inexact(
        asarray(value)
    )


def _solve_known(solver: Callable[..., Any], arguments: Arguments, problem: Problem) -> Any:
    detacher = Detacher(solver.__name__)
    is_cut = problem.brief is not None and not arguments.get("full_output")
    if is_cut:
        with contextlib.suppress(_MetTracerError):
            return _call(solver, plain_arguments(detacher, arguments, _MetTracerError))
        arguments = arguments | {"full_output": True}
    result = _call(solver, plain_arguments(detacher, arguments))
    if not detacher.differentiating:
        return result
    paths = {path: field.name for path, field in _places(problem.layout)}
    if isinstance(result, dict):
        paths = {(key,): f"report {key}" for key in result} | paths
    paths = {path: name for path, name in paths.items() if _is_numeric(_at(result, path))}
    found = {name: as_value(_at(result, path)) for path, name in paths.items()}
    if detacher.orders:
        converged, data = asarray(problem.converged(result)), _data(problem)
        values = {"found": found, "converged": cast(converged, bool), "data": data}
        values |= {"anchor": anchor(detacher.tracers), "is_varied": _is_tracer}
        found = _rule(
            detacher.orders, problem.functions, values, problem.equation, **problem.settings
        )
    else:
        found = {name: detacher.marked(value) for name, value in found.items()}
    for path, name in paths.items():
        result = _replaced(result, path, wrap(found[name]))
    return problem.brief(result) if is_cut and problem.brief else result


def _is_tracer(value: Array) -> bool:
    return isinstance(value, Tracer)


def _data(problem: Problem) -> Values:
    return {name: as_value(value) for name, value in problem.data.items()}


def _call(solver: Callable[..., Any], arguments: Arguments) -> Any:
    options = dict(arguments)
    return solver(*options.pop("/", ()), **options)


def _task(
    solver: Any, wanted: tuple[Any, ...], converged: Any, warns: bool, arguments: Arguments
) -> Any:
    result, found = _call(solver, arguments), {}
    for path, name, shape, dtype in wanted:
        value = _at(result, path)
        value = value.toarray() if hasattr(value, "toarray") else value
        found[name] = np.asarray(0 if value is None else value, dtype).reshape(shape)
    if warns and not converged(result):
        message = explain(f"calls {solver.__name__}, which did not converge", "Start closer.")
        warnings.warn(message, RuntimeWarning, stacklevel=2)
    return found, np.asarray(converged(result), bool)


def _solve_staged(solver: Callable[..., Any], arguments: Arguments, problem: Problem) -> Any:
    is_cut = problem.brief is not None and not arguments.get("full_output")
    places = _places(problem.layout)
    likes = {x.name: x.like if type(x.like) is Var else x.like() for _, x in places}  # type: ignore[operator]
    wanted = tuple((path, x.name, likes[x.name].shape, likes[x.name].dtype) for path, x in places)
    found, converged = call_back(
        functools.partial(_task, solver, wanted, problem.converged, problem.warns and is_cut),
        (likes, likes.get("success", FLAG)),
        arguments | {"full_output": True} if is_cut else arguments,
    )
    values = {"found": found, "converged": converged, "data": _data(problem)}
    found = refined(_rule, problem.functions, values, equation=problem.equation, **problem.settings)
    result = _filled(problem.layout, found)
    return problem.brief(result) if is_cut and problem.brief else result


def _solve(solver: Callable[..., Any], arguments: Arguments, problem: Problem) -> Any:
    with contextlib.suppress(UnknownValueError):
        return _solve_known(solver, arguments, problem)
    return _solve_staged(solver, arguments, problem)


def _call_at_solution(problem: Problem, result: Any) -> None:
    function = problem.functions[0]
    paths = [path for path, field in _places(problem.layout) if field.name == "x"]
    if not paths:
        return
    is_whole = type(result) is tuple or isinstance(result, dict)
    x = as_value(_at(result, paths[0]) if is_whole else result)
    if "xdata" in problem.data:
        function(as_value(problem.data["xdata"]), *x)
    elif [like.size for like in function.likes] == [x.size]:
        function(x.reshape(function.likes[0].shape))


def _by_name(signature: inspect.Signature, args: Any, kwargs: Any) -> Arguments:
    """Arguments that can only be given by position go under "/"."""
    arguments: Arguments = {}
    for name, value in signature.bind(*args, **kwargs).arguments.items():
        kind = signature.parameters[name].kind
        if kind is inspect.Parameter.POSITIONAL_ONLY:
            arguments.setdefault("/", []).append(value)
        else:
            arguments.update(value if kind is inspect.Parameter.VAR_KEYWORD else {name: value})
    return arguments


Pose = Callable[[str, Arguments], Problem]
"""From a solver's name and its arguments, in which it puts a `UserFunction` for each function."""


def solves(*solvers: Any) -> Callable[[Pose], Pose]:
    def register(solver: Any, pose: Pose) -> None:
        signature = inspect.signature(solver)

        @implements(solver, raw=True)
        def solve(*args: Any, **kwargs: Any) -> Any:
            arguments = _by_name(signature, args, kwargs)
            problem = pose(solver.__name__, arguments)
            result = _solve(solver, arguments, problem)
            if problem.functions and problem.functions[0].function.has_stored:
                _call_at_solution(problem, result)
            return result

    def decorator(pose: Pose) -> Pose:
        for solver in solvers:
            register(solver, pose)
        return pose

    return decorator


def extra_arguments(arguments: Arguments) -> tuple[Any, ...]:
    """Takes `args` out, since each `UserFunction` holds them."""
    extra = arguments.pop("args", ())
    return extra if isinstance(extra, tuple) else (extra,)


def host(
    name: str, arguments: Arguments, keys: str, likes: Sequence[Var], extra: Sequence[Any]
) -> None:
    """Marks the functions among the arguments whose names are in `keys`."""
    for key in keys.split():
        if callable(given := arguments.get(key)):
            arguments[key] = UserFunction(name, given, likes, extra)


def unknown_like(start: Any, *, flat: bool = True) -> Var:
    """The type in which a solver passes its unknowns."""
    start = as_value(start)
    dtype = np.dtype(complex if start.dtype.kind == "c" else float)
    return Var((start.size,) if flat else start.shape, dtype)


def scalar(name: str) -> Field:
    return Field(name, REAL)
