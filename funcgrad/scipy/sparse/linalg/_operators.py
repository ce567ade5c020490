"""What an iterative solver multiplies by: a matrix, or the user's function of traced values."""

from __future__ import annotations

import dataclasses
import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from funcgrad.arrays.traced_array import TracedArray
from funcgrad.core.errors import TracerConversionError, UnsupportedError, explain
from funcgrad.core.ir import Array, Program, Var
from funcgrad.core.programs import fingerprint, prune, without_effects
from funcgrad.core.recording import RecordingTrace, evaluate, record
from funcgrad.core.trace import current_trace, open_traces, untraced
from funcgrad.interpreters.call import Compiled
from funcgrad.interpreters.vjp import pull_back
from funcgrad.numpy.forwarding import StandIn, replace
from funcgrad.primitives.casts import cast
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.shapes import reshape
from funcgrad.primitives.sparse.opaque_maps import OpaqueMap, opaque_map
from funcgrad.primitives.sparse.patterns import Pattern
from funcgrad.scipy.sparse._journalling import open_journal
from funcgrad.scipy.sparse._products import Compressed, compressed
from funcgrad.scipy.sparse._storage import dense, is_traced
from funcgrad.transforms.boundary.values import private
from funcgrad.transforms.derivatives.arguments import filled
from funcgrad.transforms.traceable.entry import traceable


class LinearOperator(linalg.LinearOperator, StandIn):  # type: ignore[misc]
    """SciPy's class, but for finding the dtype of a `matvec` that closes over traced values."""

    __module__ = "funcgrad.scipy.sparse.linalg"

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is LinearOperator:
            return _from_functions(*args, **kwargs)
        return super().__new__(cls, *args, **kwargs)


def _from_functions(
    shape: Any, matvec: Any, rmatvec: Any = None, matmat: Any = None, dtype: Any = None, **more: Any
) -> Any:
    if dtype is None and matvec is not None and current_trace.get() is not None:
        dtype = dense(matvec(np.zeros(shape[-1], np.int8))).dtype
    return linalg.LinearOperator(shape, matvec, rmatvec, matmat, dtype, **more)


replace(linalg.LinearOperator, LinearOperator)


@dataclasses.dataclass(frozen=True)
class MatrixOperator:
    """Its one operand is the vector of entries."""

    pattern: Pattern
    transposed: bool
    count = 1

    def apply(self, operands: Sequence[Array], x: Array) -> Array:
        return Compressed(operands[0], self.pattern, self.transposed).times(x)

    @property
    def T(self) -> MatrixOperator:
        return MatrixOperator(self.pattern, not self.transposed)

    def for_scipy(self, operands: Sequence[Array]) -> Any:
        return self.pattern.matrix(operands[0], self.transposed).copy()


class ProgramOperator:
    """Its program takes `count` operands and a vector. It is compiled if the caller is."""

    def __init__(self, program: Program, compiles: bool) -> None:
        self.program, self.compiles, self.count = prune(program), compiles, len(program.inputs) - 1
        self._compiled = Compiled(self.program)

    def apply(self, operands: Sequence[Array], x: Array) -> Array:
        if x.ndim == 2:
            return np.stack([self.apply(operands, x[:, n]) for n in range(x.shape[1])], 1)
        return evaluate(without_effects(self.program), [*operands, x])[0]

    @functools.cached_property
    def T(self) -> ProgramOperator:
        def transposed(*values: Array) -> list[Array]:
            *operands, g = values
            pullback = pull_back(lambda x: [self.apply(operands, x)], [zeros_like(g)], [True])[1]
            return filled(pullback([g]), [g])

        with untraced():
            program = record(transposed, self.program.inputs, "LinearOperator", outlives=True)[0]
        other = ProgramOperator(program, self.compiles)
        other.T = self
        return other

    def for_scipy(self, operands: Sequence[Array]) -> Any:
        like = self.program.inputs[-1]
        run = (
            self._compiled.executable
            if self.compiles
            else functools.partial(evaluate, self.program)
        )

        def matvec(x: np.ndarray) -> np.ndarray:  # SciPy writes to its vectors, and to the result.
            return np.array(run([*operands, np.array(x.ravel(), like.dtype)])[0])

        return linalg.LinearOperator(like.shape * 2, matvec, dtype=like.dtype)

    @functools.cached_property
    def _key(self) -> Hashable:
        return fingerprint(self.program)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return type(other) is ProgramOperator and self._key == other._key

    def __reduce__(self) -> tuple[Any, ...]:
        return ProgramOperator, (self.program, self.compiles)


