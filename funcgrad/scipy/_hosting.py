"""Lets one of SciPy's solvers call the user's functions, and gives derivatives to what it finds.

Where values are known, SciPy calls the user's Python, which may branch. Under `jit`, `vmap` and in
loops, each function is recorded, and SciPy runs in a callback on its machine code. Either way, a
*rule* then makes the derivatives from the functions and the solution alone.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from funcgrad.arrays.traced_array import TracedArray, contents, unwrap, wrap
from funcgrad.core import trees
from funcgrad.core.errors import UnsupportedError, explain
from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import fingerprint, prune, without_effects
from funcgrad.core.recording import evaluate, record
from funcgrad.core.trees import Tree
from funcgrad.interpreters.call import Compiled
from funcgrad.interpreters.constants import without_constants
from funcgrad.interpreters.operands import ClosedProgram, pick, split
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import asarray
from funcgrad.scipy._detaching import Detacher, Storing, UnknownValueError
from funcgrad.scipy._faults import anchor
from funcgrad.scipy._refining import Orders, Refinable
from funcgrad.transforms.boundary.random_draws import watching_random_draws
from funcgrad.transforms.boundary.values import private, require_function
from funcgrad.transforms.callbacks import callback

Flat = Callable[..., list[Array]]

Rule = Callable[..., Tree]
"""`rule(orders, functions, values, **settings)` gives the solver's results, right to so many orders
of derivative. `functions` are flat, and `values` is a dict of trees of arrays: what the solver
has "found", the "anchor" of all that it was given, a test of whether one of those
"is_varied", and whatever else the rule needs."""

REAL = Var((), np.dtype(np.float64))


def as_value(given: Any) -> Array:
    return asarray(unwrap(given))


class UserFunction:
    """`function(*xs, *args)`, to which a solver gives `xs` of the types of `likes`.

    `several`: it returns a tuple of arrays. `elementwise`: the solver may pass any elements of its
    arguments, in arrays of any one shape.
    """

    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        likes: Sequence[Array],
        args: Sequence[Any] = (),
        *,
        several: bool = False,
        elementwise: bool = False,
    ) -> None:
        require_function(function, name)
        self.name, self.function, self.likes, self.args = name, Storing(function), likes, args
        self.several, self.elementwise = several, elementwise

    def __call__(self, *xs: Array) -> list[Array]:
        result = self.function(*map(private, xs), *self.args)
        return list(map(as_value, result if self.several else [result]))

    @functools.cached_property
    def recorded(self) -> ClosedProgram:
        with watching_random_draws(self.function.function, self.name, self.args):
            program, captured = record(self, self.likes, self.name, outlives=True)
        program, constants = without_constants(prune(program))
        return program, [*constants, *captured]

    @property
    def result(self) -> Var:
        """The type of its first result. Asking records the function."""
        return Var.like(self.recorded[0].outputs[0])


class Instance(NamedTuple):
    """An argument such as `Bounds`, which is made once its parts are plain."""

    kind: type
    parts: dict[str, Any]


def _mapped(change: Callable[[Any], Any], tree: Any) -> Any:
    if type(tree) is dict:
        return {key: _mapped(change, item) for key, item in tree.items()}
    if type(tree) is Instance:
        return change(Instance(tree.kind, _mapped(change, tree.parts)))
    if type(tree) in (list, tuple):
        return type(tree)(_mapped(change, item) for item in tree)
    return change(tree)


def _taking(count: int, function: Callable[..., Any]) -> Callable[..., Any]:
    """`curve_fit` counts a model's parameters."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(f"x{n}", kind) for n in range(count)])
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


def _lowered(lower: Callable[[Array], Array], leaf: Any) -> Any:
    if type(leaf) is Instance:
        return leaf.kind(**leaf.parts)
    if type(leaf) is not TracedArray:
        return leaf
    value = np.array(lower(contents(leaf)))
    return value.item() if leaf._weak else value[()]


def plain_arguments(
    detacher: Detacher, arguments: Any, refusal: Callable[[], BaseException] | None = None
) -> Any:
    """The tree `arguments` with plain arrays, and with functions that give plain arrays.

    Either may raise `UnknownValueError`. A `refusal` is raised for any tracer that they meet.
    """
    called: set[UserFunction] = set()

    @contextlib.contextmanager
    def refusing() -> Iterator[None]:
        try:
            yield
        except UnknownValueError:
            if refusal is None:
                raise
            raise refusal() from None
        if refusal is not None and detacher.differentiating:
            raise refusal()

    def run(function: UserFunction, *xs: Any, **options: Any) -> Any:
        with refusing():
            if function not in called:  # What it caches on its first call must keep derivatives.
                called.add(function)
                return _mapped(plain, function.function(*xs, *function.args, **options))
            with detacher.substituting() as trace:
                result = function.function(*xs, *function.args, **options)
                return _mapped(functools.partial(_lowered, trace.substituted), result)

    def plain(leaf: Any) -> Any:
        if type(leaf) is UserFunction:
            return _taking(len(leaf.likes), lambda *xs, **options: run(leaf, *xs, **options))
        return _lowered(detacher.contents_of, leaf)

    with refusing():
        return _mapped(plain, arguments)


