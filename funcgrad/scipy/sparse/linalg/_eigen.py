"""A few eigenpairs of a Hermitian problem `A v = w M v`, from ARPACK.

An eigenvector moves within the span of those that were found, by their gaps as in the dense case,
and out of it. The second part takes a linear solve for each vector, which eigenvalues never need.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy.linalg
from scipy import sparse
from scipy.sparse import linalg

from funcgrad.arrays.registry import unsupported_option
from funcgrad.arrays.traced_array import wrap
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array, Var
from funcgrad.core.primitive import Primitive
from funcgrad.core.trace import untraced
from funcgrad.interpreters.jvp import push_forward
from funcgrad.interpreters.vjp import pull_back
from funcgrad.primitives.casts import cast, real_dtype
from funcgrad.primitives.gathering import gather
from funcgrad.primitives.linalg import gaps
from funcgrad.primitives.linalg.stacks import adjoint, conjugated, diagonal, from_diagonal
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import broadcast_to
from funcgrad.primitives.sparse.factors import Factors
from funcgrad.primitives.sparse.patterns import sorted_pattern
from funcgrad.primitives.sparse.solves import sparse_solve
from funcgrad.scipy.sparse._construction import on_constants, stands_for
from funcgrad.scipy.sparse._storage import OURS, dense, plain
from funcgrad.scipy.sparse.linalg._calls import SolverCall, constant, one_by_one
from funcgrad.scipy.sparse.linalg._direct import require_square
from funcgrad.scipy.sparse.linalg._iterative import solve_exactly
from funcgrad.scipy.sparse.linalg._operators import (
    MatrixOperator,
    depends_on_traced,
    dtype_of,
    given_arguments,
    is_operator,
    operator_of,
    recorded,
)
from funcgrad.transforms.derivatives.arguments import filled

_BORDER = 1e-4
"""Of the matrix's size. A small border is pivoted on last, so its dense rows cause no fill."""

_ORDER_WITHOUT_VECTORS: dict[str, Callable[[Array], Array]] = {
    "LM": np.abs,
    "SM": lambda values: -np.abs(values),
    "SA": np.negative,
}
"""ARPACK sorts real eigenvalues by these keys when it has no shift and finds no vectors."""


def _infer(*operands: Array, call: SolverCall) -> list[Var]:
    start, count = call.split(operands)["v0"], call.options["k"]
    return [Var((count,), real_dtype(start.dtype)), Var((start.size, count), start.dtype)]


def _evaluate(*operands: Array, call: SolverCall) -> list[Array]:
    arguments = call.for_scipy(operands)
    with untraced():
        values, vectors = linalg.eigsh(**arguments)
        if vectors.dtype.kind == "c":  # ARPACK does not keep those of a tie orthogonal.
            weighted = arguments["M"] @ vectors if "M" in arguments else vectors
            root = scipy.linalg.cholesky(adjoint(vectors) @ weighted)
            vectors = scipy.linalg.solve_triangular(root, vectors.T, trans="T").T
    return [values, vectors]


def _images(call: SolverCall, operands: Sequence[Array], x: Array) -> list[Array]:
    """`A @ x` and `M @ x`."""
    given = call.split(operands)
    return [call.operators[name].apply(given[name], x) if name in given else x for name in "AM"]


def _by_factoring(
    call: SolverCall, operands: Sequence[Array], values: Array, border: Array, sides: Array
) -> Array:
    size, count = border.shape
    given, steps = call.split(operands), np.arange(size)
    terms = {"M": ((steps, steps), np.ones(size, border.dtype))}
    for name in given.keys() & {"A", "M"}:
        operator: Any = call.operators[name]
        terms[name] = operator.pattern.coordinates(operator.transposed), given[name][0]
    scale = _BORDER * np.max(np.abs(terms["A"][1])) / np.max(np.abs(border))
    edge = np.ravel(stop_gradient(scale) * border)
    inside, outside = np.repeat(steps, count), np.tile(size + np.arange(count), size)
    places = np.hstack([terms["A"][0], terms["M"][0], (inside, outside), (outside, inside)])
    pattern, order = sorted_pattern((size + count,) * 2, *places)
    parts = terms["A"][1], -values[:, None] * terms["M"][1], edge, conjugated(edge)
    entries = np.concatenate([broadcast_to(x, (count, x.shape[-1])) for x in parts], 1)[:, order]
    factors = Factors(pattern, {}, is_constant=False)
    return sparse_solve(entries, sides.T[..., None], factors=factors, transposed=False)[..., 0].T


