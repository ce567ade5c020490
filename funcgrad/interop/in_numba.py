"""Writes the Numba function that checks a compiled program's arguments and calls it.

For `f(x, (a, b)) -> (y, z)`, where `a` and `y` are scalars, that is about:

    def f(a0, a1):
        x0, x1, x2 = checked(a0), checked(a1[0]), checked(a1[1])
        y0, y1 = np.empty((), ...), np.empty(...)
        run((x0, x1, x2, y0, y1))
        return y0[()], y1
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.errors import TypingError
from numba.extending import overload
from numba.np.numpy_support import as_dtype

from funcgrad.arrays.dispatch import is_weak
from funcgrad.compiler.runtime.numba_entry import numba_runner
from funcgrad.core import trees
from funcgrad.core.errors import StructureError, UnsupportedError, explain
from funcgrad.core.ir import Array, Var, describe
from funcgrad.core.sources import user_source
from funcgrad.core.trees import Structure
from funcgrad.interop import flat
from funcgrad.interpreters.call import Compiled
from funcgrad.transforms.boundary.values import function_name, to_value


def _checker(like: Var, name: str) -> Callable[[Any], np.ndarray]:
    """A function for Numba that gives one argument as an array in C order, of the type `like`."""
    shape, dtype, problem = (
        like.shape,
        like.dtype,
        f"makes a function whose {name} is {describe(like)}",
    )
    fix = "Call it with the shapes and dtypes of the examples, or call to_numba again with others."
    source = user_source()
    wrong_shape = explain(f"{problem}, and it is called with another shape", fix, source)

    def checked(x: Any) -> np.ndarray:
        raise NotImplementedError("only Numba calls this")

    @overload(checked)
    def implementation(x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        kind, rank = (x.dtype, x.ndim) if isinstance(x, types.Array) else (x, 0)
        is_number = isinstance(kind, types.Number | types.Boolean)
        rule: Any = "safe" if isinstance(x, types.Array) else "same_kind"
        if not is_number or rank != len(shape) or not np.can_cast(as_dtype(kind), dtype, rule):
            raise TypingError(explain(f"{problem}, and it is called with {x}", fix, source))
        if not isinstance(x, types.Array):
            return lambda x: np.full((), x, dtype)
        is_ready = x.layout == "C" and x.aligned and as_dtype(kind) == dtype

        def converted(x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
            if x.shape != shape:
                raise StructureError(wrong_shape)
            return x.copy().astype(dtype)

        def as_it_is(x):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
            if x.shape != shape:
                raise StructureError(wrong_shape)
            return x

        return as_it_is if is_ready else converted

    return checked


def _require_tuples(structure: Structure, what: str) -> None:
    if (kind := structure.type) is None:
        return
    if not issubclass(kind, tuple | list):
        problem = f"gives to_numba a function with a {kind.__name__} among its {what}"
        raise UnsupportedError(explain(problem, "Numba passes arrays, numbers and tuples of them."))
    for child in structure.children():
        _require_tuples(child, what)


def _places(structure: Structure, expression: str) -> Iterator[str]:
    """The expression for each leaf. Unpacking would also do, but indexing takes lists too."""
    if structure.is_leaf():
        yield expression
    for n, child in enumerate(structure.children()):
        yield from _places(child, f"{expression}[{n}]")


def _assembled(structure: Structure, leaves: Iterator[str], names: dict[str, Any]) -> str:
    if structure.is_leaf():
        return next(leaves)
    items = "".join(f"{_assembled(child, leaves, names)}, " for child in structure.children())
    if not hasattr(structure.type, "_fields"):
        return f"({items})"
    names[name := f"named{len(names)}"] = structure.type
    return f"{name}({items})"


def _source(
    arguments: Structure, results: Structure, outputs: Sequence[Array], names: dict[str, Any]
) -> str:
    places = [x for n, each in enumerate(arguments.children()) for x in _places(each, f"a{n}")]
    lines = [f"x{n} = check{n}({place})" for n, place in enumerate(places)]
    lines += [
        f"y{n} = np.empty({y.shape}, np.{y.dtype.type.__name__})" for n, y in enumerate(outputs)
    ]
    arrays = [f"x{n}, " for n in range(len(places))] + [f"y{n}, " for n in range(len(outputs))]
    leaves = (f"y{n}" if y.shape else f"y{n}[()]" for n, y in enumerate(outputs))
    lines += [f"run(({''.join(arrays)}))", f"return {_assembled(results, leaves, names)}"]
    parameters = ", ".join(f"a{n}" for n in range(arguments.num_children))
    return "\n    ".join([f"def compiled({parameters}):", *lines])


def dispatcher(function: Callable[..., Any], examples: tuple[Any, ...]) -> Any:
    arguments = trees.flatten(examples)[1]
    _require_tuples(arguments, "arguments")
    one, paths = (
        flat.FlatCall(function, (examples, {}), trees.flatten, lambda _: True),
        trees.paths(arguments, "args"),
    )
    likes = [Var.like(to_value(x, path)) for x, path in zip(one.operands, paths, strict=True)]
    one.weak = list(map(is_weak, one.operands))
    program = flat.program_of(one, likes)
    _require_tuples(one.result_structure, "results")
    if any(x.dtype.char in "egG" for x in (*likes, *program.outputs)):
        problem = "gives to_numba a function of float16 or long double, which Numba does not have"
        raise UnsupportedError(explain(problem, "Take and return float32 or float64."))
    names: dict[str, Any] = {f"check{n}": x for n, x in enumerate(map(_checker, likes, paths))}
    names |= {"np": np, "run": numba_runner(Compiled(program).executable), "__name__": __name__}
    exec(_source(arguments, one.result_structure, program.outputs, names), names)
    names["compiled"].__name__ = function_name(function)
    return numba.njit(names["compiled"], nogil=True)
