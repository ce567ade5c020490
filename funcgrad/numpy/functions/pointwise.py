"""Functions that work element by element but are not ufuncs with a primitive of their own."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from funcgrad.arrays.indexing import MASK_ADVICE
from funcgrad.arrays.registry import Operand, implements, unsupported_option
from funcgrad.core.ir import Array
from funcgrad.core.tracer import concrete
from funcgrad.primitives.casts import (
    cast,
    imag_part,
    make_complex,
    promote,
    real_part,
    to_inexact,
    unify,
)
from funcgrad.primitives.families import zeros_like
from funcgrad.primitives.logic import select


@implements(np.where, ordered=True)
def where(condition: Array, x: Operand = None, y: Operand = None) -> Any:
    if x is None and y is None:
        return np.nonzero(concrete(condition, "asks where a traced mask is true", MASK_ADVICE))
    return select(cast(condition, bool), *unify(x, y))


@implements(np.clip, ordered=True)
def clip(
    a: Operand,
    a_min: Operand = None,
    a_max: Operand = None,
    out: None = None,
    *,
    min: Operand = None,
    max: Operand = None,
) -> Array:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if getattr(a, "dtype", np.dtype(float)).kind in "iu":  # A Python bound need not fit the dtype.
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    a = a if low is None else np.maximum(a, low)
    return a if high is None else np.minimum(a, high)


@implements(np.real, view=True)
def real(val: Array) -> Array:
    return real_part(val) if val.dtype.kind == "c" else val


@implements(np.imag, view=True)
def imag(val: Array) -> Array:
    return imag_part(val) if val.dtype.kind == "c" else zeros_like(val)


@implements(np.round, np.around, ordered=True)
def round(a: Array, decimals: int = 0, out: None = None) -> Array:
    if a.dtype.kind == "c":
        return make_complex(round(a.real, decimals), round(a.imag, decimals))
    if a.dtype.kind in "iu" and decimals >= 0:
        return a
    if not decimals:
        return np.rint(a)
    scale = 10.0 ** abs(decimals)
    return cast(np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale, a.dtype)


@implements(np.fix, ordered=True)
def fix(x: Array, out: None = None) -> Array:
    return np.trunc(x)


@implements(np.angle, ordered=True)
def angle(z: Array, deg: bool = False) -> Array:
    turn = np.arctan2(z.imag if z.dtype.kind == "c" else 0, z.real)
    return turn * (180 / np.pi) if deg else turn


@implements(np.deg2rad, np.radians)
def deg2rad(x: Operand) -> Array:
    return promote(np.deg2rad, [x])[0] * (np.pi / 180)


@implements(np.rad2deg, np.degrees)
def rad2deg(x: Operand) -> Array:
    return promote(np.rad2deg, [x])[0] * (180 / np.pi)


_SINC_SERIES = [(-1) ** n / math.factorial(2 * n + 1) for n in range(10, -1, -1)]


@implements(np.sinc, ordered=True)
def sinc(x: Array) -> Array:
    """Near 0 the quotient's derivatives cancel to noise, so a Taylor series takes over there."""
    turn = np.pi * x
    is_near = np.abs(turn) < 1
    far, square = np.where(is_near, 1, turn), np.square(np.where(is_near, turn, 0))
    series = _SINC_SERIES[0]
    for coefficient in _SINC_SERIES[1:]:
        series = series * square + coefficient
    return np.where(is_near, series, np.sin(far) / far)


@implements(np.i0, ordered=True)
def i0(x: Array) -> Array:
    import scipy.special  # Only now, since importing funcgrad must not load SciPy.

    x = to_inexact(x)
    return cast(scipy.special.i0(x), x.dtype)


@implements(np.heaviside)
def heaviside(x1: Operand, x2: Operand) -> Array:
    x, middle = promote(np.heaviside, (x1, x2))
    return np.where(x == 0, middle, np.maximum(np.sign(x), 0))


