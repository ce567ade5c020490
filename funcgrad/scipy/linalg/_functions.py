"""Functions of a matrix other than the exponential, and equations whose unknown is a matrix."""

from __future__ import annotations

import numpy as np
import scipy.linalg

from funcgrad.arrays.registry import implements
from funcgrad.core.errors import StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.primitive import Primitive
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.algebra.operands import doubled, rounded
from funcgrad.numpy.algebra.systems import inv, solve
from funcgrad.primitives.checks import check
from funcgrad.primitives.linalg import functions
from funcgrad.primitives.linalg.stacks import adjoint, conjugated
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import reshape
from funcgrad.scipy.linalg._exponential import expm
from funcgrad.scipy.linalg._operands import chosen, lapack_dtype, one_stack, require_finite, square

_SMALLEST_BILINEAR = 10


def _not_real() -> Exception:
    problem = "takes a function of a real matrix whose result is complex, under jit or vmap"
    fix = "There a dtype cannot depend on values. Pass a.astype(complex)."
    return ValueError(explain(problem, fix))


def _real_if_possible(function: Primitive, a: Array) -> Array:
    x = function(*doubled(square(a)))
    if a.dtype.kind == "c":
        return x
    is_complex = np.any(np.abs(stop_gradient(x).imag) > 0)
    if isinstance(is_complex, Tracer):
        check(is_complex, error=_not_real)
        return x.real
    return x if is_complex else x.real


@implements(scipy.linalg.sqrtm)
def sqrtm(A: Array) -> Array:
    dtype = lapack_dtype(A) if A.dtype.kind in "fc" else np.dtype(float)
    return rounded(_real_if_possible(functions.square_root, A), dtype)


@implements(scipy.linalg.logm)
def logm(A: Array) -> Array:
    return _real_if_possible(functions.logarithm, A)


@implements(scipy.linalg.fractional_matrix_power)
def fractional_matrix_power(A: Array, t: Array) -> Array:
    if not isinstance(t, Tracer) and t == int(t):
        return np.linalg.matrix_power(square(A), int(t))
    return expm(t * logm(A))


@implements(scipy.linalg.cosm)
def cosm(A: Array) -> Array:
    turned = expm(1j * A)
    return 0.5 * (turned + expm(-1j * A)) if A.dtype.kind == "c" else turned.real


@implements(scipy.linalg.sinm)
def sinm(A: Array) -> Array:
    turned = expm(1j * A)
    return -0.5j * (turned - expm(-1j * A)) if A.dtype.kind == "c" else turned.imag


def _require_sides(a: Array, b: Array, q: Array) -> None:
    if q.shape[-2:] != (a.shape[-1], b.shape[-1]):
        problem = f"solves a matrix equation with shapes {a.shape}, {b.shape} and {q.shape}"
        fix = "Give `q` the rows of the matrix on the left, and the columns of that on the right."
        raise StructureError(explain(problem, fix))


@implements(scipy.linalg.solve_sylvester)
def solve_sylvester(a: Array, b: Array, q: Array) -> Array:
    a, b, q = square(a), square(b), np.atleast_2d(q)
    _require_sides(a, b, q)
    require_finite(True, a, b)
    return rounded(functions.sylvester(*one_stack(*doubled(a, b, q))), lapack_dtype(a, b, q))


@implements(scipy.linalg.solve_continuous_lyapunov)
def solve_continuous_lyapunov(a: Array, q: Array) -> Array:
    return solve_sylvester(a, adjoint(square(a)), q)


def _by_kronecker_product(a: Array, q: Array) -> Array:
    stack, size = a.shape[:-2], a.shape[-1] ** 2
    pairs = a[..., :, None, :, None] * conjugated(a)[..., None, :, None, :]
    system = np.eye(size) - reshape(pairs, (*stack, size, size))
    return reshape(solve(system, reshape(q, (*stack, size, 1))), q.shape)


def _by_bilinear_map(a: Array, q: Array) -> Array:
    inverse = inv(a + np.eye(a.shape[-1]))
    continuous = np.eye(a.shape[-1]) - 2 * inverse
    return solve_continuous_lyapunov(continuous, -2 * (inverse @ q @ adjoint(inverse)))


@implements(scipy.linalg.solve_discrete_lyapunov)
def solve_discrete_lyapunov(a: Array, q: Array, method: str | None = None) -> Array:
    a, q = square(a), np.atleast_2d(q)
    _require_sides(a, a, q)
    require_finite(True, a, q)
    usual = _by_kronecker_product if a.shape[-1] < _SMALLEST_BILINEAR else _by_bilinear_map
    methods = {None: usual, "direct": _by_kronecker_product, "bilinear": _by_bilinear_map}
    return chosen("method", method and method.lower(), methods)(*one_stack(*doubled(a, q)))
