"""Complex arithmetic and elementary functions, as formulas in the real and imaginary parts.

Each takes the parts of its operands in turn. They keep NumPy's branch cuts (on which the sign of a
zero picks the side), its infinities and its NaN, and nothing overflows before the result does.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from funcgrad.core.ir import Array
from funcgrad.primitives.elementary import LN2, LN10

Parts = tuple[Array, Array]
Formula = Callable[..., Parts]

_SATURATED = 20
"""Beyond this, tanh is 1 to rounding."""


def _chosen(condition: Array, first: Parts, second: Parts) -> Parts:
    return np.where(condition, first[0], second[0]), np.where(condition, first[1], second[1])


def multiply(a: Array, b: Array, c: Array, d: Array) -> Parts:
    return a * c - b * d, a * d + b * c


def _slant(x: Array, y: Array) -> tuple[Array, Array, Array]:
    """Whether x is the larger part, then the other part and `abs(z)**2`, each over that one."""
    is_wide = np.abs(x) >= np.abs(y)
    larger, smaller = _chosen(is_wide, (x, y), (y, x))
    ratio = smaller / larger
    return is_wide, ratio, larger + smaller * ratio


def divide(a: Array, b: Array, c: Array, d: Array) -> Parts:
    """Smith's method, which squares no part."""
    is_wide, ratio, size = _slant(c, d)
    is_zero = (c == 0) & (d == 0)
    turned = _chosen(is_wide, (a + b * ratio, b - a * ratio), (a * ratio + b, b * ratio - a))
    (real, imag), scale = _chosen(is_zero, (a, b), turned), 1 / np.where(is_zero, 0, size)
    return real * scale, imag * scale


def reciprocal(x: Array, y: Array) -> Parts:
    is_wide, ratio, size = _slant(x, y)
    return np.where(is_wide, 1, ratio) / size, -np.where(is_wide, ratio, 1) / size


def _larger_part(x: Array, y: Array) -> Array:
    """An infinite part counts, even beside a NaN."""
    return np.where(np.isinf(x) | np.isinf(y), np.inf, np.maximum(np.abs(x), np.abs(y)))


def sqrt(x: Array, y: Array) -> Parts:
    """Large parts are scaled down, and small ones up, by an even power of two."""
    is_small = (np.abs(x) < 1) & (np.abs(y) < 1)
    root = np.where(is_small, 1 / np.finfo(x.dtype).eps, 0.5)
    u, v = np.abs(x) * (root * root), np.abs(y) * (root * root)
    major = np.sqrt((u + np.hypot(u, v)) * 0.5) / root
    minor = np.abs(y) / np.where(major == 0, 1, 2 * major)
    real, imag = _chosen(x < 0, (minor, major), (major, minor))
    return _chosen(np.isinf(y), (np.inf, y), (real, np.copysign(imag, y)))


def _circle(x: Array, y: Array) -> Parts:
    """The cosine and sine of y. An infinite x keeps the real part from NaN, whatever y is."""
    return np.where(np.isinf(x) & ~np.isfinite(y), 1, np.cos(y)), np.sin(y)


def exp(x: Array, y: Array) -> Parts:
    (cosine, sine), root = _circle(x, y), np.exp(x * 0.5)
    is_real = (y == 0) | ((x == -np.inf) & ~np.isfinite(y))
    return root * cosine * root, np.where(is_real, np.copysign(0, y), root * sine * root)


def expm1(x: Array, y: Array) -> Parts:
    return np.expm1(x) * np.cos(y) - 2 * np.square(np.sin(y * 0.5)), np.exp(x) * np.sin(y)


def _log_of_size(x: Array, y: Array) -> Array:
    larger, smaller = _larger_part(x, y), np.minimum(np.abs(x), np.abs(y))
    is_near_one = (larger > 0.5) & (larger < 2)
    ratio = np.where((larger == 0) | np.isinf(larger), 0, smaller / larger)
    excess = np.where(is_near_one, (larger - 1) * (larger + 1) + smaller * smaller, ratio * ratio)
    return np.where(is_near_one, 0, np.log(larger)) + 0.5 * np.log1p(excess)


def log(x: Array, y: Array) -> Parts:
    return _log_of_size(x, y), np.arctan2(y, x)


def _log_in_base(natural_log: float) -> Formula:
    return lambda x, y: (_log_of_size(x, y) / natural_log, np.arctan2(y, x) / natural_log)


def power(a: Array, b: Array, c: Array, d: Array) -> Parts:
    at_zero = np.where(c > 0, 0, a.dtype.type(np.nan))
    usual = _chosen((a == 0) & (b == 0), (at_zero, at_zero), exp(*multiply(*log(a, b), c, d)))
    return _chosen((c == 0) & (d == 0), (1, 0), usual)


def _times_sinh(factor: Array, x: Array) -> Array:
    zero = np.copysign(0, x) * np.copysign(1, factor)
    product = 2 * (np.sinh(x * 0.5) * factor) * np.cosh(x * 0.5)
    return np.where((x == 0) | (factor == 0), zero, product)


def _times_cosh(factor: Array, x: Array) -> Array:
    half = np.sinh(x * 0.5)
    return np.where(factor == 0, factor, factor + 2 * (half * factor) * half)


def sinh(x: Array, y: Array) -> Parts:
    cosine, sine = _circle(x, y)
    return _times_sinh(cosine, np.where(np.isfinite(y), x, np.abs(x))), _times_cosh(sine, x)