@implements(np.fmax)
def fmax(x1: Operand, x2: Operand) -> Array:
    return _ignoring_nan(np.maximum, *promote(np.fmax, (x1, x2)))


@implements(np.fmin)
def fmin(x1: Operand, x2: Operand) -> Array:
    return _ignoring_nan(np.minimum, *promote(np.fmin, (x1, x2)))


def _ignoring_nan(extremum: np.ufunc, x: Array, y: Array) -> Array:
    return extremum(np.where(np.isnan(x), y, x), np.where(np.isnan(y), x, y))


@implements(np.modf)
def modf(x: Operand) -> tuple[Array, Array]:
    [x] = promote(np.modf, [x])
    finite = np.where(np.isinf(x), 0, x)
    whole = np.trunc(finite)
    # Written in two ways so that a zero fraction has the sign of `x`.
    return np.where(np.signbit(x), -(whole - finite), finite - whole), np.trunc(x)


@implements(np.nan_to_num, ordered=True)
def nan_to_num(
    x: Array, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Array:
    if not copy:
        raise unsupported_option(np.nan_to_num, "copy=False", "Write x[...] = np.nan_to_num(x).")
    if x.dtype.kind == "c":
        return make_complex(
            *[nan_to_num(part, True, nan, posinf, neginf) for part in (x.real, x.imag)]
        )
    if x.dtype.kind != "f":
        return x
    limits = np.finfo(x.dtype)
    high, low = limits.max if posinf is None else posinf, limits.min if neginf is None else neginf
    high, low, nan = (cast(value, x.dtype) for value in (high, low, nan))
    return np.where(np.isfinite(x), x, np.where(np.isnan(x), nan, np.where(x > 0, high, low)))


@implements(np.real_if_close, passes=True)
def real_if_close(a: Array, tol: float = 100) -> Array:
    if a.dtype.kind != "c":
        return a
    is_small = np.all(np.abs(a.imag) < (tol * np.finfo(a.dtype).eps if tol > 1 else tol))
    return a.real if concrete(is_small, "picks a dtype by value", "Use np.real.") else a


@implements(np.isreal, ordered=True)
def isreal(x: Array) -> Array:
    return imag(x) == 0


@implements(np.iscomplex, ordered=True)
def iscomplex(x: Array) -> Array:
    return imag(x) != 0


@implements(np.isposinf, ordered=True)
def isposinf(x: Array, out: None = None) -> Array:
    return np.isinf(x) & ~np.signbit(x)


@implements(np.isneginf, ordered=True)
def isneginf(x: Array, out: None = None) -> Array:
    return np.isinf(x) & np.signbit(x)


@implements(np.isclose, ordered=True, stepwise=True)
def isclose(
    a: Operand, b: Operand, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Array:
    a, b, _ = unify(a, b, 1.0)
    target = np.where(np.isfinite(b), b, 0)
    close = (np.abs(a - target) <= atol + rtol * np.abs(target)) & np.isfinite(b) | (a == b)
    return close | (np.isnan(a) & np.isnan(b)) if equal_nan else close


@implements(np.allclose, stepwise=True)
def allclose(a: Operand, b: Operand, *args: Any, **how: Any) -> Array:
    return np.all(isclose(a, b, *args, **how))


@implements(np.array_equal, stepwise=True)
def array_equal(a1: Array, a2: Array, equal_nan: bool = False) -> Array:
    if a1.shape != a2.shape:
        return False
    return np.all((a1 == a2) | (np.isnan(a1) & np.isnan(a2)) if equal_nan else a1 == a2)


@implements(np.array_equiv, stepwise=True)
def array_equiv(a1: Array, a2: Array) -> Array:
    sizes = zip(a1.shape[::-1], a2.shape[::-1], strict=False)
    return all(m == n or 1 in (m, n) for m, n in sizes) and np.all(a1 == a2)
