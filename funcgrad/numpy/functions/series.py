"""The functions of numpy.polynomial, for all six bases, from each basis's recurrence.

Maps that are linear in the coefficients get their matrices from NumPy. A traced coefficient is
never trimmed for being zero, since it has a derivative, so a result may end in zeros.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
from numpy import polynomial

from funcgrad.arrays.indexing import setitem
from funcgrad.arrays.registry import Operand, implements, static
from funcgrad.core.errors import explain
from funcgrad.core.ir import Array
from funcgrad.core.tracer import Tracer
from funcgrad.numpy.functions.polynomials import companion_roots, fit, require_leading
from funcgrad.primitives.casts import cast, result_type, to_inexact, unify
from funcgrad.primitives.shapes import asarray, reshape


def _series(c: Array) -> Array:
    if not isinstance(c, Tracer):
        return polynomial.polyutils.as_series([c])[0]
    polynomial.polyutils.as_series([np.ones(c.shape)])
    return to_inexact(np.atleast_1d(c))


def _padded(c: Array, length: int) -> Array:
    return np.pad(c, (0, length - len(c)))


def mapped_linearly(function: Callable[[np.ndarray], np.ndarray], c: Array) -> Array:
    """`function(c)` for a linear `function` of plain coefficients, whose result may be trimmed."""
    columns = [function(unit) for unit in np.eye(len(c))]
    matrix = np.stack([_padded(column, max(map(len, columns))) for column in columns], 1)
    return np.tensordot(cast(matrix, c.dtype), c, 1)


class Basis:
    """P[0] = 1 and P[n + 1] = (a x + b) P[n] - c P[n - 1], where `a, b, c = recurrence(n)`.

    Each method implements the function of `module` named `prefix` and then its own name.
    """

    def __init__(self, module: ModuleType, prefix: str, recurrence: Callable[[int], Any]) -> None:
        self.recurrence = recurrence
        self.plain = lambda name: getattr(module, prefix + name)

    def _sum(self, c: Array, one: Array, times_x: Callable[[Array], Array]) -> Array:
        """Clenshaw's recurrence, on numbers or on series."""
        total, later = c[-1] * one, None
        for n in range(len(c) - 2, -1, -1):
            a, b, _ = self.recurrence(n)
            new = times_x(total if a == 1 else a * total) + c[n] * one
            new = new + b * total if b else new
            if later is not None and (weight := self.recurrence(n + 1)[2]):
                new = new - weight * later
            total, later = new, total
        return total

    def val(self, x: Operand, c: Array, tensor: bool = True) -> Array:
        c = to_inexact(np.atleast_1d(c))
        c = reshape(c, c.shape + (1,) * asarray(x).ndim) if tensor else c
        one = result_type(c, x).type(1)
        shape = np.broadcast_shapes(c.shape[1:], asarray(x).shape)
        return np.broadcast_to(self._sum(c, one, lambda y: y * x), shape)

    def val2d(self, x: Array, y: Array, c: Array) -> Array:
        return self.val(y, self.val(x, c), False)

    def val3d(self, x: Array, y: Array, z: Array, c: Array) -> Array:
        return self.val(z, self.val2d(x, y, c), False)

    def valnd(self, pts: Sequence[Array], c: Array) -> Array:
        for n, x in enumerate(pts):
            c = self.val(x, c, tensor=n == 0)
        return c

    def grid2d(self, x: Array, y: Array, c: Array) -> Array:
        return self.val(y, self.val(x, c))

    def grid3d(self, x: Array, y: Array, z: Array, c: Array) -> Array:
        return self.val(z, self.grid2d(x, y, c))

    def vander(self, x: Array, deg: int) -> Array:
        self.plain("vander")(0, deg)
        x = to_inexact(np.atleast_1d(x))
        columns = [x * 0 + 1]
        for n in range(deg):
            a, b, c = self.recurrence(n)
            column = (x if (a, b) == (1, 0) else a * x + b) * columns[-1]
            columns.append(column - c * columns[-2] if n and c else column)
        return np.stack(columns, -1)

    def vander2d(self, x: Array, y: Array, deg: Any) -> Array:
        return _row_products(*itertools.starmap(self.vander, zip((x, y), deg, strict=True)))

    def vander3d(self, x: Array, y: Array, z: Array, deg: Any) -> Array:
        return _row_products(self.vander2d(x, y, deg[:-1]), self.vander(z, deg[-1]))

    def fit(
        self,
        x: Array,
        y: Array,
        deg: Any,
        rcond: Any = None,
        full: bool = False,
        w: Array | None = None,
    ) -> Any:
        degrees = np.sort(deg) if np.ndim(deg) else np.arange(static(deg, "degree") + 1)
        basis = self.vander(x, int(np.max(deg)))
        c, diagnostics, _ = fit(x, basis[..., degrees] if np.ndim(deg) else basis, y, w, rcond)
        if np.ndim(deg):
            c = setitem(np.zeros((basis.shape[-1], *c.shape[1:]), c.dtype), degrees, c)
        return (c, diagnostics) if full else c

    def add(self, c1: Array, c2: Array) -> Array:
        c1, c2 = _series(c1), _series(c2)
        return _padded(c1, length := max(len(c1), len(c2))) + _padded(c2, length)

    def sub(self, c1: Array, c2: Array) -> Array:
        return self.add(c1, -to_inexact(c2))

    def mulx(self, c: Array) -> Array:
        return mapped_linearly(self.plain("mulx"), _series(c))

    def mul(self, c1: Array, c2: Array) -> Array:
        c1, c2 = unify(_series(c1), _series(c2))
        return self._product(*sorted([c1, c2], key=len))

    def _product(self, c1: Array, c2: Array) -> Array:
        length = len(c1) + len(c2) - 1
        shift = mapped_linearly(self.plain("mulx"), np.eye(length, dtype=c1.dtype))[:length]
        return self._sum(c1, _padded(c2, length), lambda c: shift @ c)

    def pow(self, c: Array, pow: int, maxpower: int | None = None) -> Array:
        self.plain("pow")([1], pow, maxpower)
        c = _series(c)
        return functools.reduce(self._product, [c] * int(pow)) if pow else np.ones(1, c.dtype)

    def div(self, c1: Array, c2: Array) -> tuple[Array, Array]:
        rest, c2 = unify(_series(c1), _series(c2))
        require_leading(c2[-1])
        terms: list[Array] = []
        for degree in range(len(rest) - len(c2), -1, -1):
            product = self._product(np.eye(degree + 1, dtype=c2.dtype)[-1], c2)
            terms.insert(0, rest[-1] / product[-1])
            rest = rest[:-1] - terms[0] * product[:-1]
        zero = np.zeros(1, c2.dtype)
        return np.stack(terms) if terms else zero, rest if len(rest) else zero

    def der(self, c: Array, m: Any = 1, scl: Operand = 1, axis: Any = 0) -> Array:
        c = np.moveaxis(to_inexact(np.atleast_1d(c)), axis, 0)
        derivatives = mapped_linearly(lambda unit: self.plain("der")(unit, m), c)
        return np.moveaxis(derivatives * scl**m, 0, axis)

    def integrate(
        self, c: Array, m: Any = 1, k: Any = (), lbnd: Operand = 0, scl: Operand = 1, axis: Any = 0
    ) -> Array:
        constants = list(np.atleast_1d(asarray(k)))
        self.plain("int")([1], m, [0] * len(constants))
        c = np.moveaxis(to_inexact(np.atleast_1d(c)), axis, 0)
        for constant in constants + [0] * (m - len(constants)):
            c = mapped_linearly(self.plain("int"), c * scl)
            c = setitem(c, 0, constant - self.val(lbnd, c), add=True)
        return np.moveaxis(c, 0, axis)

    def line(self, off: Array, scl: Array) -> Array:
        a, b, _ = self.recurrence(0)
        return np.stack([off - b * scl / a, scl / a])

    def fromroots(self, roots: Array) -> Array:
        one = to_inexact(roots).dtype.type(1)
        lines = [self.line(-root, one) for root in roots]
        return functools.reduce(lambda c, line: self._product(line, c), lines, np.atleast_1d(one))

    def companion(self, c: Array) -> Array:
        """Its last column is affine in the coefficients over the leading one."""
        c, plain = _series(c), self.plain("companion")
        require_leading(c[-1])
        base, moved = (
            cast(plain(probe), c.dtype) for probe in (np.eye(len(c))[-1], np.ones(len(c)))
        )
        return base + (moved - base) * (c[:-1] / c[-1])[:, None]

    def roots(self, c: Array) -> Array:
        if len(c := _series(c)) < 2:
            return np.zeros(0, c.dtype)
        # From NumPy 2.5 on, real roots have a real dtype in only some of the bases.
        is_narrowed = self.plain("roots")([-1, 1, 1]).dtype.kind == "f"
        solve: Any = companion_roots if is_narrowed else np.linalg.eigvals
        return np.sort(solve(self.companion(c)[::-1, ::-1]))