def cosh(x: Array, y: Array) -> Parts:
    cosine, sine = _circle(x, y)
    return _times_cosh(cosine, x), _times_sinh(sine, x)


def tanh(x: Array, y: Array) -> Parts:
    cosine, odd = np.cos(y), np.sinh(x)
    swing = np.where(np.isinf(x) & ~np.isfinite(y), 0, np.sin(y) * cosine)
    size = odd * odd + cosine * cosine
    far = np.copysign(1, x), 4 * swing * np.exp(-2 * np.abs(x))
    is_far = (np.abs(x) > _SATURATED) & (swing == swing)
    real, imag = _chosen(is_far, far, (odd * np.cosh(x) / size, swing / size))
    return np.where(x == 0, x, real), np.where(y == 0, y, imag)


def _is_far(x: Array, y: Array) -> Array:
    """Whether 1 is nothing beside `z**2`."""
    return _larger_part(x, y) > 1 / np.finfo(x.dtype).eps


def arcsin(x: Array, y: Array) -> Parts:
    """From the roots of 1 - z and 1 + z, as in Kahan's "Branch cuts" (1987)."""
    (a, b), (c, d), is_far = sqrt(1 - x, -y), sqrt(1 + x, y), _is_far(x, y)
    real = np.where(x == 0, x, np.arctan2(x, np.where(is_far, np.abs(y), a * c - b * d)))
    imag = np.where(is_far, _log_of_size(x, y) + LN2, np.arcsinh(a * d - b * c))
    return real, np.copysign(imag, y)


def arccos(x: Array, y: Array) -> Parts:
    near = 2 * np.arctan2(sqrt(1 - x, -y)[0], sqrt(1 + x, y)[0])
    real = np.where(_is_far(x, y), np.arctan2(np.abs(y), x), near)
    return np.where(x == 0, math.pi / 2, real), -arcsin(x, y)[1]


def arccosh(x: Array, y: Array) -> Parts:
    angle, size = arccos(x, y)
    return np.abs(size), np.copysign(angle, y)


def arctanh(x: Array, y: Array) -> Parts:
    u, size = np.abs(x), np.hypot(x * 0.5, y * 0.5)
    at_pole = 0.5 * (np.log(np.hypot(y, 2)) - np.log(np.abs(y)))
    real = 0.25 * np.log1p(4 * u / (np.square(1 - u) + y * y))
    real = np.where((u == 1) & (np.abs(y) < 1), at_pole, real)
    near = real, 0.5 * np.arctan2(2 * y, (1 - u) * (1 + u) - y * y)
    far = np.where(np.isinf(size), 0, u / size * 0.25 / size), np.where(y == y, math.pi / 2, y)
    real, imag = _chosen(_is_far(x, y), far, near)
    return np.copysign(np.where(x == 0, 0, real), x), np.copysign(imag, y)


def _mirrored(odd: Formula) -> Formula:
    """`f(iz) / i`, for an odd `f` that is real on the real axis."""
    return lambda x, y: odd(y, x)[::-1]


def _is_before(a: Array, b: Array, c: Array, d: Array, or_equal: bool = False) -> Array:
    """NumPy's order: by the real part, then the imaginary."""
    return ((a < c) & (b == b) & (d == d)) | ((a == c) & (b <= d if or_equal else b < d))


def _extremum(a: Array, b: Array, c: Array, d: Array, keeps_first: Array) -> Parts:
    return _chosen(keeps_first | np.isnan(a) | np.isnan(b), (a, b), (c, d))


COMPLEX_VALUED: dict[str, Formula] = {
    **{f.__name__: f for f in (multiply, divide, reciprocal, power, sqrt, exp, expm1, log)},
    **{f.__name__: f for f in (sinh, cosh, tanh, arcsin, arccos, arccosh, arctanh)},
    "square": lambda x, y: multiply(x, y, x, y),
    "conjugate": lambda x, y: (x, -y),
    "exp2": lambda x, y: exp(x * LN2, y * LN2),
    "log1p": lambda x, y: log(x + 1, y),
    "log2": _log_in_base(LN2),
    "log10": _log_in_base(LN10),
    "sin": _mirrored(sinh),
    "cos": lambda x, y: cosh(-y, x),
    "tan": _mirrored(tanh),
    "arcsinh": _mirrored(arcsin),
    "arctan": _mirrored(arctanh),
    "maximum": lambda a, b, c, d: _extremum(a, b, c, d, _is_before(c, d, a, b, or_equal=True)),
    "minimum": lambda a, b, c, d: _extremum(a, b, c, d, _is_before(a, b, c, d, or_equal=True)),
}

REAL_VALUED: dict[str, Callable[..., Array]] = {
    "real": lambda x, y: x,
    "imag": lambda x, y: y,
    "absolute": np.hypot,
    "isnan": lambda x, y: np.isnan(x) | np.isnan(y),
    "isinf": lambda x, y: np.isinf(x) | np.isinf(y),
    "isfinite": lambda x, y: np.isfinite(x) & np.isfinite(y),
    "equal": lambda a, b, c, d: (a == c) & (b == d),
    "not_equal": lambda a, b, c, d: (a != c) | (b != d),
    "less": _is_before,
    "less_equal": lambda a, b, c, d: _is_before(a, b, c, d, or_equal=True),
    "greater": lambda a, b, c, d: _is_before(c, d, a, b),
    "greater_equal": lambda a, b, c, d: _is_before(c, d, a, b, or_equal=True),
}
"""Those whose result is real or boolean."""
