"""`sparse_jacobian` and `sparse_hessian`: one analysis for each signature and set of indices."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from funcgrad.core import trees
from funcgrad.core.call_types import Parameters
from funcgrad.core.errors import (
    ConcretizationError,
    NoForwardRuleError,
    TracerConversionError,
    UnsupportedError,
    explain,
)
from funcgrad.core.ir import Array, Program
from funcgrad.core.trace import untraced
from funcgrad.core.trees import Structure, Tree
from funcgrad.interpreters.call import Compiled
from funcgrad.transforms.boundary.values import function_name, named_after
from funcgrad.transforms.derivatives.grad import grad
from funcgrad.transforms.grad_mode import set_grad_enabled
from funcgrad.transforms.jit.jitted import Jitted
from funcgrad.transforms.jit.signatures import sort_arguments
from funcgrad.transforms.sparse.arguments import flat_unknowns, for_jit, is_discrete, on_leaves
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
        # SciPy has no sparse matrices of half precision.
        self.dtype = np.result_type(np.float32, *[var.dtype for var in program.inputs[:unknowns]])
        self.linear: dict[bool, Linear] = {}
        self.compiled: dict[Any, Compiled] = {}
        self.analyses: list[_Analysis] = []

    def __call__(self, values: Sequence[Array]) -> csr_array:
        analysis = next((each for each in self.analyses if each.holds_for(values)), None)
        if analysis is not None:
            return analysis.products(values)
        analysis = self._analyse(values)
        matrix = analysis.products(values)  # First, so that bad indices leave no pattern behind.
        self.analyses = [analysis, *self.analyses][:_KEPT_PATTERNS]
        return matrix

    def _has_mode(self, mode: bool) -> bool:
        """A custom rule may allow only one."""
        if mode not in self.linear:
            try:
                self.linear[mode] = linear_part(self.program, self.unknowns, mode)
            except TypeError as error:
                has_other = (
                    isinstance(error, NoForwardRuleError) if mode else FORWARD in self.linear
                )
                if not has_other:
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


class SparseDerivative:
    """What `sparse_jacobian` and `sparse_hessian` return."""

    def __init__(self, fun: Callable[..., Any], name: str) -> None:
        named_after(fun, name)(self)
        self._function, self._name = fun, name
        self._jitted = Jitted(on_leaves(grad(fun) if name == "sparse_hessian" else fun), 0, None)
        self._jacobians: weakref.WeakKeyDictionary[Program, _Jacobian] = weakref.WeakKeyDictionary()
        self._needs_contents = False
        """Whether tracing needs the contents of the masks and indices, as `x[mask]` does."""

    def __call__(self, x: Tree, /, *args: Any, **kwargs: Any) -> csr_array:
        structure, unknowns = flat_unknowns(x, self._name)
        others = for_jit((args, kwargs), self._name, by_contents=self._needs_contents)
        with untraced(), set_grad_enabled(True):
            if (program := self._traced(structure, unknowns, others)) is None:
                return self(x, *args, **kwargs)
            if (jacobian := self._jacobians.get(program)) is None:
                _require_real_results(program, self._name)
                jacobian = self._jacobians[program] = _Jacobian(program, len(unknowns))
            return jacobian(sort_arguments((unknowns, others), {}, frozenset(), frozenset())[1])

    def _traced(self, structure: Structure, unknowns: list[Any], others: Tree) -> Program | None:
        """None if it is worth trying again with the contents of the masks and indices."""
        try:
            return self._jitted.lower(structure, unknowns, others).program
        except (ConcretizationError, TracerConversionError, UnsupportedError) as error:
            if any(map(is_discrete, trees.flatten_in_order(others)[0])):
                self._needs_contents = True
                return None
            error.add_note(f"{self._name} traces as jit does, to find a pattern for every x.")
            raise

    def __reduce__(self) -> Any:
        return SparseDerivative, (self._function, self._name)

    def __repr__(self) -> str:
        return f"{self._name}({function_name(self._function)})"


def _require_real_results(program: Program, name: str) -> None:
    if any(atom.dtype.kind == "c" for atom in program.outputs):
        problem = f"gives {name} a function with complex results"
        raise TypeError(explain(problem, "Return their real and imaginary parts."))


def sparse_jacobian(fun: Callable[Parameters, Any]) -> Callable[Parameters, csr_array]:
    """`sparse_jacobian(f)(x, *args)` is the Jacobian in `x`, as a `scipy.sparse.csr_array`.

    Its rows and columns run over the flattened result and input. The pattern is read from the
    program at the first call and holds for every `x`; later calls cost a few evaluations of `f`.

    Args:
        fun: A function of an array that `jit` accepts. It is differentiated in its first argument.

    Examples:
        >>> matrix = fg.sparse_jacobian(np.diff)(np.ones(1000))
        >>> matrix.shape, matrix.nnz
        ((999, 1000), 1998)
    """
    return SparseDerivative(fun, "sparse_jacobian")  # type: ignore[return-value]


def sparse_hessian(fun: Callable[Parameters, Any]) -> Callable[Parameters, csr_array]:
    """`sparse_hessian(f)(x, *args)` is the Hessian of a scalar function; see `sparse_jacobian`.

    Args:
        fun: A function that `jit` accepts, from an array to one real number.

    Examples:
        >>> fg.sparse_hessian(lambda x: np.sum(x**3))(np.array([1.0, 2.0])).toarray()
        array([[ 6.,  0.],
               [ 0., 12.]])
    """
    return SparseDerivative(fun, "sparse_hessian")  # type: ignore[return-value]
