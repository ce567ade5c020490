"""np.polyval and its kin, whose coefficients run from the highest power down.

Unlike NumPy, these never drop a traced leading coefficient for being zero: it has a derivative.
"""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from funcgrad.arrays.registry import implements, static
from funcgrad.core.errors import ConcretizationError, StructureError, explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.algebra.decompositions import is_known_to_be_real
from funcgrad.primitives.casts import cast, result_type, to_inexact, unify
from funcgrad.primitives.checks import check
from funcgrad.primitives.logic import stop_gradient
from funcgrad.primitives.shapes import asarray


@implements(np.polyval, ordered=True)
def polyval(p: Array, x: Array) -> Array:
    if not len(p):
        return np.zeros(x.shape, x.dtype)
    total = np.broadcast_to(
        cast(p[0], result_type(p, x)), np.broadcast_shapes(p.shape[1:], x.shape)
    )
    for n in range(1, len(p)):
        total = total * x + p[n]
    return total


def _aligned(*series: Array) -> list[Array]:
    lines = [np.atleast_1d(p) for p in series]
    return [np.pad(p, (max(map(len, lines)) - len(p), 0)) for p in lines]


@implements(np.polyadd)
def polyadd(a1: Array, a2: Array) -> Array:
    return np.add(*_aligned(a1, a2))


@implements(np.polysub)
def polysub(a1: Array, a2: Array) -> Array:
    return np.subtract(*_aligned(a1, a2))


@implements(np.polymul)
def polymul(a1: Array, a2: Array) -> Array:
    a1, a2 = (p if isinstance(p, Tracer) else np.poly1d(p).coeffs for p in (a1, a2))
    return np.convolve(a1, a2)


@implements(np.polydiv)
def polydiv(u: Array, v: Array) -> tuple[Array, Array]:
    rest, v, _ = unify(np.atleast_1d(u), np.atleast_1d(v), 1.0)
    terms = []
    while len(rest) >= len(v):
        terms.append(rest[0] / v[0])
        rest = rest[1:] - np.pad(terms[-1] * v[1:], (0, len(rest) - len(v)))
    zero = np.zeros(1, v.dtype)
    return np.stack(terms) if terms else zero, rest if len(rest) else zero


@implements(np.polyder)
def polyder(p: Array, m: int = 1) -> Array:
    factors = np.polyder(np.ones(len(p), int if p.dtype.kind in "biu" else float), m)
    return p[: len(factors)] * factors if m else p


@implements(np.polyint)
def polyint(p: Array, m: int = 1, k: Array | None = None) -> Array:
    np.polyint([], m, None if k is None else np.zeros(k.shape))
    constants = np.zeros(m) if k is None else np.resize(k, m) if k.size == 1 else k
    for n in range(m):
        p = np.concatenate([p / np.arange(len(p), 0, -1), constants[n : n + 1]])
    return p


@implements(np.poly)
def poly(seq_of_zeros: Array) -> Array:
    is_matrix = seq_of_zeros.ndim == 2
    zeros = (
        np.linalg.eigvals(seq_of_zeros) if is_matrix else to_inexact(np.atleast_1d(seq_of_zeros))
    )
    factors = [np.stack([zeros.dtype.type(1), -zero]) for zero in zeros]
    p = functools.reduce(np.convolve, factors, np.ones(1, zeros.dtype))
    if seq_of_zeros.dtype.kind != "c":
        return p.real
    try:
        return p if np.iscomplexobj(np.poly(static(seq_of_zeros, "roots"))) else p.real
    except ConcretizationError:
        return p


def _lower_degree() -> Exception:
    problem = "finds the roots of a polynomial whose traced leading coefficient is 0"
    return ValueError(explain(problem, "Slice that coefficient off: a root is infinite there."))


def require_leading(coefficient: Array) -> None:
    check(coefficient == 0, error=_lower_degree)


def companion_roots(matrix: Array) -> Array:
    """The eigenvalues, which are real if the matrix is and they are known to be."""
    found = np.linalg.eigvals(matrix)
    return found.real if matrix.dtype.kind != "c" and is_known_to_be_real(found) else found


@implements(np.roots)
def roots(p: Array) -> Array:
    if p.ndim != 1:
        raise StructureError(explain(f"gives np.roots shape {p.shape}", "Give a rank-1 array."))
    if len(p) < 2:
        return np.array([])
    require_leading(p[0])
    first_row = -to_inexact(p[1:]) / p[0]
    shift = np.eye(len(p) - 2, len(p) - 1, dtype=first_row.dtype)
    return companion_roots(np.concatenate([first_row[None], shift]))


def fit(x: Array, basis: Array, y: Array, w: Array | None, rcond: Any) -> tuple[Any, ...]:
    """Weighted least squares with the columns of `basis` scaled to length 1.

    Returns the coefficients, NumPy's list of diagnostics, and the weighted basis.
    """
    if (
        x.ndim != 1
        or y.ndim not in (1, 2)
        or len(y) != len(x)
        or (w is not None and w.shape != x.shape)
    ):
        problem = f"fits values of shape {y.shape} at points of shape {x.shape}"
        raise StructureError(explain(problem, "Give 1-D points, and a row and a weight for each."))
    y, per_row = to_inexact(y), (slice(None),) + (None,) * (y.ndim - 1)
    if w is not None:
        basis, y = basis * w[:, None], y * w[per_row]
    lengths = np.linalg.norm(basis, axis=0)
    lengths = np.where(lengths == 0, 1, lengths)
    rcond = len(x) * np.finfo(to_inexact(x).dtype).eps if rcond is None else rcond
    solution, *diagnostics = np.linalg.lstsq(basis / lengths, y, rcond)
    return solution / lengths[per_row], [*diagnostics, rcond], basis


@implements(np.polyfit)
def polyfit(
    x: Array,
    y: Array,
    deg: Any,
    rcond: Any = None,
    full: bool = False,
    w: Array | None = None,
    cov: Any = False,
) -> Any:
    terms = int(static(deg, "degree")) + 1
    if terms < 1 or (cov and cov != "unscaled" and not full and len(x) <= terms):
        problem = f"fits a polynomial of degree {terms - 1} to {len(x)} points"
        raise ValueError(
            explain(problem, "Keep deg >= 0, and for `cov` give more points than terms.")
        )
    p, diagnostics, basis = fit(x, np.vander(to_inexact(x), terms), y, w, rcond)
    if full or not cov:
        return (p, *diagnostics) if full else p
    lengths = stop_gradient(np.linalg.norm(basis, axis=0))
    spread = np.linalg.inv((basis / lengths).T @ (basis / lengths)) / np.outer(lengths, lengths)
    variance = asarray(1.0 if cov == "unscaled" else diagnostics[0] / (len(x) - terms))
    return p, (spread if y.ndim == 1 else spread[:, :, None]) * variance