Operator = MatrixOperator | ProgramOperator
Bound = tuple[Operator, list[Array]]
"""An operator and its operands."""


def recorded(function: Callable[[Array], Array], like: Var) -> Bound:
    """The operator of a linear function, whose operands are the tracers that it closes over."""
    compiles = any(isinstance(trace, RecordingTrace) for trace in open_traces())
    program, captured = record(lambda x: [function(x)], [like], "LinearOperator")
    return ProgramOperator(program, compiles), captured


def is_operator(A: Any) -> bool:
    return type(A) is not TracedArray and hasattr(A, "matvec")


def given_arguments(function: Any, args: Any, kwargs: Any) -> dict[str, Any]:
    """By name. `traceable` hands over an operator of the user's class inside a function."""
    given = inspect.signature(function).bind(*args, **kwargs).arguments
    inner = {name: getattr(x, "__wrapped__", None) for name, x in given.items()}
    return given | {name: x for name, x in inner.items() if is_operator(x)}


def _product(A: Any, x: Array) -> Array:
    """SciPy's `matvec`, and its sums and products of operators, ask for plain arrays."""
    return reshape(dense(traceable(A.matvec)(private(x))), x.shape)


def depends_on_traced(A: Any) -> bool:
    """Only a call shows what a function closes over."""
    if not is_operator(A):
        return is_traced(A)
    if current_trace.get() is None:
        return False
    matvec = A.matvec if open_journal() is None else traceable(A.matvec)
    try:
        return is_traced(matvec(np.ones(A.shape[1], dtype_of(A))))
    except TracerConversionError:
        return True


def dtype_of(A: Any) -> np.dtype[Any]:
    if sparse.issparse(A) or is_operator(A):
        return np.result_type(np.float32, getattr(A, "dtype", None) or np.float64)
    return np.result_type(np.float32, dense(A).dtype)


def _opaque(A: Any, is_hermitian: bool) -> OpaqueMap:
    def by_columns(function: Callable[[np.ndarray], Any]) -> Callable[[np.ndarray], np.ndarray]:
        return lambda x: np.stack([np.ravel(function(column.copy())) for column in x.T], 1)

    def transpose(x: np.ndarray) -> np.ndarray:
        try:
            return np.conj(A.rmatvec(np.conj(x)))
        except (AttributeError, NotImplementedError):
            if is_hermitian:
                return np.conj(A.matvec(np.conj(x)))
        problem = "needs the transpose of a LinearOperator whose `matvec` cannot be traced"
        raise UnsupportedError(explain(problem, "Give it `rmatvec`, or write it with NumPy."))

    return OpaqueMap(by_columns(A.matvec), by_columns(transpose), key=A)


def operator_of(A: Any, dtype: np.dtype[Any], *, is_hermitian: bool) -> Bound:
    """`is_hermitian`: if nothing better is known, `A` may serve as its own adjoint."""
    if sparse.issparse(A):
        entries, pattern, transposed = compressed(A, dtype)
        return MatrixOperator(pattern, transposed), [entries]
    like = Var(np.shape(A)[-1:], dtype)
    if not is_operator(A):
        matrix = cast(dense(A), dtype)
        return recorded(lambda x: matrix @ x, like)
    try:
        return recorded(lambda x: cast(_product(A, x), dtype), like)
    except Exception:  # Compiled code has its own ways of refusing a traced vector.
        if depends_on_traced(A):
            raise
    function = _opaque(A, is_hermitian)
    return recorded(lambda x: opaque_map(x[:, None], map=function, transposed=False)[:, 0], like)
