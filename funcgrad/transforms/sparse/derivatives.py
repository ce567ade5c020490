"""`sparse_jacobian` and `sparse_hessian`: one analysis for each signature and set of indices."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from funcgrad.core import trees
from funcgrad.core.errors import NoForwardRuleError, UnsupportedError, explain
from funcgrad.core.ir import Array, Program, describe
from funcgrad.core.trace import check_alive, untraced
from funcgrad.core.tracer import Tracer
from funcgrad.core.trees import Structure, Tree
from funcgrad.numpy.cell import TracedArray, contents
from funcgrad.transforms.boundary import function_name, named_after, to_value
from funcgrad.transforms.gradients import grad
from funcgrad.transforms.jit.compiled import Compiled
from funcgrad.transforms.jit.jitted import Jitted
from funcgrad.transforms.jit.signatures import Static, sort_arguments
from funcgrad.transforms.modes import set_grad_enabled
from funcgrad.transforms.outlines import outlined
from funcgrad.transforms.sparse.colouring import colour
from funcgrad.transforms.sparse.products import Linear, Products, linear_part
from funcgrad.transforms.sparse.propagation import find_pattern

_KEPT_PATTERNS = 4
FORWARD, REVERSE = True, False


class _Analysis(NamedTuple):
    indices: dict[int, np.ndarray]
    """Copies of the operands that the pattern was read from."""
    products: Products

    def holds_for(self, values: Sequence[Array]) -> bool:
        return all(
            np.array_equal(values[n], x, equal_nan=x.dtype.kind == "f")
            for n, x in self.indices.items()
        )


class _Jacobian:
    """Of one program, in its first `unknowns` inputs."""

    def __init__(self, program: Program, unknowns: int) -> None:
        # A copy, since `program` is the weak key that decides how long this object lives.
        self.program = Program(program.inputs, program.equations, program.outputs)
        self.unknowns = unknowns
        self.dtype = np.result_type(*[var.dtype for var in program.inputs[:unknowns]])
        self.linear: dict[bool, Linear] = {}
        self.compiled: dict[Any, Compiled] = {}
        self.analyses: list[_Analysis] = []

    def __call__(self, values: Sequence[Array]) -> csr_array:
        analysis = next((each for each in self.analyses if each.holds_for(values)), None)
        if analysis is None:
            analysis = self._analyse(values)
            self.analyses = [analysis, *self.analyses][:_KEPT_PATTERNS]
        return analysis.products(values)

    def _has_mode(self, mode: bool) -> bool:
        """A custom rule may allow only one."""
        if mode not in self.linear:
            try:
                self.linear[mode] = linear_part(self.program, self.unknowns, mode)
            except NoForwardRuleError if mode else TypeError:
                if mode == REVERSE and FORWARD not in self.linear:
                    raise
                return False
        return True

    def _analyse(self, values: Sequence[Array]) -> _Analysis:
        has_forward = self._has_mode(FORWARD)
        if not has_forward:
            self._has_mode(REVERSE)
        known = [None] * self.unknowns + list(values[self.unknowns :])
        pattern, read = find_pattern(self.linear[has_forward].program, known)
        pattern = pattern if has_forward else pattern.T.tocsr()
        colouring = colour(pattern, has_forward, True)
        if colouring.counts[1] and not self._has_mode(REVERSE):
            colouring = colour(pattern, has_forward, False)
        products = Products(pattern, colouring, self.linear, self.compiled, self.dtype)
        return _Analysis({n: np.array(values[n]) for n in read}, products)


def _plain(leaf: Any, name: str) -> Any:
    if type(leaf) is not TracedArray:
        return leaf
    if isinstance(value := contents(leaf), Tracer):
        check_alive(value)
        problem = f"calls {name} on a value traced by {value.trace.name}, but its result is SciPy's"
        fix = (
            "Call it outside grad, vmap and jit (it compiles by itself), or use funcgrad.jacobian."
        )
        raise UnsupportedError(explain(problem, fix))
    return value


def _unknowns(x: Tree, name: str) -> tuple[Structure, list[Any]]:
    leaves, structure = trees.flatten(x)
    leaves = [float(leaf) if type(leaf) is int else _plain(leaf, name) for leaf in leaves]
    for leaf, path in zip(leaves, trees.paths(structure, "x"), strict=True):
        if (value := to_value(leaf, path)).dtype.kind != "f":
            problem = f"differentiates with respect to {path}, which is {describe(value)}"
            raise TypeError(explain(problem, f"Give {name} real floating-point arrays."))
    if not leaves:
        raise TypeError(explain(f"gives {name} an x with no arrays in it", "Pass an array."))
    return structure, leaves


def _on_leaves(function: Callable[..., Any]) -> Callable[..., Any]:
    """Takes `x` flattened, so that the order of its leaves is that of `funcgrad.tree.ravel`."""

    def flat(structure: Any, leaves: list[Any], args: Any, kwargs: Any) -> list[Any]:
        outline, values = outlined(leaves)
        result = function(trees.unflatten(structure, outline.fill(values)), *args, **kwargs)
        return trees.flatten(result)[0]

    flat.__name__ = function_name(function)
    return flat


class SparseDerivative:
    def __init__(self, fun: Callable[..., Any], name: str) -> None:
        named_after(fun, name)(self)
        self._arguments = fun, name
        self._jitted = Jitted(_on_leaves(grad(fun) if name == "sparse_hessian" else fun), 0, None)
        self._jacobians: weakref.WeakKeyDictionary[Program, _Jacobian] = weakref.WeakKeyDictionary()

    def __call__(self, x: Tree, /, *args: Any, **kwargs: Any) -> csr_array:
        name = self._arguments[1]
        structure, unknowns = _unknowns(x, name)
        leaves, outline = trees.flatten_in_order((args, kwargs))
        # SciPy's solvers pass sizes in `args`, where a traced integer would be of no use.
        leaves = [Static(leaf) if type(leaf) is int else _plain(leaf, name) for leaf in leaves]
        arguments = (structure, unknowns, *outline.unflatten(leaves))
        with untraced(), set_grad_enabled(True):
            program = self._jitted.lower(*arguments).program
            if (jacobian := self._jacobians.get(program)) is None:
                _require_real_results(program, name)
                jacobian = self._jacobians[program] = _Jacobian(program, len(unknowns))
            return jacobian(sort_arguments(arguments, {}, frozenset([0]), frozenset())[1])

    def __reduce__(self) -> Any:
        return SparseDerivative, self._arguments

    def __repr__(self) -> str:
        return f"{self._arguments[1]}({function_name(self._arguments[0])})"


def _require_real_results(program: Program, name: str) -> None:
    if any(atom.dtype.kind == "c" for atom in program.outputs):
        problem = f"gives {name} a function with complex results"
        raise TypeError(explain(problem, "Return their real and imaginary parts."))


def sparse_jacobian(fun: Callable[..., Any]) -> Callable[..., csr_array]:
    """`sparse_jacobian(f)(x, *args)` is the Jacobian in `x`, as a `scipy.sparse.csr_array`.

    Its rows and columns run over the flattened result and input. The pattern is read from the
    program at the first call and holds for every `x`; later calls cost a few evaluations of `f`.
    """
    return SparseDerivative(fun, "sparse_jacobian")


def sparse_hessian(fun: Callable[..., Any]) -> Callable[..., csr_array]:
    """`sparse_hessian(f)(x, *args)` is the Hessian of a scalar function; see `sparse_jacobian`."""
    return SparseDerivative(fun, "sparse_hessian")