def _by_iterating(
    call: SolverCall, operands: Sequence[Array], values: Array, border: Array, sides: Array
) -> Array:
    size, dtype = len(border), border.dtype
    options: dict[str, Any] = {"rtol": np.finfo(dtype).eps ** (3 / 4)}
    solver, options = (
        (linalg.gmres, options | {"restart": 200})
        if dtype.kind == "c"
        else (linalg.minres, options)
    )

    def solved(value: Array, side: Array) -> Array:
        def bordered(x: Array) -> Array:
            stiff, heavy = _images(call, operands, x[:size])
            top = stiff - value * heavy + border @ x[size:]
            return np.concatenate([top, adjoint(border) @ x[:size]])

        return solve_exactly(solver, side, options, A=recorded(bordered, Var.like(side)))

    return np.stack([solved(values[n], sides[:, n]) for n in range(len(values))], 1)


def _outside_span(
    call: SolverCall, operands: Sequence[Array], values: Array, vectors: Array, sides: Array
) -> Array:
    """For each column, the z that is M-orthogonal to `vectors` and for which `(A - w M) z` is
    that column of `sides`, up to a part in the span of `M @ vectors`."""
    border = _images(call, operands, vectors)[1]
    padded = np.concatenate([sides, np.zeros((len(values),) * 2, sides.dtype)])
    has_entries = all(
        type(call.operators.get(x, call.operators["A"])) is MatrixOperator for x in "AM"
    )
    solve = _by_factoring if has_entries else _by_iterating
    return solve(call, operands, values, border, padded)[: len(vectors)]


def _tied(values: Array) -> Array:
    """ARPACK parts equal values by more than LAPACK does. This gives each group its least."""
    fixed = stop_gradient(values)
    noise = np.finfo(values.dtype).eps ** (2 / 3) * np.max(np.abs(fixed))
    least = np.min(np.where(np.abs(gaps.differences(fixed)) <= noise, fixed, np.inf), -1)
    return least + (values - fixed)


def _hermitian(square: Array) -> Array:
    return (square + adjoint(square)) / 2


def _changes(
    call: SolverCall, operands: Sequence[Array], tangents: Sequence[Any], vectors: Array
) -> list[Array]:
    """`dA @ vectors` and `dM @ vectors`."""
    found = push_forward(lambda *xs: _images(call, xs, vectors), operands, tangents)[1]
    return filled(found, [vectors, vectors])


def _pulled(
    call: SolverCall, operands: Sequence[Array], needed: Any, vectors: Array, *conjugates: Array
) -> list[Any]:
    """The transpose of `_changes`, given the conjugates of its cotangents."""
    pullback = pull_back(lambda *xs: _images(call, xs, vectors), operands, needed)[1]
    return pullback(list(map(conjugated, conjugates)), once=True)


def _jvp(tangents: Sequence[Any], outs: Any, *operands: Array, call: SolverCall) -> list[Array]:
    values, vectors = outs
    stiff, heavy = _changes(call, operands, tangents, vectors)
    stretch = _hermitian(adjoint(vectors) @ heavy)
    coupling = _hermitian(adjoint(vectors) @ stiff) - stretch * (values + values[:, None]) / 2
    within = vectors @ cast(
        gaps.tangent_over_gaps(coupling, _tied(values)) - stretch / 2, vectors.dtype
    )
    outside = _outside_span(call, operands, values, vectors, heavy * values - stiff)
    return [diagonal(coupling).real, within + outside]


def _values_pullback(
    call: SolverCall,
    operands: Sequence[Array],
    needed: Any,
    values: Array,
    vectors: Array,
    g: Array,
) -> list[Any]:
    vectors = gaps.weighted_columns(vectors, values, g)
    return _pulled(call, operands, needed, vectors, vectors * g, -vectors * (g * values))