def _row_products(a: Array, b: Array) -> Array:
    products = a[..., :, None] * b[..., None, :]
    return reshape(products, (*products.shape[:-2], a.shape[-1] * b.shape[-1]))


def _register(module: ModuleType, prefix: str, recurrence: Callable[[int], Any]) -> None:
    basis = Basis(module, prefix, recurrence)
    for name in vars(Basis):
        public = prefix + ("int" if name == "integrate" else name)
        if hasattr(module, public):  # valnd is new in NumPy 2.5.
            implements(getattr(module, public))(getattr(basis, name))
    if prefix != "poly":
        _conversion(getattr(module, f"{prefix}2poly"))
        _conversion(getattr(module, f"poly2{prefix}"))
        _arithmetic_only(basis.plain("weight"))


def _conversion(function: Any) -> None:
    @implements(function)
    def convert(c: Array | None = None, *, pol: Array | None = None) -> Array:
        return mapped_linearly(function, _series(pol if c is None else c))


def _arithmetic_only(function: Any) -> None:
    """NumPy's own code takes tracers as it is."""

    @implements(function)
    def as_it_is(*args: Array, **kwargs: Any) -> Any:
        return function(*args, **{name: asarray(x) for name, x in kwargs.items()})


_register(polynomial.polynomial, "poly", lambda n: (1, 0, 0))
_register(polynomial.chebyshev, "cheb", lambda n: (2 if n else 1, 0, 1))
_register(polynomial.legendre, "leg", lambda n: ((2 * n + 1) / (n + 1), 0, n / (n + 1)))
_register(polynomial.laguerre, "lag", lambda n: (-1 / (n + 1), (2 * n + 1) / (n + 1), n / (n + 1)))
_register(polynomial.hermite, "herm", lambda n: (2, 0, 2 * n))
_register(polynomial.hermite_e, "herme", lambda n: (1, 0, n))
_arithmetic_only(polynomial.polyutils.mapparms)


@implements(polynomial.polynomial.polyvalfromroots)
def polyvalfromroots(x: Array, r: Array, tensor: bool = True) -> Array:
    r = to_inexact(np.atleast_1d(r))
    if not tensor and x.ndim >= r.ndim:
        raise ValueError(explain("has x.ndim >= r.ndim with tensor=False", "Give tensor=True."))
    return np.prod(x - (reshape(r, r.shape + (1,) * x.ndim) if tensor else r), 0)


@implements(polynomial.polyutils.mapdomain)
def mapdomain(x: Array, old: Array, new: Array) -> Array:
    offset, scale = polynomial.polyutils.mapparms(old, new)
    return offset + scale * x


@implements(polynomial.polyutils.getdomain)
def getdomain(x: Array) -> Array:
    ends = [np.stack([np.min(part), np.max(part)]) for part in (to_inexact(x).real, x.imag)]
    return ends[0] + 1j * ends[1] if x.dtype.kind == "c" else ends[0]