@dataclasses.dataclass(frozen=True)
class _Keyed:
    program: Program = dataclasses.field(compare=False)
    key: Hashable


@functools.lru_cache(64)
def _compiled(keyed: _Keyed) -> Compiled:
    return Compiled(keyed.program)


def compiled(program: Program) -> Compiled:
    """Equal programs share their machine code, and so make equal callbacks."""
    return _compiled(_Keyed(program, fingerprint(program)))


class _MachineCode(NamedTuple):
    """A `UserFunction` on its way through a callback."""

    code: Compiled
    captured: list[Array]
    several: bool
    elementwise: bool

    def callable(self) -> Callable[..., Any]:
        run, captured = self.code.executable.run, tuple(map(np.asarray, self.captured))
        likes = self.code.program.inputs[len(captured) :]

        def call(*xs: Any) -> Any:
            outs = run((*captured, *map(_fitted, xs, likes)))
            return tuple(outs) if self.several else outs[0]

        def on_any_elements(*xs: Any) -> Array:
            xs, size = np.broadcast_arrays(*xs), likes[0].size
            parts = [
                np.ravel(call(*[np.resize(x.flat[start : start + size], size) for x in xs]))
                for start in range(0, xs[0].size, size)
            ]
            return np.concatenate(parts or [xs[0].ravel()])[: xs[0].size].reshape(xs[0].shape)

        return _taking(len(likes), on_any_elements if self.elementwise else call)


def _fitted(x: Any, like: Var) -> np.ndarray:
    x = np.asarray(x)
    if x.size != like.size or (x.dtype.kind == "c" and like.dtype.kind != "c"):
        problem = (
            f"has a solver that passes {x.dtype} of shape {x.shape} to a function compiled for "
            f"{like.dtype} of shape {like.shape}"
        )
        fix = "Leave out options such as jac='cs' and nan_policy='omit', or leave jit and vmap out."
        raise UnsupportedError(explain(problem, fix))
    return x.astype(like.dtype, copy=False).reshape(like.shape)


def _in_callback(task: Callable[[Any], Tree], arguments: Any) -> Tree:
    def plain(leaf: Any) -> Any:
        return leaf.callable() if type(leaf) is _MachineCode else _lowered(np.asarray, leaf)

    return task(_mapped(plain, arguments))


def call_back(task: Callable[[Any], Tree], like: Tree, arguments: Any) -> Tree:
    """`task(arguments)` when the program runs, on plain arrays and compiled functions.

    The result is a tree of immutable values, with no derivatives.
    """

    def constant(value: Array) -> Any:
        return wrap(stop_gradient(value))

    def staged(leaf: Any) -> Any:
        if type(leaf) is UserFunction:
            program, captured = leaf.recorded
            values = list(map(constant, captured))
            return _MachineCode(compiled(program), values, leaf.several, leaf.elementwise)
        if type(leaf) is TracedArray:
            return wrap(stop_gradient(contents(leaf)), leaf._weak)
        return leaf

    leaves, structure = trees.flatten(
        callback(_in_callback, like, task, _mapped(staged, arguments))
    )
    return trees.unflatten(structure, map(as_value, leaves))


def refined(rule: Rule, functions: Sequence[UserFunction], values: Tree, **settings: Any) -> Tree:
    """The rule's results as one equation, which applies it again for each derivative.

    They have the structure of `values["found"]`.
    """
    programs = [without_effects(function.recorded[0]) for function in functions]
    captured = [function.recorded[1] for function in functions]
    leaves, structure = trees.flatten(values)
    counts = list(map(len, captured))

    def run(orders: Orders, *operands: Array) -> list[Array]:
        *closures, rest = split(operands, *counts)
        flat = list(map(functools.partial(functools.partial, _evaluated), programs, closures))
        varied = [x for flags in orders for x in pick(operands, flags)]
        values = trees.unflatten(structure, rest) | {
            "anchor": anchor(varied),
            "is_varied": lambda value: any(value is x for x in varied),
        }
        results = rule(len(orders), flat, values, **settings)
        return trees.flatten(results)[0]

    key = rule, fingerprint(programs), structure, fingerprint(settings)
    outs = Refinable(run, key)(*[x for closure in captured for x in closure], *leaves)
    return trees.unflatten(trees.flatten(values["found"])[1], outs)


def _evaluated(program: Program, closure: Sequence[Array], *xs: Array) -> list[Array]:
    return evaluate(program, [*closure, *xs])