def _vjp(cotangents: Any, needed: Any, outs: Any, *operands: Array, call: SolverCall) -> list[Any]:
    (g_values, g), (values, vectors) = cotangents, outs
    if g is None:
        return _values_pullback(call, operands, needed, values, vectors, g_values)
    terms = adjoint(vectors) @ (g := conjugated(g))
    # At a tie, a result of both values and vectors has a limit that these numbers do not give.
    is_used = None if g_values is None else (g_values != 0) | np.any(g != 0, 0)
    coupling = gaps.cotangent_over_gaps(terms - adjoint(terms), terms, _tied(values), is_used) / 2
    if g_values is not None:
        coupling = coupling + from_diagonal(g_values)
    coupling = cast(coupling, vectors.dtype)
    stretch = -(_hermitian(terms) + coupling * (values + values[:, None])) / 2
    outside = _outside_span(call, operands, values, vectors, g)
    stiff, heavy = vectors @ coupling - outside, vectors @ stretch + outside * values
    return _pulled(call, operands, needed, vectors, stiff, heavy)


eigenpairs: Primitive = Primitive(
    "sparse_eigh",
    _evaluate,
    _infer,
    batch=lambda *args, **params: one_by_one(eigenpairs, *args, **params),
    jvp=_jvp,
    vjp=_vjp,
    multiple=True,
)


def _values_forward(tangents: Sequence[Any], *operands: Array, call: SolverCall) -> Any:
    values, vectors = eigenpairs(*operands, call=call)
    stiff, heavy = _changes(call, operands, tangents, vectors)
    return [values], [np.sum(conjugated(vectors) * (stiff - heavy * values), 0).real]


def _values_reverse(needed: Sequence[Any], *operands: Array, call: SolverCall) -> Any:
    values, vectors = eigenpairs(*operands, call=call)
    return [values], lambda gs: _values_pullback(call, operands, needed, values, vectors, gs[0])


eigenvalues: Primitive = Primitive(
    "sparse_eigvalsh",
    lambda *operands, call: _evaluate(*operands, call=call)[:1],
    lambda *operands, call: _infer(*operands, call=call)[:1],
    batch=lambda *args, **params: one_by_one(eigenvalues, *args, **params),
    forward=_values_forward,
    reverse=_values_reverse,
    multiple=True,
)
"""Forward mode would otherwise move the vectors, whether or not anything reads them."""


@stands_for(linalg.eigsh, always=True)
def eigsh(*args: Any, **kwargs: Any) -> Any:
    options = given_arguments(linalg.eigsh, args, kwargs)
    if not any(map(depends_on_traced, options.values())):
        return on_constants(linalg.eigsh, **options)
    if options.get("mode") == "buckling":
        raise unsupported_option(linalg.eigsh, "mode='buckling'", "Exchange A and M instead.")
    given = {name: options.pop(name, None) for name in ("A", "M", "Minv", "OPinv")}
    given = {name: x for name, x in given.items() if x is not None}
    require_square(shape := np.shape(given["A"]))
    dtype = np.result_type(*[dtype_of(x) for name, x in given.items() if name in "AM"])
    options["k"] = count = int(plain(options.get("k", 6), "needs the number of eigenvalues"))
    if not 0 < count < shape[0] - (dtype.kind == "c"):
        problem = f"asks eigsh for k={count} of the {shape[0]} eigenvalues"
        raise ValueError(explain(problem, "Ask for fewer but at least one, or use np.linalg.eigh."))
    operators = {}
    for name, x in given.items():
        matrix = x if is_operator(x) or sparse.issparse(x) else OURS[sparse.csr_array](x)
        bound = operator_of(matrix, dtype, is_hermitian=True)
        operators[name] = bound if name in "AM" else constant(bound)
    # A fixed start gives the vectors the same signs whenever a derivative computes them again.
    if (start := options.pop("v0", None)) is None:
        start = np.random.default_rng(options.get("rng") or 0).uniform(-1, 1, shape[0])
    has_vectors = options.pop("return_eigenvectors", True)
    start = stop_gradient(cast(dense(start), dtype))
    call, operands = SolverCall.of(linalg.eigsh, operators, options, v0=start)
    if has_vectors:
        return tuple(map(wrap, eigenpairs(*operands, call=call)))
    (values,) = eigenvalues(*operands, call=call)
    key = _ORDER_WITHOUT_VECTORS.get(options.get("which", "LM"))
    if dtype.kind == "c":
        return wrap(values[::-1])
    if key is None or options.get("sigma") is not None:
        return wrap(values)
    return wrap(gather(values, np.argsort(key(stop_gradient(values)))))
